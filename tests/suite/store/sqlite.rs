//! The store in a SQLite file.

use std::os::unix::fs::PermissionsExt;

use futures::FutureExt;
use futures::future::join_all;
use sqlx::{Connection, SqliteConnection};
use tempfile::TempDir;
use weir::store::{Error, Sql, Store};

use super::runs::Database;
use super::{formats, new_log, write};

fn path(folder: &TempDir) -> String {
    format!("{}/state/weir/store.db", folder.path().display())
}

async fn database() -> Database<TempDir> {
    let folder = TempDir::new().unwrap();
    Database::connect(&path(&folder), folder).await
}

async fn tamper(database: &Database<TempDir>, sql: &'static str) -> SqliteConnection {
    let mut connection = SqliteConnection::connect(&path(&database.place)).await.unwrap();
    sqlx::raw_sql(sql).execute(&mut connection).await.unwrap();
    connection
}

async fn refusal(target: &str) -> String {
    match Sql::connect(target).await {
        Err(Error::Broken(message)) => message,
        other => panic!("{target} gave {:?}", other.err()),
    }
}

sql_conformance!(database().await);

#[tokio::test]
async fn format_1_is_read_and_resumed() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let path = file.path().to_str().unwrap();
    sqlx::raw_sql(formats::SQL).execute(&mut SqliteConnection::connect(path).await.unwrap()).await.unwrap();
    let sql = Sql::connect(path).await.unwrap();
    formats::check_database(&sql).await;
    sql.close().await;
}

#[tokio::test]
async fn an_append_that_was_abandoned_is_never_taken_for_the_next() {
    let (database, log) = (database().await, new_log());
    let mut appender = database.a.create(&log, 1);
    assert_eq!(appender.append("abandoned".into()).now_or_never(), None);
    assert!(matches!(appender.append("next".into()).await, Err(Error::Unavailable(_))));
}

#[tokio::test]
async fn its_files_are_private_and_closing_leaves_one() {
    let Database { a, b, place } = database().await;
    write(&a, &new_log(), &["secret".into()]).await;
    let modes = || {
        let files = std::fs::read_dir(place.path().join("state/weir")).unwrap();
        files.map(|file| file.unwrap().metadata().unwrap().permissions().mode() & 0o777).collect::<Vec<_>>()
    };
    assert_eq!(modes(), [0o600; 3]);
    a.close().await;
    b.close().await;
    assert_eq!(modes(), [0o600]);
}

#[tokio::test]
async fn many_can_create_one_store_at_once() {
    let folder = TempDir::new().unwrap();
    join_all(
        (0..8).map(async |_| write(&Sql::connect(&path(&folder)).await.unwrap(), &new_log(), &["x".into()]).await),
    )
    .await;
    assert_eq!(Sql::connect(&path(&folder)).await.unwrap().owners("", 10).await.unwrap().len(), 8);
}

#[tokio::test]
async fn another_process_that_is_writing_does_not_keep_it_from_opening_or_reading() {
    let (database, log) = (database().await, new_log());
    write(&database.a, &log, &["x".into()]).await;
    let _writing = tamper(&database, "BEGIN IMMEDIATE; DELETE FROM weir_entries").await;
    assert_eq!(Sql::connect(&path(&database.place)).await.unwrap().read(&log).await.unwrap(), ["x"]);
}

#[tokio::test]
async fn a_newer_schema_is_refused() {
    let database = database().await;
    tamper(&database, "INSERT INTO weir_schema VALUES (99)").await;
    let message = refusal(&path(&database.place)).await;
    assert!(message.contains("store.db` has format 99") && message.ends_with("upgrade Weir"), "{message}");
}

#[tokio::test]
async fn what_is_not_a_store_is_refused_and_left_as_it_was() {
    let folder = TempDir::new().unwrap();
    let (file, text) = (format!("{}/flow.yaml", folder.path().display()), "kind: Flow\n".repeat(100));
    std::fs::write(&file, &text).unwrap();
    assert!(refusal(&file).await.ends_with("flow.yaml`: file is not a database"));
    assert!(refusal(&format!("{file}/store.db")).await.contains("cannot be created"));
    assert!(refusal(folder.path().to_str().unwrap()).await.ends_with("is a directory"));
    assert_eq!(std::fs::read_to_string(&file).unwrap(), text);
}

#[tokio::test]
async fn a_log_with_a_row_missing_is_an_error_and_never_a_shorter_log() {
    let (database, log) = (database().await, new_log());
    write(&database.a, &log, &["a".into(), "b".into(), "c".into()]).await;
    tamper(&database, "DELETE FROM weir_entries WHERE seq = 1").await;
    let error = database.b.open(&log, 2).await.err();
    assert_eq!(error, Some(Error::Broken(format!("the log {} has lost its row 1", log.id))));
}
