//! Files, documents and `code`, through the command line. Nodes that need no file are in `tests/cases/data.yaml`.

mod cluster;
mod documents;
mod fixtures;
mod roots;
mod workspace;

use serde_json::{Value, json};

use crate::support::{Folder, manifests, resource};

/// A folder whose `flow.yaml` has the Flow `main`, with this spec, and other objects.
fn home(spec: &str, others: &[Value]) -> Folder {
    let flow = resource("Flow", "main", serde_saphyr::from_str(spec).unwrap());
    Folder::with(&[("flow.yaml", &manifests(others.iter().chain([&flow])))])
}

/// A Flow that gives each item of its input to one node, in order, and gives each output or `outcome: error`.
fn each(node: &str) -> String {
    let tell = "[{f.index: f.outcome + ': ' + f.error for f in nodes.each.failures}.get(i) \
        or input[i - len([f for f in nodes.each.failures if f.index < i])] for i in range(len(run.input))]";
    format!(
        "nodes:
  - {{name: each, forEach: {{node: one, concurrency: 1, onItemError: skip}}}}
  - {{name: one, {node}}}
  - {{name: tell, transform: {{expression: {}}}}}
edges: [{{from: each, to: tell}}]",
        json!(tell)
    )
}

/// Runs [`each`] on the first of every pair. The second is the output, or after `~` a part of the error.
async fn check(home: &Folder, arguments: &[&str], pairs: &[(Value, Value)]) {
    let inputs: Value = pairs.iter().map(|(input, _)| input.clone()).collect();
    let command = home.weir(&["run", "flow.yaml", "--input-json", &inputs.to_string()]).args(arguments);
    let outputs = command.output().await.json();
    for (index, (input, expected)) in pairs.iter().enumerate() {
        match (expected.as_str().and_then(|text| text.strip_prefix('~')), &outputs[index]) {
            (Some(part), got) => assert!(got.as_str().is_some_and(|got| got.contains(part)), "{input}: {got}"),
            (None, got) => assert_eq!(got, expected, "{input}"),
        }
    }
}
