//! Records as lines of JSON, in which a large value is written once however many records hold it.
//!
//! A line is `[record, values]`. In `record` each large value is `null`, and `values` lists them as `[place, number]`,
//! or as `[place, number, value]` the first time. `place` counts through [`Record::values`].

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{FORMAT, Record};
use crate::executor::size;

/// Values up to this size are simply written again.
const SMALL: usize = 128;

#[derive(Serialize, Deserialize)]
struct Shared(usize, u64, #[serde(default, skip_serializing_if = "Option::is_none")] Option<Arc<Value>>);

/// Writes records.
#[derive(Default)]
pub struct Encoder {
    /// The number of each value that was written, by its address. A `Weak` stops the address from being reused, and
    /// makes `Arc::make_mut` move a value before changing it.
    written: HashMap<usize, (Weak<Value>, u64)>,
    next: u64,
    prune_at: usize,
}

impl Encoder {
    /// Adds the record's line to `out`. The record is as it was when this returns.
    pub fn encode(&mut self, record: &mut Record, out: &mut Vec<u8>) {
        let (mut taken, mut shared) = (vec![], vec![]);
        for (place, value) in record.values().into_iter().enumerate().filter(|(_, value)| size::exceeds(value, SMALL)) {
            let known = self.written.get(&Arc::as_ptr(value).addr()).map(|(_, number)| *number);
            let number = known.unwrap_or_else(|| self.remember(value, self.next));
            shared.push(Shared(place, number, known.is_none().then(|| value.clone())));
            taken.push((place, std::mem::take(value)));
        }
        serde_json::to_writer(&mut *out, &(&*record, shared)).expect("records have only text keys");
        out.push(b'\n');
        if !taken.is_empty() {
            let mut values = record.values();
            taken.into_iter().for_each(|(place, value)| *values[place] = value);
        }
    }

    fn remember(&mut self, value: &Arc<Value>, number: u64) -> u64 {
        if self.written.len() > self.prune_at {
            self.written.retain(|_, (value, _)| value.strong_count() > 0);
            self.prune_at = 2 * self.written.len() + 64;
        }
        self.written.insert(Arc::as_ptr(value).addr(), (Arc::downgrade(value), number));
        self.next = self.next.max(number + 1);
        number
    }
}

/// Gives each record of a journal to `each`, and then an encoder that can continue the journal.
pub fn decode(entries: &[Bytes], mut each: impl FnMut(Record) -> Result<(), String>) -> Result<Encoder, String> {
    let (mut encoder, mut values) = (Encoder::default(), HashMap::new());
    let lines = entries.iter().flat_map(|entry| serde_json::Deserializer::from_slice(entry).into_iter());
    for (index, line) in lines.enumerate() {
        let unreadable = |cause: String| format!("record {} of the journal cannot be read: {cause}", index + 1);
        let (mut record, shared): (Record, Vec<Shared>) = line.map_err(|error| unreadable(error.to_string()))?;
        if let Record::Begin(begin) = &record
            && begin.format > FORMAT
        {
            return Err(format!("the journal has format {}, and needs a newer version of Weir", begin.format));
        }
        let mut places = record.values();
        for Shared(place, number, value) in shared {
            if let Some(value) = value {
                encoder.remember(&value, number);
                values.insert(number, value);
            }
            let (place, value) = places
                .get_mut(place)
                .zip(values.get(&number))
                .ok_or_else(|| unreadable("a value is missing".into()))?;
            **place = Arc::clone(value);
        }
        each(record).map_err(unreadable)?;
    }
    Ok(encoder)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assume(output: &Arc<Value>) -> Record {
        Record::Assume { path: String::new(), output: output.clone() }
    }

    fn outputs(bytes: &[u8]) -> (Vec<Arc<Value>>, Encoder) {
        let mut outputs = vec![];
        let each = |mut record: Record| {
            outputs.push(record.values()[0].clone());
            Ok(())
        };
        let encoder = decode(&[Bytes::copy_from_slice(bytes)], each).unwrap();
        (outputs, encoder)
    }

    #[test]
    fn a_large_value_is_written_once_even_across_a_resume() {
        let (large, mut bytes) = (Arc::new(Value::from("x".repeat(10_000))), vec![]);
        let mut encoder = Encoder::default();
        (0..3).for_each(|_| encoder.encode(&mut assume(&large), &mut bytes));
        let (read, mut resumed) = outputs(&bytes);
        resumed.encode(&mut assume(&read[0]), &mut bytes);
        assert!(bytes.len() < 10_500);
        assert_eq!(outputs(&bytes).0, vec![large; 4]);
    }

    #[test]
    fn a_value_that_was_changed_in_place_is_written_again() {
        let (mut list, mut bytes) = (Arc::new(Value::from(vec![0; 200])), vec![]);
        let mut encoder = Encoder::default();
        encoder.encode(&mut assume(&list), &mut bytes);
        Arc::make_mut(&mut list)[0] = 1.into();
        encoder.encode(&mut assume(&list), &mut bytes);
        assert_eq!(outputs(&bytes).0.iter().map(|list| list[0].clone()).collect::<Vec<_>>(), [0, 1]);
    }
}
