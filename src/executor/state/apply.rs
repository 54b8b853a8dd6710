//! How each record changes the state.

use std::sync::Arc;

use super::budget::Account;
use super::{Called, Done, Execution, Frame, State, Tried};
use crate::api::{Call, Outcome, Time};
use crate::clients::Reply;
use crate::engine::{Command, Ready, Scheduler, Verdict};
use crate::executor::journal::{CallSite, Id, Record};
use crate::executor::size::clip;
use crate::graph::{NodeId, Plan};
use crate::nodes::Ending;
use crate::script::Scope;

/// How many tries `status.failure` shows.
const CALLS: usize = 5;

impl State {
    /// Takes in a record, or says why it cannot follow those before it.
    pub fn apply(&mut self, record: Record) -> Result<(), String> {
        match record {
            Record::Begin(_) => return Err("the Run begins twice".into()),
            Record::Keep { trail, kept } => drop(self.kept.insert(trail, kept)),
            Record::Assume { path, output } => drop(self.assumed.insert(path, output)),
            Record::Start { id, at, flow, node, call } => self.start(id, at, flow, &node, call)?,
            Record::Enter { id, flow, input } => {
                let plan = self.program.flows.get(&flow).ok_or_else(|| format!("{flow} is not pinned"))?.clone();
                let mut run = self.execution(id)?.scope.run.clone();
                Arc::make_mut(&mut run).insert("input".into(), input.clone());
                self.enter(id, plan, Scope { input, run, ..Scope::default() }, self.row(id));
                self.frames.entry(id).and_modify(|frame| frame.name = Some(flow.name));
            }
            Record::Child { id, run, .. } => {
                self.execution(id)?.done.child = Some(run.clone());
                self.count_unrepeatable(id, 1);
                self.show(id, |node| node.run = Some(run));
            }
            Record::Ask { id, asked, .. } => drop(self.execution(id)?.done.asked.insert(asked.key.clone(), asked)),
            Record::Clear { id, at, clearance } => {
                let execution = self.execution(id)?;
                (execution.clearance, execution.since, execution.done) = (Some(clearance), at, Done::default());
            }
            Record::Intent { id, at, key, request, repeatable } => {
                let execution = self.execution(id)?;
                let failures = execution.done.effects.get(&key).map_or(0, |(_, failures)| *failures);
                execution.done.effects.insert(key, (Tried::Begun { repeatable }, failures));
                execution.calls.drain(..execution.calls.len().saturating_sub(CALLS - 1));
                execution.calls.push_back(Call { at, request, result: None });
                self.count_unrepeatable(id, (!repeatable).into());
            }
            Record::Reply { id, key, reply, .. } => {
                if let Some(usage) = reply.usage {
                    *self.usage.get_or_insert_default() += usage;
                    self.charge(id, usage);
                    for id in self.lineage(id).map(|(id, _)| id).collect::<Vec<_>>() {
                        self.show(id, |node| *node.usage.get_or_insert_default() += usage);
                    }
                }
                let execution = self.execution(id)?;
                execution.answer(&reply.summary);
                execution.done.gave_up = false;
                execution.done.effects.insert(key, (Tried::Replied(reply), 0));
            }
            Record::Miss { id, key, miss, .. } => {
                let execution = self.execution(id)?;
                execution.answer(&miss.fault.message);
                execution.done.gave_up = miss.retry_at.is_none();
                let (tried, failures) = execution.done.effects.remove(&key).ok_or("a try fails that never began")?;
                let undone = miss.harmless && matches!(tried, Tried::Begun { repeatable: false });
                let again = miss.retry_at.map(|_| miss.fault.clone());
                execution.done.effects.insert(key, (Tried::Missed(miss), failures + 1));
                self.count_unrepeatable(id, -i64::from(undone));
                again.into_iter().for_each(|fault| self.show(id, |node| node.try_again(&fault)));
            }
            Record::Note { id, key, value } => {
                self.execution(id)?.done.effects.insert(key, (Tried::Replied(Reply { value, ..Reply::default() }), 0));
            }
            Record::Timer { id, key, until, .. } => drop(self.execution(id)?.done.timers.insert(key, until)),
            Record::Edit { id, edit, .. } => {
                if let Some(id) = id {
                    self.execution(id)?.done.edited = true;
                    self.count_unrepeatable(id, (!edit.is_repeatable()).into());
                }
                Arc::make_mut(&mut self.workspace).apply(edit);
            }
            Record::Log { .. } => {}
            Record::Retry { id, at, fault, until } => {
                self.close_inside(id, at);
                let execution = self.execution(id)?;
                (execution.attempt, execution.since, execution.done) = (execution.attempt + 1, until, Done::default());
                self.show(id, |node| node.try_again(&fault));
            }
            Record::End { id, at, ending } => self.end(id, at, ending)?,
            Record::Finish(finish) => self.finish = Some(finish),
        }
        Ok(())
    }

    fn execution(&mut self, id: Id) -> Result<&mut Execution, String> {
        self.open.get_mut(&id).ok_or_else(|| format!("execution {id} is not under way"))
    }

    /// The view and the node in which status shows an open execution.
    pub(super) fn row(&self, id: Id) -> Option<(usize, NodeId)> {
        let execution = self.open.get(&id)?;
        Some((self.frames.get(&execution.frame)?.view, execution.ready.node))
    }

    /// Changes what status shows of an open execution.
    pub fn show(&mut self, id: Id, change: impl FnOnce(&mut super::view::NodeView)) {
        if let Some((view, node)) = self.row(id) {
            change(self.views.node(view, node));
        }
    }

    fn count_unrepeatable(&mut self, id: Id, change: i64) {
        for id in self.lineage(id).filter(|_| change != 0).map(|(id, _)| id).collect::<Vec<_>>() {
            self.open.entry(id).and_modify(|e| e.done.unrepeatable = e.done.unrepeatable.saturating_add_signed(change));
        }
    }

    pub(super) fn enter(&mut self, id: Id, plan: Arc<Plan>, scope: Scope, under: Option<(usize, NodeId)>) {
        let (scheduler, commands) = Scheduler::new(plan.clone());
        let (ready, unclaimed, running, alert, failure, output) = Default::default();
        let (executions, view) = (vec![0; plan.nodes.len()], self.views.of(&plan, under));
        let account = Account::of(plan.spec.budget.unwrap_or_default());
        let mut frame = Frame {
            name: None,
            plan,
            scope,
            ready,
            unclaimed,
            running,
            alert,
            failure,
            output,
            account,
            scheduler,
            executions,
            view,
        };
        frame.obey(commands, &mut self.views, None);
        self.frames.insert(id, frame);
    }

    fn start(&mut self, id: Id, at: Time, flow: Id, name: &str, call: Option<CallSite>) -> Result<(), String> {
        let frame = self.frames.get_mut(&flow).ok_or("its flow is not under way")?;
        let node = frame.plan.find(name).ok_or_else(|| format!("there is no node `{name}`"))?;
        let mut ready = Ready { node, ..Ready::default() };
        let (step, marked) = match &call {
            Some(CallSite { key, input, .. }) => (format!("{key}/{name}"), format!("{key}@{input}/{name}")),
            None => {
                if frame.plan.on_failure == Some(node) {
                    frame.alert = Some(Called::Open(id));
                } else {
                    ready = frame.ready.remove(&node).ok_or_else(|| format!("node `{name}` is not ready"))?;
                    frame.unclaimed.remove(&node);
                    frame.running.insert(id);
                }
                frame.executions[node] += 1;
                let step =
                    if frame.executions[node] > 1 { format!("{name}#{}", frame.executions[node]) } else { name.into() };
                (step.clone(), step)
            }
        };
        let scope = frame.scope.clone();
        self.views.node(frame.view, node).start(at);

        let (path, trail) = match self.open.get(&call.as_ref().map_or(flow, |call| call.by)) {
            Some(outer) => (format!("{}/{step}", outer.path), format!("{}/{marked}", outer.trail)),
            None => (step, marked),
        };
        let caller = call.map(|call| (call.by, call.key));
        if let Some((by, key)) = &caller {
            self.execution(*by)?.done.callees.insert(key.clone(), Called::Open(id));
        }
        let (clearance, done, calls) = Default::default();
        self.open.insert(
            id,
            Execution {
                frame: flow,
                evidence: self.evidence.items.len(),
                caller,
                ready,
                path,
                trail,
                scope,
                clearance,
                attempt: 1,
                since: at,
                done,
                calls,
            },
        );
        self.next = id + 1;
        Ok(())
    }

    /// Drops whatever is still open inside an execution, as it is after a timeout.
    fn close_inside(&mut self, id: Id, at: Time) {
        let ids = self.subtree(id);
        for &inner in &ids[1..] {
            self.show(inner, |node| node.end(at, Arc::new(Ending::new(Outcome::Cancelled, Arc::default()))));
            self.open.remove(&inner);
        }
        ids.iter().for_each(|id| drop(self.frames.remove(id)));
    }

    fn end(&mut self, id: Id, at: Time, ending: Arc<Ending>) -> Result<(), String> {
        self.close_inside(id, at);
        self.show(id, |node| node.end(at, ending.clone()));
        // The execution's copy of the scope is dropped first, so that the flow's own can be changed in place.
        let execution = self.open.remove(&id).ok_or_else(|| format!("execution {id} is not under way"))?;
        drop(execution.scope);
        let node = execution.ready.node;
        let frame = self.frames.get_mut(&execution.frame).ok_or("its flow is not under way")?;
        ending.publish(frame.plan.nodes[node].name.clone(), &mut frame.scope);
        self.evidence.add(&ending.evidence);
        if let Some((by, key)) = execution.caller {
            self.execution(by)?.done.callees.insert(key, Called::Ended(ending));
        } else if frame.running.remove(&id) {
            let commands = frame.scheduler.ended(node, &ending.outcome, &ending.output);
            frame.obey(commands, &mut self.views, Some(&ending));
        } else {
            frame.alert = Some(Called::Ended(ending));
        }
        Ok(())
    }
}

impl Execution {
    fn answer(&mut self, result: &str) {
        if let Some(call) = self.calls.iter_mut().rfind(|call| call.result.is_none()) {
            call.result = Some(clip(result, 512));
        }
    }
}

impl Frame {
    fn obey(&mut self, commands: Vec<Command>, views: &mut super::Views, cause: Option<&Arc<Ending>>) {
        for command in commands {
            match command {
                Command::Start(ready) => {
                    self.unclaimed.insert(ready.node);
                    self.ready.insert(ready.node, ready);
                }
                Command::Skip(node) => {
                    views.node(self.view, node).skipped = true;
                    let name = &self.plan.nodes[node].name;
                    if self.scope.nodes.contains_key(name) {
                        Arc::make_mut(&mut self.scope.nodes).remove(name);
                    }
                }
                Command::Decide { edge, taken } => views.decide(self.view, edge, taken),
                Command::Fail(node) => {
                    self.failure = self.failure.take().or(cause.map(|ending| (node, ending.clone())))
                }
                Command::Finish(Verdict::Succeeded(output)) => self.output = Some(output),
                Command::Finish(Verdict::Failed | Verdict::Cancelled) => {}
            }
        }
    }
}
