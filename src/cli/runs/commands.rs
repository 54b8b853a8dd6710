//! `weir get`, `output`, `logs` and `cancel`.

use std::time::Duration;

use anyhow::anyhow;
use clap::Args;
use serde_json::json;

use super::{Location, Runs};
use crate::api::{Run, RunPhase, Time};
use crate::cli::exit::{Exit, refusal};
use crate::cli::manifest::Files;
use crate::cli::report::{Format, print_value};
use crate::cli::terminal::{self, CYAN, DIM, paint, plain};
use crate::cli::{input, local, view};
use crate::executor;
use crate::graph::did_you_mean;

/// How often `logs --follow` looks again.
const POLL: Duration = Duration::from_millis(500);

#[derive(Args)]
pub struct Get {
    /// The Run. Without one, the newest Runs are listed
    #[arg(value_parser = input::run_name)]
    run: Option<String>,
    /// Print the Run in the cluster's shape, with whole outputs
    #[arg(short = 'o', long = "output", value_name = "FORMAT")]
    format: Option<Format>,
    /// How many Runs to list
    #[arg(long, default_value_t = 50, conflicts_with = "run", value_name = "N")]
    limit: u32,
    #[command(flatten)]
    location: Location,
}

impl Get {
    pub async fn run(self) -> anyhow::Result<Exit> {
        let runs = self.location.open().await?;
        let Some(name) = self.run else {
            match (runs.list(self.limit as usize).await?, self.format) {
                (items, Some(format)) => format.print(&json!({"apiVersion": "v1", "kind": "List", "items": items}))?,
                (items, None) if items.is_empty() => terminal::say("There are no Runs."),
                (items, None) => drop(terminal::show(&view::list(&items, Time::now()))?),
            }
            return Ok(Exit::Success);
        };
        let mut run = runs.get(&name).await?;
        if let Some(format) = self.format {
            runs.fill(&mut run).await?;
            format.print(&run)?;
        } else {
            runs.fill_rows(&mut run).await?;
            terminal::show(&view::tree(&run))?;
        }
        Ok(Exit::Success)
    }
}

#[derive(Args)]
pub struct Output {
    #[arg(value_parser = input::run_name)]
    run: String,
    /// Print this node's last output instead; a sub-flow's nodes are named CALLER/NODE
    #[arg(long)]
    node: Option<String>,
    /// Print this file of the Run's workspace instead
    #[arg(long, value_name = "PATH", conflicts_with = "node", value_parser = crate::store::files::clean_file)]
    file: Option<String>,
    /// List the files of the Run's workspace instead
    #[arg(long, conflicts_with_all = ["node", "file"])]
    files: bool,
    #[command(flatten)]
    location: Location,
}

impl Output {
    pub async fn run(self) -> anyhow::Result<Exit> {
        let runs = self.location.open().await?;
        let mut run = runs.get(&self.run).await?;
        if self.files || self.file.is_some() {
            let workspace = executor::workspace(&runs.journal(&run).await?).map_err(|error| anyhow!(error))?;
            match &self.file {
                Some(path) => terminal::print_bytes(&workspace.read(path).map_err(refusal)?)?,
                None => terminal::print(&workspace.paths().map(|path| format!("{path}\n")).collect::<String>())?,
            };
            return Ok(Exit::Success);
        }
        if !self.is_whole(&run) {
            runs.fill(&mut run).await?;
        }
        let status = run.status.unwrap_or_default();
        let output = match &self.node {
            None if status.phase == RunPhase::Succeeded => status.output.unwrap_or_default(),
            None => {
                terminal::say(&format!("There is no output. {}", view::headline(&self.run, &status)));
                return Ok(if status.phase == RunPhase::Waiting { Exit::Waiting } else { Exit::Failed });
            }
            Some(name) => {
                let unknown = || {
                    let hint = did_you_mean(name, status.nodes.iter().map(|node| &node.name));
                    refusal(format!("the Run has no node `{name}`{hint}"))
                };
                let node = status.nodes.iter().find(|node| node.name == *name).ok_or_else(unknown)?;
                node.output.clone().ok_or_else(|| anyhow!("the node `{name}` has no output: it is {:?}", node.phase))?
            }
        };
        print_value(&output)?;
        Ok(Exit::Success)
    }

    fn is_whole(&self, run: &Run) -> bool {
        run.status.as_ref().is_none_or(|status| match &self.node {
            None => !status.truncated,
            Some(name) => status.nodes.iter().any(|node| node.name == *name && !node.truncated),
        })
    }
}

#[derive(Args)]
pub struct Logs {
    #[arg(value_parser = input::run_name)]
    run: String,
    /// Keep printing until the Run ends
    #[arg(short, long)]
    follow: bool,
    #[command(flatten)]
    location: Location,
}

impl Logs {
    pub async fn run(self) -> anyhow::Result<Exit> {
        let runs = self.location.open().await?;
        let mut run = runs.get(&self.run).await?;
        let mut printed = 0;
        loop {
            let lines = executor::history(&runs.journal(&run).await?).map_err(|error| anyhow!(error))?;
            let line = |line: &executor::Line| {
                let path = if line.path.is_empty() { String::new() } else { paint(CYAN, plain(&line.path)) + " " };
                let text = plain(line.text.trim_end()).replace('\n', "\n    ");
                format!("{} {path}{text}\n", paint(DIM, format!("{:.3}", line.at.0)))
            };
            let is_read = terminal::show(&lines.iter().skip(printed).map(line).collect::<String>())?;
            printed = printed.max(lines.len());
            if !is_read || !self.follow || run.phase().is_final() {
                break;
            }
            run = self.next(&runs, run).await?;
        }
        // A Run that never started has only its status to say why.
        if let Some(status) = run.status.filter(|_| printed == 0) {
            terminal::say(&view::headline(&self.run, &status));
        }
        Ok(Exit::Success)
    }

    /// The Run, once its journal may have grown.
    async fn next(&self, runs: &Runs, last: Run) -> anyhow::Result<Run> {
        loop {
            tokio::time::sleep(POLL).await;
            let run = runs.get(&self.run).await?;
            anyhow::ensure!(run.metadata.uid == last.metadata.uid, "the Run `{}` was deleted", self.run);
            if run.phase() == RunPhase::Running || run.status != last.status {
                return Ok(run);
            }
        }
    }
}

#[derive(Args)]
pub struct Cancel {
    #[arg(value_parser = input::run_name)]
    run: String,
    #[command(flatten)]
    location: Location,
}

impl Cancel {
    pub async fn run(self) -> anyhow::Result<Exit> {
        let runs = self.location.open().await?;
        let run = runs.get(&self.run).await?;
        if run.phase().is_final() {
            terminal::say(&format!("The Run `{}` has already ended: it is {:?}.", self.run, run.phase()));
            return Ok(Exit::Success);
        }
        terminal::say(&match runs {
            Runs::Cluster(cluster) => {
                cluster.cancel(&run).await.map(|()| format!("Cancelling the Run `{}`.", self.run))?
            }
            Runs::Store(sql) => {
                let ended = local::Session::new(Files::default(), sql, Default::default())?.cancel(&self.run).await?;
                view::headline(&self.run, &ended.status.unwrap_or_default())
            }
        });
        Ok(Exit::Success)
    }
}
