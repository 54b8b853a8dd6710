//! Drawings of a flow.

mod command;
mod layout;
mod mermaid;
mod svg;
#[cfg(test)]
mod tests;

use std::collections::HashMap;

use unicode_width::UnicodeWidthStr;

pub use command::Graph;

use super::{terminal, view};
use crate::api::nodes::Role;
use crate::api::{EdgeResult, EdgeStatus, NodePhase, NodeStatus, RunStatus};
use crate::graph::{Plan, When};

/// What is drawn, in either format. Its text has no control characters, but is not yet escaped.
#[derive(Default)]
pub struct Picture {
    title: String,
    shapes: Vec<Shape>,
    arrows: Vec<Arrow>,
    notes: Vec<Note>,
}

struct Shape {
    name: String,
    /// The lines under the name.
    details: Vec<String>,
    rounded: bool,
    tone: Tone,
}

struct Arrow {
    from: usize,
    to: usize,
    label: String,
    /// For a fault's edge, and for a call.
    dashed: bool,
    tone: Tone,
}

struct Note {
    lines: Vec<String>,
    color: String,
}

/// What became of a node or an edge.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Tone {
    Neutral,
    Succeeded,
    Failed,
    Running,
    Waiting,
    Skipped,
}

impl Tone {
    /// The colours of the fill and of the outline.
    fn colors(self) -> (&'static str, &'static str) {
        match self {
            Self::Neutral => ("#f6f8fa", "#57606a"),
            Self::Succeeded => ("#dafbe1", "#1a7f37"),
            Self::Failed => ("#ffebe9", "#cf222e"),
            Self::Running => ("#ddf4ff", "#0969da"),
            Self::Waiting => ("#fff8c5", "#9a6700"),
            Self::Skipped => ("#ffffff", "#afb8c1"),
        }
    }

    fn ink(self) -> &'static str {
        if self == Self::Skipped { "#8c959f" } else { "#1f2328" }
    }
}

impl Picture {
    /// A flow, coloured by the results of a Run of it if there is one.
    pub fn new(title: &str, plan: &Plan, status: Option<&RunStatus>) -> Self {
        let nodes: HashMap<_, _> = status.iter().flat_map(|s| &s.nodes).map(|node| (&*node.name, node)).collect();
        let edges: HashMap<_, _> = status.iter().flat_map(|s| &s.edges).map(|edge| (&*edge.name, edge)).collect();
        let mut picture = Self { title: label(title), ..Self::default() };
        let mut shape_of = Vec::new();
        for (id, node) in plan.nodes.iter().enumerate() {
            shape_of.push(picture.shapes.len());
            if let Some(note) = &plan.config(id).types.note {
                picture.notes.push(Note::new(&note.text, note.color.as_deref()));
                continue;
            }
            let mut kind = node.kind.to_owned();
            kind.extend(plan.config(id).types.flow.iter().map(|flow| format!(" {}", flow.name)));
            kind.extend((plan.on_failure == Some(id)).then_some(", on failure"));
            let mut shape = Shape::new(&node.name, &kind, nodes.get(&*node.name).copied());
            shape.rounded = matches!(node.role, Role::Start | Role::End);
            picture.shapes.push(shape);
        }
        for (edge, written) in plan.edges.iter().zip(&plan.spec.edges) {
            let ends = (shape_of[edge.from], shape_of[edge.to]);
            let words: Vec<&str> = [&written.outcome, &written.name].into_iter().flatten().map(|w| &**w).collect();
            let mut arrow = Arrow::new(ends, &words.join(" · "), edges.get(&*edge.name).copied());
            arrow.dashed = matches!(edge.when, When::Fault(_));
            picture.arrows.push(arrow);
        }
        for (id, node) in plan.nodes.iter().enumerate() {
            let call =
                |&callee: &usize| Arrow { dashed: true, ..Arrow::new((shape_of[id], shape_of[callee]), "calls", None) };
            picture.arrows.extend(node.callees.iter().map(call));
        }
        picture
    }
}

impl Shape {
    fn new(name: &str, kind: &str, status: Option<&NodeStatus>) -> Self {
        let tone = match status.map(|status| status.phase) {
            None | Some(NodePhase::Pending) => Tone::Neutral,
            Some(NodePhase::Succeeded) => Tone::Succeeded,
            Some(NodePhase::Failed) => Tone::Failed,
            Some(NodePhase::Running) => Tone::Running,
            Some(NodePhase::Waiting) => Tone::Waiting,
            Some(NodePhase::Skipped | NodePhase::Cancelled) => Tone::Skipped,
        };
        let result = status.map(|status| [vec![view::outcome(status)], view::facts(status)].concat().join(" · "));
        let details = [kind].into_iter().chain(result.as_deref()).map(label).collect();
        Self { name: label(name), details, rounded: false, tone }
    }
}

impl Arrow {
    fn new((from, to): (usize, usize), words: &str, status: Option<&EdgeStatus>) -> Self {
        let tone = match status.map(|status| status.result) {
            None | Some(EdgeResult::Pending) => Tone::Neutral,
            Some(EdgeResult::Taken) => Tone::Succeeded,
            Some(EdgeResult::Skipped) => Tone::Skipped,
        };
        let times = status.filter(|status| status.count > 1).map(|status| format!(" ×{}", status.count));
        Self { from, to, label: label(&format!("{words}{}", times.unwrap_or_default())), dashed: false, tone }
    }
}

impl Note {
    const COLUMNS: usize = 36;

    fn new(text: &str, color: Option<&str>) -> Self {
        let mut lines = Vec::new();
        for paragraph in terminal::plain(text).lines() {
            let mut line = String::new();
            for word in paragraph.split_whitespace() {
                if !line.is_empty() && line.width() + word.width() >= Self::COLUMNS {
                    lines.push(std::mem::take(&mut line));
                }
                line += if line.is_empty() { "" } else { " " };
                line += word;
            }
            lines.push(line);
        }
        // Only a name or hex digits, which mean nothing else in either format.
        let simple = |color: &&str| color.strip_prefix('#').unwrap_or(color).chars().all(|c| c.is_ascii_alphanumeric());
        Self { lines, color: color.filter(|color| !color.is_empty()).filter(simple).unwrap_or("#fae17d").into() }
    }
}

fn label(text: &str) -> String {
    terminal::brief(text, 72)
}
