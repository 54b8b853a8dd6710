//! What the chart renders.

use std::fs;

use serde_json::{Value, json};

use super::{controller, objects, of_kind, template};
use crate::support::{Command, Folder, repository};

#[tokio::test]
#[ignore = "needs helm"]
async fn the_kustomize_install_is_what_the_chart_generates() {
    let fresh = Folder::with(&[]);
    Command::new(repository("hack/generate-config"), &[]).args([fresh.path()]).succeed().await;
    for path in ["config/default/weir.yaml", "charts/weir/files/kustomization.yaml"] {
        let [fresh, committed] = [fresh.path().join(path), repository(path)].map(|path| fs::read(path).unwrap());
        assert!(fresh == committed, "{path} is out of date: run `make generate`");
    }
}

#[tokio::test]
#[ignore = "needs helm"]
async fn the_crds_pass_through_helm_unchanged_and_outlive_the_release() {
    let rendered = objects(template(&[])).await;
    let crds = of_kind(&rendered, "CustomResourceDefinition");
    assert_eq!(crds.len(), weir::api::KINDS.len());
    for crd in &crds {
        let path = repository(&format!("crds/{}.yaml", crd["metadata"]["name"].as_str().unwrap()));
        let source: Value = serde_saphyr::from_str(&fs::read_to_string(&path).unwrap()).unwrap();
        assert!(crd["spec"] == source["spec"], "Helm changed {}", path.display());
        assert_eq!(crd["metadata"]["annotations"]["helm.sh/resource-policy"], "keep");
    }
    assert!(crds.iter().any(|crd| crd.to_string().contains("{{")), "no description puts Helm to the test");
    assert!(of_kind(&objects(template(&["crds.install=false"])).await, "CustomResourceDefinition").is_empty());
}

#[tokio::test]
#[ignore = "needs helm"]
async fn a_release_for_some_namespaces_is_granted_nothing_in_others() {
    let rendered = objects(template(&["namespaces={red,blue}"])).await;
    let everywhere = of_kind(&rendered, "ClusterRoleBinding");
    assert_eq!(everywhere.iter().map(|binding| &binding["roleRef"]["name"]).collect::<Vec<_>>(), ["weir-webhook"]);
    let bindings = of_kind(&rendered, "RoleBinding");
    let namespaces: Vec<_> = bindings.iter().map(|binding| &binding["metadata"]["namespace"]).collect();
    assert_eq!(namespaces, ["red", "blue", "weir-system"]);
    let arguments = controller(&rendered)["spec"]["containers"][0]["args"].as_array().unwrap();
    assert!(arguments.ends_with(&[json!("--namespace=red"), json!("--namespace=blue")]), "{arguments:?}");
}

#[tokio::test]
#[ignore = "needs helm"]
async fn a_tag_of_digits_alone_is_kept() {
    let values = Folder::with(&[("values.yaml", "image: {repository: example.com/weir, tag: 20270314}")]);
    let rendered = objects(template(&[]).args(["--values", "values.yaml"]).current_dir(values.path())).await;
    assert_eq!(controller(&rendered)["spec"]["containers"][0]["image"], "example.com/weir:20270314");
}

#[tokio::test]
#[ignore = "needs helm"]
async fn a_mistaken_value_is_refused_by_name() {
    for (value, named) in [
        ("replica=3", "replica"),
        ("image.pullPolicy=never", "pullPolicy"),
        ("namespaces={Red}", "namespaces"),
        ("defaultPool.runsPerPod=0", "runsPerPod"),
    ] {
        let output = template(&[value]).output().await;
        assert!(output.code == Some(1) && output.stderr.contains(named), "{value}: {}", output.stderr);
    }
}

#[test]
fn the_default_pool_takes_every_field_of_an_executor_pool() {
    let schema: Value =
        serde_json::from_slice(&fs::read(repository("charts/weir/values.schema.json")).unwrap()).unwrap();
    let pool = schemars::schema_for!(weir::api::ExecutorPoolSpec).to_value();
    let [in_chart, in_type] = [&schema["properties"]["defaultPool"], &pool]
        .map(|schema| std::collections::BTreeSet::from_iter(schema["properties"].as_object().unwrap().keys()));
    assert_eq!(in_chart, in_type);
}
