//! Pools, their pods, and their access.

use serde_json::{Value, json};

use super::world::World;
use crate::api::RunPhase;

fn loads(world: &World) -> Vec<usize> {
    let mut loads: Vec<_> = world.pods.keys().map(|pod| world.running(Some(pod)).len()).collect();
    loads.sort_unstable();
    loads
}

fn finish_all(world: &mut World) {
    world.running(None).iter().for_each(|run| world.finish(run));
}

fn ready(world: &World) -> String {
    let condition = &world.pools["default"].status.as_ref().unwrap().conditions[0];
    format!("{} {}", condition.status, condition.reason)
}

fn busy(pool: Value, runs: usize) -> World {
    let mut world = World::with(json!({}), pool);
    world.submit_many(runs);
    world.pass(3.0);
    world
}

#[test]
fn a_pool_grows_with_its_queue_up_to_its_limit_and_shrinks_to_its_minimum() {
    let mut world = busy(json!({"minReplicas": 1, "maxReplicas": 3, "runsPerPod": 4, "idleTimeout": "10s"}), 14);
    let status = world.pools["default"].status.clone().unwrap();
    assert_eq!((loads(&world), status.replicas, status.running, status.queued), (vec![4, 4, 4], 3, 12, 2));
    assert_eq!(world.state("run-013"), "Pending Queued");
    for _ in 0..2 {
        finish_all(&mut world);
        world.settle();
    }
    world.pass(9.0);
    assert_eq!(world.pods.len(), 3);
    world.pass(2.0);
    assert_eq!((world.pods.len(), world.count("create pod")), (1, 3));
}

#[test]
fn the_pods_that_are_kept_share_the_load() {
    let mut world = busy(json!({"minReplicas": 3}), 0);
    world.submit_many(9);
    world.settle();
    assert_eq!(loads(&world), [3, 3, 3]);
}

#[test]
fn with_one_run_a_pod_no_pod_is_used_twice() {
    let mut world = busy(json!({"runsPerPod": 1, "maxReplicas": 2}), 5);
    for _ in 0..3 {
        assert!(world.running(None).len() <= 2);
        finish_all(&mut world);
        world.pass(2.0);
    }
    let pods: std::collections::BTreeSet<_> = world.runs.keys().filter_map(|run| world.status(run).executor).collect();
    assert_eq!((pods.len(), world.count("create pod"), world.pods.len()), (5, 5, 0));
}

#[test]
fn old_pods_drain_only_once_a_new_one_has_started() {
    let mut world = busy(json!({"maxReplicas": 2, "runsPerPod": 2}), 4);
    let waiting = json!({"waiting": {"reason": "ErrImagePull"}});
    world.stuck = Some(json!({"containerStatuses": [{"name": "executor", "state": waiting}]}));
    world.settings.image = "weir:broken".into();
    world.restart();
    world.pass(60.0);
    assert_eq!((loads(&world), ready(&world)), (vec![0, 2, 2], "False ImageUnavailable".into()));

    (world.stuck, world.settings.image) = (None, "weir:2".into());
    world.restart();
    world.pass(5.0);
    assert_eq!((loads(&world), ready(&world)), (vec![2, 2], "True Available".into()));
    assert!(world.runs.keys().all(|run| (world.status(run).epoch, world.status(run).crashes) == (2, 0)));
}

#[test]
fn a_refused_pod_is_tried_again_ever_more_slowly_and_its_cause_is_written_once() {
    let mut world = World::with(json!({}), json!({}));
    world.refusal = Some("forbidden: exceeded quota");
    world.submit("run", json!({}));
    world.pass(120.0);
    assert_eq!(world.status("run").message, "an executor pod cannot be created: forbidden: exceeded quota");
    assert_eq!((&*ready(&world), world.count("write"), world.count("create pod")), ("False PodRefused", 1, 10));
    world.refusal = None;
    world.pass(32.0);
    assert_eq!([world.state("run"), ready(&world)], ["Running", "True Available"]);
}

#[test]
fn an_executor_that_dies_as_it_starts_is_replaced_with_backoff_and_no_run_is_blamed() {
    let mut world = World::with(json!({}), json!({}));
    let state = json!({"terminated": {"exitCode": 2, "message": "starting\nerror: no such option\n"}});
    world.stuck = Some(json!({"phase": "Failed", "containerStatuses": [{"name": "executor", "state": state}]}));
    world.submit("run", json!({"pendingTimeout": "1m"}));
    world.pass(65.0);
    let status = world.status("run");
    assert_eq!((&*status.reason, status.crashes), ("PendingTimeout", 0));
    assert!(status.message.ends_with("crashed with exit code 2 as it started. error: no such option"), "{status:?}");
    assert!(world.count("create pod") <= 8, "{:?}", world.log);
}

#[test]
fn a_run_that_keeps_killing_its_executor_fails_and_its_neighbours_do_not() {
    for pods in [1, 10] {
        let mut world = busy(json!({"maxReplicas": pods}), 100);
        for _ in 0..200 {
            match world.status("run-042") {
                status if status.phase == RunPhase::Running => world.crash(&status.executor.unwrap()),
                _ => finish_all(&mut world),
            }
            world.pass(0.5);
        }
        let status = world.status("run-042");
        assert_eq!((&*world.state("run-042"), status.crashes), ("Failed ExecutorCrashed", 4));
        assert!(status.message.contains("OOMKilled"), "{}", status.message);
        assert_eq!(world.runs.keys().filter(|run| world.state(run) == "Succeeded").count(), 99);
    }
}

#[test]
fn a_suspect_gets_a_pod_even_if_newer_runs_keep_coming() {
    let mut world = busy(json!({"maxReplicas": 1}), 2);
    world.leave("run-000", RunPhase::Pending, |status| status.crashes = 1);
    world.submit("newer", json!({}));
    world.pass(1.0);
    assert_eq!(world.running(None), ["run-001"]);
    world.finish("run-001");
    world.settle();
    assert_eq!(world.running(None), ["run-000"]);
}

#[test]
fn a_deleted_pod_costs_its_runs_no_crash() {
    let mut world = busy(Value::Null, 3);
    world.remove_pod(&world.status("run-000").executor.unwrap());
    world.pass(2.0);
    assert!(world.runs.keys().all(|run| (world.status(run).epoch, world.status(run).crashes) == (2, 0)));
}

#[test]
fn a_lease_runs_out_only_over_time_in_which_the_controller_could_see() {
    let mut world = busy(Value::Null, 1);
    let pod = world.status("run-000").executor.unwrap();
    world.pods.get_mut(&pod).unwrap().silent = true;
    world.pass(15.0);
    world.blind_at = world.now;
    world.pass(19.0);
    assert_eq!(world.status("run-000").epoch, 1);
    world.pass(3.0);
    assert!(world.status("run-000").epoch == 2 && world.pods[&pod].deleted);
    world.pass(60.0);
    assert_eq!(world.count("delete pod"), 1, "a pod on a dead node stays Terminating, and is left alone");
}

#[test]
fn the_default_pool_gives_way_to_one_that_a_user_applies() {
    let mut world = busy(Value::Null, 1);
    world.pool("default", json!({"store": {"connection": "db"}}));
    world.submit("later", json!({}));
    world.pass(1.0);
    assert_eq!([world.status("run-000"), world.status("later")].map(|s| s.storage.store), [None, Some("db".into())]);
    assert_eq!((loads(&world), world.status("run-000").epoch), (vec![2], 1));
}

#[test]
fn the_role_follows_the_secrets_that_are_named() {
    let mut world = World::with(json!({}), Value::Null);
    world.connection("api", &["a"]);
    world.pass(5.0);
    assert_eq!(world.granted, None, "nothing is made for a namespace until it has a Run");
    world.submit("run", json!({}));
    world.connection("db", &["a", "b"]);
    world.pass(5.0);
    assert_eq!(world.granted, Some(["a".into(), "b".into()].into()));
    world.connection("db", &[]);
    world.settle();
    assert_eq!(world.granted, Some(["a".into()].into()));
}

#[test]
fn nothing_is_left_in_a_namespace_that_has_no_more_use_for_it() {
    let mut world = World::new(1);
    world.settings.default_pool.min_replicas = 1;
    world.restart();
    world.submit("run", json!({}));
    world.pass(400.0);
    assert!(world.pods.len() == 1 && world.granted.is_some());
    world.delete("run");
    world.pass(5.0);
    assert!(world.pods.is_empty() && world.granted.is_none() && world.is_forgotten());
}
