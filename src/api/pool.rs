//! ExecutorPool: the pods that run a namespace's Runs.

use k8s_openapi::api::core::v1::PodTemplateSpec;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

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
    /// With `false`, `code` nodes end in `denied`. The chart's `allowCode: false` does that for every pool.
    pub allow_code: bool,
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
            allow_code: true,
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
        let bounds = (least > most).then(|| format!("minReplicas: {least} is more than maxReplicas, {most}"));
        bounds.into_iter().chain(self.template().err().into_iter().flatten()).collect()
    }

    /// The `podTemplate`, or all that is wrong with it. The schema cannot hold a pod's, so nothing else checks it.
    pub fn template(&self) -> Result<PodTemplateSpec, Vec<String>> {
        let Some(written) = self.pod_template.as_deref().filter(|written| !written.is_null()) else {
            return Ok(PodTemplateSpec::default());
        };
        let template: PodTemplateSpec = serde_path_to_error::deserialize(written).map_err(|error| {
            let field = format!("podTemplate.{}", error.path());
            vec![format!("{}: {}", field.trim_end_matches('.'), error.inner())]
        })?;
        let mut problems = Vec::new();
        unknown_fields("podTemplate", written, &serde_json::json!(template), &mut problems);
        let fixed = ["serviceAccountName", "serviceAccount", "automountServiceAccountToken", "restartPolicy"];
        let overridden = fixed.iter().filter(|field| !written["spec"][field].is_null());
        problems.extend(overridden.map(|field| format!("podTemplate.spec.{field}: only Weir sets this")));
        let containers = template.spec.iter().flat_map(|spec| spec.containers.iter().enumerate());
        let strays = containers.filter(|(_, container)| container.name != EXECUTOR && container.image.is_none());
        problems.extend(strays.map(|(index, _)| {
            format!("podTemplate.spec.containers[{index}]: a container needs an `image`, or the name `{EXECUTOR}`")
        }));
        if problems.is_empty() { Ok(template) } else { Err(problems) }
    }
}

/// The name of the executor's container in a pool's pods.
pub const EXECUTOR: &str = "executor";

/// Reports each field that was `written` but not `understood`.
fn unknown_fields(path: &str, written: &Value, understood: &Value, problems: &mut Vec<String>) {
    match written {
        Value::Null => {}
        _ if understood.is_null() => problems.push(format!("{path}: unknown field")),
        Value::Object(fields) => {
            for (name, field) in fields {
                unknown_fields(&format!("{path}.{name}"), field, &understood[name], problems);
            }
        }
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                unknown_fields(&format!("{path}[{index}]"), item, &understood[index], problems);
            }
        }
        _ => {}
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn problems(template: Value) -> Vec<String> {
        ExecutorPoolSpec { pod_template: Some(template.into()), ..Default::default() }.problems()
    }

    #[test]
    fn a_pod_template_may_say_as_little_as_it_likes() {
        let executor = json!({"name": "executor", "resources": {"limits": {"cpu": 0.5, "memory": "2Gi"}}});
        assert_eq!(problems(json!({"spec": {"containers": [executor]}})), [""; 0]);
        assert_eq!(problems(json!({"spec": {"nodeSelector": {"disk": "ssd"}, "tolerations": []}})), [""; 0]);
    }

    #[test]
    fn every_mistake_in_a_pod_template_is_named() {
        let spec = json!({"containers": [{"name": "main", "resource": {}}], "serviceAccountName": "admin"});
        let expected = [
            "podTemplate.spec.containers[0].resource: unknown field",
            "podTemplate.spec.serviceAccountName: only Weir sets this",
            "podTemplate.spec.containers[0]: a container needs an `image`, or the name `executor`",
        ];
        assert_eq!(problems(json!({"spec": spec})), expected);
        assert!(problems(json!({"spec": {"containers": 1}}))[0].starts_with("podTemplate.spec.containers: invalid"));
    }
}
