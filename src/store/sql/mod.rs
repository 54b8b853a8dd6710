//! Logs and Runs in SQLite or PostgreSQL. Both get the same statements; only [`connection`] knows how they differ.

mod approvals;
mod commit;
mod connection;
mod database;
mod logs;
mod pages;
mod runs;
mod schema;
mod target;

use std::sync::Arc;

use sqlx::postgres::PgConnectOptions;

use self::commit::Committer;
use self::connection::{Row, Value};
use self::database::Database;
pub use self::logs::LogOwner;
pub use self::runs::{Claim, Saved};
use self::target::Target;
pub(super) use self::target::connection_options;
use super::{Bucket, Error};
use crate::api::DEFAULT;

/// One namespace's logs and Runs in a database. Its clones share connections and commits.
#[derive(Clone)]
pub struct Sql {
    database: Arc<Database>,
    committer: Committer,
    namespace: Arc<str>,
    /// Where a sweep also deletes.
    bucket: Option<Bucket>,
}

impl Sql {
    /// Opens a `postgres://` URL, or else the path of a SQLite file, which is made if need be.
    ///
    /// This is for what a person typed: as with `psql`, the `PG*` variables and `~/.pgpass` fill in what a URL
    /// leaves out. A database that cannot be reached is an error at once; later outages are waited out.
    pub async fn connect(target: &str) -> Result<Self, Error> {
        Self::start(Target::parse(target)?).await
    }

    /// Opens a PostgreSQL database, as [`Self::connect`] does.
    pub async fn postgres(options: PgConnectOptions) -> Result<Self, Error> {
        Self::start(Target::postgres(options)).await
    }

    async fn start(target: Target) -> Result<Self, Error> {
        let database = Arc::new(Database::open(target).await?);
        Ok(Self { committer: Committer::spawn(database.clone()), database, namespace: DEFAULT.into(), bucket: None })
    }

    /// The rows of another namespace in the same database. At first it is `default`.
    pub fn namespace(&self, namespace: &str) -> Self {
        Self { namespace: namespace.into(), ..self.clone() }
    }

    pub(super) fn with_bucket(self, bucket: Option<Bucket>) -> Self {
        Self { bucket, ..self }
    }

    /// Closes the idle connections, which leaves a SQLite store as one file. Nothing is lost without it.
    pub async fn close(&self) {
        self.database.close().await;
    }

    /// Runs a statement that is safe to repeat. Its `$1` is the namespace, and `values` follow.
    async fn query(&self, sql: &str, values: impl IntoIterator<Item = Value>) -> Result<Vec<Row>, Error> {
        let values: Vec<_> = std::iter::once(Value::from(&*self.namespace)).chain(values).collect();
        self.database.query(sql, &values).await
    }
}
