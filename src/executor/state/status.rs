//! From the state to a Run's status, within a size that the API server handles well.

use std::collections::{HashMap, HashSet};

use super::State;
use super::view::NodeView;
use crate::api::nodes::Role;
use crate::api::{EdgeStatus, Json, NodePhase, NodeStatus, Outcome, RunStatus};
use crate::executor::journal::{Id, ROOT};
use crate::executor::size::{clip, preview, stored};
use crate::graph::NodeId;

const OUTPUT_BYTES: usize = 64 << 10;
const NODE_BYTES: usize = 1 << 10;
/// 256 KiB, less room for the message and the conditions that repeat it.
const STATUS_BYTES: usize = 224 << 10;

/// How much a status holds.
#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    /// What the API server stores.
    Bounded,
    /// Every row and every whole value.
    Whole,
}

impl State {
    /// Writes all that comes from the journal into `status`, its phase aside. An open execution is shown as Waiting
    /// unless it, or one inside it, is among `working`.
    pub fn describe(&self, status: &mut RunStatus, working: impl IntoIterator<Item = Id>, detail: Detail) {
        let working: HashSet<_> = working.into_iter().flat_map(|id| self.lineage(id)).map(|(id, _)| id).collect();
        let mut phases = HashMap::new();
        for (id, row) in self.open.keys().filter_map(|&id| Some((id, self.row(id)?))) {
            let phase = phases.entry(row).or_insert(NodePhase::Waiting);
            if working.contains(&id) {
                *phase = NodePhase::Running;
            }
        }
        (status.nodes, status.edges, status.omitted) = (vec![], vec![], 0);
        self.add_rows(status, 0, "", &phases, detail);

        let root = &self.frames[&ROOT];
        let shown = root.output.as_ref().map(|output| match detail {
            Detail::Bounded => preview(output, OUTPUT_BYTES),
            Detail::Whole => (output.clone(), false),
        });
        status.truncated = shown.as_ref().is_some_and(|(_, truncated)| *truncated);
        status.output = shown.map(|(output, _)| Json(output));
        status.failure = root.failure.as_ref().and_then(|(_, ending)| ending.failure.as_deref().cloned());
        status.usage = self.usage;
        if detail == Detail::Bounded {
            shrink(status);
        }
    }

    fn add_rows(
        &self,
        status: &mut RunStatus,
        id: usize,
        prefix: &str,
        open: &HashMap<(usize, NodeId), NodePhase>,
        detail: Detail,
    ) {
        let view = &self.views.0[id];
        let name = |node: NodeId| format!("{prefix}{}", view.plan.nodes[node].name);
        for ((edge, written), &(result, count)) in view.plan.edges.iter().zip(&view.plan.spec.edges).zip(&view.edges) {
            let (from, to, outcome) =
                (name(edge.from), name(edge.to), written.outcome.as_ref().map(ToString::to_string));
            status.edges.push(EdgeStatus { name: format!("{prefix}{}", edge.name), from, to, outcome, result, count });
        }
        for node in (0..view.nodes.len()).filter(|&node| view.plan.nodes[node].role != Role::Note) {
            status.nodes.push(view.nodes[node].row(name(node), open.get(&(id, node)).copied(), detail));
            if let Some(&inner) = view.inner.get(&node) {
                self.add_rows(status, inner, &format!("{}/", name(node)), open, detail);
            }
        }
    }
}

impl NodeView {
    fn row(&self, name: String, open: Option<NodePhase>, detail: Detail) -> NodeStatus {
        let mut row = NodeStatus {
            name,
            phase: open.unwrap_or(if self.skipped { NodePhase::Skipped } else { NodePhase::Pending }),
            executions: self.executions,
            attempts: if self.executions > 0 { self.retries + 1 } else { 0 },
            started_at: self.started,
            usage: self.usage,
            progress: self.progress,
            steps: self.steps.clone(),
            run: self.run.clone(),
            warnings: self.warnings.clone(),
            ..NodeStatus::default()
        };
        let Some((at, ending)) = self.ended.as_ref().filter(|_| open.is_none()) else { return row };
        row.finished_at = Some(*at);
        row.phase = match ending.outcome {
            Outcome::Ordinary(_) => NodePhase::Succeeded,
            Outcome::Fault(_) => NodePhase::Failed,
            Outcome::Cancelled => return NodeStatus { phase: NodePhase::Cancelled, ..row },
        };
        row.outcome = Some(ending.outcome.name().into());
        row.error = ending.error.clone();
        let (output, truncated) = match detail {
            Detail::Bounded => self.preview.get_or_init(|| preview(&ending.output, NODE_BYTES)).clone(),
            Detail::Whole => (ending.output.clone(), false),
        };
        NodeStatus { output: Some(Json(output)), truncated, ..row }
    }
}

/// Gives up detail, the least useful first, until the status fits.
fn shrink(status: &mut RunStatus) {
    let steps: [fn(&mut NodeStatus); 3] = [
        |node| node.truncated |= node.output.take_if(|output| stored(output) > 64).is_some(),
        |node| (node.started_at, node.finished_at, node.attempts, node.warnings, node.steps.tools) = Default::default(),
        |node| {
            node.truncated |= node.output.take().is_some();
            node.error = node.error.as_deref().map(|error| clip(error, 128));
        },
    ];
    for step in steps {
        if stored(status) <= STATUS_BYTES {
            return;
        }
        status.nodes.iter_mut().for_each(step);
    }
    let (nodes, edges) = (std::mem::take(&mut status.nodes), std::mem::take(&mut status.edges));
    let (rows, mut room) = (nodes.len() + edges.len(), STATUS_BYTES.saturating_sub(stored(status)));
    let mut fits = |bytes: usize| room.checked_sub(bytes + 1).map(|left| room = left).is_some();
    let mut nodes: Vec<_> = nodes.into_iter().enumerate().collect();
    let dull = |node: &NodeStatus| matches!(node.phase, NodePhase::Pending | NodePhase::Skipped | NodePhase::Succeeded);
    nodes.sort_by_key(|(_, node)| (dull(node), node.name.matches('/').count()));
    nodes.retain(|(_, node)| fits(stored(node)));
    nodes.sort_by_key(|(place, _)| *place);
    status.nodes = nodes.into_iter().map(|(_, node)| node).collect();
    status.edges = edges.into_iter().filter(|edge| fits(stored(edge))).collect();
    status.omitted = (rows - status.nodes.len() - status.edges.len()) as u32;
}
