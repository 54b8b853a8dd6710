//! What takes a real controller and real pods: child Runs, parking, deletion, and a real model.

use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::Pod;
use kube::api::{DeleteParams, ListParams, PostParams};
use serde_json::{Value, json};
use weir::api::{Run, RunPhase, Time};

use super::rig::yaml;
use crate::support::{Mock, Namespace, Reach, eventually, manifests, named, resource};

fn flow(name: &str, spec: &str) -> Value {
    resource("Flow", name, yaml(spec))
}

fn run(name: &str, input: Value) -> Value {
    resource("Run", name, json!({"flowRef": {"name": "main"}, "input": input}))
}

async fn prepare(script: Value, objects: Vec<Value>) -> (Namespace, Mock) {
    let (namespace, mock) = (Namespace::create("life").await, Mock::start(Reach::Pods, script).await);
    namespace.apply(&manifests(mock.resources().iter().chain(&objects))).await;
    (namespace, mock)
}

async fn child_of(namespace: &Namespace, parent: &str, node: &str) -> String {
    let parent =
        namespace.wait_for("runs", parent, |run| named(&run["status"]["nodes"], node)["run"].is_string()).await;
    named(&parent["status"]["nodes"], node)["run"].as_str().unwrap().into()
}

#[tokio::test]
#[ignore = "needs a cluster"]
async fn a_child_run_takes_a_large_input_and_its_pinned_flow_while_its_parent_parks() {
    let inner = "
nodes:
  - {name: ask, llm: {prompt: hi}}
  - {name: twice, transform: {expression: run.input * 2}}
edges: [{from: ask, to: twice}]";
    let main = r#"
nodes:
  - {name: gate, http: {connection: api, path: /gate}}
  - {name: make, transform: {expression: "'x' * 2_000_000"}}
  - {name: sub, flow: {name: inner, pool: other}}
  - {name: size, transform: {expression: len(input)}}
edges: [{from: gate, to: make}, {from: make, to: sub}, {from: sub, to: size}]"#;
    let objects = vec![
        resource("ExecutorPool", "other", json!({})),
        flow("inner", inner),
        flow("main", main),
        run("r", json!("")),
    ];
    let (namespace, mock) =
        prepare(json!({"/gate": {"hold": true}, "model": [{"say": "hi", "delay": 4}]}), objects).await;
    mock.called("/gate", 1).await;
    namespace.apply(&manifests(&[flow("inner", "nodes: [{name: edited, end: {}}]")])).await;
    mock.release();

    let parked = namespace.wait_for("runs", "r", |run| run["status"]["phase"] == "Waiting").await;
    let child = child_of(&namespace, "r", "sub").await;
    assert_eq!(parked["status"]["waitingFor"], json!([{"kind": "Run", "name": child}]));
    let (parent, child) = (namespace.finished("r").await, namespace.finished(&child).await);
    assert_eq!(
        (&parent["status"]["output"], &parent["status"]["usage"]["totalTokens"]),
        (&json!(4_000_000), &json!(110))
    );
    assert_eq!(
        (&child["status"]["pool"], &child["metadata"]["labels"]["weir.dev/flow"]),
        (&json!("other"), &json!("inner"))
    );
    assert_eq!(child["metadata"]["ownerReferences"][0]["uid"], parent["metadata"]["uid"]);
}

#[tokio::test]
#[ignore = "needs a cluster"]
async fn a_child_ends_with_its_parent_or_its_node_and_hands_its_fault_up() {
    let inner = "nodes: [{name: call, http: {connection: api, method: GET, path: '/{{ input }}'}}]";
    let calls = |more: &str| format!("nodes: [{{name: sub, {more} flow: {{name: inner, pool: default}}}}]");
    let timed = resource("Run", "timed", json!({"flow": yaml(&calls("timeout: 8s,")), "input": "hang"}));
    let objects = vec![
        flow("inner", inner),
        flow("main", &calls("")),
        run("cancelled", json!("hang")),
        run("denied", json!("..")),
        timed,
    ];
    let (namespace, mock) = prepare(json!({"/hang": {"hold": true}}), objects).await;
    mock.called("/hang", 1).await;

    let child = child_of(&namespace, "cancelled", "sub").await;
    namespace.weir(&["cancel", "cancelled"]).succeed().await;
    for name in ["cancelled", &child, &child_of(&namespace, "timed", "sub").await] {
        assert_eq!(namespace.finished(name).await["status"]["phase"], "Cancelled", "{name}");
    }
    assert_eq!(namespace.finished("timed").await["status"]["reason"], "NodeTimeout");
    eventually("an Event for the failure", async || {
        let events = namespace.kubectl(&["events", "--for=run/timed", "--types=Warning"]).succeed().await;
        if events.contains("NodeTimeout") { Ok(()) } else { Err(events) }
    })
    .await;
    let denied = namespace.finished("denied").await;
    assert_eq!(
        (&denied["status"]["reason"], &denied["status"]["failure"]["node"]),
        (&json!("NodeDenied"), &json!("call"))
    );
}

#[tokio::test]
#[ignore = "needs a cluster"]
async fn deleting_a_run_stops_its_effects_and_a_new_one_of_its_name_inherits_nothing() {
    let main = "
nodes:
  - {name: first, http: {connection: api, path: /first}}
  - {name: slow, http: {connection: api, path: /slow}}
  - {name: last, http: {connection: api, path: /last, body: '{{ run.input }}'}}
edges: [{from: first, to: slow}, {from: slow, to: last}]";
    let script = json!({"/first": {}, "/slow": {"hold": true}, "/last": {}});
    let (namespace, mock) = prepare(script, vec![flow("main", main), run("r", json!({"run": 1}))]).await;
    mock.called("/slow", 1).await;
    namespace.api::<Run>().delete("r", &DeleteParams::default()).await.unwrap();
    namespace.apply(&manifests(&[run("r", json!({"run": 2}))])).await;
    mock.called("/slow", 2).await;
    mock.release();
    assert_eq!(namespace.finished("r").await["status"]["phase"], "Succeeded");
    assert_eq!((mock.calls("/first"), mock.bodies("/last")), (2, vec![json!({"run": 2})]));
}

/// `make chaos` runs it with 1,000.
pub async fn waiting_runs_hold_no_pod_and_all_wake(count: usize) {
    let pool = resource("ExecutorPool", "default", json!({"idleTimeout": "1s"}));
    let main = "
nodes: [{name: rest, wait: {until: '{{ input }}'}}, {name: awake, http: {connection: api, path: /awake}}]
edges: [{from: rest, to: awake}]";
    let (namespace, mock) = prepare(json!({"/awake": {}}), vec![pool, flow("main", main)]).await;
    let (runs, pods, params) = (namespace.api::<Run>(), namespace.api::<Pod>(), PostParams::default());
    let until = Time::now() + std::time::Duration::from_secs(40 + count as u64 / 50);
    let create = async |number| {
        runs.create(&params, &serde_json::from_value(run(&format!("r{number}"), json!(until))).unwrap()).await
    };
    stream::iter(0..count).for_each_concurrent(8, async |number| drop(create(number).await.unwrap())).await;

    let all_are = async |phase: RunPhase| {
        tokio::time::sleep(std::time::Duration::from_millis(500)).await;
        let found =
            runs.list_metadata(&ListParams::default().fields(&format!("status.phase={phase:?}"))).await.unwrap();
        if found.items.len() == count { Ok(()) } else { Err(found.items.len()) }
    };
    eventually("no pod, with every Run Waiting", async || {
        all_are(RunPhase::Waiting).await?;
        Some(pods.list(&ListParams::default()).await.unwrap().items.len()).filter(|pods| *pods > 0).map_or(Ok(()), Err)
    })
    .await;
    assert_eq!(mock.calls("/awake"), 0);
    tokio::time::sleep(until.since(Time::now())).await;
    eventually("every Run to succeed", async || all_are(RunPhase::Succeeded).await).await;
    assert_eq!(mock.calls("/awake"), count);
    println!("{count} Waiting Runs held no pod, and all had ended {:.1?} after their time", Time::now().since(until));
}

#[tokio::test]
#[ignore = "needs a cluster"]
async fn fifty_waiting_runs_hold_no_pod_and_all_wake() {
    waiting_runs_hold_no_pod_and_all_wake(50).await;
}

mod model {
    use super::*;
    use crate::support::{repository, tier};

    #[tokio::test]
    #[ignore = "needs a cluster and a model"]
    async fn the_triage_sample_runs_in_a_pod_on_a_real_model() {
        let namespace = Namespace::create("triage").await;
        let tracker = Mock::start(Reach::Pods, json!({"/issues": {"json": {"id": 4411}}})).await;
        let sample = std::fs::read_to_string(repository("config/samples/triage.yaml")).unwrap();
        let sample = sample.replace("https://api.openai.com/v1", &tier::model_pod_url());
        let sample =
            sample.replace("https://tracker.example.com", &tracker.url).replace("llm: {", "llm: {maxTokens: 40, ");
        assert!(!sample.contains("https://"), "the sample names a server that is not the test's own");
        namespace.apply(&sample).await;
        namespace.wait_for("runs", "ticket-17", |run| run["status"]["waitingFor"][0]["kind"] == "Secret").await;
        let keys = ["--from-literal=model-key=a-model-key", "--from-literal=tracker-key=a-tracker-key"];
        namespace.kubectl(&["create", "secret", "generic", "triage"]).args(keys).succeed().await;
        namespace.kubectl(&["wait", "--for=condition=Ready", "run/ticket-17", "--timeout=80s"]).succeed().await;

        // So small a model may choose either category, and the rest must follow from its choice.
        let status = &namespace.get("runs", "ticket-17").await["status"];
        let is_bug = named(&status["nodes"], "sort")["outcome"] == "bug";
        let taken = |edge| named(&status["edges"], edge)["result"] == "Taken";
        assert_eq!((taken("is-bug"), taken("sort:question->answer")), (is_bug, !is_bug), "{status:#}");
        assert_eq!(tracker.bodies("/issues"), vec![json!({"title": "Export crashes"}); is_bug.into()]);
        assert!(status["usage"]["totalTokens"].as_u64() > Some(10) && status["usage"]["cost"].is_string());
    }
}
