//! One execution of one node, with all that every type shares: `input`, `timeout`, `retry` and `outputKey`.

use std::sync::Arc;

use futures::future::BoxFuture;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::host::NodeHost;
use super::{Session, sleep_until};
use crate::api::{Failure, Fault, FaultKind, Json, Outcome, Time, names};
use crate::engine::{Ready, join};
use crate::executor::journal::{CallSite, Id, Kept, Record, Urgency};
use crate::executor::size::{self, clip, preview};
use crate::graph::{NodeId, Plan};
use crate::nodes::{self, Change, Context, Ending, Output, Stop};
use crate::script::{self, Scope};

/// The longest `error`.
const ERROR_BYTES: usize = 2 << 10;
/// How much of its input a failed node shows in `status.failure`.
const FAILURE_BYTES: usize = 16 << 10;

/// Where a node runs.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    pub session: &'a Session<'a>,
    pub frame: Id,
    pub plan: &'a Plan,
    /// Held by the flow's exclusive node that is running.
    pub exclusive: &'a tokio::sync::Mutex<()>,
    /// Cancelled when nothing new may start here.
    pub halt: &'a CancellationToken,
    /// The `idempotent` of the nearest caller that sets it.
    pub idempotent: Option<bool>,
}

/// Which node to run, and how it comes to run.
#[derive(Default)]
pub struct Entry<'a> {
    pub node: NodeId,
    /// The execution to continue, if it began before a resume.
    pub open: Option<Id>,
    pub caller: Option<(Id, &'a str)>,
    /// The input, unless edges bring it.
    pub input: Option<Arc<Value>>,
}

impl<'a> Place<'a> {
    /// Runs a node to its end, and records that. Boxed, because nodes call nodes.
    pub fn execute(self, entry: Entry<'a>) -> BoxFuture<'a, Arc<Ending>> {
        Box::pin(async move {
            // A Run of pure nodes never waits for anything, and would otherwise keep its thread from other Runs.
            tokio::task::consume_budget().await;
            self.session.journal.make_room().await;
            let _turn = if self.plan.nodes[entry.node].exclusive { Some(self.exclusive.lock().await) } else { None };
            let id = match entry.open {
                Some(id) => id,
                None if self.halt.is_cancelled() => return Arc::new(Ending::new(Outcome::Cancelled, Arc::default())),
                None => self.start(&entry),
            };
            let _live = self.session.activity.live(id);
            let ending = match self.inherited(id, entry.node) {
                Some(ending) => ending,
                None => Arc::new(self.work(id, entry.input).await),
            };
            self.session.cancel_children(id).await;
            self.session.withdraw(id).await;
            self.end(id, entry.node, ending.clone());
            ending
        })
    }

    fn start(&self, entry: &Entry<'_>) -> Id {
        let id = self.session.state.lock().next;
        let call = entry.caller.zip(entry.input.as_ref()).map(|((by, key), input)| CallSite {
            by,
            key: key.into(),
            input: names::digest(&[&script::text(input)], 12),
        });
        let node = self.plan.nodes[entry.node].name.clone();
        self.session.record(Record::Start { id, at: Time::now(), flow: self.frame, node, call });
        id
    }

    /// What a retry has kept of this execution, or assumes of it.
    fn inherited(&self, id: Id, node: NodeId) -> Option<Arc<Ending>> {
        let state = self.session.state.lock();
        let (execution, outcomes) = (&state.open[&id], &self.plan.nodes[node].outcomes);
        // Nobody's yes can be assumed.
        if let Some(output) =
            state.assumed.get(&execution.path).filter(|_| self.plan.config(node).types.approval.is_none())
        {
            let mut ending = Ending::new(Outcome::Ordinary(outcomes.first()?.clone()), output.clone());
            ending.warnings.push("its output was assumed, and it did not run".into());
            self.store_output(node, &mut ending);
            return Some(Arc::new(ending));
        }
        let Kept::Ending(ending) = state.kept.get(&execution.trail)? else { return None };
        // The Flow may have been edited since.
        let possible = !matches!(&ending.outcome, Outcome::Ordinary(outcome) if !outcomes.contains(outcome));
        possible.then(|| ending.clone())
    }

    fn store_output(&self, node: NodeId, ending: &mut Ending) {
        let key = self.plan.config(node).output_key.as_ref();
        ending.changes.extend(key.map(|key| Change::Set(key.to_string(), ending.output.clone())));
    }

    async fn work(&self, id: Id, given: Option<Arc<Value>>) -> Ending {
        let (Ready { node, arrivals, turns }, scope) = {
            let state = self.session.state.lock();
            let execution = &state.open[&id];
            // An exclusive node that is resumed must see what others wrote before its turn came again.
            let exclusive = self.plan.nodes[execution.ready.node].exclusive;
            (
                execution.ready.clone(),
                if exclusive { &state.frames[&self.frame].scope } else { &execution.scope }.clone(),
            )
        };
        let brought = given.or_else(|| join(arrivals.iter().map(|(_, output)| output)));
        let scope = Scope { input: brought.unwrap_or_else(|| scope.input.clone()), ..scope };
        let host = NodeHost::new(*self, id, node);
        let services = &self.session.services;
        let mut cx = Context { host: &host, services, plan: self.plan, node, scope, arrivals: &arrivals, turns };

        let result = async {
            if let Some(input) = &cx.config().input {
                let input = cx.json(input).map_err(|fault| Stop::from(fault).within("input"))?;
                cx.scope.replace_input(input);
            }
            if let Some(ask) = cx.config().precondition() {
                Box::pin(host.clear(&mut cx, &ask)).await?;
            }
            self.attempts(&host, &cx).await
        }
        .await;
        let mut ending = host.take_reports();
        let checked = result.and_then(|output| {
            let changed = ending.changes.iter().filter_map(Change::value);
            changed.chain(ending.extras.values()).try_for_each(|value| size::check(value, "a value"))?;
            size::check(&output.value, "the output")?;
            Ok(output)
        });
        match checked {
            Ok(Output { outcome, value }) => {
                (ending.outcome, ending.output) = (Outcome::Ordinary(outcome), value);
                self.store_output(node, &mut ending);
            }
            Err(stop) => self.fail(id, &cx, stop, &mut ending),
        }
        ending
    }

    fn fail(&self, id: Id, cx: &Context<'_>, stop: Stop, ending: &mut Ending) {
        ending.changes.clear();
        ending.evidence.clear();
        ending.extras.retain(|_, value| size::check(value, "").is_ok());
        let Stop::Fault(fault, origin) = stop else { return };
        ending.outcome = Outcome::Fault(fault.kind);
        ending.output = size::check(cx.input(), "").map(|()| cx.input().clone()).unwrap_or_default();
        ending.error = Some(clip(&fault.message, ERROR_BYTES));
        ending.failure = origin.or_else(|| {
            let (input, truncated) = preview(&ending.output, FAILURE_BYTES);
            let execution = &self.session.state.lock().open[&id];
            Some(Box::new(Failure {
                node: self.plan.nodes[cx.node].name.to_string(),
                path: execution.path.clone(),
                outcome: fault.kind.name().into(),
                input: Some(Json(input)),
                truncated,
                calls: execution.calls.iter().cloned().collect(),
            }))
        });
    }

    /// Effects retry by themselves. This is for the errors that no effect has retried: a timeout, a callee's, or the
    /// node's own.
    async fn attempts(&self, host: &NodeHost<'_>, cx: &Context<'_>) -> Result<Output, Stop> {
        loop {
            let (attempt, since) = host.with(|execution| (execution.attempt, execution.since));
            if attempt > 1 {
                host.pause(since).await?;
            }
            let (fault, origin) = match self.attempt(cx, since).await {
                Err(Stop::Fault(fault, origin)) => (fault, origin),
                ended => return ended,
            };
            let (gave_up, acted) = host.with(|execution| (execution.done.gave_up, execution.done.unrepeatable > 0));
            let passing =
                fault.kind.is_error() && fault.kind != FaultKind::Denied && !gave_up && !self.halt.is_cancelled();
            let Some(retry) = cx.config().retry.filter(|retry| passing && attempt < retry.attempts) else {
                return Err(Stop::Fault(fault, origin));
            };
            if acted && host.idempotent() != Some(true) {
                cx.warn("not tried again, because that could repeat a call; `idempotent: true` allows it");
                return Err(Stop::Fault(fault, origin));
            }
            self.session.cancel_children(host.id).await;
            self.session.withdraw(host.id).await;
            let at = Time::now();
            self.session.record(Record::Retry { id: host.id, at, fault, until: at + retry.pause(attempt) });
            self.session.journal.hurry(Urgency::Soon);
            host.begin_again();
        }
    }

    async fn attempt(&self, cx: &Context<'_>, since: Time) -> Result<Output, Stop> {
        let Some(timeout) = cx.config().timeout else { return nodes::execute(cx).await };
        let _alarm = self.session.activity.alarm(since + timeout.0);
        tokio::select! {
            // After a resume, what the journal already knows comes before a timeout that passed meanwhile.
            biased;
            ended = nodes::execute(cx) => ended,
            () = sleep_until(since + timeout.0) => {
                Err(Fault::new(FaultKind::Timeout, format!("it did not end within its timeout of {timeout}")).into())
            }
        }
    }

    fn end(&self, id: Id, node: NodeId, ending: Arc<Ending>) {
        let at = Time::now();
        {
            let execution = &self.session.state.lock().open[&id];
            let (took, path, outcome) = (at.since(execution.since), &execution.path, ending.outcome.name());
            if let Some(metrics) = self.session.metrics {
                metrics.node_ended(self.plan.nodes[node].kind, &ending.outcome, took);
            }
            let (millis, error) = (took.as_millis() as u64, ending.error.as_deref());
            if error.is_some() || !execution.calls.is_empty() {
                tracing::info!(node = path, outcome, millis, error, "node ended");
            } else {
                tracing::debug!(node = path, outcome, millis, "node ended");
            }
        }
        self.session.record(Record::End { id, at, ending });
    }
}
