//! A Run that was cut off, in each store's format 1. Every later version must finish it, repeating nothing.

use serde_json::{Value, json};
use sqlx::{Connection, SqliteConnection};

use crate::support::{Folder, Mock, Reach, manifests};

const FLOWS: &str = include_str!("flows.yaml");

fn script() -> Value {
    json!({"/look/2": {"text": "two"}})
}

fn check(status: &Value, mock: &Mock) {
    assert_eq!(status["output"], json!([140_000, "Hi", ["begun", "one", "two"]]), "{status:#}");
    assert_eq!(status["usage"]["totalTokens"], 110);
    assert_eq!(mock.requests().iter().map(|request| &*request.path).collect::<Vec<_>>(), ["/look/2"]);
}

async fn resume(store: &str) {
    let mock = Mock::start(Reach::Loopback, script()).await;
    let folder = Folder::with(&[("flows.yaml", FLOWS), ("services.yaml", &manifests(&mock.resources()))]);
    let run = folder.weir(&["run", ".", "--name", "golden", "--store", store, "-o", "json"]).succeed().await;
    check(&serde_json::from_str::<Value>(&run).unwrap()["status"], &mock);
}

#[tokio::test]
async fn format_1_in_sqlite_is_resumed() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let path = file.path().to_str().unwrap();
    let mut connection = SqliteConnection::connect(path).await.unwrap();
    sqlx::raw_sql(include_str!("1.sqlite.sql")).execute(&mut connection).await.unwrap();
    connection.close().await.unwrap();
    resume(path).await;
}

mod postgres {
    use sqlx::{Connection, PgConnection};

    use crate::support::tier::Postgres;

    #[tokio::test]
    #[ignore = "needs PostgreSQL"]
    async fn format_1_is_resumed() {
        let url = Postgres::create().await.url();
        let mut connection = PgConnection::connect(&url).await.unwrap();
        sqlx::raw_sql(include_str!("1.postgres.sql")).execute(&mut connection).await.unwrap();
        super::resume(&url).await;
    }
}

mod cluster {
    use std::sync::Arc;

    use serde_json::json;
    use weir::store::Objects;

    use super::super::rig::Rig;
    use crate::support::Namespace;

    #[tokio::test]
    #[ignore = "needs a cluster"]
    async fn format_1_in_journal_objects_is_resumed() {
        let (namespace, mut rig) = (Namespace::create("golden").await, Rig::new(super::script()).await);
        namespace.apply(include_str!("1.objects.yaml")).await;
        rig.store.inner = Arc::new(Objects::new(namespace.client.clone(), &namespace.name));
        // The API server chooses a Run's UID, so the Run that wrote these exists only here.
        let mut run = rig.run("golden", json!({}));
        run.metadata.uid = Some("506f6cac-b827-466d-9eae-ebb6c986f084".into());
        run.status.get_or_insert_default().epoch = 1;
        super::check(&json!(rig.resume(&mut run).await), &rig.mock);
    }
}
