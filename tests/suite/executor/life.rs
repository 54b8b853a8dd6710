//! Failing, cancelling, timing out, draining and parking.

use std::sync::atomic::Ordering;
use std::time::Duration;

use serde_json::json;
use weir::api::{NodePhase, RunPhase, Time};
use weir::executor::Signals;

use super::rig::{Rig, node, output};

const TWO_PAYMENTS: &str = "
nodes: [{name: a, http: {connection: api, path: /a}}, {name: b, http: {connection: api, path: /b}}]
edges: [{from: a, to: b}]";

#[tokio::test]
async fn pure_nodes_cost_no_write_of_their_own() {
    let rig = Rig::new(json!({"/x": {}})).await;
    let call = |i| json!({"name": format!("n{i}"), "http": {"connection": "api", "path": "/x"}});
    let pure = |i| json!({"name": format!("n{i}"), "template": {"text": "{{ input }}"}});
    let nodes: Vec<_> = (0..20).map(|i| if i % 2 == 0 { call(i) } else { pure(i) }).collect();
    let edges: Vec<_> = (1..20).map(|i| json!({"from": format!("n{}", i - 1), "to": format!("n{i}")})).collect();
    rig.finish("run", json!({"flow": {"nodes": nodes, "edges": edges}})).await;
    assert_eq!((rig.mock.calls("/x"), rig.store.appends.load(Ordering::Relaxed)), (10, 11));
}

#[tokio::test]
async fn after_a_failure_effects_in_flight_finish_and_nothing_new_starts() {
    let rig =
        Rig::new(json!({"/slow": {"delay": 0.3, "text": "paid"}, "/bad": {"status": 400, "delay": 0.1}, "/next": {}}))
            .await;
    rig.flow(
        "main",
        "
nodes:
  - {name: slow, http: {connection: api, path: /slow}}
  - {name: next, http: {connection: api, path: /next}}
  - {name: rest, wait: {for: 1h}}
  - {name: each, input: [x], forEach: {node: bad}}
  - {name: bad, http: {connection: api, path: /bad}}
edges: [{from: slow, to: next}]",
    );
    let status = rig.finish("run", json!({})).await;
    let phases = ["slow", "next", "rest", "each"].map(|name| node(&status, name).phase);
    assert_eq!(phases, [NodePhase::Succeeded, NodePhase::Skipped, NodePhase::Cancelled, NodePhase::Failed]);
    assert!(
        status.message.starts_with("node `each` failed: item 0: ") && status.message.contains("400"),
        "{}",
        status.message
    );
    let failure = status.failure.unwrap();
    assert_eq!((&*failure.path, failure.input.as_deref(), failure.calls.len()), ("each/0/bad", Some(&json!("x")), 1));
    assert_eq!(rig.mock.calls("/next"), 0);
}

#[tokio::test]
async fn draining_lets_a_call_finish_and_the_next_executor_goes_on() {
    let rig = Rig::new(json!({"/a": {"hold": true}, "/b": {}})).await;
    rig.flow("main", TWO_PAYMENTS);
    let (mut run, signals) = (rig.run("run", json!({})), Signals::default());
    let drain = async {
        rig.mock.called("/a", 1).await;
        signals.drain.cancel();
        rig.mock.release();
    };
    let released = tokio::join!(rig.bind(&mut run, &signals), drain).0.unwrap();
    assert_eq!((released.phase, &*released.reason, rig.mock.calls("/b")), (RunPhase::Pending, "Released", 0));
    assert_eq!(rig.resume(&mut run).await.phase, RunPhase::Succeeded);
    assert_eq!((rig.mock.calls("/a"), rig.mock.calls("/b")), (1, 1));
}

#[tokio::test]
async fn cancel_stops_a_run_in_the_middle_of_a_call_or_a_backoff() {
    for reply in [json!({"hold": true}), json!({"status": 429, "headers": {"retry-after": 4}})] {
        let rig = Rig::new(json!({"/a": reply})).await;
        rig.flow("main", TWO_PAYMENTS);
        let (mut run, signals) = (rig.run("run", json!({})), Signals::default());
        let cancel = async {
            rig.mock.called("/a", 1).await;
            signals.cancel("enough");
        };
        let status = tokio::join!(rig.bind(&mut run, &signals), cancel).0.unwrap();
        assert_eq!(
            (status.phase, &*status.message, node(&status, "a").phase),
            (RunPhase::Cancelled, "enough", NodePhase::Cancelled)
        );
        assert_eq!(rig.resume(&mut run).await.phase, RunPhase::Cancelled, "the journal remembers the end");
        assert_eq!(rig.mock.requests().len(), 1);
    }
}

#[tokio::test]
async fn a_run_parks_when_every_leaf_waits_and_times_out_when_it_wakes() {
    let rig = Rig::new(json!({"/slow": {"delay": 0.2}})).await;
    rig.flow("nap", "nodes: [{name: rest, wait: {for: '{{ input }}'}}]");
    rig.flow(
        "main",
        "
nodes:
  - {name: each, input: [2h, 1h, 1ms], forEach: {node: one}}
  - {name: one, flow: {name: nap}}
  - {name: slow, http: {connection: api, path: /slow}}",
    );
    let mut run = rig.run("run", json!({}));
    let parked = rig.resume(&mut run).await;
    let phases = ["each", "one/rest", "slow"].map(|name| node(&parked, name).phase);
    assert_eq!(
        (parked.phase, phases),
        (RunPhase::Waiting, [NodePhase::Waiting, NodePhase::Waiting, NodePhase::Succeeded])
    );
    assert_eq!(parked.wake_at.unwrap().since(Time::now()).as_secs() / 60, 59);
    assert_eq!(rig.resume(&mut run).await.wake_at, parked.wake_at, "waking early does not move the timer");

    run.status.as_mut().unwrap().deadline = Some(Time::now());
    let status = rig.resume(&mut run).await;
    assert_eq!((status.phase, &*status.reason, rig.mock.calls("/slow")), (RunPhase::Failed, "Timeout", 1));
}

#[tokio::test]
async fn a_parked_run_wakes_for_a_timeout_around_its_wait() {
    let rig = Rig::new(json!({})).await;
    rig.flow("main", "nodes: [{name: rest, timeout: 1m, wait: {for: 1h}}]");
    assert!(rig.finish("run", json!({})).await.wake_at.unwrap().since(Time::now()) <= Duration::from_secs(60));
}

#[tokio::test]
async fn retry_gives_a_node_that_timed_out_its_time_anew_unless_that_could_pay_twice() {
    for (method, phase, calls) in [("GET", RunPhase::Succeeded, 2), ("POST", RunPhase::Failed, 1)] {
        let rig = Rig::new(json!({"/x": [{"hold": true}, {}]})).await;
        let http = format!("{{connection: api, path: /x, method: {method}}}");
        rig.flow("main", &format!("nodes: [{{name: x, timeout: 2s, retry: {{backoff: 1ms}}, http: {http}}}]"));
        let status = rig.finish("run", json!({})).await;
        assert_eq!((status.phase, rig.mock.calls("/x"), node(&status, "x").attempts as usize), (phase, calls, calls));
    }
}

#[tokio::test]
async fn retry_counts_the_tries_of_an_effect_and_runs_a_sub_flow_again() {
    let rig =
        Rig::new(json!({"/down": {"status": 503}, "/late": [{"status": 404}, {"status": 404}, {"text": "here"}]}))
            .await;
    rig.flow("look", "nodes: [{name: get, http: {connection: api, method: GET, path: /late}}]");
    rig.flow(
        "main",
        "
nodes:
  - {name: down, onError: skip, retry: {attempts: 5, backoff: 1ms}, http: {connection: api, method: GET, path: /down}}
  - {name: late, retry: {backoff: 1ms}, flow: {name: look}}
edges: [{from: down, to: late}]",
    );
    let status = rig.finish("run", json!({})).await;
    assert_eq!((output(&status), rig.mock.calls("/down"), rig.mock.calls("/late")), (&json!("here"), 5, 3));
}

#[tokio::test]
async fn concurrent_items_do_not_lose_each_others_changes_of_state() {
    let rig = Rig::new(json!({})).await;
    rig.flow(
        "main",
        r#"
nodes:
  - {name: each, forEach: {node: add, concurrency: 50}}
  - {name: add, state: {operation: transform, key: sum, expression: "(value or 0) + input"}}
  - {name: sum, state: {operation: select, key: sum}}
edges: [{from: each, to: sum}]"#,
    );
    assert_eq!(output(&rig.finish("run", json!({"input": (1..=100).collect::<Vec<_>>()})).await), 5_050);
}

#[tokio::test]
async fn sub_flows_nest_to_the_limit() {
    let rig = Rig::new(json!({"/x": {"text": "deep"}})).await;
    rig.flow("f16", "nodes: [{name: x, http: {connection: api, path: /x}}]");
    for level in 0..16 {
        let name = if level == 0 { "main".into() } else { format!("f{level}") };
        rig.flow(&name, &format!("nodes: [{{name: sub, timeout: 1m, flow: {{name: f{}}}}}]", level + 1));
    }
    assert_eq!(output(&rig.finish("run", json!({})).await), "deep");
}
