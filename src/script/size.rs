//! Measuring and shortening values, at a cost that does not depend on how far past a limit they are.

use std::io;
use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;

use crate::api::{Fault, limits};

enum Excess {
    Bytes,
    Depth,
}

/// Takes the value's size, roughly that of its JSON and never more, out of `room`.
fn weigh(value: &Value, room: &mut usize, levels: usize) -> Result<(), Excess> {
    let take = |room: &mut usize, bytes: usize| room.checked_sub(bytes).map(|left| *room = left).ok_or(Excess::Bytes);
    let inner = levels.checked_sub(1).ok_or(Excess::Depth);
    match value {
        Value::String(text) => take(room, text.len()),
        Value::Array(items) => {
            let inner = inner?;
            take(room, items.len())?;
            items.iter().try_for_each(|item| weigh(item, room, inner))
        }
        Value::Object(fields) => {
            let inner = inner?;
            fields
                .iter()
                .try_for_each(|(key, field)| take(room, key.len() + 4).and_then(|()| weigh(field, room, inner)))
        }
        _ => take(room, 1),
    }
}

/// Whether the value is surely larger than `bytes`.
pub fn exceeds(value: &Value, mut bytes: usize) -> bool {
    weigh(value, &mut bytes, usize::MAX).is_err()
}

/// Refuses a value that is past the limits. The depth limit is what lets every journal be parsed again.
pub fn check(value: &Value, what: &str) -> Result<(), Fault> {
    weigh(value, &mut limits::VALUE_BYTES.clone(), limits::VALUE_DEPTH).map_err(|excess| match excess {
        Excess::Bytes => Fault::failed(format!("{what} is larger than the limit of {} MiB", limits::VALUE_BYTES >> 20)),
        Excess::Depth => Fault::failed(format!("{what} nests deeper than the limit of {} levels", limits::VALUE_DEPTH)),
    })
}

/// The first `bytes` of the text, marked if that is not all of it.
pub fn clip(text: &str, bytes: usize) -> String {
    if text.len() <= bytes { text.into() } else { format!("{}…", &text[..text.floor_char_boundary(bytes)]) }
}

/// The value if its JSON fits in `bytes`, or else its beginning as text; and whether it was cut.
pub fn preview(value: &Arc<Value>, bytes: usize) -> (Arc<Value>, bool) {
    let mut buffer = vec![0; bytes];
    let mut cursor = io::Cursor::new(&mut buffer[..]);
    let written = match &**value {
        Value::String(text) if text.len() > bytes => return (cut(text, bytes), true),
        _ => serde_json::to_writer(&mut cursor, value),
    };
    if written.is_ok() && stored(value) <= 2 * bytes {
        return (value.clone(), false);
    }
    let json = String::from_utf8_lossy(&buffer);
    (cut(value.as_str().unwrap_or(json.trim_end_matches('\0')), bytes), true)
}

/// A sixth of the room, because a character can take six bytes once it is escaped.
fn cut(text: &str, bytes: usize) -> Arc<Value> {
    Arc::new(clip(text, bytes / 6).into())
}

/// The size of the JSON that the API server stores, in which `<`, `>` and `&` are escaped.
pub fn stored(value: &impl Serialize) -> usize {
    let json = serde_json::to_vec(value).unwrap_or_default();
    json.len() + 5 * json.iter().filter(|byte| b"<>&".contains(byte)).count()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_value_past_a_limit_is_refused_by_name() {
        assert!(check(&"x".repeat(limits::VALUE_BYTES).into(), "it").is_ok());
        let large = check(&json!(["x".repeat(limits::VALUE_BYTES)]), "it").unwrap_err();
        assert_eq!(large.message, "it is larger than the limit of 64 MiB");
        let nested = |levels| (0..levels).fold(json!(1), |inner, _| json!([inner]));
        assert!(check(&nested(100), "it").is_ok());
        assert!(check(&nested(101), "it").unwrap_err().message.contains("100 levels"));
    }

    #[test]
    fn a_preview_is_whole_or_marked_and_always_small() {
        let whole = Arc::new(json!({"a": "é".repeat(40)}));
        assert_eq!(preview(&whole, 88), (whole.clone(), false));
        assert_eq!(preview(&whole, 87), (Arc::new(json!(r#"{"a":"éééé…"#)), true));
        for text in ["<".repeat(90), "\0".repeat(90), "é".repeat(900)] {
            let (shown, truncated) = preview(&Arc::new(text.into()), 100);
            assert!(truncated && stored(&shown) <= 110, "{shown}");
        }
    }
}
