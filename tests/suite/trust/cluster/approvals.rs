//! Who may decide an Approval, and what becomes of one that nobody does.

use serde_json::{Value, json};

use super::team::{AUTHOR, FINANCE, SUPPORT, Team, refused};
use crate::support::{Folder, Mock, Namespace, Reach, condition, eventually, manifests, repository, resource};

/// The name of the one Pending Approval.
async fn pending(namespace: &Namespace) -> String {
    eventually("one Pending Approval", async || {
        let mut all = namespace.list("approvals").await;
        all.retain(|approval| approval["status"]["phase"] == "Pending" && approval["spec"]["decision"].is_null());
        if let [one] = &all[..] { Ok(one["metadata"]["name"].as_str().unwrap().into()) } else { Err(json!(all)) }
    })
    .await
}

fn decision(decision: Value) -> Value {
    json!({"spec": {"decision": decision}})
}

fn run_of(name: &str, nodes: Value) -> String {
    manifests(&[resource("Run", name, json!({"flow": {"nodes": nodes}}))])
}

#[tokio::test]
#[ignore = "needs a cluster"]
async fn only_a_reviewer_decides_once_and_in_their_own_name() {
    let (team, home) = (Team::create().await, Folder::with(&[]));
    let mock = Mock::start(Reach::Pods, json!({"/chat": {}, "/refunds": {"text": "paid"}})).await;
    let sample = std::fs::read_to_string(repository("config/samples/refund.yaml")).unwrap();
    team.0.apply(&sample.replace("https://shop.example.com/api", &mock.url)).await;
    let parked = team.0.wait_for("runs", "refund-4411", |run| run["status"]["phase"] == "Waiting").await;
    assert!(parked["status"]["executor"].is_null());
    let name = pending(&team.0).await;
    let first = format!("approvals.weir.dev/{name}");
    let inbox = ["get", "approvals", "--field-selector", "status.phase=Pending"];
    let inbox = team.kubectl(SUPPORT, &inbox).succeed().await;
    assert!(inbox.contains("group support") && inbox.contains("Refund 90 on order 4411?"), "{inbox}");

    let approved = |by: &str| decision(json!({"verdict": "approved", "by": by}));
    for (user, patch, reason) in [
        (AUTHOR, approved("abe"), "abe is not a reviewer of this Approval, which is for group support"),
        (FINANCE, approved("sue"), "fay is not a reviewer"),
        (AUTHOR, json!({"spec": {"reviewers": {"users": ["abe"]}}}), "cannot be changed"),
        (
            AUTHOR,
            json!({"spec": {"reviewers": null, "decision": {"verdict": "approved", "by": "abe"}}}),
            "cannot be changed",
        ),
        (SUPPORT, json!({"spec": {"value": {"amount": 1}}}), "cannot be changed"),
        (FINANCE, json!({"metadata": {"labels": {"weir.dev/run-uid": "other"}}}), "another owner"),
        (SUPPORT, approved("sam"), r#"put "by": "sue" in spec.decision"#),
        (SUPPORT, decision(json!({"verdict": "approved"})), r#"put "by": "sue" in spec.decision"#),
        (SUPPORT, decision(json!({"verdict": "approved", "by": "sue", "edits": {"order": 1}})), "fields are [amount]"),
        (SUPPORT, decision(json!({"verdict": "delegated", "by": "sue"})), "needs `delegateTo`"),
    ] {
        refused(team.patch(user, &first, patch), reason).await;
    }
    let status = json!({"status": {"phase": "Expired"}});
    refused(team.patch(AUTHOR, &first, status).args(["--subresource=status"]), "forbidden").await;
    refused(team.kubectl(AUTHOR, &["delete", &first]), "forbidden").await;
    refused(team.weir(AUTHOR, &home, &["approve", "refund-4411"]), "not a reviewer").await;
    let own = resource("Approval", "own", json!({"run": "refund-4411", "path": "review", "prompt": "?"})).to_string();
    refused(team.0.kubectl(&["create", "-f", "-"]).stdin(own), "only an executor creates").await;

    team.weir(SUPPORT, &home, &["approve", "refund-4411", "--delegate", "fay"]).succeed().await;
    for again in [approved("sue"), decision(Value::Null)] {
        refused(team.patch(SUPPORT, &first, again), "already been decided, by sue").await;
    }
    let second = pending(&team.0).await;
    let object = format!("approvals.weir.dev/{second}");
    refused(team.patch(SUPPORT, &object, approved("sue")), "not a reviewer").await;
    assert_eq!(mock.calls("/refunds"), 0);
    let edited = decision(json!({"verdict": "approved", "by": "fay", "edits": {"amount": 80}}));
    team.patch(FINANCE, &object, edited).succeed().await;
    assert_eq!(team.0.finished("refund-4411").await["status"]["output"], "paid");
    assert_eq!(mock.bodies("/refunds"), [json!({"order": 4411, "amount": 80})]);
    let approval = team.0.wait_for("approvals", &second, |it| it["status"]["phase"] == "Approved").await;
    assert_eq!(condition(&approval, "Ready")["status"], "True");
}

#[tokio::test]
#[ignore = "needs a cluster"]
async fn a_cancel_or_an_expiry_closes_the_question_and_a_deletion_is_no_yes() {
    let team = Team::create().await;
    let yes = || decision(json!({"verdict": "approved", "by": "sue"}));
    for (run, ask, phase, reason) in [
        ("cancelled", json!({}), "Withdrawn", "Cancelled"),
        ("expired", json!({"expiresAfter": "7s"}), "Expired", "NodeRejected"),
        ("deleted", json!({"expiresAfter": "1h", "onExpiry": "approve"}), "", "NodeInterrupted"),
    ] {
        team.0.apply(&run_of(run, json!([{"name": "review", "approval": ask}]))).await;
        let name = pending(&team.0).await;
        let object = format!("approvals.weir.dev/{name}");
        if run != "expired" {
            team.0.wait_for("runs", run, |run| run["status"]["phase"] == "Waiting").await;
            let ending =
                if run == "deleted" { team.0.kubectl(&["delete", &object]) } else { team.0.weir(&["cancel", run]) };
            ending.succeed().await;
        }
        assert_eq!(team.0.finished(run).await["status"]["reason"], reason);
        if !phase.is_empty() {
            team.0.wait_for("approvals", &name, |approval| approval["status"]["phase"] == phase).await;
            refused(team.patch(SUPPORT, &object, yes()), &format!("is {phase}, so a decision would do nothing")).await;
        }
    }
}

#[tokio::test]
#[ignore = "needs a cluster"]
async fn a_decision_reaches_a_busy_child_run_through_its_parents_name() {
    let namespace = Namespace::create("busy").await;
    let mock = Mock::start(Reach::Pods, json!({"/slow": {"hold": true}, "/pay": {}})).await;
    let nodes = json!([
        {"name": "slow", "http": {"connection": "api", "path": "/slow"}},
        {"name": "pay", "requireApproval": true, "http": {"connection": "api", "path": "/pay"}},
    ]);
    let objects = manifests(&[mock.resources(), vec![resource("Flow", "inner", json!({"nodes": nodes}))]].concat());
    let parent = run_of("parent", json!([{"name": "call", "flow": {"name": "inner", "pool": "default"}}]));
    namespace.apply(&(objects + &parent)).await;
    namespace.wait_for("runs", "parent", |run| run["status"]["phase"] == "Waiting").await;
    pending(&namespace).await;
    namespace.weir(&["approve", "parent"]).succeed().await;
    mock.called("/pay", 1).await;
    mock.release();
    assert_eq!(namespace.finished("parent").await["status"]["phase"], "Succeeded");
}
