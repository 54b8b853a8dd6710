//! A client of the Agent2Agent protocol: 1.0 over JSON-RPC and REST, and 0.3 over JSON-RPC.

mod agent;
mod card;
mod task;
#[cfg(test)]
mod tests;

pub use agent::{Agent, Message};
pub(super) use card::Cards;
pub use task::{State, Task};
