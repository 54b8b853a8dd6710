//! A Run's progress, on standard error.

use std::collections::HashMap;
use std::io::IsTerminal;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use parking_lot::Mutex;

use super::{terminal, view};
use crate::api::{NodePhase, NodeStatus, RunPhase, RunStatus};

/// The most nodes that a terminal shows at once.
const ROWS: usize = 20;

/// A live table on a terminal, and elsewhere a line for each node that ends.
pub struct Progress {
    name: String,
    quiet: bool,
    bar: ProgressBar,
    told: Mutex<Told>,
}

#[derive(Default)]
struct Told {
    executions: HashMap<String, u64>,
    message: String,
}

/// A bar that ticks by itself. It is hidden unless standard error is a terminal.
pub fn bar(template: &str, length: Option<u64>, quiet: bool) -> ProgressBar {
    if quiet || !std::io::stderr().is_terminal() {
        return ProgressBar::hidden();
    }
    let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_spinner());
    let bar = length.map_or_else(ProgressBar::no_length, ProgressBar::new);
    let bar = bar.with_style(style).with_finish(ProgressFinish::AndClear);
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(100));
    }
    bar
}

impl Progress {
    pub fn new(name: &str, quiet: bool) -> Self {
        let bar = bar("{spinner} {elapsed} {msg}", None, quiet);
        Self { name: name.into(), quiet, bar, told: Mutex::default() }
    }

    pub fn bar(&self) -> &ProgressBar {
        &self.bar
    }

    pub fn update(&self, status: &RunStatus) {
        if !self.bar.is_hidden() {
            let lines = [vec![view::headline(&self.name, status)], table(status)].concat();
            self.bar.set_message(anstream::adapter::strip_str(&lines.join("\n")).to_string());
        } else if !self.quiet {
            let mut told = self.told.lock();
            let ended =
                status.nodes.iter().filter(|node| matches!(node.phase, NodePhase::Succeeded | NodePhase::Failed));
            let news = ended
                .filter(|node| told.executions.insert(node.name.clone(), node.executions) != Some(node.executions));
            let mut lines = view::node_rows(&news.collect::<Vec<_>>());
            if matches!(status.phase, RunPhase::Pending | RunPhase::Waiting) && told.message != status.message {
                told.message.clone_from(&status.message);
                lines.push(view::headline(&self.name, status));
            }
            terminal::say(&lines.join("\n"));
        }
    }

    /// Leaves the last state on the screen. Even when quiet, it says why a Run did not succeed.
    pub fn finish(&self, status: &RunStatus) {
        if !self.bar.is_hidden() {
            self.bar.finish_and_clear();
            terminal::say(&table(status).join("\n"));
        } else if status.phase.is_final() {
            self.update(status);
        }
        if !self.quiet || status.phase != RunPhase::Succeeded {
            terminal::say(&view::headline(&self.name, status));
        }
    }
}

/// The nodes, or if they are many those that matter most, in written order.
fn table(status: &RunStatus) -> Vec<String> {
    let urgency = |node: &NodeStatus| match node.phase {
        NodePhase::Running | NodePhase::Waiting => 0,
        NodePhase::Failed => 1,
        _ => 2,
    };
    let mut nodes: Vec<_> = status.nodes.iter().enumerate().collect();
    nodes.sort_by_key(|(_, node)| (urgency(node), std::cmp::Reverse(node.finished_at)));
    nodes.truncate(ROWS);
    nodes.sort_by_key(|(index, _)| *index);
    let mut rows = view::node_rows(&nodes.into_iter().map(|(_, node)| node).collect::<Vec<_>>());
    rows.extend((status.nodes.len() > ROWS).then(|| format!("  … and {} more nodes", status.nodes.len() - ROWS)));
    rows
}
