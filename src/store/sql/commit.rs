//! Group commit. One task commits all the writes that are waiting, and those that arrive meanwhile form the next batch.
//! There is no timer, so a lone write waits for nothing.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use tokio::sync::{Semaphore, mpsc, oneshot};
use tokio::time::Instant;

use super::connection::{Group, Statement, Value};
use super::database::Database;
use crate::store::Error;
use crate::store::retry::{Backoff, Failure, PATIENCE};

/// A batch is closed once it holds this many bytes.
const BATCH_BYTES: usize = 4 << 20;

/// A write of more bytes than this is large. Only [`LARGE_WRITES`] of them queue at once, so a small one is never far
/// from the front.
const LARGE_BYTES: usize = 32 << 10;
const LARGE_WRITES: usize = 8;

/// The two numbers that a statement returns after the key of a row that it wrote; nothing if it wrote none.
pub(super) type Written = Option<(i64, i64)>;

struct Write {
    statement: &'static Statement,
    key: String,
    row: Vec<Value>,
    bytes: usize,
    queued: Instant,
    reply: oneshot::Sender<Result<Written, Error>>,
}

impl Write {
    fn answer(self, result: Result<Written, Error>) {
        // The caller may have stopped waiting.
        self.reply.send(result).ok();
    }
}

/// The way in to the committing task, which ends with the last of these.
#[derive(Clone)]
pub(super) struct Committer {
    queue: mpsc::UnboundedSender<Write>,
    large: Arc<Semaphore>,
}

impl Committer {
    pub(super) fn spawn(database: Arc<Database>) -> Self {
        let (queue, writes) = mpsc::unbounded_channel();
        tokio::spawn(serve(database, writes));
        Self { queue, large: Arc::new(Semaphore::new(LARGE_WRITES)) }
    }

    /// Writes one row durably. `key` is what `statement` returns first for that row.
    ///
    /// A batch whose reply is lost is sent again, so the statement must give the same answer the second time.
    pub(super) async fn write(
        &self,
        statement: &'static Statement,
        key: String,
        row: Vec<Value>,
    ) -> Result<Written, Error> {
        let (bytes, queued) = (row.iter().map(Value::size).sum(), Instant::now());
        let _turn = if bytes > LARGE_BYTES { self.large.acquire().await.ok() } else { None };
        let (reply, answer) = oneshot::channel();
        // A failure to send drops `reply`, and so is seen below.
        self.queue.send(Write { statement, key, row, bytes, queued, reply }).ok();
        answer.await.map_err(|_| Error::Unavailable("the store has been shut down".into()))?
    }
}

async fn serve(database: Arc<Database>, mut queue: mpsc::UnboundedReceiver<Write>) {
    let (mut waiting, mut backoff) = (Vec::new(), Backoff::default());
    // How many of the first writes were in a batch that was refused. They go one at a time, to find the one at fault.
    let mut suspects = 0_usize;
    while !waiting.is_empty() || queue.recv_many(&mut waiting, usize::MAX).await > 0 {
        waiting.extend(std::iter::from_fn(|| queue.try_recv().ok()));
        let alone = suspects > 0;
        let mut batch = if alone { vec![waiting.remove(0)] } else { next_batch(&mut waiting) };
        suspects = suspects.saturating_sub(1);
        match commit(&database, &mut batch).await {
            Ok(mut written) => {
                backoff = Backoff::default();
                for write in batch {
                    let result = written.remove(&write.key);
                    write.answer(Ok(result));
                }
            }
            Err(Failure::Lasting(error)) if alone => batch.remove(0).answer(Err(error)),
            Err(Failure::Lasting(_)) => {
                suspects = batch.len();
                waiting.splice(..0, batch);
            }
            Err(Failure::Passing(cause)) => {
                suspects = 0;
                waiting.splice(..0, batch);
                let overdue = waiting.extract_if(.., |write| write.queued.elapsed() >= PATIENCE);
                overdue.for_each(|write| write.answer(Err(Error::Unavailable(cause.clone()))));
                backoff.pause(&cause).await;
            }
        }
    }
}

/// Takes the oldest writes, but only one for each key: a statement cannot write a row twice.
fn next_batch(waiting: &mut Vec<Write>) -> Vec<Write> {
    let (mut keys, mut bytes) = (HashSet::new(), 0);
    let fits = |write: &mut Write| {
        let fits = bytes < BATCH_BYTES && keys.insert(write.key.clone());
        bytes += if fits { write.bytes } else { 0 };
        fits
    };
    waiting.extract_if(.., fits).collect()
}

async fn commit(database: &Database, batch: &mut [Write]) -> Result<HashMap<String, (i64, i64)>, Failure> {
    // Every process locks rows in the same order, which keeps deadlocks rare.
    batch.sort_by(|a, b| (a.statement.sql, &a.key).cmp(&(b.statement.sql, &b.key)));
    let groups: Vec<Group> = batch
        .chunk_by(|a, b| a.statement.sql == b.statement.sql)
        .map(|writes| (writes[0].statement, writes.iter().map(|write| write.row.as_slice()).collect()))
        .collect();
    let rows = database.commit(&groups).await?;
    let written = rows.iter().map(|row| Ok((row.get(0)?, (row.get(1)?, row.get(2)?))));
    written.collect::<Result<_, _>>().map_err(Failure::Lasting)
}
