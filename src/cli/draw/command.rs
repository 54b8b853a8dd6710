//! `weir graph`.

use std::path::PathBuf;
use std::sync::Arc;

use clap::{ArgGroup, Args, ValueEnum};

use super::{Picture, mermaid::mermaid, svg::svg};
use crate::api::{FlowSpec, Run};
use crate::cli::exit::{Exit, refusal};
use crate::cli::manifest::{Files, Manifests};
use crate::cli::runs::{Location, Runs};
use crate::cli::{input, terminal};
use crate::clients::Catalog;
use crate::clients::kubernetes::ApiCatalog;
use crate::graph::{self, Plan};

#[derive(Args)]
#[command(group = ArgGroup::new("subject").required(true).multiple(true))]
pub struct Graph {
    /// Manifests: files, folders, or `-` for standard input
    #[arg(value_name = "PATH", group = "subject")]
    paths: Vec<PathBuf>,
    /// The Flow to draw: among the manifests, or without any, in the cluster
    #[arg(long, value_name = "NAME", group = "subject")]
    flow: Option<String>,
    /// Draw the flow as this Run has it, coloured by its results
    #[arg(long, group = "subject", conflicts_with_all = ["paths", "flow"], value_parser = input::run_name)]
    run: Option<String>,
    #[arg(short = 'o', long = "output", value_name = "FORMAT", default_value = "mermaid", alias = "format")]
    format: Drawing,
    #[command(flatten)]
    location: Location,
}

#[derive(Clone, Copy, ValueEnum)]
enum Drawing {
    Mermaid,
    Svg,
}

impl Graph {
    pub async fn run(self) -> anyhow::Result<Exit> {
        let (run, plan) = self.subject().await?;
        let picture = Picture::new(&run.flow_name(), &plan, run.status.as_ref());
        terminal::print(&match self.format {
            Drawing::Mermaid => mermaid(&picture),
            Drawing::Svg => svg(&picture).map_err(refusal)?,
        })?;
        Ok(Exit::Success)
    }

    /// What to draw. A Flow is a Run of it that has no status.
    async fn subject(&self) -> anyhow::Result<(Run, Arc<Plan>)> {
        if !self.paths.is_empty() {
            let manifests = Manifests::accept(&self.paths).await?;
            let run = match manifests.of("Run").count() {
                0 | 1 => manifests.choose(self.flow.as_deref(), None)?,
                _ => manifests.flow(self.flow.as_deref())?.bare_run(),
            };
            let files = Files::new(&manifests, run.metadata.namespace.as_deref());
            return current(run, &files).await;
        }
        let runs = self.location.open().await?;
        let mut run = input::run_of(self.flow.as_deref().unwrap_or_default());
        if let Some(name) = &self.run {
            run = runs.get(name).await?;
            runs.fill_rows(&mut run).await?;
            if let Some(program) = runs.pinned(&run).await? {
                return Ok((run, program.root));
            }
        }
        match runs {
            Runs::Cluster(cluster) => current(run, &ApiCatalog::new(cluster.client, &cluster.namespace)).await,
            Runs::Store(_) => current(run, &Files::default()).await,
        }
    }
}

/// A Run with its Flow as that is now.
async fn current(run: Run, catalog: &dyn Catalog) -> anyhow::Result<(Run, Arc<Plan>)> {
    let spec: FlowSpec = match (&run.spec.flow, &run.spec.flow_ref) {
        (Some(spec), _) => spec.clone(),
        (_, Some(flow)) => catalog.require(flow.kind.named(&flow.name).kind, &flow.name).await.map_err(refusal)?,
        _ => return Err(refusal("this Run names no flow, and has not begun")),
    };
    Ok((run, graph::compile(&spec).result().map_err(refusal)?))
}
