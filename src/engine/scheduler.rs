//! The state machine.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::sync::Arc;

use serde_json::Value;

use super::{Command, Ready, Verdict, join};
use crate::api::nodes::{Role, While};
use crate::api::{FaultKind, Join, OnError, Outcome};
use crate::graph::{EdgeId, NodeId, Plan, When};

/// One execution of one graph.
pub struct Scheduler {
    plan: Arc<Plan>,
    nodes: Vec<NodeState>,
    /// What each Taken edge brings, until its node uses it. An edge that leaves a loop holds it from turn to turn.
    carried: Vec<Option<Arc<Value>>>,
    /// For each gate whose last execution said no, the nodes that may not run.
    vetoes: BTreeMap<NodeId, Vec<bool>>,
    running: usize,
    stopped: Option<Verdict>,
    /// Steps are queued, not called, so that a long chain of skips needs no stack.
    steps: VecDeque<Step>,
    commands: Vec<Command>,
}

#[derive(Clone, Default)]
struct NodeState {
    running: bool,
    /// Incoming edges that are not decided yet.
    undecided: usize,
    /// The output of its last execution, and whether that took an edge.
    last: Option<(Arc<Value>, bool)>,
    /// Of a `while`: turns begun since its loop was entered.
    turns: u32,
    /// Of a `while`: the nodes directly in its body that this turn has not settled. A nested loop counts as one.
    unsettled: usize,
}

enum Step {
    /// All edges into a node are decided.
    Consider(NodeId),
    /// The whole body of a `while` is decided.
    EndTurn(NodeId),
}

impl Scheduler {
    /// A scheduler at the beginning of `plan`, and what to start.
    pub fn new(plan: Arc<Plan>) -> (Self, Vec<Command>) {
        let nodes = plan.nodes.iter().map(|node| NodeState { undecided: node.incoming.len(), ..NodeState::default() });
        let mut scheduler = Self {
            nodes: nodes.collect(),
            carried: vec![None; plan.edges.len()],
            vetoes: BTreeMap::new(),
            running: 0,
            stopped: None,
            steps: VecDeque::new(),
            commands: vec![],
            plan: plan.clone(),
        };
        plan.entries.iter().for_each(|&node| scheduler.start(node, vec![]));
        let commands = std::mem::take(&mut scheduler.commands);
        (scheduler, commands)
    }

    /// Takes in how a node ended. The end of a node that is not running changes nothing.
    pub fn ended(&mut self, id: NodeId, outcome: &Outcome, output: &Arc<Value>) -> Vec<Command> {
        if !std::mem::take(&mut self.nodes[id].running) {
            return vec![];
        }
        self.running -= 1;
        let plan = self.plan.clone();
        let node = &plan.nodes[id];

        let taken = taken(&plan, id, outcome);
        if taken.is_none() {
            self.stop(id, outcome);
        }
        let taken = taken.unwrap_or_default();
        self.nodes[id].last = Some((output.clone(), !taken.is_empty()));
        if plan.is_gate(id) {
            self.veto(id, outcome, &taken);
        }

        let turn_begins =
            node.role == Role::While && matches!(outcome, Outcome::Ordinary(name) if name == While::CONTINUE);
        if turn_begins {
            self.begin_turn(id);
        }
        for &edge in &node.outgoing {
            if taken.binary_search(&edge).is_ok() {
                self.carried[edge] = Some(output.clone());
            }
            if plan.edges[edge].leaves.is_none() && (node.role != Role::While || turn_begins) {
                self.decide(edge);
            }
        }
        if !turn_begins {
            self.settle(id);
        }

        while let Some(step) = self.steps.pop_front() {
            match step {
                _ if self.stopped.is_some() => {}
                Step::Consider(node) => self.consider(node),
                Step::EndTurn(head) => self.end_turn(head),
            }
        }
        if self.running == 0 {
            let verdict = self.stopped.clone().unwrap_or_else(|| Verdict::Succeeded(self.output()));
            self.commands.push(Command::Finish(verdict));
        }
        std::mem::take(&mut self.commands)
    }

    fn stop(&mut self, id: NodeId, outcome: &Outcome) {
        if *outcome == Outcome::Cancelled {
            self.stopped.get_or_insert(Verdict::Cancelled);
        } else {
            self.stopped = Some(Verdict::Failed);
            self.commands.push(Command::Fail(id));
        }
    }

    /// A no cannot be bypassed: bars all that a yes would have led to, unless the no leads there too.
    fn veto(&mut self, gate: NodeId, outcome: &Outcome, taken: &[EdgeId]) {
        self.vetoes.remove(&gate);
        if matches!(outcome, Outcome::Fault(_)) {
            let plan = &self.plan;
            let beyond = |edges: &mut dyn Iterator<Item = &EdgeId>| {
                plan.reach(edges.map(|&edge| &plan.edges[edge]).filter(|edge| !edge.back).map(|edge| edge.to), |edge| {
                    !edge.back
                })
            };
            let yes = beyond(
                &mut plan.nodes[gate].outgoing.iter().filter(|&&e| !matches!(plan.edges[e].when, When::Fault(_))),
            );
            let no = beyond(&mut taken.iter());
            self.vetoes.insert(gate, yes.into_iter().zip(no).map(|(yes, no)| yes && !no).collect());
        }
    }

    fn decide(&mut self, id: EdgeId) {
        self.commands.push(Command::Decide { edge: id, taken: self.carried[id].is_some() });
        let edge = &self.plan.edges[id];
        if !edge.back {
            self.nodes[edge.to].undecided -= 1;
            if self.nodes[edge.to].undecided == 0 {
                self.steps.push_back(Step::Consider(edge.to));
            }
        }
    }

    fn consider(&mut self, id: NodeId) {
        let plan = self.plan.clone();
        let node = &plan.nodes[id];
        let complete =
            plan.config(id).join == Join::Any || node.incoming.iter().all(|&edge| self.carried[edge].is_some());
        let arrivals = self.collect(&node.incoming);
        self.nodes[id].turns = 0;
        if complete && !arrivals.is_empty() && !self.vetoes.values().any(|barred| barred[id]) {
            return self.start(id, arrivals);
        }
        self.commands.push(Command::Skip(id));
        if node.role != Role::While {
            node.outgoing.iter().filter(|&&edge| plan.edges[edge].leaves.is_none()).for_each(|&edge| self.decide(edge));
        }
        self.settle(id);
    }

    /// Empties the edges, and gives what they brought, once for each predecessor.
    fn collect(&mut self, edges: &[EdgeId]) -> Vec<(NodeId, Arc<Value>)> {
        let mut seen = HashSet::new();
        let brought = edges.iter().filter_map(|&edge| Some((self.plan.edges[edge].from, self.carried[edge].take()?)));
        brought.filter(|(from, _)| edges.len() == 1 || seen.insert(*from)).collect()
    }

    fn start(&mut self, node: NodeId, arrivals: Vec<(NodeId, Arc<Value>)>) {
        self.nodes[node].running = true;
        self.running += 1;
        self.commands.push(Command::Start(Ready { node, arrivals, turns: self.nodes[node].turns }));
    }

    fn begin_turn(&mut self, head: NodeId) {
        self.nodes[head].turns += 1;
        for &member in &self.plan.nodes[head].body {
            self.nodes[member].undecided = self.plan.nodes[member].incoming.len();
            self.nodes[head].unsettled += usize::from(self.plan.nodes[member].within == Some(head));
            self.vetoes.values_mut().for_each(|barred| barred[member] = false);
        }
        if self.nodes[head].unsettled == 0 {
            self.steps.push_back(Step::EndTurn(head));
        }
    }

    fn end_turn(&mut self, head: NodeId) {
        let plan = self.plan.clone();
        match self.collect(&plan.nodes[head].back) {
            arrivals if arrivals.is_empty() => self.settle(head),
            arrivals => self.start(head, arrivals),
        }
    }

    /// A node is over for this turn of the loop around it. For a `while`, so is its own loop.
    fn settle(&mut self, id: NodeId) {
        let plan = self.plan.clone();
        let node = &plan.nodes[id];
        if node.role == Role::While && self.nodes[id].turns == 0 {
            self.commands.extend(node.body.iter().map(|&member| Command::Skip(member)));
            let inside = node.body.iter().flat_map(|&member| &plan.nodes[member].incoming);
            let back = node.body.iter().chain([&id]).flat_map(|&member| &plan.nodes[member].back);
            self.commands.extend(inside.chain(back).map(|&edge| Command::Decide { edge, taken: false }));
        }
        node.exits.iter().for_each(|&edge| self.decide(edge));
        if let Some(head) = node.within {
            self.nodes[head].unsettled -= 1;
            if self.nodes[head].unsettled == 0 {
                self.steps.push_back(Step::EndTurn(head));
            }
        }
    }

    fn output(&self) -> Arc<Value> {
        let of = |wanted: &dyn Fn(NodeId, bool) -> bool| {
            let ran = self.nodes.iter().enumerate().filter_map(|(id, node)| Some((id, node.last.as_ref()?)));
            join(ran.filter(|(id, (_, took_edge))| wanted(*id, *took_edge)).map(|(_, (output, _))| output))
        };
        of(&|id, _| self.plan.nodes[id].role == Role::End)
            .or_else(|| of(&|id, _| self.plan.nodes[id].outgoing.is_empty()))
            .or_else(|| of(&|_, took_edge| !took_edge))
            .unwrap_or_default()
    }
}

/// Whether the graph goes on after a node ends in `outcome`.
pub fn goes_on(plan: &Plan, node: NodeId, outcome: &Outcome) -> bool {
    taken(plan, node, outcome).is_some()
}

/// The edges that an outcome takes, in order, or `None` if it ends the graph.
fn taken(plan: &Plan, id: NodeId, outcome: &Outcome) -> Option<Vec<EdgeId>> {
    let node = &plan.nodes[id];
    let edges = |wanted: &dyn Fn(&When) -> bool| -> Vec<_> {
        node.outgoing.iter().copied().filter(|&edge| wanted(&plan.edges[edge].when)).collect()
    };
    let naming = |fault| Some(edges(&|when| *when == When::Fault(fault))).filter(|edges| !edges.is_empty());
    match outcome {
        Outcome::Ordinary(name) => Some(edges(&|when| match when {
            When::Unnamed => true,
            When::Ordinary(named) => named == name,
            When::Fault(_) => false,
        })),
        Outcome::Fault(error) if error.is_error() => {
            naming(*error).or_else(|| naming(FaultKind::Failed)).or_else(|| {
                let skips = plan.config(id).on_error == OnError::Skip && !plan.is_gate(id);
                skips.then(|| edges(&|when| *when == When::Unnamed))
            })
        }
        Outcome::Fault(stop) => naming(*stop),
        Outcome::Cancelled => None,
    }
}
