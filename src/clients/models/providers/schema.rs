//! The parts of JSON Schema that providers can hold an answer to.

use serde_json::{Map, Value, json};

use crate::clients::models::draft::{items, text};

/// Whether OpenAI's strict mode takes a schema as it is: every object is closed and requires all its properties.
///
/// Any other is sent as a hint. Rewriting it to fit would change which answers are possible.
pub(super) fn is_strict(schema: &Value) -> bool {
    fn fits(schema: &Value) -> bool {
        let Value::Object(keywords) = schema else { return false };
        let required = |name: &String| items(&schema["required"]).iter().any(|required| required == name);
        let is = |kind| has_type(keywords, kind);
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

/// The keywords under which a schema has others: by name, in a list, or one alone.
const NAMED: [&str; 3] = ["properties", "$defs", "definitions"];
const LISTED: [&str; 4] = ["anyOf", "oneOf", "allOf", "prefixItems"];
const SINGLE: [&str; 2] = ["items", "additionalProperties"];

/// Calls `visit` with the keywords of a schema, and then with those of each schema that is still inside it.
fn each(schema: &mut Value, visit: &mut impl FnMut(&mut Map<String, Value>)) {
    let Value::Object(keywords) = schema else { return };
    visit(keywords);
    for (keyword, value) in keywords {
        match value {
            Value::Object(named) if NAMED.contains(&&**keyword) => named.values_mut().for_each(|one| each(one, visit)),
            Value::Array(listed) if LISTED.contains(&&**keyword) => listed.iter_mut().for_each(|one| each(one, visit)),
            single if SINGLE.contains(&&**keyword) => each(single, visit),
            _ => {}
        }
    }
}

fn has_type(keywords: &Map<String, Value>, kind: &str) -> bool {
    keywords.get("type").is_some_and(|types| types == kind || items(types).iter().any(|one| one == kind))
}

fn keep(keywords: &mut Map<String, Value>, known: &[&str]) {
    if let Some(alternatives) = keywords.remove("oneOf") {
        keywords.entry("anyOf").or_insert(alternatives);
    }
    let shared = [
        "type",
        "title",
        "description",
        "enum",
        "anyOf",
        "$ref",
        "$defs",
        "definitions",
        "items",
        "properties",
        "required",
    ];
    keywords.retain(|keyword, _| shared.contains(&&**keyword) || known.contains(&&**keyword));
}

/// A schema in the dialect of Anthropic and Bedrock: without bounds, and with every object closed.
///
/// There is none if closing would forbid a field that an answer needs, as it would in a map, or if some value has no
/// type. What is left out is still in the prompt, and still checked.
pub(super) fn closed(schema: &Value) -> Option<Value> {
    let (mut schema, mut possible) = (schema.clone(), true);
    each(&mut schema, &mut |keywords| {
        let is_map = keywords.contains_key("patternProperties")
            || keywords.get("additionalProperties").is_some_and(|others| *others != false);
        keep(keywords, &["const", "allOf"]);
        let has = |keyword: &str| keywords.contains_key(keyword);
        possible &= ["type", "enum", "const", "anyOf", "allOf", "$ref"].into_iter().any(has);
        if has_type(keywords, "object") {
            let required = keywords.get("required").map_or(&[][..], items);
            let properties = keywords.get("properties").and_then(Value::as_object);
            possible &=
                !is_map && properties.is_some_and(|known| required.iter().all(|name| known.contains_key(text(name))));
            keywords.insert("additionalProperties".into(), false.into());
        }
    });
    possible.then_some(schema)
}

/// A schema with only the keywords that Gemini knows.
pub(super) fn for_gemini(schema: &Value) -> Value {
    let mut schema = schema.clone();
    each(&mut schema, &mut |keywords| {
        if let Some(only) = keywords.remove("const") {
            keywords.insert("enum".into(), json!([only]));
        }
        keep(
            keywords,
            &["format", "prefixItems", "minItems", "maxItems", "minimum", "maximum", "additionalProperties"],
        );
        let is_listable = |value: &Value| value.is_string() || value.is_number();
        let is_reference = keywords.contains_key("$ref");
        keywords.retain(|keyword, value| match keyword.as_str() {
            _ if is_reference => keyword.starts_with('$'),
            "enum" => items(value).iter().all(is_listable),
            _ => true,
        });
    });
    schema
}

/// A tool's schema with what providers insist on: a plain object at the top, with `properties`, and `items` in every
/// array. The properties of alternatives at the top are offered side by side.
pub(in crate::clients::models) fn parameters(schema: &Value) -> Value {
    let mut keywords = schema.as_object().cloned().unwrap_or_default();
    let mut properties = Map::new();
    for alternatives in ["anyOf", "oneOf", "allOf"].into_iter().filter_map(|keyword| keywords.remove(keyword)) {
        let offered = items(&alternatives).iter().filter_map(|alternative| alternative["properties"].as_object());
        properties.extend(offered.flatten().map(|(name, schema)| (name.clone(), schema.clone())));
    }
    if let Some(Value::Object(own)) = keywords.remove("properties") {
        properties.extend(own);
    }
    keywords.retain(|keyword, _| !["$schema", "not", "enum"].contains(&&**keyword));
    keywords.extend([("type".into(), "object".into()), ("properties".into(), properties.into())]);
    let mut schema = keywords.into();
    each(&mut schema, &mut |keywords| {
        if has_type(keywords, "array") {
            keywords.entry("items").or_insert_with(|| json!({}));
        }
    });
    schema
}

#[cfg(test)]
mod tests {
    use super::*;

    fn holding(property: Value) -> Value {
        json!({"type": "object", "additionalProperties": false, "required": ["a"], "properties": {"a": property}})
    }

    #[test]
    fn only_closed_and_fully_required_objects_are_strict() {
        assert!(is_strict(&holding(json!({"type": "array", "items": holding(json!({"type": ["string", "null"]}))}))));
        for loose in [json!({"type": "object"}), json!({"type": "array"}), json!({"enum": [1]}), json!({"not": {}})] {
            assert!(!is_strict(&holding(loose)));
        }
        let mut optional = holding(json!({"type": "string"}));
        optional["required"] = json!([]);
        assert!(!is_strict(&optional) && !is_strict(&json!({"type": "string"})));
    }

    #[test]
    fn closing_drops_bounds_but_not_properties_that_are_named_like_them() {
        let properties = json!({"minimum": {"type": "integer", "minimum": 1}, "b": {"oneOf": [{"const": 1}]}});
        let kept = json!({"minimum": {"type": "integer"}, "b": {"anyOf": [{"const": 1}]}});
        assert_eq!(
            closed(&json!({"type": "object", "properties": properties})),
            Some(json!({"type": "object", "properties": kept, "additionalProperties": false}))
        );
    }

    #[test]
    fn a_schema_that_closing_would_starve_is_not_sent() {
        for open in [
            json!({"type": "object"}),
            json!({"type": "object", "properties": {}, "required": ["a"]}),
            json!({"type": "object", "properties": {}, "additionalProperties": {"type": "string"}}),
            json!({"description": "anything"}),
        ] {
            assert_eq!(closed(&holding(open)), None);
        }
    }

    #[test]
    fn gemini_gets_only_what_it_knows() {
        let written =
            [json!({"const": "x", "pattern": "x"}), json!({"$ref": "#", "title": "t"}), json!({"enum": [null]})];
        let sent = [json!({"enum": ["x"]}), json!({"$ref": "#"}), json!({})];
        assert_eq!(written.map(|schema| for_gemini(&holding(schema))), sent.map(holding));
    }

    #[test]
    fn a_tools_parameters_are_always_a_plain_object() {
        assert_eq!(parameters(&Value::Null), json!({"type": "object", "properties": {}}));
        let either =
            json!({"$schema": "x", "oneOf": [{"properties": {"a": {"type": "array"}}}, {"properties": {"b": true}}]});
        let both = json!({"a": {"type": "array", "items": {}}, "b": true});
        assert_eq!(parameters(&either), json!({"type": "object", "properties": both}));
    }
}
