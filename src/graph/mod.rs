//! Checks a Flow and compiles it to a plan. Pure.

mod compile;
mod loops;
mod plan;
mod problem;
mod program;
mod schema;
mod scripts;
mod skill;
#[cfg(test)]
mod tests;

pub use compile::{Compiled, compile};
pub use plan::{Edge, EdgeId, Node, NodeId, Plan, When};
pub use problem::{Problem, Severity, did_you_mean};
pub use program::Program;
pub use schema::Schema;
pub use scripts::Scripts;
pub use skill::check_skill;
