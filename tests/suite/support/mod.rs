//! What the suite's tests share.

mod cluster;
mod command;
mod completion;
mod mock;
mod poll;
pub mod tier;

use std::path::{Path, PathBuf};

pub use cluster::{Namespace, helm, is_over, kubectl};
pub use command::{Command, Folder, Output, Process, weir};
pub use mock::{CANARY, Mock, Reach, Request};
pub use poll::{PATIENCE, eventually};
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};

/// The absolute path of a file in the repository.
pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// `prefix` and a random suffix, for things that tests create in a shared service.
pub fn unique(prefix: &str) -> String {
    format!("{prefix}{:08x}", fastrand::u32(..))
}

/// A manifest of one of Weir's kinds.
pub fn resource(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": "weir.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

/// A YAML stream of the documents, each written as JSON so that no parser can retype a scalar.
pub fn manifests<'a>(documents: impl IntoIterator<Item = &'a Value>) -> String {
    documents.into_iter().map(|document| format!("---\n{document:#}\n")).collect()
}

/// The entry with this `name` in a list such as `status.nodes` or `status.edges`, or null.
pub fn named<'a>(list: &'a Value, name: &str) -> &'a Value {
    entry(list, "name", name)
}

/// The object's condition of this type, or null.
pub fn condition<'a>(object: &'a Value, kind: &str) -> &'a Value {
    entry(&object["status"]["conditions"], "type", kind)
}

fn entry<'a>(list: &'a Value, key: &str, value: &str) -> &'a Value {
    list.as_array().into_iter().flatten().find(|entry| entry[key] == value).unwrap_or(&Value::Null)
}

/// For `deserialize_with`, to tell a field that is null from one that is absent.
pub fn present<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(deserializer).map(Some)
}
