//! How one object names another. References never cross namespaces.

use std::fmt;
use std::sync::OnceLock;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::KINDS;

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
    ClusterFlow,
    Schedule,
    ClusterSchedule,
    Model,
    Connection,
    Skill,
    Trigger,
    Secret,
    ConfigMap,
    ExecutorPool,
    Run,
    Approval,
}

impl Kind {
    /// Whether the controller may only `get` objects of this kind, and so polls for one that is awaited.
    pub fn is_unwatched(self) -> bool {
        matches!(self, Self::Secret | Self::ConfigMap)
    }

    /// Whether its spec is a graph.
    pub fn is_flow(self) -> bool {
        matches!(self, Self::Flow | Self::ClusterFlow)
    }
}

/// An object in the same namespace, or a ClusterFlow.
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

/// Every Secret key that the spec of an object of this kind names.
///
/// They are found by the kind's schema, as the chart's admission policies find them. So a new `xFrom` field cannot be
/// forgotten, and a `secretKeyRef` in a field that takes any JSON, which no policy has checked, names nothing.
pub fn secrets_of(kind: Kind, spec: &Value) -> Vec<SecretKeyRef> {
    fn walk(value: &Value, schema: &Value, found: &mut Vec<SecretKeyRef>) {
        match value {
            _ if schema.is_null() => {}
            Value::Array(items) => items.iter().for_each(|item| walk(item, &schema["items"], found)),
            Value::Object(fields) => {
                for (name, field) in fields {
                    match schema["properties"].get(name) {
                        Some(_) if name == "secretKeyRef" => found.extend(SecretKeyRef::deserialize(field).ok()),
                        known => walk(field, known.unwrap_or(&schema["additionalProperties"]), found),
                    }
                }
            }
            _ => {}
        }
    }
    static DEFINITIONS: [OnceLock<Value>; KINDS.len()] = [const { OnceLock::new() }; KINDS.len()];
    let (name, mut found) = (format!("{kind:?}"), Vec::new());
    if let Some(((_, define), known)) = KINDS.iter().zip(&DEFINITIONS).find(|((defined, _), _)| *defined == name) {
        let definition = known.get_or_init(|| serde_json::json!(define()));
        walk(spec, &definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"], &mut found);
    }
    found.sort();
    found.dedup();
    found
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_field_that_is_meant_to_names_a_secret() {
        let from = |name| json!({"secretKeyRef": {"name": name, "key": "k"}});
        let headers = json!([{"name": "a", "valueFrom": from("meant")}, {"name": "b", "value": from("smuggled")}]);
        let found = secrets_of(Kind::Connection, &json!({"http": {"headers": headers}}));
        assert_eq!(found, [SecretKeyRef { name: "meant".into(), key: "k".into() }]);
    }
}
