//! The command line.

mod exit;
mod generate;
mod terminal;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use exit::Exit;

/// Runs AI agent workflows, on Kubernetes or on this machine.
#[derive(Parser)]
#[command(name = "weir", version, max_term_width = 110, after_help = Exit::HELP)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Print the JSON Schema of Weir's manifests, for editors
    Schema,
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// Write the generated files of Weir's own repository
    #[command(hide = true)]
    Generate {
        /// The repository's root
        #[arg(default_value = ".")]
        root: PathBuf,
    },
}

/// Does what the process's arguments ask.
pub fn main() -> ExitCode {
    let matches = Cli::command().bin_name(terminal::program()).get_matches();
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    dispatch(cli.command).unwrap_or_else(Exit::after).into()
}

fn dispatch(command: Command) -> anyhow::Result<Exit> {
    match command {
        Command::Schema => terminal::print(&generate::editor_schema())?,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "weir", &mut script);
            terminal::print(&String::from_utf8_lossy(&script))?;
        }
        Command::Generate { root } => generate::write(&root)?,
    }
    Ok(Exit::Success)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_arguments_do_not_contradict_each_other() {
        Cli::command().debug_assert();
    }
}
