//! The stores: one set of promises that all of them keep, and then what is particular to each.

#[macro_use]
mod conformance;
#[macro_use]
mod runs;

mod cluster;
mod formats;
mod memory;
mod pages;
mod postgres;
mod s3;
mod sqlite;

use std::sync::Arc;

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use serde_json::{Value, json};
use weir::api::{Kind, ObjectRef, Storage};
use weir::clients::{Catalog, CatalogError, Object};
use weir::store::{Appender, Error, LogId, Owner, Store, Stores};

/// What can go wrong between a store and its server.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Mishap {
    LostRequest,
    LostReply,
}

/// A namespace in which every Connection but `absent` has one spec, and every Secret one value.
struct Manifests {
    connection: Value,
    secret: Value,
}

impl Manifests {
    fn new(spec: &Value, secret: &str) -> Self {
        Self { connection: json!({"spec": spec}), secret: json!({"data": {"key": BASE64_STANDARD.encode(secret)}}) }
    }

    fn secret_source() -> Value {
        json!({"secretKeyRef": {"name": "secret", "key": "key"}})
    }
}

#[async_trait]
impl Catalog for Manifests {
    async fn get(&self, object: &ObjectRef) -> Result<Option<Arc<Object>>, CatalogError> {
        let found = if object.kind == Kind::Secret { &self.secret } else { &self.connection };
        Ok((object.name != "absent").then(|| Arc::new(Object(found.clone()))))
    }
}

/// A client of the API server at `url`, with no retries of its own.
fn client(url: &str) -> kube::Client {
    let mut config = kube::Config::new(url.parse().unwrap());
    config.default_retry = false;
    config.try_into().unwrap()
}

/// Serves on loopback until the test ends, and gives the URL.
async fn serve(router: axum::Router) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, router).into_future());
    url
}

/// Stores that have no API server, for tests that use no Journal objects.
fn stores(namespace: &str) -> Stores {
    Stores::new(client("http://127.0.0.1:1"), namespace)
}

/// A log of a Run that exists nowhere else.
fn new_log() -> LogId {
    let uid = uuid::Uuid::new_v4().to_string();
    LogId { id: uid.clone(), owner: Some(Owner { name: "ticket-17".into(), uid, flow: "triage".into() }) }
}

fn uid(log: &LogId) -> &str {
    &log.owner.as_ref().expect("a Run owns the log").uid
}

/// Bytes that do not compress.
fn noise(length: usize) -> Bytes {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(length as u64).fill(&mut bytes);
    bytes.into()
}

/// Begins a log at epoch 1 with these entries.
async fn write(store: &dyn Store, log: &LogId, entries: &[Bytes]) -> Box<dyn Appender> {
    let mut appender = store.create(log, 1);
    for entry in entries {
        appender.append(entry.clone()).await.unwrap();
    }
    appender
}

/// Compares without printing megabytes.
#[track_caller]
fn assert_same(found: &[Bytes], expected: &[Bytes]) {
    let lengths = |entries: &[Bytes]| entries.iter().map(Bytes::len).collect::<Vec<_>>();
    assert!(found == expected, "found entries of {:?} bytes, and not {:?}", lengths(found), lengths(expected));
}

#[tokio::test]
async fn a_connection_that_is_missing_is_waited_for_and_one_that_is_wrong_is_explained() {
    let refusal = async |store: Option<&str>, artifacts: Option<&str>, spec: Value| {
        let storage = Storage { store: store.map(Into::into), artifacts: artifacts.map(Into::into) };
        stores("default").open(&storage, &Manifests::new(&spec, "hunter2")).await.err().unwrap()
    };
    let absent = refusal(Some("absent"), None, json!({})).await;
    assert_eq!(absent, Error::Unavailable("Connection `absent` does not exist".into()));
    let half_a_key = json!({"s3": {"url": "http://127.0.0.1:1", "bucket": "b", "accessKeyId": "id"}});
    for (store, artifacts, spec, why) in [
        (Some("it"), None, half_a_key.clone(), "a pool's `store` must be a `postgres` Connection"),
        (None, Some("it"), json!({"postgres": {}}), "a bucket needs an `s3` Connection"),
        (Some("it"), None, json!({"postgres": {}}), "postgres needs `url` or `urlFrom`"),
        (Some("it"), None, json!({"postgres": {"urlFrom": Manifests::secret_source()}}), "URL is not valid"),
        (None, Some("it"), half_a_key, "s3 needs both"),
    ] {
        let Error::Broken(message) = refusal(store, artifacts, spec).await else { panic!("{why} should be lasting") };
        assert!(message.starts_with("Connection `it`: ") && message.contains(why), "{message}");
        assert!(!message.contains("hunter2"));
    }
}
