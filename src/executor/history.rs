//! Reading a journal from outside its Run.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;

use super::Plans;
use super::journal::Record;
use super::state::{Detail, State};
use crate::api::{NodePhase, RunStatus, Time};
use crate::store::files::Workspace;

/// Puts the whole outputs and the omitted rows from a Run's journal into its status.
pub fn fill(status: &mut RunStatus, entries: &[Bytes]) -> Result<(), String> {
    let folded = State::fold(entries, &Plans::default(), |_, _| {})?;
    folded.iter().for_each(|(state, _)| complete(status, state));
    Ok(())
}

/// The Flows that a Run's journal pins, unless it never began.
pub fn pinned(entries: &[Bytes]) -> Result<Option<crate::graph::Program>, String> {
    Ok(State::fold(entries, &Plans::default(), |_, _| {})?.map(|(state, _)| state.program))
}

/// The journal may be a moment ahead of the status or behind it, so a row that status has keeps its own facts.
pub(super) fn complete(status: &mut RunStatus, state: &State) {
    let mut whole = RunStatus::default();
    state.describe(&mut whole, state.open.keys().copied(), Detail::Whole);
    whole.enter(status.phase, "", "", None, Time::default());
    let mut shown: HashMap<_, _> = status.nodes.drain(..).map(|node| (node.name.clone(), node)).collect();
    for node in &mut whole.nodes {
        let same = |shown: &crate::api::NodeStatus| (shown.executions, shown.phase) == (node.executions, node.phase);
        if let Some(shown) = shown.remove(&node.name).filter(|shown| !same(shown) || node.phase == NodePhase::Running) {
            *node = shown;
        }
    }
    status.nodes = whole.nodes;
    if std::mem::take(&mut status.omitted) > 0 {
        status.edges = whole.edges;
    }
    if status.output.is_some() && whole.output.is_some() {
        (status.output, status.truncated) = (whole.output, false);
    }
}

/// The files that a journal leaves.
pub fn workspace(entries: &[Bytes]) -> Result<Arc<Workspace>, String> {
    Ok(State::fold(entries, &Plans::default(), |_, _| {})?.map(|(state, _)| state.workspace).unwrap_or_default())
}

/// One thing that happened in a Run.
#[derive(Clone, Debug, PartialEq)]
pub struct Line {
    /// When.
    pub at: Time,
    /// The path of the execution, or nothing for the Run itself.
    pub path: String,
    /// What.
    pub text: String,
}

/// A journal, for people.
pub fn history(entries: &[Bytes]) -> Result<Vec<Line>, String> {
    let mut lines = vec![];
    // An execution has a path only once its start has been applied, so that line waits for the next record.
    let mut started = None;
    let path = |state: Option<&State>, id| {
        state.and_then(|state| state.open.get(&id)).map(|open| open.path.clone()).unwrap_or_default()
    };
    let folded = State::fold(entries, &Plans::default(), |state, record| {
        lines.extend(started.take().map(|(id, at)| Line { at, path: path(state, id), text: "started".into() }));
        let (id, at, text) = match record {
            Record::Keep { .. }
            | Record::Note { .. }
            | Record::Assume { .. }
            | Record::Enter { .. }
            | Record::Clear { .. } => return,
            Record::Start { id, at, .. } => return started = Some((*id, *at)),
            Record::Begin(begin) => (&0, &begin.at, "began".into()),
            Record::Child { id, at, run } => (id, at, format!("created Run `{run}`")),
            Record::Ask { id, at, asked } => {
                (id, at, format!("-> Approval `{}`", asked.approval.as_deref().unwrap_or_default()))
            }
            Record::Intent { id, at, request, .. } => (id, at, format!("-> {request}")),
            Record::Reply { id, at, reply, .. } => (id, at, format!("<- {}", reply.summary)),
            Record::Miss { id, at, miss, .. } => match miss.retry_at {
                Some(again) => (id, at, format!("<- {}; trying again at {again}", miss.fault)),
                None => (id, at, format!("<- {}", miss.fault)),
            },
            Record::Edit { id: None, .. } => return,
            Record::Edit { id: Some(id), at, edit, .. } => (id, at, edit.to_string()),
            Record::Log { id, at, text } => (id, at, format!("printed: {text}")),
            Record::Timer { id, at, until, .. } => (id, at, format!("waiting until {until}")),
            Record::Retry { id, at, fault, until } => (id, at, format!("{fault}; beginning again at {until}")),
            Record::End { id, at, ending } => {
                let notes = ending.error.iter().chain(&ending.warnings).map(|note| format!(": {note}"));
                (id, at, std::iter::once(format!("ended in `{}`", ending.outcome.name())).chain(notes).collect())
            }
            Record::Finish(finish) => {
                (&0, &finish.at, format!("{:?}: {}", finish.phase, finish.message).trim_end_matches(": ").into())
            }
        };
        lines.push(Line { at: *at, path: path(state, *id), text });
    })?;
    lines.extend(started.map(|(id, at)| Line {
        at,
        path: path(folded.as_ref().map(|(state, _)| state), id),
        text: "started".into(),
    }));
    Ok(lines)
}
