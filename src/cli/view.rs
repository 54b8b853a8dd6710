//! Runs, for people. Everything that a flow or a service wrote is made plain here.

use std::collections::HashMap;
use std::time::Duration;

use anstyle::Style;
use kube::ResourceExt;
use serde_json::Value;
use unicode_width::UnicodeWidthStr;

use super::terminal::{BOLD, CYAN, DIM, GREEN, RED, YELLOW, brief, count, paint, plain};
use crate::api::{EdgeResult, EdgeStatus, Failure, NodePhase, NodeStatus, Run, RunPhase, RunStatus, Time, Usage};

const PREVIEW: usize = 60;

/// Everything about a Run: its nodes, each with the edges that leave it, and its result.
pub fn tree(run: &Run) -> String {
    let status = run.status.clone().unwrap_or_default();
    let mut text = headline(&run.name_any(), &status) + "\n";
    text += &fields(&[
        ("flow", run.spec.flow_ref.as_ref().map(|flow| flow.name.clone())),
        ("retry of", run.spec.retry_of.as_ref().map(|retry| retry.run.clone())),
        ("parent", run.spec.parent.as_ref().map(|parent| parent.name.clone())),
        ("started", status.started_at.map(|time| time.to_string())),
        ("wakes", status.wake_at.map(|time| time.to_string())),
        ("executor", status.executor.clone()),
        ("input", run.spec.input.as_ref().map(|input| preview(input, 100))),
        ("output", status.output.as_ref().map(|output| preview(output, 100))),
    ]);
    let mut edges = HashMap::<_, Vec<_>>::new();
    status.edges.iter().for_each(|edge| edges.entry(&edge.from).or_default().push(edge));
    text += if status.nodes.is_empty() { "" } else { "\n" };
    for (node, row) in status.nodes.iter().zip(node_rows(&status.nodes.iter().collect::<Vec<_>>())) {
        text += &(row + "\n");
        let mut branches: Vec<_> =
            node.warnings.iter().map(|warning| paint(YELLOW, format!("warning: {}", brief(warning, 200)))).collect();
        branches.extend(node.run.iter().map(|child| format!("Run {}", plain(child))));
        branches.extend(edges.get(&node.name).into_iter().flatten().map(|edge| branch(edge)));
        for (index, branch) in branches.iter().enumerate() {
            let corner = if index + 1 == branches.len() { "└─" } else { "├─" };
            text += &format!("{}  {} {branch}\n", indent(&node.name), paint(DIM, corner));
        }
    }
    if status.omitted > 0 {
        text += &format!("… and {} more nodes and edges\n", status.omitted);
    }
    text + &status.failure.as_ref().map(|failed| format!("\n{}", failure(failed))).unwrap_or_default()
}

/// A Run's phase, time and usage, and under that its message.
pub fn headline(name: &str, status: &RunStatus) -> String {
    let style = match status.phase {
        RunPhase::Succeeded => GREEN,
        RunPhase::Failed | RunPhase::Cancelled => RED,
        RunPhase::Running => CYAN,
        RunPhase::Pending | RunPhase::Waiting => YELLOW,
    };
    let mut line = format!("Run {} {}", paint(BOLD, plain(name)), paint(style, format!("{:?}", status.phase)));
    line.extend(status.duration.map(|took| format!(" in {}", span(took.0))));
    line.extend(status.usage.map(|used| format!(" · {}", usage(used))));
    if !status.message.is_empty() {
        let reason = if status.reason.is_empty() { String::new() } else { format!("{}: ", plain(&status.reason)) };
        line += &format!("\n  {}{}", paint(style, reason), plain(&status.message).replace('\n', "\n  "));
    }
    line
}

/// One aligned line for each node.
pub fn node_rows(nodes: &[&NodeStatus]) -> Vec<String> {
    let cells = |node: &&NodeStatus| {
        let (mark, style) = match node.phase {
            NodePhase::Pending => ("·", DIM),
            NodePhase::Running => ("▸", CYAN),
            NodePhase::Waiting => ("…", YELLOW),
            NodePhase::Succeeded => ("✓", GREEN),
            NodePhase::Failed => ("✗", RED),
            NodePhase::Skipped => ("-", DIM),
            NodePhase::Cancelled => ("■", YELLOW),
        };
        let result = match (&node.error, &node.output) {
            (Some(error), _) => (RED, brief(error, 2 * PREVIEW)),
            (None, output) => (DIM, output.as_ref().map(|output| preview(output, PREVIEW)).unwrap_or_default()),
        };
        let name = format!("{}{mark} {}", indent(&node.name), brief(&node.name, 200));
        vec![(style, name), (style, outcome(node)), (Style::new(), facts(node).join(" · ")), result]
    };
    columns(&nodes.iter().map(cells).collect::<Vec<_>>())
}

/// How a node ended, or else its phase.
pub fn outcome(node: &NodeStatus) -> String {
    let ended = node.outcome.as_ref().filter(|_| matches!(node.phase, NodePhase::Succeeded | NodePhase::Failed));
    ended.map_or_else(|| format!("{:?}", node.phase).to_lowercase(), |outcome| brief(outcome, 40))
}

/// A node's figures.
pub fn facts(node: &NodeStatus) -> Vec<String> {
    let facts = [
        node.started_at.zip(node.finished_at).map(|(started, finished)| span(finished.since(started))),
        (node.executions > 1).then(|| format!("×{}", node.executions)),
        (node.attempts > 1).then(|| format!("{} tries", node.attempts)),
        node.progress.map(|items| format!("{}/{} items", items.succeeded, items.total)),
        node.progress.filter(|items| items.failed > 0).map(|items| format!("{} failed", items.failed)),
        node.usage.map(usage),
    ];
    facts.into_iter().flatten().collect()
}

/// A table of Runs.
pub fn list(runs: &[Run], now: Time) -> String {
    let header = ["NAME", "FLOW", "PHASE", "TOOK", "AGE", "MESSAGE"].map(|title| (BOLD, title.to_owned()));
    let row = |run: &Run| {
        let status = run.status.as_ref();
        let cells = [
            run.name_any(),
            run.spec.flow_ref.as_ref().map(|flow| flow.name.clone()).unwrap_or_default(),
            format!("{:?}", run.phase()),
            status.and_then(|status| status.duration).map(|took| span(took.0)).unwrap_or_default(),
            run.creation_timestamp().map(|created| age(now.since(Time(created.0)))).unwrap_or_default(),
            status.map(|status| brief(&status.message, PREVIEW)).unwrap_or_default(),
        ];
        cells.map(|cell| (Style::new(), plain(&cell).into_owned())).to_vec()
    };
    columns(&[header.to_vec()].into_iter().chain(runs.iter().map(row)).collect::<Vec<_>>()).join("\n") + "\n"
}

fn branch(edge: &EdgeStatus) -> String {
    let outcome = edge.outcome.as_ref().map(|outcome| format!("{outcome} ")).unwrap_or_default();
    let mut text = format!("{outcome}→ {}", edge.to);
    text.extend((!edge.name.contains("->")).then(|| format!(" ({})", edge.name)));
    let text = brief(&text, 300);
    match edge.result {
        EdgeResult::Taken if edge.count > 1 => format!("{text}  taken ×{}", edge.count),
        EdgeResult::Taken => format!("{text}  taken"),
        EdgeResult::Skipped => paint(DIM, format!("{text}  skipped")),
        EdgeResult::Pending => paint(DIM, text),
    }
}

fn failure(failure: &Failure) -> String {
    let mut rows = vec![("input", failure.input.as_ref().map(|input| preview(input, 400)))];
    for call in &failure.calls {
        let result = call.result.as_deref().unwrap_or("no answer");
        rows.push(("call", Some(format!("{} {} → {}", call.at, brief(&call.request, 200), brief(result, 400)))));
    }
    format!("{} ended in {}\n{}", paint(BOLD, plain(&failure.path)), paint(RED, plain(&failure.outcome)), fields(&rows))
}

fn fields(fields: &[(&str, Option<String>)]) -> String {
    let row = |(name, value): &(&str, Option<String>)| {
        Some(vec![(DIM, format!("  {name}")), (Style::new(), plain(value.as_ref()?).into_owned())])
    };
    columns(&fields.iter().filter_map(row).collect::<Vec<_>>()).into_iter().map(|line| line + "\n").collect()
}

fn columns(rows: &[Vec<(Style, String)>]) -> Vec<String> {
    let width = |column: usize| rows.iter().map(|row| row[column].1.width()).max().unwrap_or_default();
    let widths: Vec<_> = (0..rows.first().map_or(0, Vec::len)).map(width).collect();
    let line = |row: &Vec<(Style, String)>| {
        let cell = |((style, text), width): (&(Style, String), &usize)| match text.is_empty() {
            true => " ".repeat(width + 2),
            false => paint(*style, text) + &" ".repeat(width - text.width() + 2),
        };
        row.iter().zip(&widths).map(cell).collect::<String>().trim_end().to_owned()
    };
    rows.iter().map(line).collect()
}

fn indent(name: &str) -> String {
    "    ".repeat(name.matches('/').count())
}

fn preview(value: &Value, most: usize) -> String {
    if let Value::String(text) = value {
        return format!("\"{}\"", brief(text, most));
    }
    // Writing stops when the buffer is full, however large the value is.
    let mut buffer = vec![0; 4 * (most + 1)];
    serde_json::to_writer(buffer.as_mut_slice(), value).ok();
    brief(String::from_utf8_lossy(&buffer).trim_end_matches('\0'), most)
}

fn usage(usage: Usage) -> String {
    let cost = usage.cost.map(|cost| format!(" · cost {cost}")).unwrap_or_default();
    count(usage.total_tokens as usize, "token") + &cost
}

fn span(time: Duration) -> String {
    match time.as_secs() {
        0 => format!("{}ms", time.as_millis()),
        1..60 => format!("{:.1}s", time.as_secs_f64()),
        seconds => crate::api::Duration::seconds(seconds).to_string(),
    }
}

fn age(time: Duration) -> String {
    let seconds = time.as_secs();
    let unit = [86_400, 3_600, 60].into_iter().find(|unit| seconds >= *unit).unwrap_or(1);
    crate::api::Duration::seconds(seconds - seconds % unit).to_string()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn run(text: &str) -> Run {
        let at = |millis: u32| format!("2030-01-01T00:00:00.{millis:03}Z");
        serde_json::from_value(json!({
            "metadata": {"name": "ticket"},
            "spec": {"flowRef": {"name": "triage"}, "input": {"title": text}},
            "status": {
                "phase": "Failed", "reason": "NodeFailed", "message": text, "duration": "1500ms",
                "failure": {"path": "file/post", "outcome": "failed", "input": text, "calls": [
                    {"at": at(5), "request": "POST /issues", "result": text},
                ]},
                "nodes": [
                    {"name": "sort", "phase": "Succeeded", "outcome": text, "output": text, "executions": 2,
                     "startedAt": at(0), "finishedAt": at(4), "usage": {"totalTokens": 65}},
                    {"name": "file", "phase": "Failed", "outcome": "failed", "error": text, "warnings": [text]},
                    {"name": "file/post", "phase": "Failed", "outcome": "failed", "attempts": 3},
                    {"name": "answer", "phase": "Skipped"},
                ],
                "edges": [
                    {"name": "is-bug", "from": "sort", "to": "file", "outcome": text, "result": "Taken", "count": 2},
                    {"name": "sort->answer", "from": "sort", "to": "answer", "result": "Skipped"},
                ],
            },
        }))
        .unwrap()
    }

    #[test]
    fn the_tree_shows_nodes_outcomes_edges_and_times() {
        insta::assert_snapshot!(anstream::adapter::strip_str(&tree(&run("bug"))));
    }

    #[test]
    fn what_a_flow_wrote_cannot_steer_the_terminal() {
        let run = run("\x1b]0;title\x07\u{9b}2J");
        let shown = tree(&run) + &list(&[run], Time::now());
        assert!(!shown.contains("\x1b]") && !shown.contains(['\x07', '\u{9b}']), "{shown:?}");
    }
}
