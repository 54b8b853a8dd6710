//! The webhook, and the conditions of the objects that Runs use.

use serde_json::{Value, json};

use super::stage::*;
use crate::support::{Folder, Mock, Namespace, Reach, condition, manifests, resource, weir};

fn calling(other: &str) -> Value {
    json!({"nodes": [{"name": "call", "flow": {"name": other}}]})
}

async fn refusal(namespace: &Namespace, object: &Value) -> String {
    let output = namespace.kubectl(&["apply", "--dry-run=server", "-f", "-"]).stdin(object.to_string()).output().await;
    assert_eq!(output.code, Some(1), "{object} was accepted");
    output.stderr
}

#[tokio::test]
#[ignore = "needs a cluster"]
async fn a_broken_flow_is_refused_with_every_message_that_lint_gives() {
    let namespace = Namespace::create("webhook").await;
    let nodes = json!([{"name": "first", "template": {"text": "{{ input"}}, {"name": "second", "end": {}}]);
    let spec = json!({"nodes": nodes, "edges": [{"from": "first", "to": "secnod"}]});
    let flow = resource("Flow", "main", spec.clone());
    let folder = Folder::with(&[("flow.yaml", &manifests([&flow]))]);
    let linted = weir(&["lint", "flow.yaml"]).current_dir(folder.path()).output().await.printed();
    for object in [flow, resource("Run", "inline", json!({"flow": spec}))] {
        let refused = refusal(&namespace, &object).await;
        let messages: Vec<_> = refused.split_once("is invalid:\n").expect(&refused).1.lines().collect();
        assert!(messages.len() == 2 && messages.iter().all(|message| linted.contains(message)), "{refused}{linted}");
    }
}

#[tokio::test]
#[ignore = "needs a cluster"]
async fn mistakes_in_other_kinds_are_refused_and_doubts_are_warnings() {
    let namespace = Namespace::create("mistakes").await;
    apply(&namespace, &[resource("Flow", "a", calling("b"))]).await;
    for (object, cause) in [
        (resource("Flow", "b", calling("a")), "recurs"),
        (resource("Run", "run", json!({})), "needs `flowRef`"),
        (resource("Model", "model", json!({"provider": "openai", "model": "m", "url": "ftp://x"})), "url: `ftp://x`"),
        (resource("Connection", "api", json!({})), "exactly one kind"),
        (pool(json!({"podTemplate": {"spec": {"nodeSelecter": {}}}})), "podTemplate.spec.nodeSelecter: unknown field"),
    ] {
        assert_has(&refusal(&namespace, &object).await.into(), cause);
    }
    let doubtful = resource("Flow", "c", json!({"nodes": [{"name": "say", "template": {"text": "{{ inptu }}"}}]}));
    let applied = namespace.kubectl(&["apply", "-f", "-"]).stdin(doubtful.to_string()).output().await;
    assert!(applied.code == Some(0) && applied.stderr.starts_with("Warning: node `say`"), "{applied:?}");
}

#[tokio::test]
#[ignore = "needs a cluster"]
async fn a_folder_converges_in_the_worst_order_and_nothing_that_was_applied_is_changed() {
    let (namespace, mock) = (Namespace::create("order").await, Mock::start(Reach::Pods, json!({"/hold": {}})).await);
    let of_kind = |kind: &str| mock.resources().into_iter().find(|object| object["kind"] == kind).unwrap();
    let mut folder = [
        run("run"),
        resource("Flow", "main", calling("inner")),
        resource("Flow", "inner", held()),
        of_kind("Connection"),
        of_kind("Secret"),
    ];
    folder.iter_mut().for_each(|object| object["metadata"]["labels"] = json!({"team": "red"}));
    let server_side =
        |verb, objects: &[Value]| namespace.kubectl(&[verb, "--server-side", "-f", "-"]).stdin(manifests(objects));
    for pair in folder.windows(2) {
        server_side("apply", &pair[..1]).succeed().await;
        let next = json!([{"kind": pair[1]["kind"], "name": pair[1]["metadata"]["name"]}]);
        namespace.wait_for("runs", "run", |run| run["status"]["waitingFor"] == next).await;
    }
    let flow = namespace.wait_for("flows", "main", |flow| flow["status"].to_string().contains("Secret `keys`")).await;
    assert_eq!(condition(&flow, "Reconciling")["status"], "True");
    server_side("apply", &folder).succeed().await;

    succeeded(&namespace, "run").await;
    for (plural, name) in [("flows", "main"), ("flows", "inner"), ("connections", "api")] {
        let object = until(&namespace, plural, name, "Valid").await;
        assert_eq!([&object["metadata"]["generation"], &object["status"]["observedGeneration"]], [1, 1]);
    }
    assert_eq!(server_side("diff", &folder).succeed().await, "");
    // A write of status that cost the applier its fields would keep it from removing one.
    folder[1]["metadata"]["labels"] = json!({});
    server_side("apply", &folder).succeed().await;
    assert!(namespace.get("flows", "main").await["metadata"]["labels"].is_null());

    namespace.kubectl(&["delete", "connection", "api"]).succeed().await;
    until(&namespace, "flows", "main", "ObjectMissing").await;
}

#[tokio::test]
#[ignore = "needs a cluster"]
async fn a_flow_that_another_has_broken_is_stalled_and_holds_its_runs_until_that_is_mended() {
    let namespace = Namespace::create("stalled").await;
    // Each is within the limit of nesting when it is applied, so no webhook refuses it.
    let level = |depth: usize, spec| resource("Flow", &format!("level-{depth}"), spec);
    let chain = (0..20).map(|depth| level(depth, calling(&format!("level-{}", depth + 1))));
    let top = resource("Flow", "main", calling("level-0"));
    apply(&namespace, &[top].into_iter().chain(chain).chain([level(20, echo()), run("run")]).collect::<Vec<_>>()).await;
    assert_has(&condition(&until(&namespace, "flows", "main", "ObjectInvalid").await, "Stalled")["message"], "16");
    assert_eq!(until(&namespace, "runs", "run", "ObjectInvalid").await["status"]["phase"], "Pending");
    apply(&namespace, &[level(2, echo())]).await;
    until(&namespace, "flows", "main", "Valid").await;
    succeeded(&namespace, "run").await;
}
