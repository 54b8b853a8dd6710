//! The graph scheduler: events in, commands out. It does no I/O and has no clock, so recovery is replay.

#[cfg(test)]
mod reference;
mod scheduler;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use serde_json::Value;

pub use scheduler::{Scheduler, goes_on};

use crate::graph::{EdgeId, NodeId};
use crate::script;

/// What the scheduler asks for, or has settled.
#[derive(Clone, Debug, PartialEq)]
pub enum Command {
    /// Run a node, and report how it ended.
    Start(Ready),
    /// A node does not run this time.
    Skip(NodeId),
    /// An edge was Taken, or Skipped.
    Decide {
        /// The edge.
        edge: EdgeId,
        /// Whether it was Taken.
        taken: bool,
    },
    /// This node's fault took no edge. Nothing more starts.
    Fail(NodeId),
    /// Nothing is running, and nothing is left to run.
    Finish(Verdict),
}

/// A node that can run.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Ready {
    /// The node.
    pub node: NodeId,
    /// Each predecessor whose edge was Taken, with its output, in edge order. An entry node has none.
    pub arrivals: Vec<(NodeId, Arc<Value>)>,
    /// Of a `while`: how many turns it has begun since its loop was entered.
    pub turns: u32,
}

/// How a graph ended.
#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    /// With this output.
    Succeeded(Arc<Value>),
    /// In the fault of the first node that [`Command::Fail`] named.
    Failed,
    /// A node was cancelled from outside.
    Cancelled,
}

/// One output as it is, or several as text with a blank line between them. `None` if there are none.
pub fn join<'a>(outputs: impl IntoIterator<Item = &'a Arc<Value>>) -> Option<Arc<Value>> {
    match outputs.into_iter().collect::<Vec<_>>()[..] {
        [] => None,
        [one] => Some(one.clone()),
        ref several => {
            Some(Arc::new(several.iter().map(|output| script::text(output)).collect::<Vec<_>>().join("\n\n").into()))
        }
    }
}
