use std::collections::BTreeSet;
use std::sync::Arc;

use fastrand::Rng;
use serde_json::{Value, json};

use super::reference::{self, Behaviour, Edge, Graph, Node, Trace};
use super::{Command, Scheduler, Verdict, join};
use crate::api::nodes::Role;
use crate::api::{FaultKind, Outcome, names};
use crate::graph::{self, Plan};

/// Adds the nodes of one region, each reachable from an earlier one of the same region, or from its `while`.
fn grow(graph: &mut Graph, rng: &mut Rng, within: Option<usize>, depth: usize) {
    let (first, mut members) = (graph.nodes.len(), vec![]);
    for _ in 0..rng.usize(1..=5) {
        let (id, is_while) = (graph.nodes.len(), depth < 3 && rng.u8(..4) == 0);
        let (is_end, is_gate) = (!is_while && rng.u8(..8) == 0, !is_while && rng.u8(..5) == 0);
        let (join_all, skips) = (rng.u8(..8) == 0, rng.u8(..8) != 0);
        graph.nodes.push(Node { within, is_while, is_end, is_gate: is_gate && !is_end, join_all, skips });
        match (rng.choice(&members).filter(|_| rng.u8(..5) != 0), within) {
            (Some(&from), _) => link(graph, rng, from, id),
            (None, Some(from)) => graph.edges.push(Edge { from, to: id, outcome: Some("continue") }),
            (None, None) => {}
        }
        // More edges come from anywhere earlier in the region, so some leave nested loops.
        for _ in 0..if graph.edges.last().is_some_and(|edge| edge.to == id) && first < id { rng.usize(..3) } else { 0 }
        {
            let from = rng.usize(first..id);
            link(graph, rng, from, id);
        }
        members.push(id);
        if is_while {
            grow(graph, rng, Some(id), depth + 1);
            for _ in 0..rng.usize(..4) {
                let from = rng.usize(id + 1..graph.nodes.len());
                link(graph, rng, from, id);
            }
        }
    }
}

fn link(graph: &mut Graph, rng: &mut Rng, from: usize, to: usize) {
    let outcomes: &[_] = match graph.nodes[from] {
        Node { is_while: true, .. } => &[Some("done"), Some("done"), Some("done"), Some("failed"), None],
        Node { is_end: true, .. } => &[None, Some("failed")],
        Node { is_gate: true, .. } => &[None, Some("true"), Some("rejected"), Some("rejected")],
        _ => &[None, None, None, Some("true"), Some("false"), Some("failed"), Some("timeout")],
    };
    graph.edges.push(Edge { from, to, outcome: outcomes[rng.usize(..outcomes.len())] });
}

fn compile(graph: &Graph) -> Arc<Plan> {
    let nodes = graph.nodes.iter().enumerate().map(|(id, node)| {
        let (kind, config) = match node {
            Node { is_while: true, .. } => ("while", json!({"condition": "True"})),
            Node { is_end: true, .. } => ("end", json!({})),
            _ => ("condition", json!({"match": ""})),
        };
        let (join, on_error) = (if node.join_all { "all" } else { "any" }, if node.skips { "skip" } else { "fail" });
        json!({"name": id, "join": join, "onError": on_error, kind: config})
    });
    let edges = graph.edges.iter().map(|edge| json!({"from": edge.from, "to": edge.to, "outcome": edge.outcome}));
    let spec = json!({"nodes": nodes.collect::<Value>(), "edges": edges.collect::<Value>()});
    let plan = graph::compile(&serde_json::from_value(spec).unwrap()).result().unwrap();
    let mut plan = Arc::into_inner(plan).unwrap();
    for (compiled, _) in plan.nodes.iter_mut().zip(&graph.nodes).filter(|(_, node)| node.is_gate) {
        compiled.role = Role::Gate;
    }
    Arc::new(plan)
}

/// Runs the scheduler, ending the running nodes in a random order.
fn schedule(plan: &Arc<Plan>, behaviour: Behaviour<'_>, rng: &mut Rng) -> Option<Trace> {
    let (mut scheduler, mut commands) = Scheduler::new(plan.clone());
    let (mut trace, mut running, mut failed) = (Trace::default(), vec![], false);
    let (mut seen_nodes, mut seen_edges) = (BTreeSet::new(), BTreeSet::new());
    loop {
        for command in commands {
            match command {
                Command::Start(ready) => {
                    assert!(!failed, "a node started after a failure");
                    seen_nodes.insert(ready.node);
                    running.push(ready);
                }
                Command::Skip(node) => drop(seen_nodes.insert(node)),
                Command::Decide { edge, taken } => {
                    seen_edges.insert(edge);
                    if taken {
                        *trace.taken.entry(edge).or_default() += 1;
                    }
                }
                Command::Fail(_) => failed = true,
                Command::Finish(verdict) => {
                    assert!(running.is_empty() && failed == (verdict == Verdict::Failed));
                    let Verdict::Succeeded(output) = verdict else { return None };
                    assert_eq!(
                        (seen_nodes.len(), seen_edges.len()),
                        (plan.nodes.len(), plan.edges.len()),
                        "left undecided"
                    );
                    trace.output = output.as_str().map(String::from);
                    return Some(trace);
                }
            }
        }
        let ready = running.swap_remove(rng.usize(..running.len()));
        let input = join(ready.arrivals.iter().map(|(_, output)| output))
            .map_or("input".into(), |v| v.as_str().unwrap().to_owned());
        let inputs = trace.inputs.entry(ready.node).or_default();
        let (outcome, output) = behaviour(ready.node, inputs.len(), ready.turns, &input);
        inputs.push(input);
        let output = Arc::new(output.into());
        commands = scheduler.ended(ready.node, &outcome, &output);
        if !running.iter().any(|other| other.node == ready.node) && commands.is_empty() {
            assert_eq!(scheduler.ended(ready.node, &outcome, &output), [], "a repeated event did something");
        }
    }
}

#[test]
fn random_graphs_with_nested_loops_run_as_the_reference_does_in_any_order() {
    let (mut succeeded, mut failed, mut nested_turns) = (0, 0, 0);
    for seed in 0..1_500 {
        let (mut rng, mut graph) = (Rng::with_seed(seed), Graph::default());
        grow(&mut graph, &mut rng, None, 0);
        rng.shuffle(&mut graph.edges);
        let plan = compile(&graph);
        let within: Vec<_> = graph.nodes.iter().map(|node| node.within).collect();
        assert_eq!(plan.nodes.iter().map(|node| node.within).collect::<Vec<_>>(), within, "seed {seed}");

        let behaviour = |id: usize, execution: usize, turns: u32, input: &str| {
            let roll = Rng::with_seed(seed << 32 | (id as u64) << 16 | execution as u64).u8(..30);
            let ordinary = |name: &str| Outcome::Ordinary(name.into());
            let outcome = match (&graph.nodes[id], roll) {
                (_, 0) => Outcome::Fault(FaultKind::Timeout),
                (_, 1) => Outcome::Fault(FaultKind::Failed),
                (Node { is_gate: true, .. }, ..12) => Outcome::Fault(FaultKind::Rejected),
                (Node { is_while: true, .. }, _) => ordinary(if turns < 3 && roll > 5 { "continue" } else { "done" }),
                (Node { is_end: true, .. }, _) => ordinary("success"),
                _ => ordinary(if roll > 10 { "true" } else { "false" }),
            };
            (outcome, format!("{id}:{execution}:{}", names::digest(&[input], 4)))
        };
        let expected = reference::run(&graph, &behaviour);
        for _ in 0..4 {
            assert_eq!(schedule(&plan, &behaviour, &mut rng), expected, "seed {seed}: {graph:?}");
        }
        let Some(trace) = expected else {
            failed += 1;
            continue;
        };
        succeeded += 1;
        let is_nested = |node: usize| within[node].is_some_and(|head| within[head].is_some());
        nested_turns += usize::from(trace.inputs.iter().any(|(&node, inputs)| is_nested(node) && inputs.len() > 1));
    }
    assert!(succeeded > 500 && failed > 100 && nested_turns > 30, "{succeeded} {failed} {nested_turns}");
}

#[test]
fn a_no_in_one_turn_does_not_bar_the_yes_of_the_next() {
    let (head, gate, publish) = (0, 1, 2);
    let edge = |from, outcome, to| Edge { from, to, outcome: Some(outcome) };
    let plan = compile(&Graph {
        nodes: vec![
            Node { is_while: true, ..Node::default() },
            Node { is_gate: true, within: Some(head), ..Node::default() },
            Node::default(),
        ],
        edges: vec![
            edge(head, "continue", gate),
            edge(gate, "rejected", head),
            edge(gate, "true", publish),
            edge(head, "done", publish),
        ],
    });
    let published = |refusals: usize| {
        let behaviour = |id: usize, execution: usize, turns: u32, _: &str| match id {
            0 => (Outcome::Ordinary(if turns < 3 { "continue" } else { "done" }.into()), String::new()),
            1 if execution < refusals => (Outcome::Fault(FaultKind::Rejected), String::new()),
            _ => (Outcome::Ordinary("true".into()), String::new()),
        };
        schedule(&plan, &behaviour, &mut Rng::with_seed(0)).unwrap().inputs.contains_key(&publish)
    };
    assert!(published(2));
    assert!(!published(3), "running out of turns bypassed the no");
}
