//! Language models: one provider-neutral [`Chat`] and [`Answer`], and a thin adapter for each protocol.

mod answer;
mod chat;
mod draft;
mod embeddings;
mod framing;
mod image;
mod model;
mod providers;
mod signing;
mod stream;
#[cfg(test)]
mod tests;
mod wire;

pub use answer::{Answer, Stop};
pub use chat::{Chat, Format, Message, Opaque, Part, Tool, ToolCall, ToolChoice, ToolResult, Turn};
pub use embeddings::{Embeddings, Purpose, embed};
pub use image::Image;
pub use model::BYTES_PER_TOKEN;
pub(super) use model::Registry;
pub use model::ask;
pub use stream::{Listener, Progress};
