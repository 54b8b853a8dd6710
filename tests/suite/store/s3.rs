//! Large entries in a bucket.

use std::sync::Arc;

use axum::http::{HeaderMap, StatusCode};
use futures::TryStreamExt;
use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};
use parking_lot::Mutex;
use serde_json::{Value, json};
use weir::api::{Duration, RunPhase, Storage, Time};
use weir::store::{Artifacts, Bucket, Error, LogId, Memory, Store};

use super::conformance::Subject;
use super::runs::{entered, log_of, new_run};
use super::{Manifests, assert_same, formats, new_log, noise, serve, stores, uid, write};
use crate::support::{CANARY, tier, unique};

/// A folder of its own in the shared bucket, with logs in memory.
struct Folder {
    prefix: String,
    logs: Memory,
    s3: AmazonS3,
}

impl Folder {
    fn new() -> Self {
        let service = tier::s3();
        let s3 = AmazonS3Builder::new()
            .with_endpoint(service.url)
            .with_allow_http(true)
            .with_bucket_name(service.bucket)
            .with_access_key_id(service.access_key)
            .with_secret_access_key(service.secret_key);
        Self { prefix: unique("store-"), logs: Memory::default(), s3: s3.build().unwrap() }
    }

    fn spec(&self) -> Value {
        let service = tier::s3();
        json!({
            "url": service.url, "bucket": service.bucket, "prefix": format!("{}/", self.prefix),
            "accessKeyId": service.access_key, "secretAccessKeyFrom": Manifests::secret_source(),
        })
    }

    fn with_keys(&self, keys: Option<(&str, &str)>) -> Artifacts {
        artifacts(&self.logs, self.spec(), keys)
    }

    fn store(&self) -> Artifacts {
        self.with_keys(Some((&tier::s3().access_key, &tier::s3().secret_key)))
    }

    async fn objects(&self) -> Vec<Path> {
        self.s3.list(Some(&self.prefix.as_str().into())).map_ok(|object| object.location).try_collect().await.unwrap()
    }
}

impl Subject for Folder {
    fn stores(&self) -> [Arc<dyn Store>; 2] {
        [Arc::new(self.store()), Arc::new(self.store())]
    }
}

fn artifacts(logs: &Memory, spec: Value, keys: Option<(&str, &str)>) -> Artifacts {
    let bucket = Bucket::new("files", &serde_json::from_value(spec).unwrap(), keys, "default").unwrap();
    Artifacts::new(Arc::new(logs.clone()), Some(bucket))
}

conformance!(Folder::new(), #[ignore = "needs S3"]);

#[tokio::test]
#[ignore = "needs S3"]
async fn format_1_is_read() {
    let (folder, mut log) = (Folder::new(), new_log());
    log.owner.as_mut().unwrap().uid = "golden".into();
    for (path, chunk) in formats::CHUNKS {
        folder.s3.put(&format!("{}/default/{path}", folder.prefix).into(), chunk.into()).await.unwrap();
    }
    write(&folder.logs, &log, &[formats::POINTER.into()]).await;
    assert_eq!(folder.store().read(&log).await.unwrap(), ["third"]);
}

#[tokio::test]
#[ignore = "needs S3"]
async fn only_large_entries_go_to_the_bucket_and_they_leave_it_with_their_run() {
    let (folder, log) = (Folder::new(), new_log());
    let entries = [noise(65_536), noise(65_537), noise(5 << 20), formats::POINTER.into()];
    let mut appender = write(&folder.store(), &log, &entries).await;
    assert_same(&folder.store().read(&log).await.unwrap(), &entries);
    let kept = folder.logs.read(&log).await.unwrap();
    assert!(kept[0] == entries[0] && kept[1..].iter().all(|pointer| pointer.len() < 200));
    assert_eq!(folder.objects().await.len(), 1 + 2 + 1);

    folder.store().delete(uid(&log)).await.unwrap();
    assert_eq!(appender.append(noise(100_000)).await, Err(Error::Fenced));
    assert_eq!(folder.objects().await, []);
}

#[tokio::test]
#[ignore = "needs S3"]
async fn a_value_that_cannot_be_read_is_an_error_that_says_why() {
    let (folder, log) = (Folder::new(), new_log());
    write(&folder.store(), &log, &[noise(100_000)]).await;
    let refusal = async |store: Artifacts| match store.read(&log).await.err() {
        Some(Error::Broken(message)) => message,
        other => panic!("{other:?}"),
    };
    assert!(refusal(Artifacts::new(Arc::new(folder.logs.clone()), None)).await.contains("no bucket is set up"));
    assert_eq!(refusal(folder.with_keys(None)).await, "the bucket of Connection `files`: AccessDenied");
    let wrong = folder.with_keys(Some((&tier::s3().access_key, CANARY)));
    assert_eq!(refusal(wrong).await, "the bucket of Connection `files`: SignatureDoesNotMatch");

    let path = &folder.objects().await[0];
    folder.s3.put(path, "other".into()).await.unwrap();
    assert!(refusal(folder.store()).await.ends_with("does not match its checksum"));
    folder.s3.delete(path).await.unwrap();
    assert!(refusal(folder.store()).await.ends_with(&format!("NoSuchKey at `{path}`")));
}

mod postgres {
    use super::*;

    #[tokio::test]
    #[ignore = "needs S3 and PostgreSQL"]
    async fn a_run_with_values_in_a_bucket_is_swept_only_together_with_them() {
        let (folder, database) = (Folder::new(), tier::Postgres::create().await);
        let spec = json!({"s3": folder.spec(), "postgres": {"url": database.url()}});
        let (stores, catalog) = (stores("default"), Manifests::new(&spec, &tier::s3().secret_key));
        let storage = Storage { store: Some("db".into()), artifacts: Some("files".into()) };
        let with = stores.open(&storage, &catalog).await.unwrap();
        let without = stores.open(&Storage { artifacts: None, ..storage.clone() }, &catalog).await.unwrap();

        let mut run = entered(&new_run("r"), RunPhase::Succeeded, 1);
        (run.spec.ttl, run.status.as_mut().unwrap().storage) = (Some(Duration::seconds(1)), storage);
        write(&*with.store, &log_of(&run), &[noise(100_000)]).await;
        let sql = with.sql.unwrap();
        sql.archive(&run).await.unwrap();
        assert_eq!((without.sql.unwrap().sweep(Time::now()).await, folder.objects().await.len()), (Ok(0), 1));
        assert_eq!((sql.sweep(Time::now()).await, folder.objects().await.len()), (Ok(1), 0));
        assert_same(&sql.read(&log_of(&run)).await.unwrap(), &[]);
    }
}

#[tokio::test]
#[ignore = "needs S3"]
async fn a_busy_service_is_tried_again_and_without_keys_nothing_is_signed() {
    let signed = Arc::new(Mutex::new(Vec::new()));
    let seen = signed.clone();
    let url = serve(axum::Router::new().fallback(move |headers: HeaderMap, _: bytes::Bytes| async move {
        let mut seen = seen.lock();
        seen.push(headers.contains_key("authorization"));
        let statuses = [StatusCode::SERVICE_UNAVAILABLE, StatusCode::TOO_MANY_REQUESTS, StatusCode::OK];
        (statuses[seen.len() - 1], [("etag", "1")])
    }))
    .await;
    let store = artifacts(&Memory::default(), json!({"url": url, "bucket": "b"}), None);
    write(&store, &LogId { owner: None, ..new_log() }, &[noise(100_000)]).await;
    assert_eq!(*signed.lock(), [false; 3]);
}
