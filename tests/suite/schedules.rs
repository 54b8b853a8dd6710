//! Schedules, ClusterSchedules and ClusterFlows.

use std::time::Duration;

use serde_json::{Value, json};
use weir::api::Time;

use crate::support::{Namespace, condition, eventually, kubectl, manifests, repository, resource, weir};

fn sample() -> String {
    std::fs::read_to_string(repository("config/samples/schedules.yaml")).unwrap()
}

/// A schedule with two mistakes, and what is said of them wherever it is checked.
fn mistaken() -> (String, [&'static str; 2]) {
    let spec = json!({"cron": "61 * * * *", "timeZone": "Mars/Olympus", "run": {"flowRef": {"name": "f"}}});
    let messages = ["cron: the minute is from 0 to 59, not `61`", "timeZone: `Mars/Olympus` is not an IANA time zone"];
    (manifests(&[resource("Schedule", "bad", spec)]), messages)
}

/// Cluster-scoped objects, which are deleted when this is dropped.
struct Shared(Vec<String>);

impl Drop for Shared {
    fn drop(&mut self) {
        kubectl(&["delete", "--ignore-not-found", "--wait=false"]).args(&self.0).blocking();
    }
}

/// Makes it seem that the controller has been away for some days, which saves waiting for a slot.
async fn backdate(namespace: &Namespace, object: &str, days: i64) {
    let then = Time::from_millis(Time::now().0.as_millisecond() - days * 86_400_000);
    let patch = json!({"status": {"decidedUntil": then}}).to_string();
    namespace.kubectl(&["patch", object, "--subresource=status", "--type=merge", "--patch", &patch]).succeed().await;
}

/// A daily time that is hours away.
fn far_off() -> String {
    (Time::now() + Duration::from_secs(12 * 3_600)).0.strftime("0 %H * * *").to_string()
}

#[tokio::test]
async fn next_prints_the_slots_across_a_change_of_the_clocks() {
    let lines = weir(&["next", "-", "--from", "2027-03-14T00:00:00Z", "--count", "3"]).stdin(sample()).succeed().await;
    let expected = [
        "2027-03-14T10:00:00Z  Sun 2027-03-14 03:00 PDT  nightly-roll-call",
        "2027-03-15T08:00:00Z  Mon 2027-03-15 09:00 CET  morning",
        "2027-03-15T09:30:00Z  Mon 2027-03-15 02:30 PDT  nightly-roll-call",
    ];
    assert_eq!(lines.lines().collect::<Vec<_>>(), expected);
}

#[tokio::test]
async fn lint_and_next_refuse_a_bad_cron_and_an_unknown_zone_by_name() {
    let (manifest, messages) = mistaken();
    for command in ["lint", "next"] {
        let output = weir(&[command, "-"]).stdin(&manifest).output().await;
        assert!(output.code == Some(2) && messages.iter().all(|it| output.printed().contains(it)), "{output:#?}");
    }
}

#[tokio::test]
async fn a_cluster_flow_runs_on_a_laptop_and_sees_its_slot() {
    let spec = json!({"flowRef": {"kind": "ClusterFlow", "name": "roll-call"}, "scheduledAt": "2027-03-14T10:00:00Z"});
    let folder = crate::support::Folder::with(&[("a.yaml", &(sample() + &manifests(&[resource("Run", "r", spec)])))]);
    assert!(folder.weir(&["run", "a.yaml"]).succeed().await.contains("was here at 2027-03-14T10:00:00Z"));
}

mod cluster {
    use super::*;

    #[tokio::test]
    #[ignore = "needs a cluster"]
    async fn the_sample_runs_its_cluster_flow_by_slot_and_by_hand() {
        let namespace = Namespace::create("schedule").await;
        let name = &namespace.name;
        let (flow, nightly) = (format!("clusterflow/{name}"), format!("clusterschedule/nightly-{name}"));
        let _shared = Shared(vec![flow.clone(), nightly.clone()]);
        let sample = sample().replace("roll-call", name).replace("jitter: 10m", "jitter: 1s");
        let early = resource("Run", "early", json!({"flowRef": {"kind": "ClusterFlow", "name": name}}));
        namespace.apply(&manifests(&[early])).await;
        namespace.wait_for("runs", "early", |run| run["status"]["reason"] == "ObjectMissing").await;
        kubectl(&["label", "namespace", name, &format!("weir.dev/{name}=true")]).succeed().await;
        namespace.apply(&sample).await;
        namespace.kubectl(&["wait", "--for=condition=Ready", &flow, &nightly, "schedule/morning"]).succeed().await;
        assert_eq!(namespace.finished("early").await["status"]["phase"], "Succeeded");

        backdate(&namespace, &nightly, 2).await;
        kubectl(&["wait", "--for=jsonpath={.status.latest.succeeded}=1", &nightly]).succeed().await;
        let runs = namespace.list("runs").await;
        let run = runs.iter().find(|run| run["metadata"]["ownerReferences"][0]["kind"] == "ClusterSchedule").unwrap();
        let slot = run["spec"]["scheduledAt"].as_str().unwrap();
        assert_eq!(run["status"]["output"], format!("{name} was here at {slot}"));
        assert_eq!([&run["spec"]["ttl"], &run["metadata"]["labels"]["weir.dev/flow"]], ["7d", name]);

        let output = namespace.weir(&["submit", "--schedule", "morning", "--watch"]).succeed().await;
        assert!(output.starts_with(&format!("{name} was here at 2")), "{output}");
        let (manifest, messages) = mistaken();
        let refusal = namespace.kubectl(&["apply", "-f", "-"]).stdin(manifest).output().await;
        assert!(messages.iter().all(|message| refusal.stderr.contains(message)), "{refusal:#?}");
    }

    #[tokio::test]
    #[ignore = "needs a cluster"]
    async fn a_slot_replaces_the_run_before_it_which_is_then_pruned() {
        let namespace = Namespace::create("replace").await;
        let run = json!({"flowRef": {"name": "absent"}});
        let spec = json!({"cron": far_off(), "overlap": "replace", "history": 0, "run": run});
        namespace.apply(&manifests(&[resource("Schedule", "s", spec)])).await;
        namespace.wait_for("schedules", "s", |it| condition(it, "Ready")["status"] == "True").await;
        let ago = |days: i64| Time::from_millis((Time::now().0.as_second() - days * 86_400) * 1_000);
        for slot in [ago(2), ago(1)] {
            let patch = json!({"status": {"pending": [{"namespace": namespace.name, "slots": [slot]}]}}).to_string();
            let arguments = ["patch", "schedule/s", "--subresource=status", "--type=merge", "--patch", &patch];
            namespace.kubectl(&arguments).succeed().await;
            eventually("only the slot's Run, released", async || match &namespace.list("runs").await[..] {
                [run] if run["spec"]["scheduledAt"] == json!(slot) && run["metadata"]["finalizers"].is_null() => Ok(()),
                runs => Err(Value::from(runs)),
            })
            .await;
        }
    }
}

mod chaos {
    mod cluster {
        use k8s_openapi::api::core::v1;
        use kube::api::ListParams;
        use kube::{Api, ResourceExt};
        use weir::api::{ClusterSchedule, Run};

        use super::super::*;

        #[tokio::test]
        #[ignore = "needs a cluster to itself"]
        async fn fifty_namespaces_get_one_run_each_for_each_slot_though_the_leader_is_killed() {
            let home = Namespace::create("fleet").await;
            let (name, client) = (&home.name, &home.client);
            let (object, members) = (format!("clusterschedule/{name}"), (0..50).map(|n| format!("{name}-{n}")));
            let _shared = Shared(members.clone().map(|it| format!("namespace/{it}")).chain([object.clone()]).collect());
            for member in members {
                let member = json!({"metadata": {"name": member, "labels": {"fleet": name}}});
                let member: v1::Namespace = serde_json::from_value(member).unwrap();
                Api::all(client.clone()).create(&Default::default(), &member).await.unwrap();
            }
            // The Flow is missing, so that the Runs start no pods.
            let spec = json!({
                "cron": far_off(), "catchUp": "all", "catchUpWindow": "3d", "startsPerSecond": 20,
                "namespaceSelector": {"matchLabels": {"fleet": name}}, "run": {"flowRef": {"name": "absent"}},
            });
            home.apply(&manifests(&[resource("ClusterSchedule", name, spec)])).await;
            kubectl(&["wait", "--for=condition=Ready", &object]).succeed().await;
            let system = "--namespace=weir-system";
            let leader = kubectl(&["get", "lease/weir-leader", system, "-o=jsonpath={.spec.holderIdentity}"]);
            let leader = leader.succeed().await;
            let (runs, ours) = (Api::<Run>::all(client.clone()), format!("weir.dev/schedule={name}"));
            let list = async || runs.list(&ListParams::default().labels(&ours)).await.unwrap().items;

            backdate(&home, &object, 2).await;
            let first = eventually("a first Run", async || list().await.pop().ok_or("none")).await;
            // Deleted before its slot is recorded, it must not come back.
            let deleted = Api::<Run>::namespaced(client.clone(), &first.namespace().unwrap());
            deleted.delete(&first.name_any(), &Default::default()).await.unwrap();
            kubectl(&["delete", "pod", &leader, system, "--force"]).succeed().await;
            assert!(list().await.len() < 99, "the leader was killed too late to prove anything");

            let schedules = Api::<ClusterSchedule>::all(client.clone());
            let runs = eventually("every slot to be served", async || {
                tokio::time::sleep(Duration::from_millis(500)).await;
                let (status, runs) = (schedules.get(name).await.unwrap().status.unwrap(), list().await);
                let settled = status.pending.is_empty() && runs.iter().all(|run| run.finalizers().is_empty());
                if settled && status.active as usize == runs.len() { Ok(runs) } else { Err(json!(status)) }
            })
            .await;
            let place = |run: &Run| (run.namespace(), run.spec.scheduled_at);
            let places: std::collections::BTreeSet<_> = runs.iter().chain([&first]).map(place).collect();
            assert_eq!((runs.len(), places.len()), (99, 100));
        }
    }
}
