//! The server of Triggers. Replicas share nothing: a Run's name is what makes two deliveries one.

mod directory;

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use futures::StreamExt;
use kube::ResourceExt;
use kube::api::PostParams;
use kube::runtime::watcher::Config;
use serde_json::json;
use tokio::net::TcpListener;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;

use super::Context;
use super::watch::{Change, Key, watch};
use crate::api::{Run, RunPhase, RunStatus, TriggerLimits};
use crate::clients::kubernetes::{ApiCatalog, MANAGER, code, explain, timed};
use crate::trigger::{Refusal, Request};
use directory::Directory;

/// How long a sender has to send its body.
const UPLOAD: Duration = Duration::from_secs(10);
/// The most bytes of bodies in memory. A signature can be checked only once the whole body is here.
const BUFFERED: usize = 32 << 20;
/// The most replies that are held for their Runs, each with a watch of its own.
const WAITING: usize = 512;

/// Where a Trigger is served, given the server's own URL.
pub fn url(base: &str, namespace: &str, name: &str) -> String {
    format!("{}/triggers/{namespace}/{name}", base.trim_end_matches('/'))
}

/// One replica's server.
pub struct Triggers {
    context: Arc<Context>,
    directory: Directory,
    buffered: Semaphore,
    waiting: Semaphore,
}

impl Triggers {
    pub fn new(context: &Arc<Context>) -> Arc<Self> {
        let (buffered, waiting) = (Semaphore::new(BUFFERED), Semaphore::new(WAITING));
        Arc::new(Self { context: context.clone(), directory: Directory::new(context), buffered, waiting })
    }

    /// Whether it knows every Trigger.
    pub fn is_ready(&self) -> bool {
        self.directory.is_complete()
    }

    pub async fn serve(self: Arc<Self>, listener: TcpListener) -> anyhow::Result<()> {
        let router = Router::new().route(&url("", "{namespace}", "{name}"), post(handle)).with_state(self.clone());
        tokio::select! {
            result = axum::serve(listener, router).into_future() => Ok(result?),
            () = self.directory.follow(&self.context) => anyhow::bail!("the watch of Triggers has ended"),
        }
    }

    async fn answer(&self, key: &Key, request: axum::extract::Request) -> Result<Response, Refusal> {
        if !self.is_ready() {
            return Err(unavailable("this replica is starting"));
        }
        // The body is read even if there is no such Trigger, so that the answer comes as it would for a wrong credential.
        let (entry, (parts, body)) = (self.directory.get(key), request.into_parts());
        let limits = entry.as_ref().map_or_else(TriggerLimits::default, |entry| entry.hook.spec.limits);
        let late = |_| Refusal::new(StatusCode::REQUEST_TIMEOUT, format!("the body took longer than {UPLOAD:?}"));
        let (body, room) = timeout(UPLOAD, self.read(body, limits.body_bytes as usize)).await.map_err(late)??;
        let entry = entry.ok_or_else(Refusal::unauthorized)?;
        let secret = entry.secret(ApiCatalog::new(self.context.client.clone(), &key.namespace)).await;
        let secret = secret.map_err(|_| unavailable("the API server cannot be read"))?;
        let secret = secret.ok_or_else(Refusal::unauthorized)?;

        let query = parts.uri.query().unwrap_or_default().into();
        let request = Request { headers: parts.headers, query, body: body.into() };
        let (served, name, nonce) = (entry.clone(), key.name.clone(), uuid::Uuid::new_v4().to_string());
        // Off the threads that renew the Lease and bind Runs.
        let received = tokio::task::spawn_blocking(move || served.hook.receive(&name, &secret, &request, &nonce)).await;
        let crashed = |_| Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, "see the controller's log");
        let Some(run) = received.map_err(crashed)?? else {
            return Ok(Json(json!({"filtered": true})).into_response());
        };
        let turn = entry.rate.lock().take(limits.per_minute, Instant::now());
        if let Err(pause) = turn {
            let message = format!("this Trigger takes {} requests a minute", limits.per_minute);
            let retry = [(header::RETRY_AFTER, (pause.as_secs() + 1).to_string())];
            return Ok((retry, refuse(Refusal::new(StatusCode::TOO_MANY_REQUESTS, message))).into_response());
        }
        let name = run.name_any();
        let duplicate = !self.create(key, run).await?;
        drop(room);

        let status = match entry.hook.spec.wait {
            Some(wait) => timeout(wait.0, self.end_of(&key.namespace, &name)).await.ok().flatten(),
            None => None,
        };
        Ok(reply(&name, duplicate, status))
    }

    /// A whole body, and the room that it takes.
    async fn read(&self, body: Body, limit: usize) -> Result<(Vec<u8>, SemaphorePermit<'_>), Refusal> {
        let take = |bytes: usize| self.buffered.try_acquire_many(bytes as u32).map_err(|_| unavailable("too busy"));
        let (mut chunks, mut whole, mut room) = (body.into_data_stream(), Vec::new(), take(0)?);
        while let Some(chunk) = chunks.next().await {
            let chunk = chunk.map_err(|_| Refusal::new(StatusCode::BAD_REQUEST, "the body was cut short"))?;
            if whole.len() + chunk.len() > limit {
                return Err(Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, "the body is larger than `limits.bodyBytes`"));
            }
            room.merge(take(chunk.len())?);
            whole.extend_from_slice(&chunk);
        }
        Ok((whole, room))
    }

    /// Creates the Run, and says whether it is new.
    async fn create(&self, Key { namespace, name: trigger }: &Key, run: Run) -> Result<bool, Refusal> {
        let params = PostParams { field_manager: Some(MANAGER.into()), ..Default::default() };
        let runs = kube::Api::<Run>::namespaced(self.context.client.clone(), namespace);
        let Err(error) = timed(runs.create(&params, &run)).await else { return Ok(true) };
        let status = match code(&error) {
            Some(409) if matches!(&error, kube::Error::Api(status) if status.reason == "AlreadyExists") => {
                return Ok(false);
            }
            Some(413) => StatusCode::PAYLOAD_TOO_LARGE,
            Some(400 | 422) => StatusCode::UNPROCESSABLE_ENTITY,
            _ => StatusCode::SERVICE_UNAVAILABLE,
        };
        let error = explain(&error);
        tracing::warn!(namespace, trigger, error, "cannot create a Run");
        Err(Refusal::new(status, format!("the Run cannot be created: {error}")))
    }

    /// The status with which a Run ends; nothing if it is deleted first, or if too many wait already.
    async fn end_of(&self, namespace: &str, name: &str) -> Option<RunStatus> {
        let _place = self.waiting.try_acquire().ok()?;
        let only = Config::default().fields(&format!("metadata.name={name}"));
        let mut changes = watch(&self.context, self.context.api::<Run>(namespace), only).boxed();
        loop {
            if let Change::Object(_, run) = changes.next().await? {
                let status: RunStatus = run?.status().ok()?;
                if status.phase.is_final() {
                    return Some(status);
                }
            }
        }
    }
}

async fn handle(
    State(triggers): State<Arc<Triggers>>,
    Path((namespace, name)): Path<(String, String)>,
    request: axum::extract::Request,
) -> Response {
    let response = triggers.answer(&Key { namespace, name }, request).await.unwrap_or_else(refuse);
    triggers.context.metrics.triggered(response.status().as_u16());
    response
}

fn reply(run: &str, duplicate: bool, ended: Option<RunStatus>) -> Response {
    let mut body = json!({"run": run, "duplicate": duplicate});
    let Some(status) = ended else { return (StatusCode::ACCEPTED, Json(body)).into_response() };
    body["phase"] = json!(status.phase);
    if status.phase == RunPhase::Succeeded {
        (body["output"], body["truncated"]) = (json!(status.output), json!(status.truncated));
        return Json(body).into_response();
    }
    body["error"] = json!(status.message);
    (StatusCode::BAD_GATEWAY, Json(body)).into_response()
}

fn refuse(refusal: Refusal) -> Response {
    (refusal.status, Json(json!({"error": refusal.message}))).into_response()
}

fn unavailable(why: &str) -> Refusal {
    Refusal::new(StatusCode::SERVICE_UNAVAILABLE, format!("{why}; try again"))
}
