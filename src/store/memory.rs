//! Logs that last as long as the process.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;

use super::{Appender, Error, LogId, Page, Pages, Store, token};
use crate::api::Time;

/// A store in memory. Its clones share their logs.
#[derive(Clone, Default)]
pub struct Memory {
    logs: Arc<Mutex<HashMap<String, Log>>>,
    pages: Arc<Shelf>,
}

#[derive(Default)]
struct Shelf(Mutex<HashMap<String, (String, Bytes)>>);

struct Log {
    owner_uid: Option<String>,
    epoch: u64,
    writer: i64,
    entries: Vec<Bytes>,
}

struct Writer {
    store: Memory,
    log: LogId,
    epoch: u64,
    token: i64,
    begun: bool,
}

impl Writer {
    fn new(store: &Memory, log: &LogId, epoch: u64) -> Self {
        Self { store: store.clone(), log: log.clone(), epoch, token: token(), begun: false }
    }

    /// The log, which is made if this is the writer's first use of it.
    fn find<'a>(&mut self, logs: &'a mut HashMap<String, Log>) -> Option<&'a mut Log> {
        if std::mem::replace(&mut self.begun, true) {
            return logs.get_mut(&self.log.id);
        }
        let owner_uid = self.log.owner.as_ref().map(|owner| owner.uid.clone());
        let empty = Log { owner_uid, epoch: self.epoch, writer: self.token, entries: Vec::new() };
        Some(logs.entry(self.log.id.clone()).or_insert(empty))
    }
}

#[async_trait]
impl Store for Memory {
    fn create(&self, log: &LogId, epoch: u64) -> Box<dyn Appender> {
        Box::new(Writer::new(self, log, epoch))
    }

    async fn open(&self, log: &LogId, epoch: u64) -> Result<(Vec<Bytes>, Box<dyn Appender>), Error> {
        let mut writer = Writer::new(self, log, epoch);
        let mut logs = self.logs.lock();
        let log = writer.find(&mut logs).filter(|log| log.epoch <= epoch).ok_or(Error::Fenced)?;
        (log.epoch, log.writer) = (epoch, writer.token);
        Ok((log.entries.clone(), Box::new(writer)))
    }

    fn pages(&self) -> Arc<dyn Pages> {
        self.pages.clone()
    }

    async fn read(&self, log: &LogId) -> Result<Vec<Bytes>, Error> {
        Ok(self.logs.lock().get(&log.id).map(|log| log.entries.clone()).unwrap_or_default())
    }

    async fn delete(&self, owner_uid: &str) -> Result<(), Error> {
        self.logs.lock().retain(|_, log| log.owner_uid.as_deref() != Some(owner_uid));
        Ok(())
    }
}

#[async_trait]
impl Appender for Writer {
    async fn append(&mut self, entry: Bytes) -> Result<(), Error> {
        let store = self.store.clone();
        let mut logs = store.logs.lock();
        self.find(&mut logs).filter(|log| log.writer == self.token).ok_or(Error::Fenced)?.entries.push(entry);
        Ok(())
    }
}

#[async_trait]
impl Pages for Shelf {
    async fn page(&self, name: &str) -> Result<Option<Page>, Error> {
        Ok(self.0.lock().get(name).cloned().map(|(version, data)| Page { version, data }))
    }

    async fn swap(&self, name: &str, over: Option<&str>, data: Bytes, _: Option<Time>) -> Result<bool, Error> {
        let mut pages = self.0.lock();
        let is_current = pages.get(name).map(|(version, _)| version.as_str()) == over;
        pages.extend(is_current.then(|| (name.into(), (token().to_string(), data))));
        Ok(is_current)
    }
}
