//! Runs as rows: those of a laptop, which are claimed by name, and the archive of a cluster's.
//!
//! A Run's `epoch` and `cancel` are columns, which win over what its JSON says.

use std::collections::HashSet;

use futures::future::try_join_all;
use jiff::Timestamp;
use kube::ResourceExt;
use kube::api::ObjectMeta;
use serde::Serialize;

use super::Sql;
use super::commit::Written;
use super::connection::{Row, Statement, Value};
use super::logs::{CHUNK_BYTES, placeholders};
use crate::api::{API_VERSION, Run, RunSpec, RunStatus, Time};
use crate::store::blob::Pointer;
use crate::store::{Error, Owner, Store, token};

/// The most Runs that a sweep deletes together.
const SWEEP_BATCH: usize = 100;

/// Inserts a whole Run into `weir_runs`, and returns the epoch and the claimer of the row that is then there.
macro_rules! insert {
    ($conflict:literal) => {
        Statement {
            columns: &[
                "namespace",
                "uid",
                "epoch",
                "finished_at",
                "expires_at",
                "status",
                "name",
                "claimer",
                "cancel",
                "created_at",
                "written_at",
                "artifacts",
                "object",
            ],
            sql: concat!(
                "INSERT INTO weir_runs (namespace, uid, epoch, finished_at, expires_at, status,
                    name, claimer, cancel, created_at, written_at, artifacts, object)
                SELECT * FROM {rows} WHERE true ON CONFLICT ",
                $conflict,
                " RETURNING 'run/' || namespace || '/' || name, epoch, COALESCE(claimer, 0)"
            ),
        }
    };
}

static CLAIM: Statement = insert!(
    "(namespace, name) WHERE claimer IS NOT NULL DO UPDATE SET
        epoch = weir_runs.epoch + CASE WHEN weir_runs.claimer = excluded.claimer THEN 0 ELSE 1 END,
        claimer = excluded.claimer
    WHERE weir_runs.finished_at IS NULL OR weir_runs.claimer = excluded.claimer"
);

static ARCHIVE: Statement = insert!(
    "(namespace, uid) DO UPDATE SET
        epoch = excluded.epoch, finished_at = excluded.finished_at, expires_at = excluded.expires_at,
        status = excluded.status, cancel = excluded.cancel, artifacts = excluded.artifacts, object = excluded.object"
);

/// A final status is taken again only if it is the same, as it is when a reply was lost.
static SAVE: Statement = Statement {
    columns: &["namespace", "uid", "epoch", "finished_at", "expires_at", "status"],
    sql: "UPDATE weir_runs SET status = r.status, finished_at = r.finished_at, expires_at = r.expires_at FROM {rows}
        WHERE weir_runs.namespace = r.namespace AND weir_runs.uid = r.uid AND weir_runs.epoch = r.epoch
            AND (weir_runs.finished_at IS NULL OR weir_runs.status = r.status)
        RETURNING 'run/' || weir_runs.namespace || '/' || weir_runs.name, weir_runs.epoch, weir_runs.cancel",
};

/// The right to run a Run, at its `status.epoch`.
#[derive(Clone, Debug)]
pub struct Claim {
    /// The Run as it is stored. If its phase is final there is nothing left to do.
    pub run: Run,
    /// Whether this claim created it, so that it has no journal.
    pub fresh: bool,
}

/// What saving a status found out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Saved {
    /// Whether somebody has asked to cancel the Run.
    pub cancel: bool,
}

impl Sql {
    /// Stores `run`, which has a UID, at epoch 1. If a Run of that name is stored already, gives that one instead, and
    /// raises its epoch unless it has ended.
    pub async fn claim(&self, run: &Run) -> Result<Claim, Error> {
        let mut run = run.clone();
        run.status.get_or_insert_default().epoch = 1;
        let (claimer, name) = (token(), run.name_any());
        loop {
            let (written, has_blob) = self.insert(&CLAIM, &run, Some(claimer)).await?;
            if written == Some((1, claimer)) {
                return Ok(Claim { run, fresh: true });
            }
            let found = self.select("AND name = $2 AND claimer IS NOT NULL", [name.as_str().into()]).await?;
            // If there is none, a sweep has just freed the name.
            let Some(mut stored) = found.into_iter().next() else { continue };
            if has_blob && stored.uid() != run.uid() {
                self.delete(uid(&run)?).await?;
            }
            match written {
                Some((epoch, _)) => stored.status.get_or_insert_default().epoch = epoch.cast_unsigned(),
                None if stored.phase().is_final() => {}
                None => continue,
            }
            return Ok(Claim { run: stored, fresh: false });
        }
    }

    /// Replaces a claimed Run's status. It is [`Error::Fenced`] if the Run has been claimed again, has ended or is gone.
    pub async fn save_status(&self, run: &Run) -> Result<Saved, Error> {
        let written = self.committer.write(&SAVE, self.key(run), self.status_row(run)?).await?;
        written.map(|(_, cancel)| Saved { cancel: cancel != 0 }).ok_or(Error::Fenced)
    }

    /// Keeps a copy of a cluster's Run, replacing any earlier copy with its UID.
    pub async fn archive(&self, run: &Run) -> Result<(), Error> {
        self.insert(&ARCHIVE, run, None).await.map(drop)
    }

    /// The newest Run with that name.
    pub async fn get_run(&self, name: &str) -> Result<Option<Run>, Error> {
        let newest = "AND name = $2 ORDER BY created_at DESC, written_at DESC LIMIT 1";
        Ok(self.select(newest, [name.into()]).await?.pop())
    }

    /// The newest Runs, newest first.
    pub async fn list_runs(&self, limit: usize) -> Result<Vec<Run>, Error> {
        self.select("ORDER BY created_at DESC, written_at DESC LIMIT $2", [limit.into()]).await
    }

    /// Sets `spec.cancel` on the claimed Run with that name, and says whether there is one that has not ended.
    pub async fn request_cancel(&self, name: &str) -> Result<bool, Error> {
        let sql = "UPDATE weir_runs SET cancel = 1
            WHERE namespace = $1 AND name = $2 AND claimer IS NOT NULL AND finished_at IS NULL RETURNING uid";
        Ok(!self.query(sql, [name.into()]).await?.is_empty())
    }

    /// Those of `uids` whose Runs have `spec.cancel` set and have not ended.
    pub async fn cancel_requested(&self, uids: &[impl AsRef<str> + Sync]) -> Result<Vec<String>, Error> {
        let sql = "SELECT uid FROM weir_runs WHERE namespace = $1 AND cancel = 1 AND finished_at IS NULL";
        let rows = self.query(sql, []).await?;
        let requested = rows.iter().map(|row| row.get(0)).collect::<Result<HashSet<&str>, _>>()?;
        Ok(uids.iter().map(AsRef::as_ref).filter(|uid| requested.contains(uid)).map(String::from).collect())
    }

    /// Deletes the Runs whose `ttl` had passed at `now`, with their logs and blobs, and gives their number.
    ///
    /// A Run with large values in a bucket is left to the [`Opened::sql`](crate::store::Opened::sql) that has that
    /// bucket, since nothing else could delete them.
    pub async fn sweep(&self, now: Time) -> Result<usize, Error> {
        let expired = "SELECT uid, artifacts FROM weir_runs
            WHERE namespace = $1 AND expires_at <= $2 AND (artifacts IS NULL OR artifacts = $3)
            ORDER BY expires_at LIMIT $4";
        let connection = Value::Text(self.bucket.as_ref().map(|bucket| bucket.connection().into()));
        while self.delete_some_pages(now).await? {}
        let mut swept = 0;
        loop {
            let rows =
                self.query(expired, [now.0.as_microsecond().into(), connection.clone(), SWEEP_BATCH.into()]).await?;
            if rows.is_empty() {
                return Ok(swept);
            }
            let (mut uids, mut in_bucket) = (Vec::new(), Vec::new());
            for row in &rows {
                let (uid, artifacts) = (row.get::<&str>(0)?, row.get::<Option<&str>>(1)?);
                uids.push(uid.into());
                in_bucket.extend(artifacts.and(self.bucket.as_ref()).map(|bucket| bucket.delete_run(uid)));
            }
            try_join_all(in_bucket).await?;
            // The Runs go last, so that the next sweep finishes one that was cut short.
            self.delete_logs(&uids).await?;
            let asked =
                format!("DELETE FROM weir_approvals WHERE namespace = $1 AND run_uid IN ({})", placeholders(&uids));
            self.query(&asked, uids.clone()).await?;
            let delete = format!("DELETE FROM weir_runs WHERE namespace = $1 AND uid IN ({})", placeholders(&uids));
            swept += uids.len();
            self.query(&delete, uids).await?;
        }
    }

    fn key(&self, run: &Run) -> String {
        format!("run/{}/{}", self.namespace, run.name_any())
    }

    /// The values of [`SAVE`], with which those of an insert begin.
    fn status_row(&self, run: &Run) -> Result<Vec<Value>, Error> {
        let unset = RunStatus::default();
        let status = run.status.as_ref().unwrap_or(&unset);
        let finished = status.phase.is_final().then(|| status.finished_at.map_or_else(Timestamp::now, |time| time.0));
        let expires = finished.zip(run.spec.ttl).and_then(|(finished, ttl)| finished.checked_add(ttl.0).ok());
        Ok(vec![
            Value::from(&*self.namespace),
            uid(run)?.into(),
            status.epoch.into(),
            Value::Integer(finished.map(Timestamp::as_microsecond)),
            Value::Integer(expires.map(Timestamp::as_microsecond)),
            Value::Text(Some(json(status)?)),
        ])
    }

    /// Inserts a Run, and also says whether it needed a blob. A large input goes in one, so that saving a status does
    /// not write it again.
    async fn insert(
        &self,
        statement: &'static Statement,
        run: &Run,
        claimer: Option<i64>,
    ) -> Result<(Written, bool), Error> {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Object<'a> {
            api_version: &'a str,
            kind: &'a str,
            metadata: ObjectMeta,
            spec: &'a RunSpec,
        }
        let mut row = self.status_row(run)?;
        let metadata = ObjectMeta { managed_fields: None, ..run.metadata.clone() };
        let mut object = json(&Object { api_version: API_VERSION, kind: "Run", metadata, spec: &run.spec })?;
        let has_blob = object.len() > CHUNK_BYTES;
        if has_blob {
            let owner = Owner { name: run.name_any(), uid: uid(run)?.into(), flow: run.flow_name() };
            object = self.write_blob(Some(owner), object.into()).await?;
        }
        let now = Timestamp::now();
        row.extend([
            Value::Text(Some(run.name_any())),
            Value::Integer(claimer),
            i64::from(run.spec.cancel).into(),
            run.metadata.creation_timestamp.as_ref().map_or(now, |time| time.0).as_microsecond().into(),
            now.as_microsecond().into(),
            Value::Text(run.status.as_ref().and_then(|status| status.storage.artifacts.clone())),
            Value::Text(Some(object)),
        ]);
        Ok((self.committer.write(statement, self.key(run), row).await?, has_blob))
    }

    async fn select<const N: usize>(&self, clauses: &str, values: [Value; N]) -> Result<Vec<Run>, Error> {
        let sql = format!("SELECT name, object, status, epoch, cancel FROM weir_runs WHERE namespace = $1 {clauses}");
        let mut runs = Vec::new();
        for row in self.query(&sql, values).await? {
            runs.push(self.decode(row).await?);
        }
        Ok(runs)
    }

    async fn decode(&self, row: Row) -> Result<Run, Error> {
        let (name, object) = (row.get::<&str>(0)?, row.get::<&str>(1)?.as_bytes());
        let unreadable = |error| Error::Broken(format!("the stored Run `{name}` cannot be read: {error}"));
        let blob = if Pointer::begins(object) { Some(self.read_blob(object).await?) } else { None };
        let mut run: Run = serde_json::from_slice(blob.as_deref().unwrap_or(object)).map_err(unreadable)?;
        let status = serde_json::from_str(row.get(2)?).map_err(unreadable)?;
        run.status = Some(RunStatus { epoch: row.get::<i64>(3)?.cast_unsigned(), ..status });
        run.spec.cancel = row.get::<i64>(4)? != 0;
        Ok(run)
    }
}

fn uid(run: &Run) -> Result<&str, Error> {
    run.metadata.uid.as_deref().ok_or_else(|| Error::Broken(format!("the Run `{}` has no UID", run.name_any())))
}

fn json(value: &impl Serialize) -> Result<String, Error> {
    serde_json::to_string(value).map_err(|error| Error::Broken(format!("a Run cannot be stored: {error}")))
}
