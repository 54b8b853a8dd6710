//! Answers that have to be JSON.

use serde_json::Value;

use crate::clients::models::{Format, Message};
use crate::graph::Schema;
use crate::script::text;

/// The instruction that asks for it. Many servers do not enforce a schema, and some that do never show it to the model.
pub(super) fn request(schema: &Schema) -> String {
    match format(schema) {
        Format::Schema(json) => format!("Answer with only JSON that fits this JSON Schema: {}", text(&json)),
        _ => "Answer with only a JSON object.".into(),
    }
}

/// What the provider is asked to hold the answer to. Most refuse a schema that says nothing, or fill it with `{}`.
pub(super) fn format(schema: &Schema) -> Format {
    let says_nothing = |(keyword, value): (&String, &Value)| keyword == "type" && value == "object";
    match &*schema.json {
        Value::Bool(true) => Format::Json,
        Value::Object(keywords) if keywords.iter().all(says_nothing) => Format::Json,
        json => Format::Schema(json.clone()),
    }
}

/// The message that asks again, after an answer that [`read`] refused.
pub(super) fn repair(miss: &str) -> Message {
    Message::user(format!("Your answer {miss}. Answer again, with only JSON that fits the schema."))
}

/// The value in an answer, or the end of a sentence that says what is wrong with the answer.
pub(super) fn read(answer: &str, schema: &Schema) -> Result<Value, String> {
    let value = parse(answer).map_err(|error| format!("is not JSON: {error}"))?;
    schema.check(&value).map_err(|error| format!("does not fit the schema: {error}"))?;
    Ok(value)
}

/// The JSON that an answer is, or that it has in a code fence.
pub(super) fn parse(answer: &str) -> serde_json::Result<Value> {
    serde_json::from_str(answer).or_else(|error| {
        let Some((_, opened)) = answer.split_once("```") else { return Err(error) };
        let fenced = opened.rsplit_once("```").map_or(opened, |(fenced, _)| fenced);
        let is_labelled = fenced.get(..4).is_some_and(|label| label.eq_ignore_ascii_case("json"));
        serde_json::from_str(if is_labelled { &fenced[4..] } else { fenced })
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn code_fences_are_set_aside_and_nothing_else_is_guessed() {
        for answer in [" {\"a\": \"```\"}\n", "Here:\n```JSON\n{\"a\": \"```\"}\n```\nEnjoy.", "```{\"a\": \"```\"}```"]
        {
            assert_eq!(parse(answer).unwrap(), json!({"a": "```"}), "{answer}");
        }
        for answer in ["", "Not {\"a\": 1}", "{\"a\": 1} {\"a\": 2}", "```json\n{\"a\": 1\n```", "```é"] {
            assert!(parse(answer).is_err(), "{answer}");
        }
    }
}
