//! The Connections to MCP servers and A2A agents.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Duration, HttpConnection};

/// A server of tools that speaks the Model Context Protocol.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct McpConnection {
    /// Where it is, and how it is reached.
    #[serde(flatten)]
    pub http: HttpConnection,
    /// `http` (Streamable HTTP) or the older `sse`. By default they are tried in that order.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub transport: Option<McpTransport>,
    /// The only tools that flows may see and call; calling another is `denied`. Without it, all of them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 1000))]
    pub allow: Option<Vec<String>>,
    /// How long listing the tools, or one call, may take. Defaults to 45s. An `mcp` node's own `timeout` replaces it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Duration>,
}

impl McpConnection {
    /// Every mistake that the schema cannot catch, each starting with its field.
    pub fn problems(&self) -> Vec<String> {
        let mut problems = self.http.problems();
        if self.timeout.is_some_and(|timeout| timeout.0.is_zero()) {
            problems.push("timeout: must be longer than 0s".into());
        }
        problems
    }
}

/// The ways in which MCP travels over HTTP.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum McpTransport {
    Http,
    Sse,
}

/// An agent that speaks the Agent2Agent protocol. Its `url` is the agent's base URL or, ending in `.json`, its card.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct A2aConnection {
    /// Where it is, and how it is reached.
    #[serde(flatten)]
    pub http: HttpConnection,
    /// `jsonrpc-1.0`, `rest-1.0` or `jsonrpc-0.3`. With it no card is read, and `url` is the endpoint itself.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub protocol: Option<A2aProtocol>,
}

/// The bindings and versions of A2A.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum A2aProtocol {
    #[serde(rename = "jsonrpc-1.0")]
    JsonRpc,
    #[serde(rename = "rest-1.0")]
    Rest,
    #[serde(rename = "jsonrpc-0.3")]
    OldJsonRpc,
}
