//! The life of a Run.

use serde_json::{Value, json};

use super::stage::*;
use crate::support::{Namespace, eventually, resource};

#[tokio::test]
#[ignore = "needs a cluster"]
async fn a_run_that_is_applied_with_an_edit_of_its_flow_gets_the_edit_and_causes_no_event() {
    let namespace = Namespace::create("edits").await;
    for round in 0..5 {
        let flow = json!({"nodes": [{"name": "say", "template": {"text": format!("version {round}")}}]});
        apply(&namespace, &[resource("Flow", "main", flow), run(&format!("run-{round}"))]).await;
        let status = succeeded(&namespace, &format!("run-{round}")).await;
        assert_eq!((&status["output"], &status["epoch"]), (&json!(format!("version {round}")), &json!(1)));
    }
    let about_runs = ["get", "events", "--field-selector=involvedObject.kind=Run", "-o=name"];
    assert_eq!(namespace.kubectl(&about_runs).succeed().await, "");
}

#[tokio::test]
#[ignore = "needs a cluster"]
async fn the_longest_names_work() {
    let namespace = Namespace::create("long").await;
    let name = format!("{}.{}", "a".repeat(50), "b".repeat(202));
    let spec = json!({"flowRef": {"name": name}, "pool": name});
    apply(&namespace, &[resource("Flow", &name, echo()), resource("Run", &name, spec)]).await;
    assert!(events(&namespace, "ObjectMissing").await.starts_with("waiting for ExecutorPool `aaa"));
    apply(&namespace, &[resource("ExecutorPool", &name, json!({}))]).await;
    succeeded(&namespace, &name).await;
}

#[tokio::test]
#[ignore = "needs a cluster"]
async fn a_run_that_cannot_be_read_fails_and_stops_no_other() {
    let namespace = Namespace::create("unreadable").await;
    let deep = (0..150).fold(json!(1), |inner, _| json!({"a": inner}));
    let of_main = |name, field: &str, value| resource("Run", name, json!({"flowRef": {"name": "main"}, field: value}));
    let runs = [of_main("deep", "input", deep), of_main("eternal", "ttl", json!("99999999d")), run("good")];
    apply(&namespace, &[&[resource("Flow", "main", echo())][..], &runs].concat()).await;
    succeeded(&namespace, "good").await;
    assert_has(&until(&namespace, "runs", "eternal", "Invalid").await["status"]["message"], "spec.ttl: `99999999d` is");
    namespace.kubectl(&["wait", "--for=condition=Finished", "run/deep"]).succeed().await;
    let message = namespace.kubectl(&["get", "run/deep", "-o=jsonpath={.status.message}"]).succeed().await;
    assert!(message.starts_with("spec.input.a.a"), "{message}");
}

#[tokio::test]
#[ignore = "needs a cluster"]
async fn a_pending_run_times_out_or_is_cancelled_with_no_pod() {
    let namespace = Namespace::create("pending").await;
    let flow = json!({"timeout": "1s", "nodes": [{"name": "ask", "llm": {}}]});
    let patient = resource("Run", "patient", json!({"flowRef": {"name": "none"}}));
    apply(&namespace, &[resource("Flow", "main", flow), run("late"), patient]).await;
    assert_has(&until(&namespace, "runs", "late", "Timeout").await["status"]["message"], "waiting for Model `default`");
    namespace.weir(&["cancel", "patient"]).succeed().await;
    assert_eq!(namespace.finished("patient").await["status"]["phase"], "Cancelled");
    pods(&namespace, 0).await;
}

#[tokio::test]
#[ignore = "needs a cluster"]
async fn a_waiting_parent_and_child_hold_no_pod_and_wake() {
    let namespace = Namespace::create("parked").await;
    let nap = json!({"nodes": [{"name": "nap", "wait": {"for": "15s"}}]});
    let main = json!({"nodes": [{"name": "call", "flow": {"name": "nap", "pool": "default"}}]});
    let flows = [resource("Flow", "nap", nap), resource("Flow", "main", main)];
    apply(&namespace, &[&flows[..], &[pool(json!({"idleTimeout": "0s"})), run("parent")]].concat()).await;
    until(&namespace, "runs", "parent", "Waiting").await;
    pods(&namespace, 0).await;
    assert_eq!(succeeded(&namespace, "parent").await["output"], "parent");
}

#[tokio::test]
#[ignore = "needs a cluster"]
async fn cancelling_a_waiting_parent_cancels_its_child() {
    let namespace = Namespace::create("orphan").await;
    let nap = json!({"nodes": [{"name": "nap", "wait": {"for": "1h"}}]});
    let main = json!({"nodes": [{"name": "call", "flow": {"name": "nap", "pool": "default"}}]});
    apply(&namespace, &[resource("Flow", "nap", nap), resource("Flow", "main", main), run("parent")]).await;
    let parent = until(&namespace, "runs", "parent", "Waiting").await;
    namespace.weir(&["cancel", "parent"]).succeed().await;
    let child = namespace.finished(parent["status"]["waitingFor"][0]["name"].as_str().unwrap()).await;
    assert_eq!([&child["status"]["phase"], &child["status"]["nodes"][0]["phase"]], ["Cancelled"; 2]);
}

fn limited(policy: &str) -> Value {
    let mut flow = held();
    flow["concurrency"] = json!({"limit": 1, "policy": policy});
    resource("Flow", "main", flow)
}

#[tokio::test]
#[ignore = "needs a cluster"]
async fn runs_over_a_limit_take_their_turns_in_order() {
    let (namespace, mock) = holding("queue").await;
    apply(&namespace, &[limited("queue"), run("c"), run("b"), run("a")]).await;
    mock.called("/hold", 1).await;
    until(&namespace, "runs", "a", "ConcurrencyLimit").await;
    mock.release();
    succeeded(&namespace, "a").await;
    assert_eq!(mock.bodies("/hold"), ["c", "b", "a"].map(|run| json!({"input": run})));
    assert_eq!(mock.overlap(), 1);
}

#[tokio::test]
#[ignore = "needs a cluster"]
async fn a_replaced_run_is_cancelled_with_its_spec_untouched() {
    let (namespace, mock) = holding("replace").await;
    apply(&namespace, &[limited("replace"), run("old")]).await;
    mock.called("/hold", 1).await;
    apply(&namespace, &[run("new")]).await;
    mock.called("/hold", 2).await;
    let old = namespace.get("runs", "old").await;
    assert_eq!((&old["status"]["phase"], &old["metadata"]["generation"]), (&json!("Cancelled"), &json!(1)));
    assert_has(&old["status"]["message"], "replaced by Run `new`");
}

#[tokio::test]
#[ignore = "needs a cluster"]
async fn ttl_removes_a_run_and_its_journal_and_no_other() {
    let (namespace, mock) = holding("ttl").await;
    mock.release();
    apply(&namespace, &[resource("Flow", "main", held()), run("kept"), run("brief")]).await;
    for run in ["kept", "brief"] {
        succeeded(&namespace, run).await;
    }
    // With no owner, a Journal is not the garbage collector's to delete.
    for journal in namespace.list("journals").await {
        let name = format!("journals.weir.dev/{}", journal["metadata"]["name"].as_str().unwrap());
        let orphan = r#"--patch={"metadata":{"ownerReferences":null}}"#;
        namespace.kubectl(&["patch", &name, "--type=merge", orphan]).succeed().await;
    }
    namespace.kubectl(&["patch", "run/brief", "--type=merge", r#"--patch={"spec":{"ttl":"1s"}}"#]).succeed().await;
    eventually("the Run to go", async || namespace.get("runs", "brief").await.is_null().then_some(()).ok_or("it"))
        .await;
    let journals = namespace.list("journals").await;
    let owners: Vec<_> = journals.iter().map(|journal| &journal["metadata"]["labels"]["weir.dev/run-uid"]).collect();
    assert_eq!(owners, [&namespace.get("runs", "kept").await["metadata"]["uid"]]);
}
