//! JSON values as text, and the limits on the values that scripts make.

use std::borrow::Cow;
use std::io;

use serde::{Serialize, Serializer};
use serde_json::Value;

/// The most bytes that a script may give.
pub(super) const MAX_OUTPUT: usize = 64 << 20;
pub(super) const TOO_LARGE: &str = "the result is larger than 64 MiB";

/// JSON parsers stop at 128 levels, and a result must still be readable inside a journal's record.
pub(super) const MAX_DEPTH: usize = 100;
pub(super) const TOO_DEEP: &str = "a value is nested more than 100 levels deep";

/// What a value weighs before its text is counted: about the bytes that it takes in a list.
pub(super) const ITEM_WEIGHT: usize = 32;

/// A string as it is, and any other value as compact JSON with sorted keys.
pub fn text(value: &Value) -> Cow<'_, str> {
    match value {
        Value::String(text) => text.into(),
        _ => serde_json::to_string(&Sorted(value)).expect("a JSON value has only text as keys").into(),
    }
}

/// Writes keys in order, whichever map `serde_json` was built with.
pub(super) struct Sorted<'a>(pub &'a Value);

impl Serialize for Sorted<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::Array(items) => serializer.collect_seq(items.iter().map(Sorted)),
            Value::Object(members) => {
                let mut members: Vec<_> = members.iter().collect();
                members.sort_unstable_by_key(|(key, _)| *key);
                serializer.collect_map(members.into_iter().map(|(key, value)| (key, Sorted(value))))
            }
            scalar => scalar.serialize(serializer),
        }
    }
}

/// How much there is of a value.
#[derive(Clone, Copy)]
pub(super) struct Size {
    /// About the bytes that a copy would take.
    pub weight: usize,
    /// The levels of lists and objects.
    pub depth: usize,
}

impl Size {
    /// The size of a list or an object with nothing in it.
    pub const EMPTY: Self = Self { weight: ITEM_WEIGHT, depth: 1 };

    pub fn of(value: &Value) -> Self {
        match value {
            Value::Array(items) => items.iter().fold(Self::EMPTY, |size, item| size.with_item(Self::of(item))),
            Value::Object(members) => {
                members.iter().fold(Self::EMPTY, |size, (key, value)| size.with_member(key, Self::of(value)))
            }
            _ => Self { weight: ITEM_WEIGHT + value.as_str().map_or(0, str::len), depth: 0 },
        }
    }

    fn with_item(self, item: Self) -> Self {
        Self { weight: self.weight + item.weight, depth: self.depth.max(item.depth + 1) }
    }

    pub fn with_member(self, key: &str, value: Self) -> Self {
        self.with_item(Self { weight: value.weight + ITEM_WEIGHT + key.len(), ..value })
    }
}

/// Appends to a buffer, and fails rather than take more than `room` bytes.
pub(super) struct Bounded<'a> {
    pub buffer: &'a mut Vec<u8>,
    pub room: usize,
}

impl io::Write for Bounded<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.room = self.room.checked_sub(bytes.len()).ok_or(io::ErrorKind::StorageFull)?;
        self.buffer.extend_from_slice(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn strings_stay_as_they_are_and_the_rest_is_compact_sorted_json() {
        assert_eq!(text(&json!("say \"hi\"")), "say \"hi\"");
        assert_eq!(text(&json!(null)), "null");
        assert_eq!(text(&json!({"b": [{"z": 1.5, "y": "é"}], "a": true})), r#"{"a":true,"b":[{"y":"é","z":1.5}]}"#);
    }
}
