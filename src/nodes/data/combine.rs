//! The `combineText` and `combineJson` nodes.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::map::Entry;
use serde_json::{Map, Value};

use super::aside::{aside, fits, is_large};
use super::embedded::find_json;
use crate::api::nodes::{CombineJson, CombineText, MergeMode};
use crate::api::{Fault, Json};
use crate::nodes::{Context, Execute, Output, Stop};
use crate::script::text;

/// The values that a node combines.
enum Parts {
    /// A list's items, or else the one value.
    Of(Arc<Value>),
    /// The outputs of several predecessors.
    Arrived(Vec<Arc<Value>>),
}

impl Parts {
    fn new(cx: &Context<'_>, field: Option<&Json>) -> Result<Self, Fault> {
        if field.is_none() && cx.config().input.is_none() && cx.arrivals.len() > 1 {
            return Ok(Self::Arrived(cx.arrivals.iter().map(|(_, output)| output.clone()).collect()));
        }
        cx.json_or_input(field).map(Self::Of)
    }

    fn values(&self) -> Vec<&Value> {
        match self {
            Self::Of(value) => value.as_array().map_or_else(|| vec![&**value], |items| items.iter().collect()),
            Self::Arrived(outputs) => outputs.iter().map(|output| &**output).collect(),
        }
    }

    fn are_large(&self) -> bool {
        match self {
            Self::Of(value) => is_large(value),
            Self::Arrived(outputs) => outputs.iter().any(|output| is_large(output)),
        }
    }
}

impl Execute for CombineText {
    async fn execute(&self, cx: &Context<'_>) -> Result<Output, Stop> {
        let (parts, delimiter) = (Parts::new(cx, self.parts.as_ref())?, self.delimiter.clone().unwrap_or_default());
        let joined = aside(parts.are_large(), move || {
            let texts: Vec<_> = parts.values().into_iter().map(text).collect();
            fits(delimiter.len().saturating_mul(texts.len()))?;
            Ok(Value::from(texts.join(&delimiter)))
        });
        Ok(Output::success(joined.await?))
    }
}

impl Execute for CombineJson {
    async fn execute(&self, cx: &Context<'_>) -> Result<Output, Stop> {
        let field = |json: &Option<Json>| json.as_ref().map(|json| cx.json(json)).transpose();
        let (inputs, initial, mode) = (Parts::new(cx, self.inputs.as_ref())?, field(&self.initial)?, self.mode);
        let keys = field(&self.keys)?.map(|keys| key_set(&keys)).unwrap_or_default();
        let combined = aside(inputs.are_large() || initial.as_deref().is_some_and(is_large), move || {
            let mut merged = Map::new();
            for (input, number) in inputs.values().into_iter().zip(1..) {
                let mut input = object(input, &format!("input {number}"))?;
                input.retain(|key, _| keys.is_empty() || keys.contains(key));
                match mode {
                    MergeMode::Deep => merge(&mut merged, input),
                    MergeMode::Replace => merged.extend(input),
                }
            }
            let initial = initial.filter(|initial| !initial.is_null() && **initial != "");
            let mut result = initial.map(|initial| object(&initial, "`initial`")).transpose()?.unwrap_or_default();
            result.extend(merged);
            Ok(Value::Object(result))
        });
        Ok(Output::success(combined.await?))
    }
}

/// A list, that list as JSON text, or names with commas or spaces between them.
fn key_set(keys: &Value) -> HashSet<String> {
    match keys {
        Value::Array(keys) => keys.iter().map(|key| text(key).into()).collect(),
        other => match serde_json::from_str(&text(other)) {
            Ok(list @ Value::Array(_)) => key_set(&list),
            _ => text(other).replace(',', " ").split_whitespace().map(Into::into).collect(),
        },
    }
}

fn object(value: &Value, what: &str) -> Result<Map<String, Value>, Fault> {
    match value.as_str().map_or_else(|| Some(value.clone()), find_json) {
        Some(Value::Object(object)) => Ok(object),
        _ => Err(Fault::failed(format!("{what} is not a JSON object: `{:.80}`", text(value)))),
    }
}

fn merge(into: &mut Map<String, Value>, from: Map<String, Value>) {
    for (key, new) in from {
        match into.entry(key) {
            Entry::Vacant(entry) => _ = entry.insert(new),
            Entry::Occupied(entry) => match (entry.into_mut(), new) {
                (Value::Object(old), Value::Object(new)) => merge(old, new),
                (Value::Array(old), Value::Array(new)) => old.extend(new),
                (old, new) => *old = new,
            },
        }
    }
}
