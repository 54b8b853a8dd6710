//! The install, as a real API server and kubelet see it.

use serde_json::json;

use super::{controller, objects, template};
use crate::support::{Folder, Mock, Namespace, Reach, eventually, kubectl, manifests, repository, resource, tier};

/// Asks the API server, for a request such as `patch runs --subresource=status`.
async fn may(namespace: &Namespace, user: &str, request: &str) -> bool {
    let answer = namespace.kubectl(&["auth", "can-i", "--as", user]).args(request.split(' ')).output().await;
    assert!(answer.stderr.is_empty(), "{request}: {}", answer.stderr);
    answer.code == Some(0)
}

#[tokio::test]
#[ignore = "needs a cluster"]
async fn the_controller_can_neither_browse_secrets_nor_raise_its_rights() {
    let namespace = Namespace::create("rights").await;
    let user = "system:serviceaccount:weir-system:weir-controller";
    assert!(may(&namespace, user, "get secrets").await);
    for request in ["list secrets", "watch secrets", "escalate roles", "bind roles", "create pods --subresource=exec"] {
        assert!(!may(&namespace, user, request).await, "the controller may {request}");
    }
}

#[tokio::test]
#[ignore = "needs a cluster"]
async fn the_standard_roles_cover_weirs_kinds_but_never_write_a_status_or_a_journal() {
    let namespace = Namespace::create("roles").await;
    for role in ["view", "edit", "admin"] {
        namespace.kubectl(&["create", "rolebinding", role, "--clusterrole", role, "--user", role]).succeed().await;
        let reads = async || may(&namespace, role, "get journals.weir.dev").await.then_some(()).ok_or("no");
        eventually(&format!("{role} to read Journals"), reads).await;
        assert_eq!(may(&namespace, role, "create runs.weir.dev").await, role != "view");
        for request in
            ["patch runs.weir.dev --subresource=status", "create journals.weir.dev", "delete journals.weir.dev"]
        {
            assert!(!may(&namespace, role, request).await, "{role} may {request}");
        }
    }
}

#[tokio::test]
#[ignore = "needs a cluster"]
async fn the_controllers_pods_pass_the_restricted_level() {
    let namespace = Namespace::create("restricted").await;
    namespace.kubectl(&["create", "serviceaccount", "weir-controller"]).succeed().await;
    let spec = &controller(&objects(template(&["crds.install=false"])).await)["spec"].clone();
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "controller"}, "spec": spec});
    namespace.kubectl(&["create", "--dry-run=server", "-f", "-"]).stdin(pod.to_string()).succeed().await;
}

#[tokio::test]
#[ignore = "needs a cluster"]
async fn a_kustomize_overlay_sets_both_images_and_the_api_server_accepts_it() {
    let overlay =
        json!({"resources": ["base"], "images": [{"name": "weir", "newName": "example.com/w", "newTag": "v9"}]});
    let folder = Folder::with(&[("kustomization.yaml", &overlay.to_string())]);
    std::os::unix::fs::symlink(repository("config/default"), folder.path().join("base")).unwrap();
    let rendered = objects(kubectl(&["kustomize", "."]).current_dir(folder.path())).await;
    let pod = controller(&rendered);
    assert_eq!(pod["spec"]["containers"][0]["image"], "example.com/w:v9");
    assert_eq!(pod["metadata"]["annotations"]["weir.dev/executor-image"], "example.com/w:v9");
    kubectl(&["apply", "--dry-run=server", "-k", "."]).current_dir(folder.path()).succeed().await;
}

/// A static binary cannot load glibc's name-service modules, and the image has none.
#[tokio::test]
#[ignore = "needs a cluster"]
async fn the_image_finds_a_service_by_its_name() {
    let namespace = Namespace::create("dns").await;
    let mock = Mock::start(Reach::Pods, json!({"/": {"text": "found"}})).await;
    let port = url::Url::parse(&mock.url).unwrap().port();
    let service = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "mock"},
        "spec": {"ports": [{"port": 80}]}});
    let endpoints = json!({"apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice",
        "metadata": {"name": "mock", "labels": {"kubernetes.io/service-name": "mock"}}, "addressType": "IPv4",
        "endpoints": [{"addresses": [tier::host_address()]}], "ports": [{"name": "", "port": port}]});
    let connection = resource("Connection", "mock", json!({"http": {"url": "http://mock"}}));
    let node = json!({"name": "get", "http": {"connection": "mock", "method": "GET", "path": "/"}});
    let run = resource("Run", "lookup", json!({"flow": {"nodes": [node]}}));
    namespace.apply(&manifests(&[service, endpoints, connection, run])).await;
    let run = namespace.finished("lookup").await;
    assert_eq!(run["status"]["output"], "found", "{}", run["status"]);
}
