//! The commands that act on a cluster.

use serde_json::{Value, json};

use super::{assert_ends, call, chain, template};
use crate::support::{Folder, Mock, Namespace, Reach, manifests, named, resource, tier};

fn big() -> Value {
    chain(json!([{"name": "big", "transform": {"expression": "input * 100000"}}]))
}

#[tokio::test]
#[ignore = "needs a cluster"]
async fn a_submitted_run_is_watched_and_read_back_whole() {
    let namespace = Namespace::create("cli").await;
    namespace.apply(&manifests(&[big()])).await;
    let whole = "ab".repeat(100_000);
    let submit = || namespace.weir(&["submit", "main", "--input", "ab", "--name", "r", "--watch"]);
    assert!(submit().succeed().await == format!("{whole}\n"));
    assert_ends(&submit().output().await, 2, "already exists");

    let run = namespace.get("runs", "r").await;
    let facts = json!([run["spec"]["ttl"], run["metadata"]["labels"]["weir.dev/flow"], run["status"]["truncated"]]);
    assert_eq!(facts, json!(["7d", "main", true]));
    assert!(namespace.weir(&["output", "r"]).succeed().await == format!("{whole}\n"));
    let run = namespace.weir(&["get", "r", "-o", "json"]).output().await.json();
    assert!(named(&run["status"]["nodes"], "big")["output"] == whole);
    assert_ends(&namespace.weir(&["get"]).output().await, 0, "r     main  Succeeded");
    assert_ends(&namespace.weir(&["logs", "r"]).output().await, 0, "big ended in `success`");
    assert_ends(&namespace.weir(&["graph", "--run", "r"]).output().await, 0, "class n0 Succeeded");
    assert_ends(&namespace.weir(&["graph", "--flow", "main"]).output().await, 0, "big<br>transform");
    assert_ends(&namespace.weir(&["get", "other"]).output().await, 2, "no Run `other`");
}

#[tokio::test]
#[ignore = "needs a cluster"]
async fn a_run_is_followed_cancelled_and_retried() {
    let namespace = Namespace::create("cli").await;
    let mock = Mock::start(Reach::Pods, json!({"/pay": {}})).await;
    let flow = chain(json!([call("pay"), {"name": "rest", "wait": {"for": "1h"}}, template("say", "{{ input }}")]));
    namespace.apply(&manifests(mock.resources().iter().chain([&flow]))).await;
    let name = namespace.weir(&["submit", "main"]).succeed().await;
    let name = name.trim();
    let mut logs = namespace.weir(&["logs", name, "-f"]).spawn();
    namespace.wait_for("runs", name, |run| run["status"]["phase"] == "Waiting").await;
    namespace.weir(&["cancel", name]).succeed().await;
    assert_ends(&logs.output().await, 0, "waiting until");
    assert_ends(&namespace.weir(&["output", name]).output().await, 1, "Cancelled");
    namespace.apply(&manifests(&[chain(json!([call("pay"), template("say", "{{ input }}!")]))])).await;
    assert_eq!(namespace.weir(&["retry", name, "--latest", "-w"]).succeed().await, "ok!\n");
    assert_eq!(mock.calls("/pay"), 1);
}

#[tokio::test]
#[ignore = "needs a cluster"]
async fn weir_and_kubectl_read_a_manifest_alike() {
    let text = "apiVersion: weir.dev/v1alpha1\r\nkind: Run\r\nmetadata: {name: r}\r\nspec:\r\n  \
                flow: {nodes: [{name: a, start: {}}]}\r\n  input:\r\n    \
                - [y, No, oN, 010, 08, 0x1F, 0b11, 1_000, 1.0, 1e3, .5, 1e400, 1:30, 2001-01-01, ~, !!str 1]\r\n    \
                - &base {on: 1, 1.0: 2, 1e6: 3, a: 1, a: 2, b: null}\r\n    \
                - {a: 0, <<: *base, b: 3}\r\n    - >\r\n      folded\r\n      text";
    let namespace = Namespace::create("cli").await;
    let theirs = namespace.kubectl(&["create", "--dry-run=server", "-o", "json", "-f", "-"]).stdin(text).output().await;
    let home = Folder::with(&[]);
    let ours = home.weir(&["run", "-"]).stdin(text).output().await;
    assert_eq!(ours.json(), theirs.json()["spec"]["input"]);
}

#[tokio::test]
#[ignore = "needs a cluster"]
async fn a_watch_ends_with_3_when_the_run_waits_for_a_person() {
    let namespace = Namespace::create("cli").await;
    namespace.apply(&manifests(&[chain(json!([{"name": "ask", "approval": {"prompt": "Go on?"}}]))])).await;
    assert_ends(&namespace.weir(&["submit", "main", "-w"]).output().await, 3, "waiting for Approval");
}

mod postgres {
    use super::*;

    #[tokio::test]
    #[ignore = "needs a cluster and PostgreSQL"]
    async fn a_journal_in_a_database_is_read_through_a_pod_even_if_none_is_up() {
        let (namespace, database) = (Namespace::create("cli").await, tier::Postgres::create().await);
        let connection = resource("Connection", "db", json!({"postgres": {"url": database.pod_url()}}));
        let pool = resource("ExecutorPool", "default", json!({"store": {"connection": "db"}, "idleTimeout": "3s"}));
        namespace.apply(&manifests(&[connection, pool, big()])).await;
        let whole = "ab".repeat(100_000) + "\n";
        assert!(namespace.weir(&["submit", "main", "--input", "ab", "--name", "r", "-w"]).succeed().await == whole);

        namespace.wait_for("executorpools", "default", |pool| pool["status"]["replicas"] == 0).await;
        let output = namespace.weir(&["output", "r"]).output().await;
        assert!(output.stdout == whole && output.stderr.contains("Starting an executor"), "{}", output.stderr);
        assert_eq!(namespace.list("runs").await.len(), 1);
    }
}
