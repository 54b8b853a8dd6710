//! A Flow together with every Flow that it can call.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::plan::{find_cycle, show_cycle};
use super::{NodeId, Plan};
use crate::api::{ObjectRef, limits};

/// What a Run pins.
#[derive(Clone)]
pub struct Program {
    /// The Run's own Flow.
    pub root: Arc<Plan>,
    /// The Flows that it can call, directly or not.
    pub flows: BTreeMap<ObjectRef, Arc<Plan>>,
}

impl Program {
    /// Refuses recursion, and nesting past the limit. A Flow that is absent from `flows` is taken to call nothing.
    pub fn check(&self) -> Result<(), String> {
        let names: Vec<_> = self.flows.keys().collect();
        let called = |flow: usize| {
            self.flows[names[flow]].needs().into_iter().filter_map(|need| names.binary_search(&need).ok())
        };
        if let Some(cycle) = find_cycle(names.len(), called) {
            return Err(format!("sub-flow recursion: {}", show_cycle(&cycle, |flow| &names[flow].name)));
        }
        let mut deepest = HashMap::new();
        (0..self.root.nodes.len()).try_for_each(|node| self.descend(None, node, 0, &mut deepest)).map_err(|name| {
            format!(
                "sub-flows and called nodes nest more than the limit of {} levels deep, at node `{name}`",
                limits::NESTING
            )
        })
    }

    /// The same program without the Flows that its root never calls.
    pub fn called_only(&self) -> Self {
        let (mut flows, mut todo) = (BTreeMap::new(), vec![&self.root]);
        while let Some(caller) = todo.pop() {
            for (name, plan) in caller.needs().into_iter().filter_map(|need| self.flows.get_key_value(need)) {
                todo.extend(flows.insert(name.clone(), plan.clone()).is_none().then_some(plan));
            }
        }
        Self { root: self.root.clone(), flows }
    }

    /// The program of one of its sub-flows.
    pub fn part(&self, flow: &ObjectRef) -> Self {
        Self { root: self.flows[flow].clone(), flows: self.flows.clone() }.called_only()
    }

    /// Visits a node at a depth, unless it has been visited as deep before. Gives the name of a node that is too deep.
    fn descend<'a>(
        &'a self,
        flow: Option<&'a ObjectRef>,
        id: NodeId,
        depth: usize,
        deepest: &mut HashMap<(Option<&'a ObjectRef>, NodeId), usize>,
    ) -> Result<(), &'a str> {
        let node = &flow.map_or(&self.root, |flow| &self.flows[flow]).nodes[id];
        if depth > limits::NESTING {
            return Err(&node.name);
        }
        if deepest.get(&(flow, id)).is_some_and(|&seen| seen >= depth) {
            return Ok(());
        }
        deepest.insert((flow, id), depth);
        node.callees.iter().try_for_each(|&callee| self.descend(flow, callee, depth + 1, deepest))?;
        for (name, plan) in node.needs.iter().filter_map(|need| self.flows.get_key_value(need)) {
            (0..plan.nodes.len()).try_for_each(|inner| self.descend(Some(name), inner, depth + 1, deepest))?;
        }
        Ok(())
    }
}
