//! The CustomResourceDefinitions.

use serde_json::{Map, Value, json};

use super::rewrite;
use crate::api::{Definition, KINDS};

const SCHEMA: &str = "/spec/versions/0/schema/openAPIV3Schema";

/// The definition of every kind.
pub fn definitions() -> impl Iterator<Item = Value> {
    KINDS.iter().map(|(_, define)| definition(*define))
}

fn definition(define: Definition) -> Value {
    let mut definition = json!(define());
    definition.pointer_mut(SCHEMA).into_iter().for_each(|schema| rewrite(schema, &tidy));
    // Defaults in a status only keep readers lenient. The API server would invent facts from them.
    let status = definition.pointer_mut(&format!("{SCHEMA}/properties/status"));
    status.into_iter().for_each(|status| rewrite(status, &|schema| drop(schema.remove("default"))));
    definition
}

/// The part of a definition that a manifest's `spec` is checked against.
pub fn spec_schema(define: Definition) -> Value {
    let mut spec = schema(&definition(define))["properties"]["spec"].clone();
    rewrite(&mut spec, &|schema| schema.retain(|keyword, _| keyword != "description" && keyword != "default"));
    spec.sort_all_objects();
    spec
}

/// Every [`spec_schema`] as one JSON object, with a line for each kind.
pub fn spec_schemas() -> String {
    let lines: Vec<_> = KINDS.iter().map(|(kind, define)| format!("\"{kind}\": {}", spec_schema(*define))).collect();
    format!("{{\n{}\n}}\n", lines.join(",\n"))
}

/// The schema of the objects that a definition defines.
pub fn schema(definition: &Value) -> &Value {
    definition.pointer(SCHEMA).unwrap_or(&Value::Null)
}

/// A definition as YAML.
pub fn manifest(mut definition: Value) -> anyhow::Result<String> {
    // Titles are for Weir's own use, and an annotation must hold the whole definition.
    let untitle = |schema: &mut Map<_, _>| drop(schema.remove("title"));
    definition.pointer_mut(SCHEMA).into_iter().for_each(|schema| rewrite(schema, &untitle));
    definition.sort_all_objects();
    Ok(serde_saphyr::to_string(&definition)?)
}

fn tidy(schema: &mut Map<String, Value>) {
    if let Some(Value::String(description)) = schema.get_mut("description") {
        *description = unwrapped(description);
    }
    // The API server warns at Rust's number formats, and would let through what overflows them.
    let format = schema.get("format").and_then(Value::as_str).unwrap_or_default();
    if format.starts_with("uint") || matches!(format, "int" | "int8" | "int16") {
        if format == "uint32" {
            schema.entry("maximum").or_insert(u32::MAX.into());
        }
        schema.remove("format");
    }
    for bound in ["minimum", "maximum"] {
        if let Some(whole) = schema.get(bound).and_then(Value::as_f64).filter(|number| number.fract() == 0.0) {
            schema.insert(bound.into(), (whole as i64).into());
        }
    }
}

/// A doc comment without the line breaks that only kept it narrow.
fn unwrapped(comment: &str) -> String {
    let paragraphs = comment.split("\n\n").map(|text| text.lines().map(str::trim).collect::<Vec<_>>().join(" "));
    paragraphs.collect::<Vec<_>>().join("\n\n")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cli::generate::fields;

    fn undescribed(path: &str, schema: &Value) -> Vec<String> {
        let mut found = Vec::new();
        for (name, field) in fields(schema) {
            let path = format!("{path}.{name}");
            found.extend(field["description"].as_str().is_none_or(str::is_empty).then(|| path.clone()));
            for inner in [field, &field["items"], &field["additionalProperties"]] {
                found.extend(undescribed(&path, inner));
            }
        }
        found
    }

    #[test]
    fn every_field_has_a_description() {
        for definition in definitions() {
            let kind = definition["spec"]["names"]["kind"].as_str().unwrap();
            assert!(fields(schema(&definition)).count() > 0);
            assert_eq!(undescribed(kind, schema(&definition)), [""; 0]);
        }
    }

    #[test]
    fn every_definition_is_small_enough_for_plain_kubectl_apply() {
        for definition in definitions() {
            assert!(definition.to_string().len() < 200_000, "{}", definition["metadata"]["name"]);
        }
    }

    #[test]
    fn line_wraps_go_and_paragraphs_stay() {
        assert_eq!(unwrapped("One\n two.\n\nThree."), "One two.\n\nThree.");
    }
}
