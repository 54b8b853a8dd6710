//! A Run's Approvals, through the API server.

use std::collections::HashSet;
use std::sync::OnceLock;
use std::time::Duration;

use async_trait::async_trait;
use futures::StreamExt;
use kube::api::PostParams;
use kube::core::DeserializeGuard;
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, ResourceExt};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use super::Pauses;
use super::children::persist;
use crate::api::{Approval, ApprovalPhase, Fault, Run, Time, names};
use crate::clients::kubernetes::{MANAGER, code, explain, is_stale, put_status};
use crate::executor::Inbox;

/// Most Runs park well within this time of asking, and so never need a watch.
const BEFORE_WATCHING: Duration = Duration::from_millis(200);

/// The Approvals of one bound Run.
pub struct Approvals {
    client: Client,
    namespace: String,
    run_uid: String,
    /// The names of those that one watch, shared by all of them, has shown to be settled or gone.
    settled: OnceLock<(watch::Receiver<HashSet<String>>, AbortOnDropHandle<()>)>,
}

impl Approvals {
    pub fn of(run: &Run, client: Client) -> Self {
        let (namespace, run_uid) = (run.namespace().unwrap_or_default(), run.uid().unwrap_or_default());
        Self { client, namespace, run_uid, settled: OnceLock::new() }
    }

    fn api(&self) -> Api<Approval> {
        Api::namespaced(self.client.clone(), &self.namespace)
    }

    fn watch(&self) -> (watch::Receiver<HashSet<String>>, AbortOnDropHandle<()>) {
        let api = Api::<DeserializeGuard<Approval>>::namespaced(self.client.clone(), &self.namespace);
        let config = watcher::Config::default().labels(&format!("{}={}", names::RUN_LABEL, self.run_uid));
        let (settled, seen) = watch::channel(HashSet::new());
        let follow = watcher(api, config).backoff(Pauses::default()).for_each(move |event| {
            let pending = |found: &Approval| found.phase() == ApprovalPhase::Pending;
            let over = match event {
                Ok(watcher::Event::Delete(gone)) => Some(gone),
                Ok(watcher::Event::Apply(found) | watcher::Event::InitApply(found)) => {
                    Some(found).filter(|found| !found.0.as_ref().is_ok_and(pending))
                }
                _ => None,
            };
            settled.send_if_modified(|names| over.is_some_and(|over| names.insert(over.name_any())));
            std::future::ready(())
        });
        (seen, AbortOnDropHandle::new(tokio::spawn(follow)))
    }
}

fn cannot(verb: &str, name: &str, error: &kube::Error) -> Fault {
    Fault::failed(format!("cannot {verb} Approval `{name}`: {}", explain(error)))
}

#[async_trait]
impl Inbox for Approvals {
    async fn create(&self, approval: Approval) -> Result<Approval, Fault> {
        let (api, params) = (self.api(), PostParams { field_manager: Some(MANAGER.into()), ..Default::default() });
        match persist(|| api.create(&params, &approval)).await {
            Err(error) if code(&error) == Some(409) => Ok(self.get(&approval.name_any()).await?.unwrap_or(approval)),
            created => created.map_err(|error| cannot("create", &approval.name_any(), &error)),
        }
    }

    async fn get(&self, name: &str) -> Result<Option<Approval>, Fault> {
        let api = self.api();
        persist(|| api.get_opt(name)).await.map_err(|error| cannot("read", name, &error))
    }

    async fn stirred(&self, name: &str) {
        tokio::time::sleep(BEFORE_WATCHING).await;
        let mut settled = self.settled.get_or_init(|| self.watch()).0.clone();
        // The watch lasts as long as `self`, so its sender cannot be gone.
        let _ = settled.wait_for(|names| names.contains(name)).await;
    }

    async fn close(&self, name: &str, phase: ApprovalPhase) -> Result<Option<Approval>, Fault> {
        loop {
            let mut approval = match self.get(name).await? {
                Some(approval) if approval.phase() == ApprovalPhase::Pending => approval,
                settled => return Ok(settled),
            };
            let status = approval.next_status(phase, Time::now());
            match persist(|| put_status::<Approval>(&self.client, &approval.metadata, &status)).await {
                Ok(_) => {
                    approval.status = Some(status);
                    return Ok(Some(approval));
                }
                Err(error) if is_stale(&error) => {}
                Err(error) => return Err(cannot("close", name, &error)),
            }
        }
    }
}
