//! The one wait for a person, which `approval`, `requireApproval` and an agent's `review` all use.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Value, json};

use crate::api::nodes::Ask;
use crate::api::{ApprovalSpec, Decision, Fault, FaultKind, Json, OnExpiry, Reviewers, Text, Time, Verdict};
use crate::nodes::{Asked, Context, Execute, Output, Stop};

/// What people made of a value.
#[derive(Clone, Debug)]
pub struct Ruling {
    /// The value with any edits, or the fault `rejected` or `changes_requested`.
    pub result: Result<Arc<Value>, Fault>,
    /// The reviewer's note, or nothing.
    pub note: String,
    /// The reviewer, or nothing if an expiry decided.
    pub by: String,
}

impl Ruling {
    /// The values of [`Ask::EXTRAS`], by name.
    pub fn extras(&self) -> impl Iterator<Item = (&'static str, Arc<Value>)> {
        Ask::EXTRAS.into_iter().zip([&self.note, &self.by].map(|text| Arc::new(text.as_str().into())))
    }
}

impl Execute for Ask {
    async fn execute(&self, cx: &Context<'_>) -> Result<Output, Stop> {
        let ruling = cx.ask("approval", self, "Approve this?", cx.input().clone()).await?;
        ruling.extras().for_each(|(name, value)| cx.extra(name, Arc::unwrap_or_clone(value)));
        Ok(Output::new(Self::APPROVED, ruling.result?))
    }
}

impl Context<'_> {
    /// Asks people about `value`, through any delegations and an escalation, until there is a ruling. The Run may park
    /// meanwhile. `key` tells the question from the node's other effects, calls and waits.
    ///
    /// The templates of `ask` see `value` as `input`. `plain_prompt` is the question if `ask` has none.
    pub async fn ask(&self, key: &str, ask: &Ask, plain_prompt: &str, value: Arc<Value>) -> Result<Ruling, Stop> {
        let cx = self.with_input(value.clone());
        let expiry = || ask.expires_after.map(|after| Time::now() + after.0);
        // Rendered now, so that a mistake in it shows before anyone has waited.
        let escalate_to = cx.people(&ask.escalate_to).map_err(|stop| stop.within("escalateTo"))?;
        let mut question = ApprovalSpec {
            prompt: ask.prompt.as_ref().map_or_else(|| Ok(plain_prompt.into()), |prompt| cx.text(prompt))?,
            value: Some(Json(value.clone())),
            reviewers: cx.people(&ask.reviewers).map_err(|stop| stop.within("reviewers"))?,
            editable: cx.editable(&ask.editable),
            expires_at: expiry(),
            on_expiry: ask.expires_after.map(|_| ask.on_expiry),
            ..ApprovalSpec::default()
        };
        let (mut event, mut round) = ("asked", 0);
        loop {
            round += 1;
            let asked = self.host.ask(&format!("{key}{round}"), &question).await?;
            question.expires_at = asked.expires_at;
            if let Some(node) = &ask.notify {
                self.notify(&format!("{key}{round}-notify"), node, event, &asked, &question).await;
            }
            let unanswered = |result| Ok(Ruling { result, note: String::new(), by: String::new() });
            match (self.host.answer(&asked).await?, question.on_expiry.unwrap_or_default()) {
                (Some(decision), _) => {
                    if let Some(problem) = decision.problem(&question.editable) {
                        return Err(Fault::failed(format!("its decision is not valid: {problem}")).into());
                    } else if decision.verdict != Verdict::Delegated {
                        return Ok(rule(decision, value));
                    }
                    (event, question.history) = ("delegated", Some(decision.to_string()));
                    question.reviewers = decision.delegate_to;
                }
                (None, OnExpiry::Escalate) => {
                    (event, question.history) = ("escalated", Some(format!("not decided by {}", question.reviewers)));
                    (question.reviewers, question.on_expiry) = (escalate_to.clone(), Some(OnExpiry::Reject));
                    question.expires_at = expiry();
                }
                (None, OnExpiry::Approve) => {
                    self.warn("approved by expiry: nobody decided in time");
                    return unanswered(Ok(value));
                }
                (None, OnExpiry::Reject) => {
                    return unanswered(Err(Fault::new(FaultKind::Rejected, "expired: nobody decided in time")));
                }
            }
        }
    }

    /// A notice that fails leaves the question standing: it can still be found, and decided.
    async fn notify(&self, key: &str, node: &str, event: &str, asked: &Asked, question: &ApprovalSpec) {
        let Some(approval) = &asked.approval else { return };
        let run = |field| self.scope.run.get(field);
        let notice = json!({
            "event": event, "approval": approval, "run": run("name"), "namespace": run("namespace"),
            "node": self.config().name, "prompt": question.prompt, "value": question.value,
            "users": question.reviewers.users, "groups": question.reviewers.groups, "expiresAt": question.expires_at,
        });
        if let Some(error) = &self.host.call(key, node, Arc::new(notice)).await.error {
            self.warn(format!("`{node}` could not notify the reviewers: {error}"));
        }
    }

    /// A name may not come out empty, because with no names anyone could decide.
    fn people(&self, people: &Reviewers) -> Result<Reviewers, Stop> {
        let name = |source: &Text| match &*self.render(source)? {
            Value::String(name) if !name.trim().is_empty() => Ok(Text::from(name.trim())),
            Value::Number(name) => Ok(Text(name.to_string())),
            other => Err(Fault::failed(format!("`{source}` must give a name, and gives {:.80}", other.to_string()))),
        };
        let names = |sources: &[Text]| sources.iter().map(name).collect::<Result<_, _>>();
        Ok(Reviewers { users: names(&people.users)?, groups: names(&people.groups)? })
    }

    fn editable(&self, fields: &[Text]) -> Vec<String> {
        let (usable, others): (Vec<_>, Vec<_>) =
            fields.iter().map(Text::to_string).partition(|field| self.input().is_object() || field == Ask::WHOLE);
        if let Some(field) = others.first() {
            self.warn(format!("`{field}` cannot be edited in what is not an object; `{}` can", Ask::WHOLE));
        }
        usable
    }
}

fn rule(decision: Decision, value: Arc<Value>) -> Ruling {
    let result = match decision.verdict {
        Verdict::Approved => Ok(edited(value, &decision.edits)),
        Verdict::ChangesRequested => Err(Fault::new(FaultKind::ChangesRequested, &decision)),
        Verdict::Rejected | Verdict::Delegated => Err(Fault::new(FaultKind::Rejected, &decision)),
    };
    Ruling { result, note: decision.note, by: decision.by }
}

fn edited(mut value: Arc<Value>, edits: &BTreeMap<String, Json>) -> Arc<Value> {
    for (field, new) in edits {
        match Arc::make_mut(&mut value) {
            Value::Object(fields) => drop(fields.insert(field.clone(), Value::clone(new))),
            whole => *whole = Value::clone(new),
        }
    }
    value
}
