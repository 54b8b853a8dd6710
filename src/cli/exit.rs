//! How the process ends.

use std::fmt::Display;

use super::terminal::{self, RED};
use crate::api::RunPhase;

/// The exit codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Success = 0,
    Failed = 1,
    Refused = 2,
    Waiting = 3,
    Interrupted = 130,
}

impl Exit {
    pub const HELP: &str = "Exit codes: 0 Succeeded, 1 Failed or Cancelled, 2 refused input, 3 Waiting for a person.";

    /// The code for a Run that this process has stopped following.
    pub fn of(phase: RunPhase) -> Self {
        match phase {
            RunPhase::Succeeded => Self::Success,
            RunPhase::Failed | RunPhase::Cancelled => Self::Failed,
            RunPhase::Waiting => Self::Waiting,
            RunPhase::Pending | RunPhase::Running => Self::Interrupted,
        }
    }

    /// Reports an error, and gives its code.
    pub fn after(error: anyhow::Error) -> Self {
        let label = terminal::paint(RED.bold(), "error:");
        terminal::say(&format!("{label} {}", terminal::plain(&format!("{error:#}"))));
        if error.is::<Refusal>() { Self::Refused } else { Self::Failed }
    }
}

impl From<Exit> for std::process::ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Refusal(String);

/// An error in what the user gave, which ends the process with [`Exit::Refused`].
pub fn refusal(cause: impl Display) -> anyhow::Error {
    Refusal(format!("{cause:#}")).into()
}
