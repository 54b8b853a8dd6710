//! The records of format 1. Every later version must read them, so fields may be added with defaults but not changed.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::api::{Budget, Fault, FlowSpec, ObjectRef, RunPhase, Time};
use crate::clients::Reply;
use crate::nodes::{Asked, Change, Ending};
use crate::script::Fields;
use crate::store::files::Edit;

/// The format that this version writes.
pub const FORMAT: u32 = 1;

/// Numbers the executions of nodes in the order in which they started. A sub-flow has the number of its caller.
pub type Id = u64;

/// The number of the Run's own flow.
pub const ROOT: Id = 0;

/// One thing that happened.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Record {
    /// Always the first record.
    Begin(Box<Begin>),
    /// Work that a retry inherits, by its trail.
    Keep { trail: String, kept: Kept },
    /// The output that a retry takes the execution at this path to have given.
    Assume { path: String, output: Arc<Value> },
    /// A node of `flow` started.
    Start {
        id: Id,
        at: Time,
        flow: Id,
        node: Arc<str>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        call: Option<CallSite>,
    },
    /// An execution began a sub-flow in place.
    Enter { id: Id, flow: ObjectRef, input: Arc<Value> },
    /// An execution created a child Run.
    Child { id: Id, at: Time, run: String },
    /// An execution created an Approval. Its answer is a `Reply` under the same key.
    Ask { id: Id, at: Time, asked: Asked },
    /// An execution's `requireApproval` was met, and its first attempt begins.
    Clear { id: Id, at: Time, clearance: Arc<Clearance> },
    /// A try at an effect is about to begin.
    Intent { id: Id, at: Time, key: String, request: String, repeatable: bool },
    /// It succeeded.
    Reply { id: Id, at: Time, key: String, reply: Reply },
    /// It failed.
    Miss { id: Id, at: Time, key: String, miss: Miss },
    /// An execution noted what it could not reproduce.
    Note { id: Id, key: String, value: Arc<Value> },
    /// An execution began to wait.
    Timer { id: Id, at: Time, key: String, until: Time },
    /// The workspace was changed by the execution with this trail. An upload has none, and what a retry inherits has
    /// no `id`.
    Edit { id: Option<Id>, at: Time, trail: String, edit: Edit },
    /// An execution printed something.
    Log { id: Id, at: Time, text: String },
    /// An execution failed, forgets all that it did, and begins again.
    Retry { id: Id, at: Time, fault: Fault, until: Time },
    /// An execution ended, and with it whatever it had called.
    End { id: Id, at: Time, ending: Arc<Ending> },
    /// Always the last record.
    Finish(Finish),
}

/// All that a Run pins.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Begin {
    /// The journal's format.
    pub format: u32,
    /// When the Run began.
    pub at: Time,
    /// Its Flow.
    pub flow: Arc<FlowSpec>,
    /// The Flows that it can call.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub flows: Vec<(ObjectRef, Arc<FlowSpec>)>,
    /// What templates read as `run`, its input included.
    pub run: Fields,
    /// Its initial state.
    #[serde(default, skip_serializing_if = "Fields::is_empty")]
    pub state: Fields,
    /// Its own budget, which wins over its Flow's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub budget: Option<Budget>,
}

/// Who called a node.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CallSite {
    /// The calling execution.
    pub by: Id,
    /// The key under which it called.
    pub key: String,
    /// A digest of the input, so that a retry never takes the result for one input as that for another.
    pub input: String,
}

/// What a `requireApproval` leaves to all attempts of its node.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Clearance {
    /// The input, if the reviewer edited it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input: Option<Arc<Value>>,
    /// Who approved, and their note.
    pub extras: Fields,
    /// What went less than well in asking.
    pub warnings: Vec<String>,
}

/// A try that failed.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Miss {
    /// How.
    pub fault: Fault,
    /// What else the service said.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub details: Value,
    /// Whether the service surely did not act on it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub harmless: bool,
    /// When the next try may begin, if there is to be one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retry_at: Option<Time>,
}

/// Finished work of an earlier Run.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Kept {
    /// A whole execution.
    Ending(Arc<Ending>),
    /// One effect of an execution that runs again.
    Reply(Reply),
    /// The end of a wait.
    Timer(Time),
}

/// How the Run ended.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Finish {
    /// When.
    pub at: Time,
    /// In which phase.
    pub phase: RunPhase,
    /// As in status.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub reason: String,
    /// As in status.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
}

impl Record {
    /// The values in the record that can be large, always in the same order.
    pub(super) fn values(&mut self) -> Vec<&mut Arc<Value>> {
        match self {
            Self::Begin(begin) => begin.run.values_mut().chain(begin.state.values_mut()).collect(),
            Self::End { ending, .. } | Self::Keep { kept: Kept::Ending(ending), .. } => {
                let Ending { output, extras, changes, .. } = Arc::make_mut(ending);
                let changed = changes.iter_mut().filter_map(|change| match change {
                    Change::Set(_, value) | Change::Append(_, value) => Some(value),
                    Change::Delete(_) => None,
                });
                std::iter::once(output).chain(extras.values_mut()).chain(changed).collect()
            }
            Self::Reply { reply, .. } | Self::Keep { kept: Kept::Reply(reply), .. } => vec![&mut reply.value],
            Self::Enter { input: value, .. } | Self::Assume { output: value, .. } => vec![value],
            _ => vec![],
        }
    }
}
