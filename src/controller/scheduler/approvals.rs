//! Keeps the status of each Approval true, and knows which still hold up a Run. An expiry is its Run's to settle.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use kube::ResourceExt;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{Command, Plan, Stamp};
use crate::api::{Approval, ApprovalPhase, Time, names};
use crate::controller::time::{Backoff, Retry, Timers};
use crate::controller::watch::Raw;

const RETRY: Backoff = Backoff { first: Duration::from_millis(100), most: Duration::from_secs(60) };

/// An Approval whose status is not yet final.
#[derive(Debug, PartialEq)]
pub struct ApprovalView {
    run: String,
    run_uid: String,
    decided: bool,
    has_status: bool,
}

impl ApprovalView {
    /// Nothing, if its status is final: there is then no difference to one that is gone.
    pub fn of(approval: &Raw<Approval>) -> Option<Self> {
        #[derive(Deserialize)]
        struct Spec {
            run: String,
            decision: Option<IgnoredAny>,
        }
        #[derive(Deserialize)]
        struct Status {
            phase: Option<ApprovalPhase>,
        }
        let (Spec { run, decision }, Status { phase }) = (approval.spec().ok()?, approval.status().ok()?);
        phase.is_none_or(|phase| phase == ApprovalPhase::Pending).then(|| Self {
            run,
            run_uid: approval.labels().get(names::RUN_LABEL).cloned().unwrap_or_default(),
            decided: decision.is_some(),
            has_status: phase.is_some(),
        })
    }
}

/// Those of one namespace.
#[derive(Default)]
pub struct Approvals {
    entries: HashMap<String, (ApprovalView, Retry)>,
    /// Each Run's name with the name of each of its Approvals.
    by_run: BTreeSet<(String, String)>,
    due: Timers<String>,
}

impl Approvals {
    /// Takes one as the watch now shows it.
    pub fn see(&mut self, name: String, view: Option<ApprovalView>, now: Time) {
        if let Some((earlier, _)) = self.entries.remove(&name) {
            self.by_run.remove(&(earlier.run, name.clone()));
        }
        self.due.set(&name, view.as_ref().map(|_| now));
        if let Some(view) = view {
            self.by_run.insert((view.run.clone(), name.clone()));
            self.entries.insert(name, (view, Retry::default()));
        }
    }

    /// Has a Run's Approvals looked at again, because it has ended or is gone.
    pub fn alert(&mut self, run: &str) {
        let own = self.by_run.range((run.to_owned(), String::new())..).take_while(|(of, _)| of == run);
        own.for_each(|(_, name)| self.due.set(name, Some(Time::default())));
    }

    /// Notes that writing a status failed, or may have.
    pub fn fail(&mut self, name: String, now: Time) {
        if let Some((_, retry)) = self.entries.get_mut(&name) {
            retry.fail(RETRY, now);
            self.due.set(&name, Some(retry.at));
        }
    }

    /// Whether somebody could still decide it.
    pub fn is_open(&self, name: &str) -> bool {
        self.entries.get(name).is_some_and(|(view, _)| !view.decided)
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// `stamp_of` gives a Run's stamp from its name.
    pub fn plan(&mut self, stamp_of: impl Fn(&str) -> Stamp, plan: &mut Plan) {
        while let Some(name) = self.due.pop(&mut plan.clock) {
            let Some((view, _)) = self.entries.get(&name) else { continue };
            let abandoned = stamp_of(&view.run) != Stamp::of_run(&view.run_uid, false);
            if abandoned || view.decided || !view.has_status {
                let undecided = if abandoned { ApprovalPhase::Withdrawn } else { ApprovalPhase::Pending };
                plan.commands.push(Command::ReportApproval { name, undecided });
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn view(decision: Value, phase: Value) -> Option<ApprovalView> {
        let metadata = json!({"labels": {names::RUN_LABEL: "uid"}});
        let object =
            json!({"metadata": metadata, "spec": {"run": "r", "decision": decision}, "status": {"phase": phase}});
        ApprovalView::of(&serde_json::from_str(&object.to_string()).unwrap())
    }

    fn reports(approvals: &mut Approvals, run: Stamp, millis: i64) -> Vec<ApprovalPhase> {
        let mut plan = Plan::new(Time::from_millis(millis), Time::default(), fastrand::Rng::new());
        approvals.plan(|_| run, &mut plan);
        let phase =
            |command| if let Command::ReportApproval { undecided, .. } = command { Some(undecided) } else { None };
        plan.commands.into_iter().filter_map(phase).collect()
    }

    #[test]
    fn a_status_is_written_when_it_is_missing_or_behind_and_until_that_succeeds() {
        let (mut approvals, live, start) = (Approvals::default(), Stamp::of_run("uid", false), Time::default());
        for (decision, phase, open, writes) in [
            (json!(null), json!(null), true, 1),
            (json!(null), json!("Pending"), true, 0),
            (json!({}), json!("Approved"), false, 0),
            (json!(null), json!("Expired"), false, 0),
            (json!({}), json!("Pending"), false, 1),
        ] {
            approvals.see("a".into(), view(decision, phase), start);
            assert_eq!((approvals.is_open("a"), reports(&mut approvals, live, 0).len()), (open, writes));
        }
        approvals.fail("a".into(), start);
        assert_eq!([99, 100, 101].map(|millis| reports(&mut approvals, live, millis).len()), [0, 1, 0]);
    }

    #[test]
    fn one_is_withdrawn_once_its_run_has_ended_is_gone_or_is_another() {
        for run in [Stamp::of_run("uid", true), Stamp::default(), Stamp::of_run("other", false)] {
            let mut approvals = Approvals::default();
            approvals.see("a".into(), view(json!(null), json!("Pending")), Time::default());
            assert_eq!(reports(&mut approvals, Stamp::of_run("uid", false), 0), []);
            approvals.alert("r");
            assert_eq!(reports(&mut approvals, run, 0), [ApprovalPhase::Withdrawn]);
        }
    }
}
