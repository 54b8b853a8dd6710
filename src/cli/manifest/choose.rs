//! Which of the manifests a command is about.

use std::collections::HashSet;

use serde::Deserialize;

use super::{Manifest, Manifests};
use crate::api::Run;
use crate::cli::exit::refusal;
use crate::cli::input;
use crate::graph::did_you_mean;

impl Manifest {
    /// A Run of this Flow or ClusterFlow, named after it.
    pub fn bare_run(&self) -> Run {
        let mut run = input::run_of(&self.name);
        run.spec.flow_ref.iter_mut().for_each(|flow| flow.kind = self.flow_kind().unwrap_or_default());
        run
    }
}

impl Manifests {
    /// The Run among the manifests, or else a Run of their Flow. `flow` and `name` choose among several.
    pub fn choose(&self, flow: Option<&str>, name: Option<&str>) -> anyhow::Result<Run> {
        let of_flow = |run: &&Manifest| flow.is_none_or(|flow| run.object.0["spec"]["flowRef"]["name"] == flow);
        let mut runs: Vec<_> = self.of("Run").filter(of_flow).collect();
        if let Some(named) = runs.iter().find(|run| Some(run.name.as_str()) == name) {
            runs = vec![named];
        }
        let (chosen, mut run) = match runs[..] {
            [only] => (only, Run::deserialize(&only.object.0).map_err(refusal)?),
            [] => {
                let flow = self.flow(flow)?;
                (flow, flow.bare_run())
            }
            _ => {
                let names = names(runs);
                return Err(refusal(format!("there are several Runs ({names}); choose one with --name or --flow")));
            }
        };
        // What a server once added to the manifest is not true of a new Run.
        run.metadata = kube::api::ObjectMeta {
            name: Some(chosen.name.clone()),
            namespace: chosen.namespace.clone(),
            labels: run.metadata.labels,
            annotations: run.metadata.annotations,
            ..Default::default()
        };
        Ok(run)
    }

    /// The Flow of that name, or else the only one that no other calls.
    pub fn flow(&self, name: Option<&str>) -> anyhow::Result<&Manifest> {
        let nodes = self.flows().flat_map(|flow| &flow.flow).flat_map(|spec| &spec.nodes);
        let called: HashSet<_> = nodes.flat_map(|node| &node.types.flow).map(|call| &call.name).collect();
        let fits = |flow: &&Manifest| name.map_or(!called.contains(&flow.name), |name| flow.name == name);
        let flows: Vec<_> = self.flows().filter(fits).collect();
        let problem = match (&flows[..], name) {
            ([only], _) => return Ok(only),
            ([], Some(name)) => {
                let hint = did_you_mean(name, self.flows().map(|flow| &flow.name));
                format!("the manifests have no Flow `{name}`{hint}")
            }
            ([], None) => "the manifests have no Flow and no Run".into(),
            (_, Some(name)) => format!("several namespaces have a Flow `{name}`; give the manifests of one"),
            (_, None) => format!("there are several Flows ({}); choose one with --flow", names(flows)),
        };
        Err(refusal(problem))
    }
}

fn names(objects: Vec<&Manifest>) -> String {
    objects.iter().map(|object| format!("`{}`", object.name)).collect::<Vec<_>>().join(", ")
}
