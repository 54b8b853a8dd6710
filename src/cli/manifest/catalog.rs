//! Manifests as the namespace that a local Run sees.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::Value;

use super::{Manifest, Manifests};
use crate::api::{Kind, ObjectRef, SecretKeyRef, secrets_of};
use crate::cli::exit::refusal;
use crate::clients::{Catalog, CatalogError, Object};

/// The objects among some manifests, and Secrets from the environment.
#[derive(Default)]
pub struct Files(HashMap<ObjectRef, Arc<Object>>);

impl Files {
    /// Those that are in `namespace`, or that name none. Without one, all of them.
    pub fn new(manifests: &Manifests, namespace: Option<&str>) -> Self {
        Self::of(manifests.objects.iter(), namespace)
    }

    /// Adds an object that no manifest has.
    pub fn add(&mut self, name: ObjectRef, object: Value) {
        self.0.insert(name, Arc::new(Object(object)));
    }

    /// Only the Flows in which nothing is wrong.
    pub(super) fn sound_flows(manifests: &Manifests, namespace: Option<&str>) -> Self {
        Self::of(manifests.flows().filter(|flow| flow.flow.is_some()), namespace)
    }

    fn of<'a>(manifests: impl Iterator<Item = &'a Manifest>, namespace: Option<&str>) -> Self {
        let mut objects = HashMap::new();
        for manifest in manifests {
            let elsewhere = manifest.namespace.as_deref().zip(namespace).is_some_and(|(its, ours)| its != ours);
            if !elsewhere && let Ok(kind) = Kind::deserialize(Value::from(manifest.kind.as_str())) {
                objects.insert(ObjectRef::new(kind, &manifest.name), manifest.object.clone());
            }
        }
        Self(objects)
    }

    /// The refusal of a Run that needs these objects, with how to supply each.
    pub fn lack(&self, missing: Vec<ObjectRef>) -> anyhow::Error {
        let advice = BTreeSet::from_iter(missing).into_iter().map(|object| format!("\n  {}", self.advice(&object)));
        refusal(format!("the Run needs what the manifests do not have:{}", advice.collect::<String>()))
    }

    fn advice(&self, missing: &ObjectRef) -> String {
        if missing.kind != Kind::Secret {
            let others = self.0.keys().filter(|other| other.kind == missing.kind).map(|other| other.name.as_str());
            let hint = crate::graph::did_you_mean(&missing.name, others);
            return format!("{missing}: add the file with its manifest to the command{hint}");
        }
        let keys = self.0.iter().flat_map(|(name, object)| secrets_of(name.kind, &object.0["spec"]));
        let keys = keys.filter(|key| key.name == missing.name && self.value(key).is_none());
        let ways: BTreeSet<_> = keys.map(|key| format!("{} (its key `{}`)", variable(&key), key.key)).collect();
        format!("{missing}: set {}, or add the file with its manifest", Vec::from_iter(ways).join(" and "))
    }

    /// The environment wins, so that a committed manifest can hold a placeholder.
    fn value(&self, key: &SecretKeyRef) -> Option<String> {
        let written = || self.0.get(&ObjectRef::new(Kind::Secret, &key.name))?.secret_value(&key.key);
        std::env::var(variable(key)).ok().or_else(written)
    }
}

/// The environment variable that gives a Secret's key.
fn variable(key: &SecretKeyRef) -> String {
    let plain = |c: char| if c.is_ascii_alphanumeric() { c.to_ascii_uppercase() } else { '_' };
    format!("WEIR_SECRET_{}_{}", key.name, key.key).chars().map(plain).collect()
}

#[async_trait]
impl Catalog for Files {
    async fn get(&self, object: &ObjectRef) -> Result<Option<Arc<Object>>, CatalogError> {
        Ok(self.0.get(object).cloned())
    }

    async fn secret(&self, key: &SecretKeyRef) -> Result<Option<String>, CatalogError> {
        Ok(self.value(key))
    }
}
