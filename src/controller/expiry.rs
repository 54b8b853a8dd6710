//! Deletes agents' memory once it has expired. No Run owns it, so nothing else would.

use std::sync::Arc;
use std::time::Duration;

use super::Context;
use crate::api::Time;
use crate::clients::kubernetes::explain;
use crate::store::delete_expired_pages;

/// Each sweep has the API server look at every Journal. Readers skip what has expired, so there is no hurry.
const EVERY: Duration = Duration::from_secs(300);

pub async fn run(context: Arc<Context>) -> anyhow::Result<()> {
    loop {
        for namespace in context.served() {
            if let Err(error) = delete_expired_pages(&context.client, namespace, Time::now()).await {
                tracing::warn!(namespace, error = explain(&error), "cannot delete expired memory");
            }
        }
        tokio::time::sleep(EVERY).await;
    }
}
