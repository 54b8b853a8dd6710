//! Logs as rows, numbered from 0.
//!
//! The primary key is the fence. A writer inserts the number after its last, and one that takes a log over inserts a
//! row with no entry at that number, so the earlier writer's next insert finds its place taken.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use jiff::Timestamp;

use super::Sql;
use super::connection::{Statement, Value, list};
use crate::api::Time;
use crate::store::blob::{Blob, Pointer, compress, decompress};
use crate::store::guarded::guarded;
use crate::store::{Appender, Error, LogId, Owner, Pages, Store, token};

/// Entries up to this size are not worth compressing.
const PLAIN_BYTES: usize = 1 << 10;
/// The size of a blob's chunks, and so of the largest entry that is not a blob.
pub(super) const CHUNK_BYTES: usize = 256 << 10;
/// The most rows that one statement reads or deletes.
const PAGE: usize = 250;
/// The most chunks that one statement reads, so that even a slow network brings them in time.
const CHUNK_PAGE: usize = 32;

/// The values of the column `kind`.
mod kind {
    pub const FENCE: &str = "fence";
    pub const PLAIN: &str = "plain";
    pub const LZ4: &str = "lz4";
    pub const POINTER: &str = "pointer";
    pub const CHUNK: &str = "chunk";
}

/// Inserts into `weir_entries`, and returns the number and the writer of the row that is then in that place, whoever
/// wrote it. A repeat therefore finds its own row.
macro_rules! insert {
    ($seq:literal, $from:literal) => {
        Statement {
            columns: &["namespace", "log", "seq", "epoch", "writer", "uid", "name", "written_at", "kind", "data"],
            sql: concat!(
                "INSERT INTO weir_entries
                    (namespace, log, seq, epoch, writer, owner_uid, owner_name, written_at, kind, data)
                SELECT namespace, log, ",
                $seq,
                ", epoch, writer, uid, name, written_at, kind, data FROM ",
                $from,
                " ON CONFLICT (namespace, log, seq) DO UPDATE SET writer = weir_entries.writer
                RETURNING 'log/' || namespace || '/' || log, seq, writer"
            ),
        }
    };
}

/// A log that has lost its first row has been deleted, and must not come back.
static APPEND: Statement = insert!(
    "seq",
    "{rows} WHERE r.seq = 0
        OR (SELECT e.seq FROM weir_entries e WHERE e.namespace = r.namespace AND e.log = r.log AND e.seq = 0) = 0"
);

/// The end is found in the same statement, so that a busy writer cannot always stay a step ahead.
static FENCE: Statement = insert!(
    "place",
    "(SELECT r.*, COALESCE((
        SELECT CASE WHEN e.epoch > r.epoch THEN -1 WHEN e.writer = r.writer THEN e.seq ELSE e.seq + 1 END
        FROM weir_entries e WHERE e.namespace = r.namespace AND e.log = r.log ORDER BY e.seq DESC LIMIT 1
    ), 0) AS place FROM {rows}) AS fences WHERE place >= 0"
);

/// A Run that has logs here.
#[derive(Clone, Debug, PartialEq)]
pub struct LogOwner {
    /// Its UID.
    pub uid: String,
    /// Its name.
    pub name: String,
    /// When any of them was last written.
    pub last_write: Time,
}

struct Writer {
    sql: Sql,
    log: LogId,
    epoch: u64,
    token: i64,
    next: i64,
}

impl Writer {
    fn new(sql: &Sql, log: LogId, epoch: u64) -> Self {
        Self { sql: sql.clone(), log, epoch, token: token(), next: 0 }
    }

    /// Adds a row, and says whether it was the first to reach its place.
    async fn insert(&mut self, statement: &'static Statement, kind: &str, data: Option<Bytes>) -> Result<bool, Error> {
        let (namespace, owner) = (&*self.sql.namespace, self.log.owner.as_ref());
        let row = vec![
            namespace.into(),
            self.log.id.as_str().into(),
            self.next.into(),
            self.epoch.into(),
            self.token.into(),
            Value::Text(owner.map(|owner| owner.uid.clone())),
            Value::Text(owner.map(|owner| owner.name.clone())),
            Timestamp::now().as_microsecond().into(),
            kind.into(),
            Value::Blob(data),
        ];
        let written = self.sql.committer.write(statement, format!("log/{namespace}/{}", self.log.id), row).await?;
        let (seq, writer) = written.ok_or(Error::Fenced)?;
        self.next = seq + 1;
        Ok(writer == self.token)
    }

    async fn push(&mut self, kind: &str, data: Bytes) -> Result<(), Error> {
        self.insert(&APPEND, kind, Some(data)).await?.then_some(()).ok_or(Error::Fenced)
    }
}

#[async_trait]
impl Appender for Writer {
    async fn append(&mut self, entry: Bytes) -> Result<(), Error> {
        let (kind, data) = match entry.len() {
            ..=PLAIN_BYTES => (kind::PLAIN, entry),
            length if length <= CHUNK_BYTES => (kind::LZ4, compress(&entry).into()),
            _ => (kind::POINTER, self.sql.write_blob(self.log.owner.clone(), entry).await?.into()),
        };
        self.push(kind, data).await
    }
}

#[async_trait]
impl Store for Sql {
    fn create(&self, log: &LogId, epoch: u64) -> Box<dyn Appender> {
        guarded(Writer::new(self, log.clone(), epoch))
    }

    async fn open(&self, log: &LogId, epoch: u64) -> Result<(Vec<Bytes>, Box<dyn Appender>), Error> {
        let mut writer = Writer::new(self, log.clone(), epoch);
        while !writer.insert(&FENCE, kind::FENCE, None).await? {}
        let entries = if writer.next == 1 { Vec::new() } else { self.entries(&log.id).await?.ok_or(Error::Fenced)? };
        Ok((entries, guarded(writer)))
    }

    fn pages(&self) -> Arc<dyn Pages> {
        Arc::new(self.clone())
    }

    async fn read(&self, log: &LogId) -> Result<Vec<Bytes>, Error> {
        Ok(self.entries(&log.id).await?.unwrap_or_default())
    }

    async fn delete(&self, owner_uid: &str) -> Result<(), Error> {
        self.delete_logs(&[owner_uid.into()]).await
    }
}

impl Sql {
    /// The Runs that have logs here but are not themselves stored, in order of UID and from the one after `after`.
    /// Begin with `""`.
    pub async fn owners(&self, after: &str, limit: usize) -> Result<Vec<LogOwner>, Error> {
        // Most owners are archived, so a page of owners that are not could take any time to find.
        let sql = "
            SELECT owner_uid, name, written_at, (SELECT r.epoch FROM weir_runs r WHERE r.namespace = $1 AND r.uid = owner_uid)
            FROM (
                SELECT owner_uid, MAX(owner_name) AS name, MAX(written_at) AS written_at FROM weir_entries
                WHERE namespace = $1 AND owner_uid > $2 GROUP BY owner_uid ORDER BY owner_uid LIMIT $3
            ) AS owners";
        let (mut owners, mut after) = (Vec::new(), after.to_owned());
        while owners.len() < limit {
            let page = self.query(sql, [after.as_str().into(), PAGE.into()]).await?;
            for row in &page {
                after = row.get(0)?;
                if row.get::<Option<i64>>(3)?.is_none() && owners.len() < limit {
                    let last_write = Time(Timestamp::from_microsecond(row.get(2)?).unwrap_or_default());
                    owners.push(LogOwner { uid: after.clone(), name: row.get(1)?, last_write });
                }
            }
            if page.len() < PAGE {
                break;
            }
        }
        Ok(owners)
    }

    /// Deletes these Runs' logs and blobs, a page at a time so that no commit waits long for it.
    pub(super) async fn delete_logs(&self, owner_uids: &[Value]) -> Result<(), Error> {
        let sql = format!(
            "DELETE FROM weir_entries WHERE (namespace, log, seq) IN (
                SELECT namespace, log, seq FROM weir_entries
                WHERE namespace = $1 AND owner_uid IS NOT NULL AND owner_uid IN ({}) LIMIT {PAGE}
            ) RETURNING seq",
            placeholders(owner_uids)
        );
        while self.query(&sql, owner_uids.to_vec()).await?.len() == PAGE {}
        Ok(())
    }

    /// Writes `bytes` as a log of chunks, each in a commit that it shares with others, and gives the pointer to it.
    pub(super) async fn write_blob(&self, owner: Option<Owner>, bytes: Bytes) -> Result<String, Error> {
        let Blob { pointer, chunks } = Blob::pack(bytes, CHUNK_BYTES).await?;
        let mut writer = Writer::new(self, LogId { id: blob_log(&pointer), owner }, 0);
        for chunk in chunks {
            writer.push(kind::CHUNK, chunk).await?;
        }
        Ok(pointer.encode())
    }

    pub(super) async fn read_blob(&self, pointer: &[u8]) -> Result<Bytes, Error> {
        let pointer = Pointer::decode(pointer)?;
        let rows = self.rows(&blob_log(&pointer), CHUNK_PAGE).await?;
        pointer.unpack(rows.into_iter().map(|(_, chunk)| chunk).collect()).await
    }

    /// The entries of a log, if it exists.
    async fn entries(&self, log: &str) -> Result<Option<Vec<Bytes>>, Error> {
        let rows = self.rows(log, PAGE).await?;
        let (exists, mut entries) = (!rows.is_empty(), Vec::with_capacity(rows.len()));
        for (kind, data) in rows {
            let unreadable = || Error::Broken(format!("the log {log} has a `{kind}` entry that cannot be read"));
            entries.push(match kind.as_str() {
                kind::FENCE => continue,
                kind::PLAIN => data,
                kind::LZ4 => decompress(&data).ok_or_else(unreadable)?,
                kind::POINTER => self.read_blob(&data).await?,
                _ => return Err(unreadable()),
            });
        }
        Ok(exists.then_some(entries))
    }

    /// The kind and data of each row of a log.
    async fn rows(&self, log: &str, page_rows: usize) -> Result<Vec<(String, Bytes)>, Error> {
        let sql = "SELECT seq, kind, data FROM weir_entries
            WHERE namespace = $1 AND log = $2 AND seq >= $3 ORDER BY seq LIMIT $4";
        let mut rows = Vec::new();
        loop {
            let page = self.query(sql, [log.into(), rows.len().into(), page_rows.into()]).await?;
            for row in &page {
                match (row.get::<i64>(0)?, rows.len()) {
                    (seq, expected) if seq == expected as i64 => {}
                    // What a deletion has not yet reached.
                    (_, 0) => return Ok(rows),
                    (_, expected) => return Err(Error::Broken(format!("the log {log} has lost its row {expected}"))),
                }
                rows.push((row.get(1)?, row.get::<Option<Vec<u8>>>(2)?.unwrap_or_default().into()));
            }
            if page.len() < page_rows {
                return Ok(rows);
            }
        }
    }
}

fn blob_log(pointer: &Pointer) -> String {
    format!("blob/{}", pointer.id)
}

/// The parameters that stand for `values`, which follow the namespace.
pub(super) fn placeholders(values: &[Value]) -> String {
    list((2..).take(values.len()).map(|number| format!("${number}")))
}
