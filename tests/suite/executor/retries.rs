//! `retryOf`: what is kept, and what is done again.

use serde_json::{Value, json};
use weir::api::{RunPhase, RunStatus};

use super::rig::{Rig, node, output};

const CHAIN: &str = r#"
nodes:
  - {name: a, outputKey: first, http: {connection: api, path: /a}}
  - {name: b, http: {connection: api, path: /b}}
  - {name: side, http: {connection: api, path: /side}}
  - {name: c, template: {text: "{{ run.input }} {{ state.first }} {{ input }}"}}
edges: [{from: a, to: b}, {from: b, to: c}, {from: side, to: a}]
"#;

async fn retry(rig: &Rig, name: &str, of: Value) -> RunStatus {
    rig.finish(name, json!({"retryOf": of})).await
}

fn calls<const N: usize>(rig: &Rig, paths: [&str; N]) -> [usize; N] {
    paths.map(|path| rig.mock.calls(path))
}

#[tokio::test]
async fn a_retry_keeps_finished_work_and_from_forgets_what_follows() {
    let b = json!([{"status": 400}, {"status": 400}, {"text": "B"}]);
    let rig = Rig::new(json!({"/a": [{"text": "A1"}, {"text": "A2"}], "/b": b, "/side": {}})).await;
    rig.flow("main", CHAIN);
    assert_eq!(rig.finish("one", json!({"input": "in"})).await.phase, RunPhase::Failed);
    assert_eq!(retry(&rig, "two", json!({"run": "one"})).await.phase, RunPhase::Failed);
    assert_eq!(output(&retry(&rig, "three", json!({"run": "two"})).await), "in A1 B");
    assert_eq!(calls(&rig, ["/side", "/a", "/b"]), [1, 1, 3]);

    assert_eq!(output(&retry(&rig, "four", json!({"run": "three", "from": "a"})).await), "in A2 B");
    assert_eq!(calls(&rig, ["/side", "/a", "/b"]), [1, 2, 4]);
    let mistyped = retry(&rig, "five", json!({"run": "four", "from": "sied"})).await;
    assert!(mistyped.message.ends_with("did you mean `side`?"), "{}", mistyped.message);
}

#[tokio::test]
async fn a_retry_runs_the_pinned_flow_unless_it_asks_for_the_latest() {
    let rig =
        Rig::new(json!({"/a": {"text": "A"}, "/b": {"status": 400}, "/mended": {"text": "M"}, "/side": {}})).await;
    rig.flow("main", CHAIN);
    rig.finish("one", json!({"input": "in"})).await;
    rig.flow("main", &CHAIN.replace("path: /b", "path: /mended"));
    assert_eq!(retry(&rig, "two", json!({"run": "one"})).await.phase, RunPhase::Failed);
    assert_eq!(output(&retry(&rig, "three", json!({"run": "one", "flow": "latest"})).await), "in A M");
    assert_eq!(rig.mock.calls("/a"), 1);
}

#[tokio::test]
async fn a_retry_repeats_only_the_items_that_failed_or_changed() {
    let rig =
        Rig::new(json!({"/pay/x": {"text": "X"}, "/pay/w": {"text": "W"}, "/pay/z": [{"status": 400}, {"text": "Z"}]}))
            .await;
    rig.flow("order", "nodes: [{name: pay, http: {connection: api, path: '/pay/{{ input }}'}}]");
    let main =
        "nodes: [{name: each, forEach: {items: [x, z], node: one, concurrency: 1}}, {name: one, flow: {name: order}}]";
    rig.flow("main", main);
    assert_eq!(rig.finish("one", json!({})).await.failure.unwrap().path, "each/1/one/pay");
    assert_eq!(output(&retry(&rig, "two", json!({"run": "one"})).await), &json!(["X", "Z"]));
    assert_eq!(calls(&rig, ["/pay/x", "/pay/z"]), [1, 2]);

    rig.flow("main", &main.replace("[x, z]", "[w, z]"));
    assert_eq!(output(&retry(&rig, "three", json!({"run": "one", "flow": "latest"})).await), &json!(["W", "Z"]));
}

#[tokio::test]
async fn a_retry_can_assume_the_result_of_an_interrupted_call() {
    for caught in [false, true] {
        let rig = Rig::new(json!({"/a": {"text": "A"}, "/b": {"crash": true}, "/side": {}})).await;
        let catch = "edges: [{from: b, outcome: interrupted, to: c}, ";
        rig.flow("main", &CHAIN.replace("edges: [", if caught { catch } else { "edges: [" }));
        let mut run = rig.run("one", json!({"input": "in"}));
        rig.crash_at(&mut run, "/b", 1).await;
        assert_eq!(node(&rig.resume(&mut run).await, "b").outcome.as_deref(), Some("interrupted"));

        assert_eq!(output(&retry(&rig, "two", json!({"run": "one", "assume": {"b": "paid"}})).await), "in A paid");
        assert_eq!(calls(&rig, ["/a", "/b"]), [1, 1]);
        let wrong = retry(&rig, "three", json!({"run": "one", "assume": {"a": 1}})).await;
        assert!(wrong.message.ends_with("did not succeed: `b`"), "{}", wrong.message);
    }
}

#[tokio::test]
async fn a_retry_keeps_the_turns_of_a_loop_and_a_fault_that_was_caught() {
    let rig = Rig::new(json!({"/turn": [{}, {}, {"status": 400}, {}], "/missing": {"status": 404}})).await;
    rig.flow(
        "main",
        r#"
nodes:
  - {name: try, onError: skip, http: {connection: api, path: /missing}}
  - {name: more, while: {condition: "nodes.more.iteration < 4"}}
  - {name: turn, http: {connection: api, path: /turn, body: {turn: "{{ nodes.more.iteration }}"}}}
edges: [{from: try, to: more}, {from: more, outcome: continue, to: turn}, {from: turn, to: more}]"#,
    );
    assert_eq!(rig.finish("one", json!({})).await.failure.unwrap().path, "turn#3");
    assert_eq!(retry(&rig, "two", json!({"run": "one"})).await.phase, RunPhase::Succeeded);
    assert_eq!(rig.mock.bodies("/turn"), [1, 2, 3, 3, 4].map(|turn| json!({"turn": turn})));
    assert_eq!(rig.mock.calls("/missing"), 1);
}

#[tokio::test]
async fn a_retry_can_assume_a_node_that_never_ended() {
    let rig = Rig::new(json!({})).await;
    rig.flow("main", "nodes: [{name: rest, wait: {for: 1h}}]");
    let mut run = rig.run("one", json!({}));
    rig.resume(&mut run).await;
    run.spec.cancel = true;
    assert_eq!(rig.resume(&mut run).await.phase, RunPhase::Cancelled);
    assert_eq!(output(&retry(&rig, "two", json!({"run": "one", "assume": {"rest": "early"}})).await), "early");
}
