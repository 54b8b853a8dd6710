//! Admits Runs and checks objects, from live reads, and writes what a check finds as the object's `Ready` condition.

use std::collections::{BTreeMap, HashMap};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use async_trait::async_trait;
use futures::{FutureExt, StreamExt, future, stream};
use kube::Resource;
use kube::api::ObjectMeta;
use parking_lot::Mutex;
use serde::Deserialize;
use tokio::sync::OnceCell;

use super::Context;
use super::scheduler::{Admitted, Candidate, Cause, Lookup, Obstacle, Refusal, RunId, Stamp};
use crate::api::{
    ClusterFlow, Connection, DEFAULT, Duration, Flow, Health, Kind, Model, ObjectRef, Readiness, Run, RunPhase, Skill,
    Time, set_conditions,
};
use crate::clients::kubernetes::{ApiCatalog, explain, is_stale, put_status, timed};
use crate::clients::{Catalog, CatalogError, Object};
use crate::executor::{Admission, Unresolved, admit, check_flow, check_object};

/// The most lookups of one batch that are under way at once.
const WIDTH: usize = 16;

type Found = Result<Option<Arc<Object>>, CatalogError>;

/// Lookups in one namespace that share their reads: each object is read once, when it is first asked for.
pub struct Batch<'a> {
    context: &'a Context,
    namespace: &'a str,
    source: ApiCatalog,
    reads: Mutex<HashMap<ObjectRef, Arc<OnceCell<Found>>>>,
}

/// One lookup's view of a batch, which notes what it reads.
struct Reader<'a> {
    batch: &'a Batch<'a>,
    read: Mutex<BTreeMap<ObjectRef, Stamp>>,
}

#[async_trait]
impl Catalog for Reader<'_> {
    async fn get(&self, name: &ObjectRef) -> Found {
        let found = self.batch.get(name).await?;
        self.read.lock().insert(name.clone(), stamp(name.kind, found.as_deref()));
        Ok(found)
    }
}

impl Reader<'_> {
    /// Runs a lookup. A panic in it is the fault of one object, and must not end the controller for all the others.
    async fn look_up<T>(&self, lookup: impl Future<Output = Result<T, Unresolved>>) -> Lookup<T> {
        let crashed = |_| Unresolved::Broken(Vec::new(), "checking it failed: see the controller's log".into());
        let verdict = AssertUnwindSafe(lookup).catch_unwind().await.map_err(crashed).flatten();
        let blocked = |reason, health, objects, message| {
            Refusal::Blocked(Obstacle { cause: Cause::new(reason, message), objects, health })
        };
        let verdict = verdict.map_err(|unresolved| match unresolved {
            Unresolved::Missing(objects, why)
                if !self.batch.context.is_cluster_wide() && objects.iter().any(|it| it.kind == Kind::ClusterFlow) =>
            {
                let why = format!("{why}, but a Weir that serves only some namespaces sees no ClusterFlows");
                blocked("ObjectMissing", Health::Stalled, objects, why)
            }
            Unresolved::Missing(objects, why) => blocked("ObjectMissing", Health::Reconciling, objects, why),
            Unresolved::Broken(objects, why) => blocked("ObjectInvalid", Health::Stalled, objects, why),
            Unresolved::Invalid(why) => Refusal::Invalid(why),
            Unresolved::Unavailable(why) => Refusal::Unavailable(why),
        });
        Lookup { verdict, read: std::mem::take(&mut *self.read.lock()).into_iter().collect() }
    }
}

fn stamp(kind: Kind, object: Option<&Object>) -> Stamp {
    let Some(object) = object else { return Stamp::default() };
    let (meta, phase) = (&object.0["metadata"], &object.0["status"]["phase"]);
    let uid = meta["uid"].as_str().unwrap_or_default();
    match kind {
        Kind::Secret | Kind::ConfigMap => Stamp::of_secret(object.version()),
        Kind::Run => Stamp::of_run(uid, RunPhase::deserialize(phase).is_ok_and(RunPhase::is_final)),
        _ => Stamp::of_spec(uid, meta["generation"].as_i64()),
    }
}

fn unavailable(error: CatalogError) -> Unresolved {
    Unresolved::Unavailable(error.0)
}

impl<'a> Batch<'a> {
    pub fn new(context: &'a Context, namespace: &'a str) -> Self {
        Self { context, namespace, source: ApiCatalog::new(context.client.clone(), namespace), reads: Mutex::default() }
    }

    async fn get(&self, name: &ObjectRef) -> Found {
        if name.kind == Kind::ClusterFlow && !self.context.is_cluster_wide() {
            return Ok(None);
        }
        let read = self.reads.lock().entry(name.clone()).or_default().clone();
        read.get_or_init(|| self.source.get(name)).await.clone()
    }

    fn reader(&self) -> Reader<'_> {
        Reader { batch: self, read: Mutex::default() }
    }

    /// How an object now stands, if it can be read.
    pub async fn stamp(&self, name: &ObjectRef) -> Option<Stamp> {
        Some(stamp(name.kind, self.get(name).await.ok()?.as_deref()))
    }

    /// Admits Runs. Reading what is `likely` at once spares them the round trips from Flow to Connection to Secret.
    pub async fn admit(&self, runs: Vec<Candidate>, likely: Vec<ObjectRef>) -> Vec<Admitted> {
        let prefetch =
            stream::iter(likely).for_each_concurrent(WIDTH, |name| async move { drop(self.get(&name).await) });
        let admissions = stream::iter(runs).map(|candidate| self.admit_one(candidate)).buffered(WIDTH).collect();
        future::join(admissions.boxed(), prefetch.boxed()).await.0
    }

    async fn admit_one(&self, candidate: Candidate) -> Admitted {
        let (reader, mut timeout) = (self.reader(), None);
        let lookup = reader.look_up(async {
            let run = self.run(&candidate).await?;
            let admission = admit(&reader, &self.context.plans, &run).await;
            timeout = self.timeout(&run, admission.as_ref().ok()).await;
            let admission = admission?;
            // Read so that a pool that was applied together with the Run is not taken for a missing or older one.
            reader.get(&ObjectRef::new(Kind::ExecutorPool, &admission.pool)).await.map_err(unavailable)?;
            Ok(admission)
        });
        let lookup = lookup.await;
        Admitted { run: candidate.run, timeout, lookup }
    }

    async fn run(&self, Candidate { run: RunId { name, uid, .. }, raw }: &Candidate) -> Result<Run, Unresolved> {
        let raw = match raw {
            Some(raw) => raw.clone(),
            None => {
                let found = timed(self.context.api::<Run>(self.namespace).get(name)).await;
                Arc::new(found.map_err(|error| Unresolved::Unavailable(explain(&error)))?)
            }
        };
        if raw.metadata.uid.as_ref() != Some(uid) {
            return Err(Unresolved::Unavailable("the Run has been deleted".into()));
        }
        Ok(Run { metadata: raw.metadata.clone(), spec: raw.spec().map_err(Unresolved::Invalid)?, status: None })
    }

    /// A Run's timeout, which counts while it waits for something that its Flow needs.
    async fn timeout(&self, run: &Run, admission: Option<&Admission>) -> Option<Duration> {
        if let Some(admission) = admission {
            return admission.timeout;
        }
        let own = run.spec.timeout.or_else(|| run.spec.flow.as_ref()?.timeout);
        let Some(flow) = run.spec.flow_ref.as_ref().filter(|_| own.is_none()) else { return own };
        Duration::deserialize(&self.get(&flow.kind.named(&flow.name)).await.ok()??.0["spec"]["timeout"]).ok()
    }

    /// Checks objects, and brings the status of each into line. That of a pool is the scheduler's to write.
    pub async fn check(&self, objects: Vec<ObjectRef>) -> Vec<(ObjectRef, Lookup<()>)> {
        stream::iter(objects).map(|name| self.check_one(name)).buffered(WIDTH / 4).collect().await
    }

    async fn check_one(&self, name: ObjectRef) -> (ObjectRef, Lookup<()>) {
        let reader = self.reader();
        let mut lookup = reader.look_up(self.judge(&reader, &name)).await;
        let reported = match name.kind {
            Kind::Flow => self.report::<Flow>(&name, &lookup.verdict).await,
            Kind::Skill => self.report::<Skill>(&name, &lookup.verdict).await,
            Kind::ClusterFlow => self.report::<ClusterFlow>(&name, &lookup.verdict).await,
            Kind::Schedule | Kind::ClusterSchedule => Ok(()),
            Kind::Trigger => self.report::<crate::api::Trigger>(&name, &lookup.verdict).await,
            Kind::Model => self.report::<Model>(&name, &lookup.verdict).await,
            Kind::Connection => self.report::<Connection>(&name, &lookup.verdict).await,
            Kind::ExecutorPool | Kind::Secret | Kind::ConfigMap | Kind::Run | Kind::Approval => Ok(()),
        };
        if let Err(error) = reported {
            if !is_stale(&error) {
                self.context.metrics.failed("write status");
                tracing::warn!(
                    namespace = self.namespace,
                    error = explain(&error),
                    "cannot write the status of {name}"
                );
            }
            lookup.verdict = Err(Refusal::Unavailable(explain(&error)));
        }
        (name, lookup)
    }

    async fn judge(&self, reader: &Reader<'_>, name: &ObjectRef) -> Result<(), Unresolved> {
        match (name.kind, reader.get(name).await.map_err(unavailable)?) {
            (Kind::Flow | Kind::ClusterFlow, Some(flow)) => {
                let spec = flow.spec().map_err(|why| Unresolved::Broken(vec![name.clone()], why))?;
                match check_flow(reader, &self.context.plans, name, &spec).await {
                    // All else that a ClusterFlow needs is for each namespace to provide.
                    Err(Unresolved::Missing(mut objects, _)) if name.kind == Kind::ClusterFlow => {
                        objects.retain(|object| object.kind == Kind::ClusterFlow);
                        let names = objects.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
                        let why = format!("waiting for {names}");
                        if objects.is_empty() { Ok(()) } else { Err(Unresolved::Missing(objects, why)) }
                    }
                    verdict => verdict,
                }
            }
            (Kind::ExecutorPool, None) if name.name == DEFAULT => {
                let storage = self.context.settings.default_pool.storage();
                for connection in storage.store.iter().chain(&storage.artifacts) {
                    check_object(reader, &ObjectRef::new(Kind::Connection, connection)).await?;
                }
                Ok(())
            }
            _ => check_object(reader, name).await,
        }
    }

    async fn report<K: Resource<DynamicType = ()>>(
        &self,
        name: &ObjectRef,
        verdict: &Result<(), Refusal>,
    ) -> kube::Result<()> {
        let Ok(Some(object)) = self.get(name).await else { return Ok(()) };
        let valid = Cause::new("Valid", "");
        let (health, cause) = match verdict {
            Ok(()) => (Health::Ready, &valid),
            Err(Refusal::Blocked(obstacle)) => (obstacle.health, &obstacle.cause),
            Err(Refusal::Invalid(_) | Refusal::Unavailable(_)) => return Ok(()),
        };
        let meta = ObjectMeta::deserialize(&object.0["metadata"]).map_err(kube::Error::SerdeError)?;
        // With no URL, a Trigger's status is that of any other kind.
        let old = crate::api::TriggerStatus::deserialize(&object.0["status"]).unwrap_or_default();
        let base = self.context.settings.trigger_url.as_deref().filter(|_| name.kind == Kind::Trigger);
        let mut status = crate::api::TriggerStatus {
            url: base.map(|base| super::triggers::url(base, self.namespace, &name.name)),
            readiness: Readiness { observed_generation: meta.generation, ..old.readiness.clone() },
        };
        let said = (cause.reason, &*cause.message);
        set_conditions(&mut status.readiness.conditions, &health.aspects(), said, meta.generation, Time::now());
        if status != old {
            put_status::<K>(&self.context.client, &meta, &status).await?;
            if health == Health::Stalled {
                self.context.tell::<K>(&meta, cause, true).await;
            }
        }
        Ok(())
    }
}
