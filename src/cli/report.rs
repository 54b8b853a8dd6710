//! What a command that ran or followed a Run prints on standard output.

use std::io::IsTerminal;

use clap::{Args, ValueEnum};
use serde::Serialize;
use serde_json::Value;

use super::exit::Exit;
use super::terminal;
use crate::api::{Run, RunPhase};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    Json,
    Yaml,
}

impl Format {
    pub fn print(self, object: &impl Serialize) -> anyhow::Result<()> {
        terminal::print(&match self {
            Self::Json => serde_json::to_string_pretty(object)? + "\n",
            Self::Yaml => serde_saphyr::to_string(object)?,
        })?;
        Ok(())
    }
}

#[derive(Args)]
pub struct Report {
    /// Print the whole Run, in the cluster's shape, in place of its output
    #[arg(short = 'o', long = "output", value_name = "FORMAT")]
    pub format: Option<Format>,
    /// Show no progress
    #[arg(short, long)]
    pub quiet: bool,
}

impl Report {
    /// Prints a Run that is no longer followed, and gives its exit code.
    pub fn conclude(&self, run: &Run) -> anyhow::Result<Exit> {
        match (self.format, run.status.as_ref().and_then(|status| status.output.as_ref())) {
            (Some(format), _) => format.print(run)?,
            (None, Some(output)) if run.phase() == RunPhase::Succeeded => print_value(output)?,
            (None, _) => {}
        }
        Ok(Exit::of(run.phase()))
    }
}

/// Prints text as it is and any other value as JSON, and ends the line.
pub fn print_value(value: &Value) -> anyhow::Result<()> {
    terminal::print(&match value {
        Value::String(text) if text.ends_with('\n') => text.clone(),
        Value::String(text) => format!("{text}\n"),
        _ if std::io::stdout().is_terminal() => format!("{value:#}\n"),
        _ => format!("{value}\n"),
    })?;
    Ok(())
}
