//! Flow: a graph of nodes.

use std::borrow::Cow;
use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::nodes::{Ask, NodeTypes, RequireApproval};
use super::{Budget, Duration, Json, Readiness, SkillSpec, Text, is_default, limits};

/// The graph, and the defaults of its Runs.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "weir.dev",
    version = "v1alpha1",
    kind = "Flow",
    namespaced,
    category = "weir",
    status = "Readiness",
    doc = "A graph of nodes. A Run executes it.",
    printcolumn(name = "Ready", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].status"#),
    printcolumn(name = "Status", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].message"#),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
pub struct FlowSpec {
    /// The steps. Each has a `name` and exactly one type, such as `http` or `llm`.
    #[schemars(length(min = 1, max = limits::NODES))]
    pub nodes: Vec<Node>,
    /// Which node follows which. A node runs once all edges into it are decided and at least one is taken.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = limits::EDGES))]
    pub edges: Vec<Edge>,
    /// A node with no edges that runs when the flow fails, with `{node, outcome, error}` as its input.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub on_failure: Option<Text>,
    /// How long a Run may take, queueing and waiting included. A Run's own `timeout` wins.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Duration>,
    /// Limits what model calls use, sub-flows and child Runs included. A Run's own `budget` wins.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub budget: Option<Budget>,
    /// The ExecutorPool for Runs that name none. Defaults to `default`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pool: Option<String>,
    /// Limits how many Runs of this Flow are under way at once. Waiting Runs count.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub concurrency: Option<Concurrency>,
    /// The Skills that a Run has pinned with the Flow. No manifest has this field: see [`Self::absorb`].
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(skip)]
    pub skills: BTreeMap<String, SkillSpec>,
}

/// The graph, and the defaults of its Runs.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "weir.dev",
    version = "v1alpha1",
    kind = "ClusterFlow",
    status = "Readiness",
    doc = "A Flow that every namespace can run, with its own Models, Connections and pools.",
    printcolumn(name = "Ready", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].status"#),
    printcolumn(name = "Status", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].message"#),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
pub struct ClusterFlowSpec {
    #[serde(flatten)]
    pub flow: FlowSpec,
}

/// One step.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Node {
    /// Unique in the Flow: up to 63 letters, digits, spaces, `_`, `-` and `.`.
    pub name: Text,
    /// What the node is for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub description: Option<Text>,
    /// Replaces what the node's edges or its caller bring. Any JSON; text in it is a template.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub input: Option<Json>,
    /// Also stores the output in `state`, under this key, unless the node ends in a fault.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output_key: Option<Text>,
    /// `any` (the default) runs the node if some edge into it is taken; `all` only if every one is.
    #[serde(default, skip_serializing_if = "is_default")]
    pub join: Join,
    /// What an error that no edge catches does: `fail` (the default) fails the Run; `skip` passes the input on.
    #[serde(default, skip_serializing_if = "is_default")]
    pub on_error: OnError,
    /// How long the node may take before it ends in `timeout`. With `retry`, a node that timed out gets it anew.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Duration>,
    /// Tries again after an error, unless that could repeat a call that is not safe to repeat.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retry: Option<Retry>,
    /// Whether every call that the node makes, through other nodes too, is safe to repeat after an error or a crash.
    /// By default reads and model calls are, and writes are not.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub idempotent: Option<bool>,
    /// Asks a person about the node's input first: `true`, or the fields of an `approval`. The node is then a gate, and
    /// its `timeout` and `retry` begin once it is approved.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub require_approval: Option<RequireApproval>,
    /// The node's type.
    #[serde(flatten)]
    pub types: NodeTypes,
}

impl Node {
    /// What its `requireApproval` asks.
    pub fn precondition(&self) -> Option<Cow<'_, Ask>> {
        self.require_approval.as_ref()?.ask()
    }
}

/// How many of its edges a node needs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Join {
    #[default]
    Any,
    All,
}

/// What an error does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum OnError {
    #[default]
    Fail,
    Skip,
}

/// How often to try.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Retry {
    /// The most tries, the first included.
    #[schemars(range(min = 1, max = 100))]
    pub attempts: u32,
    /// The pause before the second try. It doubles each time, up to 5m. A longer `Retry-After` wins.
    pub backoff: Duration,
}

impl Default for Retry {
    fn default() -> Self {
        Self { attempts: 3, backoff: Duration(std::time::Duration::from_millis(250)) }
    }
}

impl Retry {
    /// The pause after `failures` tries have failed.
    pub fn pause(self, failures: u32) -> std::time::Duration {
        let doubled = self.backoff.0.saturating_mul(1 << failures.saturating_sub(1).min(20));
        doubled.min(self.backoff.0.max(std::time::Duration::from_secs(300)))
    }
}

/// A way from one node to another.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Edge {
    /// The node that it leaves.
    pub from: Text,
    /// The node that it leads to.
    pub to: Text,
    /// The outcome that takes it. Without one, every ordinary outcome does. `failed` also catches other errors.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outcome: Option<Text>,
    /// Its name in status. Defaults to `from:outcome->to`, or `from->to`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<Text>,
}

impl Edge {
    /// The name that status shows.
    pub fn shown_name(&self) -> String {
        match (&self.name, &self.outcome) {
            (Some(name), _) => name.to_string(),
            (None, Some(outcome)) => format!("{}:{outcome}->{}", self.from, self.to),
            (None, None) => format!("{}->{}", self.from, self.to),
        }
    }
}

/// A limit on Runs under way.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Concurrency {
    /// The most Runs with one key.
    #[schemars(range(min = 1))]
    pub limit: u32,
    /// A template over the Run's `input`, `state` and `run`. Runs with different keys do not limit each other.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<Text>,
    /// At the limit a new Run waits its turn (`queue`), cancels the oldest (`replace`) or is cancelled (`drop`).
    pub policy: ConcurrencyPolicy,
}

impl Default for Concurrency {
    fn default() -> Self {
        Self { limit: 1, key: None, policy: ConcurrencyPolicy::Queue }
    }
}

/// What a Run over the limit does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum ConcurrencyPolicy {
    Queue,
    Replace,
    Drop,
}
