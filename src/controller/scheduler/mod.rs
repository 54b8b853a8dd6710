//! Decides everything about one namespace's Runs, pools and pods. Inputs go in and commands come out; there is no I/O
//! and no clock.
//!
//! Decisions follow from what objects are, never from having seen them change, so a new leader that lists everything
//! carries on where the last one stopped. What is only in memory is work under way and what can be looked up again.

mod access;
mod approvals;
mod cause;
mod decide;
mod lookups;
mod pod;
mod pool;
mod protocol;
mod run;
mod runs;
mod slots;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

pub use access::Grant;
pub use approvals::ApprovalView;
pub use cause::{Cause, Obstacle, clip};
pub use lookups::{Lookup, Refusal, Stamp};
pub use pod::{LeaseView, PodView};
pub use pool::PoolView;
pub use protocol::{Admitted, Candidate, Census, Command, Input, Plan, Sample};
use run::Ticket;
pub use run::{Edit, RunId, RunView, Write};

use super::Settings;
use crate::api::{DEFAULT, Kind, ObjectRef, Time};

/// The state of one namespace.
pub struct Scheduler {
    settings: Arc<Settings>,
    runs: runs::Runs,
    slots: slots::Slots,
    pools: BTreeMap<String, pool::Pool>,
    /// The Lease of each executor, by its pod's name.
    pulses: HashMap<String, pod::Pulse>,
    /// The watched objects other than Runs.
    objects: HashMap<ObjectRef, Stamp>,
    /// Apart from those, because they do not keep a namespace in use.
    cluster_flows: HashMap<String, Stamp>,
    readers: lookups::Readers,
    checks: lookups::Checks,
    access: access::Access,
    approvals: approvals::Approvals,
    samples: Vec<Sample>,
}

fn run_ref(name: &str) -> ObjectRef {
    ObjectRef::new(Kind::Run, name)
}

fn pool_ref(name: &str) -> ObjectRef {
    ObjectRef::new(Kind::ExecutorPool, name)
}

impl Scheduler {
    pub fn new(settings: Arc<Settings>) -> Self {
        Self {
            settings,
            runs: Default::default(),
            slots: Default::default(),
            pools: Default::default(),
            pulses: Default::default(),
            objects: Default::default(),
            cluster_flows: Default::default(),
            readers: Default::default(),
            checks: Default::default(),
            access: Default::default(),
            approvals: Default::default(),
            samples: Default::default(),
        }
    }

    /// Takes in one fact. Nothing comes of it until the next [`Self::plan`].
    pub fn observe(&mut self, input: Input, now: Time) {
        match input {
            Input::Run(name, view) => self.see_run(&name, view.map(|view| *view), now),
            Input::Pod(name, Some(view)) => self.pool(&view.pool).see_pod(name, *view, now),
            Input::Pod(name, None) => self.pools.values_mut().for_each(|pool| pool.miss_pod(&name)),
            Input::Lease(name, Some(lease)) => {
                if self.pulses.get(&name).is_none_or(|pulse| pulse.lease.version != lease.version) {
                    self.pulses.insert(name, pod::Pulse { lease, seen: now, probing: false, expired: false });
                }
            }
            Input::Lease(name, None) => drop(self.pulses.remove(&name)),
            Input::Pool(name, view) => {
                let stamp = view.as_ref().map(|view| Stamp::of_meta(&view.meta));
                let settings = self.settings.clone();
                self.pool(&name).define(view.map(|view| *view), &settings);
                self.see_object(pool_ref(&name), stamp.unwrap_or_default());
            }
            Input::Object { object, stamp, secrets } => {
                self.access.name(&object, secrets);
                self.see_object(object, stamp);
            }
            Input::ClusterFlow(name, stamp) => {
                self.cluster_flows.remove(&name);
                self.cluster_flows.extend(stamp.map(|stamp| (name.clone(), stamp)));
                self.announce(&ObjectRef::new(Kind::ClusterFlow, &name), stamp.unwrap_or_default());
            }
            Input::Approval(name, view) => {
                self.runs.alert(&ObjectRef::new(Kind::Approval, &name));
                self.approvals.see(name, view, now);
            }
            Input::Unreported(approval) => self.approvals.fail(approval, now),
            Input::Access(part, version) => self.access.see(part, version),
            Input::Admitted(batch) => {
                self.runs.admitting = false;
                batch.into_iter().for_each(|admitted| self.admitted(admitted, now));
            }
            Input::Checked(batch) => {
                self.checks.under_way = false;
                batch.into_iter().for_each(|(object, lookup)| self.checked(&object, lookup, now));
            }
            Input::Polled(secret, stamp) => self.announce(&secret, stamp),
            Input::Probed(name, version) => {
                if let Some(pulse) = self.pulses.get_mut(&name).filter(|pulse| pulse.probing) {
                    pulse.expired = version.as_ref() == Some(&pulse.lease.version);
                    (pulse.probing, pulse.seen) = (false, now);
                }
            }
            Input::Granted(result) => self.access.finish(result, now),
            Input::Created { pool, pod, result } => self.pool(&pool).created(&pod, result, now),
            Input::Failed(run) => self.runs.fail(&run, now),
            Input::Deleted { failed } => {
                self.runs.deleting = false;
                failed.iter().for_each(|run| self.runs.fail(run, now));
            }
        }
    }

    /// Adds to `plan` all that should be done now, and when to plan again if nothing else happens.
    pub fn plan(&mut self, plan: &mut Plan) {
        while let Some(run) = self.runs.timers.pop(&mut plan.clock) {
            self.runs.dirty.insert(run);
        }
        self.runs.dirty.extend(self.slots.settle());
        let vacant = self.runs.entries.is_empty() && self.objects.is_empty();
        if !vacant && self.settings.default_pool.min_replicas > 0 {
            self.pool(DEFAULT);
        }
        // Runs tell which pods are in use, and pods which Runs are lost or held up, so each is judged until neither
        // has news for the other.
        self.review(vacant, plan);
        loop {
            for run in std::mem::take(&mut self.runs.dirty) {
                self.examine(&run, false, plan);
            }
            self.review(vacant, plan);
            if self.runs.dirty.is_empty() {
                break;
            }
        }
        let needed = self.pools.values().any(pool::Pool::is_active);
        self.access.plan(needed, vacant && !needed, plan);
        if self.access.account().is_some() {
            self.bind(plan);
        }
        self.dispatch(plan);
        for (name, pool) in &mut self.pools {
            pool.scale(self.access.account(), plan);
            if pool.diagnose(self.access.failure.as_ref()) {
                self.runs.dirty.extend(pool.queues.iter().flatten().map(|ticket| ticket.run.clone()));
            }
            pool.report(plan);
            if !pool.exists() && !pool.is_active() {
                self.readers.record(&pool_ref(name), &[], plan.clock.now);
            }
        }
        self.pools.retain(|_, pool| pool.exists() || pool.is_active());
        self.readers.plan(plan);
        self.checks.plan(plan);
        self.approvals.plan(|run| self.runs.stamp(run), plan);
        plan.commands.extend(self.samples.drain(..).map(Command::Record));
        let abandoned = needed && !self.pools.values().any(pool::Pool::is_active);
        if abandoned || !self.runs.dirty.is_empty() {
            self.plan(plan);
        } else {
            self.runs.timers.wake(&mut plan.clock);
        }
    }

    fn review(&mut self, deserted: bool, plan: &mut Plan) {
        for pool in self.pools.values_mut() {
            pool.deserted = deserted;
            self.runs.dirty.extend(pool.review(&mut self.pulses, plan));
        }
    }

    /// Whether there is nothing in the namespace to remember.
    pub fn is_empty(&self) -> bool {
        let under_way = self.runs.admitting || self.runs.deleting || self.checks.under_way;
        let vacant = self.runs.entries.is_empty() && self.objects.is_empty() && self.pools.is_empty();
        vacant && !under_way && self.pulses.is_empty() && self.approvals.is_empty() && self.access.is_gone()
    }

    /// Its Runs and pools, counted.
    pub fn census(&self) -> Census {
        let pools = self.pools.iter().map(|(name, pool)| (name.clone(), pool.counts()));
        Census { phases: self.runs.phases.clone(), pools: pools.collect() }
    }

    /// The pool of that name, which is checked when it is first asked for, whether it exists or not.
    fn pool(&mut self, name: &str) -> &mut pool::Pool {
        self.pools.entry(name.into()).or_insert_with(|| {
            self.checks.ask(pool_ref(name));
            pool::Pool::new(name, &self.settings)
        })
    }

    fn see_object(&mut self, object: ObjectRef, stamp: Stamp) {
        let exists = stamp != Stamp::default();
        let earlier = if exists { self.objects.insert(object.clone(), stamp) } else { self.objects.remove(&object) };
        if earlier.unwrap_or_default() != stamp {
            if object.kind == Kind::Flow && !exists {
                self.runs.hints.remove(&object.name);
            }
            self.announce(&object, stamp);
            self.checks.ask(object);
        }
    }

    /// Has all that depends on an object looked at again.
    fn announce(&mut self, object: &ObjectRef, stamp: Stamp) {
        self.runs.alert(object);
        if object.kind == Kind::Run {
            self.approvals.alert(&object.name);
        }
        for reader in self.readers.outdated(object, stamp) {
            if reader.kind == Kind::Run { self.runs.doubt(&reader.name) } else { self.checks.ask(reader) }
        }
    }

    /// Whether the watches agree with what a lookup read. If they do, they will also show every later change.
    fn confirms(&self, read: &[(ObjectRef, Stamp)]) -> bool {
        read.iter().all(|(object, stamp)| match object.kind {
            kind if kind.is_unwatched() => true,
            Kind::ClusterFlow => self.cluster_flows.get(&object.name).copied().unwrap_or_default() == *stamp,
            Kind::Run => self.runs.stamp(&object.name) == *stamp,
            _ => self.objects.get(object).copied().unwrap_or_default() == *stamp,
        })
    }

    /// Whether an object that a Run waits for has ended or is gone.
    fn has_ended(&self, object: &ObjectRef) -> bool {
        match object.kind {
            Kind::Run => self.runs.entries.get(&object.name).is_none_or(|entry| entry.view.has_ended()),
            Kind::Approval => !self.approvals.is_open(&object.name),
            _ => !self.objects.contains_key(object),
        }
    }

    fn checked(&mut self, object: &ObjectRef, Lookup { verdict, mut read }: Lookup<()>, now: Time) {
        let confirmed = self.confirms(&read);
        let pool = self.pools.get_mut(&object.name).filter(|_| object.kind == Kind::ExecutorPool);
        let verdict = match verdict {
            _ if pool.is_none() && !self.objects.contains_key(object) => {
                read.clear();
                Ok(())
            }
            Ok(()) if confirmed => Ok(()),
            Err(Refusal::Blocked(obstacle)) if confirmed => Err(obstacle),
            unsettled => {
                let lasting = self.checks.retry(object, now);
                // A pool that has passed carries on through an outage, but Runs must not wait in silence for one that
                // never has.
                if let (true, Some(pool), Err(Refusal::Unavailable(why))) = (lasting, pool, unsettled) {
                    pool.verdict.get_or_insert(Err(Cause::new("Unavailable", why).into()));
                }
                return;
            }
        };
        // Only a Secret that is in the way is worth polling for.
        let awaited = |secret: &ObjectRef| verdict.as_ref().is_err_and(|obstacle| obstacle.objects.contains(secret));
        read.retain(|(object, _)| !object.kind.is_unwatched() || awaited(object));
        self.readers.record(object, &read, now);
        self.checks.settle(object);
        if let Some(pool) = pool {
            pool.verdict = Some(verdict);
        }
    }
}
