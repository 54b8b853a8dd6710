//! Watches that no object can stop.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashSet};
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use futures::{Stream, StreamExt, stream};
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::api::ObjectMeta;
use kube::runtime::watcher::{self, Event};
use kube::{Api, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::Context;
use super::time::Backoff;
use crate::clients::kubernetes::explain;

/// Objects in one page of a list, which is held in memory whole.
const PAGE: u32 = 250;
/// The seconds after which a watch is begun anew, which is the only way to notice that its connection has died.
const RENEW: u32 = 60;
const RETRY: Backoff = Backoff { first: Duration::from_millis(250), most: Duration::from_secs(4) };

/// An object of kind `K` whose spec and status have not been parsed, so that it is read whatever they hold.
#[derive(Deserialize)]
#[serde(bound = "")]
pub struct Raw<K> {
    #[serde(deserialize_with = "lean")]
    pub metadata: ObjectMeta,
    spec: Option<Box<RawValue>>,
    status: Option<Box<RawValue>>,
    #[serde(skip)]
    kind: PhantomData<fn() -> K>,
}

impl<K> Raw<K> {
    /// The spec, or as much of it as `T` names.
    pub fn spec<T: DeserializeOwned>(&self) -> Result<T, String> {
        parse("spec", self.spec.as_deref())
    }

    /// The status, or as much of it as `T` names. No status reads as an empty one.
    pub fn status<T: DeserializeOwned>(&self) -> Result<T, String> {
        parse("status", self.status.as_deref())
    }

    /// Whether its spec is the same as that of another version of it.
    pub fn has_spec_of(&self, other: &Self) -> bool {
        self.spec.as_deref().map(RawValue::get) == other.spec.as_deref().map(RawValue::get)
    }
}

fn parse<T: DeserializeOwned>(field: &str, json: Option<&RawValue>) -> Result<T, String> {
    let mut reader = serde_json::Deserializer::from_str(json.map_or("{}", RawValue::get));
    serde_path_to_error::deserialize(&mut reader).map_err(|error| {
        // The position is in JSON that nobody wrote.
        let cause = error.inner().to_string();
        let cause = cause.rsplit_once(" at line ").map_or(&*cause, |(cause, _)| cause);
        let path: String = error.path().to_string().chars().take(200).collect();
        format!("{}: {cause}", format!("{field}.{path}").trim_end_matches('.'))
    })
}

/// Skips `managedFields`, which is most of the metadata, and is nested as deeply as the deepest value in the object.
fn lean<'de, D: Deserializer<'de>>(deserializer: D) -> Result<ObjectMeta, D::Error> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Lean {
        name: Option<String>,
        namespace: Option<String>,
        uid: Option<String>,
        resource_version: Option<String>,
        generation: Option<i64>,
        creation_timestamp: Option<Time>,
        deletion_timestamp: Option<Time>,
        labels: Option<BTreeMap<String, String>>,
        annotations: Option<BTreeMap<String, String>>,
        finalizers: Option<Vec<String>>,
    }
    let lean = Lean::deserialize(deserializer)?;
    Ok(ObjectMeta {
        name: lean.name,
        namespace: lean.namespace,
        uid: lean.uid,
        resource_version: lean.resource_version,
        generation: lean.generation,
        creation_timestamp: lean.creation_timestamp,
        deletion_timestamp: lean.deletion_timestamp,
        labels: lean.labels,
        annotations: lean.annotations,
        finalizers: lean.finalizers,
        ..Default::default()
    })
}

impl<K> Clone for Raw<K> {
    fn clone(&self) -> Self {
        let Self { metadata, spec, status, kind } = self;
        Self { metadata: metadata.clone(), spec: spec.clone(), status: status.clone(), kind: *kind }
    }
}

impl<K> std::fmt::Debug for Raw<K> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.metadata.name.fmt(f)
    }
}

impl<K: Resource<DynamicType = ()>> Resource for Raw<K> {
    type DynamicType = ();
    type Scope = K::Scope;

    fn kind(_: &()) -> Cow<'_, str> {
        K::kind(&())
    }

    fn group(_: &()) -> Cow<'_, str> {
        K::group(&())
    }

    fn version(_: &()) -> Cow<'_, str> {
        K::version(&())
    }

    fn plural(_: &()) -> Cow<'_, str> {
        K::plural(&())
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

/// A kind whose objects are in namespaces.
pub trait Namespaced: Resource<Scope = NamespaceResourceScope, DynamicType = ()> + 'static {}

impl<K: Resource<Scope = NamespaceResourceScope, DynamicType = ()> + 'static> Namespaced for K {}

/// Where an object is. The namespace is empty for one of the whole cluster.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Key {
    pub namespace: String,
    pub name: String,
}

/// What a watch has learnt.
#[derive(Debug)]
pub enum Change<T> {
    /// Every object is about to be reported again, in no useful order, so absence means nothing until `Listed`.
    Listing,
    /// What has been reported is now all that there is.
    Listed,
    /// An object as it now is, or `None` if it is gone.
    Object(Key, Option<T>),
}

/// Reports the objects that `config` selects, for ever, and every deletion, even one made while it was cut off.
pub fn watch<K: Resource<DynamicType = ()> + 'static>(
    context: &Arc<Context>,
    api: Api<Raw<K>>,
    config: watcher::Config,
) -> impl Stream<Item = Change<Raw<K>>> + Send + use<K> {
    let events = watcher::watcher(api, config.page_size(PAGE).timeout(RENEW)).boxed();
    let state = (events, Roll::default(), context.clone());
    let changes = stream::unfold(state, |(mut events, mut roll, context)| async move {
        let mut failures = 0;
        loop {
            match events.next().await? {
                // Each try at listing begins with this, so it is no sign of health.
                Ok(Event::Init) if roll.unlisted.is_some() => drop(roll.follow(Event::<Raw<K>>::Init)),
                Ok(event) => return Some((stream::iter(roll.follow(event)), (events, roll, context))),
                Err(error) => {
                    context.lose_sight();
                    report(&K::plural(&()), &error);
                    tokio::time::sleep(RETRY.pause(failures)).await;
                    failures += 1;
                }
            }
        }
    });
    changes.flatten()
}

fn report(kind: &str, error: &watcher::Error) {
    use watcher::Error::{InitialListFailed, WatchError, WatchFailed, WatchStartFailed};
    match error {
        WatchError(status) if status.code == 410 => tracing::debug!(kind, "listing again"),
        InitialListFailed(cause) | WatchStartFailed(cause) | WatchFailed(cause) => {
            tracing::warn!(kind, error = explain(cause), "cannot watch");
        }
        other => tracing::warn!(kind, error = %other, "cannot watch"),
    }
}

/// The objects that have been reported, from which a new list shows what is gone.
#[derive(Default)]
struct Roll {
    present: HashSet<Key>,
    /// During a list, those that it has not yet given.
    unlisted: Option<HashSet<Key>>,
}

impl Roll {
    fn follow<K: Resource>(&mut self, event: Event<K>) -> Vec<Change<K>> {
        let key = |object: &K| Key { namespace: object.namespace().unwrap_or_default(), name: object.name_any() };
        match event {
            Event::Init => {
                self.unlisted.get_or_insert_default().extend(self.present.drain());
                vec![Change::Listing]
            }
            Event::InitApply(object) | Event::Apply(object) => {
                let key = key(&object);
                if let Some(unlisted) = &mut self.unlisted {
                    unlisted.remove(&key);
                }
                self.present.insert(key.clone());
                vec![Change::Object(key, Some(object))]
            }
            Event::Delete(object) => {
                let key = key(&object);
                self.present.remove(&key);
                vec![Change::Object(key, None)]
            }
            Event::InitDone => {
                let gone = self.unlisted.take().into_iter().flatten().map(|key| Change::Object(key, None));
                gone.chain([Change::Listed]).collect()
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use kube::api::WatchEvent;

    use super::*;
    use crate::api::{Run, RunSpec};

    fn run(name: &str) -> Raw<Run> {
        serde_json::from_str(&format!(r#"{{"metadata": {{"name": "{name}"}}}}"#)).unwrap()
    }

    #[test]
    fn a_new_list_reports_what_was_deleted_unseen_even_if_it_has_to_begin_again() {
        let mut roll = Roll::default();
        let first = [Event::Init, Event::InitApply(run("a")), Event::InitApply(run("b")), Event::InitDone];
        let broken_off = [Event::Init, Event::InitApply(run("a"))];
        let second = [Event::Init, Event::InitApply(run("b")), Event::InitDone];
        let changes = first.into_iter().chain(broken_off).chain(second).flat_map(|event| roll.follow(event));
        let gone =
            changes.filter_map(|change| if let Change::Object(key, None) = change { Some(key.name) } else { None });
        assert_eq!(gone.collect::<Vec<_>>(), ["a"]);
    }

    #[test]
    fn an_object_too_deep_to_parse_still_comes_through_a_watch() {
        let deep = r#"{"a":"#.repeat(500) + "1" + &"}".repeat(500);
        let object =
            format!(r#"{{"metadata": {{"managedFields": [{{"fieldsV1": {deep}}}]}}, "spec": {{"input": {deep}}}}}"#);
        let event = serde_json::from_str(&format!(r#"{{"type": "ADDED", "object": {object}}}"#));
        let Ok(WatchEvent::<Raw<Run>>::Added(run)) = event else { panic!("{event:?}") };
        let error = run.spec::<RunSpec>().unwrap_err();
        assert!(error.starts_with("spec.input.a.a") && error.ends_with("recursion limit exceeded"), "{error}");
    }
}
