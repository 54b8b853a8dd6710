//! Applying a folder, as a tool does again and again.

use serde_json::{Value, json};

use super::sample;
use crate::support::{Namespace, condition, eventually, manifests, resource, weir};

/// Applies `objects` in that order and their Secret last, and then sees that there is nothing left to do.
async fn converge(objects: &[Value], mode: &str) {
    let (namespace, text) = (Namespace::create("gitops").await, manifests(objects));
    let kubectl = |verb| namespace.kubectl(&[verb, mode, "-f", "-"]).stdin(&text);
    kubectl("apply").succeed().await;
    let waits = |trigger: &Value| condition(trigger, "Reconciling")["status"] == "True";
    namespace.wait_for("triggers", "greet", waits).await;
    let secret = ["create", "secret", "generic", "greeter", "--from-literal=api=a", "--from-literal=hook=b"];
    namespace.kubectl(&secret).succeed().await;

    let settled = async || {
        let mut identities = Vec::new();
        for object in objects {
            let plural = format!("{}s", object["kind"].as_str().unwrap().to_lowercase());
            let ready = |live: &Value| condition(live, "Ready")["status"] == "True";
            let live = namespace.wait_for(&plural, object["metadata"]["name"].as_str().unwrap(), ready).await;
            let (meta, status) = (&live["metadata"], &live["status"]);
            assert_eq!([&meta["generation"], &status["observedGeneration"]], [1, 1], "{live:#}");
            // With none of these, removing Weir can neither take the object along nor hold up its deletion.
            assert!(["finalizers", "ownerReferences", "labels"].iter().all(|it| meta[*it].is_null()), "{live:#}");
            identities.push(json!([meta["uid"], status["epoch"], status["finishedAt"]]));
        }
        identities
    };
    let before = settled().await;
    // kubectl reads each object twice, and so shows a pool's status if that changes in between.
    eventually("an empty diff", async || {
        let diff = kubectl("diff").output().await;
        (diff.code == Some(0)).then_some(()).ok_or(diff.printed())
    })
    .await;
    kubectl("apply").succeed().await;
    assert_eq!(settled().await, before);
    let outputs: Vec<_> = namespace.list("runs").await.iter().map(|run| run["status"]["output"].clone()).collect();
    assert_eq!(outputs, ["Hello, world"]);
}

#[tokio::test]
#[ignore = "needs a cluster"]
async fn a_folder_converges_in_any_order_and_applying_it_again_changes_nothing() {
    let (mut reversed, mut shuffled) = (sample(), sample());
    reversed.reverse();
    fastrand::Rng::with_seed(7).shuffle(&mut shuffled);
    tokio::join!(converge(&reversed, "--server-side=false"), converge(&shuffled, "--server-side=true"));
}

#[tokio::test]
#[ignore = "needs a cluster"]
async fn a_dry_run_refuses_with_the_messages_of_lint() {
    let namespace = Namespace::create("dry-run").await;
    let nodes = json!([{"name": "first", "template": {"text": "{{ input + }}"}}]);
    let flow = resource("Flow", "broken", json!({"nodes": nodes, "edges": [{"from": "first", "to": "second"}]}));
    let spec = json!({"auth": {}, "when": "boddy.ok", "run": {"flowRef": {"name": "absent"}}});
    for object in [flow, resource("Trigger", "broken", spec)] {
        let text = manifests([&object]);
        let linted = weir(&["lint", "-"]).stdin(&text).output().await.printed();
        let messages: Vec<_> = linted.lines().filter_map(|line| line.strip_prefix("error: ")).collect();
        assert_eq!(messages.len(), 2, "{linted}");
        let applied = namespace.kubectl(&["apply", "--dry-run=server", "-f", "-"]).stdin(&text).output().await;
        assert!(applied.code == Some(1) && messages.iter().all(|it| applied.stderr.contains(it)), "{applied:#?}");
    }
}
