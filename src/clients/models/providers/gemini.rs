//! Google's `generateContent`.

use serde_json::{Value, json};

use super::{Embedder, Protocol, schema, under};
use crate::api::ModelSpec;
use crate::clients::models::draft::{Draft, DraftCall, append, items, sum, text};
use crate::clients::models::wire::{self, Step, Wire, images_of, text_of, tool_name, without_nulls};
use crate::clients::models::{Format, Image, Purpose, Stop, ToolCall, ToolChoice, ToolResult, Turn};

/// What Google says to sign a call with that another model made. Newer models refuse a call with no signature.
const UNSIGNED: &str = "skip_thought_signature_validator";

pub(super) struct Gemini;

impl Protocol for Gemini {
    fn base_url(&self, spec: &ModelSpec) -> String {
        let url = spec.url.as_deref().unwrap_or("https://generativelanguage.googleapis.com");
        let has_version =
            ["/v1", "/v1alpha", "/publishers/google"].iter().any(|end| url.trim_end_matches('/').ends_with(end));
        if has_version { url.into() } else { under(url, &["/v1beta"], "/v1beta") }
    }

    fn key_header(&self) -> (&'static str, &'static str) {
        ("x-goog-api-key", "")
    }

    fn request(&self, wire: &Wire) -> (String, Value) {
        let mut contents: Vec<Value> = Vec::new();
        for step in wire.steps() {
            let said = match step {
                Step::User(parts) => vec![("user", wire::blocks(parts, words, image))],
                Step::Assistant(turn) => vec![("model", assistant(wire, turn))],
                Step::Results(results) => {
                    let calls = contents.last().map_or(&[][..], |turn| items(&turn["parts"]));
                    let images = results.iter().flat_map(|result| images_of(&result.content)).map(image).collect();
                    vec![("user", results.iter().map(|one| result(one, calls)).collect()), ("user", images)]
                }
            };
            let said = said.into_iter().filter(|(_, parts)| !parts.is_empty());
            contents.extend(said.map(|(role, parts)| json!({"role": role, "parts": parts})));
        }
        let mode = |choice| if choice == ToolChoice::None { "NONE" } else { "ANY" };
        let schema = if let Format::Schema(schema) = wire.format() { Some(schema::for_gemini(schema)) } else { None };
        let body = json!({
            "systemInstruction": wire.instructions().map(|text| json!({"parts": [words(text)]})),
            "contents": contents,
            "tools": wire.tools("parametersJsonSchema", |tool| tool).map(|tools| json!([{"functionDeclarations": tools}])),
            "toolConfig": wire.tool_choice().map(|choice| json!({"functionCallingConfig": {"mode": mode(choice)}})),
            "generationConfig": without_nulls(json!({
                "temperature": wire.temperature(),
                "maxOutputTokens": wire.chat.max_tokens,
                "responseMimeType": (*wire.format() != Format::Text).then_some("application/json"),
                "responseJsonSchema": schema,
            })),
        });
        let method = if wire.stream() { "streamGenerateContent?alt=sse" } else { "generateContent" };
        (format!("{}:{method}", resource(wire.spec)), without_nulls(body))
    }

    fn read_whole(&self, body: &Value, draft: &mut Draft) {
        // A stream that is not sent as events is a list of them.
        body.as_array()
            .map_or(std::slice::from_ref(body), Vec::as_slice)
            .iter()
            .for_each(|one| self.read_event(one, draft));
    }

    fn read_event(&self, event: &Value, draft: &mut Draft) {
        let candidate = &event["candidates"][0];
        items(&candidate["content"]["parts"]).iter().for_each(|part| read_part(part, draft));
        let blocked = event["promptFeedback"]["blockReason"].as_str();
        match blocked.unwrap_or(text(&candidate["finishReason"])) {
            reason if blocked.is_some() || is_filter(reason) => {
                (draft.stop, draft.refusal) = (Some(Stop::Refusal), format!("the provider's filter said {reason}"));
            }
            "" | "FINISH_REASON_UNSPECIFIED" => {}
            "STOP" => draft.stop = Some(Stop::Finished),
            "MAX_TOKENS" => draft.stop = Some(Stop::Length),
            reason => draft.failure = Some(reason.into()),
        }
        let usage = &event["usageMetadata"];
        let prompt = sum(usage, "promptTokenCount", &["toolUsePromptTokenCount"]);
        // Counts of zero are left out, and thoughts are billed as output.
        let written = ["candidatesTokenCount", "thoughtsTokenCount"].map(|count| usage[count].as_u64().unwrap_or(0));
        draft.count(prompt, prompt.map(|_| written[0].saturating_add(written[1])));
    }

    fn conclude(&self, draft: &mut Draft) {
        if draft
            .blocks
            .iter()
            .any(|part| part["thoughtSignature"].is_string() || part["functionCall"]["id"].is_string())
        {
            draft.opaque = std::mem::take(&mut draft.blocks).into();
        }
    }

    fn embedder(&self) -> Option<&dyn Embedder> {
        Some(self)
    }
}

impl Embedder for Gemini {
    fn request(&self, spec: &ModelSpec, texts: &[&str], purpose: Purpose) -> (String, Value) {
        let request = |text: &&str| {
            without_nulls(json!({
                "model": resource(spec),
                "content": {"parts": [words(text)]},
                "taskType": if purpose == Purpose::Query { "RETRIEVAL_QUERY" } else { "RETRIEVAL_DOCUMENT" },
                "outputDimensionality": spec.dimensions,
            }))
        };
        let requests: Vec<_> = texts.iter().map(request).collect();
        (format!("{}:batchEmbedContents", resource(spec)), json!({"requests": requests}))
    }

    fn read<'a>(&self, body: &'a Value) -> (Vec<&'a Value>, Option<u64>) {
        let vectors = items(&body["embeddings"]).iter().map(|embedding| &embedding["values"]);
        (vectors.collect(), body["usageMetadata"]["promptTokenCount"].as_u64())
    }
}

fn resource(spec: &ModelSpec) -> String {
    if spec.model.contains('/') { spec.model.clone() } else { format!("models/{}", spec.model) }
}

fn words(text: &str) -> Value {
    json!({"text": text})
}

fn image(image: &Image) -> Value {
    json!({"inlineData": {"mimeType": image.media_type, "data": image.data}})
}

fn assistant(wire: &Wire, turn: &Turn) -> Vec<Value> {
    let call = |call: &ToolCall| {
        let function = json!({"name": tool_name(&call.name), "args": wire::arguments(call)});
        let is_first = call.id == turn.tool_calls[0].id;
        without_nulls(json!({"functionCall": function, "thoughtSignature": is_first.then_some(UNSIGNED)}))
    };
    wire.assistant(turn, words, call)
}

/// A result names its call's ID only if the call, among these parts, had one.
fn result(result: &ToolResult, calls: &[Value]) -> Value {
    let id = calls.iter().map(|part| &part["functionCall"]["id"]).find(|id| **id == result.call_id);
    let key = if result.is_error { "error" } else { "output" };
    let response = json!({"id": id, "name": tool_name(&result.name), "response": {key: text_of(&result.content)}});
    json!({"functionResponse": without_nulls(response)})
}

fn read_part(part: &Value, draft: &mut Draft) {
    if part["thought"] != true {
        draft.text += text(&part["text"]);
    }
    if let call @ Value::Object(_) = &part["functionCall"] {
        draft.calls.push(DraftCall::whole(&call["id"], &call["name"], &call["args"]));
    }
    // A part with a signature has to stay as it came; only bare text may be joined.
    let is_bare = |part: &Value| part["text"].is_string() && part.as_object().is_some_and(|fields| fields.len() == 1);
    match draft.blocks.last_mut() {
        _ if is_bare(part) && part["text"] == "" => {}
        Some(last) if is_bare(part) && is_bare(last) => append(&mut last["text"], text(&part["text"])),
        _ => draft.blocks.push(part.clone()),
    }
}

fn is_filter(reason: &str) -> bool {
    let filters = ["SAFETY", "RECITATION", "LANGUAGE", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "MODEL_ARMOR"];
    filters.iter().any(|filter| reason.ends_with(filter))
}
