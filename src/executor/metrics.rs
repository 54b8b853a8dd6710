//! What an executor counts.

use std::sync::atomic::AtomicU64;
use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::api::{Outcome, RunSpec, RunStatus, Usage};

type Labels<T, const N: usize> = [(&'static str, T); N];

/// An executor's metrics. No label holds a Run's name or a node's, so their number stays small.
pub struct Metrics {
    /// Runs under way.
    pub running: Gauge,
    runs: Family<Labels<String, 2>, Histogram>,
    nodes: Family<Labels<&'static str, 2>, Histogram>,
    tokens: Family<Labels<String, 2>, Counter>,
    cost: Family<Labels<String, 1>, Counter<f64, AtomicU64>>,
}

fn seconds() -> Histogram {
    Histogram::new(exponential_buckets(0.001, 4.0, 12))
}

fn flow(run: &RunSpec) -> (&'static str, String) {
    ("flow", run.flow_ref.as_ref().map(|flow| flow.name.clone()).unwrap_or_default())
}

impl Metrics {
    /// New metrics, in `registry`.
    pub fn new(registry: &mut Registry) -> Self {
        let (runs, nodes) =
            (Family::new_with_constructor(seconds as fn() -> _), Family::new_with_constructor(seconds as fn() -> _));
        let metrics =
            Self { running: Gauge::default(), runs, nodes, tokens: Family::default(), cost: Family::default() };
        registry.register("weir_executor_runs", "Runs under way in this executor", metrics.running.clone());
        registry.register("weir_run_duration_seconds", "Time from a Run's start to its end", metrics.runs.clone());
        registry.register("weir_node_duration_seconds", "Time that a node's last attempt took", metrics.nodes.clone());
        registry.register("weir_model_tokens", "Tokens that model calls used", metrics.tokens.clone());
        registry.register("weir_model_cost", "What calls to priced Models cost", metrics.cost.clone());
        metrics
    }

    pub(super) fn run_ended(&self, run: &RunSpec, status: &RunStatus) {
        let labels = [flow(run), ("phase", format!("{:?}", status.phase))];
        self.runs.get_or_create(&labels).observe(status.duration.unwrap_or_default().0.as_secs_f64());
    }

    pub(super) fn node_ended(&self, kind: &'static str, outcome: &Outcome, took: Duration) {
        let outcome = match outcome {
            Outcome::Ordinary(_) => "ordinary",
            Outcome::Fault(fault) => fault.name(),
            Outcome::Cancelled => "cancelled",
        };
        self.nodes.get_or_create(&[("kind", kind), ("outcome", outcome)]).observe(took.as_secs_f64());
    }

    pub(super) fn used(&self, run: &RunSpec, usage: &Usage) {
        for (direction, tokens) in [("prompt", usage.prompt_tokens), ("completion", usage.completion_tokens)] {
            self.tokens.get_or_create(&[flow(run), ("direction", direction.into())]).inc_by(tokens);
        }
        usage.cost.into_iter().for_each(|cost| _ = self.cost.get_or_create(&[flow(run)]).inc_by(cost.to_f64()));
    }
}
