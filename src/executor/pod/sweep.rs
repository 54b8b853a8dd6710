//! Keeps the archive in PostgreSQL, and removes from it what has expired. The controller calls no outside service, so
//! this falls to executors.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use kube::ResourceExt;
use parking_lot::Mutex;

use super::Pod;
use crate::api::{ExecutorPoolSpec, Kind, Run, Storage, Time};
use crate::clients::Catalog;
use crate::clients::kubernetes::timed;
use crate::store::{self, Opened};

const FIRST_AFTER: Duration = Duration::from_secs(2);
const EVERY: Duration = Duration::from_secs(30);
/// A journal that was written this recently is not looked up: its Run is very probably under way.
const QUIET: Duration = Duration::from_secs(600);
/// The most journals that one sweep looks up, so that many Waiting Runs cost the API server little.
const LOOKUPS: usize = 50;

/// The stores that this pod has used.
#[derive(Default)]
pub struct Sweeper(Mutex<HashSet<Storage>>);

impl Sweeper {
    pub fn include(&self, storage: &Storage) {
        if storage.store.is_some() {
            self.0.lock().insert(storage.clone());
        }
    }
}

impl Pod {
    /// Copies a Run that has ended into its database, if it has one.
    pub(super) async fn archive(&self, run: &Run, catalog: &dyn Catalog) {
        let Some(status) = run.status.as_ref().filter(|status| status.storage.store.is_some()) else { return };
        let archive = async {
            let Some(sql) = self.stores.open(&status.storage, catalog).await?.sql else { return Ok(()) };
            sql.archive(run).await
        };
        archive.await.unwrap_or_else(|error| tracing::warn!(run = run.name_any(), %error, "cannot archive a Run"));
    }

    pub(super) async fn sweep(self: Arc<Self>) {
        tokio::time::sleep(FIRST_AFTER).await;
        // Each pod begins at a random UID, so that short-lived pods between them reach every journal.
        let mut after = format!("{:02x}", fastrand::u8(..));
        loop {
            let catalog = self.cache.catalog(&[]);
            if let Ok(pool) = catalog.require::<ExecutorPoolSpec>(Kind::ExecutorPool, &self.args.pool).await {
                self.sweeper.include(&pool.storage());
            }
            let storages = self.sweeper.0.lock().clone();
            for storage in storages {
                let swept = async { self.sweep_one(self.stores.open(&storage, &*catalog).await?, &mut after).await };
                swept.await.unwrap_or_else(|error| tracing::warn!(%error, "cannot sweep the store"));
            }
            tokio::time::sleep(EVERY).await;
        }
    }

    /// Removes expired Runs, and the journals of Runs that were deleted before they ended.
    async fn sweep_one(&self, Opened { store, sql }: Opened, after: &mut String) -> Result<(), store::Error> {
        let Some(sql) = sql else { return Ok(()) };
        sql.sweep(Time::now()).await?;
        let owners = sql.owners(after, LOOKUPS).await?;
        *after = owners.last().filter(|_| owners.len() == LOOKUPS).map(|owner| owner.uid.clone()).unwrap_or_default();
        for owner in owners.iter().filter(|owner| Time::now().since(owner.last_write) > QUIET) {
            let found = timed(self.runs().get_metadata_opt(&owner.name)).await;
            if found.is_ok_and(|run| run.is_none_or(|run| run.uid().as_ref() != Some(&owner.uid))) {
                store.delete(&owner.uid).await?;
            }
        }
        Ok(())
    }
}
