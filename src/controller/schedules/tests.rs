use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::{Value, json};

use super::plan::{Facts, Fired, releasable, settle};
use crate::api::{Calendar, RunPhase, ScheduleSpec, ScheduleStatus, SkipReason, Skipped, Time};
use crate::controller::time::Clock;

const HOUR: Duration = Duration::from_secs(3_600);
const START: &str = "2027-01-01T00:00:00Z";

/// A cluster with one schedule, in which every write can be lost. The controller keeps nothing between passes, so each
/// is a restart.
struct World {
    spec: ScheduleSpec,
    calendar: Calendar,
    status: ScheduleStatus,
    namespaces: BTreeSet<String>,
    runs: Vec<Fired>,
    /// Every Run that was ever created.
    created: Vec<(Time, String)>,
    skipped: Vec<Skipped>,
    now: Time,
    random: fastrand::Rng,
    loss: f32,
}

fn hour(hours: u32) -> Time {
    Time(START.parse().unwrap()) + HOUR * hours
}

impl World {
    fn new(mut spec: Value, namespaces: &[&str]) -> Self {
        spec["run"] = json!({"flowRef": {"name": "f"}});
        let spec: ScheduleSpec = serde_json::from_value(spec).unwrap();
        let (calendar, (status, runs, created, skipped)) = (spec.calendar().unwrap(), Default::default());
        let (namespaces, random) = (namespaces.iter().map(ToString::to_string).collect(), fastrand::Rng::with_seed(1));
        Self { spec, calendar, status, namespaces, runs, created, skipped, now: hour(0), random, loss: 0.0 }
    }

    /// One pass, which gives when it wants the next.
    fn pass(&mut self) -> Time {
        let (calendar, status, seen) = (self.calendar.clone(), self.status.clone(), self.runs.clone());
        let (spec, namespaces, mut clock) = (&self.spec, &self.namespaces, Clock::at(self.now));
        let facts =
            Facts { uid: "u", created: hour(0), spec, calendar: &calendar, status: &status, namespaces, runs: &seen };
        let mut plan = facts.plan(&mut clock);
        let mut works = || self.random.f32() >= self.loss;
        let released = releasable(&status, &seen);
        for (run, seen) in self.runs.iter_mut().zip(&seen) {
            run.hold = run.hold.filter(|_| !(released.contains(&seen) && works()));
            run.cancelled |= plan.cancel.contains(&seen) && works();
            run.leaving |= plan.prune.contains(&seen) && works();
        }
        self.runs.retain(|run| !run.leaving || run.hold.is_some());
        let mut answered = BTreeSet::new();
        for &(slot, place) in &plan.create {
            if works() {
                let (namespace, name, uid, phase) = (place.into(), slot.to_string(), String::new(), RunPhase::Running);
                self.runs.push(Fired {
                    namespace,
                    name,
                    uid,
                    slot,
                    phase,
                    hold: Some(0),
                    cancelled: false,
                    leaving: false,
                });
                self.created.push((slot, place.into()));
                answered.extend(works().then_some((slot, place)));
            }
        }
        settle(&mut plan.status, &answered);
        if works() {
            self.skipped.extend(plan.skipped);
            self.status = plan.status;
        }
        clock.wake.unwrap()
    }

    /// Moves the clock, and gives the hours of all the slots that have had a Run.
    fn at(&mut self, now: Time) -> Vec<u64> {
        self.now = now;
        for _ in 0..4 {
            self.pass();
        }
        self.created.iter().map(|(slot, _)| slot.since(hour(0)).as_secs() / 3_600).collect()
    }

    fn end_runs(&mut self) {
        self.runs.iter_mut().for_each(|run| run.phase = RunPhase::Succeeded);
    }

    fn skips(&self) -> Vec<(Time, Time, SkipReason)> {
        self.status.skipped.iter().map(|skipped| (skipped.from, skipped.to, skipped.reason)).collect()
    }
}

/// When the clocks first show 00:15 and 02:15 of each day, or have passed them, found by watching the clocks.
fn by_watching(zone: &str, until: Time) -> Vec<Time> {
    let zone = crate::api::time_zone(zone).unwrap();
    let (mut slots, mut now) = (Vec::new(), hour(0));
    let mut furthest = zone.to_datetime(now.0);
    while now < until {
        now = now + HOUR / 4;
        let shown = zone.to_datetime(now.0);
        if [0, 2].iter().map(|hour| shown.date().at(*hour, 15, 0, 0)).any(|time| furthest < time && time <= shown) {
            slots.push(now);
        }
        furthest = furthest.max(shown);
    }
    slots
}

#[test]
fn a_year_of_slots_in_ten_zones_each_run_once_or_are_recorded_whatever_is_lost() {
    let zones = "UTC CET US/Eastern Etc/GMT-1 Europe/London Australia/Lord_Howe America/Santiago America/Havana \
                 Asia/Kathmandu Africa/Cairo";
    for (seed, zone) in zones.split(' ').enumerate() {
        // What is skipped must be recorded, and in even rounds only a full queue may skip anything.
        let (overlap, catch_up) =
            [("allow", "all"), ("skip", "latest"), ("queue", "all"), ("replace", "none")][seed % 4];
        let spec = json!({
            "cron": "15 0,2 * * *", "timeZone": zone, "overlap": overlap, "catchUp": catch_up, "catchUpWindow": "60d",
            "history": seed % 3, "jitter": format!("{}m", seed / 4),
        });
        let mut world = World::new(spec, &["a", "b"]);
        (world.loss, world.random) = (0.25, fastrand::Rng::with_seed(seed as u64));
        let end = hour(365 * 24);
        while world.now < end {
            let wake = world.pass();
            for run in &mut world.runs {
                if world.random.bool() {
                    (run.phase, run.leaving) = (RunPhase::Succeeded, run.leaving || world.random.bool());
                }
            }
            world.runs.retain(|run| !run.leaving || run.hold.is_some());
            world.now = end.min(match world.random.u8(..100) {
                0 => world.now + HOUR * world.random.u32(..72),
                1..50 => wake,
                _ => world.now + Duration::from_secs(1),
            });
        }
        (world.loss, world.now) = (0.0, end + Duration::from_secs(300));
        for _ in 0..100 {
            world.end_runs();
            world.pass();
        }
        let (mut accounted, slots) = (0, by_watching(zone, end));
        assert_eq!(slots.len(), 730, "{zone}");
        for slot in slots {
            let mut excuses = world.skipped.iter().filter(|it| seed % 2 == 1 || it.reason == SkipReason::QueueFull);
            let recorded = excuses.any(|it| (it.from..=it.to).contains(&slot));
            for namespace in &world.namespaces {
                let runs = world.created.iter().filter(|run| run.0 == slot && run.1 == *namespace).count();
                assert!(runs == 1 || (runs == 0 && recorded), "{zone} at {slot}: {runs} Runs");
                accounted += runs;
            }
        }
        assert!(accounted == world.created.len() && accounted > 500, "{zone}: {accounted}");
        assert!(world.status.pending.is_empty() && world.runs.iter().all(|run| run.hold.is_none()), "{zone}");
        assert!(world.runs.len() <= 2 * (seed % 3), "{zone} keeps too much history");
    }
}

#[test]
fn missed_slots_are_caught_up_as_asked_and_the_rest_are_recorded() {
    for (policy, ran, last_missed) in [("none", &[][..], 5), ("latest", &[5], 4), ("all", &[3, 4, 5], 2)] {
        let mut world = World::new(json!({"cron": "@hourly", "catchUp": policy, "catchUpWindow": "3h"}), &["a"]);
        assert_eq!(world.at(hour(5) + HOUR / 2), ran, "{policy}");
        assert_eq!(world.skips(), [(hour(1), hour(last_missed), SkipReason::Missed)]);
        assert_eq!(world.status.next_slot, Some(hour(6)));
    }
}

#[test]
fn each_overlap_policy_does_its_own_thing_while_a_run_goes_on() {
    for (policy, during, after, skipped) in [
        ("allow", &[1, 2, 3][..], &[1, 2, 3][..], None),
        ("skip", &[1], &[1], Some((hour(2), hour(3), SkipReason::Overlap))),
        ("queue", &[1], &[1, 2], None),
        ("replace", &[1], &[1, 3], Some((hour(2), hour(2), SkipReason::Replaced))),
    ] {
        let mut world = World::new(json!({"cron": "@hourly", "overlap": policy}), &["a"]);
        assert_eq!([1, 2, 3].map(|at| world.at(hour(at)))[2], during, "{policy}");
        assert_eq!(world.runs[0].cancelled, policy == "replace");
        world.end_runs();
        assert_eq!(world.at(hour(3)), after, "{policy}");
        assert_eq!(world.skips(), Vec::from_iter(skipped));
    }
}

#[test]
fn neither_resuming_nor_an_edited_cron_runs_the_past() {
    let mut world = World::new(json!({"cron": "@hourly", "suspend": true, "catchUp": "all"}), &["a"]);
    world.at(hour(1));
    world.at(hour(2));
    world.spec.suspend = false;
    assert_eq!(world.at(hour(3)), [3]);
    assert_eq!(world.skips(), [(hour(1), hour(2), SkipReason::Suspended)]);
    world.spec.cron = "* * * * *".into();
    world.calendar = world.spec.calendar().unwrap();
    assert_eq!(world.at(hour(3) + HOUR / 2), [3]);
}

#[test]
fn namespaces_come_and_go_and_one_that_is_stuck_holds_up_no_other() {
    let mut world = World::new(json!({"cron": "@hourly", "overlap": "queue"}), &["a", "b"]);
    world.at(hour(1));
    world.runs[1].phase = RunPhase::Failed;
    world.namespaces.insert("c".into());
    assert_eq!(world.at(hour(1)), [1, 1]);
    let latest = world.status.latest.clone().unwrap();
    assert_eq!((latest.active, latest.failed, latest.failures.len()), (1, 1, 1));
    assert_eq!(world.at(hour(2)), [1, 1, 2, 2]);
    world.namespaces.remove("a");
    world.at(hour(2));
    assert_eq!(world.skips(), [(hour(2), hour(2), SkipReason::Deselected)]);
    assert_eq!(world.status.skipped[0].namespaces, ["a"]);
}

#[test]
fn jitter_spreads_a_slots_runs_and_a_queue_is_bounded() {
    let mut world = World::new(json!({"cron": "@hourly", "jitter": "30m"}), &["a", "b", "c"]);
    assert!(world.at(hour(1)).is_empty());
    let first = world.pass();
    assert_eq!(world.at(first), [1]);
    assert_eq!(world.at(hour(1) + HOUR / 2), [1, 1, 1]);

    let mut world = World::new(json!({"cron": "@hourly", "overlap": "queue"}), &["a"]);
    for at in 1..=103 {
        world.at(hour(at));
    }
    assert_eq!(world.skips(), [(hour(102), hour(103), SkipReason::QueueFull)]);
}
