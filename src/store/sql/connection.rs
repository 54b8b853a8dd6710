//! One connection, and all that differs between SQLite and PostgreSQL.

use bytes::Bytes;
use sqlx::postgres::PgRow;
use sqlx::query::Query;
use sqlx::sqlite::SqliteRow;
use sqlx::{
    AssertSqlSafe, ConnectOptions, Connection as _, Decode, Encode, Executor, PgConnection, Postgres, Row as _, Sqlite,
    SqliteConnection, Type,
};

use super::target::Target;
use crate::store::Error;

/// A statement is planned once for each connection, often while the tables are still empty and any plan looks as good
/// as another. Every statement here has an index made for it, so the planner is left no other choice.
const POSTGRES_SESSION: &str = "
    SET plan_cache_mode = force_generic_plan; SET jit = off; SET client_min_messages = warning;
    SET enable_seqscan = off; SET enable_bitmapscan = off; SET enable_sort = off;
    SET enable_hashjoin = off; SET enable_mergejoin = off;
    SET idle_in_transaction_session_timeout = '20s'; SET statement_timeout = '20s';
    SET default_transaction_isolation = 'read committed';
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'";

/// Without `fullfsync`, macOS leaves a commit in the drive's cache.
const SQLITE_SESSION: &str = "PRAGMA journal_mode = WAL; PRAGMA journal_size_limit = 16777216; PRAGMA fullfsync = ON";

/// The most rows in one SQLite statement. Each has a power of two, so that few are ever prepared.
const SQLITE_ROWS: usize = 64;

/// A parameter. Even a null has a type.
#[derive(Clone, Debug)]
pub(super) enum Value {
    Text(Option<String>),
    Integer(Option<i64>),
    Blob(Option<Bytes>),
}

impl Value {
    pub(super) fn size(&self) -> usize {
        self.text().map(str::len).or(self.blob().map(<[u8]>::len)).unwrap_or(size_of::<i64>())
    }

    fn text(&self) -> Option<&str> {
        if let Self::Text(text) = self { text.as_deref() } else { None }
    }

    fn integer(&self) -> Option<i64> {
        if let Self::Integer(integer) = self { *integer } else { None }
    }

    fn blob(&self) -> Option<&[u8]> {
        if let Self::Blob(blob) = self { blob.as_deref() } else { None }
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(Some(text.into()))
    }
}

impl From<i64> for Value {
    fn from(integer: i64) -> Self {
        Self::Integer(Some(integer))
    }
}

impl From<u64> for Value {
    fn from(integer: u64) -> Self {
        i64::try_from(integer).unwrap_or(i64::MAX).into()
    }
}

impl From<usize> for Value {
    fn from(integer: usize) -> Self {
        (integer as u64).into()
    }
}

/// A row of a result.
pub(super) enum Row {
    Sqlite(SqliteRow),
    Postgres(PgRow),
}

impl Row {
    pub(super) fn get<'r, T>(&'r self, column: usize) -> Result<T, Error>
    where
        T: Decode<'r, Sqlite> + Type<Sqlite> + Decode<'r, Postgres> + Type<Postgres>,
    {
        let value = match self {
            Self::Sqlite(row) => row.try_get(column),
            Self::Postgres(row) => row.try_get(column),
        };
        value.map_err(|error| Error::Broken(format!("a row of the store cannot be read: {error}")))
    }
}

/// A statement that writes any number of rows.
pub(super) struct Statement {
    /// The names of each row's values.
    pub columns: &'static [&'static str],
    /// `{rows}` stands for a table of them, named `r`. All statements return columns of the same types.
    pub sql: &'static str,
}

/// A statement with its rows, of which there is at least one.
pub(super) type Group<'a> = (&'static Statement, Vec<&'a [Value]>);

pub(super) enum Connection {
    Sqlite(SqliteConnection),
    Postgres(PgConnection),
}

impl Connection {
    pub(super) async fn open(target: &Target) -> sqlx::Result<Self> {
        let (mut connection, session) = match target {
            Target::Sqlite(options) => (Self::Sqlite(options.connect().await?), SQLITE_SESSION),
            Target::Postgres(options) => (Self::Postgres(options.connect().await?), POSTGRES_SESSION),
        };
        connection.script(session).await?;
        Ok(connection)
    }

    pub(super) async fn close(self) -> sqlx::Result<()> {
        match self {
            Self::Sqlite(connection) => connection.close().await,
            Self::Postgres(connection) => connection.close().await,
        }
    }

    /// Runs statements that have no parameters.
    pub(super) async fn script(&mut self, sql: &str) -> sqlx::Result<()> {
        match self {
            Self::Sqlite(connection) => connection.execute(AssertSqlSafe(sql)).await.map(drop),
            Self::Postgres(connection) => connection.execute(AssertSqlSafe(sql)).await.map(drop),
        }
    }

    /// Runs statements that define tables, in which `KEY_TEXT` is text that sorts by its bytes and `BYTES` is binary
    /// data. SQLite skips a line with `SET STORAGE`.
    pub(super) async fn define(&mut self, sql: &str) -> sqlx::Result<()> {
        let (key, bytes) = match self {
            Self::Sqlite(_) => ("TEXT", "BLOB"),
            Self::Postgres(_) => (r#"TEXT COLLATE "C""#, "BYTEA"),
        };
        let applies = |line: &&str| matches!(self, Self::Postgres(_)) || !line.contains("SET STORAGE");
        let sql = sql.lines().filter(applies).collect::<Vec<_>>().join("\n");
        self.script(&sql.replace("KEY_TEXT", key).replace("BYTES", bytes)).await
    }

    /// Begins a transaction that waits for any other that began so.
    pub(super) async fn begin_alone(&mut self) -> sqlx::Result<()> {
        let begin = match self {
            Self::Sqlite(_) => "BEGIN IMMEDIATE",
            // The lock's number is "weir" in ASCII.
            Self::Postgres(_) => "BEGIN; SELECT pg_advisory_xact_lock(2003134834)",
        };
        self.script(begin).await
    }

    pub(super) async fn query<'a>(
        &mut self,
        sql: &str,
        values: impl IntoIterator<Item = &'a Value>,
    ) -> sqlx::Result<Vec<Row>> {
        Ok(match self {
            Self::Sqlite(connection) => {
                let query = values.into_iter().fold(sqlx::query(AssertSqlSafe(sql)), bind::<Sqlite>);
                query.fetch_all(connection).await?.into_iter().map(Row::Sqlite).collect()
            }
            Self::Postgres(connection) => {
                let query = values.into_iter().fold(sqlx::query(AssertSqlSafe(sql)), bind::<Postgres>);
                query.fetch_all(connection).await?.into_iter().map(Row::Postgres).collect()
            }
        })
    }

    /// Writes all the groups in one commit. After an error the connection must be dropped.
    pub(super) async fn commit(&mut self, groups: &[Group<'_>]) -> sqlx::Result<Vec<Row>> {
        match self {
            Self::Sqlite(_) => self.commit_in_steps(groups).await,
            Self::Postgres(connection) => commit_at_once(connection, groups).await,
        }
    }

    async fn commit_in_steps(&mut self, groups: &[Group<'_>]) -> sqlx::Result<Vec<Row>> {
        let mut steps = Vec::new();
        for (statement, rows) in groups {
            let mut rest = rows.as_slice();
            while !rest.is_empty() {
                let (rows, later) = rest.split_at(1 << rest.len().min(SQLITE_ROWS).ilog2());
                let names = list(statement.columns.iter().zip(1..).map(|(name, n)| format!("column{n} AS {name}")));
                let tuples = list(vec![format!("({})", list(vec!["?".into(); statement.columns.len()])); rows.len()]);
                let table = format!("(SELECT {names} FROM (VALUES {tuples})) AS r");
                let values: Vec<_> = rows.iter().copied().flatten().collect();
                steps.push((statement.sql.replace("{rows}", &table), values));
                rest = later;
            }
        }
        let (several, mut returned) = (steps.len() > 1, Vec::new());
        if several {
            self.begin_alone().await?;
        }
        for (sql, values) in steps {
            returned.extend(self.query(&sql, values).await?);
        }
        if several {
            self.script("COMMIT").await?;
        }
        Ok(returned)
    }
}

/// One statement, with an array for each column. It takes one round trip, and a client that is cut off cannot leave it
/// half done with rows locked.
async fn commit_at_once(connection: &mut PgConnection, groups: &[Group<'_>]) -> sqlx::Result<Vec<Row>> {
    let mut numbers = 1..;
    let parts = list(groups.iter().enumerate().map(|(part, (statement, _))| {
        let arrays = list(numbers.by_ref().take(statement.columns.len()).map(|n| format!("${n}")));
        let table = format!("unnest({arrays}) AS r({})", statement.columns.join(", "));
        format!("part{part} AS ({})", statement.sql.replace("{rows}", &table))
    }));
    let results: Vec<_> = (0..groups.len()).map(|part| format!("SELECT * FROM part{part}")).collect();
    let mut query = sqlx::query(AssertSqlSafe(format!("WITH {parts} {}", results.join(" UNION ALL "))));
    for (_, rows) in groups {
        for (index, first) in rows[0].iter().enumerate() {
            let column = rows.iter().map(|row| &row[index]);
            query = match first {
                Value::Text(_) => query.bind(column.map(Value::text).collect::<Vec<_>>()),
                Value::Integer(_) => query.bind(column.map(Value::integer).collect::<Vec<_>>()),
                Value::Blob(_) => query.bind(column.map(Value::blob).collect::<Vec<_>>()),
            };
        }
    }
    Ok(query.fetch_all(connection).await?.into_iter().map(Row::Postgres).collect())
}

fn bind<'q, 'v, D: sqlx::Database>(query: Query<'q, D, D::Arguments>, value: &'v Value) -> Query<'q, D, D::Arguments>
where
    Option<&'v str>: Encode<'v, D> + Type<D>,
    Option<i64>: Encode<'v, D> + Type<D>,
    Option<&'v [u8]>: Encode<'v, D> + Type<D>,
{
    match value {
        Value::Text(_) => query.bind(value.text()),
        Value::Integer(_) => query.bind(value.integer()),
        Value::Blob(_) => query.bind(value.blob()),
    }
}

/// The items, with commas between them.
pub(super) fn list(items: impl IntoIterator<Item = String>) -> String {
    items.into_iter().collect::<Vec<_>>().join(", ")
}
