//! One pass over one schedule: read, plan, act, and write its status once.
//!
//! Everything is read from the API server, the schedule first. A cached status could still list a slot whose Run has
//! since been released and deleted.

use std::collections::BTreeSet;
use std::time::Duration;

use k8s_openapi::api::core::v1::Namespace;
use kube::api::{ListParams, ObjectMeta, Patch, PatchParams, PostParams};
use kube::core::SelectorExt;
use kube::{Api, Error, Resource, ResourceExt};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::plan::{Facts, Fired, PENDING, follow_edits, releasable, run_name, settle};
use crate::api::{
    self, API_VERSION, Calendar, Health, Run, RunPhase, ScheduleSpec, ScheduleStatus, Spread, Time, names,
    set_conditions,
};
use crate::clients::kubernetes::{MANAGER, code, explain, is_stale, put_status, timed};
use crate::controller::scheduler::Cause;
use crate::controller::time::Clock;
use crate::controller::watch::{Key, Raw};
use crate::controller::{Context, manifests};
use crate::graph;

/// The finalizer on a Run whose slot is still pending.
const HOLD: &str = "weir.dev/unrecorded-slot";
const STARTS_PER_SECOND: u32 = 5;
/// How many seconds' worth of Runs one pass creates, so that an edit is soon noticed.
const BURST: u32 = 5;
/// The pause before a Run that was refused is offered again.
const AGAIN: Duration = Duration::from_secs(5);

/// A spec with no mistake.
pub struct Valid {
    spec: ScheduleSpec,
    calendar: Calendar,
    spread: Option<Spread>,
}

/// Checks a Schedule, or with `spreads` a ClusterSchedule, for the webhook and for `Ready` alike.
pub fn check<K>(object: &Raw<K>, spreads: bool) -> Result<Valid, String> {
    let spec: ScheduleSpec = object.spec()?;
    let spread = spreads.then(|| object.spec::<Spread>()).transpose()?;
    let mut problems = spec.problems();
    problems.extend(spread.as_ref().and_then(|spread| spread.selector().err()));
    problems.extend(spec.run.flow.as_ref().and_then(|flow| graph::compile(flow).result().err()));
    match spec.calendar() {
        Ok(calendar) if problems.is_empty() => Ok(Valid { spec, calendar, spread }),
        _ => Err(problems.join("\n")),
    }
}

/// What matters of a Run, if it is one of a slot.
pub fn fired(run: &Raw<Run>) -> Option<Fired> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Spec {
        scheduled_at: Time,
        #[serde(default)]
        cancel: bool,
        ttl: Option<String>,
    }
    #[derive(Deserialize)]
    struct Status {
        phase: RunPhase,
    }
    let spec: Spec = run.spec().ok()?;
    let expired = spec.ttl.is_some_and(|ttl| ttl.parse() == Ok(api::Duration::default()));
    Some(Fired {
        namespace: run.namespace()?,
        name: run.name_any(),
        uid: run.uid()?,
        slot: spec.scheduled_at,
        phase: run.status().map_or(RunPhase::Pending, |status: Status| status.phase),
        hold: run.finalizers().iter().position(|finalizer| finalizer == HOLD),
        cancelled: spec.cancel,
        leaving: expired || run.metadata.deletion_timestamp.is_some(),
    })
}

/// A pass over the schedule with that UID.
pub struct Pass<'a> {
    pub context: &'a Context,
    pub uid: &'a str,
}

impl Pass<'_> {
    /// Reconciles it, and gives when to do so again if nothing changes.
    pub async fn over<K: Resource<DynamicType = ()>>(&self, key: &Key, api: Api<Raw<K>>) -> kube::Result<Option<Time>> {
        let found = timed(api.get_opt(&key.name)).await?;
        let Some(object) = found.filter(|object| object.metadata.uid.as_deref() == Some(self.uid)) else {
            return Ok(None);
        };
        let (meta, spreads) = (&object.metadata, key.namespace.is_empty());
        let old: ScheduleStatus = object.status().map_err(|why| Error::Service(why.into()))?;
        let mut runs =
            self.runs(if spreads { self.context.scopes() } else { vec![self.context.api(&key.namespace)] }).await?;
        if meta.deletion_timestamp.is_some() {
            return self.release(runs.iter().collect()).await.map(|()| None);
        }
        // Anyone can copy a label, but a schedule acts only on what it created.
        runs.retain(|run| run.name == run_name(&key.name, self.uid, run.slot));
        let mut tidied = self.release(releasable(&old, &runs)).await;

        let checked = match check(&object, spreads) {
            Ok(valid) => self.namespaces(key, &valid).await?.map(|namespaces| (valid, namespaces)),
            Err(problems) => Err(problems),
        };
        let mut clock = Clock::at(Time::now());
        let mut news = Vec::new();
        let (mut status, health, cause) = match checked {
            Err(problems) => {
                let mut status = ScheduleStatus { next_slot: None, ..old.clone() };
                object.spec::<ScheduleSpec>().iter().for_each(|spec| follow_edits(&mut status, spec, clock.now));
                (status, Health::Stalled, Cause::new("ObjectInvalid", problems))
            }
            Ok((valid, namespaces)) => {
                let Valid { spec, calendar, .. } = &valid;
                let created = meta.creation_timestamp.as_ref().map_or(clock.now, |created| Time(created.0));
                let (uid, status, namespaces, runs) = (self.uid, &old, &namespaces, &runs[..]);
                let mut plan = Facts { uid, created, spec, calendar, status, namespaces, runs }.plan(&mut clock);
                // A `ttl` of zero leaves the deletion to the code that removes a Run's journal with it.
                for (runs, spec) in [(&plan.cancel, json!({"cancel": true})), (&plan.prune, json!({"ttl": "0s"}))] {
                    for run in runs {
                        let patch = Patch::Merge(json!({"metadata": {"uid": run.uid}, "spec": spec}));
                        tidied = tidied.and(self.patch(run, patch).await);
                    }
                }
                let (created, refusal) = self.create::<K>(meta, &valid, &plan.create).await;
                settle(&mut plan.status, &created);
                news.extend(plan.skipped.iter().map(|skipped| {
                    let message = format!("no Run from {} to {}: {:?}", skipped.from, skipped.to, skipped.reason);
                    Cause::new("SlotSkipped", message)
                }));
                match refusal {
                    Some(why) => {
                        clock.reached(Time::now() + AGAIN);
                        (plan.status, Health::Reconciling, Cause::new("RunRefused", why))
                    }
                    None if spec.suspend => (plan.status, Health::Ready, Cause::new("Suspended", "")),
                    None => (plan.status, Health::Ready, Cause::new("Scheduled", "")),
                }
            }
        };
        status.observed_generation = meta.generation;
        let said = (cause.reason, &*cause.message);
        set_conditions(&mut status.conditions, &health.aspects(), said, meta.generation, clock.now);
        if status != old {
            put_status::<K>(&self.context.client, meta, &status).await?;
            news.extend((health != Health::Ready && status.conditions != old.conditions).then_some(cause));
            for cause in &news {
                self.context.tell::<K>(meta, cause, health != Health::Ready).await;
            }
        }
        tidied.map(|()| clock.wake)
    }

    /// Releases the Runs of a schedule that is gone.
    pub async fn orphans(&self) -> kube::Result<()> {
        let runs = self.runs(self.context.scopes()).await?;
        self.release(runs.iter().collect()).await
    }

    async fn runs(&self, scopes: Vec<Api<Raw<Run>>>) -> kube::Result<Vec<Fired>> {
        let mut runs = Vec::new();
        for api in scopes {
            let params = ListParams::default().labels(&format!("{}={}", names::SCHEDULE_UID_LABEL, self.uid));
            runs.extend(timed(api.list(&params)).await?.items.iter().filter_map(fired));
        }
        Ok(runs)
    }

    /// The namespaces that get Runs, unless they are too many.
    async fn namespaces(&self, key: &Key, valid: &Valid) -> kube::Result<Result<BTreeSet<String>, String>> {
        let Some(Ok(selector)) = valid.spread.as_ref().map(Spread::selector) else {
            return Ok(Ok([key.namespace.clone()].into()));
        };
        let api = Api::<Raw<Namespace>>::all(self.context.client.clone());
        let mut all = timed(api.list(&ListParams::default())).await?.items;
        all.retain(|it| it.metadata.deletion_timestamp.is_none() && selector.matches(it.labels()));
        Ok(match all.len() {
            ..=PENDING => Ok(all.iter().map(ResourceExt::name_any).collect()),
            count => Err(format!("namespaceSelector: it selects {count} namespaces, and the limit is {PENDING}")),
        })
    }

    /// Creates Runs at the schedule's pace. Gives those that now exist, and why one does not.
    async fn create<'s, K: Resource<DynamicType = ()>>(
        &self,
        meta: &ObjectMeta,
        valid: &Valid,
        slots: &[(Time, &'s str)],
    ) -> (BTreeSet<(Time, &'s str)>, Option<String>) {
        let name = meta.name.as_deref().unwrap_or_default();
        let pace = valid.spread.as_ref().map(|spread| spread.starts_per_second.unwrap_or(STARTS_PER_SECOND).max(1));
        let params = PostParams { field_manager: Some(MANAGER.into()), ..Default::default() };
        let (mut created, mut refusal, mut refusing) = (BTreeSet::new(), None, BTreeSet::new());
        for &(slot, namespace) in slots {
            if pace.is_some_and(|pace| created.len() >= (pace * BURST) as usize) {
                break;
            } else if refusing.contains(namespace) {
                continue;
            }
            let mut run = Run::new(&run_name(name, self.uid, slot), valid.spec.run_at(slot));
            let flow = run.spec.flow_ref.as_ref().map_or(name, |flow| &flow.name);
            let labels =
                [(names::FLOW_LABEL, flow), (names::SCHEDULE_LABEL, name), (names::SCHEDULE_UID_LABEL, self.uid)];
            run.metadata.labels = Some(labels.map(|(key, value)| (key.into(), names::label_value(value))).into());
            run.metadata.owner_references = Some(vec![manifests::owner(API_VERSION, &K::kind(&()), name, self.uid)]);
            run.metadata.finalizers = Some(vec![HOLD.into()]);
            match timed(Api::<Run>::namespaced(self.context.client.clone(), namespace).create(&params, &run)).await {
                Err(error) if code(&error) != Some(409) => {
                    self.context.metrics.failed("create a scheduled Run");
                    refusal.get_or_insert_with(|| format!("cannot create a Run in {namespace}: {}", explain(&error)));
                    refusing.insert(namespace);
                }
                _ => {
                    created.insert((slot, namespace));
                    sleep(pace.map_or(Duration::ZERO, |pace| Duration::from_secs(1) / pace)).await;
                }
            }
        }
        (created, refusal)
    }

    async fn release(&self, runs: Vec<&Fired>) -> kube::Result<()> {
        let mut result = Ok(());
        for run in runs {
            let Some(place) = run.hold else { continue };
            // Tested by value, since the version of a Run under way changes several times a second.
            let path = format!("/metadata/finalizers/{place}");
            let steps = json!([{"op": "test", "path": path, "value": HOLD}, {"op": "remove", "path": path}]);
            let patch = Patch::Json(serde_json::from_value(steps).map_err(Error::SerdeError)?);
            result = result.and(self.patch(run, patch).await);
        }
        result
    }

    async fn patch(&self, run: &Fired, patch: Patch<Value>) -> kube::Result<()> {
        let params = PatchParams { field_manager: Some(MANAGER.into()), ..Default::default() };
        match timed(self.context.api::<Run>(&run.namespace).patch(&run.name, &params, &patch)).await {
            Err(error) if !is_stale(&error) => Err(error),
            _ => Ok(()),
        }
    }
}
