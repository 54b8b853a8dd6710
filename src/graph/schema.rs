//! JSON Schemas that users write.

use std::sync::Arc;

use serde_json::Value;

/// A compiled JSON Schema. A `$ref` can only point inside it.
pub struct Schema {
    /// The schema itself; parsed, if it was written as JSON text.
    pub json: Arc<Value>,
    validator: jsonschema::Validator,
}

impl Schema {
    /// Compiles a schema that is given as an object, or as JSON text.
    pub fn compile(written: &Arc<Value>) -> Result<Self, String> {
        let json = match &**written {
            Value::String(text) => serde_json::from_str(text).map_err(|error| format!("not valid JSON: {error}"))?,
            _ => written.clone(),
        };
        let options = jsonschema::options()
            .with_pattern_options(jsonschema::PatternOptions::fancy_regex().backtrack_limit(100_000));
        let validator = options.build(&json).map_err(|error| format!("not a valid JSON Schema: {}", show(&error)))?;
        Ok(Self { json, validator })
    }

    /// Says where and how `value` does not fit, if it does not.
    pub fn check(&self, value: &Value) -> Result<(), String> {
        if self.validator.is_valid(value) {
            return Ok(());
        }
        Err(self.validator.iter_errors(value).take(5).map(|error| show(&error)).collect::<Vec<_>>().join("; "))
    }
}

fn show(error: &jsonschema::ValidationError<'_>) -> String {
    let value = error.instance().to_string();
    let message = if value.len() > 100 { error.masked().to_string() } else { error.to_string() };
    match error.instance_path().to_string() {
        path if path.is_empty() => message,
        path => format!("at {path}: {message}"),
    }
}
