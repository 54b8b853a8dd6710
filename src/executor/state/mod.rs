//! What a journal folds to. A live Run changes it in the same way, one record at a time, so there is no second code
//! path for recovery.

mod apply;
mod budget;
mod evidence;
mod status;
mod view;

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::sync::Arc;

use bytes::Bytes;
use serde_json::Value;

pub use status::Detail;
use view::Views;

use super::Plans;
use super::journal::{self, Begin, Clearance, Encoder, Finish, Id, Kept, Miss, ROOT, Record};
use crate::api::{Call, Time, Usage};
use crate::clients::Reply;
use crate::engine::{Ready, Scheduler};
use crate::graph::{NodeId, Plan, Program};
use crate::nodes::{Asked, Ending};
use crate::script::Scope;
use crate::store::files::Workspace;

/// A Run, as far as it has come. What has ended is dropped, so this does not grow with a loop's turns.
pub struct State {
    /// The pinned Flows.
    pub program: Program,
    /// The flows under way: the Run's own, and sub-flows in place.
    pub frames: HashMap<Id, Frame>,
    /// The executions that have started and not ended.
    pub open: HashMap<Id, Execution>,
    /// The number of the next execution.
    pub next: Id,
    /// What a retry inherited, by trail.
    pub kept: HashMap<String, Kept>,
    /// What a retry assumes, by path.
    pub assumed: HashMap<String, Arc<Value>>,
    /// What all model calls have used.
    pub usage: Option<Usage>,
    /// The sources that its nodes have found.
    pub evidence: evidence::Gathered,
    /// Its files.
    pub workspace: Arc<Workspace>,
    /// How the Run ended.
    pub finish: Option<Finish>,
    /// What status shows.
    pub views: Views,
}

/// One execution of one flow.
pub struct Frame {
    /// Its name, if it is a sub-flow.
    pub name: Option<String>,
    /// The flow.
    pub plan: Arc<Plan>,
    /// What a node that started now would see, with the flow's own input.
    pub scope: Scope,
    /// The nodes that may start.
    pub ready: BTreeMap<NodeId, Ready>,
    /// Those of them that nobody has yet undertaken to start.
    pub unclaimed: BTreeSet<NodeId>,
    /// The open executions of its graph.
    pub running: BTreeSet<Id>,
    /// The execution of its `onFailure` node.
    pub alert: Option<Called>,
    /// The first node whose fault took no edge.
    pub failure: Option<(NodeId, Arc<Ending>)>,
    /// Its output, once it has succeeded.
    pub output: Option<Arc<Value>>,
    account: budget::Account,
    scheduler: Scheduler,
    executions: Vec<u64>,
    view: usize,
}

/// One execution of one node.
pub struct Execution {
    /// Its flow.
    pub frame: Id,
    /// The execution that called it, and under which key.
    pub caller: Option<(Id, String)>,
    /// The node, with what its edges brought.
    pub ready: Ready,
    /// Such as `each/3/helper`; a graph's node that runs again is `name#2`.
    pub path: String,
    /// The path, with a digest of the input at each call.
    pub trail: String,
    /// The flow's scope when it started.
    pub scope: Scope,
    /// What its `requireApproval` gave, once that is met.
    pub clearance: Option<Arc<Clearance>>,
    /// How many items of evidence the Run had then.
    pub evidence: usize,
    /// Which attempt this is, from 1.
    pub attempt: u32,
    /// When the attempt began, or may begin.
    pub since: Time,
    /// What the attempt has done.
    pub done: Done,
    /// Its last tries at effects.
    pub calls: VecDeque<Call>,
}

/// What one attempt at a node has done so far.
#[derive(Default)]
pub struct Done {
    /// Its effects, by key, each with how many tries have failed.
    pub effects: HashMap<String, (Tried, u32)>,
    /// The nodes that it has called, by key.
    pub callees: HashMap<String, Called>,
    /// The ends of its waits, by key.
    pub timers: HashMap<String, Time>,
    /// The questions that it has put, by key. Their answers are among `effects`.
    pub asked: HashMap<String, Asked>,
    /// Whether it has changed the workspace.
    pub edited: bool,
    /// Its child Run.
    pub child: Option<String>,
    /// Unrepeatable effects, its callees' too, that a service may have acted on.
    pub unrepeatable: u64,
    /// Whether its last effect failed for good.
    pub gave_up: bool,
}

/// The last try at an effect.
#[derive(Clone)]
pub enum Tried {
    /// It has no recorded result.
    Begun { repeatable: bool },
    /// It succeeded.
    Replied(Reply),
    /// It failed.
    Missed(Miss),
}

/// A call of a node.
#[derive(Clone)]
pub enum Called {
    /// It is under way.
    Open(Id),
    /// It is over.
    Ended(Arc<Ending>),
}

impl State {
    /// The state of a Run that has only begun.
    pub fn new(program: Program, begin: &Begin) -> Self {
        let (frames, open, kept, assumed, evidence, workspace, views) = Default::default();
        let mut state = Self {
            program,
            frames,
            open,
            next: ROOT + 1,
            kept,
            assumed,
            usage: None,
            evidence,
            workspace,
            finish: None,
            views,
        };
        let input = begin.run.get("input").cloned().unwrap_or_default();
        let scope =
            Scope { input, state: begin.state.clone().into(), run: begin.run.clone().into(), ..Scope::default() };
        state.enter(ROOT, state.program.root.clone(), scope, None);
        if let Some(budget) = begin.budget {
            state.frames.entry(ROOT).and_modify(|root| root.account = budget::Account::of(budget));
        }
        state
    }

    /// Folds a journal, showing `observe` each record with the state just before it. An empty journal has no state.
    pub fn fold(
        entries: &[Bytes],
        plans: &Plans,
        mut observe: impl FnMut(Option<&Self>, &Record),
    ) -> Result<Option<(Self, Encoder)>, String> {
        let mut state: Option<Self> = None;
        let encoder = journal::decode(entries, |record| {
            observe(state.as_ref(), &record);
            match (&mut state, record) {
                (Some(state), record) => return state.apply(record),
                (None, Record::Begin(begin)) => state = Some(Self::new(plans.pinned(&begin)?, &begin)),
                (None, _) => return Err("it comes before the beginning".into()),
            }
            Ok(())
        })?;
        Ok(state.map(|state| (state, encoder)))
    }

    /// The open execution `id`, and then those that it is inside of.
    pub fn lineage(&self, id: Id) -> impl Iterator<Item = (Id, &Execution)> {
        let find = |id| self.open.get(&id).map(|execution| (id, execution));
        std::iter::successors(find(id), move |(_, inner)| {
            find(inner.caller.as_ref().map_or(inner.frame, |(by, _)| *by))
        })
    }

    /// The open execution `id`, and all open executions inside it.
    pub fn subtree(&self, id: Id) -> Vec<Id> {
        let (mut found, mut next) = (vec![id], 0);
        while let Some(&id) = found.get(next) {
            let frame = self.frames.get(&id);
            let callees = self.open.get(&id).into_iter().flat_map(|execution| execution.done.callees.values());
            found.extend(callees.chain(frame.and_then(|frame| frame.alert.as_ref())).filter_map(
                |called| match called {
                    Called::Open(id) => Some(*id),
                    Called::Ended(_) => None,
                },
            ));
            found.extend(frame.into_iter().flat_map(|frame| &frame.running));
            next += 1;
        }
        found
    }
}
