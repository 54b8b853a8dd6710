//! `weir run --inputs`.

use serde_json::{Value, json};

use super::{assert_ends, call, folder, logged, start_logged, template, with_mock};

fn column(lines: &str, pointer: &str) -> Value {
    let cell = |line| serde_json::from_str::<Value>(line).unwrap().pointer(pointer).cloned().unwrap_or_default();
    lines.lines().map(cell).collect()
}

#[tokio::test]
async fn runs_are_printed_in_order_and_a_failure_stops_none() {
    let pause = json!({"name": "pause", "wait": {"for": "{{ input * 100 }}ms"}});
    let home = folder(json!([pause, {"name": "share", "transform": {"expression": "12 // input"}}]));
    home.write("in.jsonl", "\u{feff}3\r\n\r\n0\r\n  \r\n1");
    let output = home.weir(&["run", "flow.yaml", "--inputs", "in.jsonl", "--name", "b"]).output().await;
    assert_ends(&output, 1, "2 succeeded, 1 failed");
    assert_eq!(column(&output.stdout, "/status/output"), json!([4, null, 12]));
    assert_eq!(column(&output.stdout, "/metadata/name"), json!(["b-1", "b-2", "b-3"]));
}

#[tokio::test]
async fn a_bad_line_in_a_file_is_refused_before_anything_runs() {
    let (home, mock) = with_mock(json!([call("pay")]), json!({"/pay": {}})).await;
    home.write("in.jsonl", "1\n\nplain text\n");
    assert_ends(&home.weir(&["run", ".", "--inputs", "in.jsonl"]).output().await, 2, "in.jsonl:3: not JSON");
    assert_eq!(mock.calls("/pay"), 0);
}

#[tokio::test]
async fn a_pipe_is_run_up_to_its_first_bad_line() {
    let home = folder(json!([template("echo", "{{ input }}")]));
    let output = home.weir(&["run", "flow.yaml", "--inputs", "-"]).stdin("1\n\"b\"\n{\n4\n").output().await;
    assert_ends(&output, 2, "<stdin>:3: not JSON");
    assert_eq!(column(&output.stdout, "/status/output"), json!([1, "b"]));
}

#[tokio::test]
async fn a_batch_keeps_its_limit_and_resumes_without_repeating_a_call() {
    let (home, mock) = with_mock(json!([call("pay")]), json!({"/pay": {"hold": true}})).await;
    home.write("in.jsonl", "1\n2\n3\n4\n5\n6\n7\n");
    let arguments = "run . --inputs in.jsonl --concurrency 3 --name b";
    let mut process = start_logged(&home, arguments);
    mock.called("/pay", 3).await;
    process.signal("TERM").await;
    logged(&home, "Stopping").await;
    mock.release();
    assert_eq!((process.output().await.code, mock.calls("/pay")), (Some(130), 3));
    logged(&home, "`--name b`").await;

    let lines = home.weir(&arguments.split(' ').collect::<Vec<_>>()).succeed().await;
    assert_eq!(column(&lines, "/spec/input"), json!([1, 2, 3, 4, 5, 6, 7]));
    assert_eq!((mock.calls("/pay"), mock.overlap()), (7, 3));
}
