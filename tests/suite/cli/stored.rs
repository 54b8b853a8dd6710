//! The commands that act on a Run, with a local store.

use serde_json::json;

use super::{assert_ends, call, chain, folder, template, with_mock};
use crate::support::{manifests, named};

#[tokio::test]
async fn get_and_output_give_whole_values() {
    let home =
        folder(json!([{"name": "big", "transform": {"expression": "'é' * 100000"}}, template("copy", "{{ input }}!")]));
    let weir = |arguments: &[&str]| home.weir(arguments).args(["--store", "s.db"]);
    let big = "é".repeat(100_000);
    weir(&["run", "flow.yaml", "--name", "r"]).succeed().await;
    assert!(weir(&["output", "r"]).succeed().await == format!("{big}!\n"));
    assert!(weir(&["output", "run/r", "--node", "big"]).succeed().await == format!("{big}\n"));
    let run = weir(&["get", "r", "-o", "json"]).output().await.json();
    assert!(named(&run["status"]["nodes"], "big")["output"] == big && run["kind"] == "Run");
    assert_ends(&weir(&["get", "r", "-o", "yaml"]).output().await, 0, "phase: Succeeded");
    assert_ends(&weir(&["get", "r"]).output().await, 0, "└─ → copy  taken");
    assert_ends(&weir(&["get"]).output().await, 0, "r     main  Succeeded");
    assert_ends(&weir(&["graph", "--run", "r"]).output().await, 0, "class n0,n1 Succeeded");
    assert_ends(&weir(&["output", "r", "--node", "bgi"]).output().await, 2, "did you mean `big`?");
    assert_ends(&weir(&["get", "other"]).output().await, 2, "no Run `other`");
    assert_ends(&home.weir(&["get", "r", "--store", "typo.db"]).output().await, 2, "no store at typo.db");
    assert_ends(&home.weir(&["get", "r"]).output().await, 2, "add --local or --store");
}

#[tokio::test]
async fn another_process_follows_a_run_and_cancels_it() {
    let (home, mock) =
        with_mock(json!([call("pay"), {"name": "rest", "wait": {"for": "1h"}}]), json!({"/pay": {}})).await;
    let mut run = home.weir(&["run", ".", "--name", "r"]).spawn();
    mock.called("/pay", 1).await;
    let mut logs = home.weir(&["logs", "r", "-lf"]).spawn();
    assert_ends(&home.weir(&["retry", "r", "-l"]).output().await, 2, "only one that has ended");
    assert_ends(&home.weir(&["cancel", "r", "-l"]).output().await, 0, "Cancelled");
    assert_ends(&run.output().await, 1, "Cancelled");
    let logs = logs.output().await;
    assert_ends(&logs, 0, "Cancelled");
    assert_eq!(logs.stdout, home.weir(&["logs", "r", "-l"]).succeed().await);
    assert_ends(&home.weir(&["cancel", "r", "-l"]).output().await, 0, "already ended");
}

#[tokio::test]
async fn a_retry_keeps_finished_work_and_takes_what_it_is_told() {
    let nodes = |text| json!([call("pay"), call("mail"), template("say", text)]);
    let script = json!({"/pay": {}, "/mail": [{"status": 400}, {"text": "sent"}]});
    let (home, mock) = with_mock(nodes("old {{ input }}"), script).await;
    assert_ends(&home.weir(&["run", ".", "--name", "r"]).output().await, 1, "400");
    home.write("flow.yaml", manifests(&[chain(nodes("new {{ input }}"))]));
    let retry = |arguments: &[&str]| home.weir(&["retry", "r", "-l"]).args(arguments);

    assert_ends(&retry(&[]).output().await, 2, "Connection `api`: add the file");
    assert_eq!(retry(&["services.yaml", "--assume", "mail=\"by hand\""]).succeed().await, "old by hand\n");
    assert_eq!((mock.calls("/pay"), mock.calls("/mail")), (1, 1));
    assert_eq!(retry(&[".", "--latest"]).succeed().await, "new sent\n");
    assert_eq!((mock.calls("/pay"), mock.calls("/mail")), (1, 2));
    assert_eq!(retry(&[".", "--from", "pay"]).succeed().await, "old sent\n");
    assert_eq!((mock.calls("/pay"), mock.calls("/mail")), (2, 3));
}
