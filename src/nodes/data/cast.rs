//! Reading a value as another type. What is not clearly of that type is a fault, never a guess.

use std::sync::Arc;

use serde_json::{Number, Value};

use crate::api::Fault;
use crate::api::nodes::ValueType;
use crate::script::text;

fn not_a(what: &str, value: &Value) -> Fault {
    Fault::failed(format!("`{:.80}` is not {what}", text(value)))
}

/// A number, or text that is one.
pub fn number(value: &Value) -> Result<Number, Fault> {
    let number = match value {
        Value::Number(number) => Some(number.clone()),
        Value::String(text) => {
            let text = text.trim();
            text.parse().ok().and_then(Number::from_i128).or_else(|| text.parse().ok().and_then(Number::from_f64))
        }
        _ => None,
    };
    number.ok_or_else(|| not_a("a number", value))
}

/// A list, or text that holds one as JSON.
pub fn list(value: Arc<Value>) -> Result<Arc<Value>, Fault> {
    json(value.clone()).ok().filter(|json| json.is_array()).ok_or_else(|| not_a("a list", &value))
}

fn json(value: Arc<Value>) -> Result<Arc<Value>, Fault> {
    match &*value {
        Value::String(text) => serde_json::from_str(text).map_err(|error| not_a(&format!("JSON: {error}"), &value)),
        _ => Ok(value),
    }
}

/// The value as that type.
pub fn cast(value: Arc<Value>, to: ValueType) -> Result<Arc<Value>, Fault> {
    Ok(Arc::new(match to {
        ValueType::Json => return json(value),
        ValueType::List => return list(value),
        ValueType::String => text(&value).into(),
        ValueType::Number => number(&value)?.into(),
        ValueType::Boolean => match &*text(&value).trim().to_lowercase() {
            "true" | "yes" | "on" | "1" => true.into(),
            "false" | "no" | "off" | "0" => false.into(),
            _ => return Err(not_a("true or false", &value)),
        },
    }))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_is_clearly_of_a_type_is_converted_and_the_rest_is_refused() {
        let cases = [
            (json!(" 007 "), ValueType::Number, Some(json!(7))),
            (json!("1.5e3"), ValueType::Number, Some(json!(1500.0))),
            (json!("1,5"), ValueType::Number, None),
            (json!("NaN"), ValueType::Number, None),
            (json!(true), ValueType::Number, None),
            (json!("False"), ValueType::Boolean, Some(json!(false))),
            (json!("maybe"), ValueType::Boolean, None),
            (json!({"b": 1, "a": null}), ValueType::String, Some(json!(r#"{"a":null,"b":1}"#))),
            (json!("[1]"), ValueType::List, Some(json!([1]))),
            (json!("a, b"), ValueType::List, None),
            (json!("{"), ValueType::Json, None),
        ];
        for (value, to, expected) in cases {
            assert_eq!(cast(Arc::new(value.clone()), to).ok().as_deref(), expected.as_ref(), "{value}");
        }
    }
}
