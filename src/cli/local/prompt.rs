//! A parked Run's questions, put to the person at the terminal.

use std::collections::BTreeMap;
use std::io::IsTerminal;

use kube::ResourceExt;
use tokio::io::{AsyncBufRead, AsyncBufReadExt, BufReader, Lines, Stdin};

use crate::api::{Approval, Decision, Reviewers, Run, Time, Verdict};
use crate::cli::runs::{Runs, decide};
use crate::cli::terminal::{self, BOLD, DIM, RED, paint, plain};

/// Reads answers, a line each.
pub struct Prompt<R>(Lines<R>);

impl Prompt<BufReader<Stdin>> {
    /// The prompt, if somebody is there to see a question and to answer it.
    pub fn on_terminal() -> Option<Self> {
        let attended = std::io::stdin().is_terminal() && std::io::stderr().is_terminal();
        attended.then(|| Self(BufReader::new(tokio::io::stdin()).lines()))
    }
}

impl<R: AsyncBufRead + Unpin> Prompt<R> {
    /// Asks the Run's oldest open question, and says whether the Run has a reason to go on.
    pub async fn attend(&mut self, runs: &Runs, run: &Run) -> anyhow::Result<bool> {
        let (approvals, now) = (runs.approvals(run).await?, Time::now());
        let Some(approval) = approvals.into_iter().find(|approval| approval.is_open(now)) else { return Ok(true) };
        let wake_at = run.status.as_ref().and_then(|status| status.wake_at);
        let decision = tokio::select! {
            decision = self.ask(&approval, runs.user().await?) => decision,
            () = tokio::time::sleep(wake_at.unwrap_or(now).since(now)), if wake_at.is_some() => return Ok(true),
        };
        let Some(decision) = decision else { return Ok(false) };
        runs.decide(approval, decision).await.unwrap_or_else(complain);
        Ok(true)
    }

    /// The decision, unless it is put off.
    async fn ask(&mut self, approval: &Approval, by: String) -> Option<Decision> {
        let (spec, mut edits) = (&approval.spec, BTreeMap::new());
        let value = spec.value.as_deref().map(|value| value.as_str().map_or_else(|| format!("{value:#}"), Into::into));
        terminal::say(&format!(
            "\n{} {}\n{}\n{}{}",
            paint(BOLD, plain(&spec.path)),
            paint(DIM, approval.name_any()),
            paint(BOLD, plain(&spec.prompt)),
            plain(&value.unwrap_or_default()),
            if spec.truncated { "\n(This is only the beginning of the value.)" } else { "" },
        ));
        let editing = match spec.editable.join(", ") {
            fields if fields.is_empty() => fields,
            fields => format!(", FIELD=VALUE to edit {}", plain(&fields)),
        };
        let verdict = loop {
            let line = self.read(&format!("[a]pprove, [r]eject, request [c]hanges, [l]ater{editing}:")).await?;
            match line.trim().to_lowercase().as_str() {
                "a" | "approve" | "y" | "yes" => break Verdict::Approved,
                "r" | "reject" | "n" | "no" => break Verdict::Rejected,
                "c" | "changes" => break Verdict::ChangesRequested,
                "l" | "later" => return None,
                _ => match decide::edit(approval, &line) {
                    Ok((field, value)) if spec.editable.contains(&field) => drop(edits.insert(field, value)),
                    Err(error) if line.contains('=') => complain(error),
                    _ => complain(anyhow::anyhow!("that is not one of the choices")),
                },
            }
        };
        let mut note = String::new();
        if verdict != Verdict::Approved {
            edits.clear();
            note = self.read("Why?").await?.trim().into();
        }
        Some(Decision { verdict, note, edits, delegate_to: Reviewers::default(), by })
    }

    async fn read(&mut self, question: &str) -> Option<String> {
        terminal::say(question);
        self.0.next_line().await.ok()?
    }
}

fn complain(error: anyhow::Error) {
    terminal::say(&paint(RED, plain(&error.to_string())));
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    async fn typing(keys: &str) -> Value {
        let spec = json!({"run": "r", "path": "p", "prompt": "?", "value": {"n": 1, "s": ""}, "editable": ["n", "s"]});
        let approval = Approval::new("a", serde_json::from_value(spec).unwrap());
        json!(Prompt(keys.as_bytes().lines()).ask(&approval, "ann".into()).await)
    }

    #[tokio::test]
    async fn only_a_clear_answer_decides() {
        let edited = json!({"verdict": "approved", "edits": {"n": 2, "s": "3"}, "by": "ann"});
        assert_eq!(typing("\nwhat\nother=1\nn=x\nn=2\ns=3\nA\n").await, edited);
        let sent_back = json!({"verdict": "changes_requested", "note": "too long", "by": "ann"});
        assert_eq!(typing("n=2\nc\ntoo long\n").await, sent_back);
        assert_eq!([typing("l\na\n").await, typing("\n").await], [Value::Null, Value::Null]);
    }
}
