//! Journal: a segment of a durable log.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The segment's contents.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "weir.dev",
    version = "v1alpha1",
    kind = "Journal",
    namespaced,
    doc = "A segment of a durable log. Weir writes these; users never do.",
    printcolumn(name = "Run", type_ = "string", json_path = ".metadata.ownerReferences[0].name"),
    printcolumn(name = "Epoch", type_ = "integer", json_path = ".spec.epoch"),
    printcolumn(name = "Sealed", type_ = "boolean", json_path = ".spec.sealed"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
pub struct JournalSpec {
    /// The version of the layout of `data`. Weir refuses one that it does not know.
    pub format: u32,
    /// The epoch of the owner that last wrote this segment.
    #[serde(default)]
    pub epoch: u64,
    /// A random name that the owner chose, by which it knows its own write when a reply is lost.
    #[serde(default)]
    pub writer: String,
    /// Whether the segment is full. It then never changes, and the log goes on in the next.
    #[serde(default)]
    pub sealed: bool,
    /// The bytes that all the Run's Journal objects took when this one was written.
    #[serde(default)]
    pub stored: u64,
    /// Compressed entries, or a chunk of one large entry, in base64.
    #[serde(default)]
    pub data: String,
}
