//! A checked Flow, in the form that the scheduler and the nodes use.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::Scripts;
use crate::api::nodes::Role;
use crate::api::{self, FaultKind, FlowSpec, ObjectRef};
use crate::script::Parameter;

/// A node's place in its Flow's `nodes`.
pub type NodeId = usize;
/// An edge's place in its Flow's `edges`.
pub type EdgeId = usize;

/// A compiled Flow.
pub struct Plan {
    /// What it was compiled from.
    pub spec: Arc<FlowSpec>,
    /// The nodes, notes included.
    pub nodes: Vec<Node>,
    /// The edges.
    pub edges: Vec<Edge>,
    /// The nodes at which a Run begins.
    pub entries: Vec<NodeId>,
    /// The node that `onFailure` names.
    pub on_failure: Option<NodeId>,
    /// Its templates, expressions, patterns and schemas.
    pub scripts: Scripts,
    pub(super) by_name: HashMap<Arc<str>, NodeId>,
}

/// A compiled node.
#[derive(Debug, Default)]
pub struct Node {
    /// Its name.
    pub name: Arc<str>,
    /// Its type's key.
    pub kind: &'static str,
    /// How the scheduler treats it.
    pub role: Role,
    /// Whether it must not overlap with another exclusive node of its flow.
    pub exclusive: bool,
    /// Its ordinary outcomes.
    pub outcomes: Vec<String>,
    /// Whether it runs only when called.
    pub called: bool,
    /// The nodes that it calls.
    pub callees: Vec<NodeId>,
    /// What its `fromAi` calls ask a model for.
    pub parameters: Vec<Parameter>,
    /// The objects that it uses.
    pub needs: Vec<ObjectRef>,
    /// The edges into it, back edges aside, in written order.
    pub incoming: Vec<EdgeId>,
    /// The edges out of it, in written order.
    pub outgoing: Vec<EdgeId>,
    /// The innermost `while` whose body it is in.
    pub within: Option<NodeId>,
    /// Of a `while`: its body, nested loops included.
    pub body: Vec<NodeId>,
    /// Of a `while`: its back edges.
    pub back: Vec<EdgeId>,
    /// Of a `while`: the edges that are decided when its loop is over.
    pub exits: Vec<EdgeId>,
}

/// A compiled edge.
#[derive(Debug)]
pub struct Edge {
    /// Its name in status.
    pub name: String,
    /// The node that it leaves.
    pub from: NodeId,
    /// The node that it leads to.
    pub to: NodeId,
    /// The outcome that it names.
    pub when: When,
    /// Whether it leads from a loop's body to its `while`.
    pub back: bool,
    /// The outermost loop that it leaves.
    pub leaves: Option<NodeId>,
}

/// The outcome that an edge names.
#[derive(Clone, Debug, PartialEq)]
pub enum When {
    /// None, so every ordinary outcome takes it.
    Unnamed,
    /// An ordinary outcome of its node.
    Ordinary(String),
    /// A fault.
    Fault(FaultKind),
}

impl Plan {
    /// The node of that name.
    pub fn find(&self, name: &str) -> Option<NodeId> {
        self.by_name.get(name).copied()
    }

    /// A node as it was written.
    pub fn config(&self, node: NodeId) -> &api::Node {
        &self.spec.nodes[node]
    }

    /// Whether a node's no cannot be bypassed, by its type or by its `requireApproval`.
    pub fn is_gate(&self, node: NodeId) -> bool {
        self.nodes[node].role == Role::Gate || self.config(node).precondition().is_some()
    }

    /// Every object that the nodes use.
    pub fn needs(&self) -> BTreeSet<&ObjectRef> {
        self.nodes.iter().flat_map(|node| &node.needs).collect()
    }

    /// Whether an edge out of `node` names the fault.
    pub fn names(&self, node: NodeId, fault: FaultKind) -> bool {
        self.nodes[node].outgoing.iter().any(|&edge| self.edges[edge].when == When::Fault(fault))
    }

    /// For each node, whether it is one of `from` or can be reached from one along edges that `follow` accepts.
    pub fn reach(&self, from: impl IntoIterator<Item = NodeId>, follow: impl Fn(&Edge) -> bool) -> Vec<bool> {
        let mut reached = vec![false; self.nodes.len()];
        let mut todo: Vec<_> = from.into_iter().collect();
        while let Some(node) = todo.pop() {
            if !std::mem::replace(&mut reached[node], true) {
                let edges = self.nodes[node].outgoing.iter().map(|&edge| &self.edges[edge]);
                todo.extend(edges.filter(|edge| follow(edge)).map(|edge| edge.to));
            }
        }
        reached
    }
}

/// Some cycle among `count` vertices, as the vertices on it, if there is one.
pub(super) fn find_cycle<I: Iterator<Item = usize>>(count: usize, next: impl Fn(usize) -> I) -> Option<Vec<usize>> {
    #[derive(Clone, Copy, PartialEq)]
    enum Mark {
        New,
        OnPath,
        Done,
    }
    let mut marks = vec![Mark::New; count];
    for root in 0..count {
        let mut path = Vec::new();
        let mut visit = Some(root);
        loop {
            match visit.map(|vertex| (vertex, marks[vertex])) {
                Some((vertex, Mark::New)) => {
                    marks[vertex] = Mark::OnPath;
                    path.push((vertex, next(vertex)));
                }
                Some((vertex, Mark::OnPath)) => {
                    return Some(path.iter().map(|(on_path, _)| *on_path).skip_while(|&v| v != vertex).collect());
                }
                Some((_, Mark::Done)) => {}
                None => marks[path.pop()?.0] = Mark::Done,
            }
            let Some((_, successors)) = path.last_mut() else { break };
            visit = successors.next();
        }
    }
    None
}

/// A cycle for people: `` `a` -> `b` -> `a` ``.
pub(super) fn show_cycle<'a>(cycle: &[usize], name: impl Fn(usize) -> &'a str) -> String {
    cycle.iter().chain(cycle.first()).map(|&vertex| format!("`{}`", name(vertex))).collect::<Vec<_>>().join(" -> ")
}
