//! The namespace's objects, read as seldom as a Run can allow.
//!
//! A Run must see every edit that was made before it. A cached object will do if it has the version that the
//! controller read when it bound the Run, or if it was itself read after the Run arrived.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use parking_lot::Mutex;

use super::Pauses;
use crate::api::{Kind, ObjectRef, Use};
use crate::clients::kubernetes::ApiCatalog;
use crate::clients::{Catalog, CatalogError, Object};

/// How soon a Run under way sees a rotated Secret or an edited Model.
const FRESH: Duration = Duration::from_secs(30);
/// How long a lookup waits out an outage, or a Role that has not yet taken effect.
const PATIENCE: Duration = Duration::from_secs(120);
/// The cache is emptied when it has this many objects.
const MOST: usize = 1_000;

/// An object, or its absence, and when the request for it began. Locked while it is read, so that Runs share a read.
type Slot = tokio::sync::Mutex<Option<(Instant, Option<Arc<Object>>)>>;

pub struct Cache {
    api: ApiCatalog,
    slots: Mutex<HashMap<ObjectRef, Arc<Slot>>>,
}

impl Cache {
    pub fn new(api: ApiCatalog) -> Self {
        Self { api, slots: Mutex::default() }
    }

    /// The catalog of a Run that arrives now, with the versions that are known to be current.
    pub fn catalog(self: &Arc<Self>, current: &[Use]) -> Arc<dyn Catalog> {
        Arc::new(Since { cache: self.clone(), arrived: Instant::now(), current: current.to_vec() })
    }

    async fn read(&self, object: &ObjectRef) -> Result<Option<Arc<Object>>, CatalogError> {
        let (began, mut pauses) = (Instant::now(), Pauses::default());
        loop {
            match self.api.get(object).await {
                Err(_) if began.elapsed() < PATIENCE => pauses.wait().await,
                result => return result,
            }
        }
    }
}

struct Since {
    cache: Arc<Cache>,
    arrived: Instant,
    current: Vec<Use>,
}

#[async_trait]
impl Catalog for Since {
    async fn get(&self, object: &ObjectRef) -> Result<Option<Arc<Object>>, CatalogError> {
        // A ConfigMap can be large, and that of an upload is read only once.
        if matches!(object.kind, Kind::Run | Kind::ConfigMap) {
            return self.cache.read(object).await;
        }
        let slot = {
            let mut slots = self.cache.slots.lock();
            if slots.len() >= MOST {
                slots.clear();
            }
            slots.entry(object.clone()).or_default().clone()
        };
        let mut slot = slot.lock().await;
        if let Some((read, found)) = &*slot {
            let is_current = |found: &Arc<Object>| {
                self.current.iter().any(|used| used.object == *object && used.version == found.version())
            };
            let known = if found.as_ref().is_some_and(is_current) { self.arrived.max(*read) } else { *read };
            if known >= self.arrived && known.elapsed() < FRESH {
                return Ok(found.clone());
            }
        }
        let began = Instant::now();
        Ok(slot.insert((began, self.cache.read(object).await?)).1.clone())
    }
}
