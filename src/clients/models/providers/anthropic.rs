//! Anthropic's Messages API.

use std::borrow::Cow;

use serde_json::{Value, json};

use super::{Embedder, Protocol, schema, under};
use crate::api::ModelSpec;
use crate::clients::models::draft::{Draft, DraftCall, append, items, object, parse_arguments, sum, text};
use crate::clients::models::wire::{self, Step, Wire, tool_name, without_nulls};
use crate::clients::models::{Format, Image, Part, Stop, ToolCall, ToolChoice, ToolResult, Turn};

/// The protocol requires a limit.
const DEFAULT_MAX_TOKENS: u32 = 8_192;

pub(super) struct Anthropic;

impl Protocol for Anthropic {
    fn base_url(&self, spec: &ModelSpec) -> String {
        under(spec.url.as_deref().unwrap_or("https://api.anthropic.com"), &["/v1"], "/v1")
    }

    fn key_header(&self) -> (&'static str, &'static str) {
        ("x-api-key", "")
    }

    fn headers(&self) -> &'static [(&'static str, &'static str)] {
        &[("anthropic-version", "2023-06-01")]
    }

    fn request(&self, wire: &Wire) -> (String, Value) {
        let messages = wire.steps().into_iter().map(|step| match step {
            Step::User(parts) => ("user", content(parts)),
            Step::Assistant(turn) => ("assistant", assistant(wire, turn)),
            Step::Results(results) => ("user", results.into_iter().map(result).collect()),
        });
        let schema = if let Format::Schema(schema) = wire.format() { schema::closed(schema) } else { None };
        let choice = |choice| json!({"type": if choice == ToolChoice::None { "none" } else { "any" }});
        let body = json!({
            "model": wire.spec.model,
            "stream": wire.stream(),
            "system": wire.instructions(),
            "messages": wire::alternating(messages),
            "max_tokens": wire.chat.max_tokens.unwrap_or(DEFAULT_MAX_TOKENS),
            "temperature": wire.temperature(),
            "tools": wire.tools("input_schema", |tool| tool),
            "tool_choice": wire.tool_choice().map(choice),
            "output_config": schema.map(|schema| json!({"format": {"type": "json_schema", "schema": schema}})),
        });
        ("messages".into(), without_nulls(body))
    }

    fn read_whole(&self, body: &Value, draft: &mut Draft) {
        items(&body["content"]).iter().for_each(|block| open(&Value::Null, block, draft));
        read_stop(body, draft);
        read_usage(&body["usage"], draft);
    }

    fn read_event(&self, event: &Value, draft: &mut Draft) {
        let delta = &event["delta"];
        match text(&event["type"]) {
            "message_start" => read_usage(&event["message"]["usage"], draft),
            "content_block_start" => open(&event["index"], &event["content_block"], draft),
            "content_block_delta" => {
                draft.text += text(&delta["text"]);
                for field in ["text", "thinking", "signature", "partial_json"] {
                    if let Some(piece) = delta[field].as_str() {
                        append(&mut draft.block(&event["index"])[field], piece);
                    }
                }
            }
            "message_delta" => {
                read_stop(delta, draft);
                read_usage(&event["usage"], draft);
            }
            "message_stop" => draft.closed = true,
            _ => {}
        }
    }

    fn conclude(&self, draft: &mut Draft) {
        let mut blocks = std::mem::take(&mut draft.blocks);
        for block in blocks.iter_mut().filter(|block| block["type"] == "tool_use") {
            let streamed = block.as_object_mut().and_then(|fields| fields.remove("partial_json"));
            let input = streamed.filter(|json| json != "").unwrap_or_else(|| block["input"].take());
            let call = DraftCall::whole(&block["id"], &block["name"], &input);
            block["input"] = object(parse_arguments(call.arguments.clone()));
            draft.calls.push(call);
        }
        // Thinking is signed, and has to come back in its place among the other blocks.
        if blocks.iter().any(|block| text(&block["type"]).ends_with("thinking")) {
            blocks.retain(|block| block["type"] != "text" || !text(&block["text"]).trim().is_empty());
            draft.opaque = blocks.into();
        }
    }

    fn embedder(&self) -> Option<&dyn Embedder> {
        None
    }
}

fn call_id(id: &str) -> Cow<'_, str> {
    wire::call_id(id, usize::MAX, "_-")
}

fn words(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

fn content(parts: &[Part]) -> Vec<Value> {
    let source = |image: &Image| json!({"type": "base64", "media_type": image.media_type, "data": image.data});
    wire::blocks(parts, words, |image| json!({"type": "image", "source": source(image)}))
}

fn assistant(wire: &Wire, turn: &Turn) -> Vec<Value> {
    let call = |call: &ToolCall| json!({"type": "tool_use", "id": call_id(&call.id), "name": tool_name(&call.name), "input": wire::arguments(call)});
    wire.assistant(turn, words, call)
}

fn result(result: &ToolResult) -> Value {
    json!({
        "type": "tool_result",
        "tool_use_id": call_id(&result.call_id),
        "content": content(&result.content),
        "is_error": result.is_error,
    })
}

fn open(index: &Value, block: &Value, draft: &mut Draft) {
    draft.text += text(&block["text"]);
    draft.open_block(index, block.clone());
}

fn read_stop(message: &Value, draft: &mut Draft) {
    match text(&message["stop_reason"]) {
        "" => {}
        "max_tokens" | "model_context_window_exceeded" => draft.stop = Some(Stop::Length),
        "refusal" => {
            draft.stop = Some(Stop::Refusal);
            draft.refusal = text(&message["stop_details"]["explanation"]).into();
        }
        reason @ ("pause_turn" | "schema_enforcement_failed") => draft.failure = Some(reason.into()),
        _ => draft.stop = Some(Stop::Finished),
    }
}

fn read_usage(usage: &Value, draft: &mut Draft) {
    let prompt = sum(usage, "input_tokens", &["cache_creation_input_tokens", "cache_read_input_tokens"]);
    draft.count(prompt.max(draft.prompt_tokens), usage["output_tokens"].as_u64());
}
