//! One Run's stay in this pod.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use kube::ResourceExt;
use kube::api::ObjectMeta;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::inbox::Approvals;
use super::{Pauses, Pod, passes};
use crate::api::{Run, RunPhase, RunStatus, Storage, Time};
use crate::clients::Catalog;
use crate::clients::events::News;
use crate::clients::kubernetes::{explain, is_stale, put_status, timed};
use crate::executor::{Abort, Children, Inbox, Platform, Signals};
use crate::store::{self, Store};

/// How long a Run that cannot go on stays parked before it tries again.
const RESPITE: Duration = Duration::from_secs(10);

/// A Run at one epoch.
pub struct Binding {
    pod: Arc<Pod>,
    epoch: u64,
    catalog: Arc<dyn Catalog>,
    signals: Signals,
    approvals: Approvals,
    /// The Run as the API server last had it, with no spec.
    stored: Mutex<(ObjectMeta, RunStatus)>,
    revoked: CancellationToken,
    /// Whether the status that ends this binding is being written. That write itself revokes it.
    closing: AtomicBool,
}

fn outline(run: &Run) -> (ObjectMeta, RunStatus) {
    (
        ObjectMeta { managed_fields: None, annotations: None, ..run.metadata.clone() },
        run.status.clone().unwrap_or_default(),
    )
}

impl Binding {
    pub fn new(pod: Arc<Pod>, run: &Run) -> Self {
        let (meta, status) = outline(run);
        // The versions in status were read just before the first bind, and say nothing of a later one.
        let catalog = pod.cache.catalog(if status.epoch == 1 { &status.uses } else { &[] });
        let (epoch, signals) = (status.epoch, Signals::new(pod.drain.clone()));
        let (revoked, closing) = Default::default();
        let approvals = Approvals::of(run, pod.client.clone());
        Self { pod, epoch, catalog, signals, approvals, stored: Mutex::new((meta, status)), revoked, closing }
    }

    /// Takes in a newer version of the Run, and says whether it is still this binding's.
    pub fn observe(&self, run: &Run) -> bool {
        let ours = |status: &RunStatus| status.epoch == self.epoch && status.phase == RunPhase::Running;
        let ours = run.status.as_ref().is_some_and(ours) && run.metadata.uid == self.stored.lock().0.uid;
        if ours {
            self.signals.observe(run);
        }
        ours
    }

    /// Stops the Run at once: it has been deleted, or bound elsewhere.
    pub fn revoke(&self) {
        if !self.closing.load(Ordering::Relaxed) {
            self.revoked.cancel();
        }
    }

    pub async fn execute(self: Arc<Self>, mut run: Run) {
        let pod = &self.pod;
        run.metadata.managed_fields = None;
        pod.executor.metrics.iter().for_each(|metrics| _ = metrics.running.inc());
        let executed = self.revoked.run_until_cancelled(pod.executor.execute(&run, &*self, &self.signals)).await;
        pod.executor.metrics.iter().for_each(|metrics| _ = metrics.running.dec());
        match executed.unwrap_or(Err(Abort::Lost)) {
            Ok(executed) if executed.status.phase.is_final() => {
                let RunStatus { phase, reason, message, .. } = &executed.status;
                if *phase != RunPhase::Succeeded {
                    let news = News {
                        reporter: ("executor", &pod.args.name),
                        reason,
                        message,
                        warning: *phase == RunPhase::Failed,
                    };
                    news.record::<Run>(&pod.client, &run.metadata).await;
                }
                run.status = Some(executed.status);
                pod.archive(&run, &*self.catalog).await;
            }
            Ok(_) => {}
            Err(abort) => {
                tracing::warn!(run = run.name_any(), cause = %abort, "letting go of a Run");
                // If the Run is really someone else's, this write is refused.
                let (meta, mut status) = self.stored.lock().clone();
                status.park("Unavailable", &abort.to_string(), Some(Time::now() + RESPITE), meta.generation);
                let _ = self.revoked.run_until_cancelled(self.publish(&status)).await;
            }
        }
        if pod.args.once {
            pod.drain.cancel();
        }
    }

    async fn refresh(&self, name: &str) -> kube::Result<bool> {
        let run = timed(self.pod.runs().get_opt(name)).await?.filter(|run| self.observe(run));
        Ok(run.map(|run| *self.stored.lock() = outline(&run)).is_some())
    }
}

#[async_trait]
impl Platform for Binding {
    fn catalog(&self) -> Arc<dyn Catalog> {
        self.catalog.clone()
    }

    async fn store(&self, storage: &Storage) -> Result<Arc<dyn Store>, store::Error> {
        self.pod.sweeper.include(storage);
        Ok(self.pod.stores.open(storage, &*self.catalog).await?.store)
    }

    async fn publish(&self, status: &RunStatus) -> Result<(), Abort> {
        let (mut status, mut pauses) = (status.clone(), Pauses::default());
        self.closing.store(status.phase != RunPhase::Running, Ordering::Relaxed);
        loop {
            let meta = {
                let (meta, stored) = &*self.stored.lock();
                status.cancel_requested.clone_from(&stored.cancel_requested);
                status.observed_generation = meta.generation;
                status.conditions.iter_mut().for_each(|condition| condition.observed_generation = meta.generation);
                meta.clone()
            };
            let error = match put_status::<Run>(&self.pod.client, &meta, &status).await {
                Ok(version) => {
                    *self.stored.lock() = (ObjectMeta { resource_version: Some(version), ..meta }, status);
                    return Ok(());
                }
                Err(error) if is_stale(&error) => match self.refresh(meta.name.as_deref().unwrap_or_default()).await {
                    Ok(true) => continue,
                    Ok(false) => return Err(Abort::Lost),
                    Err(error) => error,
                },
                Err(error) => error,
            };
            tracing::warn!(error = explain(&error), "cannot write status");
            if !passes(&error) {
                // The spec and the status together can be too large for etcd. The journal has all that is left out.
                status.truncated |= status.output.take().is_some();
                status.omitted += (status.nodes.drain(..).count() + status.edges.drain(..).count()) as u32;
            }
            pauses.wait().await;
        }
    }

    fn inbox(&self) -> &dyn Inbox {
        &self.approvals
    }

    fn children(&self) -> Option<&dyn Children> {
        Some(&*self.pod)
    }

    fn wakes(&self) -> bool {
        true
    }
}
