//! Nodes that call outside services.

mod http;
