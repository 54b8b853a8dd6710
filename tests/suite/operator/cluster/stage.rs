//! What these tests share.

use k8s_openapi::api::core::v1::Pod;
use serde_json::{Value, json};

use crate::support::{Mock, Namespace, Reach, condition, eventually, manifests, resource};

/// A flow that gives its input back.
pub fn echo() -> Value {
    json!({"nodes": [{"name": "echo", "template": {"text": "{{ input }}"}}]})
}

/// A flow that posts its input to `/hold`, which [`holding`] answers only when it is released.
pub fn held() -> Value {
    json!({"nodes": [{"name": "call", "http": {"connection": "api", "path": "/hold"}}]})
}

/// A namespace with the Connection `api`, which leads to a mock with that script.
pub async fn scripted(prefix: &str, script: Value) -> (Namespace, Mock) {
    let (namespace, mock) = (Namespace::create(prefix).await, Mock::start(Reach::Pods, script).await);
    apply(&namespace, &mock.resources()).await;
    (namespace, mock)
}

pub async fn holding(prefix: &str) -> (Namespace, Mock) {
    scripted(prefix, json!({"/hold": {"hold": true}})).await
}

pub async fn apply(namespace: &Namespace, objects: &[Value]) {
    namespace.apply(&manifests(objects)).await;
}

/// A Run of the Flow `main`, with its own name as its input.
pub fn run(name: &str) -> Value {
    resource("Run", name, json!({"flowRef": {"name": "main"}, "input": name}))
}

pub fn pool(spec: Value) -> Value {
    resource("ExecutorPool", "default", spec)
}

/// A container that runs a shell script, at the `restricted` level.
pub fn busybox(name: &str, script: &str) -> Value {
    json!({
        "name": name, "image": "lab.local/busybox:latest", "imagePullPolicy": "Never", "args": ["-c", script],
        "command": ["/bin/sh"],
        "securityContext": {"runAsUser": 65532, "allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
    })
}

/// Waits until the `Ready` condition of an object has that reason, and gives the object.
pub async fn until(namespace: &Namespace, plural: &str, name: &str, reason: &str) -> Value {
    namespace.wait_for(plural, name, |object| condition(object, "Ready")["reason"] == reason).await
}

/// Waits until a Run has ended, insists that it has Succeeded, and gives its status.
pub async fn succeeded(namespace: &Namespace, run: &str) -> Value {
    let status = namespace.finished(run).await["status"].take();
    assert_eq!(status["phase"], "Succeeded", "{status:#}");
    status
}

/// Waits until the namespace has that many pods, and gives them.
pub async fn pods(namespace: &Namespace, count: usize) -> Vec<Pod> {
    eventually(&format!("{count} pods"), async || {
        let pods = namespace.api::<Pod>().list(&Default::default()).await.unwrap().items;
        if pods.len() == count { Ok(pods) } else { Err(pods.len()) }
    })
    .await
}

/// Waits until the namespace has an Event with that reason, and gives the messages of all such.
pub async fn events(namespace: &Namespace, reason: &str) -> String {
    eventually(&format!("the Event {reason}"), async || {
        let selector = format!("--field-selector=reason={reason}");
        let found = namespace.kubectl(&["get", "events", &selector, "-o=jsonpath={.items[*].message}"]).succeed().await;
        if found.is_empty() { Err("none") } else { Ok(found) }
    })
    .await
}

#[track_caller]
pub fn assert_has(text: &Value, part: &str) {
    assert!(text.as_str().is_some_and(|text| text.contains(part)), "no `{part}` in {text}");
}
