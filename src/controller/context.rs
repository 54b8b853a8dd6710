//! What every reconciler is given.

use std::sync::Arc;

use kube::api::ObjectMeta;
use kube::{Api, Client, Resource};
use parking_lot::Mutex;

use super::Settings;
use super::metrics::Metrics;
use super::scheduler::Cause;
use super::watch::{Namespaced, Raw};
use crate::api::Time;
use crate::clients::events::News;
use crate::executor::Plans;

pub struct Context {
    pub client: Client,
    pub settings: Arc<Settings>,
    /// This replica's name.
    pub identity: String,
    pub plans: Plans,
    pub metrics: Metrics,
    namespaces: Vec<String>,
    blind_at: Mutex<Time>,
}

impl Context {
    pub fn new(client: Client, settings: Settings, mut namespaces: Vec<String>, identity: String) -> Self {
        namespaces.sort();
        namespaces.dedup();
        let (plans, metrics, blind_at) = Default::default();
        Self { client, settings: settings.into(), identity, plans, metrics, namespaces, blind_at }
    }

    /// The objects of one kind in one namespace.
    pub fn api<K: Namespaced>(&self, namespace: &str) -> Api<Raw<K>> {
        Api::namespaced(self.client.clone(), namespace)
    }

    /// What has to be watched to see every object of one kind that is served.
    pub fn scopes<K: Namespaced>(&self) -> Vec<Api<Raw<K>>> {
        match &self.namespaces[..] {
            [] => vec![Api::all(self.client.clone())],
            listed => listed.iter().map(|namespace| self.api(namespace)).collect(),
        }
    }

    /// Each namespace that is served, or nothing in place of them all.
    pub fn served(&self) -> impl Iterator<Item = Option<&str>> {
        self.namespaces
            .iter()
            .map(|namespace| Some(namespace.as_str()))
            .chain(self.namespaces.is_empty().then_some(None))
    }

    /// Whether every namespace is served, and with that the kinds that are in none.
    pub fn is_cluster_wide(&self) -> bool {
        self.namespaces.is_empty()
    }

    /// Notes that, until now, what happened in the cluster may have gone unseen.
    pub fn lose_sight(&self) {
        *self.blind_at.lock() = Time::now();
    }

    /// When [`Self::lose_sight`] was last called.
    pub fn blind_at(&self) -> Time {
        *self.blind_at.lock()
    }

    /// Logs something about an object and records it as an Event, if it can.
    pub async fn tell<K: Resource<DynamicType = ()>>(&self, meta: &ObjectMeta, cause: &Cause, warning: bool) {
        let (namespace, name) =
            (meta.namespace.as_deref().unwrap_or("default"), meta.name.as_deref().unwrap_or_default());
        tracing::info!(namespace, kind = &*K::kind(&()), name, reason = cause.reason, "{}", cause.message);
        let reporter = ("controller", &*self.identity);
        News { reporter, reason: cause.reason, message: &cause.message, warning }.record::<K>(&self.client, meta).await;
    }
}
