//! `weir retry`.

use std::path::PathBuf;

use anyhow::Context;
use clap::Args;

use super::submit::Creation;
use super::{Location, Runs};
use crate::api::{FlowVersion, Json, RetryOf, RunSpec, Text};
use crate::cli::exit::{Exit, refusal};
use crate::cli::input;
use crate::cli::local::Session;
use crate::cli::manifest::{Files, Manifests};
use crate::cli::upload;

#[derive(Args)]
pub struct Retry {
    /// A Run that has ended
    #[arg(value_parser = input::run_name)]
    run: String,
    /// With a local store: the manifests of the Models, Connections and Secrets, and for --latest of the Flows
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Begin again at this node, and forget all that follows it. Defaults to what failed or never ended
    #[arg(long, value_name = "NODE")]
    from: Option<String>,
    /// Run the Flows as they are now, and not as the Run had them
    #[arg(long)]
    latest: bool,
    /// Take the node at PATH to have succeeded with this output, as for an interrupted call that went through
    #[arg(long, value_name = "PATH=JSON", value_parser = assumption)]
    assume: Vec<(String, Json)>,
    #[command(flatten)]
    creation: Creation,
    #[command(flatten)]
    here: upload::Folders,
    #[command(flatten)]
    location: Location,
}

fn assumption(text: &str) -> anyhow::Result<(String, Json)> {
    let (path, output) = text.split_once('=').context("write it as PATH=JSON, such as pay='{\"id\": 17}'")?;
    Ok((path.into(), input::json(output)?))
}

impl Retry {
    pub async fn run(self) -> anyhow::Result<Exit> {
        let runs = self.location.open().await?;
        let old = runs.get(&self.run).await?;
        if !old.phase().is_final() {
            let (name, phase) = (&self.run, old.phase());
            return Err(refusal(format!("the Run `{name}` is {phase:?}: only one that has ended can be retried")));
        }
        let retry_of = Some(RetryOf {
            run: self.run,
            from: self.from.map(Text),
            flow: if self.latest { FlowVersion::Latest } else { FlowVersion::Pinned },
            assume: self.assume.into_iter().collect(),
        });
        let flow = old.flow_name();
        let mut run = self.creation.named(&flow, RunSpec { retry_of, cancel: false, parent: None, ..old.spec.clone() });
        run.metadata.namespace = old.metadata.namespace.clone();
        match &runs {
            Runs::Cluster(cluster) if self.paths.is_empty() && self.here.folders.is_empty() => {
                self.creation.create(cluster.clone(), run, vec![]).await
            }
            Runs::Cluster(_) => {
                Err(refusal("manifests and folders go with --local or --store; a cluster has its own objects"))
            }
            Runs::Store(sql) => {
                let session = Session::new(
                    Files::new(&Manifests::accept(&self.paths).await?, None),
                    sql.clone(),
                    self.here.open()?,
                )?;
                if !self.latest
                    && let Some(program) = runs.pinned(&old).await?
                {
                    session.require(&program).await?;
                }
                let exit = session.follow(run, &self.creation.report).await;
                sql.close().await;
                exit
            }
        }
    }
}
