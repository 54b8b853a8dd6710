//! What only a whole process or a real server can show of the clients. `tests/cases/` has the rest.

mod model;

use serde_json::{Value, json};

use crate::support::{Command, Folder, Mock, Reach, manifests, named, resource};

/// Runs a Flow of these unconnected nodes among the other objects, and gives the Run's status.
async fn run(nodes: Value, mut objects: Vec<Value>, input: &str, adjust: impl FnOnce(Command) -> Command) -> Value {
    objects.push(resource("Flow", "main", json!({"nodes": nodes})));
    let folder = Folder::with(&[("all.yaml", &manifests(&objects))]);
    adjust(folder.weir(&["run", "all.yaml", "--input", input, "-o", "json"])).output().await.json()["status"].take()
}

#[tokio::test]
async fn a_url_in_a_flow_or_an_image_cannot_reach_this_machine() {
    let mock = Mock::start(Reach::Loopback, json!({"/x": {}, "model": "seen"})).await;
    let nodes = json!([
        {"name": "written", "onError": "skip", "http": {"url": format!("{}/x", mock.url)}},
        {"name": "given", "onError": "skip", "http": {"url": "{{ input }}/x"}},
        {"name": "image", "onError": "skip", "llm": {"images": ["{{ input }}/x"]}},
    ]);
    let status = run(nodes, mock.resources(), &mock.url.replace("http", "https"), |weir| weir).await;
    for node in ["written", "given", "image"] {
        assert_eq!(named(&status["nodes"], node)["outcome"], "denied", "{status:#}");
    }
    assert!(mock.requests().is_empty());
}

#[tokio::test]
async fn retries_keep_their_idempotency_key_and_ignore_the_environments_proxy() {
    let mock = Mock::start(Reach::Loopback, json!({"/a": [{"status": 429}, {}], "/b": {}})).await;
    let proxy = Mock::start(Reach::Loopback, json!({})).await;
    let nodes = ["a", "b"].map(|name| json!({"name": name, "http": {"connection": "api", "path": name}}));
    let proxied = |weir: Command| weir.env("HTTP_PROXY", &proxy.url).env("ALL_PROXY", &proxy.url);
    assert_eq!(run(json!(nodes), mock.resources(), "", proxied).await["phase"], "Succeeded");
    assert!(proxy.requests().is_empty());

    let mut requests = mock.requests();
    requests.sort_by(|a, b| a.path.cmp(&b.path));
    let keys: Vec<_> = requests.iter().map(|request| request.header("idempotency-key").unwrap()).collect();
    assert!(matches!(keys[..], [first, again, other] if first == again && first != other), "{keys:?}");
}
