//! What the controller, the executors and the command line all need from the Kubernetes API.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use http::Method;
use http::header::{ACCEPT, CONTENT_TYPE, HeaderValue};
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::api::{GetParams, ObjectMeta, PostParams};
use kube::core::Request;
use kube::{Client, Error, Resource};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::{Catalog, CatalogError, Object};
use crate::api::{Connection, ExecutorPool, Flow, Kind, Model, ObjectRef, Run};

/// How long one request may take.
pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);

/// Gives up on a request after [`REQUEST_TIMEOUT`]: kube's client would wait for ever on a connection that has gone
/// silent. A write that times out may still have happened.
pub async fn timed<T>(request: impl Future<Output = kube::Result<T>>) -> kube::Result<T> {
    let silence = || Error::Service(format!("no answer from the API server in {REQUEST_TIMEOUT:?}").into());
    tokio::time::timeout(REQUEST_TIMEOUT, request).await.unwrap_or_else(|_| Err(silence()))
}

/// The HTTP status with which the API server refused a request, if it answered at all.
pub fn code(error: &Error) -> Option<u16> {
    if let Error::Api(status) = error { Some(status.code) } else { None }
}

/// Whether a write was refused because the object has changed, or is gone.
pub fn is_stale(error: &Error) -> bool {
    matches!(code(error), Some(404 | 409))
}

/// An error in words, without kube's dump of the whole response.
pub fn explain(error: &Error) -> String {
    match error {
        Error::Api(status) => status.message.clone(),
        Error::Service(cause) => {
            let causes = std::iter::successors(Some(&**cause as &dyn std::error::Error), |cause| cause.source());
            causes.map(ToString::to_string).collect::<Vec<_>>().join(": ")
        }
        other => other.to_string(),
    }
}

/// Replaces the status of an object of kind `K`, and gives its new `resourceVersion`.
///
/// Only the name, namespace, UID and `resourceVersion` of `meta` are sent, so the write fails with [`is_stale`] unless
/// this is the very object and version that the caller saw. Neither the request nor the reply carries the spec.
///
/// It is a JSON patch, though a PUT is an eighth faster. The API server ignores the labels and annotations that a PUT
/// leaves out, but it also forgets who applied them, and then a GitOps tool can never remove them.
pub async fn put_status<K: Resource<DynamicType = ()>>(
    client: &Client,
    meta: &ObjectMeta,
    status: &impl Serialize,
) -> kube::Result<String> {
    #[derive(Serialize)]
    struct Operation<T> {
        op: &'static str,
        path: &'static str,
        value: T,
    }
    #[derive(Deserialize)]
    struct Updated {
        metadata: Version,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Version {
        resource_version: String,
    }

    let patch = (
        Operation { op: "replace", path: "/metadata/uid", value: &meta.uid },
        Operation { op: "replace", path: "/metadata/resourceVersion", value: &meta.resource_version },
        Operation { op: "add", path: "/status", value: status },
    );
    let body = serde_json::to_vec(&patch).map_err(Error::SerdeError)?;
    let params = PostParams { field_manager: Some(MANAGER.into()), ..Default::default() };
    let mut request = Request::new(K::url_path(&(), meta.namespace.as_deref()))
        .replace_subresource("status", meta.name.as_deref().unwrap_or_default(), &params, body)
        .map_err(Error::BuildRequest)?;
    *request.method_mut() = Method::PATCH;
    request.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json-patch+json"));
    let only_metadata = HeaderValue::from_static("application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1");
    request.headers_mut().insert(ACCEPT, only_metadata);
    Ok(timed(client.request::<Updated>(request)).await?.metadata.resource_version)
}

/// The name under which Weir's writes appear in `managedFields`.
pub const MANAGER: &str = "weir";

/// The objects of one namespace, each read from the API server when it is asked for.
#[derive(Clone)]
pub struct ApiCatalog {
    client: Client,
    namespace: String,
}

impl ApiCatalog {
    /// The catalog of `namespace`. That of the empty name has only ClusterFlows.
    pub fn new(client: Client, namespace: &str) -> Self {
        Self { client, namespace: namespace.into() }
    }
}

#[async_trait]
impl Catalog for ApiCatalog {
    async fn get(&self, object: &ObjectRef) -> Result<Option<Arc<Object>>, CatalogError> {
        // In a URL, a name such as `a/status` or `..` would mean some other object.
        if !is_name(&object.name) {
            return Ok(None);
        }
        let collection = match object.kind {
            Kind::Flow => Flow::url_path,
            Kind::ClusterFlow => crate::api::ClusterFlow::url_path,
            Kind::Schedule | Kind::ClusterSchedule => return Ok(None),
            Kind::Model => Model::url_path,
            Kind::Connection => Connection::url_path,
            Kind::Skill => crate::api::Skill::url_path,
            Kind::ConfigMap => ConfigMap::url_path,
            Kind::Trigger => crate::api::Trigger::url_path,
            Kind::Secret => Secret::url_path,
            Kind::ExecutorPool => ExecutorPool::url_path,
            Kind::Run => Run::url_path,
            Kind::Approval => crate::api::Approval::url_path,
        };
        let unreadable = |cause: String| CatalogError(format!("cannot read {object}: {cause}"));
        let namespace = match object.kind {
            Kind::ClusterFlow => None,
            _ if self.namespace.is_empty() => return Ok(None),
            _ => Some(&*self.namespace),
        };
        let request = Request::new(collection(&(), namespace)).get(&object.name, &GetParams::default());
        let request = request.map_err(|error| unreadable(error.to_string()))?;
        // As text, because kube logs a body that it cannot parse, and this one may be a Secret's.
        match timed(self.client.request_text(request)).await {
            Ok(text) => {
                parse(&text).map(|object| Some(Arc::new(object))).map_err(|error| unreadable(error.to_string()))
            }
            Err(error) if code(&error) == Some(404) => Ok(None),
            Err(error) => Err(unreadable(explain(&error))),
        }
    }
}

/// Parses an object part by part, so that one with a spec too deep to parse is still an object, with a mistake in it.
fn parse(text: &str) -> serde_json::Result<Object> {
    type Parts<'a> = BTreeMap<String, &'a RawValue>;
    let whole = |parts: Parts| -> Value {
        let value = |part: &RawValue| serde_json::from_str(part.get()).unwrap_or_else(|_| json!("nested too deeply"));
        parts.into_iter().map(|(name, part)| (name, value(part))).collect()
    };
    let mut parts: Parts = serde_json::from_str(text)?;
    let mut metadata: Parts = serde_json::from_str(parts.remove("metadata").map_or("{}", RawValue::get))?;
    metadata.remove("managedFields");
    let mut object = whole(parts);
    object["metadata"] = whole(metadata);
    Ok(Object(object))
}

/// Whether an object could have this name.
pub fn is_name(name: &str) -> bool {
    let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    name.len() <= 253 && name.starts_with(plain) && name.chars().all(|c| plain(c) || c == '-' || c == '.')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_lead_to_another_object() {
        assert!(["a", "0.b-c"].iter().all(|name| is_name(name)));
        assert!(!["", "..", "a/status", "a?watch=1", "A", &"a".repeat(254)].iter().any(|name| is_name(name)));
    }

    #[test]
    fn a_spec_that_is_too_deep_is_a_mistake_and_not_an_outage() {
        let deep = "[".repeat(200) + &"]".repeat(200);
        let text = format!(r#"{{"metadata": {{"resourceVersion": "7", "managedFields": {deep}}}, "spec": {deep}}}"#);
        let object = parse(&text).unwrap();
        assert_eq!(object.0["metadata"], json!({"resourceVersion": "7"}));
        assert!(object.spec::<crate::api::FlowSpec>().unwrap_err().contains("nested too deeply"));
    }

    #[tokio::test(start_paused = true)]
    async fn a_silent_server_is_an_error_that_says_so() {
        let error = timed::<()>(std::future::pending()).await.unwrap_err();
        assert_eq!((explain(&error).as_str(), code(&error)), ("no answer from the API server in 10s", None));
    }
}
