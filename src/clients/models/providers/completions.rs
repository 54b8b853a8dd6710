//! OpenAI's chat completions, which nearly every gateway and local server speaks too.

use std::borrow::Cow;

use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::{BEARER, Embedder, Protocol, schema, segment, under};
use crate::api::ModelSpec;
use crate::clients::models::draft::{Draft, DraftCall, append, items, json_text, text};
use crate::clients::models::wire::{self, Quirk, Step, Wire, images_of, text_of, tool_name, without_nulls};
use crate::clients::models::{Format, Image, Part, Purpose, Stop, ToolChoice, ToolResult, Turn};

pub(super) const OPENAI_URL: &str = "https://api.openai.com/v1";

/// The protocol, by dialect.
#[derive(PartialEq)]
pub(super) enum Completions {
    Openai,
    Azure,
    Mistral,
}

impl Protocol for Completions {
    fn base_url(&self, spec: &ModelSpec) -> String {
        let url = spec.url.as_deref();
        match self {
            Self::Openai => url.unwrap_or(OPENAI_URL).into(),
            Self::Azure => under(url.unwrap_or_default(), &["/v1", "/openai"], "/openai"),
            Self::Mistral => under(url.unwrap_or("https://api.mistral.ai"), &["/v1"], "/v1"),
        }
    }

    fn key_header(&self) -> (&'static str, &'static str) {
        if *self == Self::Azure { ("api-key", "") } else { BEARER }
    }

    fn request(&self, wire: &Wire) -> (String, Value) {
        // OpenAI's newer models refuse `max_tokens`, and many other servers ignore `max_completion_tokens`.
        let is_new = self.is_openais_own(wire) != wire.quirks.contains(&Quirk::OtherTokenLimit);
        let token_limit = if is_new { "max_completion_tokens" } else { "max_tokens" };
        let counts = wire.stream() && *self != Self::Mistral && !wire.quirks.contains(&Quirk::NoStreamOptions);
        let body = json!({
            "model": wire.spec.model,
            "stream": wire.stream(),
            "stream_options": counts.then(|| json!({"include_usage": true})),
            "temperature": wire.temperature(),
            token_limit: wire.chat.max_tokens,
            "tools": wire.tools("parameters", |function| json!({"type": "function", "function": function})),
            "tool_choice": wire.tool_choice().map(choice),
            "response_format": match wire.format() {
                Format::Text => Value::Null,
                Format::Json => json!({"type": "json_object"}),
                Format::Schema(schema) => json!({"type": "json_schema", "json_schema": named_schema(schema)}),
            },
        });
        let mut body = without_nulls(body);
        body["messages"] = self.messages(wire).into();
        (self.path(wire.spec, "chat/completions"), body)
    }

    fn read_whole(&self, body: &Value, draft: &mut Draft) {
        let message = &body["choices"][0]["message"];
        if message.is_object() {
            draft.stop = Some(Stop::Finished);
            read_words(message, draft);
            for call in items(&message["tool_calls"]) {
                draft.calls.push(DraftCall::whole(
                    &call["id"],
                    &call["function"]["name"],
                    &call["function"]["arguments"],
                ));
                keep_signature(call, draft.calls.len() - 1, draft);
            }
        }
        read_ending(body, draft);
    }

    fn read_event(&self, event: &Value, draft: &mut Draft) {
        let delta = &event["choices"][0]["delta"];
        read_words(delta, draft);
        items(&delta["tool_calls"]).iter().for_each(|piece| read_call(piece, draft));
        read_ending(event, draft);
    }

    fn read_done(&self, draft: &mut Draft) {
        // Some servers give no `finish_reason`, and this is their only sign of the end.
        if !draft.text.is_empty() || !draft.calls.is_empty() {
            draft.stop.get_or_insert(Stop::Finished);
        }
        draft.closed = true;
    }

    fn embedder(&self) -> Option<&dyn Embedder> {
        Some(self)
    }
}

impl Embedder for Completions {
    fn request(&self, spec: &ModelSpec, texts: &[&str], _: Purpose) -> (String, Value) {
        let dimensions = if *self == Self::Mistral { "output_dimension" } else { "dimensions" };
        let body =
            json!({"model": spec.model, "input": texts, "encoding_format": "float", dimensions: spec.dimensions});
        (self.path(spec, "embeddings"), without_nulls(body))
    }

    fn read<'a>(&self, body: &'a Value) -> (Vec<&'a Value>, Option<u64>) {
        let mut data: Vec<_> = items(&body["data"]).iter().collect();
        data.sort_by_key(|item| item["index"].as_u64());
        (data.into_iter().map(|item| &item["embedding"]).collect(), body["usage"]["prompt_tokens"].as_u64())
    }
}

impl Completions {
    fn is_openais_own(&self, wire: &Wire) -> bool {
        *self == Self::Azure
            || *self == Self::Openai && wire.spec.url.as_ref().is_none_or(|url| url.contains("api.openai.com"))
    }

    fn path(&self, spec: &ModelSpec, operation: &str) -> String {
        match (self, &spec.api_version) {
            (Self::Azure, Some(version)) => {
                format!("deployments/{}/{operation}?api-version={}", segment(&spec.model), segment(version))
            }
            (Self::Azure, None) => format!("v1/{operation}"),
            _ => operation.into(),
        }
    }

    fn call_id<'a>(&self, wire: &Wire, id: &'a str) -> Cow<'a, str> {
        match self {
            Self::Mistral if id.len() == 9 => wire::call_id(id, 9, ""),
            Self::Mistral => wire::digest(id).into(),
            _ if self.is_openais_own(wire) => wire::call_id(id, 40, "_-"),
            // Some models and gateways keep meaning in an ID.
            _ => id.into(),
        }
    }

    fn messages(&self, wire: &Wire) -> Vec<Value> {
        let mut messages = Vec::from_iter(wire.instructions().map(|text| json!({"role": "system", "content": text})));
        for step in wire.steps() {
            match step {
                Step::User(parts) => messages.push(json!({"role": "user", "content": content(parts)})),
                Step::Assistant(turn) => messages.push(self.assistant(wire, turn)),
                Step::Results(results) => messages.extend(self.results(wire, &results)),
            }
        }
        messages
    }

    fn assistant(&self, wire: &Wire, turn: &Turn) -> Value {
        let opaque = wire.opaque(turn).unwrap_or(&Value::Null);
        let calls = turn.tool_calls.iter().enumerate().map(|(position, call)| {
            without_nulls(json!({
                "id": self.call_id(wire, &call.id),
                "type": "function",
                "function": {"name": tool_name(&call.name), "arguments": wire::arguments(call).to_string()},
                "extra_content": opaque["calls"][position.to_string()],
            }))
        });
        let mut message = without_nulls(json!({
            "role": "assistant",
            "tool_calls": (!turn.tool_calls.is_empty()).then(|| calls.collect::<Vec<_>>()),
            "reasoning_content": opaque["reasoning_content"],
            "reasoning_details": opaque["reasoning_details"],
            "thinking_blocks": opaque["thinking_blocks"],
        }));
        message["content"] = wire::words(turn).into();
        message
    }

    fn results(&self, wire: &Wire, results: &[&ToolResult]) -> Vec<Value> {
        let answer = |result: &ToolResult, content: Value| json!({"role": "tool", "tool_call_id": self.call_id(wire, &result.call_id), "content": content});
        if *self == Self::Mistral {
            return results.iter().map(|result| answer(result, content(&result.content))).collect();
        }
        // Elsewhere a tool's message can hold only text, so its images follow as the user's.
        let images: Vec<_> = results.iter().flat_map(|result| images_of(&result.content)).map(image).collect();
        let shown = (!images.is_empty()).then(|| json!({"role": "user", "content": images}));
        results.iter().map(|result| answer(result, text_of(&result.content).into())).chain(shown).collect()
    }
}

pub(super) fn choice(choice: ToolChoice) -> &'static str {
    match choice {
        ToolChoice::Auto => "auto",
        ToolChoice::None => "none",
        ToolChoice::Required => "required",
    }
}

pub(super) fn named_schema(schema: &Value) -> Value {
    json!({"name": "answer", "schema": schema, "strict": schema::is_strict(schema)})
}

/// Plain text unless there are images, since not every server takes a list.
fn content(parts: &[Part]) -> Value {
    if images_of(parts).next().is_none() {
        return text_of(parts).into();
    }
    wire::blocks(parts, |text| json!({"type": "text", "text": text}), image).into()
}

fn image(image: &Image) -> Value {
    json!({"type": "image_url", "image_url": {"url": image.data_url()}})
}

/// Reads the text and reasoning of a message, or of a piece of one.
fn read_words(message: &Value, draft: &mut Draft) {
    draft.text += text(&message["content"]);
    let parts = items(&message["content"]).iter().filter(|part| part["type"] == "text");
    draft.text.extend(parts.map(|part| text(&part["text"])));
    draft.refusal += text(&message["refusal"]);
    // DeepSeek, OpenRouter and LiteLLM each refuse a turn with tool calls that comes back without its reasoning.
    if let Some(piece) = message["reasoning_content"].as_str() {
        append(&mut draft.opaque["reasoning_content"], piece);
    }
    for (field, words) in [("reasoning_details", "text"), ("thinking_blocks", "thinking")] {
        items(&message[field]).iter().for_each(|piece| join_reasoning(&mut draft.opaque[field], piece, words));
    }
}

/// Adds a piece to a list of reasoning blocks. A block's text arrives in pieces, and its signature ends it.
fn join_reasoning(blocks: &mut Value, piece: &Value, words: &str) {
    let Value::Array(blocks) = blocks else { return *blocks = json!([piece]) };
    let is_open = |block: &&mut Value| {
        block[words].is_string()
            && text(&block["signature"]).is_empty()
            && ["type", "index"].iter().all(|field| block[field] == piece[field])
    };
    match blocks.last_mut().filter(is_open) {
        Some(block) => {
            append(&mut block[words], text(&piece[words]));
            if piece["signature"].is_string() {
                block["signature"] = piece["signature"].clone();
            }
        }
        None => blocks.push(piece.clone()),
    }
}

/// Adds a piece to the call that it belongs to. Servers give every call the same index, or none, and an ID only
/// once, or in every piece, or a new one in every piece; so it is a name that starts a call.
fn read_call(piece: &Value, draft: &mut Draft) {
    let (id, index, name) = (text(&piece["id"]), piece["index"].as_u64(), text(&piece["function"]["name"]));
    let arguments = json_text(&piece["function"]["arguments"]);
    let at_index = |call: &DraftCall| index.is_none() || call.index == index;
    let by_id = draft.calls.iter().rposition(|call| !id.is_empty() && call.id == id && at_index(call));
    let continues = |position: &usize| {
        let call = &draft.calls[*position];
        let is_whole = || serde_json::from_str::<IgnoredAny>(&call.arguments).is_ok();
        let starts_afresh = arguments.starts_with('{') || arguments.is_empty() && id.is_empty();
        let is_same = call.name == name && (id.is_empty() || call.id == id) && !(starts_afresh && is_whole());
        name.is_empty() || call.name.is_empty() || is_same
    };
    let position = by_id.or_else(|| draft.calls.iter().rposition(at_index)).filter(continues).unwrap_or_else(|| {
        draft.calls.push(DraftCall { index, ..DraftCall::default() });
        draft.calls.len() - 1
    });
    let call = &mut draft.calls[position];
    for (field, value) in [(&mut call.id, id), (&mut call.name, name)] {
        if field.is_empty() {
            field.push_str(value);
        }
    }
    call.arguments += &arguments;
    keep_signature(piece, position, draft);
}

/// Gemini's compatible endpoint signs a call in its `extra_content`.
fn keep_signature(call: &Value, position: usize, draft: &mut Draft) {
    if call["extra_content"].is_object() {
        draft.opaque["calls"][position.to_string()] = call["extra_content"].clone();
    }
}

fn read_ending(body: &Value, draft: &mut Draft) {
    match text(&body["choices"][0]["finish_reason"]) {
        "" => {}
        "length" | "model_length" | "max_tokens" => draft.stop = Some(Stop::Length),
        "content_filter" | "refusal" => draft.stop = Some(Stop::Refusal),
        reason @ ("error" | "abort" | "insufficient_system_resource") => draft.failure = Some(reason.into()),
        _ => draft.stop = Some(Stop::Finished),
    }
    draft.count(body["usage"]["prompt_tokens"].as_u64(), body["usage"]["completion_tokens"].as_u64());
}
