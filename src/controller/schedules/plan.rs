//! Decides what becomes of a schedule's slots. There is no I/O, no clock and no memory but the status.
//!
//! A slot passes three steps, and each relies only on what the one before has made durable:
//!
//! 1. One status write moves `decidedUntil` past it and lists it as pending, so it can be neither lost nor found again.
//! 2. Its Run is created under a name that the slot fixes, and *held* by a finalizer.
//! 3. Once the status no longer lists it, the Run is released. Until then nothing can free its name for a second Run.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crate::api::{
    Backlog, Calendar, CatchUp, Overlap, RunPhase, ScheduleSpec, ScheduleStatus, SkipReason, Skipped, SlotResults,
    Time, names,
};
use crate::controller::time::Clock;

/// How late a slot may be found and not count as missed. It covers a change of leader.
const GRACE: Duration = Duration::from_secs(60);
const WINDOW: Duration = Duration::from_secs(86_400);
const HISTORY: u32 = 10;
/// How far back slots are looked for.
const MEMORY_MILLIS: i64 = 366 * 86_400_000;
/// The most slots that are pending in one namespace, and in all together, which keeps the status small.
const QUEUE: usize = 100;
pub const PENDING: usize = 5_000;
/// The length of the lists that only inform.
const SHOWN: usize = 20;

/// What matters of a Run that the schedule created.
#[derive(Clone, Debug, PartialEq)]
pub struct Fired {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub slot: Time,
    pub phase: RunPhase,
    /// The place of the finalizer that holds it.
    pub hold: Option<usize>,
    pub cancelled: bool,
    /// It is being deleted, or its `ttl` is zero.
    pub leaving: bool,
}

/// A schedule and its surroundings. The Runs were read after the status.
pub struct Facts<'a> {
    pub uid: &'a str,
    pub created: Time,
    pub spec: &'a ScheduleSpec,
    pub calendar: &'a Calendar,
    pub status: &'a ScheduleStatus,
    pub namespaces: &'a BTreeSet<String>,
    pub runs: &'a [Fired],
}

/// What to do. Any part of it may fail, in any order.
#[derive(Default)]
pub struct Plan<'a> {
    /// It still lists the slots of `create`, until [`settle`] is told of them.
    pub status: ScheduleStatus,
    pub create: Vec<(Time, &'a str)>,
    pub cancel: Vec<&'a Fired>,
    pub prune: Vec<&'a Fired>,
    /// What this plan adds to `status.skipped`.
    pub skipped: Vec<Skipped>,
}

/// The name of a slot's Run, in every namespace.
pub fn run_name(schedule: &str, uid: &str, slot: Time) -> String {
    let stem: String = schedule.chars().take(36).collect();
    names::child(&format!("{stem}-{}", slot.0.strftime("%Y%m%d-%H%M")), &[uid, &slot.to_string()])
}

/// The held Runs whose slots a durable status no longer lists.
pub fn releasable<'a>(status: &ScheduleStatus, runs: &'a [Fired]) -> Vec<&'a Fired> {
    let owed = status.pending.iter().flat_map(|owed| owed.slots.iter().map(|slot| (&owed.namespace, *slot)));
    let owed: BTreeSet<_> = owed.collect();
    runs.iter().filter(|run| run.hold.is_some() && !owed.contains(&(&run.namespace, run.slot))).collect()
}

/// Takes the slots whose Runs now exist off the pending list.
pub fn settle(status: &mut ScheduleStatus, created: &BTreeSet<(Time, &str)>) {
    for Backlog { namespace, slots } in &mut status.pending {
        slots.retain(|slot| !created.contains(&(*slot, namespace.as_str())));
    }
    status.pending.retain(|owed| !owed.slots.is_empty());
}

/// Moves the mark to the present if `cron` or the zone has changed: the slots that they name in the past never came.
pub fn follow_edits(status: &mut ScheduleStatus, spec: &ScheduleSpec, now: Time) {
    let calendar = format!("{} {}", spec.cron, spec.zone());
    if status.calendar.replace(calendar.clone()).is_some_and(|earlier| earlier != calendar) {
        status.decided_until = status.decided_until.max(Some(now));
    }
}

/// The namespaces in which each slot is skipped. With none, it is skipped in all.
type Skips<'a> = BTreeMap<(Time, SkipReason), Vec<&'a str>>;

impl<'a> Facts<'a> {
    pub fn plan(&self, clock: &mut Clock) -> Plan<'a> {
        let mut plan = Plan { status: self.status.clone(), ..Plan::default() };
        let mut runs = BTreeMap::<&str, Vec<&Fired>>::new();
        self.runs.iter().for_each(|run| runs.entry(&run.namespace).or_default().push(run));

        let (mut pending, mut skips) = (BTreeMap::<&str, Vec<Time>>::new(), Skips::new());
        for owed in &self.status.pending {
            let runs = runs.get(&*owed.namespace).map_or(&[][..], Vec::as_slice);
            pending.insert(&owed.namespace, self.serve(owed, runs, clock, &mut plan, &mut skips));
        }
        plan.create.sort();

        let room = (PENDING / self.namespaces.len().max(1)).clamp(1, QUEUE);
        for slot in self.decide(room, clock, &mut plan) {
            for namespace in self.namespaces {
                match pending.entry(namespace).or_default() {
                    slots if slots.len() < room => slots.push(slot),
                    _ => skips.entry((slot, SkipReason::QueueFull)).or_default().push(namespace),
                }
            }
        }
        let pending = pending.into_iter().filter(|(_, slots)| !slots.is_empty());
        plan.status.pending = pending.map(|(name, slots)| Backlog { namespace: name.into(), slots }).collect();

        for ((slot, reason), places) in skips {
            let everywhere = places.iter().copied().eq(self.namespaces.iter().map(String::as_str));
            let namespaces = places.into_iter().take(if everywhere { 0 } else { SHOWN }).map(Into::into).collect();
            self.note(&mut plan.skipped, Skipped { from: slot, to: slot, reason, namespaces });
        }
        plan.skipped.iter().for_each(|skipped| self.note(&mut plan.status.skipped, skipped.clone()));
        plan.status.skipped.drain(..plan.status.skipped.len().saturating_sub(SHOWN));

        for mut runs in runs.into_values() {
            runs.retain(|run| run.phase.is_final() && !run.leaving);
            runs.sort_by_key(|run| std::cmp::Reverse(run.slot));
            plan.prune.extend(runs.into_iter().skip(self.spec.history.unwrap_or(HISTORY) as usize));
        }
        self.sum_up(&mut plan.status);
        plan
    }

    /// Moves the mark past the slots that have come, and gives those of them that are to run, at most `room`.
    fn decide(&self, room: usize, clock: &mut Clock, plan: &mut Plan) -> Vec<Time> {
        let (now, status) = (clock.now, &mut plan.status);
        follow_edits(status, self.spec, now);
        let mark = status.decided_until.unwrap_or(self.created);
        let mut slots = self.calendar.after(mark.max(Time::from_millis(now.0.as_millisecond() - MEMORY_MILLIS)));
        let mut next = slots.next();
        let mut come = Vec::new();
        while let Some(slot) = next.filter(|slot| clock.reached(*slot)) {
            come.push(slot);
            next = slots.next();
        }
        status.decided_until = Some(come.last().copied().unwrap_or(mark));
        status.next_slot = next.filter(|_| !self.spec.suspend);

        let within = |age: Duration| come.iter().rev().take_while(|slot| now.since(**slot) <= age).count();
        let recent = within(self.spec.catch_up_window.map_or(WINDOW, |window| window.0));
        let (kept, reason) = match self.spec.catch_up {
            _ if self.spec.suspend => (0, SkipReason::Suspended),
            CatchUp::None => (within(GRACE), SkipReason::Missed),
            CatchUp::Latest => (within(GRACE).max(recent.min(1)), SkipReason::Missed),
            CatchUp::All => (within(GRACE).max(recent), SkipReason::Missed),
        };
        let kept = come.split_off(come.len() - kept.min(room));
        if let Some((&from, &to)) = come.first().zip(come.last()) {
            plan.skipped.push(Skipped { from, to, reason, namespaces: Vec::new() });
        }
        kept
    }

    /// Starts or skips what one namespace is owed, and gives the slots that stay pending.
    fn serve(
        &self,
        owed: &'a Backlog,
        runs: &[&'a Fired],
        clock: &mut Clock,
        plan: &mut Plan<'a>,
        skips: &mut Skips<'a>,
    ) -> Vec<Time> {
        let (namespace, fired) = (&*owed.namespace, BTreeSet::from_iter(runs.iter().map(|run| run.slot)));
        let mut slots: Vec<_> = owed.slots.iter().copied().filter(|slot| !fired.contains(slot)).collect();
        let ready = slots.iter().take_while(|slot| clock.reached(**slot + self.delay(namespace, **slot))).count();
        let active: Vec<_> = runs.iter().copied().filter(|run| !run.phase.is_final()).collect();
        let one = usize::from(ready > 0 && active.is_empty());
        let (skipped, reason, started) = match self.spec.overlap {
            _ if self.spec.suspend => (slots.len(), SkipReason::Suspended, 0),
            _ if !self.namespaces.contains(namespace) => (slots.len(), SkipReason::Deselected, 0),
            Overlap::Allow => (0, SkipReason::Overlap, ready),
            Overlap::Queue => (0, SkipReason::Overlap, one),
            Overlap::Skip => (if active.is_empty() { 0 } else { ready }, SkipReason::Overlap, one),
            Overlap::Replace => {
                plan.cancel.extend(active.into_iter().filter(|run| ready > 0 && !run.cancelled));
                (ready.saturating_sub(1), SkipReason::Replaced, one)
            }
        };
        slots.drain(..skipped).for_each(|slot| skips.entry((slot, reason)).or_default().push(namespace));
        plan.create.extend(slots[..started].iter().map(|slot| (*slot, namespace)));
        slots
    }

    /// A slot's jitter, which is the same whoever works it out.
    fn delay(&self, namespace: &str, slot: Time) -> Duration {
        let Some(jitter) = self.spec.jitter else { return Duration::ZERO };
        let share = u32::from_str_radix(&names::digest(&[self.uid, namespace, &slot.to_string()], 4), 16);
        jitter.0 * share.unwrap_or_default() / 0x1_0000
    }

    /// Adds a stretch of skipped slots, to the last one if it continues that.
    fn note(&self, list: &mut Vec<Skipped>, new: Skipped) {
        let continues = |last: &&mut Skipped| {
            (last.reason, &last.namespaces) == (new.reason, &new.namespaces)
                && self.calendar.after(last.to).next() == Some(new.from)
        };
        match list.last_mut().filter(continues) {
            Some(last) => last.to = new.to,
            None => list.push(new),
        }
    }

    fn sum_up(&self, status: &mut ScheduleStatus) {
        status.namespaces = self.namespaces.len() as u32;
        status.active = self.runs.iter().filter(|run| !run.phase.is_final()).count() as u32;
        let newest = self.runs.iter().map(|run| run.slot).max();
        let Some(slot) = newest.max(status.latest.as_ref().map(|latest| latest.slot)) else { return };
        let latest = status.latest.insert(SlotResults { slot, ..SlotResults::default() });
        for run in self.runs.iter().filter(|run| run.slot == slot) {
            *match run.phase {
                RunPhase::Succeeded => &mut latest.succeeded,
                RunPhase::Failed => &mut latest.failed,
                RunPhase::Cancelled => &mut latest.cancelled,
                RunPhase::Pending | RunPhase::Running | RunPhase::Waiting => &mut latest.active,
            } += 1;
            if run.phase == RunPhase::Failed && latest.failures.len() < SHOWN {
                latest.failures.push(format!("{}/{}", run.namespace, run.name));
            }
        }
    }
}
