//! The command line.

mod draw;
mod exit;
mod generate;
mod input;
mod lint;
mod local;
mod manifest;
mod next;
mod progress;
mod report;
mod runs;
mod terminal;
mod text;
mod upload;
mod view;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use tracing_subscriber::EnvFilter;

use crate::{controller, executor};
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
    /// Run a flow in this process, with no cluster
    Run(local::RunHere),
    /// Create a Run in the cluster
    Submit(runs::submit::Submit),
    /// Show a Run, or list Runs
    Get(runs::commands::Get),
    /// Print a Run's whole output
    Output(runs::commands::Output),
    /// Print what has happened in a Run
    Logs(runs::commands::Logs),
    /// Approve what a Run asks
    Approve(runs::decide::Decide),
    /// Reject what a Run asks
    Reject(runs::decide::Decide),
    /// Stop a Run
    Cancel(runs::commands::Cancel),
    /// Continue a Run that has ended as a new one, keeping its finished work
    Retry(runs::retry::Retry),
    /// Check manifests
    Lint(lint::Lint),
    /// Print the coming slots of schedules
    Next(next::Next),
    /// Draw a flow, as Mermaid or SVG
    Graph(draw::Graph),
    /// Print the JSON Schema of Weir's manifests, for editors
    Schema,
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// Run the operator
    Controller(Box<controller::Args>),
    /// Run an executor; the controller starts these in pods
    Executor(executor::pod::Args),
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
    start(cli.command).unwrap_or_else(Exit::after).into()
}

fn start(command: Command) -> anyhow::Result<Exit> {
    log(matches!(command, Command::Controller(_) | Command::Executor(_)).then_some("info"));
    rustls::crypto::aws_lc_rs::default_provider().install_default().ok();
    let runtime = tokio::runtime::Runtime::new()?;
    let exit = runtime.block_on(dispatch(command));
    // A task that is still blocked, on a name lookup for example, must not hold the exit up.
    runtime.shutdown_background();
    exit
}

/// Logs JSON lines to standard error, filtered by `WEIR_LOG` or else by `default`. With neither, logs nothing.
fn log(default: Option<&str>) {
    if let Some(filter) = std::env::var("WEIR_LOG").ok().as_deref().filter(|filter| !filter.is_empty()).or(default) {
        let json = tracing_subscriber::fmt().json().flatten_event(true).with_span_list(false);
        json.with_env_filter(EnvFilter::new(filter)).with_writer(std::io::stderr).init();
    }
}

async fn dispatch(command: Command) -> anyhow::Result<Exit> {
    match command {
        Command::Run(command) => return command.run().await,
        Command::Submit(command) => return command.run().await,
        Command::Get(command) => return command.run().await,
        Command::Output(command) => return command.run().await,
        Command::Logs(command) => return command.run().await,
        Command::Approve(command) => return command.run(crate::api::Verdict::Approved).await,
        Command::Reject(command) => return command.run(crate::api::Verdict::Rejected).await,
        Command::Cancel(command) => return command.run().await,
        Command::Retry(command) => return command.run().await,
        Command::Lint(command) => return command.run().await,
        Command::Next(command) => return command.run().await,
        Command::Graph(command) => return command.run().await,
        Command::Schema => drop(terminal::print(&generate::editor_schema())?),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "weir", &mut script);
            terminal::print(&String::from_utf8_lossy(&script))?;
        }
        Command::Controller(args) => controller::run(*args).await?,
        Command::Executor(args) => executor::pod::run(args).await?,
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
