//! Runs on both stores while the cluster is broken around them.
//!
//! These restart the API server and PostgreSQL, so `hack/test` runs them last and one at a time. `WEIR_CHAOS_RUNS`
//! says how many Runs there are.

mod cluster {
    mod postgres {
        use super::super::*;

        #[tokio::test(flavor = "multi_thread")]
        #[ignore = "needs a cluster and PostgreSQL to itself"]
        async fn no_run_is_lost_or_stuck_and_no_payment_arrives_twice() {
            let site = Site::new().await;
            let runs = std::env::var("WEIR_CHAOS_RUNS").map_or(200, |runs| runs.parse().expect("a number"));
            let gentle = [Fault::DrainExecutors, Fault::UpgradeChart, Fault::DrainExecutors];
            assert_eq!(site.endure("gentle", runs / 4, &gentle).await, 0, "draining interrupted a call");
            let violent = [
                Fault::KillExecutors,
                Fault::KillLeader,
                Fault::RestartPostgres,
                Fault::RestartApi,
                Fault::KillExecutors,
                Fault::CutExecutorOff,
                Fault::UpgradeChart,
            ];
            site.endure("violent", runs - runs / 4, &violent).await;
            if runs >= 2_000 {
                crate::executor::waiting_runs_hold_no_pod_and_all_wake(1_000).await;
            }
        }
    }
}

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::{DeleteParams, ListParams, PostParams};
use serde_json::json;
use tokio::time::sleep;
use weir::api::{Run, RunPhase};

use crate::support::{
    Command, Mock, Namespace, Reach, eventually, helm, kubectl, manifests, repository, resource, tier,
};

/// Three payments, with a read, a loop of sub-flows and, for one Run in eight, a wait that parks it.
const FLOWS: &str = r#"
apiVersion: weir.dev/v1alpha1
kind: Flow
metadata: {name: item}
spec:
  nodes: [{name: pay, http: {connection: api, path: /pay, body: ["{{ run.name }}", "{{ input }}"]}}]
---
apiVersion: weir.dev/v1alpha1
kind: Flow
metadata: {name: main}
spec:
  nodes:
    - {name: deposit, input: deposit, flow: {name: item}}
    - {name: look, http: {connection: api, method: GET, path: /look}}
    - {name: rest, wait: {for: "{{ '6s' if run.input % 8 < 1 else '10ms' }}"}}
    - {name: each, forEach: {items: [a, b], node: one}}
    - {name: one, flow: {name: item}}
  edges: [{from: deposit, to: look}, {from: look, to: rest}, {from: rest, to: each}]
"#;

const POOLS: [&str; 2] = ["objects", "postgres"];
const RELEASE_NAMESPACE: &str = "--namespace=weir-system";

#[derive(Clone, Copy, Debug)]
enum Fault {
    DrainExecutors,
    UpgradeChart,
    KillExecutors,
    KillLeader,
    RestartApi,
    RestartPostgres,
    CutExecutorOff,
}

struct Site {
    namespace: Namespace,
    mock: Mock,
    upgraded: AtomicBool,
}

async fn hack(script: &str, arguments: &[&str]) -> String {
    Command::new(repository(&format!("hack/{script}")), arguments).succeed().await
}

/// Heals a pod that was cut off, even if the test fails.
struct Cut(String);

impl Drop for Cut {
    fn drop(&mut self) {
        let _ = std::process::Command::new(repository("hack/cluster")).args(["heal", &self.0]).status();
    }
}

impl Site {
    async fn new() -> Self {
        let mock = Mock::start(Reach::Pods, json!({"/pay": {"delay": 0.3}, "/look": {"delay": 1.5}})).await;
        let (namespace, database) = (Namespace::create("chaos").await, tier::Postgres::create().await);
        let pools = [
            resource("Connection", "db", json!({"postgres": {"url": database.pod_url()}})),
            resource("ExecutorPool", POOLS[0], json!({"runsPerPod": 50, "maxReplicas": 4})),
            resource(
                "ExecutorPool",
                POOLS[1],
                json!({"runsPerPod": 50, "maxReplicas": 4, "store": {"connection": "db"}}),
            ),
        ];
        namespace.apply(&format!("{}---{FLOWS}", manifests(mock.resources().iter().chain(&pools)))).await;
        Self { namespace, mock, upgraded: AtomicBool::new(false) }
    }

    /// Keeps Runs coming during each fault, checks them all once they have ended, and gives how many were interrupted.
    async fn endure(&self, stage: &str, count: usize, faults: &[Fault]) -> usize {
        let began = Instant::now();
        for (place, &fault) in faults.iter().enumerate() {
            let numbers = count * place / faults.len()..count * (place + 1) / faults.len();
            let pause = Duration::from_secs(6) / numbers.len() as u32;
            let submit = async {
                for number in numbers {
                    tokio::join!(self.submit(stage, number), sleep(pause));
                }
            };
            let strike = async {
                sleep(Duration::from_secs(3)).await;
                self.inflict(fault).await;
            };
            tokio::join!(submit, strike);
        }
        let runs = eventually("every Run to end", async || {
            sleep(Duration::from_secs(1)).await;
            let runs = self.namespace.api::<Run>().list(&ListParams::default().labels(&format!("stage={stage}"))).await;
            let runs = runs.map_err(|error| error.to_string())?.items;
            let open: Vec<_> =
                runs.iter().filter(|run| !run.phase().is_final()).map(|run| (run.name_any(), &run.status)).collect();
            if open.is_empty() { Ok(runs) } else { Err(format!("{} Runs, such as {:?}", open.len(), open[0])) }
        })
        .await;
        assert_eq!(runs.len(), count, "a Run was lost");

        let mut payments = BTreeMap::<String, Vec<String>>::new();
        for body in self.mock.bodies("/pay") {
            let (run, item) = serde_json::from_value(body).unwrap();
            payments.entry(run).or_default().push(item);
        }
        let (mut interrupted, mut moved) = (0, 0);
        for run in &runs {
            let (name, status) = (run.name_any(), run.status.as_ref().unwrap());
            let mut paid = payments.remove(&name).unwrap_or_default();
            paid.sort();
            assert!(paid.windows(2).all(|pair| pair[0] != pair[1]), "{name} paid twice: {paid:?}");
            if status.phase == RunPhase::Succeeded {
                assert_eq!(paid, ["a", "b", "deposit"], "{name}");
            } else {
                assert_eq!(status.reason, "NodeInterrupted", "{name}: {}", status.message);
                interrupted += 1;
            }
            let parks = run.spec.input.as_ref().and_then(|input| input.as_u64()).is_some_and(|number| number % 8 == 0);
            moved += usize::from(status.epoch > 1 + u64::from(parks));
        }
        println!(
            "{stage}: {count} Runs in {:.0?}; {moved} were moved, and {interrupted} ended interrupted",
            began.elapsed()
        );
        assert!(moved > 0, "the faults met no Run");
        interrupted
    }

    async fn submit(&self, stage: &str, number: usize) {
        let spec = json!({"flowRef": {"name": "main"}, "input": number, "pool": POOLS[(number + number / 8) % 2]});
        let mut run: Run = serde_json::from_value(resource("Run", &format!("{stage}-{number}"), spec)).unwrap();
        run.labels_mut().insert("stage".into(), stage.into());
        eventually("a Run to be created", async || {
            match self.namespace.api().create(&PostParams::default(), &run).await {
                Err(kube::Error::Api(refusal)) if refusal.code == 409 => Ok(()),
                created => created.map(drop),
            }
        })
        .await;
    }

    /// The pods that hold Runs at this moment.
    async fn busy_pods(&self) -> Vec<String> {
        eventually("a pod with Runs", async || {
            let running = self.namespace.api::<Run>().list(&ListParams::default().fields("status.phase=Running")).await;
            let running = running.map_err(|error| error.to_string())?;
            let pods: std::collections::BTreeSet<_> =
                running.into_iter().filter_map(|run| run.status?.executor).collect();
            if pods.is_empty() { Err("none".to_owned()) } else { Ok(pods.into_iter().collect()) }
        })
        .await
    }

    async fn inflict(&self, fault: Fault) {
        let pods = self.namespace.api::<Pod>();
        match fault {
            Fault::DrainExecutors | Fault::KillExecutors => {
                let grace_period_seconds = matches!(fault, Fault::KillExecutors).then_some(0);
                for pod in self.busy_pods().await {
                    // It may have gone by itself meanwhile.
                    let _ = pods.delete(&pod, &DeleteParams { grace_period_seconds, ..DeleteParams::default() }).await;
                }
            }
            Fault::UpgradeChart => {
                // The executors' spec changes too, as it would with a new image, so they are all replaced.
                let policy = if self.upgraded.fetch_xor(true, Ordering::Relaxed) { "Never" } else { "IfNotPresent" };
                let upgrade =
                    helm(&["upgrade", "weir", RELEASE_NAMESPACE, "--reuse-values", "--force-conflicts", "--wait"]);
                upgrade
                    .args([repository("charts/weir")])
                    .args([format!("--set=image.pullPolicy={policy}")])
                    .succeed()
                    .await;
            }
            Fault::KillLeader => {
                let holder =
                    kubectl(&["get", "lease/weir-leader", RELEASE_NAMESPACE, "-o=jsonpath={.spec.holderIdentity}"]);
                kubectl(&["delete", "pod", &holder.succeed().await, RELEASE_NAMESPACE, "--force"]).succeed().await;
            }
            Fault::RestartApi => drop(hack("cluster", &["restart-api"]).await),
            Fault::RestartPostgres => drop(hack("services", &["restart", "postgres"]).await),
            Fault::CutExecutorOff => {
                let mut cuts = vec![];
                for pod in self.busy_pods().await {
                    let address = pods.get_opt(&pod).await.unwrap().and_then(|pod| pod.status?.pod_ip);
                    for address in address.into_iter() {
                        hack("cluster", &["isolate", &address]).await;
                        cuts.push(Cut(address));
                    }
                }
                // Longer than an executor's Lease, so that its Runs are moved while it still lives.
                sleep(Duration::from_secs(25)).await;
            }
        }
    }
}
