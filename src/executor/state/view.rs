//! What status remembers of nodes and edges after their executions are gone.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use serde_json::Value;

use crate::api::{EdgeResult, Fault, Progress, Steps, Time, Usage};
use crate::executor::size::clip;
use crate::graph::{EdgeId, NodeId, Plan};
use crate::nodes::Ending;

/// The most warnings that a node shows.
const WARNINGS: usize = 5;

/// A view of the Run's own flow, which is the first, and one for each `flow` node that has run. All executions of one
/// `flow` node share a view.
#[derive(Default)]
pub struct Views(pub(super) Vec<View>);

pub(super) struct View {
    pub plan: Arc<Plan>,
    pub nodes: Vec<NodeView>,
    pub edges: Vec<(EdgeResult, u64)>,
    /// The views of its sub-flows, by their calling node.
    pub inner: BTreeMap<NodeId, usize>,
}

/// A node's last execution.
#[derive(Clone, Default)]
pub struct NodeView {
    pub(super) executions: u64,
    pub(super) skipped: bool,
    pub(super) retries: u32,
    pub(super) started: Option<Time>,
    pub(super) ended: Option<(Time, Arc<Ending>)>,
    /// The output as status shows it, kept because finding it can mean scanning a large value.
    pub(super) preview: OnceLock<(Arc<Value>, bool)>,
    pub(super) usage: Option<Usage>,
    pub(super) run: Option<String>,
    pub(super) warnings: Vec<String>,
    /// How far the execution has come.
    pub progress: Option<Progress>,
    /// What it has done, if it is an agent.
    pub steps: Steps,
}

impl Views {
    pub(super) fn of(&mut self, plan: &Arc<Plan>, under: Option<(usize, NodeId)>) -> usize {
        let next = self.0.len();
        let view = under.map_or(next, |(outer, node)| *self.0[outer].inner.entry(node).or_insert(next));
        if view == next {
            let (nodes, edges) =
                (vec![NodeView::default(); plan.nodes.len()], vec![Default::default(); plan.edges.len()]);
            self.0.push(View { plan: plan.clone(), nodes, edges, inner: BTreeMap::new() });
        }
        view
    }

    pub(super) fn node(&mut self, view: usize, node: NodeId) -> &mut NodeView {
        &mut self.0[view].nodes[node]
    }

    pub(super) fn decide(&mut self, view: usize, edge: EdgeId, taken: bool) {
        let (result, count) = &mut self.0[view].edges[edge];
        *count += u64::from(taken);
        *result = if *count > 0 { EdgeResult::Taken } else { EdgeResult::Skipped };
    }
}

impl NodeView {
    pub(super) fn start(&mut self, at: Time) {
        *self = Self { executions: self.executions + 1, usage: self.usage, started: Some(at), ..Self::default() };
    }

    pub(super) fn try_again(&mut self, fault: &Fault) {
        self.retries += 1;
        self.warn(&format!("try {} failed: {fault}", self.retries));
    }

    pub(super) fn end(&mut self, at: Time, ending: Arc<Ending>) {
        ending.warnings.iter().for_each(|warning| self.warn(warning));
        ending.steps.iter().for_each(|steps| self.steps.clone_from(steps));
        self.progress = ending.progress.or(self.progress);
        (self.ended, self.preview) = (Some((at, ending)), OnceLock::new());
    }

    fn warn(&mut self, warning: &str) {
        self.warnings.drain(..self.warnings.len().saturating_sub(WARNINGS - 1));
        self.warnings.push(clip(warning, 512));
    }
}
