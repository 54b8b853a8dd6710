//! `weir submit`.

use clap::Args;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, ResourceExt};

use super::cluster::request;
use super::{Cluster, ClusterFlags, Runs};
use crate::api::names::{FLOW_LABEL, SCHEDULE_LABEL, label_value};
use crate::api::{
    ClusterSchedule, Duration, Flow, FlowKind, FlowRef, Kind, Run, RunPhase, RunSpec, Schedule, ScheduleSpec, Time,
};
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
    #[arg(value_parser = flow_name, required_unless_present = "schedule")]
    flow: Option<String>,
    /// FLOW is a ClusterFlow
    #[arg(long)]
    cluster_flow: bool,
    /// Create now the Run of this Schedule, or else of this ClusterSchedule, in one namespace
    #[arg(long, value_name = "NAME", value_parser = input::name, conflicts_with_all = ["flow", "cluster_flow"])]
    schedule: Option<String>,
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
        let Some(flow) = &self.flow else { return self.fire(self.schedule.as_deref().unwrap_or_default()).await };
        let kind = if self.cluster_flow { FlowKind::ClusterFlow } else { FlowKind::Flow };
        let flow_ref = Some(FlowRef { name: flow.clone(), kind });
        let mut spec = RunSpec { flow_ref, ..RunSpec::default() };
        let parts = self.complete(&mut spec)?;
        let cluster = self.cluster.connect().await?;
        let flows = Api::<Flow>::namespaced(cluster.client.clone(), &cluster.namespace);
        // A watcher sees what the Run waits for in its status.
        if !self.creation.watch && !self.cluster_flow && matches!(request(flows.get_metadata_opt(flow)).await, Ok(None))
        {
            terminal::say(&format!("There is no Flow `{flow}` yet: the Run will wait for it."));
        }
        self.creation.create(cluster, self.creation.named(flow, spec), parts).await
    }

    /// Puts what the flags say into a spec, and gives the parts of its uploads.
    fn complete(&self, spec: &mut RunSpec) -> anyhow::Result<Vec<ConfigMap>> {
        spec.pool = self.pool.clone().or(spec.pool.take());
        self.input.apply(spec)?;
        let parts = upload::attach(&self.input.files, spec, &uuid::Uuid::new_v4().to_string()).map_err(refusal)?;
        let chunks = parts.iter().flat_map(|part| part.binary_data.iter().flatten());
        if chunks.map(|(_, chunk)| chunk.0.len()).sum::<usize>() > UPLOAD_BYTES {
            let most = UPLOAD_BYTES >> 20;
            return Err(refusal(format!(
                "a Run's uploads are limited to {most} MiB; read larger files from an `s3` Connection"
            )));
        }
        Ok(parts)
    }

    /// Creates a schedule's Run outside its slots, so the schedule neither counts nor cancels it.
    async fn fire(&self, name: &str) -> anyhow::Result<Exit> {
        let cluster = self.cluster.connect().await?;
        let mut spec = schedule(&cluster, name).await?.run_at(Time::from_millis(Time::now().0.as_second() * 1_000));
        let parts = self.complete(&mut spec)?;
        let flow = spec.flow_ref.as_ref().map_or(name, |flow| &flow.name).to_owned();
        let mut run = self.creation.named(&flow, spec);
        run.labels_mut().insert(SCHEDULE_LABEL.into(), label_value(name));
        self.creation.create(cluster, run, parts).await
    }
}

async fn schedule(cluster: &Cluster, name: &str) -> anyhow::Result<ScheduleSpec> {
    let (client, namespace) = (&cluster.client, &cluster.namespace);
    if let Some(schedule) = request(Api::<Schedule>::namespaced(client.clone(), namespace).get_opt(name)).await? {
        return Ok(schedule.spec);
    }
    let absent = format!("there is no Schedule `{name}` in {namespace}");
    match request(Api::<ClusterSchedule>::all(client.clone()).get_opt(name)).await {
        Ok(Some(schedule)) => Ok(schedule.spec.schedule),
        Ok(None) => Err(refusal(format!("{absent}, and no such ClusterSchedule"))),
        Err(error) => Err(refusal(format!("{absent}, and {error}"))),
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
