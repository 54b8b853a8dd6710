//! Takes a case to its end, killing its executor and deciding its approvals on the way.

use std::collections::VecDeque;

use serde_json::Value;

use super::case::{Case, FLOW, RUN};
use crate::support::{CANARY, Folder, Mock, Namespace, condition, eventually, is_over};

/// How a case ended.
pub struct Ending {
    /// The Run's status, unless its manifests were refused.
    pub status: Option<Value>,
    /// All that a user could have read.
    pub printed: String,
}

pub async fn locally(case: &Case, manifests: &str, mock: &Mock) -> Ending {
    let folder = Folder::with(&[("all.yaml", manifests)]);
    let weir = |arguments: &[&str]| folder.weir(arguments).args(["--store", "store.db"]);
    let mut decisions = VecDeque::from_iter(&case.decide);
    let mut printed = String::new();
    let output = loop {
        let mut process = weir(&["run", "all.yaml", "--name", RUN, "-o", "json"]).spawn();
        let output = tokio::select! {
            output = process.output() => output,
            () = mock.crash_due() => {
                process.signal("KILL").await;
                printed += &process.output().await.printed();
                continue;
            }
        };
        printed += &output.printed();
        match (output.code, decisions.front()) {
            (Some(2), _) => return Ending { status: None, printed },
            (Some(3), Some(decision)) => printed += &weir(&[decision, RUN]).succeed().await,
            _ => break output,
        }
        decisions.pop_front();
    };

    let status = output.json()["status"].take();
    let code = match status["phase"].as_str() {
        Some("Succeeded") => 0,
        Some("Waiting") => 3,
        _ => 1,
    };
    assert_eq!(output.code, Some(code), "the exit code of a Run that is {}", status["phase"]);
    assert!(decisions.is_empty(), "never waited for {decisions:?}");
    for entry in std::fs::read_dir(folder.path()).unwrap().map(Result::unwrap) {
        if entry.file_name().to_string_lossy().starts_with("store.db") && entry.path().is_file() {
            let stored = std::fs::read(entry.path()).unwrap();
            assert!(!String::from_utf8_lossy(&stored).contains(CANARY), "a Secret's value is in the store");
        }
    }
    Ending { status: Some(status), printed }
}

pub async fn in_cluster(case: &Case, manifests: &str, mock: &Mock) -> Ending {
    let namespace = Namespace::create("case").await;
    let applied = namespace.kubectl(&["apply", "-f", "-"]).stdin(manifests).output().await;
    if applied.code != Some(0) {
        return Ending { status: None, printed: applied.stderr };
    }
    let crashes = async {
        loop {
            mock.crash_due().await;
            namespace.kill_executor(RUN).await;
        }
    };
    tokio::select! {
        ending = follow(case, &namespace) => ending,
        never = crashes => never,
    }
}

async fn follow(case: &Case, namespace: &Namespace) -> Ending {
    let mut decisions = VecDeque::from_iter(&case.decide);
    let mut ending = eventually("the Run to end", async || {
        if case.expect.contains_key("refused") {
            let flow = namespace.get("flows", FLOW).await;
            let ready = condition(&flow, "Ready");
            if ready["status"] == "False" {
                return Ok(Ending { status: None, printed: ready["message"].as_str().unwrap_or_default().into() });
            }
        }
        let mut run = namespace.get("runs", RUN).await;
        if is_over(&run) {
            return Ok(Ending { printed: run["status"].to_string(), status: Some(run["status"].take()) });
        }
        // This is refused while the Run still shows the wait that the last decision ended.
        if run["status"]["phase"] == "Waiting"
            && let Some(decision) = decisions.front()
            && namespace.weir(&[decision, RUN]).output().await.code == Some(0)
        {
            decisions.pop_front();
        }
        Err(run["status"].take())
    })
    .await;

    if let Some(status) = &ending.status {
        assert!(decisions.is_empty(), "never waited for {decisions:?}");
        if let Some(pod) = status["executor"].as_str() {
            ending.printed += &namespace.kubectl(&["logs", pod]).output().await.stdout;
        }
        ending.printed += &namespace.kubectl(&["get", "events"]).succeed().await;
    }
    ending
}
