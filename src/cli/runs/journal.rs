//! Reading a journal with nothing but access to the API server.

use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use bytes::Bytes;
use http_body_util::{BodyExt, Empty};
use hyper_util::rt::TokioIo;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{DeleteParams, ListParams};
use kube::{Api, ResourceExt};
use serde_json::json;

use super::cluster::{Cluster, request};
use crate::api::names::POOL_LABEL;
use crate::api::{Run, RunPhase, Storage};
use crate::cli::{input, terminal};
use crate::executor;
use crate::store::{Objects, Store};

/// Where executors serve journals, on their loopback address.
const PORT: u16 = 8081;
/// How many seconds a reader Run keeps its pod.
const READER_SECONDS: usize = 60;

pub async fn read(cluster: &Cluster, run: &Run) -> anyhow::Result<Vec<Bytes>> {
    let Some(status) = run.status.as_ref().filter(|status| status.storage != Storage::default()) else {
        return Ok(Objects::new(cluster.client.clone(), &cluster.namespace).read(&executor::journal_of(run)).await?);
    };
    // Only executors can reach a pool's database or bucket.
    let pods = Api::<Pod>::namespaced(cluster.client.clone(), &cluster.namespace);
    let running = ListParams::default().labels(POOL_LABEL).fields("status.phase=Running");
    let listed = request(pods.list_metadata(&running)).await?.items;
    let mut names: Vec<_> =
        listed.iter().filter(|pod| pod.metadata.deletion_timestamp.is_none()).map(|pod| pod.name_any()).collect();
    names.sort_by_key(|name| Some(name) != status.executor.as_ref());
    for pod in names.iter().take(2) {
        if let Ok(entries) = fetch(&pods, pod, run).await? {
            return Ok(entries);
        }
    }
    terminal::say("Starting an executor to read the journal…");
    let reader = cluster.create(&reader(status.pool.as_deref())?).await?;
    let entries = through(cluster, &pods, &reader, run).await;
    // Should this fail, or the user interrupt, the reader ends and expires by itself.
    request(cluster.runs().delete(&reader.name_any(), &DeleteParams::default())).await.ok();
    entries
}

/// A Run that keeps a pod of the pool for a while. It waits in short steps, because a long wait gives the pod up.
fn reader(pool: Option<&str>) -> anyhow::Result<Run> {
    let flow = json!({
        "nodes": [
            {"name": "again", "while": {"condition": "True", "maxIterations": READER_SECONDS}},
            {"name": "pause", "wait": {"for": "1s"}},
        ],
        "edges": [{"from": "again", "outcome": "continue", "to": "pause"}, {"from": "pause", "to": "again"}],
    });
    let spec = json!({"flow": flow, "pool": pool, "pendingTimeout": "2m", "timeout": "5m", "ttl": "1m"});
    Ok(Run::new(&input::fresh_name("weir-reader"), serde_json::from_value(spec)?))
}

async fn through(cluster: &Cluster, pods: &Api<Pod>, reader: &Run, run: &Run) -> anyhow::Result<Vec<Bytes>> {
    let bound = cluster.follow(reader, |reader| reader.phase() != RunPhase::Pending);
    let bound = tokio::time::timeout(Duration::from_secs(150), bound).await.context("no executor started")??;
    let status = bound.status.unwrap_or_default();
    let Some(pod) = status.executor else { bail!("no executor started: {}", status.message) };
    let mut tries = 4 * READER_SECONDS;
    loop {
        tries -= 1;
        match fetch(pods, &pod, run).await? {
            Err(_) if tries > 0 => tokio::time::sleep(Duration::from_millis(250)).await,
            last => return last.with_context(|| format!("the pod `{pod}` does not answer")),
        }
    }
}

/// Asks a pod for a Run's journal. The inner error is one that another pod, or a later try, may not have.
async fn fetch(pods: &Api<Pod>, pod: &str, run: &Run) -> anyhow::Result<anyhow::Result<Vec<Bytes>>> {
    let exchange = async {
        let mut forwarder = request(pods.portforward(pod, &[PORT])).await?;
        let stream = forwarder.take_stream(PORT).context("the port was not forwarded")?;
        let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        let get =
            http::Request::get(format!("/journal/{}", run.name_any())).header("host", format!("127.0.0.1:{PORT}"));
        let response = sender.send_request(get.body(Empty::<Bytes>::new())?).await?;
        anyhow::Ok((response.status(), response.collect().await?.to_bytes()))
    };
    let silent = |_| Err(anyhow!("no answer in 5 minutes"));
    let (code, body) = match tokio::time::timeout(Duration::from_secs(300), exchange).await.unwrap_or_else(silent) {
        Err(error) if error.to_string().contains("403") => {
            bail!("this needs the right to port-forward to pods: {error}")
        }
        Err(error) => return Ok(Err(error)),
        Ok(answer) => answer,
    };
    ensure!(code.is_success(), "the executor answered {code}: {}", String::from_utf8_lossy(&body));
    Ok(Ok(if body.is_empty() { vec![] } else { vec![body] }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_reader_is_a_valid_run() {
        let flow = reader(None).unwrap().spec.flow.unwrap();
        assert_eq!(crate::graph::compile(&flow).problems, []);
    }
}
