//! Nodes that call outside services.

mod files;
mod http;
pub mod mcp;
