//! An executor pod: runs the Runs that the controller binds to it, for as long as it holds its Lease.

mod binding;
mod cache;
mod children;
mod http;
mod inbox;
mod lease;
mod sweep;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use kube::core::DeserializeGuard;
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, ResourceExt};
use prometheus_client::registry::Registry;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::binding::Binding;
use self::cache::Cache;
use super::Executor;
use super::metrics::Metrics;
use crate::api::Run;
use crate::clients::kubernetes::{ApiCatalog, code};
use crate::store::Stores;

/// The options of `weir executor`, which the controller gives.
#[derive(clap::Args, Clone, Debug)]
pub struct Args {
    /// This pod's name
    #[arg(long, env = "POD_NAME")]
    name: String,
    /// This pod's namespace
    #[arg(long, env = "POD_NAMESPACE")]
    namespace: String,
    /// This pod's UID
    #[arg(long, env = "POD_UID")]
    uid: String,
    /// The name of its ExecutorPool
    #[arg(long, env = "WEIR_POOL")]
    pool: String,
    /// Exit after one Run
    #[arg(long)]
    once: bool,
    /// Deny `code` nodes
    #[arg(long)]
    no_code: bool,
}

/// What all the Runs of the pod share.
struct Pod {
    args: Args,
    client: Client,
    executor: Executor,
    stores: Stores,
    cache: Arc<Cache>,
    sweeper: sweep::Sweeper,
    drain: CancellationToken,
}

/// Runs until the pod has drained, or is no longer wanted.
pub async fn run(args: Args) -> anyhow::Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let client = Client::try_default().await?;
    let (mut registry, mut executor) = (Registry::default(), Executor::new(std::env::current_exe()?));
    executor.metrics = Some(Metrics::new(&mut registry));
    executor.allows_code = !args.no_code;
    executor.workers.warm();
    let pod = Arc::new(Pod {
        stores: Stores::new(client.clone(), &args.namespace),
        cache: Arc::new(Cache::new(ApiCatalog::new(client.clone(), &args.namespace))),
        sweeper: sweep::Sweeper::default(),
        drain: CancellationToken::new(),
        args,
        client,
        executor,
    });
    http::serve(&pod, registry);
    tokio::spawn(pod.clone().sweep());

    let tasks = TaskTracker::new();
    let drained = async {
        tokio::select! {
            _ = terminate.recv() => pod.drain.cancel(),
            () = pod.drain.cancelled() => {}
        }
        tracing::info!("draining");
        tasks.close();
        tasks.wait().await;
    };
    tokio::select! {
        () = drained => {}
        () = pod.hold_lease() => tracing::warn!("stopping, because this pod's Lease is gone"),
        () = pod.take_runs(&tasks) => {}
    }
    Ok(())
}

impl Pod {
    fn runs(&self) -> Api<Run> {
        Api::namespaced(self.client.clone(), &self.args.namespace)
    }

    /// Starts each Run that is bound to this pod, and stops each that no longer is.
    async fn take_runs(self: &Arc<Self>, tasks: &TaskTracker) {
        let api = Api::<DeserializeGuard<Run>>::namespaced(self.client.clone(), &self.args.namespace);
        let config =
            watcher::Config::default().fields(&format!("status.executor={},status.phase=Running", self.args.name));
        let mut events = std::pin::pin!(watcher(api, config).backoff(Pauses::default()));
        let (mut bound, mut unlisted) = (HashMap::<String, Arc<Binding>>::new(), HashMap::new());
        while let Some(event) = events.next().await {
            match event {
                Ok(watcher::Event::Init) => unlisted.extend(bound.drain()),
                Ok(watcher::Event::InitDone) => unlisted.drain().for_each(|(_, binding)| binding.revoke()),
                Ok(watcher::Event::Delete(run)) => {
                    bound.remove(&run.uid().unwrap_or_default()).iter().for_each(|binding| binding.revoke())
                }
                Ok(
                    watcher::Event::Apply(DeserializeGuard(Ok(run)))
                    | watcher::Event::InitApply(DeserializeGuard(Ok(run))),
                ) => {
                    let uid = run.uid().unwrap_or_default();
                    match bound.remove(&uid).or_else(|| unlisted.remove(&uid)) {
                        Some(binding) if binding.observe(&run) => _ = bound.insert(uid, binding),
                        superseded => {
                            superseded.iter().for_each(|binding| binding.revoke());
                            let binding = Arc::new(Binding::new(self.clone(), &run));
                            tasks.spawn(binding.clone().execute(run));
                            bound.insert(uid, binding);
                        }
                    }
                }
                Ok(watcher::Event::Apply(run) | watcher::Event::InitApply(run)) => {
                    tracing::error!(run = run.name_any(), "a Run that is bound to this pod cannot be read");
                }
                Err(error) => tracing::warn!(%error, "cannot watch Runs"),
            }
        }
    }
}

/// The pauses between tries at the API server. They stay short, because Runs wait for them.
#[derive(Default)]
struct Pauses(u32);

impl Iterator for Pauses {
    type Item = Duration;

    fn next(&mut self) -> Option<Duration> {
        self.0 = (self.0 + 1).min(7);
        Some(Duration::from_millis(10 << self.0).mul_f64(1.0 + fastrand::f64() / 2.0))
    }
}

impl kube::runtime::utils::Backoff for Pauses {
    fn reset(&mut self) {
        self.0 = 0;
    }
}

impl Pauses {
    async fn wait(&mut self) {
        tokio::time::sleep(self.next().unwrap_or_default()).await;
    }
}

/// Whether an error says nothing about the request itself. An API server that has just started refuses everything
/// until it has read its roles, so 401 and 403 pass too.
fn passes(error: &kube::Error) -> bool {
    code(error).is_none_or(|code| matches!(code, 401 | 403 | 408 | 429 | 500..))
}
