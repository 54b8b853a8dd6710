//! Which database, and how to name it without its password.

use std::fs::{DirBuilder, OpenOptions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use sqlx::ConnectOptions;
use sqlx::postgres::PgConnectOptions;
use sqlx::sqlite::{SqliteConnectOptions, SqliteSynchronous};
use url::Url;

use crate::store::Error;

/// How long SQLite itself waits for another process's write.
const BUSY_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) enum Target {
    Sqlite(Box<SqliteConnectOptions>),
    Postgres(Box<PgConnectOptions>),
}

impl Target {
    pub(super) fn parse(target: &str) -> Result<Self, Error> {
        if target.contains("://") {
            return Ok(Self::postgres(options(&postgres_url(target)?)?));
        }
        let unusable = |error| Error::Broken(format!("the store `{target}` cannot be created: {error}"));
        let options = SqliteConnectOptions::new()
            .filename(private_file(Path::new(target)).map_err(unusable)?)
            .synchronous(SqliteSynchronous::Full)
            .busy_timeout(BUSY_TIMEOUT)
            .pragma("temp_store", "MEMORY");
        Ok(Self::Sqlite(Box::new(options.disable_statement_logging())))
    }

    pub(super) fn postgres(options: PgConnectOptions) -> Self {
        let name = options.get_application_name().unwrap_or("weir").to_owned();
        Self::Postgres(Box::new(options.application_name(&name).disable_statement_logging()))
    }

    /// What messages call it.
    pub(super) fn name(&self) -> String {
        match self {
            Self::Sqlite(options) => format!("the store `{}`", options.get_filename().display()),
            Self::Postgres(options) => {
                let host = options.get_socket().map_or(options.get_host().into(), |path| path.to_string_lossy());
                let database = options.get_database().unwrap_or(options.get_username());
                format!("PostgreSQL at {host}:{}/{database}", options.get_port())
            }
        }
    }
}

/// Makes sure of a file that only its owner can read. The path that it gives is absolute, so SQLite cannot take it
/// for a URI or for `:memory:`.
fn private_file(path: &Path) -> io::Result<PathBuf> {
    let path = std::path::absolute(path)?;
    if path.is_dir() {
        return Err(ErrorKind::IsADirectory.into());
    }
    DirBuilder::new().recursive(true).mode(0o700).create(path.parent().unwrap_or(&path))?;
    // A file that exists is left unopened: closing it would drop the locks that SQLite holds on it in this process.
    match OpenOptions::new().write(true).create_new(true).mode(0o600).open(&path) {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error),
        _ => Ok(path),
    }
}

fn invalid(why: impl std::fmt::Display) -> Error {
    Error::Broken(format!("the database's URL is not valid: {why}"))
}

fn postgres_url(text: &str) -> Result<Url, Error> {
    let mut url = Url::parse(text.trim()).map_err(invalid)?;
    if !matches!(url.scheme(), "postgres" | "postgresql") {
        return Err(invalid("it must begin with postgres://"));
    }
    // Part of such a password would be read as the host or the database, and so be shown in messages.
    let stray_in_query = url.username().is_empty() && url.query().is_some_and(|query| query.contains('@'));
    if url.path().contains('@') || url.fragment().is_some() || stray_in_query {
        return Err(invalid("percent-encode any `/`, `?`, `#` or `@` in its user name and password"));
    }
    // The driver logs the value of a parameter that it does not know.
    let known: Vec<_> = url.query_pairs().into_owned().filter(|(key, _)| key != "sslpassword").collect();
    url.query_pairs_mut().clear().extend_pairs(known);
    Ok(url)
}

fn options(url: &Url) -> Result<PgConnectOptions, Error> {
    PgConnectOptions::from_url(url).map_err(invalid)
}
