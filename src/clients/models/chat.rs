//! What a model is asked, in no provider's terms. Messages are journaled, so their shape is part of the format.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Image;

/// A conversation so far, and how its next turn is to be written.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Chat {
    /// The system prompt. Empty for none.
    pub instructions: String,
    /// Oldest first. The results of a turn's tool calls come straight after it, one for each call.
    pub messages: Vec<Message>,
    /// What the model may call.
    pub tools: Vec<Tool>,
    /// Whether it may, or must.
    pub tool_choice: ToolChoice,
    /// What the provider is asked to hold the answer to. Not all can, and none is asked while tools may be called, so
    /// the instructions have to say it too, and the answer has to be checked.
    pub format: Format,
    /// Left out for models that take none.
    pub temperature: Option<f64>,
    /// The most tokens in the answer.
    pub max_tokens: Option<u32>,
}

/// One step of a conversation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Message {
    /// What the user said and showed.
    User(Vec<Part>),
    /// What the model said and called.
    Assistant(Turn),
    /// What one of its calls gave.
    Tool(ToolResult),
}

impl Message {
    /// A user's message that is only text.
    pub fn user(text: impl Into<String>) -> Self {
        Self::User(vec![Part::Text(text.into())])
    }

    /// Whether it calls tools, or is the result of one.
    pub fn is_tool_use(&self) -> bool {
        matches!(self, Self::Tool(_)) || matches!(self, Self::Assistant(turn) if !turn.tool_calls.is_empty())
    }
}

/// A piece of a user's message or of a tool's result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Part {
    Text(String),
    Image(Image),
}

/// What a model said and called.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Turn {
    /// Its words, without its reasoning.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub text: String,
    /// In the order in which it wrote them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tool_calls: Vec<ToolCall>,
    /// It may hold a copy of the turn that is sent in place of the fields above, so whoever edits those drops it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub opaque: Option<Opaque>,
}

/// Fields that a provider wants back unchanged, such as signed reasoning.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Opaque {
    /// The protocol and model that wrote them. No other is sent them.
    pub origin: String,
    /// Only that protocol's adapter knows what this is.
    pub data: Value,
}

/// Something that a model can call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tool {
    /// Any text. A name that providers would refuse is changed on the way out, and changed back in the calls.
    pub name: String,
    /// When and how to use it.
    pub description: String,
    /// The JSON Schema of its arguments, which are an object.
    pub parameters: Value,
}

/// A model's call of a tool.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    /// Never empty, and unique in the conversation.
    pub id: String,
    /// A [`Tool::name`], unless the model made one up.
    pub name: String,
    /// An object, which is empty if the model gave no arguments. If what it wrote is not an object, that text.
    pub arguments: Value,
}

/// What a tool call gave.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ToolResult {
    /// The [`ToolCall::id`].
    pub call_id: String,
    /// The [`ToolCall::name`].
    pub name: String,
    /// The result, or what went wrong. Only some protocols carry `is_error`, so the text has to say so too.
    pub content: Vec<Part>,
    /// Whether the call failed.
    #[serde(default)]
    pub is_error: bool,
}

/// Whether a model calls a tool.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ToolChoice {
    /// It decides.
    #[default]
    Auto,
    /// It has to answer in words.
    None,
    /// It has to call one.
    Required,
}

/// The form of an answer.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Format {
    /// Any text.
    #[default]
    Text,
    /// Any JSON object.
    Json,
    /// JSON that fits this schema.
    Schema(Value),
}
