//! OpenAI's Responses API, used without state: the provider stores nothing, and each request holds the whole chat.

use std::borrow::Cow;

use serde_json::{Value, json};

use super::completions::{Completions, choice, named_schema};
use super::{Embedder, Protocol};
use crate::api::ModelSpec;
use crate::clients::models::draft::{Draft, DraftCall, items, text};
use crate::clients::models::wire::{self, Quirk, Step, Wire, images_of, text_of, tool_name, without_nulls};
use crate::clients::models::{Format, Image, Part, Stop, ToolCall, ToolResult, Turn};

pub(super) struct Responses;

impl Protocol for Responses {
    fn base_url(&self, spec: &ModelSpec) -> String {
        Completions::Openai.base_url(spec)
    }

    fn request(&self, wire: &Wire) -> (String, Value) {
        let input = wire.steps().into_iter().flat_map(|step| match step {
            Step::User(parts) => vec![json!({"role": "user", "content": content(parts)})],
            Step::Assistant(turn) => assistant(wire, turn),
            Step::Results(results) => results.into_iter().map(result).collect(),
        });
        let typed = |kind: &str, mut object: Value| {
            object["type"] = kind.into();
            object
        };
        // Left to itself, this API makes a tool's optional parameters required.
        let function = |mut tool: Value| {
            tool["strict"] = false.into();
            typed("function", tool)
        };
        let encrypts = !wire.quirks.contains(&Quirk::NoEncryptedReasoning);
        let body = json!({
            "model": wire.spec.model,
            "stream": wire.stream(),
            "store": false,
            "include": encrypts.then_some(["reasoning.encrypted_content"]),
            "instructions": wire.instructions(),
            "input": input.collect::<Vec<_>>(),
            "temperature": wire.temperature(),
            "max_output_tokens": wire.chat.max_tokens,
            "tools": wire.tools("parameters", function),
            "tool_choice": wire.tool_choice().map(choice),
            "text": match wire.format() {
                Format::Text => Value::Null,
                Format::Json => json!({"format": {"type": "json_object"}}),
                Format::Schema(schema) => json!({"format": typed("json_schema", named_schema(schema))}),
            },
        });
        ("responses".into(), without_nulls(body))
    }

    fn read_whole(&self, response: &Value, draft: &mut Draft) {
        // Some gateways send the items only as they are done, and not again at the end.
        if !items(&response["output"]).is_empty() {
            draft.blocks = items(&response["output"]).to_vec();
        }
        match (text(&response["status"]), text(&response["incomplete_details"]["reason"])) {
            ("", _) => {}
            ("completed", _) => draft.stop = Some(Stop::Finished),
            ("incomplete", "content_filter") => draft.stop = Some(Stop::Refusal),
            ("incomplete", _) => draft.stop = Some(Stop::Length),
            (status, _) => draft.failure = Some(status.into()),
        }
        draft.count(response["usage"]["input_tokens"].as_u64(), response["usage"]["output_tokens"].as_u64());
    }

    fn read_event(&self, event: &Value, draft: &mut Draft) {
        match text(&event["type"]) {
            "response.output_text.delta" => draft.text += text(&event["delta"]),
            "response.output_item.done" => draft.blocks.push(event["item"].clone()),
            "response.completed" | "response.incomplete" | "response.failed" => {
                self.read_whole(&event["response"], draft);
                draft.closed = true;
            }
            _ => {}
        }
    }

    fn conclude(&self, draft: &mut Draft) {
        let output = std::mem::take(&mut draft.blocks);
        let of_type = |kind: &'static str| output.iter().filter(move |item| item["type"] == kind);
        let has_final = of_type("message").any(|message| message["phase"] == "final_answer");
        let answers = of_type("message").filter(|message| !has_final || message["phase"] != "commentary");
        let parts: Vec<_> = answers.flat_map(|message| items(&message["content"])).collect();
        if !parts.is_empty() {
            draft.text = parts.iter().map(|part| text(&part["text"])).collect();
            draft.refusal = parts.iter().map(|part| text(&part["refusal"])).collect();
        }
        let call = |item: &Value| DraftCall::whole(&item["call_id"], &item["name"], &item["arguments"]);
        draft.calls = of_type("function_call").map(call).collect();

        // Reasoning that is only an ID refers to something that was not stored.
        let is_carried = |item: &Value| item["encrypted_content"].is_string() || !items(&item["content"]).is_empty();
        let is_special = |item: &Value| item["type"] == "reasoning" || item["phase"].is_string();
        if output.iter().any(is_special) && of_type("reasoning").all(is_carried) {
            draft.opaque = output.into();
        }
    }

    fn embedder(&self) -> Option<&dyn Embedder> {
        Completions::Openai.embedder()
    }
}

fn call_id(id: &str) -> Cow<'_, str> {
    wire::call_id(id, 64, "_-.:")
}

fn content(parts: &[Part]) -> Value {
    if images_of(parts).next().is_none() {
        return text_of(parts).into();
    }
    let image = |image: &Image| json!({"type": "input_image", "image_url": image.data_url(), "detail": "auto"});
    wire::blocks(parts, |text| json!({"type": "input_text", "text": text}), image).into()
}

fn assistant(wire: &Wire, turn: &Turn) -> Vec<Value> {
    let call = |call: &ToolCall| {
        let (name, arguments) = (tool_name(&call.name), wire::arguments(call).to_string());
        json!({"type": "function_call", "call_id": call_id(&call.id), "name": name, "arguments": arguments})
    };
    wire.assistant(turn, |text| json!({"type": "message", "role": "assistant", "content": text}), call)
}

fn result(result: &ToolResult) -> Value {
    json!({"type": "function_call_output", "call_id": call_id(&result.call_id), "output": content(&result.content)})
}
