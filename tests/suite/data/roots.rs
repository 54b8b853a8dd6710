//! The `files` toolset does the same in every place for files.

use serde_json::{Value, json};

use super::{check, each, home};
use crate::support::resource;

fn call(operation: &str, arguments: Value, expected: impl Into<Value>) -> (Value, Value) {
    (json!({"operation": operation, "arguments": arguments}), expected.into())
}

fn file(path: &str, size: usize) -> Value {
    json!({"path": path, "type": "file", "size": size})
}

async fn every_operation(root: &str, others: &[Value], arguments: &[&str]) {
    let put = |operation, path: &str, content: &str| {
        call(operation, json!({"path": path, "content": content}), json!({"path": path, "written": content.len()}))
    };
    let (plan, odd) = ("notes/plan.md", "notes/old/Zoë 100%#?.txt");
    let folder = |path| json!({"path": path, "type": "folder", "size": 0});
    let calls = [
        call("list", json!({}), json!([])),
        put("write", plan, "a longer first draft"),
        put("write", plan, "one\n"),
        put("append", plan, "Two\nthree\n"),
        put("append", odd, "two"),
        put("write", "notes.txt", ""),
        call("read", json!({"path": "./notes//plan.md", "fromLine": 2, "limit": 1}), "Two\n"),
        call("list", json!({}), json!([folder("notes"), file("notes.txt", 0)])),
        call("list", json!({"path": "notes/", "recursive": true}), json!([file(odd, 3), file(plan, 14)])),
        call("search", json!({"pattern": "*.MD"}), json!({"matches": [file(plan, 14)], "truncated": false})),
        call(
            "search",
            json!({"text": "TWO", "limit": 1}),
            json!({"matches": [{"path": odd, "line": 1, "text": "two"}], "truncated": true}),
        ),
        call("move", json!({"path": plan, "to": "notes.txt"}), "~`notes.txt` already exists"),
        call("move", json!({"path": "none", "to": "other"}), "~there is no file `none`"),
        call("move", json!({"path": plan, "to": "backup/"}), json!({"path": "backup/plan.md", "from": plan})),
        call("info", json!({"path": plan}), json!({"path": plan, "type": null})),
        call("info", json!({"path": "backup"}), folder("backup")),
        call("read", json!({"path": plan}), "~there is no file `notes/plan.md`"),
        call("read", json!({"path": "backup/../../flow.yaml"}), "~denied: "),
        call("write", json!({"path": "/a", "content": ""}), "~denied: "),
        call("write", json!({"path": "a"}), "~content"),
        call("delete", json!({"path": "."}), "~denied: `.` is the root"),
        call("delete", json!({"path": "notes"}), json!({"path": "notes", "deleted": true})),
        call("delete", json!({"path": "notes"}), "~there is no file"),
        call("list", json!({"recursive": true}), json!([file("backup/plan.md", 14), file("notes.txt", 0)])),
    ];
    let home = home(&each(&format!("files: {{allowDelete: true, {root}}}")), others);
    std::fs::create_dir(home.path().join("root")).unwrap();
    check(&home, arguments, &calls).await;
}

#[tokio::test]
async fn in_the_workspace_of_a_run() {
    every_operation("", &[], &[]).await;
}

#[tokio::test]
async fn in_the_workspace_of_a_conversation() {
    every_operation("workspace: conversation", &[], &["--conversation", "c"]).await;
}

#[tokio::test]
async fn in_a_folder() {
    every_operation("folder: here", &[], &["--folder", "here=root"]).await;
}

#[tokio::test]
async fn only_what_the_node_allows_is_offered() {
    let (write, delete) = (json!({"path": "a", "content": ""}), json!({"path": "a"}));
    check(&home(&each("files: {}"), &[]), &[], &[call("delete", delete, "~offers no operation")]).await;
    check(&home(&each("files: {readOnly: true}"), &[]), &[], &[call("write", write, "~offers no operation")]).await;
    check(&home(&each("files: {folder: here}"), &[]), &[], &[call("list", json!({}), "~denied: there is no folder")])
        .await;
}

#[tokio::test]
async fn a_config_map_is_read_only_if_it_has_the_label() {
    let docs = |labels: Value| {
        let metadata = json!({"name": "docs", "labels": labels});
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"a": "Zoë"}, "binaryData": {"b": "aGk="}})
    };
    let flow = each("file: {configMap: docs}");
    let pairs = [(json!("a"), json!("Zoë")), (json!("b"), json!("hi")), (json!("other"), json!("~no file `other`"))];
    check(&home(&flow, &[docs(json!({"weir.dev/files": "true"}))]), &[], &pairs).await;
    for (objects, why) in [(vec![docs(json!({}))], "without the label"), (vec![], "ConfigMap `docs`: add")] {
        let refused = home(&flow, &objects).weir(&["run", "flow.yaml"]).output().await;
        assert!(refused.code == Some(2) && refused.stderr.contains(why), "{refused:?}");
    }
}

/// A Connection with that name to a new folder of the test bucket, and its Secret.
pub fn bucket(name: &str, url: &str, prefix: &str) -> [Value; 2] {
    let service = crate::support::tier::s3();
    let key = json!({"secretKeyRef": {"name": name, "key": "key"}});
    let s3 = json!({
        "url": url, "bucket": service.bucket, "prefix": prefix, "accessKeyId": service.access_key, "secretAccessKeyFrom": key,
    });
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": {"key": service.secret_key}});
    [secret, resource("Connection", name, json!({"s3": s3}))]
}

mod s3 {
    use super::*;
    use crate::support::{tier, unique};

    #[tokio::test]
    #[ignore = "needs S3"]
    async fn in_a_bucket() {
        every_operation("connection: b", &bucket("b", &tier::s3().url, &unique("files-")), &[]).await;
    }

    #[tokio::test]
    #[ignore = "needs S3"]
    async fn appends_at_the_same_time_are_all_kept() {
        let flow = "nodes:
  - {name: each, input: [1, 2, 3, 4, 5, 6], forEach: {node: add}}
  - {name: add, files: {connection: b, operation: append, arguments: {path: log, content: x}}}
  - {name: log, file: {connection: b, source: log}}
edges: [{from: each, to: log}]";
        let home = home(flow, &bucket("b", &tier::s3().url, &unique("files-")));
        assert_eq!(home.weir(&["run", "flow.yaml"]).succeed().await, "xxxxxx\n");
    }
}
