//! The objects of one namespace: from the API server in a cluster, and from manifests on a laptop.

use std::sync::Arc;

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::api::{Fault, FaultKind, Kind, ObjectRef, SecretKeyRef};

/// An object, as JSON. It has no `Debug`, because it may be a Secret.
pub struct Object(pub Value);

impl Object {
    /// Its `resourceVersion`.
    pub fn version(&self) -> &str {
        self.0["metadata"]["resourceVersion"].as_str().unwrap_or_default()
    }

    /// Its spec.
    pub fn spec<T: DeserializeOwned>(&self) -> Result<T, String> {
        serde_path_to_error::deserialize(&self.0["spec"]).map_err(|error| format!("spec.{error}"))
    }

    /// If this is a Secret, the value of one of its keys.
    pub fn secret_value(&self, key: &str) -> Option<String> {
        let bytes = BASE64_STANDARD.decode(self.0["data"][key].as_str()?).ok()?;
        Some(String::from_utf8_lossy(&bytes).into_owned())
    }
}

/// The catalog could not say whether an object exists.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct CatalogError(pub String);

/// Looks objects up by kind and name.
#[async_trait]
pub trait Catalog: Send + Sync {
    /// The object, if it exists.
    async fn get(&self, object: &ObjectRef) -> Result<Option<Arc<Object>>, CatalogError>;

    /// The value of a Secret's key, if it exists.
    async fn secret(&self, key: &SecretKeyRef) -> Result<Option<String>, CatalogError> {
        let secret = self.get(&ObjectRef::new(Kind::Secret, &key.name)).await?;
        Ok(secret.and_then(|secret| secret.secret_value(&key.key)))
    }
}

impl dyn Catalog + '_ {
    /// The spec of an object that a node is about to use.
    pub async fn require<T: DeserializeOwned>(&self, kind: Kind, name: &str) -> Result<T, Fault> {
        let object = ObjectRef::new(kind, name);
        self.require_object(&object).await?.spec().map_err(|error| Fault::failed(format!("{object}: {error}")))
    }

    /// An object that a node is about to use.
    pub async fn require_object(&self, object: &ObjectRef) -> Result<Arc<Object>, Fault> {
        self.get(object).await.map_err(unavailable)?.ok_or_else(|| unavailable(format!("{object} does not exist")))
    }

    /// A secret value that a node is about to use.
    pub async fn require_secret(&self, key: &SecretKeyRef) -> Result<String, Fault> {
        let value = self.secret(key).await.map_err(unavailable)?;
        value.ok_or_else(|| unavailable(format!("Secret `{}` with the key `{}` does not exist", key.name, key.key)))
    }
}

fn unavailable(message: impl std::fmt::Display) -> Fault {
    Fault::new(FaultKind::Unavailable, message)
}
