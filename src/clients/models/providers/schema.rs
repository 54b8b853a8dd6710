//! The parts of JSON Schema that providers can hold an answer to.

use serde_json::Value;

use crate::clients::models::draft::items;

/// Whether OpenAI's strict mode takes a schema as it is: every object is closed and requires all its properties.
///
/// Any other is sent as a hint. Rewriting it to fit would change which answers are possible.
pub(super) fn is_strict(schema: &Value) -> bool {
    fn fits(schema: &Value) -> bool {
        let Value::Object(keywords) = schema else { return false };
        let required = |name: &String| items(&schema["required"]).iter().any(|required| required == name);
        let is = |kind: &str| schema["type"] == kind || items(&schema["type"]).iter().any(|one| one == kind);
        let closed = schema["additionalProperties"] == false
            && schema["properties"].as_object().is_some_and(|properties| properties.keys().all(required));
        let known = keywords.iter().all(|(keyword, value)| match keyword.as_str() {
            "properties" | "$defs" => value.as_object().is_some_and(|schemas| schemas.values().all(fits)),
            "items" => fits(value),
            "anyOf" => items(value).iter().all(fits),
            "type"
            | "required"
            | "additionalProperties"
            | "enum"
            | "const"
            | "$ref"
            | "title"
            | "description"
            | "pattern"
            | "minimum"
            | "maximum"
            | "exclusiveMinimum"
            | "exclusiveMaximum"
            | "multipleOf"
            | "minItems"
            | "maxItems"
            | "$schema" => true,
            _ => false,
        });
        let typed = ["type", "anyOf", "$ref"].iter().any(|keyword| keywords.contains_key(*keyword));
        known && typed && (closed || !is("object")) && (keywords.contains_key("items") || !is("array"))
    }
    schema["type"] == "object" && fits(schema)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn closed(property: Value) -> Value {
        json!({"type": "object", "additionalProperties": false, "required": ["a"], "properties": {"a": property}})
    }

    #[test]
    fn only_closed_and_fully_required_objects_are_strict() {
        assert!(is_strict(&closed(json!({"type": "array", "items": closed(json!({"type": ["string", "null"]}))}))));
        for loose in [json!({"type": "object"}), json!({"type": "array"}), json!({"enum": [1]}), json!({"not": {}})] {
            assert!(!is_strict(&closed(loose)));
        }
        let mut optional = closed(json!({"type": "string"}));
        optional["required"] = json!([]);
        assert!(!is_strict(&optional) && !is_strict(&json!({"type": "string"})));
    }
}
