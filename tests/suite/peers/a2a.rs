use serde_json::{Value, json};

use super::{Peer, Trial};
use crate::support::{Mock, Reach, eventually};

/// A2A 1.0 over JSON-RPC and over REST, and 0.3.
const PATHS: [&str; 3] = ["/rpc", "/rest", "/old"];

fn tell(name: &str, message: &str) -> Value {
    json!({"name": name, "a2a": {"connection": "peer", "message": message}})
}

fn connection(peer: &Peer, path: &str) -> Value {
    json!({"a2a": {"url": format!("{}{path}", peer.url)}})
}

async fn get(peer: &Peer, path: &str) -> Value {
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    client.get(format!("{}{path}", peer.url)).send().await.unwrap().json().await.unwrap()
}

async fn heard(peer: &Peer, expected: &[&str]) {
    eventually("the agent to hear it", async || match get(peer, "/heard").await {
        heard if heard == json!(expected) => Ok(()),
        heard => Err(heard),
    })
    .await;
}

#[tokio::test]
#[ignore = "needs the peers"]
async fn the_sdk_answers_in_every_protocol() {
    let peer = Peer::python("a2a_agent.py").await;
    for path in PATHS {
        let (task, context) = ("{{ nodes.ask.taskId }}", "{{ nodes.ask.contextId }}");
        let nodes = json!([
            {"name": "shout", "input": "hello", "a2a": {"connection": "peer"}},
            tell("direct", "no task"),
            tell("fail", "fail"),
            {"name": "data", "a2a": {"connection": "peer", "message": "data", "data": {"said": "{{ nodes.shout.output }}"}}},
            tell("ask", "ask"),
            {"name": "reply", "a2a": {"connection": "peer", "message": "very", "taskId": task, "contextId": context}},
            {"name": "same", "transform": {"expression": "nodes.ask.taskId == nodes.reply.taskId != nodes.shout.taskId"}},
        ]);
        let nodes = Trial::chain(connection(&peer, path), nodes, &[]).run().await;
        assert_eq!([nodes.output("shout"), nodes.output("direct")], ["HELLO", "AT ONCE"], "{path}");
        nodes.assert_fault("fail", "failed", "failed: out of breath");
        assert_eq!(nodes.output("data"), &json!([{"said": "HELLO"}, {"loud": true}]));
        nodes.assert_fault("ask", "failed", "needs more input: How loud?");
        assert_eq!((nodes.output("reply"), nodes.output("same")), (&json!("VERY"), &json!(true)));
    }
}

#[tokio::test]
#[ignore = "needs the peers"]
async fn a_task_is_cancelled_when_another_node_fails_the_run() {
    let (peer, mut expected) = (Peer::python("a2a_agent.py").await, Vec::new());
    for path in PATHS {
        let mock = Mock::start(Reach::Loopback, json!({"/late": {"hold": true, "status": 400}})).await;
        let nodes = json!([
            {"name": "long", "a2a": {"connection": "peer", "message": "hold", "pollInterval": "1h"}},
            {"name": "other", "http": {"connection": "api", "path": "/late"}},
        ]);
        let trial = Trial::new(connection(&peer, path), json!({"nodes": nodes}), &mock.resources());
        let mut process = trial.spawn();
        expected.push("hold");
        heard(&peer, &expected).await;
        mock.release();
        assert_eq!(process.output().await.code, Some(1));
        expected.push("cancel");
        heard(&peer, &expected).await;
    }
}
