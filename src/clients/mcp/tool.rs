//! Tools as a server describes them, and what they answer.

use std::collections::HashSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::headers;
use crate::api::Fault;
use crate::clients::content::{Content, items};
use crate::clients::{Mask, Reply};

/// A tool of an MCP server. It is journaled, so its shape is part of the journal's format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Tool {
    /// Its name on the server.
    pub name: String,
    /// What it does; it may be empty.
    pub description: String,
    /// The JSON Schema of its arguments, as the server gave it.
    pub input_schema: Arc<Value>,
    /// Whether the server says that it only reads, or is idempotent.
    pub repeatable: bool,
}

/// A server's tools. It is journaled too.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Listing {
    /// In the server's order.
    pub tools: Vec<Tool>,
    /// What was wrong with the list.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

impl Listing {
    /// Adds the tools whose names are not yet among `names`. One that is malformed does not spoil the others.
    pub(super) fn add(&mut self, page: &[Value], names: &mut HashSet<String>) {
        const MOST_WARNINGS: usize = 5;
        for tool in page {
            let Some(name) = tool["name"].as_str().filter(|name| names.insert((*name).to_owned())) else { continue };
            let schema = tool.get("inputSchema").filter(|schema| schema.is_object());
            let input_schema = Arc::new(schema.cloned().unwrap_or_else(|| json!({"type": "object"})));
            match headers::mirrored(&input_schema) {
                Ok(_) => self.tools.push(Tool {
                    name: name.into(),
                    description: tool["description"].as_str().or(tool["title"].as_str()).unwrap_or_default().into(),
                    repeatable: ["readOnlyHint", "idempotentHint"].iter().any(|hint| tool["annotations"][hint] == true),
                    input_schema,
                }),
                Err(why) if self.warnings.len() < MOST_WARNINGS => {
                    self.warnings.push(format!("the tool `{name}` is left out: {why}"));
                }
                Err(_) => {}
            }
        }
    }
}

/// The output for a tool's result. If that is structured, the text that came with it is the detail `text`.
pub(super) fn reply(mut result: Value, mask: &Mask) -> Result<Reply, Fault> {
    if !result.is_object() {
        return Err(Fault::failed(format!("this is no tool's result: {}", mask.excerpt(&result.to_string()))));
    }
    let mut content = Content::default();
    for block in items(&result["content"]) {
        let block = block.get("resource").unwrap_or(block);
        match block["text"].as_str() {
            Some(text) => content.texts.push(text.into()),
            None => content.file(
                &block["mimeType"],
                block.get("blob").unwrap_or(&block["data"]),
                &block["name"],
                &block["uri"],
            ),
        }
    }
    content.data.extend(Some(result["structuredContent"].take()).filter(|data| !data.is_null()));
    if result["isError"] == true {
        let words =
            content.data.first().filter(|_| content.texts.is_empty()).map_or_else(|| content.text(), Value::to_string);
        return Err(Fault::failed(if words.is_empty() {
            "it failed, and gave no reason".into()
        } else {
            mask.excerpt(&words)
        }));
    }
    let mut details = Value::Null;
    if !content.data.is_empty() && !content.has_files() {
        // The text of a structured result only repeats it, for clients that cannot read it.
        details["text"] = content.text().into();
        content.texts.clear();
    }
    Ok(Reply { value: content.into_value().into(), details, summary: "ok".into(), ..Reply::default() })
}
