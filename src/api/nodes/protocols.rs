//! Nodes that call MCP servers and A2A agents.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Describe, Description};
use crate::api::{Duration, Json, Kind, Text};

/// Calls one tool of an MCP server, and gives its structured result or else its text. Extra: `text`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Mcp {
    /// An `mcp` Connection.
    pub connection: String,
    /// The tool's name. A template.
    pub tool: Text,
    /// An object in which text is a template, or JSON text that holds one. Defaults to the input. They are checked
    /// against the tool's schema before it is called.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub arguments: Option<Json>,
}

impl Describe for Mcp {
    fn describe(&self, node: &mut Description) {
        node.extras.push("text");
        node.need("connection", Kind::Connection, &self.connection);
        node.template("tool", &self.tool);
        node.templates("arguments", &self.arguments);
        if self.arguments.as_ref().is_some_and(|arguments| !arguments.is_object() && !arguments.is_string()) {
            node.problem("arguments", "must be a map, or a template that gives one");
        }
    }
}

/// Sends a message to a remote A2A agent, waits for its task, and gives its answer. Extras: `taskId` and `contextId`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct A2a {
    /// An `a2a` Connection.
    pub connection: String,
    /// The message's text. A template; defaults to the input.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<Text>,
    /// Structured data to send beside the text. Any JSON, in which text is a template.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub data: Option<Json>,
    /// The agent's conversation to continue, such as an earlier node's `contextId`. A template.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub context_id: Option<Text>,
    /// The task whose question this message answers: an earlier node's `taskId`. A template.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub task_id: Option<Text>,
    /// The pause between two looks at an unfinished task, at least 1s. By default it grows from 10ms to 1m.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub poll_interval: Option<Duration>,
}

impl Describe for A2a {
    fn describe(&self, node: &mut Description) {
        node.extras.extend(["taskId", "contextId"]);
        node.need("connection", Kind::Connection, &self.connection);
        node.template("message", &self.message);
        node.templates("data", &self.data);
        node.template("contextId", &self.context_id);
        node.template("taskId", &self.task_id);
        if self.poll_interval.is_some_and(|interval| interval.0.as_secs() == 0) {
            node.problem("pollInterval", "must be at least 1s");
        }
    }
}
