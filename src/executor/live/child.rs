//! A sub-flow as a child Run.

use std::collections::BTreeMap;
use std::sync::Arc;

use kube::{Resource, ResourceExt};
use serde_json::Value;

use super::Session;
use super::host::NodeHost;
use crate::api::{
    Budget, Fault, FaultKind, FlowRef, Json, Kind, ObjectRef, Parent, Run, RunPhase, RunSpec, RunStatus, Time, names,
};
use crate::clients::Reply;
use crate::executor::journal::{Begin, Encoder, Id, Kept, ROOT, Record, Urgency};
use crate::executor::state::Tried;
use crate::executor::{Children, fill, journal_of, size};
use crate::nodes::Stop;
use crate::store::{self, LogId, Owner};

/// The key under which a child's result is remembered.
const KEY: &str = "run";
/// An input up to this size is also shown in the child's spec.
const SHOWN_INPUT: usize = 16 << 10;

/// The log in its parent's store from which a child takes its input and its pinned Flows.
pub fn handover(parent_uid: &str, child: &str, owner: Option<Owner>) -> LogId {
    LogId { id: format!("{parent_uid}-{}", names::digest(&[child], 12)), owner }
}

impl NodeHost<'_> {
    pub async fn child(
        &self,
        children: &dyn Children,
        flow: &ObjectRef,
        pool: &str,
        input: Arc<Value>,
    ) -> Result<Arc<Value>, Stop> {
        let session = self.place.session;
        if let Some((Tried::Replied(reply), _)) = self.with(|execution| execution.done.effects.get(KEY).cloned()) {
            return outcome(reply);
        }
        if let Some(Kept::Reply(reply)) = self.kept(KEY) {
            return outcome(reply);
        }
        let name = match self.with(|execution| execution.done.child.clone()) {
            Some(name) => name,
            None if self.place.halt.is_cancelled() => return Err(Stop::Cancelled),
            None => self.create(children, flow, pool, input).await?,
        };
        let ended = {
            let _awaits = session.activity.awaits(ObjectRef::new(Kind::Run, &name));
            self.idle(children.ended(&name)).await?
        };
        let gone = || Fault::new(FaultKind::Interrupted, format!("its child Run `{name}` was deleted before it ended"));
        let child = ended.ok_or_else(gone)?;
        if child.spec.parent.as_ref().map(|parent| &parent.uid) != session.run.metadata.uid.as_ref() {
            return Err(Fault::new(FaultKind::Denied, format!("Run `{name}` is not the child that it created")).into());
        }
        let mut status = child.status.clone().unwrap_or_default();
        if status.phase == RunPhase::Succeeded {
            // From the journal even if status is whole, because the API server rounds some numbers.
            let read = async || session.platform.store(&status.storage).await?.read(&journal_of(&child)).await;
            let entries = patiently(read).await?;
            fill(&mut status, &entries).map_err(Fault::failed)?;
        }
        let RunStatus { phase, reason, message, failure, output, usage, .. } = status;
        let ending =
            RunStatus { phase, reason, message: format!("Run `{name}`: {message}"), failure, ..RunStatus::default() };
        let details = serde_json::to_value(ending).unwrap_or_default();
        let reply =
            Reply { value: output.unwrap_or_default().0, details, usage, summary: format!("Run `{name}` {phase:?}") };
        self.settle(KEY, Ok(reply.clone()), true, 0);
        outcome(reply)
    }

    /// Each step can be done twice, so a crash at any point leaves exactly one child.
    async fn create(
        &self,
        children: &dyn Children,
        flow: &ObjectRef,
        pool: &str,
        input: Arc<Value>,
    ) -> Result<String, Stop> {
        let (session, parent) = (self.place.session, self.place.session.run);
        let (uid, status) = (parent.uid().unwrap_or_default(), parent.status.clone().unwrap_or_default());
        let name = self.object_name(&flow.name, &[]);
        let (path, begin, budget) = {
            let state = session.state.lock();
            let execution = &state.open[&self.id];
            let mut run = (*state.frames[&ROOT].scope.run).clone();
            run.insert("input".into(), input.clone());
            let begin = Begin::of(&state.program.part(flow), run, BTreeMap::new());
            let budget = state.remainder(self.id).least(begin.flow.budget.unwrap_or_default());
            (execution.path.clone(), begin, budget)
        };
        // What the child's input was computed from must be durable before the child can act on it.
        session.journal.sync().await;

        let mut entry = vec![];
        Encoder::default().encode(&mut Record::Begin(Box::new(begin)), &mut entry);
        let (log, entry) = (handover(&uid, &name, journal_of(parent).owner), bytes::Bytes::from(entry));
        let hand_over = async || {
            let (entries, mut appender) =
                session.platform.store(&status.storage).await?.open(&log, status.epoch).await?;
            if entries.is_empty() { appender.append(entry.clone()).await } else { Ok(()) }
        };
        patiently(hand_over).await?;

        let mut child = Run::new(
            &name,
            RunSpec {
                flow_ref: Some(FlowRef::to(flow)),
                input: (!size::exceeds(&input, SHOWN_INPUT)).then_some(Json(input)),
                conversation: parent.spec.conversation.clone(),
                pool: Some(pool.into()),
                budget: (budget != Budget::default()).then_some(budget),
                pending_timeout: parent.spec.pending_timeout,
                ttl: Some(parent.spec.ttl.unwrap_or(RunSpec::CREATED_TTL)),
                parent: Some(Parent { name: parent.name_any(), uid, path, storage: status.storage }),
                ..RunSpec::default()
            },
        );
        child.metadata.owner_references = parent.owner_ref(&()).map(|owner| vec![owner]);
        child.labels_mut().insert(names::FLOW_LABEL.into(), names::label_value(&flow.name));
        children.create(child).await?;
        session.record(Record::Child { id: self.id, at: Time::now(), run: name.clone() });
        session.journal.hurry(Urgency::Soon);
        Ok(name)
    }
}

/// Waits out a store's outage, which is no fault of the node.
pub async fn patiently<T, F: Future<Output = Result<T, store::Error>>>(work: impl Fn() -> F) -> Result<T, Fault> {
    loop {
        match work().await {
            Err(store::Error::Unavailable(_) | store::Error::Fenced) => {
                tokio::time::sleep(std::time::Duration::from_secs(2)).await
            }
            result => return result.map_err(Fault::failed),
        }
    }
}

/// What a child's end means for its caller.
fn outcome(reply: Reply) -> Result<Arc<Value>, Stop> {
    let RunStatus { phase, reason, message, failure, .. } = serde_json::from_value(reply.details).unwrap_or_default();
    if phase == RunPhase::Succeeded {
        return Ok(reply.value);
    }
    let same = FaultKind::ALL.iter().copied().find(|kind| kind.reason() == reason);
    let kind = same.unwrap_or(if reason == "Timeout" { FaultKind::Timeout } else { FaultKind::Failed });
    Err(Stop::Fault(Fault::new(kind, message), failure.map(Box::new)))
}

impl Session<'_> {
    /// Cancels the child Runs that an execution which is ending, or one inside it, still waits for.
    pub(super) async fn cancel_children(&self, id: Id) {
        let Some(children) = self.platform.children() else { return };
        let abandoned: Vec<_> = {
            let state = self.state.lock();
            let done = state.subtree(id).into_iter().map(|id| &state.open[&id].done);
            done.filter(|done| !done.effects.contains_key(KEY)).filter_map(|done| done.child.clone()).collect()
        };
        for name in abandoned {
            children.cancel(&name).await;
        }
    }
}
