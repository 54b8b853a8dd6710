//! Run: one execution of a Flow.

use std::collections::BTreeMap;
use std::sync::Arc;

use kube::{CustomResource, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Budget, DEFAULT, Duration, FlowSpec, Json, RunPhase, RunStatus, Storage, Text, Time, is_default};

/// What to run, and on what. Only `cancel` and `ttl` may change later.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "weir.dev",
    version = "v1alpha1",
    kind = "Run",
    namespaced,
    category = "weir",
    status = "RunStatus",
    doc = "One execution of a Flow.",
    selectable = ".status.executor",
    selectable = ".status.phase",
    selectable = ".spec.flowRef.name",
    printcolumn(name = "Flow", type_ = "string", json_path = ".spec.flowRef.name"),
    printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"),
    printcolumn(name = "Reason", type_ = "string", json_path = ".status.reason"),
    printcolumn(name = "Took", type_ = "string", json_path = ".status.duration"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(name = "Tokens", type_ = "integer", json_path = ".status.usage.totalTokens", priority = 1),
    printcolumn(name = "Executor", type_ = "string", json_path = ".status.executor", priority = 1),
    printcolumn(name = "Message", type_ = "string", json_path = ".status.message", priority = 1)
)]
#[serde(rename_all = "camelCase", default)]
pub struct RunSpec {
    /// The Flow to run. It is pinned when the Run starts, so later edits do not change the Run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub flow_ref: Option<FlowRef>,
    /// A Flow's spec, in place of `flowRef`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub flow: Option<FlowSpec>,
    /// The input of the first nodes: any JSON. Defaults to empty text.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input: Option<Json>,
    /// The state that the flow begins with.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub state: BTreeMap<String, Json>,
    /// The files that its workspace begins with. `--file` fills this in.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 100))]
    pub files: Vec<Upload>,
    /// The conversation that the Run belongs to. Templates read it as `run.conversation`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub conversation: Option<Text>,
    /// The ExecutorPool. Defaults to the Flow's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pool: Option<String>,
    /// How long the Run may take, queueing and waiting included. Defaults to the Flow's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Duration>,
    /// Limits what model calls use, sub-flows and child Runs included. Defaults to the Flow's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub budget: Option<Budget>,
    /// Set this to stop the Run and its children, whatever they are doing.
    #[serde(skip_serializing_if = "is_default")]
    pub cancel: bool,
    /// Continues a Run that has ended, keeping its finished work. Its Flow, input and state are that Run's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry_of: Option<RetryOf>,
    /// How long the Run waits for a missing object or a pod that cannot start before it fails. Defaults to 1h.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pending_timeout: Option<Duration>,
    /// How long the Run and its journal are kept once it has ended. By default, for ever.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ttl: Option<Duration>,
    /// Set by a schedule: the slot that the Run is for. Templates read it as `run.scheduledAt`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scheduled_at: Option<Time>,
    /// Set by Weir on a child Run: the Run that called it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent: Option<Parent>,
}

impl RunSpec {
    /// The `ttl` of the Runs that Weir itself creates.
    pub const CREATED_TTL: Duration = Duration::seconds(7 * 86_400);
    /// The default of `pendingTimeout`.
    pub const PENDING_TIMEOUT: Duration = Duration::seconds(3_600);

    /// The input, or its default.
    pub fn input_or_default(&self) -> Arc<Value> {
        self.input.as_ref().map_or_else(|| Arc::new("".into()), |input| input.0.clone())
    }

    /// The pool of this Run, given its Flow.
    pub fn pool_with<'a>(&'a self, flow: &'a FlowSpec) -> &'a str {
        self.pool.as_deref().or(flow.pool.as_deref()).unwrap_or(DEFAULT)
    }

    /// Every mistake that the schema cannot catch, those of an inline `flow` aside.
    pub fn problems(&self) -> Vec<String> {
        match (&self.flow_ref, &self.flow, &self.retry_of) {
            (Some(_), Some(_), _) => vec!["a Run has `flowRef` or `flow`, not both".into()],
            (None, None, None) => vec!["a Run needs `flowRef`, `flow` or `retryOf`".into()],
            _ => vec![],
        }
    }
}

impl Run {
    /// The phase; a Run with no status is Pending.
    pub fn phase(&self) -> RunPhase {
        self.status.as_ref().map_or(RunPhase::Pending, |status| status.phase)
    }

    /// The name of its Flow. A Run with an inline flow lends that flow its own name.
    pub fn flow_name(&self) -> String {
        self.spec.flow_ref.as_ref().map_or_else(|| self.name_any(), |flow| flow.name.clone())
    }
}

/// A file that a Run is given.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Upload {
    /// Its path in the workspace.
    pub name: String,
    /// The ConfigMaps that hold its parts, in order. Each needs the label `weir.dev/files: "true"`.
    #[schemars(length(min = 1, max = 100))]
    pub config_maps: Vec<String>,
    /// Their key. Defaults to the only one, or else to `name`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
}

/// A Flow.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FlowRef {
    /// Its name.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
    /// Its kind. Defaults to `Flow`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub kind: FlowKind,
}

impl FlowRef {
    /// The reference to that Flow.
    pub fn to(flow: &super::ObjectRef) -> Self {
        let kind = if flow.kind == super::Kind::ClusterFlow { FlowKind::ClusterFlow } else { FlowKind::Flow };
        Self { name: flow.name.clone(), kind }
    }
}

/// The kinds that hold a graph.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum FlowKind {
    #[default]
    Flow,
    ClusterFlow,
}

impl FlowKind {
    /// The object of this kind with that name.
    pub fn named(self, name: &str) -> super::ObjectRef {
        let kind = match self {
            Self::Flow => super::Kind::Flow,
            Self::ClusterFlow => super::Kind::ClusterFlow,
        };
        super::ObjectRef::new(kind, name)
    }
}

/// The Run to continue, and how.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RetryOf {
    /// Its name.
    pub run: String,
    /// The node to begin again at; it and all that follows it are forgotten. Defaults to what failed or never ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub from: Option<Text>,
    /// `pinned` (the default) runs the Flows as that Run had them; `latest` as they are now.
    #[serde(default, skip_serializing_if = "is_default")]
    pub flow: FlowVersion,
    /// Outputs by node path. These nodes are taken to have succeeded, and do not run. Use it for an `interrupted`
    /// call that you know went through.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub assume: BTreeMap<String, Json>,
}

/// Which version of its Flows a retry runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum FlowVersion {
    #[default]
    Pinned,
    Latest,
}

/// The caller of a child Run. The child's input and pinned Flows are in the caller's journal, so they may be large.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Parent {
    /// The calling Run's name.
    pub name: String,
    /// The calling Run's UID.
    pub uid: String,
    /// The path of the calling node.
    pub path: String,
    /// Where the calling Run's journal is.
    #[serde(default)]
    pub storage: Storage,
}
