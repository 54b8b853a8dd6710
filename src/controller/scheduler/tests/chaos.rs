//! Everything at once, at random.

use std::time::Duration;

use serde_json::json;

use super::world::World;
use crate::api::RunPhase;

const LIMIT: usize = 3;

fn disturb(world: &mut World) {
    let random = &mut world.random.fork();
    let (run, pod) = (random.choice(world.runs.keys()).cloned(), random.choice(world.pods.keys()).cloned());
    let (running, wake) = (random.choice(world.running(None)), world.now + Duration::from_secs(random.u64(..20)));
    match (random.u8(..100), run, running, pod) {
        (..30, ..) => {
            let flow = random.choice(["main", "queue", "replace", "drop", "late"]);
            let pool = random.choice(["default", "single"]);
            let ttl = random.choice([None, Some("2s")]).flatten();
            world.submit(&random.u32(..).to_string(), json!({"flowRef": {"name": flow}, "pool": pool, "ttl": ttl}));
        }
        (30..45, _, Some(run), _) => world.finish(&run),
        (45..52, _, Some(run), _) => world.leave(&run, RunPhase::Waiting, |status| status.wake_at = Some(wake)),
        (52..55, Some(run), ..) => world.edit(&run, |spec| spec.cancel = true),
        (55..57, Some(run), ..) => world.delete(&run),
        (57..59, .., Some(pod)) => world.crash(&pod),
        (59..61, .., Some(pod)) => world.remove_pod(&pod),
        (61, .., Some(pod)) => world.pods.get_mut(&pod).unwrap().silent = true,
        (62, ..) => world.restart(),
        (63, ..) => {
            world.settings.image = random.u8(..).to_string();
            world.restart();
        }
        (64, ..) => world.refusal = world.refusal.xor(Some("forbidden")),
        _ => world.tick(),
    }
}

fn check_limits(world: &World, seed: u64) {
    let under_way = world.runs.values().filter(|run| !run.phase().is_final());
    let slots: Vec<_> = under_way.filter_map(|run| run.status.as_ref()?.slot.as_ref()).collect();
    assert!(slots.iter().all(|slot| slots.iter().filter(|other| *other == slot).count() <= LIMIT), "seed {seed}");
    // A write whose outcome was unknown can land on a pod whose room has since been given away.
    for pod in world.pods.keys().filter(|_| world.flakiness == 0.0) {
        let room = if pod.starts_with("weir-single") { 1 } else { 4 };
        assert!(world.running(Some(pod)).len() <= room, "seed {seed}: {pod}");
    }
}

#[test]
fn whatever_happens_limits_hold_every_run_ends_and_the_controller_falls_silent() {
    for seed in 0..24 {
        let mut world = World::new(seed);
        world.flakiness = if seed % 2 == 0 { 0.0 } else { 0.2 };
        world.flow("main", json!({}));
        for policy in ["queue", "replace", "drop"] {
            world.flow(policy, json!({"concurrency": {"limit": LIMIT, "policy": policy}}));
        }
        world.pool("default", json!({"maxReplicas": 3, "runsPerPod": 4, "idleTimeout": "5s"}));
        world.pool("single", json!({"maxReplicas": 3, "runsPerPod": 1, "idleTimeout": "0s"}));
        for _ in 0..300 {
            disturb(&mut world);
            for _ in 0..world.random.u8(..12) {
                world.step();
                check_limits(&world, seed);
            }
        }

        world.refusal = None;
        world.flow("late", json!({}));
        for _ in 0..200 {
            world.pass(2.0);
            check_limits(&world, seed);
            let alive = world.pods.iter().filter(|(_, pod)| !pod.silent);
            let runs: Vec<_> = alive.flat_map(|(pod, _)| world.running(Some(pod))).collect();
            runs.iter().for_each(|run| world.finish(run));
        }
        let stuck: Vec<_> =
            world.runs.values().filter(|run| !run.phase().is_final() || run.spec.ttl.is_some()).collect();
        assert!(stuck.is_empty(), "seed {seed}: {stuck:?}");
        assert!(world.pods.values().all(|pod| pod.deleted), "seed {seed}");
        world.log.clear();
        world.pass(100.0);
        assert_eq!(world.log, [""; 0], "seed {seed}");
    }
}
