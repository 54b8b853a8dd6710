//! The commands that only read manifests.

use serde_json::json;

use super::{assert_ends, folder, template};
use crate::support::{Command, Folder, repository, weir};

#[tokio::test]
async fn every_sample_passes_strict_lint() {
    for sample in std::fs::read_dir(repository("config/samples")).unwrap() {
        weir(&["lint", "--strict"]).args([sample.unwrap().path()]).succeed().await;
    }
}

#[tokio::test]
async fn lint_exits_with_2_at_an_error_and_not_at_a_warning() {
    let flow = "apiVersion: weir.dev/v1alpha1\nkind: Flow\nmetadata: {name: a}\nspec:\n  nodes:\n  - {name: a, template: {text: no}}\n";
    assert_ends(&weir(&["lint", "-"]).stdin(flow).output().await, 0, "<stdin>:6:32");
    assert_ends(&weir(&["lint", "-", "--strict"]).stdin(flow).output().await, 2, "1 warning");
    assert_ends(&weir(&["lint", "-"]).stdin(flow.replace("text", "txet")).output().await, 2, "did you mean `text`?");
    assert_ends(&weir(&["lint", "-"]).output().await, 2, "none of Weir's objects");
}

#[tokio::test]
async fn a_folder_may_hold_anything_else() {
    let home = folder(json!([template("a", "found")]));
    let flow = std::fs::read_to_string(home.path().join("flow.yaml")).unwrap().replace('\n', "\r\n");
    home.write(
        "all/deep/flow.yml",
        format!("\u{feff}{flow}").encode_utf16().flat_map(u16::to_be_bytes).collect::<Vec<_>>(),
    );
    home.write("all/web.yaml", "apiVersion: apps/v1\nkind: Deployment\nspec: {paused: yes}\n");
    home.write("all/chart/values.yaml", "replicas: {{ broken\n");
    home.write("all/package.json", "[1, 2]");
    home.write("all/notes.txt", flow.replace("main", "other"));
    home.write("all/.git/old.yaml", flow.replace("main", "other"));
    assert_eq!(home.weir(&["run", "all", "-q"]).output().await.printed(), "found\n");
}

#[tokio::test]
async fn a_file_in_another_encoding_is_refused_at_its_line() {
    let home = Folder::with(&[]);
    home.write("flow.yaml", b"kind: Flow\n# caf\xe9\n");
    assert_ends(&home.weir(&["lint", "flow.yaml"]).output().await, 2, "flow.yaml:2: this is not UTF-8");
}

#[tokio::test]
async fn a_flow_is_drawn_and_a_printed_run_colours_it() {
    let home = folder(json!([template("a", "1"), template("b", "2")]));
    assert_ends(&home.weir(&["graph", "flow.yaml"]).output().await, 0, "n0 --> n1");
    let run = home.weir(&["run", "flow.yaml", "-o", "json"]).succeed().await;
    let image = home.weir(&["graph", "flow.yaml", "-", "-o", "svg"]).stdin(run).succeed().await;
    assert!(image.starts_with("<svg") && image.contains("success"), "{image}");
}

#[tokio::test]
async fn it_is_a_kubectl_plugin_and_completes_itself() {
    let home = Folder::with(&[]);
    let plugin = home.path().join("kubectl-weir");
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_weir"), &plugin).unwrap();
    assert_ends(&Command::new(plugin, &["get", "--help"]).output().await, 0, "Usage: kubectl weir get");
    assert_ends(&weir(&["completions", "bash"]).output().await, 0, "--input-json");
    assert!(weir(&["schema"]).output().await.json()["definitions"]["Flow"].is_object());
}
