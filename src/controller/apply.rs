//! Carries out the scheduler's commands. Each is tried once; what to do about a failure is the scheduler's decision.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{Pod, ServiceAccount};
use k8s_openapi::api::rbac::v1::{Role, RoleBinding};
use kube::api::{DeleteParams, ObjectMeta, Patch, PatchParams, PostParams, Preconditions};
use kube::core::Request;
use kube::{Api, Error, ResourceExt};
use serde_json::{Value, json};
use tokio::sync::{Semaphore, SemaphorePermit};

use super::Context;
use super::lookup::Batch;
use super::manifests::{self, ACCOUNT};
use super::scheduler::{Cause, Command, Edit, Grant, Input, RunId, Sample, Write};
use super::watch::Namespaced;
use crate::api::{Approval, ApprovalPhase, ExecutorPool, Kind, Run, RunPhase, RunStatus, Time};
use crate::clients::kubernetes::{MANAGER, explain, is_stale, put_status, timed};
use crate::store::delete_journals;

/// How long the API server's authorizer gets to learn of a changed Role before a Run is bound that relies on it.
const AUTHORIZER_LAG: Duration = Duration::from_millis(50);

/// Bounds the requests under way, apart for each kind of work, so that a flood of one cannot hold up another.
pub struct Lanes {
    binds: Semaphore,
    /// All else that a Run waits for.
    prompt: Semaphore,
    background: Semaphore,
}

impl Default for Lanes {
    fn default() -> Self {
        Self { binds: Semaphore::new(16), prompt: Semaphore::new(16), background: Semaphore::new(8) }
    }
}

impl Lanes {
    /// Waits until it is the command's turn, which lasts until the permit is dropped.
    pub async fn wait(&self, command: &Command) -> Option<SemaphorePermit<'_>> {
        let lane = match command {
            Command::Record(_) => return None,
            Command::Write(write) => match write.edit {
                Edit::Bind { .. } => &self.binds,
                Edit::Hold { .. } => &self.prompt,
                _ => &self.background,
            },
            Command::Admit { .. } | Command::Grant(_) | Command::CreatePod { .. } | Command::Probe(_) => &self.prompt,
            Command::Check(objects) if objects.iter().all(|object| object.kind == Kind::ExecutorPool) => &self.prompt,
            _ => &self.background,
        };
        lane.acquire().await.ok()
    }
}

/// Acts in one namespace.
pub struct Applier {
    pub context: Arc<Context>,
    pub namespace: String,
}

impl Applier {
    /// Does what the command says, and gives what the scheduler has to know that no watch will show it.
    pub async fn apply(&self, command: Command) -> Option<Input> {
        let (context, namespace) = (&*self.context, &*self.namespace);
        let batch = || Batch::new(context, namespace);
        match command {
            Command::Admit { runs, likely } => Some(Input::Admitted(batch().admit(runs, likely).await)),
            Command::Check(objects) => Some(Input::Checked(batch().check(objects).await)),
            Command::Poll(secret) => batch().stamp(&secret).await.map(|stamp| Input::Polled(secret, stamp)),
            Command::Probe(pod) => {
                let lease = timed(context.api::<Lease>(namespace).get(&pod)).await;
                Some(Input::Probed(pod, lease.ok().and_then(|lease| lease.resource_version())))
            }
            Command::Write(write) => {
                let failed = self.failed("write status", &write.run.name, self.write(&write).await);
                failed.then_some(Input::Failed(write.run))
            }
            Command::Cancel(run) => {
                self.failed("cancel", &run.name, self.cancel(&run).await).then_some(Input::Failed(run))
            }
            Command::Delete { runs, journals } => Some(Input::Deleted { failed: self.expire(runs, &journals).await }),
            Command::Grant(secrets) => Some(self.granted(self.grant(secrets).await.map(Some))),
            Command::Revoke => Some(self.granted(self.revoke().await.map(|()| None))),
            Command::CreatePod { pool, pod } => {
                let params = PostParams { field_manager: Some(MANAGER.into()), ..Default::default() };
                let created = timed(Api::namespaced(context.client.clone(), namespace).create(&params, &*pod)).await;
                let result = created.as_ref().map(drop).map_err(explain);
                if !self.failed("create pod", &pod.name_any(), created) {
                    tracing::info!(namespace, pool, pod = pod.name_any(), "started an executor");
                }
                Some(Input::Created { pool, pod: pod.name_any(), result })
            }
            Command::DeletePod { name, uid, grace } => {
                if !self.failed("delete pod", &name, self.delete::<Pod>(&name, Some(&uid), grace).await) {
                    tracing::info!(namespace, pod = name, "deleted an executor");
                }
                None
            }
            Command::ReportPool { meta, status, warning } => {
                let written = put_status::<ExecutorPool>(&context.client, &meta, &status).await;
                if let (Ok(_), Some(warning)) = (&written, warning) {
                    context.tell::<ExecutorPool>(&meta, &warning, true).await;
                }
                self.failed("write status", meta.name.as_deref()?, written);
                None
            }
            Command::ReportApproval { name, undecided } => {
                let failed = self.failed("write an Approval's status", &name, self.report(&name, undecided).await);
                failed.then_some(Input::Unreported(name))
            }
            Command::Record(Sample::Ended(phase)) => {
                context.metrics.ended(phase);
                None
            }
            Command::Record(Sample::Lost { pod, loss }) => {
                context.metrics.lost(loss.cause.reason);
                tracing::warn!(namespace, pod, last_words = loss.last_words, "the executor {}", loss.cause.message);
                None
            }
        }
    }

    /// Whether a request failed. Finding the object changed or gone is no failure: a watch will show what it has become.
    fn failed<T>(&self, action: &str, name: &str, result: kube::Result<T>) -> bool {
        let Some(error) = result.err().filter(|error| !is_stale(error)) else { return false };
        let (namespace, error) = (&self.namespace, explain(&error));
        if !error.contains("because it is being terminated") {
            self.context.metrics.failed(action);
            tracing::warn!(namespace, name, error, "cannot {action}");
        }
        true
    }

    async fn write(&self, write: &Write) -> kube::Result<()> {
        let (context, RunId { name, uid, version, .. }) = (&self.context, write.run.clone());
        let mut status = match &write.status {
            Some(status) => RunStatus::clone(status),
            None => match self.whole_status(write).await? {
                Some(status) => status,
                None => return Ok(()),
            },
        };
        let now = Time::now();
        write.apply(&mut status, now);
        let (name, uid, namespace) = (Some(name), Some(uid), Some(self.namespace.clone()));
        let meta = ObjectMeta { name, namespace, uid, resource_version: Some(version), ..Default::default() };
        if put_status::<Run>(&context.client, &meta, &status).await? == write.run.version {
            // No watch would ever show this write.
            return Err(Error::Service("the API server dropped the change; are the CRDs up to date?".into()));
        }
        if let Edit::Bind { start, pod, .. } = &write.edit {
            context.metrics.bound(start.as_ref().map(|_| now.since(write.queued_at)));
            tracing::debug!(namespace = self.namespace, run = write.run.name, pod, epoch = status.epoch, "bound");
        }
        if let Some((cause, warning)) = write.news() {
            context.tell::<Run>(&meta, cause, warning).await;
        }
        Ok(())
    }

    /// The status that a write is to change, or `None` if the Run is no longer at the version that was judged.
    async fn whole_status(&self, write: &Write) -> kube::Result<Option<RunStatus>> {
        let run = timed(self.context.api::<Run>(&self.namespace).get(&write.run.name)).await?;
        if run.metadata.resource_version.as_ref() != Some(&write.run.version) {
            return Ok(None);
        }
        let why = match run.status() {
            Ok(status) => return Ok(Some(status)),
            Err(why) if write.edit == Edit::Acknowledge => return Err(Error::Service(why.into())),
            Err(why) => why,
        };
        // No executor could read it either, so the Run would be bound and never run.
        let (mut failed, cause) = (RunStatus::default(), Cause::new("UnreadableStatus", why));
        failed.enter(RunPhase::Failed, cause.reason, &cause.message, write.run.generation, Time::now());
        put_status::<Run>(&self.context.client, &run.metadata, &failed).await?;
        self.context.tell::<Run>(&run.metadata, &cause, true).await;
        Ok(None)
    }

    async fn report(&self, name: &str, undecided: ApprovalPhase) -> kube::Result<()> {
        let client = &self.context.client;
        // Whole, because its `managedFields` say when it was decided.
        let approval = timed(Api::<Approval>::namespaced(client.clone(), &self.namespace).get(name)).await?;
        let status = approval.next_status(undecided, Time::now());
        put_status::<Approval>(client, &approval.metadata, &status).await.map(drop)
    }

    async fn cancel(&self, run: &RunId) -> kube::Result<()> {
        let patch = json!({"metadata": {"uid": run.uid, "resourceVersion": run.version}, "spec": {"cancel": true}});
        let params = PatchParams { field_manager: Some(MANAGER.into()), ..Default::default() };
        timed(self.context.api::<Run>(&self.namespace).patch(&run.name, &params, &Patch::Merge(patch))).await.map(drop)
    }

    /// Deletes Runs, and gives those that it could not.
    ///
    /// Their Journals go first: once a Run is gone, the garbage collector queues each of its Journals, and it works
    /// through only a few a second.
    async fn expire(&self, runs: Vec<RunId>, journals: &[String]) -> Vec<RunId> {
        let uids: Vec<_> = journals.iter().map(String::as_str).collect();
        if self.failed("delete Journals", "", delete_journals(&self.context.client, &self.namespace, &uids).await) {
            return runs;
        }
        let delete = |run: RunId| async move {
            self.failed("delete Run", &run.name, self.delete::<Run>(&run.name, Some(&run.uid), None).await)
                .then_some(run)
        };
        let results: Vec<_> = stream::iter(runs).map(delete).buffer_unordered(8).collect().await;
        results.into_iter().flatten().collect()
    }

    async fn delete<K: Namespaced>(&self, name: &str, uid: Option<&str>, grace: Option<u32>) -> kube::Result<()> {
        let preconditions = Some(Preconditions { uid: uid.map(Into::into), resource_version: None });
        let params = DeleteParams { preconditions, grace_period_seconds: grace, ..Default::default() };
        let request = Request::new(K::url_path(&(), Some(&self.namespace))).delete(name, &params);
        match timed(self.context.client.request_text(request.map_err(Error::BuildRequest)?)).await {
            Err(error) if !is_stale(&error) => Err(error),
            _ => Ok(()),
        }
    }

    async fn grant(&self, secrets: BTreeSet<String>) -> kube::Result<Grant> {
        let account = self.put::<ServiceAccount>(manifests::account()).await?;
        let account_uid = account.uid.unwrap_or_default();
        let role = self.put::<Role>(manifests::role(&account_uid, &secrets)).await?;
        let binding = self.put::<RoleBinding>(manifests::binding(&account_uid, &self.namespace)).await?;
        // A new ServiceAccount has no pods yet, and one takes far longer than this to start.
        let age = account.creation_timestamp.map(|created| Time::now().since(Time(created.0)));
        if age.is_none_or(|age| age > Duration::from_secs(1)) {
            tokio::time::sleep(AUTHORIZER_LAG).await;
        }
        let versions = [account.resource_version, role.resource_version, binding.resource_version];
        Ok(Grant { account_uid, secrets, versions })
    }

    async fn put<K: Namespaced>(&self, object: Value) -> kube::Result<ObjectMeta> {
        let (api, params) = (self.context.api::<K>(&self.namespace), PatchParams::apply(MANAGER).force());
        Ok(timed(api.patch(ACCOUNT, &params, &Patch::Apply(object))).await?.metadata)
    }

    async fn revoke(&self) -> kube::Result<()> {
        self.delete::<RoleBinding>(ACCOUNT, None, None).await?;
        self.delete::<Role>(ACCOUNT, None, None).await?;
        self.delete::<ServiceAccount>(ACCOUNT, None, None).await
    }

    fn granted(&self, result: kube::Result<Option<Grant>>) -> Input {
        Input::Granted(result.map_err(|error| {
            let message = format!("the executors' ServiceAccount and Role cannot be written: {}", explain(&error));
            self.failed::<()>("grant access", ACCOUNT, Err(error));
            Cause::new("AccessRefused", message)
        }))
    }
}
