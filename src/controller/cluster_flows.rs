//! Keeps the `Ready` condition of ClusterFlows, which belong to no namespace's scheduler.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use kube::Api;
use kube::runtime::watcher::Config;
use tokio::time::sleep;

use super::Context;
use super::lookup::Batch;
use super::scheduler::{Refusal, Stamp};
use super::watch::{Change, Raw, watch};
use crate::api::{ClusterFlow, Kind, ObjectRef};

/// Edits that come this close together are checked together. It is also the pause after a check that failed.
const PAUSE: Duration = Duration::from_millis(250);

/// Checks them all whenever the spec of one changes, since any may call it.
pub async fn run(context: Arc<Context>) -> anyhow::Result<()> {
    let api = Api::<Raw<ClusterFlow>>::all(context.client.clone());
    let mut changes = watch(&context, api, Config::default()).boxed();
    let (mut stamps, mut due) = (BTreeMap::new(), false);
    loop {
        tokio::select! {
            Some(change) = changes.next() => {
                let Change::Object(key, flow) = change else { continue };
                let (name, stamp) = (ObjectRef::new(Kind::ClusterFlow, &key.name), flow.map(|it| Stamp::of_meta(&it.metadata)));
                due |= stamps.remove(&name) != stamp;
                stamps.extend(stamp.map(|stamp| (name, stamp)));
            }
            () = sleep(PAUSE), if due => {
                let names = stamps.keys().cloned().collect();
                let checks = Batch::new(&context, "").check(names).await;
                due = checks.iter().any(|(_, lookup)| matches!(lookup.verdict, Err(Refusal::Unavailable(_))));
            }
            else => anyhow::bail!("the watch of ClusterFlows has ended"),
        }
    }
}
