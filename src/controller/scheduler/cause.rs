//! Why something is as it is.

use crate::api::{Health, ObjectRef};

/// The longest message. A status repeats it in each condition.
const LONGEST: usize = 8 << 10;

/// A reason for programs and a message for people. One cause serves the status, the Event and the metric.
#[derive(Clone, Debug, PartialEq)]
pub struct Cause {
    pub reason: &'static str,
    pub message: String,
}

impl Cause {
    pub fn new(reason: &'static str, message: impl Into<String>) -> Self {
        Self { reason, message: clip(message.into(), LONGEST) }
    }
}

/// `text`, cut to at most `bytes`.
pub fn clip(mut text: String, bytes: usize) -> String {
    if text.len() > bytes {
        text.truncate(text.floor_char_boundary(bytes - '…'.len_utf8()));
        text.push('…');
    }
    text
}

/// What keeps a Run from starting, or an object from being used.
#[derive(Clone, Debug, PartialEq)]
pub struct Obstacle {
    pub cause: Cause,
    /// The objects that are missing or broken.
    pub objects: Vec<ObjectRef>,
    /// Stalled if only an edit can remove it, and otherwise Reconciling.
    pub health: Health,
}

impl From<Cause> for Obstacle {
    fn from(cause: Cause) -> Self {
        Self { cause, objects: Vec::new(), health: Health::Reconciling }
    }
}
