//! Requests for Journal objects, each repeated through an outage of the API server.

use std::sync::atomic::{AtomicBool, Ordering};

use http::header::{ACCEPT, HeaderValue};
use kube::api::{DeleteParams, GetParams, ListParams, ObjectMeta, PostParams};
use kube::core::Request;
use kube::{Client, Resource, ResourceExt};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use crate::api::{Journal, names};
use crate::clients::kubernetes::{MANAGER, explain, timed};
use crate::store::Error;
use crate::store::retry::{Failure, patiently};

/// Deletes all the Journal objects of the Runs with these UIDs, in one request. The garbage collector would also
/// delete them once their Runs are gone, but only 20 a second.
///
/// The API server looks at every Journal in the namespace each time, so when many Runs expire, name up to a hundred
/// at once.
pub async fn delete_journals(client: &Client, namespace: &str, run_uids: &[&str]) -> kube::Result<()> {
    if run_uids.is_empty() {
        return Ok(());
    }
    let theirs = ListParams::default().labels(&format!("{} in ({})", names::RUN_LABEL, run_uids.join(",")));
    let request = journals(namespace).delete_collection(&DeleteParams::default(), &theirs);
    send::<IgnoredAny>(client, request, "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1").await?;
    Ok(())
}

const WHOLE: &str = "application/json";
const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";

type Built = Result<http::Request<Vec<u8>>, kube::core::request::Error>;

fn journals(namespace: &str) -> Request {
    Request::new(Journal::url_path(&(), Some(namespace)))
}

async fn send<T: DeserializeOwned>(client: &Client, request: Built, accept: &'static str) -> kube::Result<T> {
    let mut request = request.map_err(kube::Error::BuildRequest)?;
    request.headers_mut().insert(ACCEPT, HeaderValue::from_static(accept));
    timed(client.request(request)).await
}

pub(super) struct Server {
    client: Client,
    namespace: String,
    /// Whether any request has been allowed. An API server that has just started refuses some for a moment, and that
    /// must be told from a missing permission or definition.
    has_answered: AtomicBool,
}

impl Server {
    pub(super) fn new(client: Client, namespace: &str) -> Self {
        Self { client, namespace: namespace.into(), has_answered: AtomicBool::new(false) }
    }

    pub(super) async fn get(&self, name: &str) -> Result<Option<Journal>, Error> {
        self.ask(name, WHOLE, |journals| journals.get(name, &GetParams::default())).await
    }

    pub(super) async fn exists(&self, name: &str) -> Result<bool, Error> {
        let found = self.ask::<IgnoredAny>(name, METADATA, |journals| journals.get(name, &GetParams::default()));
        Ok(found.await?.is_some())
    }

    pub(super) async fn delete(&self, name: &str) -> Result<(), Error> {
        self.ask::<IgnoredAny>(name, WHOLE, |journals| journals.delete(name, &DeleteParams::default())).await.map(drop)
    }

    pub(super) async fn delete_run(&self, uid: &str) -> Result<(), Error> {
        let once =
            || async { delete_journals(&self.client, &self.namespace, &[uid]).await.map_err(|e| self.judge(&e)) };
        patiently(once).await
    }

    /// Creates `journal`, or replaces it if it has a `resourceVersion`, and gives the new one. It is [`Error::Fenced`]
    /// if another writer has been there first, or the object is gone.
    pub(super) async fn swap(&self, mut journal: Journal) -> Result<String, Error> {
        #[derive(Deserialize)]
        struct Written {
            metadata: ObjectMeta,
        }
        let name = journal.name_any();
        let params = PostParams { field_manager: Some(MANAGER.into()), ..Default::default() };
        loop {
            let body = serde_json::to_vec(&journal).map_err(|error| Error::Broken(error.to_string()))?;
            let write = |journals: Request| match journal.metadata.resource_version {
                Some(_) => journals.replace(&name, &params, body.clone()),
                None => journals.create(&params, body.clone()),
            };
            if let Some(Written { metadata }) = self.ask(&name, METADATA, write).await? {
                return Ok(metadata.resource_version.unwrap_or_default());
            }
            // The conflict may be with this very write, whose reply was lost, or with a tool that labels objects.
            let found = self.get(&name).await?;
            let mine = found.filter(|found| found.spec.writer == journal.spec.writer).ok_or(Error::Fenced)?;
            if mine.spec == journal.spec {
                return Ok(mine.resource_version().unwrap_or_default());
            }
            journal.metadata = mine.metadata;
        }
    }

    /// The answer to a request about one object, or nothing if it conflicts or the object does not exist.
    async fn ask<T: DeserializeOwned>(
        &self,
        name: &str,
        accept: &'static str,
        request: impl Fn(Request) -> Built,
    ) -> Result<Option<T>, Error> {
        patiently(|| async {
            let answer = match send(&self.client, request(journals(&self.namespace)), accept).await {
                Ok(answer) => Some(answer),
                // A 404 that does not name the object is about its kind, or from a proxy, and is no end of a log.
                Err(kube::Error::Api(status))
                    if status.code == 409
                        || status.code == 404 && status.details.as_ref().is_some_and(|about| about.name == name) =>
                {
                    None
                }
                Err(error) => return Err(self.judge(&error)),
            };
            self.has_answered.store(true, Ordering::Relaxed);
            Ok(answer)
        })
        .await
    }

    fn judge(&self, error: &kube::Error) -> Failure {
        let message = format!("the Journal objects of the namespace `{}`: {}", self.namespace, explain(error));
        let status = match error {
            kube::Error::Api(status) => status,
            kube::Error::SerdeError(_) | kube::Error::BuildRequest(_) => {
                return Failure::Lasting(Error::Broken(message));
            }
            _ => return Failure::Passing(message),
        };
        let mut causes = status.details.iter().flat_map(|details| &details.causes);
        match status.code {
            403 if causes.any(|cause| cause.reason == "NamespaceTerminating") => Failure::Lasting(Error::Fenced),
            403 if status.message.contains("exceeded quota") => Failure::Lasting(Error::Full(message)),
            401 | 403 | 404 if self.has_answered.load(Ordering::Relaxed) => Failure::Passing(message),
            408 | 409 | 429 | 500.. => Failure::Passing(message),
            _ => Failure::Lasting(Error::Broken(message)),
        }
    }
}
