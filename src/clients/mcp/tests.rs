use std::convert::Infallible;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::Json;
use axum::body::Body;
use axum::response::{IntoResponse, Response};
use futures::channel::mpsc;
use futures::future::join_all;
use futures::{StreamExt, stream};
use http::{Method, StatusCode};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{Server, Tool};
use crate::api::{FaultKind, Kind};
use crate::clients::testing::{self, Objects, Seen, closed_port};
use crate::clients::{Again, CallError, Clients};

const KEY: &str = "canary-7f3a9c1e5b";

async fn open(clients: &Clients, mut objects: Objects, mcp: Value) -> Server {
    objects.add(Kind::Connection, "tools", json!({"mcp": mcp}));
    Server::named(clients, &objects, "tools", None).await.unwrap()
}

async fn plain(mcp: Value) -> Server {
    open(&Clients::new(), Objects::default(), mcp).await
}

async fn call(server: &Server) -> Result<Value, CallError> {
    let tool = Tool { name: "t".into(), description: String::new(), input_schema: json!({}).into(), repeatable: false };
    Ok(Value::clone(&server.call(&tool, &json!({})).await?.value))
}

fn answer(seen: &Seen, result: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": seen.json()["id"], "result": result})
}

fn ok(seen: &Seen, result: Value) -> Response {
    Json(answer(seen, result)).into_response()
}

fn text(text: &str) -> Value {
    json!({"content": [{"type": "text", "text": text}]})
}

fn events(body: impl Into<Body>) -> Response {
    ([("content-type", "text/event-stream")], body.into()).into_response()
}

fn silence() -> Response {
    events(Body::from_stream(stream::pending::<Result<String, Infallible>>()))
}

fn methods(peer: &testing::Server) -> Vec<String> {
    let posts = peer.seen().into_iter().filter(|seen| seen.method == Method::POST);
    posts.map(|seen| seen.json()["method"].as_str().unwrap_or("answer").into()).collect()
}

fn count(peer: &testing::Server, method: &str) -> usize {
    methods(peer).iter().filter(|seen| *seen == method).count()
}

/// A server of revision 2025-03-26 that numbers its sessions from 1, and leaves all about tools to `tools`.
async fn stateful(tools: impl Fn(&Seen) -> Response + Send + Sync + 'static) -> testing::Server {
    let sessions = AtomicUsize::new(1);
    testing::Server::start(move |seen| match (seen.method == Method::POST).then(|| seen.json()["method"].take()) {
        Some(method) if method == "server/discover" => StatusCode::BAD_REQUEST.into_response(),
        Some(method) if method == "initialize" => {
            let id = sessions.fetch_add(1, Ordering::Relaxed).to_string();
            ([("mcp-session-id", id)], ok(seen, json!({"protocolVersion": "2025-03-26"}))).into_response()
        }
        Some(method) if !method.to_string().contains("tools/") => StatusCode::ACCEPTED.into_response(),
        _ => tools(seen),
    })
    .await
}

async fn listed(page: impl Fn(&str) -> Value + Send + Sync + 'static) -> Result<Value, CallError> {
    let peer = stateful(move |seen| ok(seen, page(seen.json()["params"]["cursor"].as_str().unwrap_or("0")))).await;
    let listing = plain(json!({"url": peer.url})).await.tools(None).await?;
    Ok(json!([listing.tools.iter().map(|tool| &tool.name).collect::<Vec<_>>(), listing.warnings.len()]))
}

#[tokio::test]
async fn every_page_of_tools_is_read_even_past_an_empty_one() {
    let pages = |cursor: &str| match cursor {
        "0" => json!({"tools": [{"name": "a"}, {"nameless": true}], "nextCursor": "1"}),
        "1" => json!({"tools": [], "nextCursor": "2"}),
        _ => json!({"tools": [{"name": "a"}, {"name": "b"}], "nextCursor": ""}),
    };
    assert_eq!(listed(pages).await.unwrap(), json!([["a", "b"], 0]));
}

#[tokio::test]
async fn a_cursor_that_comes_round_again_ends_the_list_with_a_warning() {
    let pages =
        |cursor: &str| json!({"tools": [{"name": cursor}], "nextCursor": if cursor == "1" { "2" } else { "1" }});
    assert_eq!(listed(pages).await.unwrap(), json!([["0", "1", "2"], 1]));
}

#[tokio::test]
async fn a_list_that_never_ends_is_refused() {
    let pages = |cursor: &str| json!({"tools": [], "nextCursor": (cursor.parse::<u32>().unwrap() + 1).to_string()});
    assert!(listed(pages).await.unwrap_err().fault.message.contains("1000 pages"));
}

#[tokio::test]
async fn the_allowlist_hides_tools_and_denies_their_calls() {
    let peer = stateful(|seen| ok(seen, json!({"tools": [{"name": "t"}, {"name": "u"}]}))).await;
    let server = plain(json!({"url": peer.url, "allow": ["u"]})).await;
    assert_eq!(call(&server).await.unwrap_err().fault.kind, FaultKind::Denied);
    assert!(peer.seen().is_empty());
    assert_eq!(server.tools(None).await.unwrap().tools.iter().map(|tool| &tool.name).collect::<Vec<_>>(), ["u"]);
    assert!(plain(json!({"url": peer.url, "allow": []})).await.tools(None).await.unwrap().tools.is_empty());
}

#[tokio::test]
async fn a_list_is_kept_unless_it_lacks_the_wanted_tool_or_may_not_be() {
    for (life, lists) in [(300_000, 2), (0, 3)] {
        let peer = stateful(move |seen| ok(seen, json!({"tools": [{"name": "t"}], "ttlMs": life}))).await;
        let server = plain(json!({"url": peer.url})).await;
        for wanted in ["t", "t", "new"] {
            server.tools(Some(wanted)).await.unwrap();
        }
        assert_eq!(count(&peer, "tools/list"), lists);
    }
}

#[tokio::test]
async fn calls_share_a_session_only_if_they_share_credentials() {
    let (peer, clients) = (stateful(|seen| ok(seen, text(seen.header("mcp-session-id")))).await, Clients::new());
    let session_of = async |user: &str| {
        let mcp = json!({"url": peer.url, "headers": [{"name": "x-user", "value": user}]});
        call(&open(&clients, Objects::default(), mcp).await).await.unwrap()
    };
    assert_eq!(join_all((0..20).map(|_| session_of("ann"))).await, vec!["1"; 20]);
    assert_eq!(session_of("bob").await, "2");
    assert_eq!(peer.seen().last().unwrap().header("mcp-protocol-version"), "2025-03-26");
}

#[tokio::test]
async fn a_call_that_a_lost_session_turns_away_is_sent_once_more() {
    for status in [StatusCode::NOT_FOUND, StatusCode::BAD_REQUEST] {
        let calls = AtomicUsize::new(0);
        let peer = stateful(move |seen| match calls.fetch_add(1, Ordering::Relaxed) {
            0 | 2 => ok(seen, text(seen.header("mcp-session-id"))),
            _ => status.into_response(),
        })
        .await;
        let server = plain(json!({"url": peer.url})).await;
        assert_eq!([call(&server).await.unwrap(), call(&server).await.unwrap()], ["1", "2"]);
        assert_eq!(call(&server).await.unwrap_err().again, Again::Never);
        assert_eq!(count(&peer, "tools/call"), 5);
    }
}

#[tokio::test]
async fn a_failure_says_whether_the_tool_may_have_run() {
    let verdict = async |url: &str| {
        let error = call(&plain(json!({"url": url})).await).await.unwrap_err();
        (error.fault.kind, error.again)
    };
    let (_socket, closed) = closed_port();
    let down = testing::Server::start(|_| StatusCode::SERVICE_UNAVAILABLE).await;
    let broken = stateful(|_| StatusCode::BAD_GATEWAY.into_response()).await;
    let cut = stateful(|_| events("id: 1\ndata: {\"jsonrpc\":")).await;
    let unresumable = stateful(|seen| match seen.method {
        Method::POST => events("id: 1\nretry: 1\ndata:\n\n"),
        _ => StatusCode::NOT_FOUND.into_response(),
    })
    .await;
    assert_eq!(verdict(&closed).await, (FaultKind::Unavailable, Again::Always));
    assert_eq!(verdict(&down.url).await, (FaultKind::Unavailable, Again::Always));
    for peer in [broken, cut, unresumable] {
        assert_eq!(verdict(&peer.url).await, (FaultKind::Unavailable, Again::IfRepeatable));
        assert_eq!(count(&peer, "tools/call"), 1);
    }
}

#[tokio::test]
async fn a_call_that_times_out_is_cancelled() {
    let peer = stateful(|_| silence()).await;
    let server = plain(json!({"url": peer.url, "timeout": "50ms"})).await;
    // On a busy machine the time may be up before the call is sent.
    for _ in 0..1_000 {
        let fault = call(&server).await.unwrap_err().fault;
        assert!(fault.kind == FaultKind::Timeout && fault.message.contains("timeout of 50ms"), "{fault}");
        let seen: Vec<_> = peer.seen().iter().map(Seen::json).collect();
        let is_cancelled = |call: &Value| seen.iter().any(|notice| notice["params"]["requestId"] == call["id"]);
        if seen.iter().filter(|seen| seen["method"] == "tools/call").any(is_cancelled) {
            return;
        }
    }
    panic!("no call was cancelled");
}

#[tokio::test]
async fn a_servers_own_requests_are_answered_and_not_taken_for_the_result() {
    let peer = stateful(|seen| {
        let asks = |method| json!({"jsonrpc": "2.0", "id": seen.json()["id"], "method": method});
        events(format!("data: {}\n\ndata: [{}, {}]", asks("ping"), asks("roots/list"), answer(seen, text("done"))))
    })
    .await;
    assert_eq!(call(&plain(json!({"url": peer.url})).await).await.unwrap(), "done");
    let answers: Vec<_> = peer.seen().iter().map(Seen::json).filter(|seen| seen.get("method").is_none()).collect();
    assert_eq!([&answers[0]["result"], &answers[1]["error"]["code"]], [&json!({}), &json!(-32601)]);
}

#[tokio::test]
async fn a_secret_that_the_server_echoes_is_masked() {
    let results: [fn(&str) -> Value; 3] = [
        |key| json!({"result": {"structuredContent": {"key": key}}}),
        |key| json!({"result": {"isError": true, "content": [{"type": "text", "text": key}]}}),
        |key| json!({"error": {"code": 1, "message": key, "data": key}}),
    ];
    for result in results {
        let peer =
            stateful(move |seen| Json(result(&format!("key is {}", seen.header("authorization")))).into_response())
                .await;
        let mut objects = Objects::default();
        let mcp = json!({"url": peer.url, "bearerTokenFrom": objects.secret(KEY)});
        let shown = format!("{:?}", call(&open(&Clients::new(), objects, mcp).await).await);
        assert!(shown.contains("key is") && !shown.contains(KEY), "{shown}");
    }
}

#[tokio::test]
async fn a_revision_that_is_not_spoken_is_named() {
    let peer = testing::Server::start(|seen| ok(seen, json!({"protocolVersion": "2023-01-01"}))).await;
    assert!(call(&plain(json!({"url": peer.url})).await).await.unwrap_err().fault.message.contains("2023-01-01"));
}

#[tokio::test]
async fn a_call_that_is_sent_back_for_ever_ends() {
    let peer = stateful(|seen| {
        let question = json!({"q": {"method": "elicitation/create"}});
        ok(seen, json!({"resultType": "input_required", "inputRequests": question}))
    })
    .await;
    assert!(call(&plain(json!({"url": peer.url})).await).await.unwrap_err().fault.message.contains("10 rounds"));
    assert_eq!(peer.seen().last().unwrap().json()["params"]["inputResponses"], json!({"q": {"action": "decline"}}));
}

/// A server of revision 2024-11-05 whose stream names `endpoint`.
async fn old(endpoint: String) -> testing::Server {
    let stream = Mutex::new(None);
    testing::Server::start(move |seen| {
        if seen.method == Method::GET {
            let (sender, receiver) = mpsc::unbounded();
            sender.unbounded_send(format!("event: endpoint\ndata: {endpoint}\n\n")).unwrap();
            *stream.lock() = Some(sender);
            return events(Body::from_stream(receiver.map(Ok::<_, Infallible>)));
        } else if seen.uri.path() == "/sse" {
            return StatusCode::METHOD_NOT_ALLOWED.into_response();
        }
        let is_first = seen.json()["method"] == "initialize";
        let answer = answer(seen, if is_first { json!({"protocolVersion": "2024-11-05"}) } else { text("done") });
        let event = format!("data: {answer}\n\n");
        stream.lock().as_ref().unwrap().unbounded_send(event).unwrap();
        StatusCode::ACCEPTED.into_response()
    })
    .await
}

#[tokio::test]
async fn one_old_stream_carries_many_calls_at_once() {
    let peer = old("/messages?session=1".into()).await;
    let server = plain(json!({"url": format!("{}/sse", peer.url)})).await;
    assert!(join_all((0..20).map(|_| call(&server))).await.into_iter().all(|result| result.unwrap() == "done"));
    assert_eq!(peer.seen().iter().filter(|seen| seen.method == Method::GET).count(), 1);
    assert_eq!(peer.seen().last().unwrap().uri, "/messages?session=1");
}

#[tokio::test]
async fn an_old_stream_cannot_send_credentials_to_another_origin() {
    let other = testing::Server::start(|_| StatusCode::ACCEPTED).await;
    let peer = old(format!("{}/messages", other.url)).await;
    let server = plain(json!({"url": format!("{}/sse", peer.url), "transport": "sse"})).await;
    assert_eq!(call(&server).await.unwrap_err().fault.kind, FaultKind::Denied);
    assert_eq!((peer.seen().len(), other.seen().len()), (1, 0));
}
