//! Gathers records, and appends them to the store in as few writes as durability allows.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

use super::{Encoder, Record};
use crate::store::{self, Appender};

/// How long a result waits for the next effect's intent, so that both cost one write.
const LINGER: Duration = Duration::from_millis(3);

/// Past this many unwritten bytes, no node starts until they are written.
const BACKLOG: usize = 4 << 20;

/// When the gathered records must be written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Urgency {
    /// With whatever is written next. They can be computed again.
    #[default]
    Later,
    /// Within moments.
    Soon,
    /// Something waits for them.
    Now,
}

#[derive(Default)]
struct Buffer {
    encoder: Encoder,
    bytes: Vec<u8>,
    records: u64,
    urgency: Urgency,
}

/// The writing end of one Run's journal. Nothing is written unless [`Writer::pump`] is being polled.
pub struct Writer {
    buffer: Mutex<Buffer>,
    hurried: Notify,
    /// How many records are durable.
    durable: watch::Sender<u64>,
}

impl Writer {
    /// A writer that continues where `encoder` left off.
    pub fn new(encoder: Encoder) -> Self {
        let buffer = Mutex::new(Buffer { encoder, ..Buffer::default() });
        Self { buffer, hurried: Notify::new(), durable: watch::Sender::new(0) }
    }

    /// Adds a record.
    pub fn push(&self, record: &mut Record) {
        let Buffer { encoder, bytes, records, .. } = &mut *self.buffer.lock();
        encoder.encode(record, bytes);
        *records += 1;
    }

    /// How many records have been added.
    pub fn records(&self) -> u64 {
        self.buffer.lock().records
    }

    /// Asks for the records so far to be written.
    pub fn hurry(&self, urgency: Urgency) {
        let mut buffer = self.buffer.lock();
        if !buffer.bytes.is_empty() && urgency > buffer.urgency {
            buffer.urgency = urgency;
            self.hurried.notify_one();
        }
    }

    /// Returns once the records so far are durable; never, if they cannot be made so.
    pub async fn sync(&self) {
        let records = self.records();
        self.hurry(Urgency::Now);
        // The sender is `self`'s own, so it cannot be gone.
        let _ = self.durable.subscribe().wait_for(|durable| *durable >= records).await;
    }

    /// Keeps unwritten records from filling memory.
    pub async fn make_room(&self) {
        if self.buffer.lock().bytes.len() > BACKLOG {
            self.sync().await;
        }
    }

    /// Does the writing, until an append fails. It is apart from [`Self::sync`] so that cancelling a node never
    /// abandons an append halfway.
    pub async fn pump(&self, mut appender: Box<dyn Appender>) -> store::Error {
        loop {
            self.reaches(Urgency::Soon).await;
            let _ = tokio::time::timeout(LINGER, self.reaches(Urgency::Now)).await;
            let (bytes, records) = {
                let mut buffer = self.buffer.lock();
                buffer.urgency = Urgency::Later;
                (std::mem::take(&mut buffer.bytes), buffer.records)
            };
            if let Err(error) = appender.append(bytes.into()).await {
                return error;
            }
            self.durable.send_replace(records);
        }
    }

    async fn reaches(&self, urgency: Urgency) {
        while self.buffer.lock().urgency < urgency {
            self.hurried.notified().await;
        }
    }
}
