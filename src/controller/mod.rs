//! The operator.
//!
//! Every replica serves the `webhook` and `triggers`, and stands for `leader`. The leader runs the reconcilers that [`lead`] lists. That
//! of Runs and pools is in three parts: `driver` observes, `scheduler` plans, and `apply` and `lookup` act.

mod apply;
mod cluster_flows;
mod context;
mod driver;
mod expiry;
mod leader;
mod lookup;
mod manifests;
mod metrics;
mod scheduler;
mod schedules;
mod time;
mod triggers;
mod watch;
mod webhook;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context as _;
use axum::Router;
use axum::http::{StatusCode, header};
use axum::routing::get;
use prometheus_client::encoding::prometheus_text::CONTENT_TYPE;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;

use crate::api::ExecutorPoolSpec;
use context::Context;
use leader::Election;

/// How long the API server may go on calling the webhook of a replica that has been told to stop.
const ENDPOINTS_LAG: Duration = Duration::from_secs(3);

/// The options of `weir controller`.
#[derive(Clone, Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    settings: Settings,
    /// Serve only this namespace; may be repeated [default: all]
    #[arg(long = "namespace", value_name = "NAME")]
    namespaces: Vec<String>,
    /// Where to serve /healthz, /readyz and /metrics
    #[arg(long, value_name = "ADDRESS", default_value = "0.0.0.0:8080")]
    listen: SocketAddr,
    /// The Lease by which replicas elect their leader
    #[arg(long, value_name = "NAME", default_value = "weir-leader")]
    lease: String,
    /// Serve the ValidatingWebhookConfiguration of this name, which is also that of its Service and its Secret
    #[arg(long, value_name = "NAME")]
    webhook: Option<String>,
    /// Where to serve the webhook
    #[arg(long, value_name = "ADDRESS", default_value = "0.0.0.0:9443")]
    webhook_listen: SocketAddr,
    /// Where to serve Triggers [default: nowhere]
    #[arg(long, value_name = "ADDRESS")]
    trigger_listen: Option<SocketAddr>,
    /// This replica's name [default: a random one]
    #[arg(long, value_name = "NAME", env = "POD_NAME")]
    identity: Option<String>,
    /// The namespace of the Lease and of the webhook's Service and Secret [default: the kubeconfig's]
    #[arg(long, value_name = "NAME", env = "POD_NAMESPACE")]
    home: Option<String>,
}

/// What executor pods and statuses are made from.
#[derive(Clone, Debug, clap::Args)]
struct Settings {
    /// The image of executor pods
    #[arg(long = "executor-image", value_name = "IMAGE")]
    image: String,
    /// Their imagePullPolicy
    #[arg(long = "executor-pull-policy", value_name = "POLICY", default_value = "IfNotPresent")]
    #[arg(value_parser = ["Always", "IfNotPresent", "Never"])]
    pull_policy: String,
    /// A Secret, in each Run's namespace, to pull the image with; may be repeated
    #[arg(long = "executor-pull-secret", value_name = "NAME")]
    pull_secrets: Vec<String>,
    /// What executors log
    #[arg(long = "executor-log", value_name = "FILTER", env = "WEIR_LOG", default_value = "info")]
    log: String,
    /// Deny `code` nodes, whatever a pool says
    #[arg(long)]
    no_code: bool,
    /// The spec of the ExecutorPool for namespaces that have none named `default`
    #[arg(long, value_name = "JSON", default_value = "{}", value_parser = pool_spec)]
    default_pool: ExecutorPoolSpec,
    /// The URL at which senders reach --trigger-listen, for Triggers' status
    #[arg(long, value_name = "URL")]
    trigger_url: Option<String>,
}

fn pool_spec(json: &str) -> Result<ExecutorPoolSpec, String> {
    let mut reader = serde_json::Deserializer::from_str(json);
    let spec: ExecutorPoolSpec = serde_path_to_error::deserialize(&mut reader).map_err(|error| error.to_string())?;
    let problems = spec.problems();
    if problems.is_empty() { Ok(spec) } else { Err(problems.join("; ")) }
}

#[cfg(test)]
impl Settings {
    fn example() -> Self {
        let (image, pull_policy, log) = ("weir:1".into(), "IfNotPresent".into(), "info".into());
        Self {
            image,
            pull_policy,
            pull_secrets: Vec::new(),
            log,
            no_code: false,
            default_pool: ExecutorPoolSpec::default(),
            trigger_url: None,
        }
    }
}

/// Runs one replica of the controller until SIGTERM or SIGINT.
pub async fn run(args: Args) -> anyhow::Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let client = kube::Client::try_default().await.context("cannot find a cluster")?;
    let home = args.home.unwrap_or_else(|| client.default_namespace().into());
    let identity = args.identity.unwrap_or_else(|| uuid::Uuid::new_v4().to_string());
    let context = Arc::new(Context::new(client, args.settings, args.namespaces, identity));
    let election = Election::new(&context, &home, &args.lease);

    let mut servers = JoinSet::new();
    let webhook = args.webhook.map(|name| webhook::Webhook::new(&context, &home, &name));
    if let Some(webhook) = &webhook {
        servers.spawn(webhook.clone().serve(bind(args.webhook_listen).await?));
    }
    let serves_webhook = webhook.is_some();
    let triggers = args.trigger_listen.map(|address| (triggers::Triggers::new(&context), address));
    if let Some((triggers, address)) = &triggers {
        servers.spawn(triggers.clone().serve(bind(*address).await?));
    }
    let informed = election.informed.clone();
    let ready = move || {
        *informed.borrow()
            && webhook.as_ref().is_none_or(|webhook| webhook.is_ready())
            && triggers.as_ref().is_none_or(|(triggers, _)| triggers.is_ready())
    };
    let observed = context.clone();
    let router = Router::new()
        .route("/healthz", get(async || "ok"))
        .route("/readyz", get(async move || if ready() { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }))
        .route("/metrics", get(async move || ([(header::CONTENT_TYPE, CONTENT_TYPE)], observed.metrics.render())));
    let listener = bind(args.listen).await?;
    servers.spawn(async move { Ok(axum::serve(listener, router).await?) });

    // Leaving this block drops the reconcilers, so nothing is started after the Lease is given up.
    let result = tokio::select! {
        result = election.whenever_leader(|| lead(context.clone())) => result,
        Some(result) = servers.join_next() => result.map_err(Into::into).flatten(),
        _ = terminate.recv() => Ok(()),
        _ = interrupt.recv() => Ok(()),
    };
    election.resign().await;
    if serves_webhook {
        tokio::time::sleep(ENDPOINTS_LAG).await;
    }
    result
}

/// Runs every reconciler, each as a task that is aborted when this is dropped. It returns only if one fails.
async fn lead(context: Arc<Context>) -> anyhow::Result<()> {
    let mut reconcilers = JoinSet::new();
    reconcilers.spawn(schedules::run(context.clone()));
    if context.is_cluster_wide() {
        reconcilers.spawn(cluster_flows::run(context.clone()));
    }
    reconcilers.spawn(expiry::run(context.clone()));
    reconcilers.spawn(driver::run(context));
    while let Some(result) = reconcilers.join_next().await {
        result??;
    }
    Ok(())
}

async fn bind(address: SocketAddr) -> anyhow::Result<TcpListener> {
    TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))
}
