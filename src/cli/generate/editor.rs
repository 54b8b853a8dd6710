//! One JSON Schema for all of Weir's manifests.

use serde_json::{Map, Value, json};

use super::{crd, rewrite};
use crate::api::API_VERSION;

/// The schema, in draft 7, which every editor reads. It lets documents of other APIs pass.
pub fn editor_schema() -> String {
    let mut kinds = Map::new();
    let mut cases = Vec::new();
    for definition in crd::definitions() {
        let kind = definition["spec"]["names"]["kind"].as_str().unwrap_or_default();
        let mut schema = crd::schema(&definition).clone();
        rewrite(&mut schema, &translate);
        for field in ["apiVersion", "kind", "metadata", "status"] {
            schema["properties"][field] = json!({});
        }
        cases.push(json!({
            "if": {"required": ["kind"], "properties": {"kind": {"const": kind}}},
            "then": {"$ref": format!("#/definitions/{kind}")},
        }));
        kinds.insert(kind.into(), schema);
    }
    kinds["Run"]["properties"]["spec"]["properties"]["flow"] = json!({"$ref": "#/definitions/Flow/properties/spec"});
    kinds["ClusterFlow"]["properties"]["spec"] = json!({"$ref": "#/definitions/Flow/properties/spec"});
    for kind in ["Schedule", "ClusterSchedule"] {
        kinds[kind]["properties"]["spec"]["properties"]["run"] = json!({"$ref": "#/definitions/Run/properties/spec"});
    }
    let mut schema = json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "Weir manifest",
        "properties": {"apiVersion": {"type": "string", "examples": [API_VERSION]}},
        "if": {"required": ["apiVersion"], "properties": {"apiVersion": {"const": API_VERSION}}},
        "then": {
            "required": ["kind", "metadata"],
            "properties": {"kind": {"enum": kinds.keys().collect::<Vec<_>>()}},
            "allOf": cases,
        },
        "definitions": kinds,
    });
    schema.sort_all_objects();
    format!("{schema:#}\n")
}

/// Says in JSON Schema what the API server takes for granted, or says in its own keywords.
fn translate(schema: &mut Map<String, Value>) {
    if schema.remove("title").is_some() && !schema.contains_key("type") {
        schema.insert("type".into(), json!(["string", "number", "boolean"]));
    }
    if schema.contains_key("properties") && !schema.contains_key("x-kubernetes-preserve-unknown-fields") {
        schema.insert("additionalProperties".into(), false.into());
    }
    if let Some(Value::Array(choices)) = schema.get_mut("enum") {
        choices.retain(|choice| !choice.is_null());
    }
    schema.retain(|keyword, _| keyword != "nullable" && !keyword.starts_with("x-kubernetes-"));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_accepts_a_good_manifest_and_other_apis_and_refuses_a_misspelt_field() {
        let validator = jsonschema::validator_for(&serde_json::from_str(&editor_schema()).unwrap()).unwrap();
        let run = |node: Value| json!({"apiVersion": API_VERSION, "kind": "Run", "metadata": {}, "spec": {"flow": {"nodes": [node]}}});
        assert!(validator.is_valid(&run(json!({"name": 1, "template": {"text": true}}))));
        assert!(validator.is_valid(&json!({"apiVersion": "v1", "kind": "Secret"})));
        assert!(!validator.is_valid(&run(json!({"name": "a", "template": {"text": "a", "txet": "a"}}))));
        assert!(!validator.is_valid(&run(json!({"name": "a", "template": {"text": {}}}))));
    }
}
