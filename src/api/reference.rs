//! How one object names another. References never cross namespaces.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The name of the Model, and of the ExecutorPool, that is used where none is named.
pub const DEFAULT: &str = "default";

/// Where a secret value comes from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SecretSource {
    /// A key of a Secret in the same namespace.
    pub secret_key_ref: SecretKeyRef,
}

/// A key of a Secret.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub struct SecretKeyRef {
    /// The Secret's name.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
    /// The key that holds the value.
    #[schemars(length(min = 1, max = 253))]
    pub key: String,
}

/// The kinds of object that a Run can depend on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub enum Kind {
    Flow,
    Model,
    Connection,
    Secret,
    ExecutorPool,
    Run,
    Approval,
}

/// An object in the same namespace.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub struct ObjectRef {
    /// Its kind.
    pub kind: Kind,
    /// Its name.
    pub name: String,
}

impl ObjectRef {
    /// The object of that kind and name.
    pub fn new(kind: Kind, name: &str) -> Self {
        Self { kind, name: name.into() }
    }
}

impl fmt::Display for ObjectRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} `{}`", self.kind, self.name)
    }
}

/// Every Secret key that a spec names. They are found by shape, so a new `xFrom` field cannot be forgotten.
pub fn secrets_of(spec: &impl Serialize) -> Vec<SecretKeyRef> {
    fn walk(value: &serde_json::Value, found: &mut Vec<SecretKeyRef>) {
        match value {
            serde_json::Value::Array(items) => items.iter().for_each(|item| walk(item, found)),
            serde_json::Value::Object(fields) => {
                found.extend(fields.get("secretKeyRef").and_then(|key| SecretKeyRef::deserialize(key).ok()));
                fields.values().for_each(|field| walk(field, found));
            }
            _ => {}
        }
    }
    let mut found = Vec::new();
    walk(&serde_json::to_value(spec).unwrap_or_default(), &mut found);
    found.sort();
    found.dedup();
    found
}
