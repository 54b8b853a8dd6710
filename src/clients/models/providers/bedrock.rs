//! Amazon Bedrock's Converse API, and the Titan and Cohere embedding models.

use std::borrow::Cow;

use serde_json::{Value, json};

use super::{Embedder, Protocol, schema, segment};
use crate::api::ModelSpec;
use crate::clients::models::draft::{Draft, DraftCall, append, items, object, parse_arguments, sum, text};
use crate::clients::models::wire::{self, Step, Wire, tool_name, without_nulls};
use crate::clients::models::{Format, Image, Part, Purpose, Stop, ToolCall, ToolChoice, ToolResult, Turn};

pub(super) struct Bedrock;

impl Protocol for Bedrock {
    fn base_url(&self, spec: &ModelSpec) -> String {
        let public = || Some(format!("https://bedrock-runtime.{}.amazonaws.com", spec.aws.as_ref()?.region));
        spec.url.clone().or_else(public).unwrap_or_default()
    }

    fn request(&self, wire: &Wire) -> (String, Value) {
        let declare = |mut tool: Value| {
            tool["inputSchema"] = json!({"json": tool["inputSchema"].take()});
            json!({"toolSpec": tool})
        };
        // Calls cannot be forbidden but by offering no tools, and then earlier ones can only be told of in words.
        let tools = wire.tools("inputSchema", declare).filter(|_| wire.chat.tool_choice != ToolChoice::None);
        let messages = wire.steps().into_iter().map(|step| match step {
            Step::User(parts) => ("user", content(parts)),
            Step::Assistant(turn) if tools.is_none() && !turn.tool_calls.is_empty() => ("assistant", retold(turn)),
            Step::Assistant(turn) => ("assistant", wire.assistant(turn, words, call)),
            Step::Results(results) if tools.is_some() => ("user", results.into_iter().map(result).collect()),
            Step::Results(results) => ("user", results.into_iter().flat_map(retold_result).collect()),
        });
        let choice = wire.tool_choice().map(|_| json!({"any": {}}));
        let schema = if let Format::Schema(schema) = wire.format() { schema::closed(schema) } else { None };
        let structure = schema.map(|schema| json!({"jsonSchema": {"name": "answer", "schema": schema.to_string()}}));
        let body = json!({
            "system": wire.instructions().map(|text| [words(text)]),
            "messages": wire::alternating(messages),
            "inferenceConfig": without_nulls(json!({"temperature": wire.temperature(), "maxTokens": wire.chat.max_tokens})),
            "toolConfig": tools.map(|tools| without_nulls(json!({"tools": tools, "toolChoice": choice}))),
            "outputConfig": structure.map(|structure| json!({"textFormat": {"type": "json_schema", "structure": structure}})),
        });
        (path(wire.spec, if wire.stream() { "converse-stream" } else { "converse" }), without_nulls(body))
    }

    fn read_whole(&self, body: &Value, draft: &mut Draft) {
        draft.blocks = items(&body["output"]["message"]["content"]).to_vec();
        draft.text = draft.blocks.iter().map(|block| text(&block["text"])).collect();
        read_stop(body, draft);
        read_usage(&body["usage"], draft);
    }

    fn read_event(&self, event: &Value, draft: &mut Draft) {
        if let Some(start) = event.get("contentBlockStart").filter(|start| start["start"]["toolUse"].is_object()) {
            draft.open_block(&start["contentBlockIndex"], json!({"toolUse": start["start"]["toolUse"]}));
        } else if let Some(piece) = event.get("contentBlockDelta") {
            draft.text += text(&piece["delta"]["text"]);
            read_delta(&piece["delta"], draft.block(&piece["contentBlockIndex"]));
        } else if let Some(stop) = event.get("messageStop") {
            read_stop(stop, draft);
        } else if let Some(metadata) = event.get("metadata") {
            read_usage(&metadata["usage"], draft);
            draft.closed = draft.stop.is_some();
        }
    }

    fn conclude(&self, draft: &mut Draft) {
        let mut blocks = std::mem::take(&mut draft.blocks);
        let uses = blocks.iter_mut().filter_map(|block| block.get_mut("toolUse"));
        for used in uses.filter(|used| used["name"].is_string()) {
            let call = DraftCall::whole(&used["toolUseId"], &used["name"], &used["input"]);
            used["input"] = object(parse_arguments(call.arguments.clone()));
            draft.calls.push(call);
        }
        // Models whose reasoning is not signed refuse to be sent it.
        let is_signed = |block: &Value| {
            let reasoning = &block["reasoningContent"];
            reasoning["reasoningText"]["signature"].is_string() || reasoning["redactedContent"].is_string()
        };
        if blocks.iter().any(is_signed) {
            blocks.retain(|block| block["text"].as_str().is_none_or(|text| !text.trim().is_empty()));
            draft.opaque = blocks.into();
        }
    }

    fn embedder(&self) -> Option<&dyn Embedder> {
        Some(self)
    }
}

impl Embedder for Bedrock {
    fn batch(&self, spec: &ModelSpec) -> usize {
        if is_cohere(spec) { 96 } else { 1 }
    }

    fn request(&self, spec: &ModelSpec, texts: &[&str], purpose: Purpose) -> (String, Value) {
        let body = if is_cohere(spec) {
            let input_type = if purpose == Purpose::Query { "search_query" } else { "search_document" };
            json!({"texts": texts, "input_type": input_type, "output_dimension": spec.dimensions})
        } else {
            json!({"inputText": texts.concat(), "dimensions": spec.dimensions})
        };
        (path(spec, "invoke"), without_nulls(body))
    }

    fn read<'a>(&self, body: &'a Value) -> (Vec<&'a Value>, Option<u64>) {
        let several = items(body["embeddings"].get("float").unwrap_or(&body["embeddings"]));
        (several.iter().chain(body.get("embedding")).collect(), body["inputTextTokenCount"].as_u64())
    }
}

fn is_cohere(spec: &ModelSpec) -> bool {
    spec.model.contains("cohere.")
}

fn path(spec: &ModelSpec, operation: &str) -> String {
    format!("model/{}/{operation}", segment(&spec.model))
}

fn call_id(id: &str) -> Cow<'_, str> {
    wire::call_id(id, 64, "_-.:")
}

fn words(text: &str) -> Value {
    json!({"text": text})
}

fn content(parts: &[Part]) -> Vec<Value> {
    let image = |image: &Image| json!({"image": {"format": image.media_type.trim_start_matches("image/"), "source": {"bytes": image.data}}});
    wire::blocks(parts, words, image)
}

fn call(call: &ToolCall) -> Value {
    json!({"toolUse": {"toolUseId": call_id(&call.id), "name": tool_name(&call.name), "input": wire::arguments(call)}})
}

/// It has no `status`, which only some models take.
fn result(result: &ToolResult) -> Value {
    json!({"toolResult": {"toolUseId": call_id(&result.call_id), "content": content(&result.content)}})
}

fn retold(turn: &Turn) -> Vec<Value> {
    let calls = turn.tool_calls.iter().map(|call| words(&format!("I called {} with {}.", call.name, call.arguments)));
    wire::words(turn).map(words).into_iter().chain(calls).collect()
}

fn retold_result(result: &ToolResult) -> Vec<Value> {
    [words(&format!("{} gave:", result.name))].into_iter().chain(content(&result.content)).collect()
}

fn read_delta(delta: &Value, block: &mut Value) {
    let reasoning = &delta["reasoningContent"];
    if let Some(piece) = delta["text"].as_str() {
        append(&mut block["text"], piece);
    } else if let Some(piece) = delta["toolUse"]["input"].as_str() {
        append(&mut block["toolUse"]["input"], piece);
    } else if let Some(piece) = reasoning["redactedContent"].as_str() {
        append(&mut block["reasoningContent"]["redactedContent"], piece);
    } else if reasoning.is_object() {
        let signed = &mut block["reasoningContent"]["reasoningText"];
        append(&mut signed["text"], text(&reasoning["text"]));
        if let Some(piece) = reasoning["signature"].as_str() {
            append(&mut signed["signature"], piece);
        }
    }
}

fn read_stop(message: &Value, draft: &mut Draft) {
    match text(&message["stopReason"]) {
        "" => {}
        "max_tokens" | "model_context_window_exceeded" => draft.stop = Some(Stop::Length),
        "guardrail_intervened" | "content_filtered" => draft.stop = Some(Stop::Refusal),
        reason if reason.starts_with("malformed") => draft.failure = Some(reason.into()),
        _ => draft.stop = Some(Stop::Finished),
    }
}

fn read_usage(usage: &Value, draft: &mut Draft) {
    let prompt = sum(usage, "inputTokens", &["cacheReadInputTokens", "cacheWriteInputTokens"]);
    draft.count(prompt, usage["outputTokens"].as_u64());
}
