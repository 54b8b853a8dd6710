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
    doc = "A segment of a durable log. Weir writes these; users never do."
)]
#[serde(rename_all = "camelCase")]
pub struct JournalSpec {
    /// The epoch of the owner that last wrote this segment.
    pub epoch: u64,
}
