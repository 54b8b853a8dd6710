//! Pools and their pods.

use std::collections::BTreeSet;

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::ServiceAccount;
use k8s_openapi::api::rbac::v1::Role;
use kube::ResourceExt;
use serde_json::{Value, json};

use super::stage::*;
use crate::support::{Namespace, condition, eventually, resource};

fn with_containers(mut spec: Value, containers: Value) -> Value {
    spec["podTemplate"] = json!({"spec": {"containers": containers}});
    pool(spec)
}

#[tokio::test]
#[ignore = "needs a cluster"]
async fn a_pool_grows_with_its_queue_and_shrinks_to_zero() {
    let (namespace, mock) = holding("scale").await;
    let names = ["a", "b", "c", "d", "e"];
    let small = pool(json!({"maxReplicas": 2, "runsPerPod": 2, "idleTimeout": "1s"}));
    apply(&namespace, &[&[small, resource("Flow", "main", held())][..], &names.map(run)].concat()).await;
    mock.called("/hold", 4).await;
    let counts = |pool: &Value| ["readyReplicas", "running", "queued"].map(|count| pool["status"][count].as_u64());
    namespace.wait_for("executorpools", "default", |pool| counts(pool) == [2, 4, 1].map(Some)).await;
    until(&namespace, "runs", "e", "Queued").await;
    mock.release();
    succeeded(&namespace, "e").await;
    pods(&namespace, 0).await;
    assert_eq!(mock.overlap(), 4);
}

#[tokio::test]
#[ignore = "needs a cluster"]
async fn each_run_gets_a_fresh_pod_and_a_sidecar_that_never_exits_holds_nothing() {
    let namespace = Namespace::create("fresh").await;
    let single = with_containers(json!({"runsPerPod": 1, "maxReplicas": 1}), json!([busybox("proxy", "sleep 9999")]));
    apply(&namespace, &[single, resource("Flow", "main", echo()), run("a"), run("b")]).await;
    assert_ne!(succeeded(&namespace, "a").await["executor"], succeeded(&namespace, "b").await["executor"]);
    pods(&namespace, 0).await;
}

#[tokio::test]
#[ignore = "needs a cluster"]
async fn a_changed_pool_drains_its_pods_and_no_call_is_cut_off_or_repeated() {
    let (namespace, mock) = scripted("drain", json!({"/hold": {"hold": true}, "/next": {}})).await;
    let next = json!({"name": "next", "http": {"connection": "api", "path": "/next"}});
    let flow = json!({"nodes": [held()["nodes"][0], next], "edges": [{"from": "call", "to": "next"}]});
    apply(&namespace, &[resource("Flow", "main", flow), run("run")]).await;
    mock.called("/hold", 1).await;
    let old = pods(&namespace, 1).await[0].name_any();

    apply(&namespace, &[pool(json!({"podTemplate": {"metadata": {"labels": {"team": "red"}}}}))]).await;
    eventually("the old pod to drain", async || {
        let lease = namespace.api::<Lease>().get(&old).await.unwrap();
        lease.spec.unwrap().holder_identity.map_or(Ok(()), Err)
    })
    .await;
    mock.release();
    let status = succeeded(&namespace, "run").await;
    assert_eq!((&status["epoch"], &status["crashes"]), (&json!(2), &Value::Null));
    assert_eq!((mock.calls("/hold"), mock.calls("/next")), (1, 1));
    assert_eq!(pods(&namespace, 1).await[0].labels()["team"], "red");
}

#[tokio::test]
#[ignore = "needs a cluster"]
async fn a_pod_that_cannot_start_shows_its_cause_on_the_run_and_the_pool() {
    let namespace = Namespace::create("obstacles").await;
    let executor = |fields: Value| json!({"containers": [fields]});
    apply(&namespace, &[resource("Flow", "main", echo()), pool(json!({"maxReplicas": 0})), run("run")]).await;
    for (spec, reason, cause) in [
        (json!({"hostNetwork": true}), "PodRefused", "violates PodSecurity"),
        (json!({"nodeSelector": {"disk": "none"}}), "Unschedulable", "node affinity/selector"),
        (executor(json!({"name": "executor", "image": "lab.local/none:1"})), "ImageUnavailable", "lab.local/none:1"),
        (executor(busybox("executor", "echo no such option; exit 2")), "PodFailed", "code 2 as it started. no such"),
    ] {
        apply(&namespace, &[pool(json!({"podTemplate": {"spec": spec}}))]).await;
        for (plural, name) in [("runs", "run"), ("executorpools", "default")] {
            assert_has(&condition(&until(&namespace, plural, name, reason).await, "Ready")["message"], cause);
        }
    }
    apply(&namespace, &[pool(json!({}))]).await;
    succeeded(&namespace, "run").await;
    until(&namespace, "executorpools", "default", "Available").await;
}

#[tokio::test]
#[ignore = "needs a cluster"]
async fn a_run_that_a_quota_keeps_out_fails_at_its_pending_timeout() {
    let namespace = Namespace::create("quota").await;
    namespace.kubectl(&["create", "quota", "none", "--hard=pods=0"]).succeed().await;
    namespace.kubectl(&["wait", "quota/none", "--for=jsonpath={.status.hard.pods}=0"]).succeed().await;
    apply(&namespace, &[resource("Run", "run", json!({"flow": echo(), "pendingTimeout": "2s"}))]).await;
    assert_has(&until(&namespace, "runs", "run", "PendingTimeout").await["status"]["message"], "exceeded quota: none");
    assert!(events(&namespace, "PendingTimeout").await.contains("exceeded quota"));
}

#[tokio::test]
#[ignore = "needs a cluster"]
async fn a_run_that_keeps_killing_its_executor_fails_and_its_neighbour_does_not() {
    let script = json!({"/hold": {"hold": true}, "/huge": {"text": "0123456789", "times": 6_000_000}});
    let (namespace, mock) = scripted("poison", script).await;
    let get = |path| {
        let call = json!({"connection": "api", "method": "GET", "path": path});
        json!({"flow": {"nodes": [{"name": "get", "retry": {"attempts": 10}, "http": call}]}})
    };
    let tight = with_containers(json!({}), json!([{"name": "executor", "resources": {"limits": {"memory": "48Mi"}}}]));
    apply(&namespace, &[tight, resource("Run", "neighbour", get("/hold"))]).await;
    mock.called("/hold", 1).await;
    apply(&namespace, &[resource("Run", "poison", get("/huge"))]).await;
    assert_has(&until(&namespace, "runs", "poison", "ExecutorCrashed").await["status"]["message"], "OOMKilled");
    mock.release();
    assert!(succeeded(&namespace, "neighbour").await["crashes"].as_u64() >= Some(1));
}

#[tokio::test]
#[ignore = "needs a cluster"]
async fn a_run_is_taken_from_a_pod_whose_lease_has_expired() {
    let namespace = Namespace::create("silent").await;
    let mute = with_containers(json!({}), json!([busybox("executor", "sleep 9999")]));
    apply(&namespace, &[mute, resource("Flow", "main", echo()), run("run")]).await;
    let pod = pods(&namespace, 1).await[0].name_any();
    let lease = json!({
        "apiVersion": "coordination.k8s.io/v1", "kind": "Lease",
        "metadata": {"name": pod, "labels": {"weir.dev/pool": "default"}},
        "spec": {"holderIdentity": pod, "leaseDurationSeconds": 3},
    });
    apply(&namespace, &[lease]).await;
    assert_eq!(
        events(&namespace, "ExecutorLost").await,
        format!("the executor `{pod}` has stopped renewing its Lease")
    );
    apply(&namespace, &[pool(json!({}))]).await;
    assert_eq!(succeeded(&namespace, "run").await["epoch"], 2);
}

async fn readable(namespace: &Namespace, secrets: &[&str]) {
    eventually(&format!("executors to read exactly {secrets:?}"), async || {
        let role = namespace.api::<Role>().get("weir-executor").await.map_err(|error| error.to_string())?;
        let rules = role.rules.into_iter().flatten().filter(|rule| rule.resources == Some(vec!["secrets".into()]));
        let named: Vec<_> = rules.map(|rule| BTreeSet::from_iter(rule.resource_names.unwrap_or_default())).collect();
        let expected = Some(secrets.iter().map(ToString::to_string).collect()).filter(|_| !secrets.is_empty());
        if named == Vec::from_iter(expected) { Ok(()) } else { Err(format!("{named:?}")) }
    })
    .await;
}

#[tokio::test]
#[ignore = "needs a cluster"]
async fn the_executors_role_is_exact_is_mended_and_goes_when_it_has_no_more_use() {
    let (namespace, _mock) = holding("role").await;
    let bait = json!({"nodes": [{"name": "a", "input": {"secretKeyRef": {"name": "other", "key": "k"}}, "end": {}}]});
    apply(&namespace, &[pool(json!({"idleTimeout": "0s"})), resource("Flow", "main", bait), run("run")]).await;
    succeeded(&namespace, "run").await;
    readable(&namespace, &["keys"]).await;
    namespace.kubectl(&["delete", "models,connections", "--all"]).succeed().await;
    readable(&namespace, &[]).await;

    namespace.kubectl(&["delete", "role", "weir-executor"]).succeed().await;
    apply(&namespace, &[run("again")]).await;
    succeeded(&namespace, "again").await;

    namespace.kubectl(&["delete", "runs,flows,executorpools", "--all"]).succeed().await;
    eventually("the ServiceAccount to go", async || {
        namespace.api::<ServiceAccount>().get_opt("weir-executor").await.unwrap().map_or(Ok(()), |_| Err("it"))
    })
    .await;
}
