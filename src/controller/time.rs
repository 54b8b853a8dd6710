//! Time, for code that plans without reading a clock.

use std::collections::{BTreeSet, HashMap};
use std::hash::Hash;
use std::time::Duration;

use crate::api::Time;

/// The present, and the earliest later instant that a decision depended on.
pub struct Clock {
    pub now: Time,
    pub wake: Option<Time>,
}

impl Clock {
    pub fn at(now: Time) -> Self {
        Self { now, wake: None }
    }

    /// Whether that instant has come. If it has not, the caller is woken when it does.
    pub fn reached(&mut self, instant: Time) -> bool {
        if instant > self.now {
            self.wake = Some(self.wake.map_or(instant, |wake| wake.min(instant)));
        }
        instant <= self.now
    }
}

/// Pauses that double.
#[derive(Clone, Copy)]
pub struct Backoff {
    pub first: Duration,
    pub most: Duration,
}

impl Backoff {
    /// The pause that follows `earlier` pauses.
    pub fn pause(self, earlier: u32) -> Duration {
        self.first.saturating_mul(1 << earlier.min(20)).min(self.most)
    }
}

/// The failures in a row of something that is tried again.
#[derive(Clone, Copy, Debug, Default)]
pub struct Retry {
    pub failures: u32,
    /// When the next try may begin.
    pub at: Time,
}

impl Retry {
    pub fn fail(&mut self, backoff: Backoff, now: Time) {
        *self = Self { failures: self.failures.saturating_add(1), at: now + backoff.pause(self.failures) };
    }
}

/// At most one alarm for each key.
pub struct Timers<K> {
    order: BTreeSet<(Time, K)>,
    times: HashMap<K, Time>,
}

impl<K> Default for Timers<K> {
    fn default() -> Self {
        Self { order: BTreeSet::new(), times: HashMap::new() }
    }
}

impl<K: Clone + Ord + Hash> Timers<K> {
    /// Sets, moves or clears the alarm of `key`.
    pub fn set(&mut self, key: &K, time: Option<Time>) {
        if let Some((key, old)) = self.times.remove_entry(key) {
            self.order.remove(&(old, key));
        }
        if let Some(time) = time {
            self.times.insert(key.clone(), time);
            self.order.insert((time, key.clone()));
        }
    }

    /// Has `clock` wake for the earliest alarm.
    pub fn wake(&self, clock: &mut Clock) {
        clock.wake = clock.wake.into_iter().chain(self.order.first().map(|(time, _)| *time)).min();
    }

    /// Removes the earliest alarm if it is due.
    pub fn pop(&mut self, clock: &mut Clock) -> Option<K> {
        self.order.first().filter(|(time, _)| clock.reached(*time))?;
        let (_, key) = self.order.pop_first()?;
        self.times.remove(&key);
        Some(key)
    }
}
