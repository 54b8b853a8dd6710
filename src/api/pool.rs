//! ExecutorPool: the pods that run a namespace's Runs.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Condition, Duration, Json};

/// How many pods there are, what they look like, and where they keep journals.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "weir.dev",
    version = "v1alpha1",
    kind = "ExecutorPool",
    namespaced,
    category = "weir",
    shortname = "pool",
    status = "ExecutorPoolStatus",
    doc = "Warm pods that run this namespace's Runs. A Run that names no pool uses the one named `default`.",
    printcolumn(name = "Pods", type_ = "integer", json_path = ".status.replicas"),
    printcolumn(name = "Running", type_ = "integer", json_path = ".status.running"),
    printcolumn(name = "Queued", type_ = "integer", json_path = ".status.queued"),
    printcolumn(name = "Ready", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].status"#),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase", default)]
pub struct ExecutorPoolSpec {
    /// Pods that are kept even when idle.
    pub min_replicas: u32,
    /// The most pods. Runs queue when all are full.
    pub max_replicas: u32,
    /// The most Runs in one pod at once. With 1, each Run gets a fresh pod that ends with it.
    #[schemars(range(min = 1))]
    pub runs_per_pod: u32,
    /// How long a pod is kept with nothing to do.
    pub idle_timeout: Duration,
    /// A pod template (`metadata` and `spec`) that is merged over Weir's own. Its container is named `executor`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod_template: Option<Json>,
    /// The PostgreSQL database that keeps journals. By default they are Journal objects.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub store: Option<ConnectionRef>,
    /// The S3 bucket that keeps large values. By default they are in the store.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub artifacts: Option<ConnectionRef>,
}

impl Default for ExecutorPoolSpec {
    fn default() -> Self {
        Self {
            min_replicas: 0,
            max_replicas: 10,
            runs_per_pod: 500,
            idle_timeout: Duration::seconds(300),
            pod_template: None,
            store: None,
            artifacts: None,
        }
    }
}

impl ExecutorPoolSpec {
    /// Where Runs that start on this pool keep their journals.
    pub fn storage(&self) -> Storage {
        let name = |reference: &Option<ConnectionRef>| reference.as_ref().map(|r| r.connection.clone());
        Storage { store: name(&self.store), artifacts: name(&self.artifacts) }
    }

    /// Every mistake that the schema cannot catch, each starting with its field.
    pub fn problems(&self) -> Vec<String> {
        let (least, most) = (self.min_replicas, self.max_replicas);
        (least > most).then(|| format!("minReplicas: {least} is more than maxReplicas, {most}")).into_iter().collect()
    }
}

/// A Connection in the same namespace.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ConnectionRef {
    /// The Connection's name.
    pub connection: String,
}

/// Where a Run's journal is.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Storage {
    /// The Connection to its PostgreSQL database. Without one, the journal is in Journal objects.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub store: Option<String>,
    /// The Connection to the bucket with its large values.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub artifacts: Option<String>,
}

/// What the pool is doing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct ExecutorPoolStatus {
    /// The generation that this status describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Pods that exist.
    pub replicas: u32,
    /// Pods that take Runs.
    pub ready_replicas: u32,
    /// Runs that are bound to the pool's pods.
    pub running: u32,
    /// Runs that wait for room.
    pub queued: u32,
    /// `Ready` is false while pods cannot be created or started, and says why.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
}
