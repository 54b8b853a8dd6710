//! `weir submit`.

use clap::Args;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, ResourceExt};

use super::cluster::request;
use super::{Cluster, ClusterFlags, Runs};
use crate::api::names::{FLOW_LABEL, label_value};
use crate::api::{Duration, Flow, Kind, Run, RunPhase, RunSpec};
use crate::cli::exit::{Exit, refusal};
use crate::cli::input::{self, Input};
use crate::cli::progress::Progress;
use crate::cli::report::Report;
use crate::cli::{terminal, upload};

/// Uploads pass through etcd, and in base64 twice over must still fit in Journal objects.
const UPLOAD_BYTES: usize = 16 << 20;

#[derive(Args)]
pub struct Submit {
    /// The name of a Flow in the cluster
    #[arg(value_parser = flow_name)]
    flow: String,
    /// The ExecutorPool. Defaults to the Flow's
    #[arg(long, value_parser = input::name)]
    pool: Option<String>,
    #[command(flatten)]
    creation: Creation,
    #[command(flatten)]
    input: Input,
    #[command(flatten)]
    cluster: ClusterFlags,
}

fn flow_name(text: &str) -> Result<String, &'static str> {
    if [".yaml", ".yml", ".json"].iter().any(|end| text.ends_with(end)) && std::path::Path::new(text).exists() {
        return Err("this is a file: `kubectl apply` it and submit its Flow by name, or use `weir run`");
    }
    input::name(text)
}

impl Submit {
    pub async fn run(self) -> anyhow::Result<Exit> {
        let mut spec = RunSpec { pool: self.pool, ..input::run_of(&self.flow).spec };
        self.input.apply(&mut spec)?;
        let parts = upload::attach(&self.input.files, &mut spec, &uuid::Uuid::new_v4().to_string()).map_err(refusal)?;
        let chunks = parts.iter().flat_map(|part| part.binary_data.iter().flatten());
        if chunks.map(|(_, chunk)| chunk.0.len()).sum::<usize>() > UPLOAD_BYTES {
            let most = UPLOAD_BYTES >> 20;
            return Err(refusal(format!(
                "a Run's uploads are limited to {most} MiB; read larger files from an `s3` Connection"
            )));
        }
        let cluster = self.cluster.connect().await?;
        let flows = Api::<Flow>::namespaced(cluster.client.clone(), &cluster.namespace);
        // A watcher sees what the Run waits for in its status.
        if !self.creation.watch && matches!(request(flows.get_metadata_opt(&self.flow)).await, Ok(None)) {
            terminal::say(&format!("There is no Flow `{}` yet: the Run will wait for it.", self.flow));
        }
        self.creation.create(cluster, self.creation.named(&self.flow, spec), parts).await
    }
}

/// What `submit` and `retry` share.
#[derive(Args)]
pub struct Creation {
    /// The new Run's name. By default one is made up
    #[arg(long, value_name = "RUN", value_parser = input::name)]
    name: Option<String>,
    /// How long the Run is kept once it has ended
    #[arg(long, value_name = "DURATION", default_value_t = RunSpec::CREATED_TTL)]
    ttl: Duration,
    /// Follow the Run until it ends or waits for a person, print its output and exit with its code
    #[arg(short, long)]
    watch: bool,
    #[command(flatten)]
    pub report: Report,
}

impl Creation {
    /// A Run of `flow` with this spec.
    pub fn named(&self, flow: &str, spec: RunSpec) -> Run {
        let name = self.name.clone().unwrap_or_else(|| input::fresh_name(flow));
        let mut run = Run::new(&name, RunSpec { ttl: Some(self.ttl), ..spec });
        run.labels_mut().insert(FLOW_LABEL.into(), label_value(flow));
        run
    }

    /// Creates a Run and its uploads in the cluster, and prints its name or follows it.
    pub async fn create(&self, cluster: Cluster, run: Run, uploads: Vec<ConfigMap>) -> anyhow::Result<Exit> {
        let run = cluster.create(&run).await?;
        cluster.upload(&run, uploads).await?;
        if !self.watch {
            match self.report.format {
                Some(format) => format.print(&run)?,
                None => drop(terminal::print(&format!("{}\n", run.name_any()))?),
            }
            return Ok(Exit::Success);
        }
        if !self.report.quiet {
            terminal::say(&format!("Created the Run `{}`.", run.name_any()));
        }
        let progress = Progress::new(&run.name_any(), self.report.quiet);
        let ended = |run: &Run| {
            run.status.iter().for_each(|status| progress.update(status));
            // A timer or a child Run ends by itself, but a person may take days.
            let mut awaited = run.status.iter().flat_map(|status| &status.waiting_for);
            run.phase().is_final() || (run.phase() == RunPhase::Waiting && awaited.any(|it| it.kind == Kind::Approval))
        };
        let mut run = cluster.follow(&run, ended).await?;
        let status = run.status.get_or_insert_default();
        progress.finish(status);
        if status.truncated || self.report.format.is_some() {
            Runs::Cluster(cluster).fill(&mut run).await?;
        }
        self.report.conclude(&run)
    }
}
