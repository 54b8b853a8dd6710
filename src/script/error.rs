//! Why a script was refused or failed.

use std::borrow::Cow;

use crate::api::{Fault, FaultKind};

/// Messages quote data, and end up in a Run's status.
const MAX_MESSAGE_CHARS: usize = 1000;

/// Why a template or an expression was refused or failed, in one line for its author.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    message: String,
    kind: FaultKind,
}

impl Error {
    pub(super) fn new(message: impl AsRef<str>) -> Self {
        Self {
            message: clip(message.as_ref(), MAX_MESSAGE_CHARS).replace(char::is_control, " "),
            kind: FaultKind::Failed,
        }
    }

    pub(super) fn denied(message: impl AsRef<str>) -> Self {
        Self { kind: FaultKind::Denied, ..Self::new(message) }
    }

    pub(super) fn timeout(message: impl AsRef<str>) -> Self {
        Self { kind: FaultKind::Timeout, ..Self::new(message) }
    }

    /// An error at a byte offset of a script's source.
    pub(super) fn at(message: impl AsRef<str>, source: &str, offset: usize) -> Self {
        let before = &source[..source.floor_char_boundary(offset)];
        let line = before.matches('\n').count() + 1;
        let column = before.chars().rev().take_while(|c| *c != '\n').count() + 1;
        let mut error = Self::new(message);
        error.message += &format!(" (line {line}, column {column})");
        error
    }

    /// Whether a value would have led out of the URL path that it was placed in.
    pub fn is_denied(&self) -> bool {
        self.kind == FaultKind::Denied
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self { kind: error.kind, message: error.message }
    }
}

/// The first `chars` characters of a text, with an ellipsis if there were more.
pub(super) fn clip(text: &str, chars: usize) -> Cow<'_, str> {
    match text.char_indices().nth(chars) {
        Some((end, _)) => format!("{}…", &text[..end]).into(),
        None => text.into(),
    }
}
