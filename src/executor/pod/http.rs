//! What the pod serves: health and metrics to the cluster, and journals to `weir`, through a port-forward.

use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::get;
use prometheus_client::encoding::prometheus_text;
use prometheus_client::registry::Registry;

use super::Pod;
use crate::clients::kubernetes::{explain, is_name, timed};
use crate::executor::journal_of;

pub(super) fn serve(pod: &Arc<Pod>, registry: Registry) {
    let registry = Arc::new(registry);
    let metrics = async move || {
        let mut text = String::new();
        let _ = prometheus_text::encode(&mut text, &registry);
        ([("content-type", prometheus_text::CONTENT_TYPE)], text)
    };
    listen("0.0.0.0:8080", Router::new().route("/healthz", get("ok")).route("/metrics", get(metrics)));
    // Only loopback, so that reading a journal takes the right to port-forward to the namespace's pods.
    listen("127.0.0.1:8081", Router::new().route("/journal/{run}", get(journal)).with_state(pod.clone()));
}

/// Runs need neither port, so a sidecar that has taken one does not stop them.
fn listen(address: &'static str, router: Router) {
    tokio::spawn(async move {
        let serve = async { axum::serve(tokio::net::TcpListener::bind(address).await?, router).await };
        serve.await.unwrap_or_else(|error| tracing::warn!(address, %error, "cannot serve"));
    });
}

async fn journal(State(pod): State<Arc<Pod>>, Path(name): Path<String>) -> Result<Body, (StatusCode, String)> {
    let failed = |cause: String| (StatusCode::BAD_GATEWAY, cause);
    let run = if is_name(&name) {
        timed(pod.runs().get_opt(&name)).await.map_err(|error| failed(explain(&error)))?
    } else {
        None
    };
    let run = run.ok_or_else(|| (StatusCode::NOT_FOUND, format!("there is no Run `{name}`")))?;
    let storage = run.status.as_ref().map(|status| status.storage.clone()).unwrap_or_default();
    let read = async { pod.stores.open(&storage, &*pod.cache.catalog(&[])).await?.store.read(&journal_of(&run)).await };
    let entries = read.await.map_err(|error| failed(error.to_string()))?;
    Ok(Body::from_stream(futures::stream::iter(entries.into_iter().map(Ok::<_, std::convert::Infallible>))))
}
