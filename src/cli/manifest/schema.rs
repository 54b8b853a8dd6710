//! Checks a value against a CRD's schema, and finds every mistake where serde would stop at the first.

use std::collections::{HashMap, HashSet};

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    JSONSchemaProps as Schema, JSONSchemaPropsOrArray, JSONSchemaPropsOrBool,
};
use regex::Regex;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::api::{Duration, Money, Text};
use crate::graph::did_you_mean;

/// Something wrong, or doubtful, at a dotted path.
#[derive(Debug)]
pub struct Finding {
    pub path: String,
    pub message: String,
    pub is_error: bool,
    /// Whether it is about the field's name, not its value.
    pub at_key: bool,
}

/// Walks values, and puts something readable in the place of each mistake so that later checks can go on.
#[derive(Default)]
pub struct Checker {
    pub findings: Vec<Finding>,
    /// The paths of values that are no longer what the user wrote.
    replaced: HashSet<String>,
    patterns: HashMap<String, Option<Regex>>,
}

impl Checker {
    pub fn check(&mut self, path: &str, value: &mut Value, schema: &Schema) {
        if let Err(problem) = self.fits(value, schema) {
            self.report(path, format!("{}: {problem}", shown(path)), true, false);
            // A list of the wrong length still has items to check.
            if !(value.is_array() && schema.type_.as_deref() == Some("array")) {
                *value = blank(schema);
                self.replaced.insert(path.into());
                return;
            }
            self.replaced.extend(value.as_array().filter(|items| items.is_empty()).map(|_| path.into()));
        }
        match (value, &schema.items, &schema.additional_properties) {
            (Value::Array(items), Some(JSONSchemaPropsOrArray::Schema(item)), _) => {
                items.iter_mut().enumerate().for_each(|(index, value)| self.check(&join(path, index), value, item));
            }
            (Value::Object(fields), _, Some(JSONSchemaPropsOrBool::Schema(entry))) => {
                fields.retain(|_, value| !value.is_null() || entry.nullable == Some(true));
                for (key, value) in fields {
                    match value {
                        Value::Null => self.nulls(&join(path, key), value, true),
                        _ => self.check(&join(path, key), value, entry),
                    }
                }
            }
            (Value::Object(fields), ..)
                if schema.x_kubernetes_preserve_unknown_fields != Some(true) || schema.properties.is_some() =>
            {
                self.object(path, fields, schema);
            }
            (value, ..) => self.nulls(path, value, false),
        }
    }

    /// Reports a field that is not among `known`, and gives the one that was probably meant.
    pub fn unknown<'a>(&mut self, path: &str, name: &str, known: &[&'a str]) -> Option<&'a str> {
        let hint = did_you_mean(name, known.iter().copied());
        let meant = known.iter().copied().find(|known| hint.contains(&format!("`{known}`")));
        let hint = if meant.is_none() && !known.is_empty() { format!("; expected {}", choices(known)) } else { hint };
        let place = if path.is_empty() { String::new() } else { format!(" in {}", shown(path)) };
        self.report(&join(path, name), format!("unknown field `{name}`{place}{hint}"), true, true);
        meant
    }

    fn object(&mut self, path: &str, fields: &mut Map<String, Value>, schema: &Schema) {
        let known = || schema.properties.iter().flatten();
        let is_known = |name: &String| schema.properties.as_ref().is_some_and(|known| known.contains_key(name));
        for name in fields.keys().filter(|name| !is_known(name)).cloned().collect::<Vec<_>>() {
            let value = fields.remove(&name).unwrap_or_default();
            let meant = self.unknown(path, &name, &known().map(|(name, _)| name.as_str()).collect::<Vec<_>>());
            if let Some((meant, field)) = known().find(|(name, _)| Some(name.as_str()) == meant)
                && !fields.contains_key(meant)
            {
                // The guess may be wrong, so what is found under it is not reported.
                let mut value = value;
                Self::default().check("", &mut value, field);
                fields.insert(meant.clone(), value);
                self.replaced.insert(join(path, meant));
            }
        }
        for (name, field) in known() {
            if fields.get(name).is_some_and(Value::is_null) {
                fields.remove(name);
                if field.properties.is_some() || field.type_.as_deref() == Some("object") {
                    let message = format!("`{name}` is null, so it is ignored; for its defaults write `{name}: {{}}`");
                    self.report(&join(path, name), message, false, true);
                }
            }
            match fields.get_mut(name) {
                Some(value) => self.check(&join(path, name), value, field),
                None if schema.required.iter().flatten().any(|required| required == name) => {
                    let object = if path.is_empty() { "this object".into() } else { shown(path) };
                    self.report(path, format!("{object} needs the field `{name}`"), true, true);
                    fields.insert(name.clone(), blank(field));
                    self.replaced.insert(join(path, name));
                }
                None => {}
            }
        }
    }

    /// Warns at the first null field in free-form data, whose fate depends on how the manifest is applied.
    fn nulls(&mut self, path: &str, value: &Value, is_field: bool) {
        fn first(value: &Value, is_field: bool) -> Option<String> {
            match value {
                Value::Null => is_field.then(String::new),
                Value::Array(items) => (0..).zip(items).find_map(|(i, v)| Some(format!(".{i}{}", first(v, false)?))),
                Value::Object(fields) => fields.iter().find_map(|(k, v)| Some(format!(".{k}{}", first(v, true)?))),
                _ => None,
            }
        }
        if let Some(inner) = first(value, is_field) {
            let message = "`kubectl apply` drops null fields like this one, unless it has `--server-side`";
            self.report(&format!("{path}{inner}"), message.into(), false, true);
        }
    }

    fn fits(&mut self, value: &Value, schema: &Schema) -> Result<(), String> {
        let (fits, wanted) = match (schema.title.as_deref(), schema.type_.as_deref()) {
            (Some("text"), _) => return Text::deserialize(value).map(drop).map_err(|error| error.to_string()),
            (Some("amount"), _) => return Money::deserialize(value).map(drop).map_err(|error| error.to_string()),
            (Some("duration"), _) => {
                (Duration::deserialize(value).map_err(|error| error.to_string()).map(|_| true)?, "")
            }
            (Some("boolean or object"), _) => (value.is_boolean() || value.is_object(), "`true`, `false` or a map"),
            (_, Some("object")) => (value.is_object(), "a map"),
            (_, Some("array")) => (value.is_array(), "a list"),
            (_, Some("string")) => (value.is_string(), "text"),
            (_, Some("boolean")) => (value.is_boolean(), "`true` or `false`"),
            (_, Some("integer")) => (value.is_i64(), "a whole number"),
            (_, Some("number")) => (value.is_number(), "a number"),
            _ => (true, ""),
        };
        match value {
            Value::Bool(_) | Value::Number(_) if !fits && wanted == "text" => {
                Err(format!("expected text, found `{value}`; put quotes around it"))
            }
            _ if !fits => Err(format!("expected {wanted}, found {}", describe(value))),
            Value::Number(number) => bounded(number.as_f64(), schema.minimum, schema.maximum, ""),
            Value::Array(items) => counted(items.len(), schema.min_items, schema.max_items, " items"),
            Value::String(text) => self.text_fits(text, schema),
            _ => Ok(()),
        }
    }

    fn text_fits(&mut self, text: &str, schema: &Schema) -> Result<(), String> {
        let allowed: Vec<_> = schema.enum_.iter().flatten().filter_map(|choice| choice.0.as_str()).collect();
        if !allowed.is_empty() && !allowed.contains(&text) {
            let hint = did_you_mean(text, allowed.iter().copied());
            return Err(format!("expected {}, found `{text}`{hint}", choices(&allowed)));
        }
        if let Some(pattern) = &schema.pattern {
            let regex = self.patterns.entry(pattern.clone()).or_insert_with(|| Regex::new(pattern).ok());
            if regex.as_ref().is_some_and(|regex| !regex.is_match(text)) {
                return Err(format!("`{text}` does not match `{pattern}`"));
            }
        }
        counted(text.chars().count(), schema.min_length, schema.max_length, " characters")
    }

    /// Reports what a later check has found, unless it is about a value that this one made up.
    pub fn report_if_written(&mut self, path: &str, message: String, is_error: bool) {
        let mut around = path.match_indices('.').map(|(end, _)| &path[..end]).chain([path]);
        if !around.any(|path| self.replaced.contains(path)) {
            self.report(path, message, is_error, false);
        }
    }

    pub fn report(&mut self, path: &str, message: String, is_error: bool, at_key: bool) {
        self.findings.push(Finding { path: path.into(), message, is_error, at_key });
    }
}

fn counted(count: usize, least: Option<i64>, most: Option<i64>, unit: &str) -> Result<(), String> {
    bounded(Some(count as f64), least.map(|least| least as f64), most.map(|most| most as f64), unit)
}

fn bounded(number: Option<f64>, least: Option<f64>, most: Option<f64>, unit: &str) -> Result<(), String> {
    match (number, least, most) {
        (Some(number), Some(least), _) if number < least => Err(format!("{number}{unit}, but the least is {least}")),
        (Some(number), _, Some(most)) if number > most => Err(format!("{number}{unit}, but the limit is {most}")),
        _ => Ok(()),
    }
}

/// The emptiest value that serde can read as the schema's type.
fn blank(schema: &Schema) -> Value {
    if let Some(choice) = schema.enum_.iter().flatten().next() {
        return choice.0.clone();
    }
    match (schema.title.as_deref(), schema.type_.as_deref()) {
        (Some("duration"), _) => "1s".into(),
        (Some("amount"), _) | (_, Some("integer" | "number")) => (schema.minimum.unwrap_or(0.0) as i64).into(),
        (Some("boolean or object"), _) | (_, Some("boolean")) => false.into(),
        (_, Some("array")) => Value::Array(vec![]),
        (_, Some("object")) => {
            let field = |name: &String| Some((name.clone(), blank(schema.properties.as_ref()?.get(name)?)));
            Value::Object(schema.required.iter().flatten().filter_map(field).collect())
        }
        _ => "".into(),
    }
}

fn describe(value: &Value) -> String {
    match value {
        Value::Null => "nothing".into(),
        Value::String(_) => "text".into(),
        Value::Array(_) => "a list".into(),
        Value::Object(_) => "a map".into(),
        scalar => format!("`{scalar}`"),
    }
}

fn choices(names: &[&str]) -> String {
    let list = names.iter().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ");
    if names.len() > 1 { format!("one of {list}") } else { list }
}

/// A dotted path, one step longer.
pub fn join(path: &str, step: impl std::fmt::Display) -> String {
    if path.is_empty() { step.to_string() } else { format!("{path}.{step}") }
}

/// A dotted path as kubectl writes it.
fn shown(path: &str) -> String {
    let step = |step: &str| if step.parse::<usize>().is_ok() { format!("[{step}]") } else { format!(".{step}") };
    path.split('.').map(step).collect::<String>().trim_start_matches('.').into()
}
