//! A Run's status: a bounded view of its journal.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Condition, Duration, Health, Json, Money, ObjectRef, Storage, Time, is_default, set_conditions};

/// Where the Run stands.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct RunStatus {
    /// Succeeded, Failed and Cancelled are final. A Waiting Run holds no pod.
    pub phase: RunPhase,
    /// Why it is in that phase, as one PascalCase word.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reason: String,
    /// Why it is in that phase, for people: what it waits for, or which node failed and how.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// The Run's output: whole up to 64 KiB, and beyond that a preview. `weir output` always gives all of it.
    #[serde(skip_serializing_if = "Option::is_none", deserialize_with = "present")]
    pub output: Option<Json>,
    /// Whether `output` is a preview.
    #[serde(skip_serializing_if = "is_default")]
    pub truncated: bool,
    /// What the Run's model calls have used, sub-flows and child Runs included.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
    /// The node that failed the Run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<Failure>,
    /// Each node's last execution. A sub-flow's nodes follow their caller, named `caller/node`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub nodes: Vec<NodeStatus>,
    /// Each edge's result.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub edges: Vec<EdgeStatus>,
    /// How many nodes and edges were left out to keep the status small. `weir get` shows them all.
    #[serde(skip_serializing_if = "is_default")]
    pub omitted: u32,
    /// When the controller first saw the Run. Queues are served in this order, and `timeout` counts from here.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub queued_at: Option<Time>,
    /// When the Run was first bound to an executor.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub started_at: Option<Time>,
    /// When it reached a final phase.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finished_at: Option<Time>,
    /// The time from `startedAt` to `finishedAt`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duration: Option<Duration>,
    /// When it times out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deadline: Option<Time>,
    /// When a Waiting Run is bound again, at the latest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wake_at: Option<Time>,
    /// The objects that a Pending Run needs, or any of which wakes a Waiting Run by ending.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub waiting_for: Vec<ObjectRef>,
    /// The pod that the Run is bound to, or in which it ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub executor: Option<String>,
    /// How many times the Run has been bound. The journal refuses writers of an earlier epoch.
    #[serde(skip_serializing_if = "is_default")]
    pub epoch: u64,
    /// How many executors have crashed while they held the Run.
    #[serde(skip_serializing_if = "is_default")]
    pub crashes: u32,
    /// The pool that runs it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pool: Option<String>,
    /// Where its journal is. Fixed when it starts.
    #[serde(skip_serializing_if = "is_default")]
    pub storage: Storage,
    /// The concurrency slot that it holds until it ends.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub slot: Option<String>,
    /// Why Weir has asked the executor to cancel the Run, as when a newer Run replaces it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cancel_requested: Option<String>,
    /// The objects that it needs, at the versions that were current when it was first bound.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub uses: Vec<Use>,
    /// The generation that this status describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// `Ready` is true once the Run has Succeeded, and `Finished` in any final phase.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
}

/// Reads `null` as an output that is null, and not as no output.
fn present<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<Json>, D::Error> {
    Json::deserialize(deserializer).map(Some)
}

impl RunStatus {
    /// Moves to `phase`, and brings all that follows from a phase into line with it.
    ///
    /// An empty `reason` stands for the phase's own name.
    pub fn enter(&mut self, phase: RunPhase, reason: &str, message: &str, generation: Option<i64>, now: Time) {
        (self.phase, self.reason, self.message) = (phase, reason.into(), message.into());
        self.observed_generation = generation;
        if phase != RunPhase::Waiting {
            self.wake_at = None;
        }
        if !matches!(phase, RunPhase::Pending | RunPhase::Waiting) {
            self.waiting_for.clear();
        }
        if phase.is_final() {
            let finished = *self.finished_at.get_or_insert(now);
            self.duration = self.started_at.map(|started| Duration(finished.since(started)));
            for node in &mut self.nodes {
                node.phase = match node.phase {
                    NodePhase::Pending => NodePhase::Skipped,
                    NodePhase::Running | NodePhase::Waiting => NodePhase::Cancelled,
                    ended => ended,
                };
            }
            let undecided = self.edges.iter_mut().filter(|edge| edge.result == EdgeResult::Pending);
            undecided.for_each(|edge| edge.result = EdgeResult::Skipped);
        }
        let health = match phase {
            RunPhase::Succeeded => Health::Ready,
            RunPhase::Failed | RunPhase::Cancelled => Health::Stalled,
            RunPhase::Pending | RunPhase::Running | RunPhase::Waiting => Health::Reconciling,
        };
        let mut aspects = health.aspects();
        aspects.push(("Finished", phase.is_final()));
        let name = format!("{phase:?}");
        let reason = if reason.is_empty() { &name } else { reason };
        set_conditions(&mut self.conditions, &aspects, (reason, message), generation, now);
    }
}

/// The phases of a Run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum RunPhase {
    #[default]
    Pending,
    Running,
    Waiting,
    Succeeded,
    Failed,
    Cancelled,
}

impl RunPhase {
    /// Whether the Run has ended.
    pub fn is_final(self) -> bool {
        matches!(self, Self::Succeeded | Self::Failed | Self::Cancelled)
    }
}

/// The phases of a node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum NodePhase {
    #[default]
    Pending,
    Running,
    Waiting,
    Succeeded,
    Failed,
    Skipped,
    Cancelled,
}

/// A node's last execution.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct NodeStatus {
    /// The node's name.
    pub name: String,
    /// A node that ended in a fault is Failed, even if an edge caught the fault.
    pub phase: NodePhase,
    /// The outcome that it ended with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outcome: Option<String>,
    /// Why it ended in a fault.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// Its output: whole up to 1 KiB, and beyond that a preview.
    #[serde(skip_serializing_if = "Option::is_none", deserialize_with = "present")]
    pub output: Option<Json>,
    /// Whether `output` is a preview, or left out.
    #[serde(skip_serializing_if = "is_default")]
    pub truncated: bool,
    /// How many times the node has begun.
    #[serde(skip_serializing_if = "is_default")]
    pub executions: u64,
    /// How many tries the execution has taken.
    #[serde(skip_serializing_if = "is_default")]
    pub attempts: u32,
    /// When the execution began.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub started_at: Option<Time>,
    /// When it ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finished_at: Option<Time>,
    /// What the model calls of all its executions have used.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
    /// How far a `forEach` has come.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub progress: Option<Progress>,
    /// What an agent has done.
    #[serde(flatten)]
    pub steps: Steps,
    /// The child Run that does this node's work.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run: Option<String>,
    /// What went less than well without failing the node.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

/// What an agent has done in one execution.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Steps {
    /// How many times an agent's model has answered.
    #[serde(skip_serializing_if = "is_default")]
    pub turns: u32,
    /// How many tool calls it has asked for, valid or not.
    #[serde(skip_serializing_if = "is_default")]
    pub tool_calls: u32,
    /// The calls of each of the first 16 tools that it has used.
    #[serde(skip_serializing_if = "is_default")]
    pub tools: std::collections::BTreeMap<String, u32>,
}

impl Steps {
    /// Counts a call, of a tool that exists or of none.
    pub fn count_call(&mut self, tool: Option<&str>) {
        self.tool_calls += 1;
        let name = tool.map(|name| format!("{name:.64}"));
        if let Some(name) = name.filter(|name| self.tools.len() < 16 || self.tools.contains_key(name)) {
            *self.tools.entry(name).or_default() += 1;
        }
    }
}

/// Counts of items.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Progress {
    /// All items.
    pub total: u64,
    /// Items that have succeeded.
    pub succeeded: u64,
    /// Items that have failed.
    pub failed: u64,
}

/// What became of an edge.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct EdgeStatus {
    /// The edge's name.
    pub name: String,
    /// The node that it leaves.
    pub from: String,
    /// The node that it leads to.
    pub to: String,
    /// The outcome that it names.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outcome: Option<String>,
    /// Taken if it ever was.
    pub result: EdgeResult,
    /// How many times it was taken.
    #[serde(skip_serializing_if = "is_default")]
    pub count: u64,
}

/// The results of an edge.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum EdgeResult {
    #[default]
    Pending,
    Taken,
    Skipped,
}

/// Tokens and their cost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Usage {
    /// Tokens sent to models.
    pub prompt_tokens: u64,
    /// Tokens that models wrote.
    pub completion_tokens: u64,
    /// Both together.
    pub total_tokens: u64,
    /// What the calls to Models with a `price` cost.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost: Option<Money>,
}

impl std::ops::AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.prompt_tokens = self.prompt_tokens.saturating_add(other.prompt_tokens);
        self.completion_tokens = self.completion_tokens.saturating_add(other.completion_tokens);
        self.total_tokens = self.total_tokens.saturating_add(other.total_tokens);
        self.cost = [self.cost, other.cost].into_iter().flatten().reduce(|a, b| a + b);
    }
}

/// What is needed to debug a failed Run after its pod is gone.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Failure {
    /// The name of the innermost node that failed.
    pub node: String,
    /// The path of that execution, such as `each/3/helper`.
    pub path: String,
    /// The fault that it ended in.
    pub outcome: String,
    /// Its input: whole up to 16 KiB, and beyond that a preview.
    #[serde(skip_serializing_if = "Option::is_none", deserialize_with = "present")]
    pub input: Option<Json>,
    /// Whether `input` is a preview.
    #[serde(skip_serializing_if = "is_default")]
    pub truncated: bool,
    /// Its last calls, oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<Call>,
}

/// One try at calling a service.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Call {
    /// When it began.
    pub at: Time,
    /// What was asked.
    pub request: String,
    /// What came back. Absent if nothing did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result: Option<String>,
}

/// An object at one version.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Use {
    /// The object.
    #[serde(flatten)]
    pub object: ObjectRef,
    /// Its `resourceVersion`.
    pub version: String,
}
