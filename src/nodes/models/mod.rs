//! Nodes that call language models. Each is a use of one [`conversation::Conversation`].

mod a2a;
mod classify;
mod conversation;
mod images;
mod llm;
mod structured;

pub use conversation::ask;
