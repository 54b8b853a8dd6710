use serde_json::{Value, json};

use super::{Nodes, Peer, Trial, node};
use crate::support::{Mock, Process, Reach};

/// The paths of the Python server, each with the revision that is agreed there.
const PYTHON: [(&str, &str); 3] = [("/mcp", "2026-07-28"), ("/old/mcp", "2025-11-25"), ("/sse", "2025-11-25")];

fn call(name: &str, tool: &str, arguments: Value) -> Value {
    json!({"name": name, "mcp": {"connection": "peer", "tool": tool, "arguments": arguments}})
}

fn connection(peer: &Peer, path: &str) -> Value {
    json!({"mcp": {"url": format!("{}{path}", peer.url)}})
}

#[tokio::test]
#[ignore = "needs the peers"]
async fn the_python_sdk_answers_on_every_transport() {
    let (peer, model) =
        (Peer::python("mcp_server.py").await, Mock::start(Reach::Loopback, json!({"model": "Up"})).await);
    for (path, revision) in PYTHON {
        let mut hang = call("hang", "hang", json!({}));
        hang["timeout"] = "300ms".into();
        let nodes = json!([
            {"name": "revision", "input": "unused", "mcp": {"connection": "peer", "tool": "revision"}},
            {"name": "add", "input": r#"{"a": 2, "b": 3}"#, "mcp": {"connection": "peer", "tool": "add"}},
            {"name": "words", "template": {"text": "{{ nodes.add.text }}"}},
            call("wrong", "add", json!({"a": "two", "b": 3})),
            call("typo", "gret", json!({})),
            call("refuse", "refuse", json!({})),
            hang,
            call("greet", "greet", json!({"city": "Łódź {{ nodes.add.output.total }}"})),
            call("chart", "chart", json!({})),
            {"name": "look", "llm": {"prompt": "{{ input.text }}", "images": ["{{ input.images }}"]}},
        ]);
        let nodes = Trial::chain(connection(&peer, path), nodes, &model.resources()).run().await;
        assert_eq!(nodes.output("revision"), revision);
        assert_eq!(nodes.output("add"), &json!({"total": 5}));
        assert_eq!(nodes.output("words"), r#"{"total":5}"#);
        nodes.assert_fault("wrong", "failed", "do not fit its schema: at /a");
        nodes.assert_fault("typo", "failed", "did you mean `greet`?");
        nodes.assert_fault("refuse", "failed", "the till is closed");
        nodes.assert_fault("hang", "timeout", "300ms");
        assert_eq!(nodes.output("greet"), "Hello, Łódź 5");
        assert_eq!(nodes.output("look"), "Up");
        assert!(model.bodies("model").last().unwrap().to_string().contains("data:image/png;base64,iVBORw0KGgo="));
    }
}

/// Starts a Run that makes `before`, stands still until the mock is released, and makes `after` with no retry.
async fn interrupted(connection: Value, mut before: Vec<Value>, mut after: Value) -> (Trial, Mock, Process) {
    let mock = Mock::start(Reach::Loopback, json!({"/hold": {"hold": true}})).await;
    after["retry"] = json!({"attempts": 1});
    before.extend([json!({"name": "hold", "http": {"connection": "api", "path": "/hold"}}), after]);
    let trial = Trial::chain(connection, before.into(), &mock.resources());
    let process = trial.spawn();
    mock.called("/hold", 1).await;
    (trial, mock, process)
}

#[tokio::test]
#[ignore = "needs the peers"]
async fn calls_go_on_after_the_python_server_restarts() {
    let mut peer = Peer::python("mcp_server.py").await;
    let (add, mut runs) = (|name| call(name, "add", json!({"a": 1, "b": 1})), Vec::new());
    for (path, _) in PYTHON {
        runs.push(interrupted(connection(&peer, path), vec![add("before")], add("after")).await);
    }
    peer.restart().await;
    for (_trial, mock, process) in runs {
        mock.release();
        let nodes = Nodes::of(process).await;
        assert_eq!([nodes.output("before"), nodes.output("after")], [&json!({"total": 2}); 2]);
    }
}

async fn everything_answers_in_one_session_and_after_a_restart(transport: &'static str, path: &str) {
    let mut peer = Peer::start(move |port| node("server-everything").args([transport]).env("PORT", port)).await;
    // It switches something on and off for one session, and says which.
    let toggle = |name| call(name, "toggle-simulated-logging", json!({}));
    let before = vec![
        toggle("on"),
        call("echo", "echo", json!({"message": "hi"})),
        call("weather", "get-structured-content", json!({"location": "Chicago"})),
        call("image", "get-tiny-image", json!({})),
        call("links", "get-resource-links", json!({"count": 2})),
        call("progress", "trigger-long-running-operation", json!({"duration": 0.1, "steps": 2})),
        toggle("off"),
        toggle("on again"),
    ];
    let (_trial, mock, process) = interrupted(connection(&peer, path), before, toggle("anew")).await;
    peer.restart().await;
    mock.release();

    let nodes = Nodes::of(process).await;
    assert_eq!(nodes.output("echo"), "Echo: hi");
    assert!(nodes.output("weather")["temperature"].is_number());
    assert_eq!(nodes.output("image")["images"][0]["mediaType"], "image/png");
    assert!(nodes.output("links")["files"][1]["url"].is_string());
    assert!(nodes.output("progress").as_str().unwrap().contains("completed"));
    let switched = ["on", "off", "on again", "anew"].map(|name| &nodes.output(name).as_str().unwrap()[..7]);
    assert_eq!(switched, ["Started", "Stopped", "Started", "Started"]);
}

#[tokio::test]
#[ignore = "needs the peers"]
async fn server_everything_answers_over_streamable_http() {
    everything_answers_in_one_session_and_after_a_restart("streamableHttp", "/mcp").await;
}

#[tokio::test]
#[ignore = "needs the peers"]
async fn server_everything_answers_over_sse() {
    everything_answers_in_one_session_and_after_a_restart("sse", "/sse").await;
}
