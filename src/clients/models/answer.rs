//! What a model answered, and its form in the journal.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Turn;
use crate::api::{Fault, Usage};
use crate::clients::Reply;

/// The result of one call of a model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Answer {
    /// What it said and called.
    #[serde(flatten)]
    pub turn: Turn,
    /// Why it stopped.
    pub stop_reason: Stop,
    /// The `model` of the Model that answered, which may be a fallback.
    pub model: String,
    /// The tokens that the call used, and their cost.
    #[serde(skip)]
    pub usage: Usage,
}

/// Why a model stopped writing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stop {
    /// It had finished.
    #[serde(rename = "stop")]
    Finished,
    /// It reached `maxTokens`, or the end of its context. Its text, or its last tool call, is cut off.
    Length,
    /// It waits for the results of its tool calls.
    ToolCalls,
    /// It declined, or the provider's filter stepped in. The text is the reason, if one was given.
    Refusal,
}

impl Answer {
    /// Its text is the reply's value, so that a node which gives that as its output has it journaled once.
    pub(super) fn into_reply(mut self, summary: String) -> Reply {
        let value = Arc::new(std::mem::take(&mut self.turn.text).into());
        let details = serde_json::to_value(&self).expect("an answer is plain data");
        Reply { value, details, usage: Some(self.usage), summary }
    }

    /// The answer in a reply that [`super::ask`] gave.
    pub fn from_reply(reply: &Reply) -> Result<Self, Fault> {
        let answer = Self::deserialize(&reply.details);
        let mut answer = answer.map_err(|error| Fault::failed(format!("a recorded answer cannot be read: {error}")))?;
        if let Value::String(text) = &*reply.value {
            answer.turn.text.clone_from(text);
        }
        answer.usage = reply.usage.unwrap_or_default();
        Ok(answer)
    }
}
