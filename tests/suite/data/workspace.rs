//! What a Run leaves behind: its files, and what it printed.

use super::home;

#[tokio::test]
async fn a_retry_has_the_uploads_and_the_edits_of_the_work_that_it_keeps() {
    let flow = "nodes:
  - {name: first, files: {operation: append, arguments: {path: log, content: ' first'}}}
  - {name: second, files: {operation: append, arguments: {path: log, content: ' second'}}}
edges: [{from: first, to: second}]";
    let home = home(flow, &[]);
    home.write("given", "upload");
    let weir = |line: &str| home.weir(&line.split(' ').collect::<Vec<_>>()).args(["--store", "runs.db"]);
    weir("run flow.yaml --name a --file log=given").succeed().await;
    home.write("given", "changed");
    assert_eq!(weir("run flow.yaml --name a --file log=given").output().await.code, Some(2));

    weir("retry a --name b --from second").succeed().await;
    weir("retry b --name c --from first").succeed().await;
    for run in ["a", "b", "c"] {
        assert_eq!(weir(&format!("output {run} --file log")).succeed().await, "upload first second", "{run}");
    }
    assert_eq!(weir("output c --files").succeed().await, "log\n");
    assert!(weir("output c --file logs").output().await.stderr.contains("did you mean `log`"));
}

#[tokio::test]
async fn the_runs_of_a_conversation_share_its_files() {
    let flow = "nodes:
  - {name: add, files: {workspace: conversation, operation: append, arguments: {path: log, content: x}}}
  - {name: log, file: {workspace: conversation, source: log}}
edges: [{from: add, to: log}]";
    let home = home(flow, &[]);
    let run = |id| home.weir(&["run", "flow.yaml", "--conversation", id]).succeed();
    assert_eq!(run("ours").await, "x\n");
    tokio::join!(run("ours"), run("ours"), run("ours"), run("theirs"));
    assert_eq!(run("ours").await, "xxxxx\n");
}

#[tokio::test]
async fn what_code_printed_is_in_the_logs_even_if_it_runs_out_of_time() {
    let flow = r#"nodes: [{name: c, code: {timeout: 1s, source: "print('seen', 7)\nwhile True:\n  print('é' * 999)\nRESULT = 1"}}]"#;
    let home = home(flow, &[]);
    assert_eq!(home.weir(&["run", "flow.yaml", "--name", "a"]).output().await.code, Some(1));
    let logs = home.weir(&["logs", "a", "--local"]).succeed().await;
    assert!(logs.contains("c printed: seen 7\n") && logs.contains("only the first 64 KiB") && logs.len() < 70_000);
}
