//! What the controller counts. No label holds the name of a Run or a pod.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;
use prometheus_client::encoding::prometheus_text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};

use super::scheduler::Census;
use crate::api::{ExecutorPoolStatus, Kind, RunPhase};

type By<M, const N: usize> = Family<[(&'static str, String); N], M>;

pub struct Metrics {
    registry: Registry,
    leader: Gauge,
    binds: Counter,
    start_delay: Histogram,
    ended: By<Counter, 1>,
    lost: By<Counter, 1>,
    errors: By<Counter, 1>,
    reviews: By<Counter, 2>,
    triggered: By<Counter, 1>,
    /// Gauges are made from these at each scrape, so that those of a namespace go when it does.
    censuses: Mutex<HashMap<String, Census>>,
}

fn add<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
    registry.register(format!("weir_{name}"), help, metric.clone());
    metric
}

impl Default for Metrics {
    fn default() -> Self {
        let mut registry = Registry::default();
        let r = &mut registry;
        let seconds = Histogram::new(exponential_buckets(0.001, 4.0, 12));
        Self {
            leader: add(r, "controller_leader", "Whether this replica is the leader", Gauge::default()),
            binds: add(r, "binds", "Times that a Run was bound to an executor", Counter::default()),
            start_delay: add(r, "run_start_delay_seconds", "Time from seeing a Run to first binding it", seconds),
            ended: add(r, "runs_ended", "Runs that have ended", By::default()),
            lost: add(r, "executors_lost", "Executors that crashed, or went away with Runs", By::default()),
            errors: add(r, "controller_errors", "Requests to the API server that failed", By::default()),
            reviews: add(r, "webhook_reviews", "Objects that the webhook has judged", By::default()),
            triggered: add(r, "trigger_requests", "Requests to Triggers", By::default()),
            censuses: Mutex::default(),
            registry,
        }
    }
}

impl Metrics {
    pub fn set_leading(&self, leading: bool) {
        self.leader.set(leading.into());
        self.censuses.lock().clear();
    }

    /// Counts a bind, with how long the Run waited if this is its first.
    pub fn bound(&self, waited: Option<Duration>) {
        self.binds.inc();
        waited.into_iter().for_each(|waited| self.start_delay.observe(waited.as_secs_f64()));
    }

    pub fn ended(&self, phase: RunPhase) {
        self.ended.get_or_create(&[("phase", format!("{phase:?}"))]).inc();
    }

    pub fn lost(&self, reason: &str) {
        self.lost.get_or_create(&[("reason", reason.into())]).inc();
    }

    pub fn failed(&self, action: &str) {
        self.errors.get_or_create(&[("action", action.into())]).inc();
    }

    pub fn reviewed(&self, kind: Kind, allowed: bool) {
        self.reviews.get_or_create(&[("kind", format!("{kind:?}")), ("allowed", allowed.to_string())]).inc();
    }

    pub fn triggered(&self, code: u16) {
        self.triggered.get_or_create(&[("code", code.to_string())]).inc();
    }

    /// Replaces the counts of a namespace.
    pub fn count(&self, namespace: &str, census: Option<Census>) {
        let mut censuses = self.censuses.lock();
        match census {
            Some(census) => censuses.insert(namespace.into(), census),
            None => censuses.remove(namespace),
        };
    }

    /// Everything, in Prometheus' text format.
    pub fn render(&self) -> String {
        type Count = fn(&ExecutorPoolStatus) -> u32;
        let of_pools: [(&str, &str, Count); 4] = [
            ("pool_pods", "Executor pods that exist", |pool| pool.replicas),
            ("pool_ready_pods", "Executor pods that take Runs", |pool| pool.ready_replicas),
            ("pool_running_runs", "Runs that are bound to the pool's pods", |pool| pool.running),
            ("pool_queued_runs", "Runs that wait for room in the pool", |pool| pool.queued),
        ];
        let mut gauges = Registry::default();
        let runs: By<Gauge, 2> = add(&mut gauges, "runs", "Runs that exist", By::default());
        let pools =
            of_pools.map(|(name, help, count)| (add(&mut gauges, name, help, By::<Gauge, 2>::default()), count));
        for (namespace, census) in &*self.censuses.lock() {
            let labels = |name, value| [("namespace", namespace.clone()), (name, value)];
            for (phase, count) in &census.phases {
                runs.get_or_create(&labels("phase", format!("{phase:?}"))).set((*count).into());
            }
            for (name, status) in &census.pools {
                for (gauge, count) in &pools {
                    gauge.get_or_create(&labels("pool", name.clone())).set(count(status).into());
                }
            }
        }
        let mut text = String::new();
        for registry in [&self.registry, &gauges] {
            encode(&mut text, registry).expect("a String takes all that is written to it");
        }
        text
    }
}
