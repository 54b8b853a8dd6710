//! A lost executor costs nothing and repeats nothing.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use futures::{StreamExt, stream};
use serde_json::{Value, json};
use weir::api::{RunPhase, RunStatus};
use weir::executor::{Abort, Executor, Signals};

use super::rig::{Crash, Rig, output};

const MAIN: &str = r#"
nodes:
  - {name: begin, start: {}}
  - {name: more, while: {condition: "state.turn < 2"}}
  - {name: bump, state: {key: turn, expression: "state.turn + 1"}}
  - {name: left, http: {connection: api, path: /pay, body: {id: "left {{ state.turn }}"}}}
  - {name: right, input: ["{{ state.turn }}a", "{{ state.turn }}b", "{{ state.turn }}c"], forEach: {node: item, concurrency: 2}}
  - {name: item, flow: {name: order}}
  - {name: both, parallel: {merge: object}}
  - {name: log, state: {operation: append, key: log}}
  - {name: finish, end: {value: "{{ state.log }}"}}
edges:
  - {from: begin, to: more}
  - {from: more, outcome: continue, to: bump}
  - {from: bump, to: left}
  - {from: bump, to: right}
  - {from: left, to: both}
  - {from: right, to: both}
  - {from: both, to: log}
  - {from: log, to: more}
  - {from: more, outcome: done, to: finish}
"#;

const ORDER: &str = r#"
nodes:
  - {name: look, http: {connection: api, method: GET, path: /look}}
  - {name: rest, wait: {for: 1ms}}
  - {name: pay, http: {connection: api, path: /pay, body: {id: "{{ run.input }} {{ input }}"}}}
  - {name: paid, transform: {expression: "input.got.id.upper()"}}
edges: [{from: look, to: rest}, {from: rest, to: pay}, {from: pay, to: paid}]
"#;

/// The status at the end, how many appends it took, and whether the crash came.
async fn run(executor: Arc<Executor>, seed: u64, idempotent: bool, crash: Option<Crash>) -> (RunStatus, usize, bool) {
    // Seeded delays shuffle the order in which the branches end.
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut replies = |reply: Value| -> Value {
        let delayed = |_| json!({"delay": rng.f64() * 0.01, "echo": reply["echo"] == true, "text": "seen"});
        (0..20).map(delayed).collect()
    };
    let rig =
        Rig::sharing(executor, json!({"/pay": replies(json!({"echo": true})), "/look": replies(json!({}))})).await;
    let allow = |flow: &str| flow.replace("http:", if idempotent { "idempotent: true, http:" } else { "http:" });
    rig.flow("main", &allow(MAIN));
    rig.flow("order", &allow(ORDER));
    *rig.store.crash.lock() = crash;

    let mut run = rig.run("run", json!({"state": {"turn": 0}}));
    let (status, crashed) = match rig.bind(&mut run, &Signals::default()).await {
        Ok(status) => (status, false),
        Err(abort) => {
            assert_eq!(abort, Abort::Unavailable("crashed".into()));
            (rig.resume(&mut run).await, true)
        }
    };
    let payments: Vec<_> = rig.mock.requests().into_iter().filter(|request| request.path == "/pay").collect();
    let bodies: BTreeSet<_> = payments.iter().map(|payment| payment.body.to_string()).collect();
    let keys: BTreeSet<_> = payments.iter().map(|payment| payment.header("idempotency-key").unwrap()).collect();
    assert_eq!(bodies.len(), keys.len(), "each payment has one key of its own, at {crash:?}");
    assert!(idempotent || bodies.len() == payments.len(), "a payment was sent twice, at {crash:?}");
    (status, rig.store.appends.load(Ordering::Relaxed), crashed)
}

async fn crash_at_every_append(idempotent: bool) -> (usize, usize) {
    let executor = Arc::new(Executor::new(env!("CARGO_BIN_EXE_weir").into()));
    let (expected, appends, _) = run(executor.clone(), 0, idempotent, None).await;
    assert_eq!(output(&expected)[1]["right"], json!(["2A SEEN", "2B SEEN", "2C SEEN"]));
    let counts = |status: &RunStatus| {
        let nodes = status.nodes.iter().map(|node| (node.name.clone(), node.executions));
        nodes.chain(status.edges.iter().map(|edge| (edge.name.clone(), edge.count))).collect::<Vec<_>>()
    };

    // How results are gathered into appends depends on timing, so this goes past the number that one run took.
    let crashes = (0..appends + 8).flat_map(|at| [false, true].map(|written| Crash { at, written }));
    let runs = stream::iter(crashes).map(|crash| {
        let executor = executor.clone();
        async move { (crash, run(executor, crash.at as u64, idempotent, Some(crash)).await) }
    });
    let (mut recovered, mut interrupted) = (0, 0);
    for (crash, (status, _, crashed)) in runs.buffer_unordered(4).collect::<Vec<_>>().await {
        if status.phase == RunPhase::Succeeded {
            assert_eq!((output(&status), counts(&status)), (output(&expected), counts(&expected)), "at {crash:?}");
            recovered += usize::from(crashed);
        } else {
            assert!(crashed && status.reason == "NodeInterrupted", "at {crash:?}: {}", status.message);
            assert!(["left", "pay"].contains(&&*status.failure.unwrap().node), "at {crash:?}");
            interrupted += 1;
        }
    }
    (recovered, interrupted)
}

#[tokio::test]
async fn a_crash_at_any_append_gives_the_same_result_or_an_honest_interrupted() {
    let (recovered, interrupted) = crash_at_every_append(false).await;
    assert!(recovered > 0 && interrupted >= 8, "{recovered} recovered, {interrupted} interrupted");
}

#[tokio::test]
async fn with_idempotent_calls_a_crash_at_any_append_gives_the_same_result() {
    let (recovered, interrupted) = crash_at_every_append(true).await;
    assert!(recovered >= 18 && interrupted == 0, "{recovered} recovered, {interrupted} interrupted");
}

#[tokio::test]
async fn a_resumed_node_sees_the_state_that_it_started_with() {
    let rig = Rig::new(json!({"/put": [{"crash": true}, {}], "/other": {"hold": true}})).await;
    rig.flow(
        "main",
        r#"
nodes:
  - {name: put, idempotent: true, http: {connection: api, path: /put, body: {size: "{{ state.size }}"}}}
  - {name: rest, wait: {for: 20ms}}
  - {name: change, state: {key: size, value: 2}}
  - {name: other, idempotent: true, http: {connection: api, path: /other}}
edges: [{from: rest, to: change}, {from: change, to: other}]"#,
    );
    let mut run = rig.run("run", json!({"state": {"size": 1}}));
    rig.crash_at(&mut run, "/other", 1).await;
    rig.mock.release();
    rig.flow("main", "nodes: [{name: edited, end: {}}]");
    assert_eq!(rig.resume(&mut run).await.nodes.len(), 4, "the Run keeps the Flow that it pinned");
    assert!(rig.mock.bodies("/put").iter().all(|body| *body == json!({"size": 1})));
}

#[tokio::test]
async fn an_executor_that_has_been_replaced_starts_no_effect() {
    let rig = Rig::new(json!({"/look": [{"hold": true}, {}], "/pay": {}})).await;
    rig.flow(
        "main",
        "nodes: [{name: look, http: {connection: api, method: GET, path: /look}}, {name: pay, http: {connection: api, path: /pay}}]
edges: [{from: look, to: pay}]",
    );
    let (mut old, signals) = (rig.run("run", json!({})), Signals::default());
    let mut new = old.clone();
    let replace = async {
        rig.mock.called("/look", 1).await;
        new.status.get_or_insert_default().epoch = 1;
        let status = rig.resume(&mut new).await;
        rig.mock.release();
        status
    };
    let (old, new) = tokio::join!(rig.bind(&mut old, &signals), replace);
    assert_eq!((old.err(), new.phase, rig.mock.calls("/pay")), (Some(Abort::Lost), RunPhase::Succeeded, 1));
}

#[tokio::test]
async fn a_payment_that_was_refused_with_429_is_sent_again_after_a_crash_in_backoff() {
    let rig = Rig::new(json!({"/pay": [{"status": 429, "headers": {"retry-after": 1}}, {}]})).await;
    rig.flow("main", "nodes: [{name: pay, http: {connection: api, path: /pay}}]");
    *rig.store.crash.lock() = Some(Crash { at: 1, written: true });
    let mut run = rig.run("run", json!({}));
    assert!(rig.bind(&mut run, &Signals::default()).await.is_err());
    assert_eq!((rig.resume(&mut run).await.phase, rig.mock.calls("/pay")), (RunPhase::Succeeded, 2));
}
