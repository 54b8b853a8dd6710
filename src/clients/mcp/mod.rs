//! A client of the Model Context Protocol's tools: revisions 2024-11-05 to 2026-07-28, over Streamable HTTP and SSE.

mod feed;
mod headers;
mod server;
mod session;
#[cfg(test)]
mod tests;
mod tool;

pub use server::Server;
pub(super) use server::Servers;
pub use tool::{Listing, Tool};
