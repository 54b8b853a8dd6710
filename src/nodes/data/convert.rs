//! The `convert` node.

use std::sync::Arc;

use serde_json::{Value, json};

use super::aside::{aside, is_large};
use super::csv::write;
use super::embedded::{expand, find_json};
use crate::api::nodes::{Convert, Form};
use crate::nodes::{Context, Execute, Output, Report, Stop};
use crate::script::text;

impl Execute for Convert {
    async fn execute(&self, cx: &Context<'_>) -> Result<Output, Stop> {
        let (input, Self { to, columns }) = (cx.input().clone(), self.clone());
        let converted = aside(is_large(&input), move || {
            // Forms that are equal are one value, which the journal then holds once.
            let json = Some(as_json(&input)).filter(|json| *json != *input).map_or_else(|| input.clone(), Arc::new);
            let message = if input.is_string() { input } else { Arc::new(text(&input).into()) };
            let table = match json.as_array() {
                Some(items) if items.iter().all(Value::is_object) => json.clone(),
                Some(items) => Arc::new(items.iter().map(as_row).collect()),
                None => Arc::new(json!([json])),
            };
            let output = match to {
                Form::Json => json.clone(),
                Form::Message => message.clone(),
                Form::Table => table.clone(),
                Form::Csv => Arc::new(write(table.as_array().map_or(&[], Vec::as_slice), &columns)?.into()),
            };
            Ok((output, [("json", json), ("message", message), ("table", table)]))
        });
        let (output, extras) = converted.await?;
        extras.into_iter().for_each(|(name, value)| cx.host.report(Report::Extra(name, value)));
        Ok(Output::success(output))
    }
}

fn as_json(input: &Value) -> Value {
    let found = input.as_str().and_then(find_json);
    let mut json = found.unwrap_or_else(|| if input.is_array() { input.clone() } else { as_row(input) });
    expand(&mut json);
    json
}

fn as_row(item: &Value) -> Value {
    if item.is_object() { item.clone() } else { json!({"value": item}) }
}
