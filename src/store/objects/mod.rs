//! Logs as Journal objects: numbered segments, of which only the last, the *tail*, is ever rewritten.
//!
//! Every write is a compare-and-swap, and the write that fills a segment also seals it. So a writer's next step is
//! always either to replace one version of the tail or to create one name, and whoever takes the log over does just
//! that first.

mod pages;
mod segment;
mod server;
mod writer;

use std::collections::HashMap;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Weak};

use async_trait::async_trait;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use kube::{Client, ResourceExt};
use parking_lot::Mutex;

pub use self::pages::delete_expired_pages;
use self::segment::Record;
use self::server::Server;
pub use self::server::delete_journals;
use self::writer::Writer;
use super::blob::{CHUNKS_AT_ONCE, Pointer};
use super::guarded::guarded;
use super::{Appender, Error, LogId, Pages, Store};
use crate::api::{Journal, names};

/// A store in the Journal objects of one namespace.
#[derive(Clone)]
pub struct Objects {
    server: Arc<Server>,
    /// The bytes stored by each Run that has a writer here, since its logs share one limit.
    stored: Arc<Mutex<HashMap<String, Weak<AtomicU64>>>>,
}

impl Objects {
    /// The most that one Run may store, counted as etcd holds it: compressed, in base64 and with metadata.
    pub const RUN_BYTES: u64 = 32 << 20;

    /// The store of `namespace`. Nothing is asked of the API server yet.
    pub fn new(client: Client, namespace: &str) -> Self {
        Self { server: Arc::new(Server::new(client, namespace)), stored: Arc::default() }
    }

    fn counter(&self, log: &LogId) -> Arc<AtomicU64> {
        let mut counters = self.stored.lock();
        if counters.len() == counters.capacity() {
            counters.retain(|_, counter| counter.strong_count() > 0);
        }
        let slot = counters.entry(log.owner.as_ref().map_or(&log.id, |owner| &owner.uid).clone()).or_default();
        let counter = slot.upgrade().unwrap_or_default();
        *slot = Arc::downgrade(&counter);
        counter
    }

    /// Reads the segments that follow those in `segments`. They are asked for by name, because a list by label costs
    /// the API server as much as one of the whole namespace.
    async fn read_on(&self, log: &LogId, segments: &mut Vec<Journal>) -> Result<(), Error> {
        while segments.last().is_none_or(|last| last.spec.sealed) {
            let Some(segment) = self.server.get(&segment_name(log, segments.len())).await? else { break };
            segments.push(segment);
        }
        Ok(())
    }

    async fn entries(&self, segments: Vec<Journal>) -> Result<Vec<Bytes>, Error> {
        let mut entries = Vec::new();
        for segment in segments {
            for record in segment::decode(&segment.name_any(), &segment.spec)?.1 {
                entries.push(match record {
                    Record::Entry(entry) => entry,
                    Record::Pointer(pointer) => self.read_blob(Pointer::decode(&pointer)?).await?,
                });
            }
        }
        Ok(entries)
    }

    async fn read_blob(&self, pointer: Pointer) -> Result<Bytes, Error> {
        let reads = stream::iter(0..pointer.chunks).map(|number| {
            let name = chunk_name(&pointer, number);
            async move { segment::data(&name, &self.server.get(&name).await?.ok_or_else(|| gone(&name))?.spec) }
        });
        let chunks = reads.buffered(CHUNKS_AT_ONCE).try_collect().await?;
        pointer.unpack(chunks).await
    }
}

#[async_trait]
impl Store for Objects {
    fn create(&self, log: &LogId, epoch: u64) -> Box<dyn Appender> {
        guarded(Writer::new(self, log, epoch))
    }

    async fn open(&self, log: &LogId, epoch: u64) -> Result<(Vec<Bytes>, Box<dyn Appender>), Error> {
        let (mut writer, mut segments) = (Writer::new(self, log, epoch), Vec::<Journal>::new());
        self.read_on(log, &mut segments).await?;
        loop {
            if segments.last().is_some_and(|last| last.spec.epoch > epoch) {
                return Err(Error::Fenced);
            }
            match writer.take_over(&segments).await {
                Ok(()) => return Ok((self.entries(segments).await?, guarded(writer))),
                Err(Error::Fenced) => {}
                Err(error) => return Err(error),
            }
            // Either another writer has moved the log on, and there is a new end to try, or it is being deleted.
            let (length, tried) = (segments.len(), segments.pop().and_then(|last| last.resource_version()));
            self.read_on(log, &mut segments).await?;
            if segments.len() < length || segments.last().and_then(Journal::resource_version) == tried {
                return Err(Error::Fenced);
            }
        }
    }

    fn pages(&self) -> Arc<dyn Pages> {
        Arc::new(self.clone())
    }

    async fn read(&self, log: &LogId) -> Result<Vec<Bytes>, Error> {
        let mut segments = Vec::new();
        self.read_on(log, &mut segments).await?;
        self.entries(segments).await
    }

    async fn delete(&self, owner_uid: &str) -> Result<(), Error> {
        self.server.delete_run(owner_uid).await
    }
}

fn segment_name(log: &LogId, number: usize) -> String {
    format!("log-{}-{number}", names::digest(&[&log.id], 32))
}

fn chunk_name(pointer: &Pointer, number: usize) -> String {
    format!("blob-{}-{number}", pointer.id)
}

fn gone(name: &str) -> Error {
    Error::Broken(format!("the Journal `{name}`, which held part of a large value, has been deleted"))
}
