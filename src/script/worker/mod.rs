//! The process in which users' Python runs and their documents are parsed, and the pool that an executor keeps of them.
//!
//! A worker is this same binary. It holds one socket and nothing else, answers one request at a time, and may be ended
//! at any moment, which is how its limits on time and memory are enforced.

mod document;
mod limits;
mod pool;
mod process;
pub(super) mod protocol;
pub(super) mod python;
mod sandbox;
mod serve;
mod tasks;

pub use document::{Document, Format};
pub use limits::Allocator;
pub use pool::Workers;
pub use serve::worker_main;

/// The first argument that makes the binary a worker.
pub const WORKER_ARGUMENT: &str = "__worker";
