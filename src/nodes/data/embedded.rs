//! JSON inside text.

use serde_json::Value;

use crate::api::limits;

/// The first JSON object or array in a text, such as a model's answer.
pub fn find_json(text: &str) -> Option<Value> {
    // Each bracket is tried in turn, which is quadratic on brackets inside brackets. So once failed tries have
    // covered the text a few times, what a failed try has read is passed over.
    let (mut from, mut patience) = (0, 4 * text.len() + (1 << 16));
    while let Some(found) = text.as_bytes().get(from..)?.iter().position(|byte| b"{[".contains(byte)) {
        let (before, rest) = text.split_at(from + found);
        let error = match serde_json::Deserializer::from_str(rest).into_iter().next()? {
            Ok(value) => return Some(value),
            Err(error) => error,
        };
        // An answer that was cut off: a part of it must not pass for the whole.
        if error.is_eof() && before.trim_end_matches([' ', '\t']).chars().next_back().is_none_or(|c| c == '\n') {
            return None;
        }
        let lines = rest.split_inclusive('\n').take(error.line().saturating_sub(1));
        let read = lines.map(str::len).sum::<usize>() + error.column();
        patience = patience.saturating_sub(read);
        from = before.len() + if patience == 0 { read.saturating_sub(1).max(1) } else { 1 };
    }
    None
}

/// The object or array that is the whole of a text.
pub fn whole_json(text: &str) -> Option<Value> {
    text.trim_start().starts_with(['{', '[']).then(|| serde_json::from_str(text).ok())?
}

/// Replaces each string that is an object or an array with that, at any depth.
pub fn expand(value: &mut Value) {
    fn within(value: &mut Value, levels: usize) {
        let Some(levels) = levels.checked_sub(1) else { return };
        if let Some(inner) = value.as_str().and_then(whole_json) {
            *value = inner;
        }
        match value {
            Value::Array(items) => items.iter_mut().for_each(|item| within(item, levels)),
            Value::Object(fields) => fields.values_mut().for_each(|field| within(field, levels)),
            _ => {}
        }
    }
    within(value, limits::VALUE_DEPTH);
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_first_whole_value_is_found_but_never_a_part_of_one_that_was_cut_off() {
        assert_eq!(find_json("é [see {\"a\": [1]}] or [2]"), Some(json!({"a": [1]})));
        assert_eq!(find_json("Open with \"{\" like {\"a\": 1}"), Some(json!({"a": 1})));
        assert_eq!(find_json("{{\"a\": 1}}"), Some(json!({"a": 1})));
        assert_eq!(find_json("```json\n{\"a\": {\"b\": 1}, \"c\": "), None);
        assert_eq!(find_json("no {json} here ["), None);
    }

    #[test]
    fn a_value_is_found_after_any_number_of_false_starts() {
        for noise in ["[".repeat(200_000), "{é".repeat(100_000), "[".repeat(100) + &"1,".repeat(100_000)] {
            assert_eq!(find_json(&format!("{noise}x {{\"a\": 1}}")), Some(json!({"a": 1})));
        }
    }
}
