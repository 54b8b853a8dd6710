//! The life of a Run.

use std::time::Duration;

use serde_json::{Value, json};

use super::world::World;
use crate::api::{Kind, ObjectRef, RunPhase};

fn warm(flow: Value) -> World {
    let mut world = World::with(flow, json!({"minReplicas": 1}));
    world.pass(5.0);
    world.log.clear();
    world
}

fn limited(policy: &str) -> World {
    warm(json!({"concurrency": {"limit": 2, "policy": policy}}))
}

#[test]
fn a_quick_run_on_a_warm_pool_costs_one_admission_and_one_write() {
    let mut world = warm(json!({"timeout": "1m"}));
    let submitted = world.now;
    world.submit("run", json!({}));
    world.settle();
    let status = world.status("run");
    assert_eq!((status.phase, status.epoch, status.pool.as_deref()), (RunPhase::Running, 1, Some("default")));
    assert_eq!((status.started_at, status.deadline), (Some(submitted), Some(submitted + Duration::from_secs(60))));
    world.finish("run");
    world.pass(600.0);
    assert_eq!(world.log, ["admit", "bind"]);
}

#[test]
fn reconciling_a_stale_copy_of_a_finished_run_starts_nothing() {
    let mut world = warm(json!({}));
    world.submit("run", json!({}));
    let stale = world.runs["run"].clone();
    world.settle();
    world.finish("run");
    world.settle();
    let finished = world.runs["run"].clone();

    world.show(&stale);
    world.pass(5.0);
    assert_eq!(world.count("bind"), 2, "the stale copy was believed, and only the version check stopped it");
    assert_eq!((&world.runs["run"].status, world.pods.len()), (&finished.status, 1));
    world.show(&finished);
    world.pass(5.0);
    assert_eq!(world.pools["default"].status.as_ref().unwrap().running, 0);
}

#[test]
fn a_run_says_what_it_waits_for_and_starts_when_that_appears() {
    let mut world = warm(json!({}));
    world.submit("run", json!({"flowRef": {"name": "secret-flow"}, "pool": "other"}));
    for (missing, supply) in [
        (ObjectRef::new(Kind::Flow, "secret-flow"), (|world| world.flow("secret-flow", json!({}))) as fn(&mut World)),
        (ObjectRef::new(Kind::ExecutorPool, "other"), |world| world.pool("other", json!({}))),
        (ObjectRef::new(Kind::Secret, "secret-flow"), |world| _ = world.secrets.insert("secret-flow".into())),
    ] {
        world.pass(3.0);
        assert_eq!((&*world.state("run"), world.status("run").waiting_for), ("Pending ObjectMissing", vec![missing]));
        supply(&mut world);
    }
    world.pass(6.0);
    assert_eq!((&*world.state("run"), world.status("run").waiting_for), ("Running", vec![]));
}

#[test]
fn many_runs_that_lack_a_secret_share_one_poll_of_it() {
    let mut world = warm(json!({}));
    world.flow("secret-flow", json!({}));
    (0..50).for_each(|index| world.submit(&index.to_string(), json!({"flowRef": {"name": "secret-flow"}})));
    world.pass(5.0);
    world.log.clear();
    world.pass(300.0);
    assert_eq!(world.log, ["poll"; 12]);
}

#[test]
fn a_pending_timeout_counts_from_the_obstacle_and_survives_a_restart() {
    let mut world = World::with(json!({}), json!({"maxReplicas": 1, "runsPerPod": 1}));
    world.submit("first", json!({}));
    world.submit("queued", json!({"pendingTimeout": "10s"}));
    world.submit("lost", json!({"pendingTimeout": "10s", "flowRef": {"name": "none"}}));
    world.pass(8.0);
    world.restart();
    world.pass(3.0);
    assert_eq!([world.state("queued"), world.state("lost")], ["Pending Queued", "Failed PendingTimeout"]);
    assert_eq!(world.status("lost").message, "could not start within 10s: waiting for Flow `none`");

    world.refusal = Some("forbidden: exceeded quota");
    world.finish("first");
    world.pass(8.0);
    assert_eq!(world.state("queued"), "Pending PodRefused");
    world.pass(3.0);
    assert_eq!(world.state("queued"), "Failed PendingTimeout");
}

#[test]
fn a_run_with_no_pod_is_cancelled_and_timed_out_without_one() {
    let mut world = warm(json!({"concurrency": {"limit": 1}}));
    for (name, spec) in [("waiting", json!({})), ("late", json!({"timeout": "3s"})), ("queued", json!({}))] {
        world.submit(name, spec);
    }
    world.settle();
    let far = world.now + Duration::from_secs(3600);
    world.leave("waiting", RunPhase::Waiting, |status| status.wake_at = Some(far));
    world.pass(4.0);
    assert_eq!([world.state("late"), world.state("queued")], ["Failed Timeout", "Pending ConcurrencyLimit"]);
    world.edit("queued", |spec| spec.cancel = true);
    world.edit("waiting", |spec| spec.cancel = true);
    world.settle();
    assert_eq!([world.state("queued"), world.state("waiting")], ["Cancelled Cancelled"; 2]);
    assert_eq!(world.count("bind"), 1);
}

#[test]
fn a_thousand_waiting_runs_hold_no_pod_and_all_wake() {
    let mut world = World::with(json!({}), json!({"idleTimeout": "10s"}));
    world.submit_many(1_000);
    world.pass(2.0);
    let wake = world.now + Duration::from_secs(60);
    for run in world.running(None) {
        world.leave(&run, RunPhase::Waiting, |status| status.wake_at = Some(wake));
    }
    world.pass(30.0);
    assert!(world.pods.is_empty());
    world.restart();
    world.log.clear();
    world.pass(33.0);
    assert_eq!((world.running(None).len(), world.pods.len()), (1_000, 2));
    assert_eq!((world.count("admit"), world.count("write")), (0, 0));
}

#[test]
fn a_parent_wakes_when_its_child_has_ended_even_if_no_controller_saw_that() {
    let mut world = warm(json!({}));
    world.submit("parent", json!({}));
    world.submit("child", json!({}));
    world.settle();
    world.leave("parent", RunPhase::Waiting, |status| status.waiting_for = vec![ObjectRef::new(Kind::Run, "child")]);
    world.pass(5.0);
    assert_eq!(world.state("parent"), "Waiting");
    world.finish("child");
    world.restart();
    world.settle();
    assert_eq!((&*world.state("parent"), world.status("parent").epoch), ("Running", 2));
}

#[test]
fn children_are_cancelled_when_their_parent_ends_and_outlive_their_ttl_until_then() {
    let mut world = warm(json!({}));
    world.submit("parent", json!({}));
    let parent = json!({"name": "parent", "uid": world.runs["parent"].metadata.uid, "path": "call"});
    world.submit("done", json!({"parent": parent, "ttl": "1s"}));
    world.submit("busy", json!({"parent": parent}));
    world.settle();
    world.finish("done");
    world.pass(5.0);
    assert!(world.runs.contains_key("done") && !world.runs["busy"].spec.cancel);
    world.finish("parent");
    world.settle();
    assert!(!world.runs.contains_key("done") && world.runs["busy"].spec.cancel);
}

#[test]
fn ttl_spares_a_run_that_is_being_retried_and_can_be_set_afterwards() {
    let mut world = warm(json!({}));
    world.submit("first", json!({"ttl": "2s"}));
    world.settle();
    world.finish("first");
    world.submit("retry", json!({"retryOf": {"run": "first"}}));
    world.pass(5.0);
    assert!(world.runs.contains_key("first"));
    world.finish("retry");
    world.edit("retry", |spec| spec.ttl = "10s".parse().ok());
    world.pass(9.0);
    assert_eq!((world.runs.len(), world.status("retry").observed_generation), (1, Some(2)));
    world.pass(2.0);
    assert!(world.runs.is_empty());
}

#[test]
fn a_queue_is_served_in_order_of_creation_across_a_restart() {
    let mut world = limited("queue");
    let names = ["e", "d", "c", "b", "a"];
    names.iter().for_each(|name| world.submit(name, json!({})));
    world.pass(1.0);
    world.restart();
    for pair in names.windows(2) {
        world.settle();
        assert_eq!(world.running(None), [pair[1], pair[0]]);
        world.finish(pair[0]);
    }
}

#[test]
fn raising_a_limit_starts_the_runs_behind_it_and_deleting_a_run_frees_its_slot() {
    let mut world = limited("queue");
    world.submit_many(5);
    world.settle();
    world.flow("main", json!({"concurrency": {"limit": 3}}));
    world.settle();
    assert_eq!(world.running(None).len(), 3);
    world.delete("run-000");
    world.settle();
    assert_eq!(world.running(None), ["run-001", "run-002", "run-003"]);
}

#[test]
fn drop_cancels_the_newcomer() {
    let mut world = limited("drop");
    world.submit_many(3);
    world.settle();
    assert_eq!((world.running(None).len(), &*world.state("run-002")), (2, "Cancelled Dropped"));
}

#[test]
fn replace_asks_the_oldest_to_stop_and_starts_the_newest_once_it_has() {
    let mut world = limited("replace");
    world.submit_many(2);
    world.settle();
    world.submit("new", json!({}));
    world.settle();
    world.restart();
    world.pass(1.0);
    let asked = ["run-000", "run-001"].map(|run| world.status(run).cancel_requested);
    assert_eq!(asked, [Some("replaced by Run `new`, under the Flow's `concurrency`".into()), None]);
    assert_eq!((&*world.state("new"), world.runs["run-000"].spec.cancel), ("Pending ConcurrencyLimit", false));

    world.submit("newer", json!({}));
    world.submit("newest", json!({}));
    world.settle();
    assert_eq!(world.state("new"), "Cancelled Cancelled");
    world.leave("run-000", RunPhase::Cancelled, |_| {});
    world.leave("run-001", RunPhase::Pending, |_| {});
    world.settle();
    assert_eq!(
        (world.running(None), &*world.state("run-001")),
        (vec!["newer".into(), "newest".into()], "Cancelled Cancelled")
    );
}

#[test]
fn a_new_run_of_the_same_name_inherits_nothing() {
    let mut world = warm(json!({"concurrency": {"limit": 1}}));
    world.submit("run", json!({}));
    world.submit("next", json!({}));
    world.settle();
    // A watch that has to list again shows only the new one.
    world.submit("run", json!({}));
    world.pass(1.0);
    assert_eq!([world.state("next"), world.state("run")], ["Running", "Pending ConcurrencyLimit"]);
}
