//! The command line, as its users meet it.

mod batch;
mod cluster;
mod decide;
mod manifests;
mod run;
mod stored;

use serde_json::{Value, json};

use crate::support::{Command, Folder, Mock, Output, Process, Reach, eventually, manifests, resource};

/// A Flow in which each node leads to the next.
fn chain(nodes: Value) -> Value {
    let names: Vec<_> = nodes.as_array().unwrap().iter().map(|node| &node["name"]).collect();
    let edges: Vec<_> = names.windows(2).map(|pair| json!({"from": pair[0], "to": pair[1]})).collect();
    resource("Flow", "main", json!({"nodes": nodes, "edges": edges}))
}

/// A node that posts its input to the mock's path of its own name.
fn call(name: &str) -> Value {
    json!({"name": name, "http": {"connection": "api", "path": format!("/{name}")}})
}

fn template(name: &str, text: &str) -> Value {
    json!({"name": name, "template": {"text": text}})
}

/// A folder with the [`chain`] of these nodes in `flow.yaml`.
fn folder(nodes: Value) -> Folder {
    Folder::with(&[("flow.yaml", &manifests(&[chain(nodes)]))])
}

/// The same, with a mock whose Model, Connection and Secret are in `services.yaml`.
async fn with_mock(nodes: Value, script: Value) -> (Folder, Mock) {
    let (folder, mock) = (folder(nodes), Mock::start(Reach::Loopback, script).await);
    folder.write("services.yaml", manifests(&mock.resources()));
    (folder, mock)
}

#[track_caller]
fn assert_ends(output: &Output, code: i32, words: &str) {
    assert!(
        output.code == Some(code) && output.printed().contains(words),
        "expected {code} and `{words}`: {output:#?}"
    );
}

/// Starts `weir` with its standard error in a file, which [`logged`] can read while it runs.
fn start_logged(home: &Folder, arguments: &str) -> Process {
    let script = format!(r#"exec env -i HOME="$PWD" "$0" {arguments} 2>stderr.log"#);
    Command::new("sh", &["-c", &script, env!("CARGO_BIN_EXE_weir")]).current_dir(home.path()).spawn()
}

async fn logged(home: &Folder, words: &str) {
    eventually(words, async || {
        let log = std::fs::read_to_string(home.path().join("stderr.log")).unwrap_or_default();
        if log.contains(words) { Ok(()) } else { Err(log) }
    })
    .await;
}
