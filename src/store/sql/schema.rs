//! The tables, and how a database comes to have them.

use super::connection::Connection;

/// Each step takes the schema from one version to the next. A step that has been released never changes.
///
/// An index that is not partial has no `namespace` unless it is the primary key, so that the planner cannot prefer it
/// to the primary key.
const STEPS: &[&str] = &[
    "
    CREATE TABLE weir_entries (
        namespace KEY_TEXT NOT NULL,
        log KEY_TEXT NOT NULL,
        seq BIGINT NOT NULL,
        epoch BIGINT NOT NULL,
        writer BIGINT NOT NULL,
        owner_uid KEY_TEXT,
        owner_name KEY_TEXT,
        written_at BIGINT NOT NULL,
        kind TEXT NOT NULL,
        data BYTES,
        PRIMARY KEY (namespace, log, seq)
    );
    ALTER TABLE weir_entries ALTER COLUMN data SET STORAGE EXTERNAL;
    CREATE INDEX weir_entries_by_owner ON weir_entries (namespace, owner_uid) WHERE owner_uid IS NOT NULL;

    CREATE TABLE weir_runs (
        namespace KEY_TEXT NOT NULL,
        uid KEY_TEXT NOT NULL,
        name KEY_TEXT NOT NULL,
        claimer BIGINT,
        epoch BIGINT NOT NULL,
        cancel BIGINT NOT NULL,
        created_at BIGINT NOT NULL,
        written_at BIGINT NOT NULL,
        finished_at BIGINT,
        expires_at BIGINT,
        artifacts TEXT,
        object TEXT NOT NULL,
        status TEXT NOT NULL,
        PRIMARY KEY (namespace, uid)
    );
    CREATE UNIQUE INDEX weir_runs_claimed ON weir_runs (namespace, name) WHERE claimer IS NOT NULL;
    CREATE INDEX weir_runs_by_name ON weir_runs (name, created_at, written_at);
    CREATE INDEX weir_runs_by_age ON weir_runs (created_at, written_at);
    CREATE INDEX weir_runs_by_expiry ON weir_runs (namespace, expires_at) WHERE expires_at IS NOT NULL;
    CREATE INDEX weir_runs_cancelling ON weir_runs (namespace, uid) WHERE cancel = 1 AND finished_at IS NULL;
",
    "
    CREATE TABLE weir_approvals (
        namespace KEY_TEXT NOT NULL,
        name KEY_TEXT NOT NULL,
        run_uid KEY_TEXT NOT NULL,
        created_at BIGINT NOT NULL,
        pending BIGINT NOT NULL,
        object TEXT NOT NULL,
        PRIMARY KEY (namespace, name)
    );
    CREATE INDEX weir_approvals_by_run ON weir_approvals (run_uid, created_at);
",
    "
    CREATE TABLE weir_pages (
        namespace KEY_TEXT NOT NULL,
        name KEY_TEXT NOT NULL,
        version TEXT NOT NULL,
        expires_at BIGINT,
        data BYTES NOT NULL,
        PRIMARY KEY (namespace, name)
    );
    CREATE INDEX weir_pages_by_expiry ON weir_pages (namespace, expires_at) WHERE expires_at IS NOT NULL;
",
];

/// The version that this code reads and writes.
pub(super) const VERSION: i64 = STEPS.len() as i64;

/// Brings an older schema up to [`VERSION`], and gives the version that the database then has.
pub(super) async fn migrate(connection: &mut Connection) -> sqlx::Result<i64> {
    // Nearly every start finds the schema current, and needs neither a lock nor the right to create tables.
    match version(connection).await {
        Ok(found) if found >= VERSION => return Ok(found),
        Ok(_) | Err(sqlx::Error::Database(_)) => {}
        Err(error) => return Err(error),
    }
    connection.begin_alone().await?;
    connection.script("CREATE TABLE IF NOT EXISTS weir_schema (version BIGINT PRIMARY KEY)").await?;
    let found = version(connection).await?;
    for (number, step) in (1..).zip(STEPS).filter(|(number, _)| *number > found) {
        connection.define(&format!("{step} INSERT INTO weir_schema VALUES ({number})")).await?;
    }
    connection.script("COMMIT").await?;
    Ok(found.max(VERSION))
}

async fn version(connection: &mut Connection) -> sqlx::Result<i64> {
    let rows = connection.query("SELECT version FROM weir_schema ORDER BY version DESC LIMIT 1", []).await?;
    rows.first().map_or(Ok(0), |row| row.get(0).map_err(|error| sqlx::Error::Decode(error.into())))
}
