//! Knows when a Run only waits, so that it can park, and when it has no effect in flight, so that it can be released.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::api::{ObjectRef, Time};
use crate::executor::journal::Id;

/// Sleeps by the wall clock, which goes on while a laptop is shut.
pub async fn sleep_until(until: Time) {
    while let left @ 1.. = until.since(Time::now()).as_millis().min(30_000) {
        tokio::time::sleep(Duration::from_millis(left as u64)).await;
    }
}

/// What a Run that only waits is waiting for.
#[derive(Debug)]
pub struct Parking {
    /// Its first timer or timeout.
    pub wake_at: Option<Time>,
    /// The objects, any of which wakes it by ending.
    pub objects: Vec<ObjectRef>,
}

/// The activity of one Run.
#[derive(Default)]
pub struct Activity {
    counts: Mutex<Counts>,
    calmer: Notify,
}

#[derive(Default)]
struct Counts {
    /// For each live execution, how many calls and waits it is inside of. With none, it is working.
    blocked: HashMap<Id, usize>,
    working: usize,
    effects: usize,
    alarms: BTreeSet<(Time, u64)>,
    objects: BTreeMap<u64, ObjectRef>,
    /// Rises with every change, and so also tells entries apart.
    changes: u64,
}

/// Undoes a change to the counts when it is dropped.
struct Guard<'a, F: FnMut(&mut Counts)> {
    activity: &'a Activity,
    undo: F,
}

impl<F: FnMut(&mut Counts)> Drop for Guard<'_, F> {
    fn drop(&mut self) {
        self.activity.change(&mut self.undo);
    }
}

impl Activity {
    fn change<T>(&self, change: impl FnOnce(&mut Counts) -> T) -> T {
        let mut counts = self.counts.lock();
        counts.changes += 1;
        let result = change(&mut counts);
        if counts.effects == 0 {
            self.calmer.notify_waiters();
        }
        result
    }

    fn guard(&self, undo: impl FnMut(&mut Counts) + Send) -> impl Send {
        Guard { activity: self, undo }
    }

    /// Counts an execution as live.
    pub fn live(&self, id: Id) -> impl Send {
        self.change(|counts| counts.working += usize::from(counts.blocked.insert(id, 0).is_none()));
        self.guard(move |counts| counts.working -= usize::from(counts.blocked.remove(&id) == Some(0)))
    }

    /// Counts a live execution as doing nothing but wait for something else.
    pub fn blocked(&self, id: Id) -> impl Send {
        let shift = move |counts: &mut Counts, by: isize| {
            if let Some(depth) = counts.blocked.get_mut(&id) {
                counts.working -= usize::from(*depth == 0);
                *depth = depth.saturating_add_signed(by);
                counts.working += usize::from(*depth == 0);
            }
        };
        self.change(|counts| shift(counts, 1));
        self.guard(move |counts| shift(counts, -1))
    }

    /// Counts an effect as in flight.
    pub fn in_flight(&self) -> impl Send {
        self.change(|counts| counts.effects += 1);
        self.guard(|counts| counts.effects -= 1)
    }

    /// Notes a time at which the Run must be awake.
    pub fn alarm(&self, at: Time) -> impl Send {
        let key = (at, self.change(|counts| counts.changes));
        self.change(|counts| counts.alarms.insert(key));
        self.guard(move |counts| _ = counts.alarms.remove(&key))
    }

    /// Notes an object whose end must wake the Run.
    pub fn awaits(&self, object: ObjectRef) -> impl Send {
        let key = self.change(|counts| counts.changes);
        self.change(|counts| counts.objects.insert(key, object));
        self.guard(move |counts| _ = counts.objects.remove(&key))
    }

    /// The executions that are working.
    pub fn working(&self) -> Vec<Id> {
        self.counts.lock().blocked.iter().filter(|(_, depth)| **depth == 0).map(|(id, _)| *id).collect()
    }

    /// Rises whenever anything changes.
    pub fn changes(&self) -> u64 {
        self.counts.lock().changes
    }

    async fn until<T>(&self, found: impl Fn(&Counts) -> Option<T>) -> T {
        loop {
            let calmer = self.calmer.notified();
            if let Some(found) = found(&self.counts.lock()) {
                return found;
            }
            calmer.await;
        }
    }

    /// Returns when no effect is in flight.
    pub async fn landed(&self) {
        self.until(|counts| (counts.effects == 0).then_some(())).await;
    }

    /// Returns when every execution waits, none for less than `shortest`, and nothing has changed for `patience`.
    /// Unless `for_timers`, one of them must wait for an object.
    pub async fn idle(
        &self,
        shortest: Duration,
        for_timers: bool,
        patience: impl Fn(&ObjectRef) -> Duration,
    ) -> Parking {
        /// Between two nodes nothing is counted as working; this is far longer than that lasts.
        const SETTLE: Duration = Duration::from_millis(10);
        let waits = |counts: &Counts| {
            let awaited = !counts.objects.is_empty() || (for_timers && !counts.alarms.is_empty());
            let calm = counts.working == 0 && counts.effects == 0 && awaited;
            let wake_at = counts.alarms.first().map(|(at, _)| *at);
            (calm && wake_at.is_none_or(|at| at.since(Time::now()) >= shortest)).then_some((counts.changes, wake_at))
        };
        loop {
            let (seen, wake_at) = self.until(waits).await;
            let objects: Vec<_> = self.counts.lock().objects.values().cloned().collect();
            tokio::time::sleep(objects.iter().map(&patience).fold(SETTLE, Duration::max)).await;
            if self.changes() == seen {
                return Parking { wake_at, objects };
            }
        }
    }
}
