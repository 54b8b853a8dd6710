//! What one try at calling a service gives. Secret values are already masked in all of it.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::api::{Fault, FaultKind, Usage};

/// What a service answered. It is journaled, so its shape is part of the journal's format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Reply {
    /// The main value. A node that gives this very `Arc` as its output has it journaled only once.
    pub value: Arc<Value>,
    /// Small facts beside it, such as a status code.
    #[serde(skip_serializing_if = "Value::is_null")]
    pub details: Value,
    /// The tokens that the call used.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
    /// A few words for logs, such as `200 OK`.
    pub summary: String,
}

/// Whether a failed call may be tried again, from least to most freely.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Again {
    /// It would fail the same way.
    Never,
    /// It may pass, but the service may have acted on it: a 5xx, or a connection that broke.
    IfRepeatable,
    /// It may pass, and the service surely did not act on it: a 429, or a refused connection.
    Always,
}

/// A try that failed.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{fault}")]
pub struct CallError {
    /// What the node ends in if no later try succeeds.
    pub fault: Fault,
    /// Whether there may be a later try.
    pub again: Again,
    /// How long the service asked to be left alone.
    pub retry_after: Option<Duration>,
    /// As in [`Reply::details`].
    pub details: Value,
}

impl CallError {
    /// A failure with no details.
    pub fn new(kind: FaultKind, again: Again, message: impl std::fmt::Display) -> Self {
        Self { again, ..Fault::new(kind, message).into() }
    }

    /// Puts `context` and a colon before the message.
    pub fn context(mut self, context: impl std::fmt::Display) -> Self {
        self.fault.message = format!("{context}: {}", self.fault.message);
        self
    }
}

impl From<Fault> for CallError {
    fn from(fault: Fault) -> Self {
        Self { fault, again: Again::Never, retry_after: None, details: Value::Null }
    }
}
