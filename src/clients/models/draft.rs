//! An answer that is still arriving.

use std::collections::{HashMap, HashSet};

use serde_json::{Map, Value};

use super::wire::{Wire, tool_name};
use super::{Answer, Message, Opaque, Stop, ToolCall, Turn};
use crate::clients::Mask;

/// What an adapter has read so far.
#[derive(Debug, Default)]
pub(super) struct Draft {
    pub text: String,
    pub calls: Vec<DraftCall>,
    /// Set by the event that says that the answer is whole. A stream that ends without it was cut.
    pub stop: Option<Stop>,
    /// The reason for a refusal.
    pub refusal: String,
    /// The reason, if the server ended the answer because it went wrong.
    pub failure: Option<String>,
    pub prompt_tokens: Option<u64>,
    pub completion_tokens: Option<u64>,
    /// The turn in the protocol's own blocks, for protocols that build it from them.
    pub blocks: Vec<Value>,
    /// Where in `blocks` each index of a stream leads.
    pub positions: HashMap<u64, usize>,
    /// What becomes the turn's opaque fields, unless it is null.
    pub opaque: Value,
    /// Set by the last event of a stream.
    pub closed: bool,
}

#[derive(Debug, Default)]
pub(super) struct DraftCall {
    /// The number by which the pieces of a stream refer to it.
    pub index: Option<u64>,
    pub id: String,
    pub name: String,
    /// JSON text.
    pub arguments: String,
}

impl DraftCall {
    /// A call that arrives in one piece.
    pub fn whole(id: &Value, name: &Value, arguments: &Value) -> Self {
        Self { index: None, id: text(id).into(), name: text(name).into(), arguments: json_text(arguments) }
    }
}

impl Draft {
    /// Takes the counts that are there, and keeps those that an earlier event gave.
    pub fn count(&mut self, prompt: Option<u64>, completion: Option<u64>) {
        self.prompt_tokens = prompt.or(self.prompt_tokens);
        self.completion_tokens = completion.or(self.completion_tokens);
    }

    /// Starts the block with this index.
    pub fn open_block(&mut self, index: &Value, block: Value) {
        self.positions.insert(index.as_u64().unwrap_or_default(), self.blocks.len());
        self.blocks.push(object(block));
    }

    /// The block with this index, which is started if it has not been.
    pub fn block(&mut self, index: &Value) -> &mut Value {
        let next = self.blocks.len();
        let position = *self.positions.entry(index.as_u64().unwrap_or_default()).or_insert(next);
        if position == next {
            self.blocks.push(Map::new().into());
        }
        &mut self.blocks[position]
    }

    /// The answer, masked, still without its usage. There is none if the server never said that it was whole.
    pub fn finish(mut self, wire: &Wire, mask: &Mask) -> Option<Answer> {
        let stop_reason = match self.stop? {
            _ if !self.refusal.is_empty() => Stop::Refusal,
            // Servers disagree on what they call the end of a turn that has calls.
            Stop::Finished | Stop::ToolCalls if self.calls.is_empty() => Stop::Finished,
            Stop::Finished => Stop::ToolCalls,
            stop => stop,
        };
        let mut turn = Turn::default();
        if stop_reason == Stop::Refusal {
            turn.text = mask.excerpt(&self.refusal);
        } else {
            turn.text = without_reasoning(&self.text).into();
            mask.text(&mut turn.text);
            mask.json(&mut self.opaque);
            turn.tool_calls = tool_calls(self.calls, wire, mask);
            turn.opaque = (!self.opaque.is_null()).then(|| Opaque { origin: wire.origin(), data: self.opaque });
        }
        Some(Answer { turn, stop_reason, model: wire.spec.model.clone(), usage: Default::default() })
    }
}

/// What follows the last `</think>`. Reasoning that was never closed leaves no answer.
fn without_reasoning(text: &str) -> &str {
    let answer = text.rsplit_once("</think>").map_or(text, |(_, answer)| answer.trim_start());
    if answer.trim_start().starts_with("<think>") { "" } else { answer }
}

fn tool_calls(calls: Vec<DraftCall>, wire: &Wire, mask: &Mask) -> Vec<ToolCall> {
    if calls.is_empty() {
        return Vec::new();
    }
    let names: HashMap<_, _> = wire.chat.tools.iter().map(|tool| (tool_name(&tool.name), &tool.name)).collect();
    let mut ids = HashSet::from([String::new()]);
    for message in &wire.chat.messages {
        if let Message::Assistant(turn) = message {
            ids.extend(turn.tool_calls.iter().map(|call| call.id.clone()));
        }
    }
    let finish = |DraftCall { mut id, name, arguments, .. }| {
        mask.text(&mut id);
        let mut number = ids.len();
        while !ids.insert(id.clone()) {
            id = format!("call_{number}");
            number += 1;
        }
        let mut name = names.get(name.as_str()).map_or(name.clone(), |original| original.to_string());
        let mut arguments = parse_arguments(arguments);
        mask.text(&mut name);
        mask.json(&mut arguments);
        ToolCall { id, name, arguments }
    };
    calls.into_iter().map(finish).collect()
}

pub(super) fn parse_arguments(written: String) -> Value {
    match serde_json::from_str(&written) {
        Ok(object @ Value::Object(_)) => object,
        Ok(Value::Null) => Map::new().into(),
        // Some models write the object's JSON as a string.
        Ok(Value::String(inner)) => parse_arguments(inner),
        _ if written.trim().is_empty() => Map::new().into(),
        _ => written.into(),
    }
}

/// Text, or nothing for any other value.
pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The items of a list, or none for any other value.
pub(super) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The value if it is an object, or else an empty one. Only an object's fields can be set without a panic.
pub(super) fn object(value: Value) -> Value {
    if value.is_object() { value } else { Map::new().into() }
}

/// The sum of those of these counts that are there, if the first is.
pub(super) fn sum(usage: &Value, first: &str, others: &[&str]) -> Option<u64> {
    Some(others.iter().filter_map(|other| usage[other].as_u64()).fold(usage[first].as_u64()?, u64::saturating_add))
}

/// Arguments as JSON text, whether the server sent that or a value.
pub(super) fn json_text(arguments: &Value) -> String {
    match arguments {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        value => value.to_string(),
    }
}

/// Adds a piece to text that arrives in pieces.
pub(super) fn append(target: &mut Value, piece: &str) {
    match target {
        Value::String(text) => text.push_str(piece),
        _ => *target = piece.into(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn reasoning_is_set_aside() {
        for (text, answer) in [
            ("<think>a</think>b</think>\n\nc ", "c "),
            ("the template opened it</think>c", "c"),
            ("\n<think>never closed", ""),
            (" about <think> tags", " about <think> tags"),
        ] {
            assert_eq!(without_reasoning(text), answer);
        }
    }

    #[test]
    fn arguments_are_an_object_or_else_what_the_model_wrote() {
        for (written, arguments) in [
            (" ", json!({})),
            ("null", json!({})),
            (r#""{\"a\":1}""#, json!({"a": 1})),
            (r#"{"a":"#, json!(r#"{"a":"#)),
            ("[1]", json!("[1]")),
        ] {
            assert_eq!(parse_arguments(written.into()), arguments);
        }
    }
}
