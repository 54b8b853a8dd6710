//! Ollama's own API, which unlike its compatible one takes options such as the size of the context.

use serde_json::{Value, json};

use super::{Embedder, Protocol, under};
use crate::api::ModelSpec;
use crate::clients::models::draft::{Draft, DraftCall, append, items, text};
use crate::clients::models::wire::{self, Step, Wire, images_of, text_of, tool_name, without_nulls};
use crate::clients::models::{Format, Part, Purpose, Stop, ToolCall, ToolChoice, ToolResult, Turn};

pub(super) struct Ollama;

impl Protocol for Ollama {
    fn base_url(&self, spec: &ModelSpec) -> String {
        under(spec.url.as_deref().unwrap_or("http://127.0.0.1:11434"), &["/v1", "/api"], "/api")
    }

    fn request(&self, wire: &Wire) -> (String, Value) {
        let system = wire.instructions().map(|text| json!({"role": "system", "content": text}));
        let messages = wire.steps().into_iter().flat_map(|step| match step {
            Step::User(parts) => vec![message("user", parts)],
            Step::Assistant(turn) => vec![assistant(wire, turn)],
            Step::Results(results) => results.into_iter().map(result).collect(),
        });
        let tools = wire.tools("parameters", |function| json!({"type": "function", "function": function}));
        let body = json!({
            "model": wire.spec.model,
            "stream": wire.stream(),
            "messages": system.into_iter().chain(messages).collect::<Vec<_>>(),
            // It has no choice of tools but to offer none.
            "tools": tools.filter(|_| wire.chat.tool_choice != ToolChoice::None),
            "format": match wire.format() {
                Format::Text => Value::Null,
                Format::Json => "json".into(),
                Format::Schema(schema) => schema.clone(),
            },
            "options": without_nulls(json!({"temperature": wire.temperature(), "num_predict": wire.chat.max_tokens})),
            // Otherwise a prompt that is too long loses its start, with no sign of that in the answer.
            "truncate": false,
        });
        ("chat".into(), without_nulls(body))
    }

    fn read_whole(&self, body: &Value, draft: &mut Draft) {
        self.read_event(body, draft);
    }

    fn read_event(&self, event: &Value, draft: &mut Draft) {
        let message = &event["message"];
        draft.text += text(&message["content"]);
        if let Some(piece) = message["thinking"].as_str() {
            append(&mut draft.opaque, piece);
        }
        let call =
            |call: &Value| DraftCall::whole(&call["id"], &call["function"]["name"], &call["function"]["arguments"]);
        draft.calls.extend(items(&message["tool_calls"]).iter().map(call));
        if event["done"] == true {
            draft.stop = Some(if event["done_reason"] == "length" { Stop::Length } else { Stop::Finished });
            draft.count(event["prompt_eval_count"].as_u64(), event["eval_count"].as_u64());
            draft.closed = true;
        }
    }

    fn embedder(&self) -> Option<&dyn Embedder> {
        Some(self)
    }
}

impl Embedder for Ollama {
    fn request(&self, spec: &ModelSpec, texts: &[&str], _: Purpose) -> (String, Value) {
        ("embed".into(), without_nulls(json!({"model": spec.model, "input": texts, "dimensions": spec.dimensions})))
    }

    fn read<'a>(&self, body: &'a Value) -> (Vec<&'a Value>, Option<u64>) {
        (items(&body["embeddings"]).iter().collect(), body["prompt_eval_count"].as_u64())
    }
}

fn message(role: &str, parts: &[Part]) -> Value {
    let images: Vec<_> = images_of(parts).map(|image| &image.data).collect();
    without_nulls(json!({"role": role, "content": text_of(parts), "images": (!images.is_empty()).then_some(images)}))
}

fn assistant(wire: &Wire, turn: &Turn) -> Value {
    let call = |call: &ToolCall| json!({"id": call.id, "function": {"name": tool_name(&call.name), "arguments": wire::arguments(call)}});
    let calls = (!turn.tool_calls.is_empty()).then(|| turn.tool_calls.iter().map(call).collect::<Vec<_>>());
    without_nulls(
        json!({"role": "assistant", "content": turn.text, "thinking": wire.opaque(turn), "tool_calls": calls}),
    )
}

fn result(result: &ToolResult) -> Value {
    let mut message = message("tool", &result.content);
    message["tool_name"] = tool_name(&result.name).into();
    message["tool_call_id"] = result.call_id.as_str().into();
    message
}
