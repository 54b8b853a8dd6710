//! A slow, sequential and recursive reading of the rules, to test the scheduler against.
//!
//! It shares nothing with the compiler or the scheduler: the generator tells it which loop each node is in.

use std::collections::{BTreeMap, BTreeSet};

use crate::api::{FaultKind, Outcome};

/// A node. Nodes are listed so that every edge but a back edge leads forwards.
#[derive(Clone, Debug, Default)]
pub struct Node {
    pub within: Option<usize>,
    pub is_while: bool,
    pub is_end: bool,
    pub is_gate: bool,
    pub join_all: bool,
    pub skips: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Edge {
    pub from: usize,
    pub to: usize,
    pub outcome: Option<&'static str>,
}

#[derive(Clone, Debug, Default)]
pub struct Graph {
    pub nodes: Vec<Node>,
    pub edges: Vec<Edge>,
}

/// Everything that can be seen of a run.
#[derive(Debug, Default, PartialEq)]
pub struct Trace {
    /// The input of each execution of each node.
    pub inputs: BTreeMap<usize, Vec<String>>,
    /// How often each edge was Taken.
    pub taken: BTreeMap<usize, usize>,
    pub output: Option<String>,
}

/// Gives the outcome and the output of a node, from the node, how often it has run, its turns and its input.
pub type Behaviour<'a> = &'a dyn Fn(usize, usize, u32, &str) -> (Outcome, String);

/// The trace, or `None` if the run fails.
pub fn run(graph: &Graph, behaviour: Behaviour<'_>) -> Option<Trace> {
    let (trace, carried, last, barred) = Default::default();
    let mut run = Run { graph, behaviour, trace, carried, last, barred };
    run.region(None)?;
    let last = &run.last;
    let leaf = |node: usize| graph.edges.iter().all(|edge| edge.from != node);
    let rules: [&dyn Fn(usize) -> bool; 3] = [&|node| graph.nodes[node].is_end, &leaf, &|node| !last[&node].1];
    run.trace.output = rules.into_iter().find_map(|rule| {
        let outputs: Vec<_> = last.iter().filter(|(node, _)| rule(**node)).map(|(_, last)| last.0.clone()).collect();
        (!outputs.is_empty()).then(|| outputs.join("\n\n"))
    });
    Some(run.trace)
}

struct Run<'a> {
    graph: &'a Graph,
    behaviour: Behaviour<'a>,
    trace: Trace,
    carried: BTreeMap<usize, String>,
    last: BTreeMap<usize, (String, bool)>,
    barred: BTreeMap<usize, BTreeSet<usize>>,
}

impl Run<'_> {
    fn edges(&self, wanted: impl Fn(&Edge) -> bool) -> Vec<usize> {
        (0..self.graph.edges.len()).filter(|&edge| wanted(&self.graph.edges[edge])).collect()
    }

    fn region(&mut self, within: Option<usize>) -> Option<()> {
        let graph = self.graph;
        for (id, node) in graph.nodes.iter().enumerate().filter(|(_, node)| node.within == within) {
            let incoming = self.edges(|edge| edge.to == id && edge.from < id);
            let complete = !node.join_all || incoming.iter().all(|edge| self.carried.contains_key(edge));
            let brought = if incoming.is_empty() { Some("input".into()) } else { self.gather(&incoming) };
            let mut input = brought.filter(|_| complete && !self.barred.values().any(|barred| barred.contains(&id)));
            let mut turns = 0;
            while let Some(text) = input.take() {
                if self.execute(id, turns, text)?.name() == "continue" {
                    turns += 1;
                    let inside = |n: &usize| {
                        std::iter::successors(graph.nodes[*n].within, |&h| graph.nodes[h].within).any(|h| h == id)
                    };
                    self.barred.values_mut().for_each(|barred| barred.retain(|node| !inside(node)));
                    self.region(Some(id))?;
                    input = self.gather(&self.edges(|edge| edge.to == id && edge.from >= id));
                }
            }
        }
        Some(())
    }

    fn gather(&mut self, edges: &[usize]) -> Option<String> {
        let (mut sources, mut texts) = (BTreeSet::new(), vec![]);
        for edge in edges {
            if let Some(text) = self.carried.remove(edge) {
                *self.trace.taken.entry(*edge).or_default() += 1;
                texts.extend(sources.insert(self.graph.edges[*edge].from).then_some(text));
            }
        }
        (!texts.is_empty()).then(|| texts.join("\n\n"))
    }

    fn execute(&mut self, id: usize, turns: u32, input: String) -> Option<Outcome> {
        let node = &self.graph.nodes[id];
        let inputs = self.trace.inputs.entry(id).or_default();
        let (outcome, output) = (self.behaviour)(id, inputs.len(), turns, &input);
        inputs.push(input);
        let naming = |outcome: Option<&str>| self.edges(|edge| edge.from == id && edge.outcome == outcome);
        let mut taken = naming(Some(outcome.name()));
        match outcome {
            Outcome::Fault(fault) if taken.is_empty() => {
                taken = naming(Some("failed"));
                if !fault.is_error() || (taken.is_empty() && (!node.skips || node.is_gate)) {
                    return None;
                } else if taken.is_empty() {
                    taken = naming(None);
                }
            }
            Outcome::Fault(_) => {}
            _ => taken.extend(naming(None)),
        }
        self.barred.remove(&id);
        if node.is_gate && matches!(outcome, Outcome::Fault(_)) {
            let is_fault = |outcome| FaultKind::ALL.iter().any(|fault| Some(fault.name()) == outcome);
            let yes = self.beyond(&self.edges(|edge| edge.from == id && !is_fault(edge.outcome)));
            self.barred.insert(id, &yes - &self.beyond(&taken));
        }
        self.last.insert(id, (output.clone(), !taken.is_empty()));
        self.carried.extend(taken.into_iter().map(|edge| (edge, output.clone())));
        Some(outcome)
    }

    fn beyond(&self, edges: &[usize]) -> BTreeSet<usize> {
        let forward = || self.graph.edges.iter().enumerate().filter(|(_, edge)| edge.from < edge.to);
        let mut reached: BTreeSet<_> =
            forward().filter(|(id, _)| edges.contains(id)).map(|(_, edge)| edge.to).collect();
        for node in 0..self.graph.nodes.len() {
            if forward().any(|(_, edge)| edge.to == node && reached.contains(&edge.from)) {
                reached.insert(node);
            }
        }
        reached
    }
}
