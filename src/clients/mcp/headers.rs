//! The headers in which revision 2026-07-28 repeats parts of a call, so that a gateway can route it.

use std::collections::HashSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::HeaderName;
use serde_json::Value;

use super::Tool;

const KEYWORD: &str = "x-mcp-header";
/// Keywords that hold data, in which nothing is a schema.
const DATA: [&str; 4] = ["const", "default", "enum", "examples"];
/// Keywords that hold schemas by name, besides `properties`.
const NAMED: [&str; 4] = ["$defs", "definitions", "dependentSchemas", "patternProperties"];

/// The name of each header that a schema asks for, with the path of its argument, or why its tool may not be used.
pub fn mirrored(schema: &Value) -> Result<Vec<(String, Vec<&str>)>, String> {
    let (mut found, mut names) = (Vec::new(), HashSet::new());
    // The path is lost under any keyword other than `properties`.
    let mut open = vec![(schema, Some(Vec::new()))];
    while let Some((schema, path)) = open.pop() {
        open.extend(schema.as_array().into_iter().flatten().map(|item| (item, None)));
        for (keyword, value) in schema.as_object().into_iter().flatten() {
            let members = value.as_object().into_iter().flatten();
            match keyword.as_str() {
                KEYWORD => {
                    let wrong = |why| format!("its `{KEYWORD}: {value}` {why}");
                    let name = value.as_str().and_then(|name| name.parse::<HeaderName>().ok());
                    let name = name.ok_or_else(|| wrong("is not a header's name"))?;
                    let is_plain = matches!(schema["type"].as_str(), Some("string" | "integer" | "boolean"));
                    let path = path.clone().filter(|path| is_plain && !path.is_empty());
                    let path = path.ok_or_else(|| wrong("is not on a text, integer or boolean property"))?;
                    found.push((format!("mcp-param-{name}"), path));
                    if !names.insert(name) {
                        return Err(wrong("is there twice"));
                    }
                }
                "properties" => open.extend(members.map(|(name, property)| {
                    (property, path.as_ref().map(|path| [path.as_slice(), &[name.as_str()]].concat()))
                })),
                keyword if NAMED.contains(&keyword) => open.extend(members.map(|(_, member)| (member, None))),
                keyword if DATA.contains(&keyword) => {}
                _ => open.push((value, None)),
            }
        }
    }
    Ok(found)
}

/// The headers of a call.
pub fn of_call(tool: &Tool, arguments: &Value) -> Vec<(String, String)> {
    let parameters = mirrored(&tool.input_schema).unwrap_or_default().into_iter().filter_map(|(name, path)| match path
        .into_iter()
        .fold(arguments, |value, key| &value[key])
    {
        Value::String(text) => Some((name, encoded(text))),
        scalar @ (Value::Bool(_) | Value::Number(_)) => Some((name, scalar.to_string())),
        _ => None,
    });
    parameters.chain([("mcp-name".into(), encoded(&tool.name))]).collect()
}

fn encoded(text: &str) -> String {
    let survives = text.bytes().all(|byte| matches!(byte, b' '..=b'~')) && text == text.trim();
    if survives && !(text.starts_with("=?base64?") && text.ends_with("?=")) {
        text.into()
    } else {
        format!("=?base64?{}?=", BASE64_STANDARD.encode(text))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn marked_arguments_become_headers_that_survive_the_trip() {
        let marked = |kind, name| json!({"type": kind, KEYWORD: name});
        let properties = json!({
            "city": marked("string", "City"),
            "absent": marked("string", "Absent"),
            "default": {"properties": {"n": marked("integer", "N")}, "default": {KEYWORD: "only data"}},
        });
        let input_schema = json!({"properties": properties}).into();
        let tool = Tool { name: " t".into(), description: String::new(), input_schema, repeatable: false };
        let mut headers = of_call(&tool, &json!({"city": "Łódź", "default": {"n": 7}}));
        headers.sort();
        let expected =
            [["mcp-name", "=?base64?IHQ=?="], ["mcp-param-city", "=?base64?xYHDs2TFug==?="], ["mcp-param-n", "7"]];
        assert_eq!(json!(headers), json!(expected));
    }

    #[test]
    fn a_mark_that_breaks_the_rules_is_refused() {
        let good = json!({"type": "string", KEYWORD: "A"});
        for (properties, why) in [
            (json!({"a": {"type": "string", KEYWORD: "a b"}}), "not a header's name"),
            (json!({"a": {"type": "number", KEYWORD: "A"}}), "not on a text"),
            (json!({"a": {"anyOf": [good]}}), "not on a text"),
            (json!({"a": good, "b": {"type": "string", KEYWORD: "a"}}), "twice"),
        ] {
            assert!(mirrored(&json!({"properties": properties})).unwrap_err().contains(why), "{properties}");
        }
    }
}
