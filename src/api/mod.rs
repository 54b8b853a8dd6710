//! The resources and node configurations that users write. Their doc comments are the reference manual.

mod approval;
mod budget;
mod calendar;
mod condition;
mod connection;
pub mod egress;
mod flow;
mod http;
mod journal;
mod model;
pub mod names;
pub mod nodes;
mod outcome;
mod pool;
mod protocols;
mod reference;
mod run;
mod run_status;
mod schedule;
mod skill;
mod trigger;
mod values;

pub use approval::*;
pub use budget::*;
pub use calendar::*;
pub use condition::*;
pub use connection::*;
pub use flow::*;
pub use http::*;
pub use journal::*;
pub use model::*;
pub use outcome::*;
pub use pool::*;
pub use protocols::*;
pub use reference::*;
pub use run::*;
pub use run_status::*;
pub use schedule::*;
pub use skill::*;
pub use trigger::*;
pub use values::*;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResourceExt;

/// The `apiVersion` of every Weir resource.
pub const API_VERSION: &str = "weir.dev/v1alpha1";

/// Makes the definition of one kind.
pub type Definition = fn() -> CustomResourceDefinition;

/// Every kind that Weir defines, with its definition.
pub const KINDS: &[(&str, Definition)] = &[
    ("Flow", Flow::crd),
    ("ClusterFlow", ClusterFlow::crd),
    ("Run", Run::crd),
    ("Schedule", Schedule::crd),
    ("ClusterSchedule", ClusterSchedule::crd),
    ("Model", Model::crd),
    ("Connection", Connection::crd),
    ("Skill", Skill::crd),
    ("Trigger", Trigger::crd),
    ("Approval", Approval::crd),
    ("ExecutorPool", ExecutorPool::crd),
    ("Journal", Journal::crd),
];

/// The sizes past which input is refused.
pub mod limits {
    /// Nodes in one Flow.
    pub const NODES: usize = 1_000;
    /// Edges in one Flow.
    pub const EDGES: usize = 10_000;
    /// Items in one `forEach`.
    pub const ITEMS: usize = 100_000;
    /// Levels of sub-flows and called nodes inside each other.
    pub const NESTING: usize = 16;
    /// Bytes in one value, as compact JSON.
    pub const VALUE_BYTES: usize = 64 << 20;
    /// Levels of lists and objects in one value.
    pub const VALUE_DEPTH: usize = 100;
    /// Bytes in one file.
    pub const FILE_BYTES: usize = 64 << 20;
    /// Bytes in all the files of a workspace.
    pub const WORKSPACE_BYTES: usize = 256 << 20;
    /// Files in a workspace.
    pub const WORKSPACE_FILES: usize = 10_000;
    /// Turns of one `while`, `loop` or `critic`.
    pub const ITERATIONS: u32 = 10_000;
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
