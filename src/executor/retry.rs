//! Which work of an ended Run a retry keeps.
//!
//! An execution is kept whole if its graph went on from it: it succeeded, or an edge caught its fault. One that runs
//! again keeps whatever inside it is kept, so a `forEach` repeats only its failed items.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use bytes::Bytes;

use super::Plans;
use super::journal::{Begin, Id, Kept, Record};
use super::state::State;
use crate::api::{FaultKind, Outcome, RetryOf, Time};
use crate::clients::Reply;
use crate::engine;
use crate::graph::{NodeId, Plan, did_you_mean};
use crate::nodes::{Change, Ending, Evidence};
use crate::store::files::Edit;

/// What a retry can take from an earlier Run.
pub struct Legacy {
    /// That Run's beginning.
    pub begin: Begin,
    plan: Arc<Plan>,
    work: Work,
}

#[derive(Default)]
struct Work {
    /// By trail, each with the number of the outermost execution that it belongs to.
    kept: BTreeMap<String, (Id, Kept)>,
    /// The executions that did not succeed, by path, each with its trail and its outermost execution.
    unfinished: BTreeMap<String, (String, Id)>,
    notes: HashMap<Id, Notes>,
    /// The changes of the workspace, in order, each with its execution's trail.
    edits: Vec<(Time, String, Edit)>,
}

/// What is known of an open execution.
#[derive(Default)]
struct Notes {
    /// Whether it has run other nodes, or has gone on from an effect that must not be repeated.
    calls: bool,
    /// Whether it has begun such an effect.
    acted: bool,
    /// The trail of a repeatable effect, if that is the last thing that it began.
    last: Option<String>,
    /// The changes of state that its callees made, which must be kept with it.
    changes: Vec<Change>,
    /// The evidence that was found inside it, likewise.
    evidence: Vec<Arc<Evidence>>,
    /// Its callees' faults. They are kept only if it went on to an effect, which may have depended on them.
    faults: Vec<(String, Arc<Ending>)>,
}

impl Legacy {
    /// Reads a journal. A Run that never began leaves nothing.
    pub fn of(entries: &[Bytes], plans: &Plans) -> Result<Option<Self>, String> {
        let (mut begin, mut work) = (None, Work::default());
        let folded = State::fold(entries, plans, |state, record| match (state, record) {
            (None, Record::Begin(found)) => begin = Some(Begin::clone(found)),
            (Some(state), record) => _ = work.observe(state, record),
            (None, _) => {}
        })?;
        let Some((begin, (state, _))) = begin.zip(folded) else { return Ok(None) };
        for (&id, execution) in &state.open {
            let outermost = state.lineage(id).last().map_or(id, |(outermost, _)| outermost);
            work.unfinished.insert(execution.path.clone(), (execution.trail.clone(), outermost));
        }
        Ok(Some(Self { begin, plan: state.program.root, work }))
    }

    /// The records that give the kept work to a retry, whose Flow is `plan`.
    pub fn bequeath(mut self, retry: &RetryOf, plan: &Plan) -> Result<Vec<Record>, String> {
        let plans = [&*self.plan, plan];
        let mut records = vec![];
        if let Some(from) = &retry.from {
            if plans.iter().all(|plan| plan.find(from).is_none()) {
                let hint = did_you_mean(from, plan.nodes.iter().map(|node| &node.name));
                return Err(format!("retryOf.from: there is no node `{from}`{hint}"));
            }
            self.work.forget(&downstream(&plans, from), 0);
        }
        for (path, output) in &retry.assume {
            let mut named = self
                .work
                .unfinished
                .iter()
                .filter(|(found, _)| node_of(found.rsplit('/').next().unwrap_or_default()) == path);
            let only = named.next().filter(|_| named.next().is_none());
            let Some((path, (trail, outermost))) =
                self.work.unfinished.get_key_value(path).or(only).map(|(p, t)| (p.clone(), t.clone()))
            else {
                let paths: Vec<_> = self.work.unfinished.keys().take(10).map(|path| format!("`{path}`")).collect();
                return Err(format!(
                    "retryOf.assume: `{path}` is not one of the paths that did not succeed: {}",
                    paths.join(", ")
                ));
            };
            // What followed from the fault, and each execution that it was inside of, must be done again.
            self.work.forget(&downstream(&plans, node_of(&path)), outermost + 1);
            trail.match_indices('/').for_each(|(end, _)| _ = self.work.kept.remove(&trail[..end]));
            records.push(Record::Assume { path, output: output.0.clone() });
        }
        // Only the outermost kept execution of each trail is needed.
        let kept = &self.work.kept;
        let covered = |trail: &str| {
            trail.match_indices('/').any(|(end, _)| matches!(kept.get(&trail[..end]), Some((_, Kept::Ending(_)))))
        };
        let needed = kept.iter().filter(|(trail, _)| !covered(trail));
        records.extend(needed.map(|(trail, (_, kept))| Record::Keep { trail: trail.clone(), kept: kept.clone() }));
        // The workspace has the uploads, and the edits of the work that will not be done again.
        let stands = |trail: &str| trail.is_empty() || covered(&format!("{trail}/"));
        let edits = self.work.edits.iter().filter(|(_, trail, _)| stands(trail)).cloned();
        records.extend(edits.map(|(at, trail, edit)| Record::Edit { id: None, at, trail, edit }));
        Ok(records)
    }
}

/// The name of the outermost node in a path or a trail.
fn node_of(path: &str) -> &str {
    path.split(['/', '#']).next().unwrap_or_default()
}

/// The node, those that call it, and all that follow them, in either version of the Flow.
fn downstream(plans: &[&Plan], name: &str) -> BTreeSet<Arc<str>> {
    let mut names = BTreeSet::new();
    for plan in plans {
        let mut from: BTreeSet<NodeId> = plan.find(name).into_iter().collect();
        while let Some(caller) =
            (0..plan.nodes.len()).find(|n| !from.contains(n) && plan.nodes[*n].callees.iter().any(|c| from.contains(c)))
        {
            from.insert(caller);
        }
        names.extend(
            plan.nodes
                .iter()
                .zip(plan.reach(from, |_| true))
                .filter(|(_, reached)| *reached)
                .map(|(node, _)| node.name.clone()),
        );
    }
    names
}

impl Work {
    fn forget(&mut self, nodes: &BTreeSet<Arc<str>>, since: Id) {
        self.kept.retain(|trail, (outermost, _)| *outermost < since || !nodes.contains(node_of(trail)));
    }

    fn forget_inside(&mut self, trail: &str) {
        // `0` is the character after `/`.
        self.kept.extract_if(format!("{trail}/")..format!("{trail}0"), |_, _| true).for_each(drop);
    }

    fn observe(&mut self, state: &State, record: &Record) -> Option<()> {
        let locate = |id: Id| Some((state.open.get(&id)?, state.lineage(id).last()?.0));
        match record {
            // Its own place in the order is unknown until it is used, so it counts as late.
            Record::Keep { trail, kept } => _ = self.kept.insert(trail.clone(), (Id::MAX, kept.clone())),
            Record::Start { flow, call, .. } => {
                let notes = self.notes.entry(call.as_ref().map_or(*flow, |call| call.by)).or_default();
                (notes.calls, notes.last) = (true, None);
            }
            Record::Intent { id, key, repeatable, .. } => {
                let (execution, outermost) = locate(*id)?;
                let notes = self.notes.entry(*id).or_default();
                notes.calls |= notes.acted && *repeatable;
                notes.acted |= !repeatable;
                notes.last = repeatable.then(|| format!("{}/{key}", execution.trail));
                let faults = std::mem::take(&mut notes.faults);
                self.kept.extend(faults.into_iter().map(|(trail, ending)| (trail, (outermost, Kept::Ending(ending)))));
            }
            Record::Reply { id, key, reply, .. } => {
                let (execution, outermost) = locate(*id)?;
                self.kept.insert(format!("{}/{key}", execution.trail), (outermost, Kept::Reply(reply.clone())));
            }
            Record::Note { id, key, value } => {
                let (execution, outermost) = locate(*id)?;
                let reply = Reply { value: value.clone(), ..Reply::default() };
                self.kept.insert(format!("{}/{key}", execution.trail), (outermost, Kept::Reply(reply)));
            }
            Record::Timer { id, key, until, .. } => {
                let (execution, outermost) = locate(*id)?;
                self.kept.insert(format!("{}/{key}", execution.trail), (outermost, Kept::Timer(*until)));
            }
            Record::Edit { at, trail, edit, .. } => self.edits.push((*at, trail.clone(), edit.clone())),
            Record::Retry { id, .. } => self.forget_inside(&state.open.get(id)?.trail),
            Record::End { id, ending, .. } => {
                let (execution, outermost) = locate(*id)?;
                let (Notes { calls, last, mut changes, mut evidence, .. }, trail) =
                    (self.notes.remove(id).unwrap_or_default(), execution.trail.clone());
                changes.extend(ending.changes.iter().cloned());
                evidence.extend(ending.evidence.iter().cloned());
                let outer = execution.caller.as_ref().map_or(execution.frame, |(by, _)| *by);
                self.notes.entry(outer).or_default().evidence.extend(evidence.iter().cloned());
                let whole = Arc::new(Ending { changes, evidence, ..Ending::clone(ending) });
                let (plan, node) = (&state.frames.get(&execution.frame)?.plan, execution.ready.node);
                let succeeded = matches!(ending.outcome, Outcome::Ordinary(_));
                if succeeded {
                    self.unfinished.remove(&execution.path);
                } else {
                    self.unfinished.insert(execution.path.clone(), (trail.clone(), outermost));
                }
                if let Some((by, _)) = &execution.caller {
                    let notes = self.notes.entry(*by).or_default();
                    notes.changes.extend(whole.changes.iter().cloned());
                    notes
                        .faults
                        .extend(matches!(ending.outcome, Outcome::Fault(_)).then(|| (trail.clone(), whole.clone())));
                } else if plan.on_failure == Some(node) {
                    self.forget_inside(&trail);
                    return None;
                }
                if succeeded && plan.config(node).types.approval.is_some() {
                    // It runs again, and finds its answer only if it then asks the very same question.
                } else if succeeded || (execution.caller.is_none() && engine::goes_on(plan, node, &ending.outcome)) {
                    self.kept.insert(trail, (outermost, Kept::Ending(whole)));
                } else if !calls && ending.outcome != Outcome::Cancelled {
                    // What it was told led to its fault, so it asks again.
                    self.forget_inside(&trail);
                } else if let Some(last) = last.filter(|_| ending.outcome == Outcome::Fault(FaultKind::Failed)) {
                    // An agent keeps the turns that it has acted on, but not the answer that failed it.
                    self.kept.remove(&last);
                }
            }
            _ => {}
        }
        None
    }
}
