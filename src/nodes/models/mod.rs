//! Nodes that call language models. Each is a use of one [`conversation::Conversation`].

mod a2a;
mod agent;
mod classify;
mod conversation;
mod images;
mod llm;
mod structured;
mod trim;

pub use conversation::ask;
