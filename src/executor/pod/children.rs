//! Child Runs, through the API server.

use async_trait::async_trait;
use futures::StreamExt;
use kube::ResourceExt;
use kube::api::{Patch, PatchParams, PostParams};
use kube::runtime::{WatchStreamExt, watcher};
use serde_json::json;

use super::{Pauses, Pod, passes};
use crate::api::{Fault, Run};
use crate::clients::kubernetes::{code, explain, timed};
use crate::executor::Children;

/// A 403 is also how a quota or a policy refuses, so it is waited out only this many times.
const FORBIDDEN_TRIES: usize = 10;

pub async fn persist<T, F: Future<Output = kube::Result<T>>>(request: impl Fn() -> F) -> kube::Result<T> {
    let (mut pauses, mut forbidden) = (Pauses::default(), 0);
    loop {
        match timed(request()).await {
            unreadable @ Err(kube::Error::SerdeError(_)) => return unreadable,
            Err(error) if passes(&error) && forbidden < FORBIDDEN_TRIES => {
                forbidden += usize::from(code(&error) == Some(403))
            }
            result => return result,
        }
        pauses.wait().await;
    }
}

#[async_trait]
impl Children for Pod {
    async fn create(&self, run: Run) -> Result<(), Fault> {
        let (runs, params) = (self.runs(), PostParams::default());
        match persist(|| runs.create(&params, &run)).await {
            Err(error) if code(&error) != Some(409) => {
                Err(Fault::failed(format!("cannot create Run `{}`: {}", run.name_any(), explain(&error))))
            }
            _ => Ok(()),
        }
    }

    async fn ended(&self, name: &str) -> Option<Run> {
        let mut versions = std::pin::pin!(watcher::watch_object(self.runs(), name).backoff(Pauses::default()));
        loop {
            match versions.next().await? {
                Ok(run) if run.as_ref().is_none_or(|run| run.phase().is_final()) => return run,
                _ => {}
            }
        }
    }

    async fn cancel(&self, name: &str) {
        let (runs, params, patch) =
            (self.runs(), PatchParams::default(), Patch::Merge(json!({"spec": {"cancel": true}})));
        if let Err(error) = persist(|| runs.patch_metadata(name, &params, &patch)).await {
            tracing::warn!(child = name, error = explain(&error), "cannot cancel a child Run");
        }
    }
}
