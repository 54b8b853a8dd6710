//! Each provider's side of one exchange: a turn with reasoning and a tool call, and the request that answers it.
//!
//! The requests are snapshots, which `hack/check-requests.py` holds against the types in the providers' own SDKs.

use axum::Json;
use axum::body::Body;
use axum::response::{IntoResponse, Response};
use proptest::prelude::*;
use serde_json::{Value, json};

use super::super::draft::Draft;
use super::super::tests::{Bench, KEY, events, hello};
use super::super::*;
use super::protocol;
use crate::api::{FaultKind, Kind, Provider};
use crate::clients::testing::{Seen, Server};

const PROVIDERS: [&str; 8] =
    ["openai", "openaiResponses", "azure", "anthropic", "gemini", "mistral", "ollama", "bedrock"];

/// A provider's events, in its framing and in pieces that end anywhere.
fn framed(provider: &str, script: &[Value]) -> Response {
    let (kind, bytes): (_, Vec<u8>) = match provider {
        "ollama" => ("application/x-ndjson", script.iter().flat_map(|line| format!("{line}\n").into_bytes()).collect()),
        "bedrock" => ("application/vnd.amazon.eventstream", script.iter().flat_map(aws_message).collect()),
        _ => return events(script),
    };
    let pieces: Vec<_> = bytes.chunks(7).map(|piece| std::io::Result::Ok(piece.to_vec())).collect();
    ([("content-type", kind)], Body::from_stream(futures::stream::iter(pieces))).into_response()
}

fn aws_message(event: &Value) -> Vec<u8> {
    let (name, payload) = event.as_object().unwrap().iter().next().unwrap();
    let (kind, payload) = (if name.ends_with("Exception") { "exception" } else { "event" }, payload.to_string());
    let header = |name: &str, value: &str| {
        [&[name.len() as u8], name.as_bytes(), &[7, 0, value.len() as u8], value.as_bytes()].concat()
    };
    let headers = [header(":message-type", kind), header(&format!(":{kind}-type"), name)].concat();
    let checked = |bytes: Vec<u8>| [&bytes[..], &crc32fast::hash(&bytes).to_be_bytes()].concat();
    let lengths = [16 + headers.len() + payload.len(), headers.len()].map(|length| (length as u32).to_be_bytes());
    checked([checked(lengths.concat()), headers, payload.into()].concat())
}

/// `Looking.` and a call of `weather` for Oslo, for 30 and 12 tokens: as a stream, and whole.
fn turn(provider: &str) -> (Value, Value) {
    let city = json!({"city": "Oslo"});
    match provider {
        "anthropic" => {
            let start = |index, block| json!({"type": "content_block_start", "index": index, "content_block": block});
            let delta = |index, delta| json!({"type": "content_block_delta", "index": index, "delta": delta});
            let call = |input| json!({"type": "tool_use", "id": "toolu_1", "name": "weather", "input": input});
            let redacted = json!({"type": "redacted_thinking", "data": "c2VhbGVk"});
            let usage = json!({"input_tokens": 10, "cache_read_input_tokens": 20, "output_tokens": 12});
            let stream = json!([
                {"type": "message_start", "message": {"usage": usage}},
                start(0, json!({"type": "thinking", "thinking": "", "signature": ""})),
                delta(0, json!({"type": "thinking_delta", "thinking": "Hm"})),
                delta(0, json!({"type": "signature_delta", "signature": "c2lnbmVk"})),
                start(1, redacted.clone()),
                start(2, json!({"type": "text", "text": ""})),
                {"type": "ping"},
                delta(2, json!({"type": "text_delta", "text": "Looking."})),
                start(3, call(json!({}))),
                delta(3, json!({"type": "input_json_delta", "partial_json": "{\"city\":"})),
                delta(3, json!({"type": "input_json_delta", "partial_json": "\"Oslo\"}"})),
                {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 12}},
                {"type": "message_stop"},
            ]);
            let thinking = json!({"type": "thinking", "thinking": "Hm", "signature": "c2lnbmVk"});
            let content = json!([thinking, redacted, {"type": "text", "text": "Looking."}, call(city)]);
            (stream, json!({"content": content, "stop_reason": "tool_use", "usage": usage}))
        }
        "openaiResponses" => {
            let text = json!({"type": "output_text", "text": "Looking.", "annotations": [], "logprobs": []});
            let output = json!([
                {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "c2lnbmVk"},
                {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": [text]},
                {"type": "function_call", "id": "fc_1", "call_id": "call_1", "name": "weather", "arguments": city.to_string()},
            ]);
            let whole = json!({"status": "completed", "error": null, "output": output, "usage": {"input_tokens": 30, "output_tokens": 12}});
            let delta = json!({"type": "response.output_text.delta", "delta": "Looking."});
            (json!([delta, {"type": "response.completed", "response": whole}]), whole)
        }
        "gemini" => {
            let say = |parts| json!({"candidates": [{"content": {"role": "model", "parts": parts}}]});
            let call =
                json!({"functionCall": {"id": "g1", "name": "weather", "args": city}, "thoughtSignature": "c2lnbmVk"});
            let thought = json!({"text": "Hm", "thought": true});
            let end = |parts| {
                let mut last = say(parts);
                last["candidates"][0]["finishReason"] = "STOP".into();
                last["usageMetadata"] =
                    json!({"promptTokenCount": 30, "candidatesTokenCount": 7, "thoughtsTokenCount": 5});
                last
            };
            let stream = [
                say(json!([thought, {"text": "Look"}])),
                say(json!([{"text": "ing."}, call])),
                end(json!([{"text": ""}])),
            ];
            (json!(stream), end(json!([thought, {"text": "Looking."}, call])))
        }
        "ollama" => {
            let calls = json!([{"function": {"name": "weather", "arguments": city}}]);
            let end = |message| json!({"message": message, "done": true, "done_reason": "stop", "prompt_eval_count": 30, "eval_count": 12});
            let stream = json!([
                {"message": {"content": "", "thinking": "Hm"}, "done": false},
                {"message": {"content": "Looking.", "tool_calls": calls}, "done": false},
                end(json!({"content": ""})),
            ]);
            (stream, end(json!({"content": "Looking.", "thinking": "Hm", "tool_calls": calls})))
        }
        "bedrock" => {
            let delta = |index, delta| json!({"contentBlockDelta": {"contentBlockIndex": index, "delta": delta}});
            let usage = json!({"inputTokens": 10, "cacheReadInputTokens": 20, "outputTokens": 12});
            let stream = json!([
                {"messageStart": {"role": "assistant"}},
                delta(0, json!({"reasoningContent": {"text": "Hm"}})),
                delta(0, json!({"reasoningContent": {"signature": "c2lnbmVk"}})),
                delta(1, json!({"text": "Looking."})),
                {"contentBlockStart": {"contentBlockIndex": 2, "start": {"toolUse": {"toolUseId": "t.1", "name": "weather"}}}},
                delta(2, json!({"toolUse": {"input": "{\"city\":"}})),
                delta(2, json!({"toolUse": {"input": "\"Oslo\"}"}})),
                {"messageStop": {"stopReason": "tool_use"}},
                {"metadata": {"usage": usage}},
            ]);
            let content = json!([
                {"reasoningContent": {"reasoningText": {"text": "Hm", "signature": "c2lnbmVk"}}},
                {"text": "Looking."},
                {"toolUse": {"toolUseId": "t.1", "name": "weather", "input": city}},
            ]);
            (stream, json!({"output": {"message": {"content": content}}, "stopReason": "tool_use", "usage": usage}))
        }
        _ => {
            let parts = json!([{"type": "thinking", "thinking": [{"type": "text", "text": "Hm"}]}, {"type": "text", "text": "Looking."}]);
            let call =
                json!({"index": 0, "id": "D681PevKs", "function": {"name": "weather", "arguments": city.to_string()}});
            let message =
                json!({"content": if provider == "mistral" { parts } else { "Looking.".into() }, "tool_calls": [call]});
            let usage = json!({"prompt_tokens": 30, "completion_tokens": 12});
            let end = json!({"choices": [{"delta": {}, "finish_reason": "tool_calls"}], "usage": usage});
            let whole = json!({"choices": [{"message": message, "finish_reason": "tool_calls"}], "usage": usage});
            (json!([{"choices": []}, {"choices": [{"delta": message}]}, end]), whole)
        }
    }
}

async fn serve(provider: &'static str, script: Value) -> (Server, Bench) {
    let server = Server::start(move |_| match &script {
        Value::Array(script) => framed(provider, script),
        whole => Json(whole).into_response(),
    })
    .await;
    let bench = Bench::new(&server.url, json!({"provider": provider, "model": "m:1"}));
    (server, bench)
}

async fn answer(provider: &'static str, script: Value) -> Result<Answer, crate::clients::CallError> {
    let (_server, bench) = serve(provider, script).await;
    bench.ask(&hello()).await
}

fn sent(seen: &Seen) -> String {
    let own = seen
        .headers
        .iter()
        .filter(|(name, value)| *name == "anthropic-version" || value.to_str().unwrap().contains(KEY));
    let headers: serde_json::Map<_, _> =
        own.map(|(name, _)| (name.to_string(), seen.header(name.as_str()).into())).collect();
    format!("{} {} {}\n", seen.uri, Value::from(headers), crate::script::text(&seen.json())).replace(KEY, "KEY")
}

#[tokio::test]
async fn every_provider_gives_the_same_turn_streamed_or_whole_and_is_sent_it_back() {
    let image = Part::Image(Image::from_bytes(b"\x89PNG").unwrap());
    let result = |call: &ToolCall, content, is_error| {
        Message::Tool(ToolResult { call_id: call.id.clone(), name: call.name.clone(), content, is_error })
    };
    for provider in PROVIDERS {
        let (stream, whole) = turn(provider);
        let (server, bench) = serve(provider, stream).await;
        let first = bench.ask(&hello()).await.unwrap();
        assert_eq!(answer(provider, whole).await.unwrap(), first, "{provider}");
        let call = first.turn.tool_calls[0].clone();
        assert_eq!(
            (&*first.turn.text, &*call.name, &call.arguments),
            ("Looking.", "weather", &json!({"city": "Oslo"}))
        );
        assert_eq!((first.stop_reason, first.usage.prompt_tokens, first.usage.total_tokens), (Stop::ToolCalls, 30, 42));

        let foreign = ToolCall { id: "another/provider's".into(), name: "maps.find".into(), arguments: "{bad".into() };
        let opaque = Some(Opaque { origin: "another".into(), data: json!([{"never": "sent"}]) });
        let schema = json!({"type": "object", "properties": {"city": {"type": "string", "minLength": 1}}});
        let mut chat = Chat {
            instructions: "Be brief".into(),
            messages: vec![
                Message::User(vec![image.clone(), Part::Text("Weather here?".into())]),
                Message::Assistant(Turn { text: String::new(), tool_calls: vec![foreign.clone()], opaque }),
                result(&foreign, vec![Part::Text("Error: bad arguments".into())], true),
                Message::Assistant(first.turn),
                result(&call, vec![Part::Text("Rain".into()), image.clone()], false),
            ],
            tools: vec![
                Tool { name: "weather".into(), description: "Now".into(), parameters: schema.clone() },
                Tool { name: "maps.find".into(), description: String::new(), parameters: json!({}) },
            ],
            tool_choice: ToolChoice::Required,
            format: Format::Schema(schema),
            temperature: Some(0.5),
            max_tokens: Some(100),
        };
        bench.ask(&chat).await.unwrap();
        chat.messages.drain(1..3);
        chat.messages.extend([Message::Assistant(Turn::default()), Message::user("Again")]);
        bench.ask(&Chat { tool_choice: ToolChoice::None, ..chat }).await.unwrap();
        embed(&bench.clients, &bench.objects, "default", &["a"], Purpose::Query).await.unwrap_err();
        insta::assert_snapshot!(provider, server.seen().iter().map(sent).collect::<String>());
    }
}

#[tokio::test]
async fn no_providers_stream_is_an_answer_before_its_end() {
    for provider in PROVIDERS {
        let script = turn(provider).0.as_array().unwrap().clone();
        let after_the_end = usize::from(["anthropic", "bedrock"].contains(&provider));
        for length in 1..script.len() - after_the_end {
            let error = answer(provider, script[..length].into()).await.unwrap_err();
            assert_eq!(error.fault.kind, FaultKind::Unavailable, "{provider} {length}");
        }
        let error = answer(provider, json!({"status": null, "hello": KEY})).await.unwrap_err();
        assert!(error.fault.message.ends_with(r#"{"hello":"***","status":null}"#), "{error}");
    }
}

#[tokio::test]
async fn each_providers_way_of_stopping_short_is_understood() {
    let (refusal, length) = (Ok(Stop::Refusal), Ok(Stop::Length));
    let (outage, mistake) = (Err(FaultKind::Unavailable), Err(FaultKind::Failed));
    let incomplete = |reason| json!({"status": "incomplete", "incomplete_details": {"reason": reason}});
    let declined = json!({"status": "completed", "output": [{"type": "message", "content": [{"refusal": "No"}]}]});
    for (provider, script, ending) in [
        ("anthropic", json!({"stop_reason": "refusal"}), refusal),
        ("anthropic", json!({"stop_reason": "max_tokens"}), length),
        ("anthropic", json!([{"type": "error", "error": {"type": "overloaded_error"}}]), outage),
        ("anthropic", json!([{"type": "error", "error": {"type": "invalid_request_error"}}]), mistake),
        ("openaiResponses", incomplete("content_filter"), refusal),
        ("openaiResponses", incomplete("max_output_tokens"), length),
        ("openaiResponses", declined, refusal),
        (
            "openaiResponses",
            json!([{"type": "response.failed", "response": {"error": {"code": "server_error"}}}]),
            outage,
        ),
        ("gemini", json!([{"promptFeedback": {"blockReason": "OTHER"}}]), refusal),
        ("gemini", json!([{"candidates": [{"finishReason": "IMAGE_SAFETY"}]}]), refusal),
        ("gemini", json!([{"candidates": [{"finishReason": "MAX_TOKENS"}]}]), length),
        ("gemini", json!({"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL"}]}), outage),
        ("gemini", json!([{"error": {"code": 400}}]), mistake),
        ("mistral", json!([{"choices": [{"finish_reason": "model_length"}]}]), length),
        ("ollama", json!([{"done": true, "done_reason": "length"}]), length),
        ("ollama", json!([{"error": "the runner stopped"}]), outage),
        ("bedrock", json!([{"messageStop": {"stopReason": "guardrail_intervened"}}]), refusal),
        ("bedrock", json!([{"messageStop": {"stopReason": "max_tokens"}}]), length),
        ("bedrock", json!([{"throttlingException": {"message": "Slow down"}}]), outage),
        ("bedrock", json!([{"validationException": {"message": "Too long"}}]), mistake),
    ] {
        let got = answer(provider, script.clone()).await;
        assert_eq!(got.map(|answer| answer.stop_reason).map_err(|error| error.fault.kind), ending, "{script}");
    }
}

#[tokio::test]
async fn a_damaged_aws_message_is_an_outage() {
    let server = Server::start(|_| {
        let mut message = aws_message(&json!({"messageStop": {"stopReason": "end_turn"}}));
        let letter = message.len() - 7;
        message[letter] ^= 1;
        ([("content-type", "application/vnd.amazon.eventstream")], message)
    })
    .await;
    let error = Bench::new(&server.url, json!({"provider": "bedrock"})).ask(&hello()).await.unwrap_err();
    assert!(error.fault.message.contains("damaged"), "{error}");
}

#[tokio::test]
async fn bedrock_requests_are_signed_and_the_keys_are_masked() {
    let server =
        Server::start(|seen| (http::StatusCode::FORBIDDEN, seen.header("x-amz-security-token").to_owned())).await;
    let mut bench = Bench::default();
    let [secret, token] = ["secret-access-key\n", "session-token\n"].map(|value| bench.objects.secret(value));
    let aws =
        json!({"region": "eu-west-1", "accessKeyId": "AKID", "secretAccessKeyFrom": secret, "sessionTokenFrom": token});
    let spec = json!({"provider": "bedrock", "model": "arn:aws/m", "url": server.url, "aws": aws, "stream": false});
    bench.objects.add(Kind::Model, "default", spec);
    let error = bench.ask(&hello()).await.unwrap_err();
    assert!(error.fault.message.ends_with("/model/arn%3Aaws%2Fm/converse: 403 Forbidden: ***"), "{error}");
    let signature = r"^AWS4-HMAC-SHA256 Credential=AKID/\d{8}/eu-west-1/bedrock/aws4_request, .*host;.*security-token, Signature=\w{64}$";
    assert!(regex::Regex::new(signature).unwrap().is_match(server.seen()[0].header("authorization")));
}

#[test]
fn a_base_url_may_be_written_with_or_without_its_version() {
    for (fields, url) in [
        (json!({"provider": "openai"}), "https://api.openai.com/v1/chat/completions"),
        (json!({"provider": "anthropic", "url": "http://h/v1/"}), "http://h/v1/messages"),
        (json!({"provider": "anthropic", "url": "http://h/v1/team"}), "http://h/v1/team/v1/messages"),
        (json!({"provider": "ollama", "url": "http://h/v1"}), "http://h/api/chat"),
        (json!({"provider": "gemini", "url": "http://h/v1", "stream": false}), "http://h/v1/models/m:generateContent"),
        (json!({"provider": "azure", "url": "http://h/openai/v1/"}), "http://h/openai/v1/chat/completions"),
        (
            json!({"provider": "azure", "url": "http://h", "apiVersion": "2024-10-21"}),
            "http://h/openai/deployments/m/chat/completions?api-version=2024-10-21",
        ),
        (
            json!({"provider": "bedrock", "aws": {"region": "eu-west-1"}}),
            "https://bedrock-runtime.eu-west-1.amazonaws.com/model/m/converse-stream",
        ),
    ] {
        let mut spec = fields;
        spec["model"] = "m".into();
        let spec: crate::api::ModelSpec = serde_json::from_value(spec).unwrap();
        let (protocol, wire) = (protocol(spec.provider), wire::Wire { chat: &hello(), spec: &spec, quirks: [].into() });
        assert_eq!(format!("{}/{}", protocol.base_url(&spec), protocol.request(&wire).0), url);
    }
}

#[tokio::test]
async fn embeddings_keep_the_order_of_their_texts_across_batches() {
    let texts: Vec<_> = (0..100).map(|number| number.to_string()).collect();
    let texts: Vec<_> = texts.iter().map(String::as_str).collect();
    let server = Server::start(|seen| {
        let body = seen.json();
        let vector = |text: &Value| json!([text.as_str().unwrap().parse::<f32>().unwrap(), 0.5]);
        let each = |field: &str| body[field].as_array().unwrap().iter();
        Json(match seen.uri.path().rsplit(['/', ':']).next().unwrap() {
            "embeddings" => {
                let data = each("input")
                    .enumerate()
                    .rev()
                    .map(|(index, text)| json!({"index": index, "embedding": vector(text)}));
                json!({"data": data.collect::<Value>(), "usage": {"prompt_tokens": each("input").len()}})
            }
            "batchEmbedContents" => {
                let values = each("requests").map(|one| json!({"values": vector(&one["content"]["parts"][0]["text"])}));
                json!({"embeddings": values.collect::<Value>()})
            }
            "embed" => json!({"embeddings": each("input").map(vector).collect::<Value>()}),
            _ if body["texts"].is_array() => {
                json!({"embeddings": {"float": each("texts").map(vector).collect::<Value>()}})
            }
            _ => json!({"embedding": vector(&body["inputText"]), "inputTextTokenCount": 1}),
        })
    })
    .await;
    let embed_with = async |fields| {
        let bench = Bench::new(&server.url, fields);
        embed(&bench.clients, &bench.objects, "default", &texts, Purpose::Document).await
    };
    let others = PROVIDERS.iter().filter(|provider| **provider != "anthropic").map(|provider| (*provider, "m"));
    for (provider, model) in others.chain([("bedrock", "cohere.embed")]) {
        let embeddings = embed_with(json!({"provider": provider, "model": model})).await.unwrap();
        assert!(embeddings.vectors.into_iter().eq((0..100u8).map(|number| [number.into(), 0.5])), "{provider}");
        assert_eq!(embeddings.usage.total_tokens, 100);
    }
    assert!(embed_with(json!({"dimensions": 3})).await.unwrap_err().fault.message.contains("2 dimensions, not 3"));
    assert!(embed_with(json!({"provider": "anthropic"})).await.unwrap_err().fault.message.contains("no embeddings"));
}

/// Puts `junk` in the place of the value that `steps` lead to.
fn spoil(value: &mut Value, steps: &[usize], junk: &Value) {
    let mut inner: Vec<_> = match value {
        Value::Array(items) => items.iter_mut().collect(),
        Value::Object(fields) => fields.values_mut().collect(),
        _ => Vec::new(),
    };
    match (steps.split_first(), inner.len()) {
        (Some((step, rest)), count @ 1..) => spoil(inner[step % count], rest, junk),
        _ => value.clone_from(junk),
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), cases: 500, ..Default::default() })]

    #[test]
    fn no_misshapen_answer_makes_an_adapter_panic(steps in prop::collection::vec(0..60usize, 1..7), junk in 0..5usize) {
        let junk = &[json!(null), json!(u64::MAX), json!("x"), json!([1]), json!({})][junk];
        for provider in PROVIDERS {
            let protocol = protocol(serde_json::from_value::<Provider>(provider.into()).unwrap());
            let (mut stream, mut whole) = turn(provider);
            spoil(&mut stream, &steps, junk);
            spoil(&mut whole, &steps, junk);
            let mut drafts = [Draft::default(), Draft::default()];
            stream.as_array().unwrap().iter().for_each(|event| protocol.read_event(event, &mut drafts[0]));
            protocol.read_whole(&whole, &mut drafts[1]);
            drafts.iter_mut().for_each(|draft| protocol.conclude(draft));
        }
    }
}
