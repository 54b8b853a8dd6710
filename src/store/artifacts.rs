//! Large entries in a bucket, with pointers to them in another store's logs.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;

use super::blob::Pointer;
use super::guarded::guarded;
use super::{Appender, Bucket, Error, LogId, Pages, Store};

/// A store whose large entries go to a bucket.
#[derive(Clone)]
pub struct Artifacts {
    store: Arc<dyn Store>,
    bucket: Option<Bucket>,
}

impl Artifacts {
    /// The largest entry that stays in the store.
    pub const INLINE_BYTES: usize = 64 << 10;

    /// Without a bucket every entry stays in `store`, and reading one that is in a bucket is an error that says so.
    pub fn new(store: Arc<dyn Store>, bucket: Option<Bucket>) -> Self {
        Self { store, bucket }
    }

    fn bucket(&self) -> Result<&Bucket, Error> {
        let absent =
            "a value of this journal belongs in S3, but no bucket is set up: see the ExecutorPool's `artifacts`";
        self.bucket.as_ref().ok_or_else(|| Error::Broken(absent.into()))
    }

    fn writer(&self, log: &LogId, appender: Box<dyn Appender>) -> Box<dyn Appender> {
        guarded(Writer { artifacts: self.clone(), log: log.clone(), appender })
    }

    async fn follow(&self, log: &LogId, mut entries: Vec<Bytes>) -> Result<Vec<Bytes>, Error> {
        for entry in &mut entries {
            if Pointer::begins(entry) {
                *entry = self.bucket()?.get(log, Pointer::decode(entry)?).await?;
            }
        }
        Ok(entries)
    }
}

#[async_trait]
impl Store for Artifacts {
    fn create(&self, log: &LogId, epoch: u64) -> Box<dyn Appender> {
        self.writer(log, self.store.create(log, epoch))
    }

    async fn open(&self, log: &LogId, epoch: u64) -> Result<(Vec<Bytes>, Box<dyn Appender>), Error> {
        let (entries, appender) = self.store.open(log, epoch).await?;
        Ok((self.follow(log, entries).await?, self.writer(log, appender)))
    }

    fn pages(&self) -> Arc<dyn Pages> {
        self.store.pages()
    }

    async fn read(&self, log: &LogId) -> Result<Vec<Bytes>, Error> {
        self.follow(log, self.store.read(log).await?).await
    }

    /// The logs go last: while they remain, so does the reason to try again.
    async fn delete(&self, owner_uid: &str) -> Result<(), Error> {
        if let Some(bucket) = &self.bucket {
            bucket.delete_run(owner_uid).await?;
        }
        self.store.delete(owner_uid).await
    }
}

struct Writer {
    artifacts: Artifacts,
    log: LogId,
    appender: Box<dyn Appender>,
}

#[async_trait]
impl Appender for Writer {
    async fn append(&mut self, entry: Bytes) -> Result<(), Error> {
        let is_large = entry.len() > Artifacts::INLINE_BYTES && self.artifacts.bucket.is_some();
        // An entry that looks like a pointer cannot stay in the log, or it would be followed.
        if !is_large && !Pointer::begins(&entry) {
            return self.appender.append(entry).await;
        }
        let (Artifacts { store, .. }, bucket, log) = (&self.artifacts, self.artifacts.bucket()?, &self.log);
        let pointer = bucket.put(log, entry).await?;
        let encoded = Bytes::from(pointer.encode());
        let result = self.appender.append(encoded.clone()).await;
        // The Run may be gone, and then nothing else would delete the blob. But the pointer may also have landed, with
        // its reply lost, just before the log was taken over.
        if result == Err(Error::Fenced)
            && store.read(log).await.is_ok_and(|entries| !entries.contains(&encoded))
            && let Err(error) = bucket.delete_blob(log, &pointer).await
        {
            tracing::warn!(%error, "a large value that no journal uses is left in the bucket");
        }
        result
    }
}
