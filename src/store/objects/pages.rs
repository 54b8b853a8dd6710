//! Pages as Journal objects that have no owner. The controller deletes them by a label.

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use kube::api::{DeleteParams, ListParams, Preconditions};
use kube::{Api, Client, ResourceExt};

use super::Objects;
use super::segment::{self, FORMAT};
use crate::api::{Journal, JournalSpec, Time, names};
use crate::clients::kubernetes::timed;
use crate::store::{Error, Page, Pages, token};

#[async_trait]
impl Pages for Objects {
    async fn page(&self, name: &str) -> Result<Option<Page>, Error> {
        let Some(journal) = self.server.get(name).await? else { return Ok(None) };
        let version = journal.resource_version().unwrap_or_default();
        Ok(Some(Page { version, data: segment::data(name, &journal.spec)? }))
    }

    async fn swap(&self, name: &str, over: Option<&str>, data: Bytes, expires: Option<Time>) -> Result<bool, Error> {
        let (writer, data) = (format!("{:016x}", token()), BASE64_STANDARD.encode(data));
        let mut journal = Journal::new(name, JournalSpec { format: FORMAT, writer, data, ..Default::default() });
        journal.metadata.resource_version = over.map(Into::into);
        journal.labels_mut().extend(expires.map(|at| (names::EXPIRES_LABEL.into(), at.0.as_second().to_string())));
        match self.server.swap(journal).await {
            Err(Error::Fenced) => Ok(false),
            written => written.map(|_| true),
        }
    }
}

/// Deletes the pages that have expired, in one namespace or in all.
pub async fn delete_expired_pages(client: &Client, namespace: Option<&str>, now: Time) -> kube::Result<()> {
    let within = |namespace: &str| Api::<Journal>::namespaced(client.clone(), namespace);
    let journals = namespace.map_or_else(|| Api::all(client.clone()), within);
    let mut expired =
        ListParams::default().labels(&format!("{}<{}", names::EXPIRES_LABEL, now.0.as_second())).limit(500);
    loop {
        let found = timed(journals.list_metadata(&expired)).await?;
        for page in &found.items {
            // A turn may have renewed it since it was listed.
            let unchanged = Preconditions { resource_version: page.resource_version(), uid: None };
            let (home, params) = (within(&page.namespace().unwrap_or_default()), DeleteParams::default());
            match timed(home.delete(&page.name_any(), &params.preconditions(unchanged))).await {
                Err(kube::Error::Api(status)) if matches!(status.code, 404 | 409) => {}
                deleted => drop(deleted?),
            }
        }
        match found.metadata.continue_.filter(|token| !token.is_empty()) {
            Some(token) => expired = expired.continue_token(&token),
            None => return Ok(()),
        }
    }
}
