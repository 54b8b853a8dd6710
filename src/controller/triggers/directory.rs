//! The Triggers that one replica serves, kept in memory so that a stranger's request costs the API server nothing.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, StreamExt, stream};
use parking_lot::Mutex;

use crate::api::Trigger;
use crate::clients::kubernetes::ApiCatalog;
use crate::clients::{Catalog, CatalogError};
use crate::controller::Context;
use crate::controller::scheduler::Stamp;
use crate::controller::watch::{Change, Key, Raw, watch};
use crate::trigger::{Hook, Rate};

/// How long one read of a Secret is used, whatever it found.
const FRESH: Duration = Duration::from_secs(5);

type Secret = Result<Option<String>, CatalogError>;
/// Shared, so that a sender who hangs up cannot make the next one begin another.
type Read = Shared<BoxFuture<'static, Secret>>;

/// One version of one Trigger.
pub struct Entry {
    pub hook: Hook,
    pub rate: Mutex<Rate>,
    stamp: Stamp,
    read: Mutex<Option<(Instant, Read)>>,
}

impl Entry {
    /// The value that senders have to know.
    pub fn secret(&self, catalog: ApiCatalog) -> Read {
        let mut read = self.read.lock();
        read.take_if(|(began, _)| began.elapsed() > FRESH);
        let begin = || {
            let key = self.hook.secret().clone();
            (Instant::now(), async move { catalog.secret(&key).await }.boxed().shared())
        };
        read.get_or_insert_with(begin).1.clone()
    }
}

pub struct Directory {
    entries: Mutex<HashMap<Key, Arc<Entry>>>,
    /// The watches that have never finished a list.
    unlisted: AtomicUsize,
}

impl Directory {
    pub fn new(context: &Context) -> Self {
        Self { entries: Mutex::default(), unlisted: context.scopes::<Trigger>().len().into() }
    }

    /// Whether a Trigger that is absent here does not exist.
    pub fn is_complete(&self) -> bool {
        self.unlisted.load(Ordering::Acquire) == 0
    }

    /// The Trigger, unless it has a mistake.
    pub fn get(&self, key: &Key) -> Option<Arc<Entry>> {
        self.entries.lock().get(key).cloned()
    }

    /// Keeps up with the cluster, for ever.
    pub async fn follow(&self, context: &Arc<Context>) {
        let mut watches = Vec::new();
        for (scope, api) in context.scopes::<Trigger>().into_iter().enumerate() {
            watches.push(watch(context, api, Default::default()).map(move |change| (scope, change)).boxed());
        }
        let mut listed = vec![false; watches.len()];
        let mut changes = stream::select_all(watches);
        while let Some((scope, change)) = changes.next().await {
            match change {
                Change::Object(key, trigger) => self.see(key, trigger),
                Change::Listed if !listed[scope] => {
                    listed[scope] = true;
                    self.unlisted.fetch_sub(1, Ordering::Release);
                }
                Change::Listing | Change::Listed => {}
            }
        }
    }

    fn see(&self, key: Key, trigger: Option<Raw<Trigger>>) {
        let entry = trigger.and_then(|trigger| {
            let stamp = Stamp::of_meta(&trigger.metadata);
            self.get(&key).filter(|known| known.stamp == stamp).or_else(|| {
                // A panic is the fault of one object, and must not end every replica.
                let hook = catch_unwind(AssertUnwindSafe(|| trigger.spec().and_then(Hook::compile))).ok()?.ok()?;
                Some(Arc::new(Entry { hook, stamp, rate: Mutex::default(), read: Mutex::default() }))
            })
        });
        match entry {
            Some(entry) => self.entries.lock().insert(key, entry),
            None => self.entries.lock().remove(&key),
        };
    }
}
