//! The format of a case.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::support::{Mock, repository, resource};

/// The name of each case's Run.
pub const RUN: &str = "run";
/// The name of the Flow that it runs.
pub const FLOW: &str = "main";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Case {
    pub name: String,
    /// The spec of the Flow that is run.
    flow: Value,
    /// More Flows' specs, by name.
    #[serde(default)]
    flows: Map<String, Value>,
    #[serde(default, deserialize_with = "crate::support::present")]
    input: Option<Value>,
    state: Option<Value>,
    /// The replies of the Model `default`, in order; see [`Mock::start`]. By default it refuses.
    model: Option<Value>,
    /// The replies of the Connection `api`, by path. At one with `crash`, the executor is killed.
    #[serde(default)]
    http: Map<String, Value>,
    /// More objects, each `[kind, name, spec]`, in which `$URL` stands for the mock's.
    #[serde(default)]
    resources: Vec<(String, String, Value)>,
    /// `approve` or `reject`, for each time that the Run waits.
    #[serde(default)]
    pub decide: Vec<String>,
    /// What must be so in the end; see [`super::judge`].
    pub expect: Map<String, Value>,
}

impl Case {
    /// The cases in `tests/cases/FILE.yaml`.
    pub fn read(file: &str) -> Vec<Self> {
        let text = std::fs::read_to_string(repository(&format!("tests/cases/{file}.yaml"))).unwrap();
        serde_saphyr::from_str_with_options(&text, serde_saphyr::options! { strict_booleans: true })
            .unwrap_or_else(|error| panic!("{file}.yaml: {error}"))
    }

    pub fn script(&self) -> Value {
        let mut script = self.http.clone();
        script.insert("model".into(), self.model.clone().unwrap_or(json!({"status": 400})));
        script.into()
    }

    /// Everything to apply, with the Run last.
    pub fn documents(&self, mock: &Mock) -> Vec<Value> {
        let mut documents = mock.resources();
        documents.extend(self.flows.iter().map(|(name, spec)| resource("Flow", name, spec.clone())));
        documents.push(resource("Flow", FLOW, self.flow.clone()));
        documents.extend(self.resources.iter().map(|(kind, name, spec)| {
            resource(kind, name, serde_json::from_str(&spec.to_string().replace("$URL", &mock.url)).unwrap())
        }));
        let mut run = json!({"flowRef": {"name": FLOW}});
        for (field, value) in [("input", &self.input), ("state", &self.state)] {
            if let Some(value) = value {
                run[field] = value.clone();
            }
        }
        documents.push(resource("Run", RUN, run));
        documents
    }
}
