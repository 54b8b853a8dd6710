//! The chart, the kustomize install and the image.

mod cluster;
mod helm;

use serde_json::Value;

use crate::support::{Command, repository};

/// `helm template` of the chart, with these `--set` values.
fn template(values: &[&str]) -> Command {
    let settings = values.iter().flat_map(|value| ["--set", value]);
    Command::new("helm", &["template", "weir", "--namespace", "weir-system"])
        .args([repository("charts/weir")])
        .args(settings)
}

/// The objects that a command prints as YAML.
async fn objects(command: Command) -> Vec<Value> {
    serde_saphyr::from_multiple(&command.succeed().await).unwrap()
}

fn of_kind<'a>(objects: &'a [Value], kind: &str) -> Vec<&'a Value> {
    objects.iter().filter(|object| object["kind"] == kind).collect()
}

/// The pod template of the controller's Deployment.
fn controller(objects: &[Value]) -> &Value {
    &of_kind(objects, "Deployment")[0]["spec"]["template"]
}
