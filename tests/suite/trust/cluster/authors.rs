//! What someone who writes Weir's objects cannot reach.

use k8s_openapi::api::rbac::v1::Role;
use serde_json::{Value, json};

use super::team::{AUTHOR, INTEGRATOR, Team, refused};
use crate::support::{Namespace, eventually, kubectl, manifests, resource};

fn from(secret: &str) -> Value {
    json!({"secretKeyRef": {"name": secret, "key": "key"}})
}

fn connection(name: &str, secrets: &[&str]) -> Value {
    let header = |(index, secret)| json!({"name": format!("x-{index}"), "valueFrom": from(secret)});
    let headers: Vec<_> = secrets.iter().copied().enumerate().map(header).collect();
    resource("Connection", name, json!({"http": {"url": "http://127.0.0.1:9", "headers": headers}}))
}

fn run(name: &str, mut spec: Value) -> Value {
    spec["flow"] = json!({"nodes": [{"name": "say", "template": {"text": "hi"}}]});
    resource("Run", name, spec)
}

#[tokio::test]
#[ignore = "needs a cluster"]
async fn a_secret_is_named_or_redirected_only_by_someone_who_may_read_it() {
    let team = Team::create().await;
    let model = json!({"provider": "openai", "model": "m", "url": "http://127.0.0.1:9", "apiKeyFrom": from("shop")});
    let database = resource("Connection", "db", json!({"postgres": {"urlFrom": from("shop")}}));
    let trigger = |name, auth| resource("Trigger", name, json!({"auth": auth, "run": {"flowRef": {"name": "f"}}}));
    let signed = trigger("signed", json!({"hmac": {"secretFrom": from("shop")}}));
    let bearer = trigger("bearer", json!({"bearer": {"tokenFrom": from("shop")}}));
    for object in [resource("Model", "m", model), database, connection("shop", &["shop"; 32]), signed, bearer] {
        refused(team.create_as(AUTHOR, &object), "names the Secret shop, which you may not get").await;
        team.create_as(INTEGRATOR, &object).succeed().await;
    }
    let mut last = vec!["shop"; 31];
    last.push("payroll");
    refused(team.create_as(INTEGRATOR, &connection("more", &last)), "names the Secret payroll").await;
    team.create_as(AUTHOR, &connection("plain", &[])).succeed().await;

    let (shop, elsewhere) = ("connections.weir.dev/shop", json!({"spec": {"http": {"url": "http://127.0.0.1:7"}}}));
    refused(team.patch(AUTHOR, shop, elsewhere.clone()), "names the Secret shop").await;
    team.patch(AUTHOR, shop, json!({"metadata": {"labels": {"team": "a"}}})).succeed().await;
    team.patch(INTEGRATOR, shop, elsewhere).succeed().await;
}

#[tokio::test]
#[ignore = "needs a cluster"]
async fn every_one_of_many_secrets_is_checked_or_the_object_is_refused() {
    let team = Team::create().await;
    let names: Vec<_> = (0..17).map(|number| format!("s{number}")).collect();
    let names: Vec<_> = names.iter().map(String::as_str).collect();
    let rules =
        json!({"rules": [{"apiGroups": [""], "resources": ["secrets"], "verbs": ["get"], "resourceNames": names}]});
    team.0.kubectl(&["patch", "role", "shop-secret", "--patch", &rules.to_string()]).succeed().await;
    refused(team.create_as(INTEGRATOR, &connection("many", &names)), "more than 16").await;
    refused(team.create_as(INTEGRATOR, &connection("many", &[&names[..15], &["payroll"]].concat())), "payroll").await;
    team.create_as(INTEGRATOR, &connection("many", &names[..16])).succeed().await;
    team.0.apply(&connection("more", &names).to_string()).await;
}

#[tokio::test]
#[ignore = "needs a cluster"]
async fn executors_are_granted_only_the_secrets_that_the_policy_has_checked() {
    let team = Team::create().await;
    let header = json!({"name": "x", "value": from("payroll")});
    let untyped = resource("Connection", "odd", json!({"http": {"url": "http://127.0.0.1:9", "headers": [header]}}));
    // The webhook refuses this too, unless it is down.
    team.create_as(AUTHOR, &untyped).output().await;
    team.create_as(INTEGRATOR, &connection("shop", &["shop"])).succeed().await;
    team.create_as(AUTHOR, &run("r", json!({"input": from("payroll")}))).succeed().await;
    team.0.finished("r").await;
    let role = team.0.api::<Role>().get("weir-executor").await.unwrap();
    let mut rules = role.rules.unwrap();
    rules.retain(|rule| rule.resources.iter().flatten().any(|resource| resource == "secrets"));
    assert_eq!(
        json!(rules),
        json!([{"apiGroups": [""], "resources": ["secrets"], "resourceNames": ["shop"], "verbs": ["get"]}])
    );
}

#[tokio::test]
#[ignore = "needs a cluster"]
async fn an_author_cannot_pick_a_service_account_forge_a_parent_or_rewrite_a_run() {
    let team = Team::create().await;
    let pool = resource("ExecutorPool", "own", json!({"podTemplate": {"spec": {"serviceAccountName": "deployer"}}}));
    refused(team.create_as(AUTHOR, &pool), "needs the right to create pods").await;
    team.0.apply(&resource("ExecutorPool", "own", json!({})).to_string()).await;
    refused(team.patch(AUTHOR, "executorpools.weir.dev/own", pool), "needs the right to create pods").await;
    refused(team.create_as(AUTHOR, &run("r", json!({"serviceAccountName": "deployer"}))), "unknown field").await;

    let parent = json!({"parent": {"name": "other", "uid": "1", "path": "call"}});
    refused(team.create_as(AUTHOR, &run("r", parent.clone())), "spec.parent is set only by an executor").await;
    team.create_as(AUTHOR, &run("r", json!({}))).succeed().await;
    for spec in [parent, json!({"input": "other"}), json!({"pool": "own"})] {
        refused(team.patch(AUTHOR, "runs.weir.dev/r", json!({"spec": spec})), "may change").await;
    }
    team.patch(AUTHOR, "runs.weir.dev/r", json!({"spec": {"ttl": "1d", "cancel": true}})).succeed().await;

    let status = team.patch(AUTHOR, "runs.weir.dev/r", json!({"status": {"phase": "Succeeded"}}));
    refused(status.args(["--subresource=status"]), "forbidden").await;
    refused(team.create_as(AUTHOR, &resource("Journal", "j", json!({"epoch": 1}))), "forbidden").await;
}

#[tokio::test]
#[ignore = "needs a cluster"]
async fn an_author_cannot_reach_another_namespace() {
    let (team, other) = (Team::create().await, Namespace::create("other").await);
    other.apply(&manifests(&[connection("theirs", &[])])).await;
    let calling = |connection: &str| {
        resource("Run", "r", json!({"flow": {"nodes": [{"name": "call", "http": {"connection": connection}}]}}))
    };
    let mut across = calling("theirs");
    across["spec"]["flow"]["nodes"][0]["http"]["namespace"] = json!(other.name);
    refused(team.create_as(AUTHOR, &across), "unknown field").await;
    team.create_as(AUTHOR, &calling("theirs")).succeed().await;
    let run = team.0.wait_for("runs", "r", |run| run["status"]["waitingFor"][0]["name"] == "theirs").await;
    assert_eq!(run["status"]["phase"], "Pending");

    team.create_as(AUTHOR, &self::run("plain", json!({}))).succeed().await;
    team.0.finished("plain").await;
    let executor = format!("system:serviceaccount:{}:weir-executor", team.0.name);
    for (namespace, request) in
        [(&other, "get connections.weir.dev"), (&team.0, "create pods"), (&team.0, "patch approvals.weir.dev")]
    {
        let answer = namespace.kubectl(&["auth", "can-i", "--as", &executor]).args(request.split(' ')).output().await;
        assert_eq!(answer.stdout.trim(), "no", "an executor may {request}");
    }
}

#[tokio::test]
#[ignore = "needs a cluster"]
async fn the_policies_fit_the_schemas() {
    let list = ["get", "validatingadmissionpolicies", "--selector=app.kubernetes.io/instance=weir", "--output=json"];
    let policies = eventually("the policies to be checked", async || {
        let policies = kubectl(&list).output().await.json()["items"].take();
        let checked = |policy: &Value| policy["status"]["observedGeneration"] == policy["metadata"]["generation"];
        policies.as_array().filter(|all| !all.is_empty() && all.iter().all(checked)).cloned().ok_or("not all")
    })
    .await;
    for policy in policies {
        let warnings = &policy["status"]["typeChecking"]["expressionWarnings"];
        assert!(warnings.is_null(), "{}: {warnings:#}", policy["metadata"]["name"]);
    }
}
