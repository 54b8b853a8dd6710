use axum::Json;
use axum::response::IntoResponse;
use http::{Method, StatusCode};
use serde_json::{Value, json};

use super::{Agent, Message, State, Task, task};
use crate::api::{FaultKind, Kind};
use crate::clients::testing::{Objects, Server};
use crate::clients::{Again, CallError, Clients, Mask, Reply};

async fn open(url: String) -> Agent {
    let mut objects = Objects::default();
    objects.add(Kind::Connection, "remote", json!({"a2a": {"url": url}}));
    Agent::named(&Clients::new(), &objects, "remote").await.unwrap()
}

async fn send(agent: &Agent) -> Result<Reply, CallError> {
    agent.send(&Message { id: "m1".into(), text: "hi".into(), data: None, context_id: None, task_id: None }).await
}

/// An agent that has `card` at `path`, and answers any message.
async fn serve(path: &'static str, card: Value) -> Server {
    Server::start(move |seen| match seen.method {
        Method::POST => Json(json!({"result": {"parts": []}, "message": {"parts": []}})).into_response(),
        _ if seen.uri.path() == path => Json(card.clone()).into_response(),
        _ => StatusCode::NOT_FOUND.into_response(),
    })
    .await
}

fn offer(url: &str, binding: &str, version: &str) -> Value {
    json!({"url": url, "protocolBinding": binding, "protocolVersion": version})
}

#[tokio::test]
async fn the_card_is_found_wherever_agents_keep_it_and_is_read_once() {
    for (url, path) in [
        ("/a", "/a/.well-known/agent-card.json"),
        ("/a/", "/a/.well-known/agent.json"),
        ("/a", "/.well-known/agent-card.json"),
        ("/cards/a.json", "/cards/a.json"),
    ] {
        let server = serve(path, json!({"url": "/a/rpc"})).await;
        let agent = open(format!("{}{url}", server.url)).await;
        send(&agent).await.unwrap();
        send(&agent).await.unwrap();
        let paths: Vec<_> = server.seen().iter().map(|seen| seen.uri.to_string()).collect();
        assert_eq!(paths[paths.len() - 3..], [path, "/a/rpc", "/a/rpc"]);
        assert_eq!(server.seen().last().unwrap().json()["method"], "message/send");
    }
}

#[tokio::test]
async fn the_hosts_card_of_another_agent_is_not_used() {
    let server = serve("/.well-known/agent-card.json", json!({"url": "/b"})).await;
    assert!(send(&open(format!("{}/a", server.url)).await).await.unwrap_err().fault.message.contains("404"));
}

#[tokio::test]
async fn the_first_interface_of_the_newest_version_is_used() {
    let mut rest = offer("/rest", "HTTP+JSON", "1.0");
    rest["tenant"] = "a/b".into();
    let offers =
        [offer("/grpc", "GRPC", "1.0"), offer("/old", "JSONRPC", "0.3"), rest, offer("/rpc", "JSONRPC", "1.0")];
    let server = serve("/card.json", json!({"supportedInterfaces": offers})).await;
    send(&open(format!("{}/card.json", server.url)).await).await.unwrap();
    let sent = server.seen().pop().unwrap();
    assert_eq!((sent.uri.path(), sent.header("a2a-version")), ("/rest/a%2Fb/message:send", "1.0"));
}

#[tokio::test]
async fn a_card_cannot_send_credentials_to_another_origin() {
    let other = Server::start(|_| "reached").await;
    let server = serve("/card.json", json!({"url": other.url})).await;
    let fault = send(&open(format!("{}/card.json", server.url)).await).await.unwrap_err().fault;
    assert!(fault.kind == FaultKind::Denied && fault.message.contains("`protocol`"), "{fault}");
    assert!(other.seen().is_empty());
}

#[tokio::test]
async fn a_message_is_safe_to_send_again_if_only_the_card_failed() {
    let server = Server::start(|_| StatusCode::BAD_GATEWAY).await;
    assert_eq!(send(&open(server.url.clone()).await).await.unwrap_err().again, Again::Always);
}

#[test]
fn the_answer_is_the_artifacts_or_else_what_the_agent_said_last() {
    let says = |role, text| json!({"role": role, "parts": [{"text": text}]});
    let image = json!({"mediaType": "image/png", "data": "AA=="});
    for (mut task, answer) in [
        (
            json!({"artifacts": [{"parts": [{"text": "Hel"}, {"text": "lo"}]}, {"parts": [{"text": "you"}]}]}),
            json!("Hello\nyou"),
        ),
        (json!({"artifacts": [{"parts": [{"data": {"n": 1}}]}]}), json!({"n": 1})),
        (json!({"artifacts": [{"parts": [{"text": "a"}, {"data": 1}]}]}), json!({"text": "a", "data": 1})),
        (
            json!({"artifacts": [{"parts": [{"raw": "AA==", "mediaType": "image/png"}]}]}),
            json!({"text": "", "images": [image]}),
        ),
        (json!({"artifacts": [{"parts": [{"file": {"uri": "u"}}]}]}), json!({"text": "", "files": [{"url": "u"}]})),
        (json!({"status": {"message": says("agent", "a")}, "history": [says("agent", "b")]}), json!("a")),
        (json!({"history": [says("agent", "a"), says("ROLE_AGENT", "b"), says("user", "c")]}), json!("b")),
    ] {
        task["id"] = "t".into();
        task["status"]["state"] = "completed".into();
        let reply = task::reply(&task, &Mask::default()).unwrap();
        assert_eq!((&*reply.value, Task::of(&reply).state), (&answer, State::Completed));
    }
}

#[test]
fn what_is_neither_a_task_nor_a_message_is_refused() {
    for result in [json!(null), json!("ok"), json!({"task": {"status": {}}}), json!({"message": "no"})] {
        assert!(task::reply(&result, &Mask::default()).is_err(), "{result}");
    }
}
