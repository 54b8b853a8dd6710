//! The [`Host`] that nodes are given.

use std::sync::Arc;

use async_trait::async_trait;
use kube::ResourceExt;
use parking_lot::Mutex;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::node::{Entry, Place};
use super::sleep_until;
use crate::api::{ApprovalSpec, Decision, Fault, ObjectRef, Outcome, Time, names};
use crate::clients::Reply;
use crate::executor::journal::{Id, Kept, Record, Urgency};
use crate::executor::size::{self, clip};
use crate::executor::state::{Called, Execution, Tried};
use crate::graph::NodeId;
use crate::nodes::{Asked, Effect, EffectError, Ending, Evidence, Host, Report, Stop, Try};
use crate::store::files::{Edit, Workspace};
use crate::store::{self, Store};

/// The host of one execution.
pub struct NodeHost<'a> {
    pub place: Place<'a>,
    pub id: Id,
    pub node: NodeId,
    /// What the node has reported. Its outcome and output are filled in when it ends.
    reports: Mutex<Ending>,
    /// Halts the nodes that this attempt has called. Most nodes call none.
    callees: Mutex<Option<CancellationToken>>,
}

fn blank() -> Ending {
    Ending::new(Outcome::Cancelled, Arc::default())
}

impl<'a> NodeHost<'a> {
    pub fn new(place: Place<'a>, id: Id, node: NodeId) -> Self {
        Self { place, id, node, reports: Mutex::new(blank()), callees: Mutex::default() }
    }

    /// Reads the execution's state.
    pub fn with<T>(&self, read: impl FnOnce(&Execution) -> T) -> T {
        read(&self.place.session.state.lock().open[&self.id])
    }

    /// What a retry has kept under one of this execution's keys.
    pub fn kept(&self, key: &str) -> Option<Kept> {
        let state = self.place.session.state.lock();
        (!state.kept.is_empty()).then(|| state.kept.get(&format!("{}/{key}", state.open[&self.id].trail)).cloned())?
    }

    /// The name of an object that this attempt creates: the same after a crash, and in no other attempt or Run.
    pub fn object_name(&self, stem: &str, more: &[&str]) -> String {
        let (uid, state) = (self.place.session.run.uid().unwrap_or_default(), self.place.session.state.lock());
        let attempts: String = state.lineage(self.id).map(|(_, execution)| format!("{}.", execution.attempt)).collect();
        names::child(stem, &[&[&*uid, &state.open[&self.id].trail, &attempts], more].concat())
    }

    pub fn take_reports(&self) -> Ending {
        let mut reports = std::mem::replace(&mut *self.reports.lock(), blank());
        if let Some(clearance) = self.with(|execution| execution.clearance.clone()) {
            reports.extras = clearance.extras.clone().into_iter().chain(reports.extras).collect();
            reports.warnings.splice(..0, clearance.warnings.iter().cloned());
        }
        reports
    }

    pub fn begin_again(&self) {
        (*self.reports.lock(), *self.callees.lock()) = (blank(), None);
    }

    pub fn idempotent(&self) -> Option<bool> {
        self.place.plan.config(self.node).idempotent.or(self.place.idempotent)
    }

    /// Waits for something outside the Run, during which the Run may park.
    pub async fn idle<T>(&self, wait: impl Future<Output = T>) -> Result<T, Stop> {
        let _blocked = self.place.session.activity.blocked(self.id);
        tokio::select! {
            biased;
            done = wait => Ok(done),
            () = self.place.halt.cancelled() => Err(Stop::Cancelled),
        }
    }

    pub async fn pause(&self, until: Time) -> Result<(), Stop> {
        let _alarm = self.place.session.activity.alarm(until);
        self.idle(sleep_until(until)).await
    }

    fn callees(&self) -> CancellationToken {
        self.callees.lock().get_or_insert_with(|| self.place.halt.child_token()).clone()
    }
}

#[async_trait]
impl Host for NodeHost<'_> {
    async fn effect(&self, effect: Effect<'_>, once: Try<'_>) -> Result<Reply, EffectError> {
        self.perform(effect, once, false).await
    }

    async fn metered(&self, effect: Effect<'_>, once: Try<'_>) -> Result<Reply, EffectError> {
        self.perform(effect, once, true).await
    }

    async fn call(&self, key: &str, name: &str, input: Arc<Value>) -> Arc<Ending> {
        let open = match self.with(|execution| execution.done.callees.get(key).cloned()) {
            Some(Called::Ended(ending)) => return ending,
            Some(Called::Open(id)) => Some(id),
            None => None,
        };
        let node = self.place.plan.find(name).expect("a node calls only the callees that it has declared");
        let (halt, _blocked) = (self.callees(), self.place.session.activity.blocked(self.id));
        let entry = Entry { node, open, caller: Some((self.id, key)), input: Some(input) };
        Place { halt: &halt, idempotent: self.idempotent(), ..self.place }.execute(entry).await
    }

    async fn flow(&self, flow: &ObjectRef, pool: Option<&str>, input: Arc<Value>) -> Result<Arc<Value>, Stop> {
        let session = self.place.session;
        size::check(&input, "its input")?;
        if !session.state.lock().program.flows.contains_key(flow) {
            return Err(Fault::failed(format!("{flow} was not pinned when the Run began")).into());
        }
        if let Some((pool, children)) = pool.zip(session.platform.children()) {
            return self.child(children, flow, pool, input).await;
        }
        if !session.state.lock().frames.contains_key(&self.id) {
            session.record(Record::Enter { id: self.id, flow: flow.clone(), input });
        }
        let _blocked = session.activity.blocked(self.id);
        session.drive(self.id, self.place.halt, self.idempotent()).await
    }

    async fn wait(&self, key: &str, until: Time) -> Result<(), Stop> {
        let until = self.with(|execution| execution.done.timers.get(key).copied()).unwrap_or_else(|| {
            let until = if let Some(Kept::Timer(kept)) = self.kept(key) { kept } else { until };
            self.place.session.record(Record::Timer { id: self.id, at: Time::now(), key: key.into(), until });
            self.place.session.journal.hurry(Urgency::Soon);
            until
        });
        self.pause(until).await
    }

    async fn ask(&self, key: &str, question: &ApprovalSpec) -> Result<Asked, Stop> {
        self.put_question(key, question).await
    }

    async fn answer(&self, asked: &Asked) -> Result<Option<Decision>, Stop> {
        self.await_answer(asked).await
    }

    fn note(&self, key: &str, value: Value) {
        self.place.session.record(Record::Note { id: self.id, key: key.into(), value: value.into() });
    }

    fn noted(&self, key: &str) -> Option<Arc<Value>> {
        match (self.with(|execution| execution.done.effects.get(key).cloned()), self.kept(key)) {
            (Some((Tried::Replied(reply), _)), _) | (_, Some(Kept::Reply(reply))) => Some(reply.value),
            _ => None,
        }
    }

    fn flow_name(&self) -> String {
        let session = self.place.session;
        let own = session.state.lock().frames[&self.place.frame].name.clone();
        own.unwrap_or_else(|| session.run.flow_name())
    }

    fn workspace(&self) -> Arc<Workspace> {
        self.place.session.state.lock().workspace.clone()
    }

    fn edit(&self, edit: Edit) -> Result<(), Fault> {
        if let Some(trail) = self.with(|execution| (!execution.done.edited).then(|| execution.trail.clone())) {
            self.workspace().check(&edit)?;
            self.place.session.record(Record::Edit { id: Some(self.id), at: Time::now(), trail, edit });
            self.place.session.journal.hurry(Urgency::Soon);
        }
        Ok(())
    }

    async fn store(&self) -> Result<Arc<dyn Store>, store::Error> {
        let session = self.place.session;
        session
            .platform
            .store(&session.run.status.as_ref().map(|status| status.storage.clone()).unwrap_or_default())
            .await
    }

    fn halt_callees(&self) {
        self.callees().cancel();
    }

    fn report(&self, report: Report) {
        let mut reports = self.reports.lock();
        match report {
            Report::Extra(name, value) => drop(reports.extras.insert(name.into(), value)),
            Report::Change(change) => reports.changes.push(change),
            Report::Evidence(evidence) => reports.evidence.push(evidence.into()),
            Report::Warning(warning) => reports.warnings.push(clip(&warning, 512)),
            Report::Steps(steps) => {
                reports.steps = Some(steps.clone());
                self.place.session.state.lock().show(self.id, |node| node.steps = steps);
            }
            Report::Log(text) => self.place.session.record(Record::Log { id: self.id, at: Time::now(), text }),
            Report::Progress(progress) => {
                reports.progress = Some(progress);
                self.place.session.state.lock().show(self.id, |node| node.progress = Some(progress));
            }
        }
    }

    fn evidence(&self) -> Vec<Arc<Evidence>> {
        let state = self.place.session.state.lock();
        state.evidence.items[..state.open[&self.id].evidence].to_vec()
    }

    fn idempotency_key(&self, key: &str) -> String {
        let uid = self.place.session.run.uid().unwrap_or_default();
        self.with(|execution| names::digest(&[&uid, &execution.trail, key], 32))
    }
}
