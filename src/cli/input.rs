//! The flags that say what a new Run gets.

use std::path::PathBuf;

use anyhow::{Context, anyhow, ensure};
use clap::Args;
use serde_json::Value;

use super::exit::refusal;
use super::{text, upload};
use crate::api::{Duration, FlowRef, Json, Run, RunSpec, Text, limits};
use crate::clients::kubernetes::is_name;

#[derive(Args)]
#[command(next_help_heading = "Input")]
pub struct Input {
    /// The input, as text
    #[arg(long, value_name = "TEXT", group = "given", allow_hyphen_values = true)]
    input: Option<String>,
    /// The input, as JSON
    #[arg(long, value_name = "JSON", group = "given", allow_negative_numbers = true, value_parser = json)]
    input_json: Option<Json>,
    /// The input, from a file (`-` is standard input): JSON if its name ends in .json, and otherwise text
    #[arg(long, value_name = "PATH", group = "given")]
    pub input_file: Option<PathBuf>,
    /// Put a file in the Run's workspace, as NAME; may be repeated
    #[arg(long = "file", value_name = "NAME=PATH", value_parser = upload::named_path)]
    pub files: Vec<(String, PathBuf)>,
    /// The conversation that the Run belongs to
    #[arg(long, value_name = "ID")]
    conversation: Option<String>,
    /// How long the Run may take, such as 30s or 2h
    #[arg(long, value_name = "DURATION")]
    timeout: Option<Duration>,
}

impl Input {
    /// Puts what was given into a spec, over what that has.
    pub fn apply(&self, spec: &mut RunSpec) -> anyhow::Result<()> {
        let given = match (&self.input, &self.input_file) {
            (Some(text), _) => Some(Value::from(text.as_str()).into()),
            (_, Some(path)) => Some(file(path).map_err(refusal)?),
            _ => self.input_json.clone(),
        };
        spec.input = given.or(spec.input.take());
        spec.conversation = self.conversation.clone().map(Text).or(spec.conversation.take());
        spec.timeout = self.timeout.or(spec.timeout);
        Ok(())
    }
}

fn file(path: &std::path::Path) -> anyhow::Result<Json> {
    let text = text::decode(text::bytes(path, limits::VALUE_BYTES)?, path, 1)?;
    match path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json")) {
        true => json(&text).with_context(|| text::name(path)),
        false => Ok(Value::from(text).into()),
    }
}

/// Reads a value that a Run can hold.
pub fn json(text: &str) -> anyhow::Result<Json> {
    fn depth(value: &Value) -> usize {
        match value {
            Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
            Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
            _ => 0,
        }
    }
    let value: Value = serde_json::from_str(text).map_err(|error| anyhow!("not JSON: {error}"))?;
    ensure!(depth(&value) <= limits::VALUE_DEPTH, "nested deeper than the limit of {} levels", limits::VALUE_DEPTH);
    Ok(value.into())
}

/// Reads the name of an object.
pub fn name(text: &str) -> Result<String, &'static str> {
    let valid = is_name(text) && text.split('.').all(|part| !part.is_empty() && part.trim_matches('-') == part);
    valid.then(|| text.into()).ok_or("a name has up to 253 lower-case letters, digits, and `-` or `.` between them")
}

/// Reads a Run's name, also in the form that `kubectl get -o name` prints.
pub fn run_name(text: &str) -> Result<String, &'static str> {
    name(["run.weir.dev/", "run/", "runs/"].iter().find_map(|kind| text.strip_prefix(kind)).unwrap_or(text))
}

/// A name that begins like `stem` and that no other Run has.
pub fn fresh_name(stem: &str) -> String {
    crate::api::names::child(stem, &[&uuid::Uuid::new_v4().to_string()])
}

/// A bare Run of a Flow, named after it.
pub fn run_of(flow: &str) -> Run {
    let flow_ref = Some(FlowRef { name: flow.into(), ..Default::default() });
    Run::new(flow, RunSpec { flow_ref, ..Default::default() })
}
