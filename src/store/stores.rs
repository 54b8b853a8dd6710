//! From a pool's `store` and `artifacts` to a store that is ready for use.

use std::collections::HashMap;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use parking_lot::Mutex;

use super::sql::connection_options;
use super::{Artifacts, Bucket, Error, Objects, Sql, Store};
use crate::api::{ConnectionSpec, Fault, FaultKind, Kind, SecretSource, Storage};
use crate::clients::Catalog;

/// The stores of one namespace. Its clones share their connections.
#[derive(Clone)]
pub struct Stores {
    namespace: String,
    objects: Objects,
    databases: Arc<Cache<Sql>>,
    buckets: Buckets,
}

/// Where one Run's journal is.
#[derive(Clone)]
pub struct Opened {
    /// Its logs.
    pub store: Arc<dyn Store>,
    /// The database that has them, if one does, for the archive and for sweeping.
    pub sql: Option<Sql>,
}

impl Stores {
    /// Nothing is opened yet.
    pub fn new(client: kube::Client, namespace: &str) -> Self {
        let objects = Objects::new(client, namespace);
        Self { namespace: namespace.into(), objects, databases: Arc::default(), buckets: Buckets::default() }
    }

    /// Reads the Connections that `storage` names, with their Secrets, and connects unless they are as they last were.
    ///
    /// One that does not exist yet is [`Error::Unavailable`], and one that is wrong is [`Error::Broken`].
    pub async fn open(&self, storage: &Storage, catalog: &dyn Catalog) -> Result<Opened, Error> {
        let bucket = match &storage.artifacts {
            Some(name) => Some(self.buckets.open(name, catalog, Some(&self.namespace)).await?),
            None => None,
        };
        let sql = match &storage.store {
            Some(name) => {
                Some(self.database(name, catalog).await?.namespace(&self.namespace).with_bucket(bucket.clone()))
            }
            None => None,
        };
        let store: Arc<dyn Store> = match &sql {
            Some(sql) => Arc::new(sql.clone()),
            None => Arc::new(self.objects.clone()),
        };
        Ok(Opened { store: Arc::new(Artifacts::new(store, bucket)), sql })
    }

    async fn database(&self, name: &str, catalog: &dyn Catalog) -> Result<Sql, Error> {
        let spec = connection(name, catalog).await?.postgres;
        let spec = spec.ok_or_else(|| wrong(name, "a pool's `store` must be a `postgres` Connection"))?;
        let url = secret(&spec.url_from, catalog).await?.or(spec.url);
        let url = url.ok_or_else(|| wrong(name, "postgres needs `url` or `urlFrom`"))?;
        let password = secret(&spec.password_from, catalog).await?;
        let connect = || {
            // A Secret that was made from a file often ends in a newline.
            let password = password.as_deref().map(|password| password.trim_end_matches(['\r', '\n']));
            let options = connection_options(&url, password).map_err(|error| wrong(name, &error.to_string()));
            async { Sql::postgres(options?).await }.boxed()
        };
        self.databases.get(name, format!("{:?}", (&url, &password)), connect).await
    }
}

/// Buckets by their Connections. Its clones share their clients.
#[derive(Clone, Default)]
pub struct Buckets(Arc<Cache<Bucket>>);

impl Buckets {
    /// The bucket of a Connection: the folder of a namespace's large values, or else all under its prefix.
    pub async fn open(&self, name: &str, catalog: &dyn Catalog, namespace: Option<&str>) -> Result<Bucket, Error> {
        let spec = connection(name, catalog).await?.s3;
        let spec = spec.ok_or_else(|| wrong(name, "a bucket needs an `s3` Connection"))?;
        let id = secret(&spec.access_key_id_from, catalog).await?.or(spec.access_key_id.clone());
        let key = secret(&spec.secret_access_key_from, catalog).await?;
        if id.is_some() != key.is_some() {
            return Err(wrong(name, "s3 needs both an access key's ID and `secretAccessKeyFrom`, or neither"));
        }
        let keys = id.as_deref().zip(key.as_deref());
        let make = || std::future::ready(Bucket::new(name, &spec, keys, namespace.unwrap_or_default())).boxed();
        self.0.get(name, format!("{:?}", (&spec, keys, namespace)), make).await
    }
}

type Opening<T> = Shared<BoxFuture<'static, Result<T, Error>>>;

/// For each Connection, its settings and what was opened with them.
struct Cache<T>(Mutex<HashMap<String, (String, Opening<T>)>>);

impl<T> Default for Cache<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Clone> Cache<T> {
    /// Runs that start together share one try, whichever way it ends. A failure is not kept for later ones.
    async fn get(
        &self,
        name: &str,
        settings: String,
        open: impl FnOnce() -> BoxFuture<'static, Result<T, Error>>,
    ) -> Result<T, Error> {
        let opening = {
            let mut known = self.0.lock();
            match known.get(name) {
                Some((last, opening)) if *last == settings && !matches!(opening.peek(), Some(Err(_))) => {
                    opening.clone()
                }
                _ => known.entry(name.into()).insert_entry((settings, open().shared())).get().1.clone(),
            }
        };
        opening.await
    }
}

async fn connection(name: &str, catalog: &dyn Catalog) -> Result<ConnectionSpec, Error> {
    catalog.require(Kind::Connection, name).await.map_err(unusable)
}

async fn secret(source: &Option<SecretSource>, catalog: &dyn Catalog) -> Result<Option<String>, Error> {
    let Some(source) = source else { return Ok(None) };
    catalog.require_secret(&source.secret_key_ref).await.map(Some).map_err(unusable)
}

fn unusable(fault: Fault) -> Error {
    if fault.kind == FaultKind::Unavailable { Error::Unavailable(fault.message) } else { Error::Broken(fault.message) }
}

fn wrong(connection: &str, why: &str) -> Error {
    Error::Broken(format!("Connection `{connection}`: {why}"))
}
