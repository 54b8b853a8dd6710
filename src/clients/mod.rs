//! Clients of outside services.

pub mod a2a;
mod call;
mod catalog;
mod content;
pub mod events;
pub mod http;
mod jsonrpc;
pub mod kubernetes;
mod mask;
pub mod mcp;
pub mod models;
mod shared;
#[cfg(test)]
pub(crate) mod testing;

pub use call::{Again, CallError, Reply};
pub use catalog::{Catalog, CatalogError, Object};
pub use mask::Mask;

/// What all the calls of a process share, such as open connections. Its clones share them too.
#[derive(Clone, Default)]
pub struct Clients {
    transports: http::Transports,
    tokens: http::Tokens,
    models: models::Registry,
    mcp: mcp::Servers,
    a2a: a2a::Cards,
}

impl Clients {
    /// It is cheap: nothing is loaded or opened until a call needs it.
    pub fn new() -> Self {
        Self::default()
    }
}
