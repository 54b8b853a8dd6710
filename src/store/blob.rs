//! Large entries. Each is compressed, cut into chunks and written before the pointer that stands for it in a log.

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::Error;

/// The version of pointers and of the chunks that they name.
const FORMAT: u32 = 1;

/// How many of one blob's chunks are in transit together.
pub(super) const CHUNKS_AT_ONCE: usize = 4;

/// No LZ4 block stands for more than this many times its length.
const MOST_EXPANSION: usize = 255;

/// Names a blob, and vouches for its contents.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Pointer {
    /// It comes first, so that [`Pointer::begins`] need not parse.
    #[serde(rename = "weirBlob")]
    format: u32,
    /// Random, so that no writer can overwrite another's blob.
    pub id: String,
    pub chunks: usize,
    /// Of the chunks, joined.
    sha256: String,
}

/// An entry that is ready to be written.
pub(super) struct Blob {
    pub pointer: Pointer,
    pub chunks: Vec<Bytes>,
}

impl Blob {
    /// Cuts `entry` into chunks of at most `chunk_bytes`.
    pub(super) async fn pack(entry: Bytes, chunk_bytes: usize) -> Result<Self, Error> {
        aside(move || {
            let packed = Bytes::from(compress(&entry));
            let chunks: Vec<_> = packed.chunks(chunk_bytes).map(|chunk| packed.slice_ref(chunk)).collect();
            let id = uuid::Uuid::new_v4().simple().to_string();
            Ok(Self {
                pointer: Pointer { format: FORMAT, id, chunks: chunks.len(), sha256: checksum(&packed) },
                chunks,
            })
        })
        .await
    }
}

impl Pointer {
    /// Whether `bytes` begin as every pointer does.
    pub(super) fn begins(bytes: &[u8]) -> bool {
        bytes.starts_with(br#"{"weirBlob":"#)
    }

    /// The pointer as JSON.
    pub(super) fn encode(&self) -> String {
        serde_json::to_string(self).expect("a pointer is only text and numbers")
    }

    pub(super) fn decode(bytes: &[u8]) -> Result<Self, Error> {
        #[derive(Deserialize)]
        struct Version {
            #[serde(rename = "weirBlob")]
            format: u32,
        }
        let unreadable = |error| Error::Broken(format!("the pointer to a large value cannot be read: {error}"));
        match serde_json::from_slice::<Version>(bytes).map_err(unreadable)?.format {
            FORMAT => serde_json::from_slice(bytes).map_err(unreadable),
            other => Err(Error::newer("a large value", other, FORMAT)),
        }
    }

    /// The entry, from those of its chunks that were found.
    pub(super) async fn unpack(self, chunks: Vec<Bytes>) -> Result<Bytes, Error> {
        aside(move || {
            let broken = |how: &str| Error::Broken(format!("the large value {} {how}", self.id));
            if chunks.len() != self.chunks {
                return Err(broken("has been deleted, in whole or in part"));
            }
            let packed = chunks.concat();
            drop(chunks);
            if checksum(&packed) != self.sha256 {
                return Err(broken("does not match its checksum"));
            }
            decompress(&packed).ok_or_else(|| broken("cannot be decompressed"))
        })
        .await
    }
}

/// The length of `bytes`, as four bytes with the lowest first, and then an LZ4 block.
pub(super) fn compress(bytes: &[u8]) -> Vec<u8> {
    lz4_flex::compress_prepend_size(bytes)
}

/// Undoes [`compress`]. A damaged length is refused before that much memory is taken.
pub(super) fn decompress(packed: &[u8]) -> Option<Bytes> {
    let (length, block) = lz4_flex::block::uncompressed_size(packed).ok()?;
    let bytes = (length <= block.len() * MOST_EXPANSION).then(|| lz4_flex::decompress(block, length))?.ok()?;
    (bytes.len() == length).then(|| bytes.into())
}

fn checksum(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Does long work on a thread of its own, so that other Runs go on.
async fn aside<T: Send + 'static>(work: impl FnOnce() -> Result<T, Error> + Send + 'static) -> Result<T, Error> {
    tokio::task::spawn_blocking(work).await.map_err(|error| Error::Unavailable(error.to_string()))?
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn reread(damage: impl FnOnce(&mut Vec<Bytes>)) -> Result<Bytes, String> {
        let mut blob = Blob::pack("the quick brown fox".into(), 8).await.unwrap();
        let pointer = blob.pointer.encode();
        assert!(Pointer::begins(pointer.as_bytes()));
        damage(&mut blob.chunks);
        Pointer::decode(pointer.as_bytes()).unwrap().unpack(blob.chunks).await.map_err(|error| error.to_string())
    }

    #[tokio::test]
    async fn a_blob_comes_back_whole_or_not_at_all() {
        assert_eq!(reread(|_| {}).await.unwrap(), "the quick brown fox");
        assert!(reread(|chunks| chunks.truncate(1)).await.unwrap_err().contains("has been deleted"));
        assert!(reread(|chunks| chunks.swap(1, 2)).await.unwrap_err().contains("does not match its checksum"));
    }

    #[test]
    fn a_pointer_of_a_later_format_asks_for_an_upgrade() {
        let error = Pointer::decode(br#"{"weirBlob":2,"parts":[]}"#).unwrap_err().to_string();
        assert!(error.contains("format 2") && error.contains("upgrade"), "{error}");
    }

    #[test]
    fn the_most_compressible_bytes_are_read_but_a_damaged_length_is_not() {
        let mut packed = compress(&vec![0; 1 << 20]);
        assert_eq!(decompress(&packed).map(|bytes| bytes.len()), Some(1 << 20));
        packed[3] = 0xff;
        assert_eq!(decompress(&packed), None);
    }
}
