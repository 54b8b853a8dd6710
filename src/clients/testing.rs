//! A loopback server and a fixed catalog, for the tests of clients.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use axum::body::Bytes;
use axum::response::IntoResponse;
use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderMap, Method, Uri};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use super::{Catalog, CatalogError, Object};
use crate::api::{Kind, ObjectRef};

/// A request that a [`Server`] received.
#[derive(Clone, Debug)]
pub struct Seen {
    /// How many came before it.
    pub number: usize,
    pub method: Method,
    pub uri: Uri,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Seen {
    /// A header's value; empty if it was not sent.
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap()
    }
}

/// Answers on a free port until it is dropped.
pub struct Server {
    pub url: String,
    seen: Arc<Mutex<Vec<Seen>>>,
    _task: AbortOnDropHandle<()>,
}

impl Server {
    pub async fn start<R: IntoResponse>(answer: impl Fn(&Seen) -> R + Send + Sync + 'static) -> Self {
        let (answer, seen) = (Arc::new(answer), Arc::new(Mutex::new(Vec::new())));
        let log = seen.clone();
        let router = axum::Router::new().fallback(move |method: Method, uri: Uri, headers: HeaderMap, body: Bytes| {
            let mut log = log.lock();
            let request = Seen { number: log.len(), method, uri, headers, body };
            log.push(request.clone());
            std::future::ready(answer(&request).into_response())
        });
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let task = tokio::spawn(async { axum::serve(listener, router).await.unwrap() });
        Self { url, seen, _task: AbortOnDropHandle::new(task) }
    }

    pub fn seen(&self) -> Vec<Seen> {
        self.seen.lock().clone()
    }
}

/// A port that refuses connections for as long as the socket lives, and its URL.
pub fn closed_port() -> (tokio::net::TcpSocket, String) {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let url = format!("http://{}", socket.local_addr().unwrap());
    (socket, url)
}

/// The objects of a namespace.
#[derive(Default)]
pub struct Objects(HashMap<ObjectRef, Arc<Object>>);

impl Objects {
    pub fn add(&mut self, kind: Kind, name: &str, spec: Value) {
        self.0.insert(ObjectRef::new(kind, name), Arc::new(Object(json!({"spec": spec}))));
    }

    /// Adds a Secret, and gives what an `xFrom` field holds to name it.
    pub fn secret(&mut self, value: &str) -> Value {
        let name = format!("secret-{}", self.0.len());
        let secret = Object(json!({"data": {"key": BASE64_STANDARD.encode(value)}}));
        self.0.insert(ObjectRef::new(Kind::Secret, &name), Arc::new(secret));
        json!({"secretKeyRef": {"name": name, "key": "key"}})
    }
}

#[async_trait]
impl Catalog for Objects {
    async fn get(&self, object: &ObjectRef) -> Result<Option<Arc<Object>>, CatalogError> {
        Ok(self.0.get(object).cloned())
    }
}
