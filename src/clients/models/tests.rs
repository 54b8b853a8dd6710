//! What holds for every provider, tried through OpenAI's chat completions.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::body::Body;
use axum::response::{IntoResponse, Response};
use futures::{StreamExt, stream};
use http::StatusCode;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::*;
use crate::api::{FaultKind, Kind};
use crate::clients::testing::{Objects, Server, closed_port};
use crate::clients::{Again, CallError, Clients};

pub(super) const KEY: &str = "sk-canary-7f3a9c1e5b";

/// Models that lead to test servers.
#[derive(Default)]
pub(super) struct Bench {
    pub clients: Clients,
    pub objects: Objects,
}

impl Bench {
    /// One whose Model `default` has these fields besides its URL and key.
    pub fn new(url: &str, fields: Value) -> Self {
        Self::default().with("default", url, fields)
    }

    fn with(mut self, name: &str, url: &str, fields: Value) -> Self {
        let mut spec = json!({"provider": "openai", "model": name, "url": url, "apiKeyFrom": self.objects.secret(KEY)});
        spec.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        self.objects.add(Kind::Model, name, spec);
        self
    }

    /// The answer as a node gets it after a restart.
    pub async fn ask(&self, chat: &Chat) -> Result<Answer, CallError> {
        let reply = ask(&self.clients, &self.objects, "default", chat, None).await?;
        Ok(Answer::from_reply(&serde_json::from_str(&serde_json::to_string(&reply).unwrap()).unwrap())?)
    }
}

pub(super) fn hello() -> Chat {
    Chat { messages: vec![Message::user("Hello")], ..Chat::default() }
}

fn lines(events: &[Value]) -> String {
    events.iter().map(|event| format!("data: {}\n\n", crate::script::text(event))).collect()
}

pub(super) fn events(events: &[Value]) -> Response {
    ([("content-type", "text/event-stream")], lines(events)).into_response()
}

fn delta(delta: Value) -> Value {
    json!({"choices": [{"delta": delta}]})
}

fn finish(reason: &str) -> Value {
    json!({"choices": [{"delta": {}, "finish_reason": reason}]})
}

fn says(text: &str) -> Response {
    Json(json!({"choices": [{"message": {"content": text}, "finish_reason": "stop"}]})).into_response()
}

async fn streamed(script: Vec<Value>) -> Result<Answer, CallError> {
    let server = Server::start(move |_| events(&script)).await;
    Bench::new(&server.url, json!({})).ask(&hello()).await
}

#[tokio::test]
async fn a_stream_gives_its_text_usage_and_cost_and_never_the_key() {
    let server = Server::start(|_| {
        let usage = json!({"choices": [], "usage": {"prompt_tokens": 61, "completion_tokens": 4}});
        let pieces = ["Hi ", &KEY[..9], &KEY[9..], " sk"].map(|text| delta(json!({"content": text})));
        events(&[&pieces[..], &[finish("stop"), usage, json!("[DONE]")]].concat())
    })
    .await;
    let bench = Bench::new(&server.url, json!({"price": {"input": 0.15, "output": 0.6}, "parameters": {"seed": 7}}));
    let heard = Mutex::new(Vec::new());
    let listener = |progress: Progress| heard.lock().push(format!("{progress:?}"));
    let reply = ask(&bench.clients, &bench.objects, "default", &hello(), Some(&listener)).await.unwrap();

    assert_eq!(*reply.value, "Hi *** sk");
    assert_eq!(*heard.lock(), ["Begun", r#"Text("Hi ")"#, r#"Text("***")"#, r#"Text(" ")"#, r#"Text("sk")"#]);
    assert_eq!(
        json!(reply.usage),
        json!({"promptTokens": 61, "completionTokens": 4, "totalTokens": 65, "cost": "0.00001155"})
    );
    let seen = &server.seen()[0];
    assert_eq!((seen.uri.path(), seen.header("authorization")), ("/chat/completions", &*format!("Bearer {KEY}")));
    let messages = json!([{"role": "user", "content": "Hello"}]);
    assert_eq!(
        seen.json(),
        json!({"model": "default", "messages": messages, "stream": true, "stream_options": {"include_usage": true}, "seed": 7})
    );
}

#[tokio::test]
async fn an_answer_is_read_in_whatever_framing_it_comes_and_missing_usage_is_estimated() {
    let server = Server::start(|seen| {
        let stream = lines(&[delta(json!({"content": "Hi there"})), finish("stop")]);
        match seen.number {
            0 => says("Hi there"),
            1 => stream.into_response(),
            _ => ([("content-type", "text/event-stream")], format!(": ping\n\n{}", stream.trim())).into_response(),
        }
    })
    .await;
    let bench = Bench::new(&server.url, json!({}));
    for _ in 0..3 {
        let answer = bench.ask(&hello()).await.unwrap();
        assert_eq!((&*answer.turn.text, answer.usage.total_tokens), ("Hi there", 4));
    }
}

#[tokio::test]
async fn a_stream_that_is_cut_or_reports_an_error_is_never_a_short_answer() {
    let half = || delta(json!({"content": "Half"}));
    for (script, words) in [
        (vec![half()], "ended before"),
        (vec![json!("[DONE]")], "ended before"),
        (vec![half(), json!(r#"{"choices": [{"del"#)], "cut"),
        (vec![half(), json!({"error": {"message": format!("overloaded {KEY}")}}), json!("[DONE]")], "overloaded ***"),
        (vec![half(), finish("error"), json!("[DONE]")], "gave up"),
    ] {
        let error = streamed(script).await.unwrap_err();
        assert_eq!((error.fault.kind, error.again), (FaultKind::Unavailable, Again::IfRepeatable));
        assert!(error.fault.message.contains(words), "{error}");
    }
}

#[tokio::test]
async fn a_stream_of_nothing_but_comments_is_hung() {
    let server = Server::start(|_| {
        let comments = stream::repeat(()).then(|()| tokio::time::sleep(Duration::from_millis(5)));
        (
            [("content-type", "text/event-stream")],
            Body::from_stream(comments.map(|()| std::io::Result::Ok(": busy\n\n"))),
        )
    })
    .await;
    let error = Bench::new(&server.url, json!({"idleTimeout": "100ms"})).ask(&hello()).await.unwrap_err();
    assert!(error.fault.kind == FaultKind::Unavailable && error.fault.message.contains("idleTimeout"), "{error}");
}

#[tokio::test]
async fn refusals_filters_and_cut_offs_are_told_from_answers() {
    for (piece, reason, stop, text) in [
        (json!({"refusal": "I cannot"}), "stop", Stop::Refusal, "I cannot"),
        (json!({"content": "Take a"}), "content_filter", Stop::Refusal, ""),
        (json!({"content": "Once up"}), "length", Stop::Length, "Once up"),
        (json!({"content": "Done"}), "tool_calls", Stop::Finished, "Done"),
    ] {
        let answer = streamed(vec![delta(piece), finish(reason)]).await.unwrap();
        assert_eq!((answer.stop_reason, &*answer.turn.text), (stop, text));
    }
}

#[tokio::test]
async fn streamed_tool_calls_are_told_apart_however_a_server_numbers_them() {
    let (a, b1, b2) = (r#"{"n":1}"#, r#"{"n":"#, "2}");
    // Each piece is an index, an ID, a name and arguments.
    for (server, pieces) in [
        ("interleaved", json!([[0, "x", "f", ""], [1, "y", "f", b1], [0, null, null, a], [1, null, null, b2]])),
        ("one index", json!([[0, "x", "f", a], [0, "y", "f", b1], [0, null, null, b2]])),
        ("no index", json!([[null, "x", "f", b1], [null, "y", "f", b1], [null, "x", null, "1}"], [null, "y", "", b2]])),
        ("no IDs", json!([[0, null, "f", a], [0, null, "f", ""], [0, null, null, b1], [0, null, null, b2]])),
        ("one ID", json!([[0, "x", "f", a], [1, "x", "f", b1], [1, "x", null, b2]])),
        ("all repeated", json!([[0, "x", "f", a], [0, "x", "f", ""], [1, "y", "f", b1], [1, "y", "f", b2]])),
        ("fresh IDs", json!([[0, "x", "f", a], [1, "y", "f", b1], [1, "z", null, b2]])),
        ("parsed arguments", json!([[0, "x", "f", {"n": 1}], [0, "x", "f", {"n": 2}]])),
    ] {
        let piece = |p: &Value| json!({"index": p[0], "id": p[1], "function": {"name": p[2], "arguments": p[3]}});
        let script = pieces.as_array().unwrap().iter().map(|p| delta(json!({"tool_calls": [piece(p)]})));
        let answer = streamed(script.chain([finish("stop")]).collect()).await.unwrap();
        let [first, second] = &answer.turn.tool_calls[..] else { panic!("{server}: {answer:?}") };
        assert_eq!([&first.arguments, &second.arguments], [&json!({"n": 1}), &json!({"n": 2})], "{server}");
        assert!(first.id != second.id && !first.id.is_empty() && second.name == "f", "{server}");
        assert_eq!(answer.stop_reason, Stop::ToolCalls);
    }
}

#[tokio::test]
async fn a_turn_goes_back_with_its_opaque_fields_but_only_to_the_model_that_wrote_it() {
    let server = Server::start(|seen| {
        let name = &seen.json()["tools"][0]["function"]["name"];
        let call = json!({"index": 0, "id": "x", "function": {"name": name}, "extra_content": {"signature": "s1"}});
        let thought =
            |text, signature| json!([{"type": "reasoning.text", "index": 0, "text": text, "signature": signature}]);
        events(&[
            delta(json!({"reasoning_content": "Let ", "reasoning_details": thought("Let ", "")})),
            delta(json!({"reasoning_content": "me", "reasoning_details": thought("me", "s2"), "tool_calls": [call]})),
            finish("tool_calls"),
        ])
    })
    .await;
    let tool = Tool { name: "files/read.text".into(), description: String::new(), parameters: json!({}) };
    let mut chat = Chat { tools: vec![tool], format: Format::Json, ..hello() };
    let turn = Bench::new(&server.url, json!({})).ask(&chat).await.unwrap().turn;
    assert_eq!(turn.tool_calls, [ToolCall { id: "x".into(), name: "files/read.text".into(), arguments: json!({}) }]);

    let result = ToolResult { call_id: "x".into(), name: "files/read.text".into(), content: vec![], is_error: false };
    chat.messages.extend([Message::Assistant(turn), Message::Tool(result)]);
    let again = Bench::new(&server.url, json!({})).ask(&chat).await.unwrap();
    assert_ne!(again.turn.tool_calls[0].id, "x");
    Bench::new(&server.url, json!({"model": "other"})).ask(&chat).await.unwrap();

    let [same, other] = [1, 2].map(|number| server.seen()[number].json());
    let sent = &same["messages"][1];
    assert_eq!(sent["reasoning_content"], "Let me");
    assert_eq!(
        sent["reasoning_details"],
        json!([{"type": "reasoning.text", "index": 0, "text": "Let me", "signature": "s2"}])
    );
    assert_eq!(sent["tool_calls"][0]["extra_content"], json!({"signature": "s1"}));
    assert_eq!(sent["tool_calls"][0]["function"]["name"], same["tools"][0]["function"]["name"]);
    assert!(same["response_format"].is_null(), "a format would keep the model from calling tools");
    assert!(["Let me", "s1", "s2"].iter().all(|secret| !other["messages"].to_string().contains(secret)), "{other}");
}

#[tokio::test]
async fn a_field_that_the_server_refuses_is_left_out_from_then_on() {
    let server = Server::start(|seen| {
        let refusals = [
            ("temperature", "Unsupported value: 'temperature'"),
            ("max_tokens", "'max_tokens' is not supported. Use 'max_completion_tokens'"),
            ("stream_options", "stream_options: extra field"),
            ("response_format", "This response_format type is unavailable"),
        ];
        match refusals.iter().find(|(field, _)| !seen.json()[field].is_null()) {
            Some((_, words)) => (StatusCode::BAD_REQUEST, *words).into_response(),
            None => says(&seen.json()["max_completion_tokens"].to_string()),
        }
    })
    .await;
    let bench = Bench::new(&server.url, json!({}));
    let chat = Chat { temperature: Some(0.0), max_tokens: Some(9), format: Format::Json, ..hello() };
    for requests in [5, 7] {
        assert_eq!(bench.ask(&chat).await.unwrap().turn.text, "9");
        assert_eq!(server.seen().len(), requests);
    }
}

#[tokio::test]
async fn fallbacks_take_over_from_an_outage_and_not_from_a_mistake() {
    let server = Server::start(|seen| match seen.json()["model"].as_str().unwrap().parse() {
        Ok(status) => (StatusCode::from_u16(status).unwrap(), [("retry-after", status.to_string())]).into_response(),
        Err(_) => says("saved"),
    })
    .await;
    let (_port, closed) = closed_port();
    let ask = async |status: &str, fallbacks: &[&str]| {
        let bench = Bench::new(&server.url, json!({"model": status, "fallbacks": fallbacks}));
        let bench = ["429", "401", "spare"].iter().fold(bench, |bench, name| bench.with(name, &server.url, json!({})));
        bench.with("down", &closed, json!({})).ask(&hello()).await
    };
    assert_eq!(ask("429", &["down", "absent", "401", "spare"]).await.unwrap().model, "spare");
    assert_eq!(ask("400", &["spare"]).await.unwrap_err().fault.kind, FaultKind::Failed);

    let error = ask("503", &["401", "429"]).await.unwrap_err();
    assert_eq!((error.fault.kind, error.retry_after), (FaultKind::Unavailable, Some(Duration::from_secs(429))));
    assert!(["Model `default`", "503", "Model `401`"].iter().all(|part| error.fault.message.contains(part)), "{error}");
}

#[tokio::test]
async fn no_more_calls_are_open_at_once_than_max_concurrency_allows() {
    let open = Arc::new(());
    let server = Server::start(move |_| {
        let (this, others) = (open.clone(), Arc::strong_count(&open) - 2);
        let body = stream::once(async move {
            tokio::time::sleep(Duration::from_millis(20)).await;
            drop(this);
            std::io::Result::Ok(lines(&[delta(json!({"content": others.to_string()})), finish("stop")]))
        });
        ([("content-type", "text/event-stream")], Body::from_stream(body))
    })
    .await;
    let (bench, chat) = (Bench::new(&server.url, json!({"maxConcurrency": 2})), hello());
    let answers = futures::future::try_join_all((0..8).map(|_| bench.ask(&chat))).await.unwrap();
    assert!(answers.iter().all(|answer| ["0", "1"].contains(&&*answer.turn.text)), "{answers:?}");
}
