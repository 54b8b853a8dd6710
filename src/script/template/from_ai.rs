//! `fromAi(name, type, options)`: an argument that a model gives to a node which is its tool.

use minijinja::machinery::ast::{CallArg, Expr, UnaryOpKind};
use minijinja::{State, Value};
use serde_json::{Map, Value as Json, json};

use crate::script::Parameter;
use crate::script::selection::ARGUMENTS;

pub const NAME: &str = "fromAi";
const LONGEST_NAME: usize = 64;
const TYPES: &str = "STRING, NUMBER, INTEGER, BOOLEAN, ARRAY, OBJECT, DATE, TIME and DATE_TIME";

/// The parameter that a call declares, and its default. The model is shown it before the template runs, so all of it
/// has to be written out.
pub fn declared(arguments: &[CallArg]) -> Result<(Parameter, Json), String> {
    let (mut positional, mut options) = (vec![], Map::new());
    let written = |value| literal(value).ok_or("its arguments must be literals");
    for argument in arguments {
        match argument {
            CallArg::Pos(value) => positional.push(written(value)?),
            CallArg::Kwarg(name, value) => drop(options.insert((*name).into(), written(value)?)),
            _ => return Err("its arguments must be literals".into()),
        }
    }
    if let Some(Json::Object(given)) = positional.pop_if(|last| last.is_object()) {
        options.extend(given);
    }
    let (name, kind) = match &positional[..] {
        [Json::String(name)] if !name.is_empty() => (name, "STRING"),
        [Json::String(name), Json::String(kind)] if !name.is_empty() => (name, kind.as_str()),
        _ => return Err("it takes a name, a type and options, as in `fromAi('text', 'STRING', {})`".into()),
    };
    let name = name.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).take(LONGEST_NAME).collect();
    let mut schema = match kind.to_lowercase().replace('_', "-").as_str() {
        kind @ ("string" | "number" | "integer" | "boolean" | "object") => json!({"type": kind}),
        "array" => json!({"type": "array", "items": {}}),
        format @ ("date" | "time" | "date-time") => json!({"type": "string", "format": format}),
        _ => return Err(format!("there is no type `{kind}`, only {TYPES}")),
    };
    let (mut required, mut default) = (false, Json::Null);
    for (option, value) in options {
        match (option.as_str(), value) {
            ("description", text @ Json::String(_)) => schema["description"] = text,
            ("required", Json::Bool(wanted)) => required = wanted,
            ("defaultValue", value) => (schema["default"], default) = (value.clone(), value),
            ("options", list @ Json::Array(_)) if schema["type"] == "array" => schema["items"]["enum"] = list,
            ("options", list @ Json::Array(_)) => schema["enum"] = list,
            _ => {
                let known = "`description` (text), `required` (true or false), `defaultValue` and `options` (a list)";
                return Err(format!("`{option}` is not one of its options, which are {known}"));
            }
        }
    }
    Ok((Parameter { name, schema, required }, default))
}

fn literal(expression: &Expr) -> Option<Json> {
    match expression {
        Expr::Const(constant) => super::data::shared(&constant.value).ok().map(|json| Json::clone(&json)),
        Expr::UnaryOp(negated) if matches!(negated.op, UnaryOpKind::Neg) => {
            serde_json::from_str(&format!("-{}", literal(&negated.expr)?.as_number()?)).ok()
        }
        Expr::List(list) => list.items.iter().map(literal).collect(),
        Expr::Map(map) => {
            let key = |key: &Expr| match key {
                Expr::Var(bare) => Some(bare.id.to_owned()),
                quoted => literal(quoted)?.as_str().map(str::to_owned),
            };
            map.keys.iter().zip(&map.values).map(|(name, value)| Some((key(name)?, literal(value)?))).collect()
        }
        _ => None,
    }
}

/// The argument of that name, unless the model gave none.
pub fn argument(state: &State, name: &str, otherwise: &Value) -> Value {
    let given = state.lookup(ARGUMENTS).and_then(|arguments| arguments.get_attr(name).ok());
    given.filter(|value| !value.is_undefined() && !value.is_none()).unwrap_or_else(|| otherwise.clone())
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::script::{Scope, Template};

    fn parameter(call: &str) -> Result<Parameter, String> {
        let template = Template::compile(&format!("{{{{ fromAi({call}) }}}}")).map_err(|error| error.to_string())?;
        assert_eq!(template.reads().unknown, [""; 0]);
        Ok(template.reads().parameters[0].clone())
    }

    #[test]
    fn a_call_declares_its_parameter() {
        let text = parameter("'the text!', 'STRING', { description: 'the body', required: true }").unwrap();
        let schema = json!({"type": "string", "description": "the body"});
        assert_eq!(text, Parameter { name: "the_text_".into(), schema, required: true });
        assert_eq!(parameter(&format!("'{}'", "n".repeat(70))).unwrap().name.len(), 64);
        assert_eq!(parameter("'at', 'DATE_TIME'").unwrap().schema, json!({"type": "string", "format": "date-time"}));
        let level = parameter("'n', 'INTEGER', options=[-1, 2], defaultValue=2").unwrap();
        assert_eq!(level.schema, json!({"type": "integer", "enum": [-1, 2], "default": 2}));
        for (call, cause) in [("input", "literals"), ("'a', 'TEXT'", "`TEXT`"), ("'a', {'requird': true}", "`requird`")]
        {
            assert!(parameter(call).unwrap_err().contains(cause), "{call}");
        }
    }

    #[test]
    fn an_argument_keeps_its_type_and_is_never_evaluated() {
        let arguments = Some(Arc::new(json!({"list": [1], "text": "{{ 1 }}", "nothing": null})));
        let scope = Scope { arguments, ..Scope::default() };
        for (source, value) in [
            ("{{ fromAi('list', 'ARRAY') }}", json!([1])),
            ("{% set input = 1 %}Say {{ fromAi('text') }}", json!("Say {{ 1 }}")),
            ("{{ fromAi('absent') }}", json!(null)),
            ("{{ fromAi('absent') | default('x') }}", json!("x")),
            ("{{ fromAi('nothing', 'OBJECT', {'defaultValue': {'a': [2]}}) }}", json!({"a": [2]})),
        ] {
            assert_eq!(*Template::compile(source).unwrap().render(&scope).unwrap(), value, "{source}");
        }
    }
}
