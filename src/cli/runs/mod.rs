//! Runs that exist, in a cluster or in a store, and the commands that act on them.

mod cluster;
pub mod commands;
pub mod decide;
mod journal;
pub mod retry;
pub mod submit;

use std::path::Path;

use anyhow::{Context, anyhow};
use bytes::Bytes;
use clap::Args;
use kube::ResourceExt;

pub use cluster::{Cluster, ClusterFlags};

use super::exit::refusal;
use super::local::store;
use crate::api::Run;
use crate::executor;
use crate::graph::Program;
use crate::store::{Sql, Store};

/// Where Runs are. By default, in the cluster that kubectl would use.
#[derive(Args)]
pub struct Location {
    #[command(flatten)]
    cluster: ClusterFlags,
    /// Use a SQLite file or a postgres:// URL, and no cluster
    #[arg(long, value_name = "PATH_OR_URL", conflicts_with_all = ["context", "kubeconfig"], help_heading = "Where")]
    store: Option<String>,
    /// Use the store that `weir run` uses by default, and no cluster
    #[arg(short, long, conflicts_with_all = ["context", "kubeconfig", "store"], help_heading = "Where")]
    local: bool,
}

impl Location {
    pub async fn open(&self) -> anyhow::Result<Runs> {
        if self.store.is_none() && !self.local {
            let cluster = self.cluster.connect().await;
            return Ok(Runs::Cluster(cluster.map_err(|error| refusal(format!("{error}; {LOCAL}")))?));
        }
        let target = store::target(self.store.as_deref())?;
        if !store::is_url(&target) && !Path::new(&target).exists() {
            return Err(refusal(format!("there is no store at {target}")));
        }
        let sql = Sql::connect(&target).await.map_err(refusal)?;
        Ok(Runs::Store(self.cluster.namespace.as_ref().map_or(sql.clone(), |namespace| sql.namespace(namespace))))
    }
}

const LOCAL: &str = "for the Runs of `weir run`, add --local or --store";

pub enum Runs {
    Cluster(Cluster),
    Store(Sql),
}

impl Runs {
    /// A Run, whose status may hold previews.
    pub async fn get(&self, name: &str) -> anyhow::Result<Run> {
        match self {
            Self::Cluster(cluster) => cluster.get(name).await?.ok_or_else(|| {
                refusal(format!("there is no Run `{name}` in the namespace `{}`; {LOCAL}", cluster.namespace))
            }),
            Self::Store(sql) => {
                sql.get_run(name).await?.ok_or_else(|| refusal(format!("there is no Run `{name}` in this store")))
            }
        }
    }

    /// The newest Runs, newest first.
    pub async fn list(&self, limit: usize) -> anyhow::Result<Vec<Run>> {
        match self {
            Self::Cluster(cluster) => cluster.list(limit).await,
            Self::Store(sql) => Ok(sql.list_runs(limit).await?),
        }
    }

    /// The entries of a Run's journal.
    pub async fn journal(&self, run: &Run) -> anyhow::Result<Vec<Bytes>> {
        let entries = match self {
            Self::Cluster(cluster) => journal::read(cluster, run).await,
            Self::Store(sql) => sql.read(&executor::journal_of(run)).await.map_err(Into::into),
        };
        entries.with_context(|| format!("cannot read the journal of the Run `{}`", run.name_any()))
    }

    /// The Flows as a Run has them, unless it never began.
    pub async fn pinned(&self, run: &Run) -> anyhow::Result<Option<Program>> {
        executor::pinned(&self.journal(run).await?).map_err(|error| anyhow!(error))
    }

    /// Replaces the previews in a Run's status with whole values, and adds the rows that it left out.
    pub async fn fill(&self, run: &mut Run) -> anyhow::Result<()> {
        let partial = run.status.as_ref().is_some_and(|status| {
            let failure = status.failure.as_ref().is_some_and(|failure| failure.truncated);
            status.truncated || status.omitted > 0 || failure || status.nodes.iter().any(|node| node.truncated)
        });
        if partial {
            let entries = self.journal(run).await?;
            executor::fill(run.status.get_or_insert_default(), &entries).map_err(|error| anyhow!(error))?;
        }
        Ok(())
    }

    /// Like [`Self::fill`], but only if rows are missing: for a view that shows previews anyway.
    pub async fn fill_rows(&self, run: &mut Run) -> anyhow::Result<()> {
        if run.status.as_ref().is_some_and(|status| status.omitted > 0) { self.fill(run).await } else { Ok(()) }
    }
}
