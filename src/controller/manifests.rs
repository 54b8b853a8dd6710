//! The objects that the controller makes for executors, as pure functions of a pool and a namespace.

use std::collections::BTreeSet;

use k8s_openapi::DeepMerge;
use k8s_openapi::api::core::v1::{Container, Pod, PodTemplateSpec};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::ResourceExt;
use kube::api::ObjectMeta;
use serde_json::{Value, json};

use super::Settings;
use crate::api::{EXECUTOR, ExecutorPoolSpec, names};

/// The name of the executors' ServiceAccount, Role and RoleBinding in every namespace.
pub const ACCOUNT: &str = "weir-executor";
/// The label, with its value, on everything made here.
pub const MANAGED: (&str, &str) = ("app.kubernetes.io/managed-by", "weir");
/// On a pod: its pool's whole name, which may be too long for a label.
pub const POOL_NAME: &str = "weir.dev/pool-name";
/// On a pod: a digest of all that it was made from, so that one of an earlier image or template can be told.
pub const REVISION: &str = "weir.dev/revision";

/// The pod of a pool, with no name or owner yet. A `podTemplate` that cannot be read is left out.
pub fn pod(settings: &Settings, name: &str, pool: &ExecutorPoolSpec) -> Pod {
    let field = |name, path| json!({"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}});
    let secrets: Vec<_> = settings.pull_secrets.iter().map(|name| json!({"name": name})).collect();
    let mut args = vec!["executor"];
    args.extend((pool.runs_per_pod == 1).then_some("--once"));
    args.extend((settings.no_code || !pool.allow_code).then_some("--no-code"));
    let base = json!({
        "metadata": {
            "labels": {"app.kubernetes.io/name": "weir", "app.kubernetes.io/component": "executor"},
            "annotations": {"kubectl.kubernetes.io/default-container": EXECUTOR},
        },
        "spec": {
            "serviceAccountName": ACCOUNT,
            // A restart in place would hide the crash, and with it which Runs were there.
            "restartPolicy": "Never",
            // Long enough for a slow model's answer. A pod that has drained does not wait for it.
            "terminationGracePeriodSeconds": 600,
            "enableServiceLinks": false,
            "imagePullSecrets": (!secrets.is_empty()).then_some(secrets),
            "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
            "containers": [{
                "name": EXECUTOR,
                "image": settings.image,
                "imagePullPolicy": settings.pull_policy,
                "args": args,
                "env": [
                    field("POD_NAME", "metadata.name"),
                    field("POD_NAMESPACE", "metadata.namespace"),
                    field("POD_UID", "metadata.uid"),
                    {"name": "WEIR_POOL", "value": name},
                    {"name": "WEIR_LOG", "value": settings.log},
                ],
                "ports": [{"name": "metrics", "containerPort": 8080}],
                "terminationMessagePolicy": "FallbackToLogsOnError",
                "securityContext": {
                    "allowPrivilegeEscalation": false,
                    "readOnlyRootFilesystem": true,
                    "capabilities": {"drop": ["ALL"]},
                },
            }],
        },
    });
    let mut template: PodTemplateSpec = serde_json::from_value(base).expect("the pod above is valid");
    template.merge_from(pool.template().unwrap_or_default());
    let containers = template.spec.iter_mut().flat_map(|spec| &mut spec.containers);
    containers.filter(|container| container.name == EXECUTOR).for_each(default_resources);

    let ObjectMeta { labels, annotations, .. } = template.metadata.unwrap_or_default();
    let metadata = ObjectMeta { labels, annotations, ..Default::default() };
    let mut pod = Pod { metadata, spec: template.spec, status: None };
    pod.labels_mut().insert(MANAGED.0.into(), MANAGED.1.into());
    pod.labels_mut().insert(names::POOL_LABEL.into(), names::label_value(name));
    pod.annotations_mut().insert(POOL_NAME.into(), name.into());
    let revision = names::digest(&[&json!(pod).to_string()], 12);
    pod.annotations_mut().insert(REVISION.into(), revision);
    pod
}

/// Fills in each resource that the template does not mention. Half a default could contradict the user's other half.
fn default_resources(container: &mut Container) {
    let resources = container.resources.get_or_insert_default();
    for (name, request, limit) in [("cpu", "100m", None), ("memory", "128Mi", Some("1Gi"))] {
        if !resources.requests.iter().chain(&resources.limits).any(|amounts| amounts.contains_key(name)) {
            resources.requests.get_or_insert_default().insert(name.into(), Quantity(request.into()));
            resources.limits.get_or_insert_default().extend(limit.map(|limit| (name.into(), Quantity(limit.into()))));
        }
    }
}

/// The reference by which an object belongs to the executors' ServiceAccount.
pub fn owned_by_account(uid: &str) -> OwnerReference {
    owner("v1", "ServiceAccount", ACCOUNT, uid)
}

/// A reference to a controlling owner. `kubectl drain` and autoscalers refuse to evict a pod that has none.
pub fn owner(api_version: &str, kind: &str, name: &str, uid: &str) -> OwnerReference {
    let (api_version, kind, name, uid) = (api_version.into(), kind.into(), name.into(), uid.into());
    OwnerReference { api_version, kind, name, uid, controller: Some(true), block_owner_deletion: None }
}

const RBAC: &str = "rbac.authorization.k8s.io";

fn metadata(owners: &[OwnerReference]) -> Value {
    json!({"name": ACCOUNT, "labels": {MANAGED.0: MANAGED.1}, "ownerReferences": owners})
}

/// The executors' ServiceAccount.
pub fn account() -> Value {
    json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata(&[])})
}

/// What executors may do, `secrets` being all that they may read.
pub fn role(account_uid: &str, secrets: &BTreeSet<String>) -> Value {
    let rule = |group: &str, resources: &[&str], verbs: &[&str]| json!({"apiGroups": [group], "resources": resources, "verbs": verbs});
    let everything = ["get", "list", "watch", "create", "update", "patch", "delete", "deletecollection"];
    let mut rules = vec![
        rule("weir.dev", &["runs"], &["get", "list", "watch", "create", "patch"]),
        rule("weir.dev", &["runs/status"], &["patch"]),
        rule("weir.dev", &["approvals"], &["get", "list", "watch", "create"]),
        rule("weir.dev", &["approvals/status"], &["patch"]),
        rule("weir.dev", &["journals"], &everything),
        rule("weir.dev", &["flows", "models", "connections", "skills", "executorpools"], &["get"]),
        // An executor shows flows only those with the label `weir.dev/files`, which RBAC cannot select by.
        rule("", &["configmaps"], &["get"]),
        rule("coordination.k8s.io", &["leases"], &["get", "create", "update"]),
        rule("events.k8s.io", &["events"], &["create"]),
    ];
    // A rule with no `resourceNames` would grant every Secret.
    if !secrets.is_empty() {
        rules.push(json!({"apiGroups": [""], "resources": ["secrets"], "verbs": ["get"], "resourceNames": secrets}));
    }
    let metadata = metadata(&[owned_by_account(account_uid)]);
    json!({"apiVersion": format!("{RBAC}/v1"), "kind": "Role", "metadata": metadata, "rules": rules})
}

/// What gives the Role to the ServiceAccount.
pub fn binding(account_uid: &str, namespace: &str) -> Value {
    json!({
        "apiVersion": format!("{RBAC}/v1"),
        "kind": "RoleBinding",
        "metadata": metadata(&[owned_by_account(account_uid)]),
        "roleRef": {"apiGroup": RBAC, "kind": "Role", "name": ACCOUNT},
        "subjects": [{"kind": "ServiceAccount", "name": ACCOUNT, "namespace": namespace}],
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pod_of(pool: Value) -> Value {
        json!(pod(&Settings::example(), "batch", &serde_json::from_value(pool).unwrap()))
    }

    #[test]
    fn the_default_pod_is_restricted() {
        insta::assert_json_snapshot!(pod_of(json!({})));
    }

    #[test]
    fn a_template_is_merged_by_name_and_cannot_move_a_pod_out_of_its_pool() {
        let executor = json!({
            "name": "executor",
            "env": [{"name": "WEIR_LOG", "value": "debug"}],
            "resources": {"limits": {"memory": "64Mi"}},
        });
        let pod = pod_of(json!({"runsPerPod": 1, "podTemplate": {
            "metadata": {"name": "mine", "labels": {"team": "a", names::POOL_LABEL: "other"}},
            "spec": {"containers": [{"name": "proxy", "image": "proxy"}, executor]},
        }}));
        let (labels, containers) = (&pod["metadata"]["labels"], &pod["spec"]["containers"]);
        assert_eq!([&labels["team"], &labels[names::POOL_LABEL]], ["a", "batch"]);
        assert!(pod["metadata"]["name"].is_null());
        assert_eq!(containers[1], json!({"name": "proxy", "image": "proxy"}));
        assert_eq!(containers[0]["args"], json!(["executor", "--once"]));
        assert_eq!(containers[0]["env"][4], json!({"name": "WEIR_LOG", "value": "debug"}));
        assert_eq!(containers[0]["resources"], json!({"requests": {"cpu": "100m"}, "limits": {"memory": "64Mi"}}));
    }

    #[test]
    fn only_what_changes_a_pod_changes_its_revision() {
        let revision = |pool| pod_of(pool)["metadata"]["annotations"][REVISION].take();
        assert_eq!(revision(json!({})), revision(json!({"maxReplicas": 3, "runsPerPod": 2, "idleTimeout": "1s"})));
        assert_ne!(revision(json!({})), revision(json!({"runsPerPod": 1})));
        assert_ne!(revision(json!({})), revision(json!({"podTemplate": {"spec": {"priorityClassName": "high"}}})));
    }

    #[test]
    fn either_the_pool_or_the_controller_switches_code_off() {
        let denies = |no_code, allow_code| {
            let pool = ExecutorPoolSpec { allow_code, ..Default::default() };
            json!(pod(&Settings { no_code, ..Settings::example() }, "default", &pool)).to_string().contains("--no-code")
        };
        assert_eq!([denies(false, true), denies(true, true), denies(false, false)], [false, true, true]);
    }

    #[test]
    fn the_role_names_its_secrets_and_with_none_has_no_rule_for_them() {
        insta::assert_json_snapshot!(role("uid", &["keys".into()].into()));
        assert!(!role("uid", &BTreeSet::new()).to_string().contains("secrets"));
    }
}
