//! `weir approve` and `weir reject`, on a local store.

use serde_json::{Value, json};

use crate::support::{Command, Folder, Mock, Reach, eventually, manifests, repository, resource};

fn weir(folder: &Folder, line: &str) -> Command {
    folder.weir(&line.split(' ').collect::<Vec<_>>()).args(["--store", "runs.db"]).env("USER", "ann")
}

fn with_nodes(nodes: Value) -> Folder {
    Folder::with(&[("flow.yaml", &manifests(&[resource("Flow", "main", json!({"nodes": nodes}))]))])
}

async fn ends(folder: &Folder, line: &str, code: i32, saying: &str) {
    let output = weir(folder, line).output().await;
    assert!(output.code == Some(code) && output.printed().contains(saying), "{output:#?}");
}

const RUN: &str = "run flow.yaml --name r";

#[tokio::test]
async fn the_refund_sample_is_delegated_edited_and_paid() {
    let mock = Mock::start(Reach::Loopback, json!({"/chat": {}, "/refunds": {"text": "paid"}})).await;
    let sample = std::fs::read_to_string(repository("config/samples/refund.yaml")).unwrap();
    let folder = Folder::with(&[("flow.yaml", &sample.replace("https://shop.example.com/api", &mock.url))]);
    ends(&folder, RUN, 3, "weir approve r").await;
    ends(&folder, "approve r --edit order=1", 2, "`order` is not editable: only amount").await;
    ends(&folder, "approve r --edit amount=lots", 2, "not JSON").await;
    ends(&folder, "approve r --delegate group:finance", 0, "delegated to group finance by ann").await;
    ends(&folder, RUN, 3, "Waiting").await;
    ends(&folder, "approve r --edit amount=80", 0, "approved with edits by ann").await;
    ends(&folder, "reject r", 2, "nothing was decided").await;
    ends(&folder, RUN, 0, "paid").await;
    assert_eq!(mock.bodies("/refunds"), [json!({"order": 4411, "amount": 80})]);
    assert_eq!(mock.bodies("/chat").iter().map(|body| &body["to"][0]).collect::<Vec<_>>(), ["support", "finance"]);
}

#[tokio::test]
async fn one_of_several_is_named_and_a_long_timer_beside_them_does_not_keep_the_process() {
    let folder = with_nodes(json!([
        {"name": "a", "approval": {}}, {"name": "b", "approval": {}}, {"name": "c", "wait": {"for": "1h"}},
    ]));
    ends(&folder, RUN, 3, "Waiting").await;
    ends(&folder, "approve r", 2, "several Approvals").await;
    ends(&folder, "approve r z", 2, "no Approval `z`").await;
    ends(&folder, "reject r b --request-changes --note shorter", 0, "sent back").await;
    ends(&folder, RUN, 1, "sent back for changes by ann: shorter").await;
}

#[tokio::test]
async fn a_decision_after_a_cancel_or_an_expiry_does_nothing_and_says_so() {
    let folder = with_nodes(json!([{"name": "a", "approval": {"expiresAfter": "7s"}}]));
    for name in ["r", "cancelled"] {
        ends(&folder, &format!("run flow.yaml --name {name}"), 3, "Waiting").await;
    }
    ends(&folder, "cancel cancelled", 0, "").await;
    ends(&folder, "approve cancelled", 2, "is Cancelled, so a decision would do nothing").await;
    let expiry: jiff::Timestamp =
        weir(&folder, "get r -o json").output().await.json()["status"]["wakeAt"].as_str().unwrap().parse().unwrap();
    eventually("the expiry", async || (jiff::Timestamp::now() > expiry).then_some(()).ok_or("not yet")).await;
    ends(&folder, "approve r", 2, "expired").await;
    ends(&folder, RUN, 1, "nobody decided in time").await;
}

#[tokio::test]
async fn a_decision_reaches_a_run_that_is_busy_with_something_else() {
    let mock = Mock::start(Reach::Loopback, json!({"/slow": {"hold": true}, "/pay": {}})).await;
    let nodes = json!([
        {"name": "slow", "http": {"connection": "api", "path": "/slow"}},
        {"name": "pay", "requireApproval": true, "http": {"connection": "api", "path": "/pay"}},
    ]);
    let documents = [mock.resources(), vec![resource("Flow", "main", json!({"nodes": nodes}))]].concat();
    let folder = Folder::with(&[("flow.yaml", &manifests(&documents))]);
    let mut running = weir(&folder, RUN).spawn();
    mock.called("/slow", 1).await;
    eventually("the question", async || {
        let output = weir(&folder, "approve r").output().await;
        (output.code == Some(0)).then_some(()).ok_or(output.stderr)
    })
    .await;
    mock.called("/pay", 1).await;
    mock.release();
    assert_eq!(running.output().await.code, Some(0));
}

#[tokio::test]
async fn a_misspelt_field_of_require_approval_is_refused() {
    let folder = with_nodes(json!([{"name": "a", "requireApproval": {"reviewer": {}}, "template": {"text": "x"}}]));
    ends(&folder, RUN, 2, "did you mean `reviewers`").await;
}
