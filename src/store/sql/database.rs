//! A database's connections, and which of its errors pass.
//!
//! The driver's own pool spends a round trip on each connection that comes back, and keeps one whose request timed
//! out. Here a connection is reused only after a success, so reuse is free.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::connection::{Connection, Group, Row, Value};
use super::schema;
use super::target::Target;
use crate::store::Error;
use crate::store::retry::{Failure, REQUEST_TIMEOUT, patiently, within};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// Queries at once. Commits have one more connection, so they never wait behind these.
const QUERIES: usize = 3;

pub(super) struct Database {
    target: Target,
    name: String,
    idle: Mutex<Vec<Connection>>,
    queries: Semaphore,
}

impl Database {
    /// Connects, and brings the schema up to date.
    pub(super) async fn open(target: Target) -> Result<Self, Error> {
        let database = Self { name: target.name(), target, idle: Mutex::default(), queries: Semaphore::new(QUERIES) };
        let version = match database.target {
            // What passes in SQLite is another process's lock, and never a mistyped address.
            Target::Sqlite(_) => patiently(|| database.migrate()).await?,
            Target::Postgres(_) => database.migrate().await?,
        };
        if version > schema::VERSION {
            return Err(Error::newer(&database.name, version, schema::VERSION));
        }
        Ok(database)
    }

    async fn migrate(&self) -> Result<i64, Failure> {
        let mut connection = self.connect().await?;
        let version = self.answer(schema::migrate(&mut connection)).await?;
        self.idle.lock().push(connection);
        Ok(version)
    }

    /// Runs a statement that is safe to repeat, waiting out an outage.
    pub(super) async fn query(&self, sql: &str, values: &[Value]) -> Result<Vec<Row>, Error> {
        patiently(|| async {
            let _turn = self.queries.acquire().await;
            let mut connection = self.take().await?;
            let rows = self.answer(connection.query(sql, values)).await?;
            self.idle.lock().push(connection);
            Ok(rows)
        })
        .await
    }

    /// Tries once to commit the groups.
    pub(super) async fn commit(&self, groups: &[Group<'_>]) -> Result<Vec<Row>, Failure> {
        let mut connection = self.take().await?;
        let rows = self.answer(connection.commit(groups)).await?;
        self.idle.lock().push(connection);
        Ok(rows)
    }

    pub(super) async fn close(&self) {
        let idle = std::mem::take(&mut *self.idle.lock());
        for connection in idle {
            if let Err(failure) = self.answer(connection.close()).await {
                tracing::debug!(?failure, "a connection did not close cleanly");
            }
        }
    }

    async fn take(&self) -> Result<Connection, Failure> {
        let idle = self.idle.lock().pop();
        match idle {
            Some(connection) => Ok(connection),
            // These settings have worked, so a refusal is a server that is being restored or a password that is being
            // changed. Neither should fail a Run.
            None => self.connect().await.map_err(|failure| Failure::Passing(Error::from(failure).to_string())),
        }
    }

    async fn connect(&self) -> Result<Connection, Failure> {
        within(CONNECT_TIMEOUT, &self.name, Connection::open(&self.target)).await?.map_err(|error| self.judge(error))
    }

    async fn answer<T>(&self, request: impl Future<Output = sqlx::Result<T>>) -> Result<T, Failure> {
        let answer = within(REQUEST_TIMEOUT, &self.name, request).await;
        let answer = answer.and_then(|result| result.map_err(|error| self.judge(error)));
        if matches!(answer, Err(Failure::Passing(_))) {
            // Whatever ended this connection has most likely ended the others.
            self.idle.lock().clear();
        }
        answer
    }

    fn judge(&self, error: sqlx::Error) -> Failure {
        let (passing, cause) = match &error {
            sqlx::Error::Database(error) => (self.passes(&error.code().unwrap_or_default()), error.message().into()),
            sqlx::Error::Io(error) => (true, error.to_string()),
            other => (matches!(other, sqlx::Error::Protocol(_) | sqlx::Error::WorkerCrashed), other.to_string()),
        };
        let message = format!("{}: {cause}", self.name);
        if passing { Failure::Passing(message) } else { Failure::Lasting(Error::Broken(message)) }
    }

    fn passes(&self, code: &str) -> bool {
        match self.target {
            // Busy, locked, or a race for the write-ahead log. The low byte is the primary code.
            Target::Sqlite(_) => code.parse::<u32>().is_ok_and(|code| matches!(code & 0xff, 5 | 6 | 15)),
            // Connection, deadlock, resources, shutdown, system, lock, and a primary that has become a standby.
            Target::Postgres(_) => ["08", "40", "53", "57", "58", "55P03", "25006"].iter().any(|c| code.starts_with(c)),
        }
    }
}
