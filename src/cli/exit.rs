//! How the process ends.

use super::terminal;

/// The exit codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exit {
    Success = 0,
    Failed = 1,
}

impl Exit {
    pub const HELP: &str = "Exit codes: 0 Succeeded, 1 Failed or Cancelled, 2 refused input, 3 Waiting for a person.";

    /// Reports an error, and gives its code.
    pub fn after(error: anyhow::Error) -> Self {
        terminal::say(&format!("error: {error:#}"));
        Self::Failed
    }
}

impl From<Exit> for std::process::ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}
