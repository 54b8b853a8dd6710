//! Appending to Journal objects.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ManagedFieldsEntry, OwnerReference};
use kube::ResourceExt;

use super::segment::{self, FORMAT, Record};
use super::server::Server;
use super::{Objects, chunk_name, segment_name};
use crate::api::{API_VERSION, Journal, JournalSpec, names};
use crate::store::blob::{Blob, CHUNKS_AT_ONCE};
use crate::store::{Appender, Error, LogId, token};

/// A segment is sealed once its `data` has this many bytes, because each append writes all of it again.
const SEGMENT_BYTES: usize = 24 << 10;
/// The largest entry that is not a blob. A segment is also sealed once its records, which each append compresses
/// again, come to this.
const INLINE_BYTES: usize = 256 << 10;
/// In base64 this is a third of what etcd takes in one request.
const CHUNK_BYTES: usize = 384 << 10;
/// What an object takes besides its `data`, rounded up.
const METADATA_BYTES: usize = 1 << 10;

/// The segment that the next entry goes in.
#[derive(Default)]
struct Tail {
    number: usize,
    /// Its `resourceVersion`, once it exists.
    version: Option<String>,
    records: Bytes,
    /// What it takes in etcd.
    bytes: usize,
}

pub(super) struct Writer {
    server: Arc<Server>,
    log: LogId,
    epoch: u64,
    token: String,
    stored: Arc<AtomicU64>,
    tail: Tail,
}

impl Writer {
    pub(super) fn new(objects: &Objects, log: &LogId, epoch: u64) -> Self {
        let (server, stored, token) = (objects.server.clone(), objects.counter(log), format!("{:016x}", token()));
        Self { server, log: log.clone(), epoch, token, stored, tail: Tail::default() }
    }

    /// Writes this epoch at the end of a log that has these segments. Even a full log can be taken over.
    pub(super) async fn take_over(&mut self, segments: &[Journal]) -> Result<(), Error> {
        self.tail = Tail { number: segments.len(), ..Tail::default() };
        if let Some(last) = segments.last() {
            let (records, _) = segment::decode(&last.name_any(), &last.spec)?;
            self.stored.fetch_max(last.spec.stored, Ordering::Relaxed);
            if !last.spec.sealed {
                let bytes = last.spec.data.len() + METADATA_BYTES;
                self.tail = Tail { number: segments.len() - 1, version: last.resource_version(), records, bytes };
            }
        }
        self.write(self.tail.records.clone(), 0, u64::MAX).await
    }

    /// Makes `records` the tail's, and counts `reserved` more bytes as stored, unless that would pass `limit`.
    async fn write(&mut self, records: Bytes, reserved: usize, limit: u64) -> Result<(), Error> {
        let data = segment::encode(&records);
        let (bytes, sealed) =
            (data.len() + METADATA_BYTES, data.len() >= SEGMENT_BYTES || records.len() >= INLINE_BYTES);
        let growth = (bytes + reserved).saturating_sub(self.tail.bytes) as u64;
        let grow = |stored| Some(stored + growth).filter(|grown| *grown <= limit);
        let before = self.stored.fetch_update(Ordering::Relaxed, Ordering::Relaxed, grow);
        let stored = before.map_err(|before| full(before + growth))? + growth;

        let number = self.tail.number;
        let mut journal = self.object(&segment_name(&self.log, number), data);
        (journal.spec.sealed, journal.spec.stored) = (sealed, stored);
        journal.metadata.resource_version = self.tail.version.clone();
        let version = self.server.swap(journal).await;
        let version = version.inspect_err(|_| _ = self.stored.fetch_sub(growth, Ordering::Relaxed))?;
        // Creating a name succeeds even if the rest of the log has been deleted, and must not bring it back.
        if self.tail.version.is_none()
            && number > 0
            && !self.server.exists(&segment_name(&self.log, number - 1)).await?
        {
            self.server.delete(&segment_name(&self.log, number)).await?;
            return Err(Error::Fenced);
        }
        self.tail = if sealed {
            Tail { number: number + 1, ..Tail::default() }
        } else {
            Tail { number, version: Some(version), records, bytes }
        };
        Ok(())
    }

    /// Writes an entry's chunks, and gives the pointer to them.
    async fn write_blob(&mut self, entry: Bytes) -> Result<Bytes, Error> {
        let Blob { pointer, chunks } = Blob::pack(entry, CHUNK_BYTES).await?;
        let encoded = pointer.encode();
        let bytes: usize = chunks.iter().map(|chunk| chunk.len().div_ceil(3) * 4 + METADATA_BYTES).sum();
        // The room is recorded first, so that chunks count even if a crash leaves nothing pointing to them, and so that
        // a writer that has lost the log writes none. Some is kept free for the pointer.
        self.write(self.tail.records.clone(), bytes, Objects::RUN_BYTES - METADATA_BYTES as u64).await?;
        let writes = stream::iter(0..chunks.len()).map(|number| {
            self.server.swap(self.object(&chunk_name(&pointer, number), BASE64_STANDARD.encode(&chunks[number])))
        });
        writes.buffer_unordered(CHUNKS_AT_ONCE).try_collect::<Vec<_>>().await?;
        Ok(encoded.into())
    }

    fn object(&self, name: &str, data: String) -> Journal {
        let (epoch, writer) = (self.epoch, self.token.clone());
        let mut journal = Journal::new(name, JournalSpec { format: FORMAT, epoch, writer, data, ..Default::default() });
        // One empty entry tells the API server to stop tracking who set each field, which it would do at every write.
        journal.metadata.managed_fields = Some(vec![ManagedFieldsEntry::default()]);
        if let Some(run) = &self.log.owner {
            let labels = [(names::RUN_LABEL, run.uid.clone()), (names::FLOW_LABEL, names::label_value(&run.flow))];
            journal.metadata.labels = Some(BTreeMap::from(labels.map(|(key, value)| (key.to_owned(), value))));
            let (api_version, kind, name, uid) = (API_VERSION.into(), "Run".into(), run.name.clone(), run.uid.clone());
            journal.metadata.owner_references =
                Some(vec![OwnerReference { api_version, kind, name, uid, ..Default::default() }]);
        }
        journal
    }
}

#[async_trait]
impl Appender for Writer {
    async fn append(&mut self, entry: Bytes) -> Result<(), Error> {
        let record = if entry.len() <= INLINE_BYTES {
            Record::Entry(entry)
        } else {
            Record::Pointer(self.write_blob(entry).await?)
        };
        let mut records = self.tail.records.to_vec();
        record.append_to(&mut records);
        self.write(records.into(), 0, Objects::RUN_BYTES).await
    }
}

fn full(needed: u64) -> Error {
    Error::Full(format!(
        "the Run's journal would take {:.1} MiB, and the limit for Journal objects is {} MiB: keep journals in \
         PostgreSQL with the ExecutorPool's `store`, or large values in S3 with its `artifacts`",
        needed as f64 / f64::from(1 << 20),
        Objects::RUN_BYTES >> 20,
    ))
}
