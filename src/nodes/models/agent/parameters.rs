//! What a tool takes, and the checking of what a model gives it.

use std::sync::{Arc, LazyLock, OnceLock};

use serde_json::{Map, Value, json};

use crate::graph::Schema;
use crate::script::Parameter;

/// The one argument of a tool whose input is not an object.
const INPUT: &str = "input";

static TEXT: LazyLock<Arc<Schema>> =
    LazyLock::new(|| Arc::new(Schema::compile(&json!({"type": "string"}).into()).expect("a valid schema")));

/// The parameters of one tool.
pub struct Parameters {
    json: Arc<Value>,
    /// Compiled at the first call. A server's schema may be one that cannot be; the server then checks alone.
    compiled: OnceLock<Option<Arc<Schema>>>,
    /// Whether `json` is that of the one argument `input`, since providers take only objects.
    wrapped: bool,
}

impl Parameters {
    /// Those that a server or a toolset declares.
    pub fn declared(json: Arc<Value>) -> Self {
        Self { json, compiled: OnceLock::new(), wrapped: false }
    }

    /// Those of a node: its `inputSchema`, or else what its `fromAi` calls name, or else one text.
    pub fn of_node(input_schema: Option<Arc<Schema>>, from_ai: &[Parameter]) -> Self {
        if input_schema.is_none() && !from_ai.is_empty() {
            let properties: Map<_, _> = from_ai.iter().map(|one| (one.name.clone(), one.schema.clone())).collect();
            let required: Vec<_> = from_ai.iter().filter(|one| one.required).map(|one| &one.name).collect();
            return Self::declared(json!({"type": "object", "properties": properties, "required": required}).into());
        }
        let schema = input_schema.unwrap_or_else(|| TEXT.clone());
        let wrapped = schema.json.get("type").is_some_and(|kind| kind != "object") || schema.json.get("enum").is_some();
        Self { json: schema.json.clone(), compiled: Some(schema).into(), wrapped }
    }

    /// The schema that the model is shown.
    pub fn shown(&self) -> Value {
        let mut own = self.json.as_object().cloned().unwrap_or_default();
        if !self.wrapped {
            own.entry("type").or_insert("object".into());
            return own.into();
        }
        let definitions: Vec<_> = ["$defs", "definitions"].iter().filter_map(|key| own.remove_entry(*key)).collect();
        let mut outer = json!({"type": "object", "properties": {INPUT: own}, "required": [INPUT]});
        definitions.into_iter().for_each(|(key, value)| outer[key] = value);
        outer
    }

    /// What the tool is given for the arguments that a model wrote, or what is wrong with them.
    pub fn accept(&self, written: &Value) -> Result<Value, String> {
        let mut given = written.as_object().ok_or("they are not a JSON object")?.clone();
        if self.wrapped {
            let input = given.remove(INPUT).ok_or("\"input\" is a required property")?;
            return self.check(&input).map(|()| input).map_err(|miss| format!("in \"input\": {miss}"));
        }
        if let Some(declared) = self.json["properties"].as_object().filter(|_| !self.is_open()) {
            given.retain(|name, _| declared.contains_key(name) || self.requires(name));
        }
        let mut given = Value::Object(given);
        if self.check(&given).is_err() {
            // Models write null for an argument that they mean to leave out.
            given
                .as_object_mut()
                .into_iter()
                .for_each(|given| given.retain(|name, v| !v.is_null() || self.requires(name)));
            self.check(&given)?;
        }
        Ok(given)
    }

    pub fn check(&self, value: &Value) -> Result<(), String> {
        let schema = self.compiled.get_or_init(|| Schema::compile(&self.json).ok().map(Arc::new));
        schema.as_ref().map_or(Ok(()), |schema| schema.check(value))
    }

    fn requires(&self, name: &str) -> bool {
        self.json["required"].as_array().is_some_and(|required| required.iter().any(|one| one == name))
    }

    /// Whether arguments are declared anywhere but in `properties`.
    fn is_open(&self) -> bool {
        ["additionalProperties", "patternProperties", "$ref", "allOf", "anyOf", "oneOf", "if", "dependentSchemas"]
            .iter()
            .any(|keyword| self.json.get(keyword).is_some_and(|value| value != false))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(schema: Value) -> Parameters {
        Parameters::of_node(Some(Schema::compile(&schema.into()).unwrap().into()), &[])
    }

    #[test]
    fn undeclared_arguments_and_nulls_for_nothing_are_left_out() {
        let properties = json!({"a": {"type": "integer"}, "b": {"type": "string"}});
        let closed = of(json!({"properties": properties, "required": ["a"], "additionalProperties": false}));
        assert_eq!(closed.accept(&json!({"a": 1, "b": null, "c": 2})), Ok(json!({"a": 1})));
        assert!(closed.accept(&json!({"a": null})).unwrap_err().contains("/a"));
        assert!(closed.accept(&json!("{\"a\": 1")).unwrap_err().contains("not a JSON object"));
        let open = of(json!({"properties": properties, "additionalProperties": true}));
        assert_eq!(open.accept(&json!({"c": 2})), Ok(json!({"c": 2})));
        assert_eq!(open.accept(&json!({})), Ok(json!({})));
    }

    #[test]
    fn what_is_not_an_object_is_the_one_argument_input() {
        let text = Parameters::of_node(None, &[]);
        assert_eq!(text.accept(&json!({"input": "hi", "more": 1})), Ok(json!("hi")));
        assert!(text.accept(&json!({})).unwrap_err().contains("input"));
        let list = of(json!({"type": "array", "items": {"$ref": "#/$defs/n"}, "$defs": {"n": {"type": "number"}}}));
        assert!(list.accept(&json!({"input": ["a"]})).is_err());
        assert_eq!(Schema::compile(&list.shown().into()).unwrap().check(&json!({"input": [1]})), Ok(()));
    }
}
