//! Nodes that call outside services.

mod http;
pub mod mcp;
