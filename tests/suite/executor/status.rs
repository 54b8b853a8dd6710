//! Status is a bounded view, and the journal has the rest.

use serde_json::{Value, json};
use weir::api::{NodePhase, RunPhase};
use weir::executor::{fill, history};

use super::rig::{Rig, node, output};
use crate::support::resource;

#[tokio::test]
async fn status_stays_under_256_kib_and_the_journal_restores_all_of_it() {
    let rig = Rig::new(json!({})).await;
    let name = |i: usize| format!("{i:0>63}");
    let nodes = (0..1_000).map(|i| json!({"name": name(i), "template": {"text": "{{ input }}"}}));
    let edges = (1..1_000).map(|i| json!({"from": name(i - 1), "to": name(i)}));
    rig.apply(resource("Flow", "long", json!({"nodes": nodes.collect::<Value>(), "edges": edges.collect::<Value>()})));
    rig.flow(
        "main",
        "nodes: [{name: a, flow: {name: long}}, {name: b, flow: {name: long}}]\nedges: [{from: a, to: b}]",
    );
    let input = json!("<é>".repeat(100_000));
    let mut run = rig.run("run", json!({"input": input}));
    rig.resume(&mut run).await;

    for status in rig.published.lock().iter() {
        assert!(serde_json::to_string(status).unwrap().replace(['<', '>'], "\\u003c").len() < 256 << 10);
    }
    let (mut status, journal) = (run.status.clone().unwrap(), rig.journal(&run).await);
    assert!(status.truncated && status.omitted > 0 && node(&status, "b").phase == NodePhase::Succeeded);
    assert!(
        journal.iter().map(|entry| entry.len()).sum::<usize>() < 3 << 20,
        "a value that is passed on is written once"
    );
    fill(&mut status, &journal).unwrap();
    assert_eq!(
        (output(&status), status.truncated, status.nodes.len(), status.edges.len()),
        (&input, false, 2_002, 1_999)
    );
    assert_eq!(node(&status, &format!("b/{}", name(500))).output.as_deref(), Some(&input));
}

#[tokio::test]
async fn status_shows_a_run_while_it_goes() {
    let rig = Rig::new(json!({"/x": [{}, {"delay": 1}]})).await;
    rig.flow(
        "main",
        "nodes: [{name: each, forEach: {node: x, concurrency: 1}}, {name: x, http: {connection: api, path: /x}}]",
    );
    rig.finish("run", json!({"input": [1, 2]})).await;
    let published = rig.published.lock();
    let during = published.iter().rfind(|status| status.phase == RunPhase::Running).unwrap();
    let progress = node(during, "each").progress.unwrap();
    assert_eq!((progress.total, progress.succeeded, node(during, "x").phase), (2, 1, NodePhase::Running));
}

#[tokio::test]
async fn input_past_a_limit_fails_its_node_and_names_the_limit() {
    let rig = Rig::new(json!({})).await;
    rig.flow("main", "nodes: [{name: each, forEach: {node: one}}, {name: one, end: {}}]");
    let status = rig.finish("run", json!({"input": vec![0; 100_001]})).await;
    assert_eq!(status.message, "node `each` failed: there are 100001 items, and the limit is 100000");

    let edges = "edges: [{from: a, to: both}, {from: b, to: both}]";
    rig.flow(
        "main",
        &format!("nodes: [{{name: a, end: {{}}}}, {{name: b, end: {{}}}}, {{name: both, parallel: {{}}}}]\n{edges}"),
    );
    let status = rig.finish("large", json!({"input": "x".repeat(33 << 20)})).await;
    assert_eq!(status.message, "node `both` failed: the output is larger than the limit of 64 MiB");
}

#[tokio::test]
async fn the_history_tells_each_try() {
    let rig = Rig::new(json!({"/x": [{"status": 503}, {}]})).await;
    rig.flow("main", "nodes: [{name: x, retry: {backoff: 1ms}, http: {connection: api, method: GET, path: /x}}]");
    let mut run = rig.run("run", json!({}));
    rig.resume(&mut run).await;
    let lines = history(&rig.journal(&run).await).unwrap();
    let words: Vec<_> =
        lines.iter().map(|line| format!("{} {}", line.path, line.text.split(' ').next().unwrap())).collect();
    assert_eq!(words, [" began", "x started", "x ->", "x <-", "x ->", "x <-", "x ended", " Succeeded"]);
}
