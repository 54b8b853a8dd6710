//! Durable, append-only, fenced logs. What the entries mean is the executor's business.

mod artifacts;
mod blob;
mod bucket;
mod facts;
pub mod files;
mod guarded;
mod memory;
mod objects;
mod pages;
mod retry;
mod sql;
mod stores;
mod transcript;

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;

pub use artifacts::Artifacts;
pub use bucket::Bucket;
pub use facts::Facts;
pub use memory::Memory;
pub use objects::{Objects, delete_expired_pages, delete_journals};
pub use pages::{Page, Pages};
pub use sql::{Claim, LogOwner, Saved, Sql};
pub use stores::{Buckets, Opened, Stores};
pub use transcript::Transcript;

/// Names a log.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LogId {
    /// Unique in the store: a Run's UID, or something derived from it.
    pub id: String,
    /// The Run whose deletion also deletes the log.
    pub owner: Option<Owner>,
}

/// The Run that a log belongs to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Owner {
    /// The Run's name.
    pub name: String,
    /// The Run's UID.
    pub uid: String,
    /// The name of its Flow.
    pub flow: String,
}

/// Why a store did not do what was asked. A store retries what may pass by itself.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    /// A later epoch owns the log.
    #[error("another executor has taken the Run over")]
    Fenced,
    /// The log cannot grow any more.
    #[error("{0}")]
    Full(String),
    /// The store cannot be reached. An append that ends so may or may not have happened.
    #[error("{0}")]
    Unavailable(String),
    /// The store is set up wrongly, or what it holds cannot be read.
    #[error("{0}")]
    Broken(String),
}

impl Error {
    fn newer(what: &str, found: impl std::fmt::Display, known: impl std::fmt::Display) -> Self {
        Self::Broken(format!("{what} has format {found}, and this version of Weir reads up to {known}: upgrade Weir"))
    }
}

/// A place for logs.
#[async_trait]
pub trait Store: Send + Sync {
    /// Begins a log that nobody has written, at no cost. If somebody has, the first append is [`Error::Fenced`].
    fn create(&self, log: &LogId, epoch: u64) -> Box<dyn Appender>;

    /// Takes a log over, whether it exists or not: shuts out every earlier epoch, and then gives all its entries.
    ///
    /// It is [`Error::Fenced`] if a later epoch has written. Of two that open with the same epoch, the last wins.
    async fn open(&self, log: &LogId, epoch: u64) -> Result<(Vec<Bytes>, Box<dyn Appender>), Error>;

    /// The entries so far, without disturbing the writer. A log that does not exist has none.
    async fn read(&self, log: &LogId) -> Result<Vec<Bytes>, Error>;

    /// Deletes every log and blob of the Run with that UID.
    async fn delete(&self, owner_uid: &str) -> Result<(), Error>;

    /// Where agents' memory is kept.
    fn pages(&self) -> Arc<dyn Pages>;
}

/// The right to append to one log, until a later epoch opens it.
#[async_trait]
pub trait Appender: Send {
    /// Adds one entry of any size, whole or not at all. It is durable when this returns. After an error other
    /// than [`Error::Full`], or if the future is dropped, the appender is of no further use.
    async fn append(&mut self, entry: Bytes) -> Result<(), Error>;
}

/// Tells one writer's work from another's, even within an epoch, so that a write whose reply was lost is recognised.
fn token() -> i64 {
    let (high, low) = uuid::Uuid::new_v4().as_u64_pair();
    (high ^ low).cast_signed()
}
