//! What an agent says of its work, in either version of the protocol.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::api::Fault;
use crate::clients::content::{Content, items};
use crate::clients::{Mask, Reply};

/// Where a task stands. It is a reply's details, so its shape is part of the journal's format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Task {
    /// Empty if the agent answered without making a task.
    pub id: String,
    /// The conversation that it is part of.
    pub context_id: String,
    /// How far it is.
    pub state: State,
}

/// The states of a task, as far as a caller has to tell them apart.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum State {
    /// It is yet to end.
    #[default]
    Working,
    /// The reply's value is the answer.
    Completed,
    /// It has ended with no answer, or needs something before it goes on. This says which.
    Stopped(String),
}

impl Task {
    /// The task that a reply of an [`super::Agent`] is about.
    pub fn of(reply: &Reply) -> Self {
        Self::deserialize(&reply.details).unwrap_or_default()
    }
}

/// The reply for a task, or for a message that came in place of one. `result` is already masked as data.
pub(super) fn reply(result: &Value, mask: &Mask) -> Result<Reply, Fault> {
    let found = result.get("task").or(result.get("message")).unwrap_or(result);
    let text = |key: &str| found[key].as_str().unwrap_or_default().to_owned();
    let (id, name, content) = if found["parts"].is_array() {
        (text("taskId"), "completed".into(), content_of([found]))
    } else if found["id"].is_string() {
        let name = found["status"]["state"].as_str().unwrap_or("unknown");
        let name = name.trim_start_matches("TASK_STATE_").to_lowercase().replace('_', "-");
        let content = if name == "completed" { answer(found) } else { content_of([&found["status"]["message"]]) };
        (text("id"), name, content)
    } else {
        return Err(Fault::failed(format!(
            "this is neither a task nor a message: {}",
            mask.excerpt(&result.to_string())
        )));
    };
    let stopped = |what: &str| match mask.excerpt(&content.text()) {
        words if words.is_empty() => State::Stopped(what.into()),
        words => State::Stopped(format!("{what}: {words}")),
    };
    let state = match &*name {
        "completed" => State::Completed,
        "failed" => stopped("failed"),
        "rejected" => stopped("was rejected"),
        "canceled" | "cancelled" => stopped("was cancelled"),
        "input-required" => stopped("needs more input"),
        "auth-required" => stopped("needs more authentication"),
        _ => State::Working,
    };
    let value = if state == State::Completed { content.into_value() } else { Value::Null };
    let details = serde_json::to_value(Task { id, context_id: text("contextId"), state }).map_err(Fault::failed)?;
    Ok(Reply { value: value.into(), details, summary: mask.excerpt(&name), ..Reply::default() })
}

/// A task's artifacts. Agents that make none answer in their last status, or in their last message.
fn answer(task: &Value) -> Content {
    let from_agent = |message: &&Value| message["role"] == "ROLE_AGENT" || message["role"] == "agent";
    let candidates = [
        content_of(items(&task["artifacts"])),
        content_of([&task["status"]["message"]]),
        content_of(items(&task["history"]).iter().rfind(from_agent)),
    ];
    candidates.into_iter().find(|content| !content.is_empty()).unwrap_or_default()
}

/// The parts of artifacts or messages.
fn content_of<'a>(holders: impl IntoIterator<Item = &'a Value>) -> Content {
    let mut content = Content::default();
    for holder in holders {
        // An artifact that was streamed has a part for each piece of its text, so nothing may come between them.
        let mut text = String::new();
        for part in items(&holder["parts"]) {
            match (part["text"].as_str(), part.get("data"), part.get("file")) {
                (Some(piece), ..) => text.push_str(piece),
                (_, Some(data), _) => content.data.push(data.clone()),
                (.., Some(file)) => content.file(&file["mimeType"], &file["bytes"], &file["name"], &file["uri"]),
                _ => content.file(&part["mediaType"], &part["raw"], &part["filename"], &part["url"]),
            }
        }
        content.texts.extend(Some(text).filter(|text| !text.is_empty()));
    }
    content
}
