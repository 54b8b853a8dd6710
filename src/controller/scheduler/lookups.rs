//! What each admission and check read, so that it is done again when, and only when, any of that changes.

use std::collections::{BTreeSet, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use kube::api::ObjectMeta;

use super::{Command, Obstacle, Plan};
use crate::api::{Kind, ObjectRef, Time};
use crate::controller::time::{Backoff, Retry, Timers};

/// For a lookup that failed, or that ran ahead of a watch or behind it, which is a matter of milliseconds.
pub const AGAIN: Backoff = Backoff { first: Duration::from_millis(4), most: Duration::from_secs(10) };
/// Lookups that fail in a row before anyone is told so.
pub const QUIET_FAILURES: u32 = 8;
/// Secrets and ConfigMaps are not watched, so one that something waits with is read again at these intervals.
const POLL: Backoff = Backoff { first: Duration::from_millis(500), most: Duration::from_secs(30) };
/// The most objects that are checked together.
const BATCH: usize = 32;

/// Stands for all about an object that a lookup can depend on. The default is that of one that does not exist.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stamp(u64);

impl Stamp {
    /// The stamp of an object whose spec is all that matters.
    pub fn of_spec(uid: &str, generation: Option<i64>) -> Self {
        Self::of((uid, generation))
    }

    /// The same, from its metadata.
    pub fn of_meta(meta: &ObjectMeta) -> Self {
        Self::of_spec(meta.uid.as_deref().unwrap_or_default(), meta.generation)
    }

    /// The stamp of a Run, which matters to others only by ending.
    pub fn of_run(uid: &str, ended: bool) -> Self {
        Self::of((uid, ended))
    }

    /// The stamp of a Secret or a ConfigMap, which has no generation.
    pub fn of_secret(version: &str) -> Self {
        Self::of(version)
    }

    fn of(parts: impl Hash) -> Self {
        let mut hasher = DefaultHasher::new();
        parts.hash(&mut hasher);
        Self(hasher.finish())
    }
}

/// What an admission or a check found.
#[derive(Debug)]
pub struct Lookup<T> {
    pub verdict: Result<T, Refusal>,
    /// Every object that it asked for.
    pub read: Vec<(ObjectRef, Stamp)>,
}

/// Why a lookup did not pass.
#[derive(Clone, Debug, PartialEq)]
pub enum Refusal {
    /// It may pass when an object appears or is edited.
    Blocked(Obstacle),
    /// It is of a Run that can never start.
    Invalid(String),
    /// The API server did not answer.
    Unavailable(String),
}

/// Who read what.
#[derive(Default)]
pub struct Readers {
    /// For each object, its readers and what each saw.
    readers: HashMap<ObjectRef, HashMap<ObjectRef, Stamp>>,
    reads: HashMap<ObjectRef, Vec<ObjectRef>>,
    polls: Timers<ObjectRef>,
    /// How many times each Secret has been polled since something last began to wait with it.
    rounds: HashMap<ObjectRef, u32>,
}

impl Readers {
    /// Replaces all that `reader` is known to have read.
    pub fn record(&mut self, reader: &ObjectRef, read: &[(ObjectRef, Stamp)], now: Time) {
        let earlier = self.reads.remove(reader).unwrap_or_default();
        for (object, stamp) in read {
            self.readers.entry(object.clone()).or_default().insert(reader.clone(), *stamp);
            // A poll that is already near is left alone, or a stream of new readers would put it off for ever.
            if object.kind.is_unwatched() && self.rounds.insert(object.clone(), 0) != Some(0) {
                self.polls.set(object, Some(now + POLL.first));
            }
        }
        let current: BTreeSet<_> = read.iter().map(|(object, _)| object).collect();
        for object in earlier.iter().filter(|object| !current.contains(object)) {
            let Some(readers) = self.readers.get_mut(object) else { continue };
            readers.remove(reader);
            if readers.is_empty() {
                self.readers.remove(object);
                self.rounds.remove(object);
                self.polls.set(object, None);
            }
        }
        if !current.is_empty() {
            self.reads.insert(reader.clone(), current.into_iter().cloned().collect());
        }
    }

    /// The readers that saw `object` otherwise than it now is.
    pub fn outdated(&self, object: &ObjectRef, stamp: Stamp) -> Vec<ObjectRef> {
        let readers = self.readers.get(object).into_iter().flatten();
        readers.filter(|(_, seen)| **seen != stamp).map(|(reader, _)| reader.clone()).collect()
    }

    pub fn plan(&mut self, plan: &mut Plan) {
        while let Some(secret) = self.polls.pop(&mut plan.clock) {
            let round = self.rounds.entry(secret.clone()).or_default();
            *round = round.saturating_add(1);
            self.polls.set(&secret, Some(plan.clock.now + POLL.pause(*round)));
            plan.commands.push(Command::Poll(secret));
        }
    }
}

/// The Flows, Models, Connections and pools whose `Ready` condition may be out of date.
#[derive(Default)]
pub struct Checks {
    due: BTreeSet<ObjectRef>,
    later: Timers<ObjectRef>,
    retries: HashMap<ObjectRef, Retry>,
    pub under_way: bool,
}

impl Checks {
    /// Has an object checked as soon as can be.
    pub fn ask(&mut self, object: ObjectRef) {
        self.later.set(&object, None);
        self.due.insert(object);
    }

    /// Has it checked again after a pause, because its check settled nothing. Says whether that keeps happening.
    pub fn retry(&mut self, object: &ObjectRef, now: Time) -> bool {
        let retry = self.retries.entry(object.clone()).or_default();
        retry.fail(AGAIN, now);
        self.later.set(object, Some(retry.at));
        retry.failures > QUIET_FAILURES
    }

    /// Notes that its check is done, or that it is gone.
    pub fn settle(&mut self, object: &ObjectRef) {
        self.retries.remove(object);
        self.later.set(object, None);
    }

    pub fn plan(&mut self, plan: &mut Plan) {
        while let Some(object) = self.later.pop(&mut plan.clock) {
            self.due.insert(object);
        }
        if self.under_way || self.due.is_empty() {
            return;
        }
        // Pools go first, alone, because Runs wait for their verdicts.
        let is_pool = |object: &ObjectRef| object.kind == Kind::ExecutorPool;
        let pools = self.due.range(ObjectRef::new(Kind::ExecutorPool, "")..).take_while(|object| is_pool(object));
        let mut batch: Vec<_> = pools.take(BATCH).cloned().collect();
        if batch.is_empty() {
            batch.extend(self.due.iter().take(BATCH).cloned());
        }
        for object in &batch {
            self.due.remove(object);
        }
        self.under_way = true;
        plan.commands.push(Command::Check(batch));
    }
}
