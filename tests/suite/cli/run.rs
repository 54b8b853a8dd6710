//! `weir run`.

use serde_json::json;

use super::{assert_ends, call, folder, logged, start_logged, template, with_mock};
use crate::support::{CANARY, Command, Folder, Mock, Reach, repository};

#[tokio::test]
async fn the_first_sample_needs_nothing_and_is_a_new_run_each_time() {
    let (home, sample) = (Folder::with(&[]), repository("config/samples/hello.yaml"));
    let output = home.weir(&["run"]).args([&sample]).output().await;
    let report =
        "ALERT: 3 errors and 2 warnings in 7 lines\n  2 × payments timed out\n  1 × order 4411 was not placed\n";
    assert_eq!(output.stdout, report);
    assert_ends(&output, 0, "✓ serious");
    let quiet = home.weir(&["run", "-q", "--input", "WARN low disk"]).args([&sample]).output().await;
    assert_eq!(quiet.printed(), "All is well: 0 errors and 1 warnings\n");
    let listed = home.weir(&["get", "--local", "-o", "json"]).output().await.json();
    assert_eq!(listed["items"].as_array().unwrap().len(), 2);
    assert!(home.path().join(".local/share/weir/runs.db").exists());
}

#[tokio::test]
async fn the_triage_sample_files_a_bug_with_keys_from_the_environment() {
    let mock = Mock::start(Reach::Loopback, json!({"model": ["bug"], "/issues": {"json": {"id": 4411}}})).await;
    let sample = std::fs::read_to_string(repository("config/samples/triage.yaml")).unwrap();
    let hosts = regex::Regex::new("https://[a-z.]+").unwrap();
    let home = Folder::with(&[("triage.yaml", &hosts.replace_all(&sample, mock.url.as_str()))]);
    let run = || home.weir(&["run", "triage.yaml"]).env("WEIR_SECRET_TRIAGE_MODEL_KEY", CANARY);
    assert_ends(&run().output().await, 2, "set WEIR_SECRET_TRIAGE_TRACKER_KEY (its key `tracker-key`), or");
    assert_eq!(run().env("WEIR_SECRET_TRIAGE_TRACKER_KEY", "other-key").succeed().await, "{\"id\":4411}\n");
    assert_eq!(mock.requests()[1].header("x-api-key"), Some("other-key"));
}

#[tokio::test]
async fn each_input_flag_gives_its_type() {
    let home = folder(json!([template("echo", "{{ [input, run.conversation] }}")]));
    home.write("in.json", "\u{feff}{\"a\": 1}\r\n");
    home.write("in.txt", "\u{feff}é 1".encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    for (flags, expected) in [
        (&["--conversation", "c"][..], json!(["", "c"])),
        (&["--input", "-1"], json!(["-1", null])),
        (&["--input-json", "-1"], json!([-1, null])),
        (&["--input-file", "in.json"], json!([{"a": 1}, null])),
        (&["--input-file", "in.txt"], json!(["é 1", null])),
        (&["--input-file", "-"], json!(["piped", null])),
    ] {
        assert_eq!(home.weir(&["run", "flow.yaml"]).args(flags).stdin("piped").output().await.json(), expected);
    }
}

#[tokio::test]
async fn bad_arguments_are_refused_with_their_cause() {
    let home = folder(json!([{"name": "ask", "llm": {"model": "small"}}]));
    for (arguments, cause) in [
        (&["flow.yaml"][..], "Model `small`: add the file with its manifest"),
        (&["gone.yaml"], "cannot read gone.yaml"),
        (&["flow.yaml", "--flow", "mian"], "did you mean `main`?"),
        (&["flow.yaml", "--input-json", "{"], "not JSON"),
        (&["flow.yaml", "--input", "a", "--input-json", "1"], "cannot be used with"),
        (&["flow.yaml", "--name", "Big"], "lower-case"),
        (&["flow.yaml", "--store", "flow.yaml"], "flow.yaml"),
        (&["-", "--input-file", "-"], "only once"),
    ] {
        assert_ends(&home.weir(&["run"]).args(arguments).output().await, 2, cause);
    }
}

#[tokio::test]
async fn a_name_runs_once_and_keeps_its_input() {
    let (home, mock) = with_mock(json!([call("pay")]), json!({"/pay": {"text": "paid"}})).await;
    let run = |input| home.weir(&["run", ".", "--name", "order", "--store", "s.db", "--input", input]);
    assert_eq!([run("1").succeed().await, run("1").succeed().await], ["paid\n"; 2]);
    assert_ends(&run("2").output().await, 2, "choose another name");
    assert_eq!(mock.calls("/pay"), 1);
}

#[tokio::test]
async fn a_failed_run_exits_with_1_and_what_it_says_cannot_steer_the_terminal() {
    let script = json!({"/pay": {"status": 400, "text": "no \u{1b}]0;title\u{7}funds"}});
    let (home, _mock) = with_mock(json!([call("pay")]), script).await;
    let run = home.weir(&["run", ".", "--name", "order"]).env("CLICOLOR_FORCE", "1").output().await;
    assert_ends(&run, 1, "funds");
    assert_eq!(run.stdout, "");
    for command in ["get", "logs", "output"] {
        let shown = home.weir(&[command, "order", "-l"]).env("CLICOLOR_FORCE", "1").output().await.printed();
        assert!(shown.contains("funds") && !(shown.clone() + &run.stderr).contains("\u{1b}]"), "{shown:?}");
    }
}

#[tokio::test]
async fn a_signal_lets_the_call_in_flight_finish_and_the_name_resumes() {
    let (home, mock) =
        with_mock(json!([call("pay"), call("mail")]), json!({"/pay": {"hold": true}, "/mail": {}})).await;
    let mut process = start_logged(&home, "run . --name order");
    mock.called("/pay", 1).await;
    process.signal("INT").await;
    logged(&home, "Stopping").await;
    mock.release();
    assert_eq!((process.output().await.code, mock.calls("/mail")), (Some(130), 0));
    logged(&home, "`--name order`").await;
    home.weir(&["run", ".", "--name", "order"]).succeed().await;
    assert_eq!((mock.calls("/pay"), mock.calls("/mail")), (1, 1));
}

#[tokio::test]
async fn a_second_signal_ends_the_process_at_once() {
    let (home, mock) = with_mock(json!([call("pay")]), json!({"/pay": {"hold": true}})).await;
    let mut process = start_logged(&home, "run . --name order");
    mock.called("/pay", 1).await;
    process.signal("TERM").await;
    logged(&home, "Stopping").await;
    process.signal("TERM").await;
    assert_eq!(process.output().await.code, Some(130));
    let resumed = home.weir(&["run", ".", "--name", "order", "-o", "json"]).output().await;
    assert_eq!(resumed.json()["status"]["nodes"][0]["outcome"], "interrupted");
}

#[tokio::test]
async fn a_closed_pipe_is_no_error() {
    let big = json!([{"name": "big", "transform": {"expression": "'x' * 1000000"}}]);
    let home = folder(big);
    let script = r#"{ "$0" run flow.yaml -q --store s.db; echo "exit $?" >&2; } | head -c 3"#;
    let output =
        Command::new("sh", &["-c", script, env!("CARGO_BIN_EXE_weir")]).current_dir(home.path()).output().await;
    assert_eq!(output.printed(), "xxxexit 0\n");
}
