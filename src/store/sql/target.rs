//! Which database, and how to name it without its password.

use std::collections::HashMap;
use std::fs::{DirBuilder, OpenOptions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use percent_encoding::percent_decode_str;
use sqlx::ConnectOptions;
use sqlx::postgres::PgConnectOptions;
use sqlx::sqlite::{SqliteConnectOptions, SqliteSynchronous};
use url::Url;

use crate::store::Error;

/// How long SQLite itself waits for another process's write.
const BUSY_TIMEOUT: Duration = Duration::from_secs(5);

/// What the server calls these connections.
const APPLICATION: &str = "weir";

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
        let name = options.get_application_name().unwrap_or(APPLICATION).to_owned();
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

/// The options of a Connection, to which neither the environment nor `~/.pgpass` adds anything.
pub(in crate::store) fn connection_options(url: &str, password: Option<&str>) -> Result<PgConnectOptions, Error> {
    options(&self_contained(postgres_url(url)?, password, |name| std::env::var_os(name).is_some())?)
}

/// Spells out every setting that the driver would otherwise look for elsewhere. It has no way not to look.
fn self_contained(mut url: Url, password: Option<&str>, is_set: impl Fn(&str) -> bool) -> Result<Url, Error> {
    let given: HashMap<String, String> = url.query_pairs().into_owned().collect();
    let has = |keys: &[&str]| keys.iter().any(|key| given.contains_key(*key));
    // These have no value that means "none".
    for variable in ["PGHOSTADDR", "PGSSLROOTCERT", "PGSSLCERT", "PGSSLKEY", "PGOPTIONS"] {
        if is_set(variable) {
            return Err(Error::Broken(format!(
                "{variable} is set, but a Connection takes nothing from the environment"
            )));
        }
    }
    if url.host_str().is_none_or(str::is_empty) && !has(&["host"]) {
        return Err(invalid("it names no host"));
    }
    let user =
        given.get("user").cloned().unwrap_or_else(|| percent_decode_str(url.username()).decode_utf8_lossy().into());
    if user.is_empty() {
        return Err(invalid("it names no user"));
    }
    let defaults = [
        (&["port"][..], url.port().is_some(), "5432"),
        (&["dbname"], url.path().len() > 1, &user),
        (&["password"], url.password().is_some(), password.unwrap_or_default()),
        (&["sslmode", "ssl-mode"], false, "prefer"),
        (&["application_name"], false, APPLICATION),
    ];
    for (keys, _, value) in defaults.into_iter().filter(|(keys, in_place, _)| !in_place && !has(keys)) {
        url.query_pairs_mut().append_pair(keys[0], value);
    }
    Ok(url)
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

#[cfg(test)]
mod tests {
    use super::*;

    fn spelled_out(url: &str, password: Option<&str>) -> Result<String, String> {
        let url = postgres_url(url).and_then(|url| self_contained(url, password, |_| false));
        url.map(String::from).map_err(|error| error.to_string())
    }

    #[test]
    fn a_connection_leaves_the_driver_nothing_to_look_up() {
        assert_eq!(
            spelled_out("postgres://a%20b@db\n", None).unwrap(),
            "postgres://a%20b@db?port=5432&dbname=a+b&password=&sslmode=prefer&application_name=weir"
        );
        assert!(spelled_out("postgres://u@db/d", Some("p&q")).unwrap().contains("&password=p%26q&"));
        let whole = "postgresql://u:p@db:1/d?ssl-mode=require&application_name=mine";
        assert_eq!(spelled_out(whole, Some("unused")).unwrap(), whole);
        assert!(spelled_out("postgres://db/d", None).unwrap_err().ends_with("it names no user"));
        assert!(spelled_out("postgres:///d?user=u", None).unwrap_err().ends_with("it names no host"));
    }

    #[test]
    fn a_variable_that_cannot_be_overridden_is_refused() {
        let url = postgres_url("postgres://u@db/d").unwrap();
        let error = self_contained(url, None, |name| name == "PGSSLKEY").unwrap_err();
        assert!(error.to_string().starts_with("PGSSLKEY is set"));
    }

    #[test]
    fn no_message_shows_a_password() {
        let name = Target::parse("postgres://u:hunter2@db:1/d").unwrap().name();
        assert_eq!(name, "PostgreSQL at db:1/d");
        for url in [
            "mysql://u:hunter2@db",
            "postgres://u:hunter2/x@db",
            "postgres://u:1/hunter2@db",
            "postgres://u:1?hunter2@db",
            "postgres://u:1#hunter2@db",
        ] {
            let error = Target::parse(url).err().expect(url).to_string();
            assert!(error.starts_with("the database's URL is not valid") && !error.contains("hunter2"), "{error}");
        }
    }
}
