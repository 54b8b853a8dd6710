//! The bytes inside Journal objects.
//!
//! A segment holds *records*, compressed together. Each is a byte for its kind, four for its length with the lowest
//! first, and then an entry or a pointer to one.

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::{Buf, BufMut, Bytes};

use crate::api::JournalSpec;
use crate::store::Error;
use crate::store::blob::{compress, decompress};

/// The version of this layout.
pub(super) const FORMAT: u32 = 1;

const ENTRY: u8 = 0;
const POINTER: u8 = 1;

#[derive(Debug, PartialEq)]
pub(super) enum Record {
    Entry(Bytes),
    Pointer(Bytes),
}

impl Record {
    pub(super) fn append_to(&self, records: &mut Vec<u8>) {
        let (kind, bytes) = match self {
            Self::Entry(bytes) => (ENTRY, bytes),
            Self::Pointer(bytes) => (POINTER, bytes),
        };
        records.put_u8(kind);
        records.put_uint_le(bytes.len() as u64, size_of::<u32>());
        records.put_slice(bytes);
    }
}

/// The `data` of a segment with these records.
pub(super) fn encode(records: &[u8]) -> String {
    BASE64_STANDARD.encode(compress(records))
}

/// The bytes of an object's `data`.
pub(super) fn data(name: &str, spec: &JournalSpec) -> Result<Bytes, Error> {
    if spec.format > FORMAT {
        return Err(Error::newer(&format!("the Journal `{name}`"), spec.format, FORMAT));
    }
    BASE64_STANDARD.decode(&spec.data).map(Bytes::from).map_err(|_| damaged(name))
}

/// A segment's records: as they are stored, and one by one.
pub(super) fn decode(name: &str, spec: &JournalSpec) -> Result<(Bytes, Vec<Record>), Error> {
    let records = decompress(&data(name, spec)?).ok_or_else(|| damaged(name))?;
    let (mut rest, mut parsed) = (records.clone(), Vec::new());
    while !rest.is_empty() {
        parsed.push(next(&mut rest).ok_or_else(|| damaged(name))?);
    }
    Ok((records, parsed))
}

fn next(rest: &mut Bytes) -> Option<Record> {
    let (kind, length) = (rest.try_get_u8().ok()?, rest.try_get_u32_le().ok()? as usize);
    let bytes = (length <= rest.len()).then(|| rest.split_to(length))?;
    match kind {
        ENTRY => Some(Record::Entry(bytes)),
        POINTER => Some(Record::Pointer(bytes)),
        _ => None,
    }
}

fn damaged(name: &str) -> Error {
    Error::Broken(format!("the data of the Journal `{name}` is damaged"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(format: u32, data: &str) -> Result<Vec<Record>, String> {
        let spec = JournalSpec { format, data: data.into(), ..Default::default() };
        decode("j", &spec).map(|(_, records)| records).map_err(|error| error.to_string())
    }

    #[test]
    fn damage_is_an_error_and_never_fewer_entries() {
        let (record, mut records) = (Record::Entry("entry".into()), Vec::new());
        record.append_to(&mut records);
        assert_eq!(read(1, &encode(&records)), Ok(vec![record]));
        let cut = (1..records.len()).map(|length| encode(&records[..length]));
        for data in cut.chain([String::new(), "not base64".into(), encode(&[9, 0, 0, 0, 0])]) {
            assert_eq!(read(1, &data), Err("the data of the Journal `j` is damaged".into()));
        }
    }

    #[test]
    fn a_later_format_asks_for_an_upgrade() {
        assert!(read(2, "").unwrap_err().ends_with("upgrade Weir"));
    }
}
