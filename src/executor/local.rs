//! Runs in this process, with no cluster. A SQL store stands in for the API server.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::Duration;

use async_trait::async_trait;
use kube::ResourceExt;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::live::patiently;
use super::{Abort, Executor, Inbox, Platform, Signals, admit, fill, journal_of};
use crate::api::{
    Approval, ApprovalPhase, Fault, Kind, ObjectRef, Run, RunPhase, RunStatus, SecretKeyRef, Storage, Time,
};
use crate::clients::{Catalog, CatalogError, Object};
use crate::store::files::Folder;
use crate::store::{self, Claim, Sql, Store};

/// How often the store is asked whether another process has cancelled a Run, or decided an Approval.
const POLL: Duration = Duration::from_millis(200);

/// Why a Run gave no result.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// It cannot start as it was given. Nothing was run.
    #[error("{0}")]
    Refused(String),
    /// It could not go on, and can be resumed.
    #[error(transparent)]
    Aborted(#[from] Abort),
}

impl From<store::Error> for Error {
    fn from(error: store::Error) -> Self {
        Self::Aborted(error.into())
    }
}

/// The signals of the Runs under way, by UID.
type Active = Mutex<HashMap<String, Signals>>;

/// An executor on a laptop.
pub struct Local {
    executor: Executor,
    catalog: Arc<dyn Catalog>,
    sql: Sql,
    drain: CancellationToken,
    active: Arc<Active>,
}

impl Local {
    /// An executor over the objects of `catalog`. `program` is the `weir` binary, from which workers are started.
    pub fn new(program: PathBuf, catalog: Arc<dyn Catalog>, sql: Sql) -> Self {
        let active = Arc::default();
        tokio::spawn(relay_cancels(sql.clone(), Arc::downgrade(&active)));
        let catalog = Arc::new(WithRuns { objects: catalog, sql: sql.clone() });
        Self { executor: Executor::new(program), catalog, sql, drain: CancellationToken::new(), active }
    }

    /// Lets flows reach these folders, by name.
    pub fn with_folders(mut self, folders: BTreeMap<String, Folder>) -> Self {
        self.executor.folders = Arc::new(folders);
        self
    }

    /// Starts a Run, or resumes the stored one of its name, and gives it with whole outputs once it has ended, waits
    /// for a person, or has been drained and is Pending again.
    pub async fn run(&self, mut run: Run, progress: &(dyn Fn(&RunStatus) + Sync)) -> Result<Run, Error> {
        let now = Time::now();
        run.metadata.namespace.get_or_insert_with(|| "default".into());
        let admission =
            admit(&*self.catalog, &self.executor.plans, &run).await.map_err(|why| Error::Refused(why.to_string()))?;
        run.metadata.uid = Some(uuid::Uuid::new_v4().to_string());
        run.metadata.creation_timestamp = Some(now.0.into());
        let deadline = admission.timeout.map(|timeout| now + timeout.0);
        let status = run.status.insert(RunStatus { started_at: Some(now), deadline, ..RunStatus::default() });
        status.enter(RunPhase::Running, "", "", None, now);

        let Claim { run: stored, fresh } = self.sql.claim(&run).await?;
        let given = |run: &Run| {
            (run.spec.input_or_default(), run.spec.state.clone(), run.spec.flow_ref.clone(), run.spec.retry_of.clone())
        };
        if !fresh && (given(&stored) != given(&run) || stored.spec.files != run.spec.files) {
            let name = run.name_any();
            return Err(Error::Refused(format!(
                "the store already has a Run `{name}` with another Flow or input; choose another name"
            )));
        }
        self.continue_with(stored, progress).await
    }

    async fn continue_with(&self, mut run: Run, progress: &(dyn Fn(&RunStatus) + Sync)) -> Result<Run, Error> {
        let log = journal_of(&run);
        let status = run.status.get_or_insert_default();
        if status.phase.is_final() {
            if status.truncated || status.omitted > 0 || status.nodes.iter().any(|node| node.truncated) {
                fill(status, &self.sql.read(&log).await?).map_err(Abort::Unavailable)?;
            }
            return Ok(run);
        }
        status.enter(RunPhase::Running, "", "", None, Time::now());
        let signals = Signals::new(self.drain.clone());
        self.active.lock().insert(log.id.clone(), signals.clone());
        let executed = self.executor.execute(&run, &Laptop { local: self, run: &run, progress }, &signals).await;
        self.active.lock().remove(&log.id);
        run.status = Some(executed?.whole());
        Ok(run)
    }

    /// Lets effects in flight finish and starts no more, so that every Run can be resumed later at no cost.
    pub fn drain(&self) {
        self.drain.cancel();
    }

    /// Cancels a stored Run, whichever process runs it if any does, and gives it as it ended.
    pub async fn cancel(&self, name: &str) -> Result<Run, Error> {
        self.sql.request_cancel(name).await?;
        let stored =
            async || self.sql.get_run(name).await?.ok_or_else(|| Error::Refused(format!("there is no Run `{name}`")));
        let mut run = stored().await?;
        // A Run whose process was killed still says that it is Running, so one that does not end soon is taken over.
        for _ in 0..5 {
            if run.phase() == RunPhase::Running {
                tokio::time::sleep(POLL).await;
                run = stored().await?;
            }
        }
        self.continue_with(self.sql.claim(&run).await?.run, &|_| {}).await
    }
}

async fn relay_cancels(sql: Sql, active: Weak<Active>) {
    loop {
        tokio::time::sleep(POLL).await;
        let Some(active) = active.upgrade() else { return };
        let uids: Vec<_> = active.lock().keys().cloned().collect();
        // If the store cannot be reached, the Runs' own writes will say so.
        for uid in sql.cancel_requested(&uids).await.unwrap_or_default() {
            active.lock().get(&uid).into_iter().for_each(|signals| signals.cancel(Signals::CANCELLED));
        }
    }
}

struct Laptop<'a> {
    local: &'a Local,
    run: &'a Run,
    progress: &'a (dyn Fn(&RunStatus) + Sync),
}

#[async_trait]
impl Platform for Laptop<'_> {
    fn catalog(&self) -> Arc<dyn Catalog> {
        self.local.catalog.clone()
    }

    async fn store(&self, _: &Storage) -> Result<Arc<dyn Store>, store::Error> {
        Ok(Arc::new(self.local.sql.clone()))
    }

    fn inbox(&self) -> &dyn Inbox {
        &self.local.sql
    }

    async fn publish(&self, status: &RunStatus) -> Result<(), Abort> {
        (self.progress)(status);
        let run =
            Run { metadata: self.run.metadata.clone(), spec: self.run.spec.clone(), status: Some(status.clone()) };
        Ok(self.local.sql.save_status(&run).await.map(drop)?)
    }
}

#[async_trait]
impl Inbox for Sql {
    async fn create(&self, approval: Approval) -> Result<Approval, Fault> {
        patiently(|| self.create_approval(approval.clone())).await
    }

    async fn get(&self, name: &str) -> Result<Option<Approval>, Fault> {
        patiently(|| self.get_approval(name)).await
    }

    async fn stirred(&self, name: &str) {
        let pending = |approval: Approval| approval.phase() == ApprovalPhase::Pending;
        tokio::time::sleep(POLL).await;
        while self.get_approval(name).await.is_ok_and(|found| found.is_some_and(pending)) {
            tokio::time::sleep(POLL).await;
        }
    }

    async fn close(&self, name: &str, phase: ApprovalPhase) -> Result<Option<Approval>, Fault> {
        let Some(approval) = Inbox::get(self, name).await? else { return Ok(None) };
        patiently(|| self.settle_approval(approval.clone(), phase)).await
    }
}

/// The manifests' objects, and the store's Runs.
struct WithRuns {
    objects: Arc<dyn Catalog>,
    sql: Sql,
}

#[async_trait]
impl Catalog for WithRuns {
    async fn get(&self, object: &ObjectRef) -> Result<Option<Arc<Object>>, CatalogError> {
        if object.kind != Kind::Run {
            return self.objects.get(object).await;
        }
        let run = self.sql.get_run(&object.name).await.map_err(|error| CatalogError(error.to_string()))?;
        Ok(run.and_then(|run| serde_json::to_value(run).ok()).map(|run| Arc::new(Object(run))))
    }

    async fn secret(&self, key: &SecretKeyRef) -> Result<Option<String>, CatalogError> {
        self.objects.secret(key).await
    }
}
