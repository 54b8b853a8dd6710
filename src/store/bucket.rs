//! Blobs in S3, at `PREFIX/NAMESPACE/runs/UID/BLOB/CHUNK`.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use http::StatusCode;
use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
};
use object_store::path::Path;
use object_store::{ClientOptions, ObjectStore, ObjectStoreExt, RetryConfig};
use url::Url;

use super::blob::{Blob, CHUNKS_AT_ONCE, Pointer};
use super::retry::{Failure, REQUEST_TIMEOUT, patiently};
use super::{Error, LogId};
use crate::api::{S3Connection, names};

/// Each chunk is an object of its own. Unlike the parts of an abandoned upload, these can be listed and deleted.
const CHUNK_BYTES: usize = 4 << 20;
/// How long one chunk may take to go or come.
const CHUNK_TIMEOUT: Duration = Duration::from_secs(60);

/// One namespace's folder in a bucket.
#[derive(Clone)]
pub struct Bucket(pub(super) Arc<Folder>);

pub(super) struct Folder {
    pub s3: AmazonS3,
    pub path: Path,
    connection: String,
    access_key_id: Option<String>,
}

impl Bucket {
    /// The bucket that the Connection of that name describes. `keys` are an access key's ID and secret; without them
    /// requests are anonymous. An empty `namespace` stands for all under the Connection's prefix. Nothing is asked of
    /// the service yet.
    pub fn new(
        connection: &str,
        spec: &S3Connection,
        keys: Option<(&str, &str)>,
        namespace: &str,
    ) -> Result<Self, Error> {
        let invalid = |why: &str| Error::Broken(format!("Connection `{connection}`: {why}"));
        let is_word = |text: &str| {
            text.starts_with(|c: char| c.is_ascii_alphanumeric())
                && text.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c))
        };
        let region = spec.region.as_deref().unwrap_or("us-east-1");
        for (field, text) in [("bucket", &*spec.bucket), ("region", region)] {
            if !is_word(text) {
                return Err(invalid(&format!("s3.{field}: `{text}` is not the name of a {field}")));
            }
        }
        let endpoint = spec.url.clone().unwrap_or_else(|| format!("https://s3.{region}.amazonaws.com"));
        let endpoint = Url::parse(&endpoint).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let endpoint = endpoint.ok_or_else(|| invalid("s3.url is not an http:// or https:// URL"))?;
        let prefix = Path::parse(spec.prefix.as_deref().unwrap_or_default());
        let path = prefix.map_err(|_| invalid("s3.prefix has an empty, `.` or `..` part"))?;
        let path = if namespace.is_empty() { path } else { path.join(namespace) };
        let keys = keys.map(|(id, secret)| (id.trim(), secret.trim()));
        if keys.is_some_and(|(id, _)| id.is_empty() || !id.chars().all(|c| c.is_ascii_graphic())) {
            return Err(invalid("the access key's ID is empty, or has spaces or control characters in it"));
        }

        // Given no keys at all, the builder would ask the machine's metadata service for some.
        let (id, secret) = keys.unwrap_or_default();
        let s3 = AmazonS3Builder::new()
            .with_access_key_id(id)
            .with_secret_access_key(secret)
            .with_skip_signature(keys.is_none())
            .with_endpoint(endpoint.as_str())
            .with_region(region)
            .with_bucket_name(&spec.bucket)
            .with_http_connector(Direct::new(&endpoint).map_err(|error| invalid(&error.to_string()))?)
            .with_retry(RetryConfig { max_retries: 0, ..Default::default() })
            .build()
            .map_err(|error| invalid(&error.to_string()))?;
        let access_key_id = keys.map(|(id, _)| id.into());
        Ok(Self(Arc::new(Folder { s3, path, connection: connection.into(), access_key_id })))
    }

    pub(super) fn connection(&self) -> &str {
        &self.0.connection
    }

    pub(super) async fn put(&self, log: &LogId, entry: Bytes) -> Result<Pointer, Error> {
        let Blob { pointer, chunks } = Blob::pack(entry, CHUNK_BYTES).await?;
        let writes = stream::iter(0..chunks.len()).map(|number| {
            let (path, chunk) = (self.blob(log, &pointer).join(number.to_string()), &chunks[number]);
            async move { self.ask(|| self.0.s3.put(&path, chunk.clone().into())).await }
        });
        writes.buffer_unordered(CHUNKS_AT_ONCE).try_collect::<Vec<_>>().await?;
        Ok(pointer)
    }

    pub(super) async fn get(&self, log: &LogId, pointer: Pointer) -> Result<Bytes, Error> {
        let reads = stream::iter(0..pointer.chunks).map(|number| {
            let path = self.blob(log, &pointer).join(number.to_string());
            async move { self.ask(|| async { self.0.s3.get(&path).await?.bytes().await }).await }
        });
        let chunks = reads.buffered(CHUNKS_AT_ONCE).try_collect().await?;
        pointer.unpack(chunks).await
    }

    pub(super) async fn delete_blob(&self, log: &LogId, pointer: &Pointer) -> Result<(), Error> {
        self.delete_under(self.blob(log, pointer)).await
    }

    pub(super) async fn delete_run(&self, uid: &str) -> Result<(), Error> {
        self.delete_under(self.run(uid)).await
    }

    async fn delete_under(&self, folder: Path) -> Result<(), Error> {
        let paths = || self.0.s3.list(Some(&folder)).map_ok(|object| object.location).boxed();
        self.ask(|| self.0.s3.delete_stream(paths()).try_collect::<Vec<_>>()).await.map(drop)
    }

    fn run(&self, uid: &str) -> Path {
        self.0.path.clone().join("runs").join(uid)
    }

    fn blob(&self, log: &LogId, pointer: &Pointer) -> Path {
        let unowned = || self.0.path.clone().join("logs").join(names::digest(&[&log.id], 32));
        log.owner.as_ref().map_or_else(unowned, |owner| self.run(&owner.uid)).join(pointer.id.as_str())
    }

    async fn ask<T, F: Future<Output = object_store::Result<T>>>(&self, request: impl Fn() -> F) -> Result<T, Error> {
        patiently(|| async { request().await.map_err(|error| self.judge(&error)) }).await
    }

    pub(super) fn judge(&self, error: &object_store::Error) -> Failure {
        let causes = || std::iter::successors(Some(error as &dyn std::error::Error), |cause| cause.source());
        let said = causes().last().map(ToString::to_string).unwrap_or_default();
        // The rest of a refusal's body repeats the request, with the key's ID and a signature.
        let code = said.split_once("<Code>").and_then(|(_, rest)| rest.split_once("</Code>"));
        let mut cause: String = code.map_or(&*said, |(code, _)| code).into();
        if let Some(id) = &self.0.access_key_id {
            cause = cause.replace(id, "***");
        }
        cause.truncate(cause.floor_char_boundary(300));
        if let object_store::Error::NotFound { path, .. } = error {
            cause = format!("{cause} at `{path}`");
        }
        let message = format!("the bucket of Connection `{}`: {cause}", self.0.connection);
        if causes().any(|cause| cause.is::<HttpError>()) {
            Failure::Passing(message)
        } else {
            Failure::Lasting(Error::Broken(message))
        }
    }
}

/// An HTTP client that takes no proxy from the environment and follows no redirect. It reports an overloaded server as
/// it does an absent one, since object_store keeps the status of a refusal to itself.
#[derive(Clone, Debug)]
struct Direct(reqwest::Client);

impl Direct {
    fn new(endpoint: &Url) -> reqwest::Result<Self> {
        let builder = reqwest::Client::builder()
            .no_proxy()
            .no_gzip()
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(REQUEST_TIMEOUT)
            .timeout(CHUNK_TIMEOUT);
        // Loading the machine's certificates is slow.
        if endpoint.scheme() == "http" { builder.tls_certs_only([]) } else { builder }.build().map(Self)
    }
}

impl HttpConnector for Direct {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}

#[async_trait]
impl HttpService for Direct {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let response = self.0.call(request).await?;
        let status = response.status();
        let busy =
            status.is_server_error() || matches!(status, StatusCode::TOO_MANY_REQUESTS | StatusCode::REQUEST_TIMEOUT);
        if busy && status != StatusCode::NOT_IMPLEMENTED {
            return Err(HttpError::new(HttpErrorKind::Unknown, std::io::Error::other(status.to_string())));
        }
        Ok(response)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn settings_that_would_change_where_requests_go_are_refused() {
        let refusal = |spec: Value, id| {
            let spec = serde_json::from_value(spec).unwrap();
            Bucket::new("files", &spec, Some((id, "secret")), "default").err().unwrap().to_string()
        };
        let url = "http://127.0.0.1:1";
        assert_eq!(
            refusal(json!({"url": url, "bucket": ".."}), "id"),
            "Connection `files`: s3.bucket: `..` is not the name of a bucket"
        );
        assert!(refusal(json!({"url": url, "bucket": "b", "region": "a/b"}), "id").contains("s3.region"));
        assert!(refusal(json!({"url": "minio:9000", "bucket": "b"}), "id").contains("s3.url"));
        assert!(refusal(json!({"url": url, "bucket": "b", "prefix": "a/../b"}), "id").contains("s3.prefix"));
        assert!(refusal(json!({"url": url, "bucket": "b"}), "a\nb").contains("access key's ID"));
    }
}
