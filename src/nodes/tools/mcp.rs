//! The `mcp` node, and the two effects that it shares with an agent's MCP tools.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::api::nodes::Mcp;
use crate::api::{Duration, Fault};
pub use crate::clients::mcp::Tool as McpTool;
use crate::clients::mcp::{Listing, Server};
use crate::clients::{CallError, Reply};
use crate::graph::{Schema, did_you_mean};
use crate::nodes::{Context, Effect, Execute, Output, Report, Stop};

/// How many of a server's tools an error names.
const NAMES_SHOWN: usize = 20;

/// The tools that a Connection offers and allows. It is one effect, under `key`.
pub async fn list(cx: &Context<'_>, key: &str, connection: &str) -> Result<Vec<McpTool>, Stop> {
    Toolbox { cx, connection, timeout: None }.list(key, None).await
}

/// Calls a tool, if the arguments fit its schema. It is one effect, under `key`.
///
/// The result is text, or the structured result, or `{text, data, images, files}` if it has images or files.
pub async fn call(
    cx: &Context<'_>,
    key: &str,
    connection: &str,
    tool: &McpTool,
    arguments: Arc<Value>,
) -> Result<Arc<Value>, Stop> {
    Ok(Toolbox { cx, connection, timeout: None }.call(key, tool, arguments).await?.value)
}

impl Execute for Mcp {
    async fn execute(&self, cx: &Context<'_>) -> Result<Output, Stop> {
        let toolbox = Toolbox { cx, connection: &self.connection, timeout: cx.config().timeout };
        let (name, arguments) = (cx.text(&self.tool)?, cx.json_or_input(self.arguments.as_ref())?);
        let tools = toolbox.list("tool", Some(&name)).await?;
        let tool = tools.iter().find(|tool| tool.name == name).ok_or_else(|| self.unknown(&name, &tools))?;
        // A tool that takes nothing can follow any node.
        let takes_nothing = tool.input_schema["properties"].as_object().is_none_or(|properties| properties.is_empty());
        let is_unused = self.arguments.is_none() && takes_nothing && object(arguments.clone()).is_none();
        let Reply { value, details, .. } =
            toolbox.call("call", tool, if is_unused { Arc::default() } else { arguments }).await?;
        let text = details.get("text").or(value.get("text")).map_or_else(|| value.clone(), |text| text.clone().into());
        cx.host.report(Report::Extra("text", text));
        Ok(Output::success(value))
    }
}

impl Mcp {
    fn unknown(&self, name: &str, tools: &[McpTool]) -> Fault {
        let mut hint = did_you_mean(name, tools.iter().map(|tool| &tool.name));
        if hint.is_empty() && !tools.is_empty() {
            let names: Vec<_> = tools.iter().take(NAMES_SHOWN).map(|tool| format!("`{}`", tool.name)).collect();
            hint = format!("; it has {}{}", names.join(", "), if tools.len() > NAMES_SHOWN { " and more" } else { "" });
        }
        Fault::failed(format!("Connection `{}` has no tool `{name}`{hint}", self.connection))
    }
}

/// The tools of one Connection, for one execution of a node.
struct Toolbox<'a> {
    cx: &'a Context<'a>,
    connection: &'a str,
    timeout: Option<Duration>,
}

impl Toolbox<'_> {
    /// Only a try opens the server, so that what is already journaled does not depend on the Connection.
    async fn server(&self) -> Result<Server, Fault> {
        Server::named(&self.cx.services.clients, &*self.cx.services.catalog, self.connection, self.timeout).await
    }

    async fn list(&self, key: &str, wanted: Option<&str>) -> Result<Vec<McpTool>, Stop> {
        let request = format!("tools/list at {}", self.connection);
        let once = || async {
            let server = self.server().await?;
            wanted.map_or(Ok(()), |tool| server.permit(tool))?;
            let listing = server.tools(wanted).await?;
            let summary = format!("{} found", listing.tools.len());
            Ok::<_, CallError>(Reply { value: json!(listing).into(), summary, ..Reply::default() })
        };
        let reply = self.cx.effect(Effect { key, request: &request, repeatable: true }, once).await?;
        let listing = Listing::deserialize(&*reply.value).map_err(Fault::failed)?;
        listing
            .warnings
            .iter()
            .for_each(|warning| self.cx.warn(format!("Connection `{}`: {warning}", self.connection)));
        Ok(listing.tools)
    }

    async fn call(&self, key: &str, tool: &McpTool, arguments: Arc<Value>) -> Result<Reply, Stop> {
        let wrong = |why: &str| Fault::failed(format!("the arguments of the tool `{}` {why}", tool.name));
        let arguments = object(arguments).ok_or_else(|| wrong("must be a JSON object"))?;
        match Schema::compile(&tool.input_schema) {
            Ok(schema) => schema.check(&arguments).map_err(|why| wrong(&format!("do not fit its schema: {why}")))?,
            Err(why) => {
                self.cx.warn(format!("only the server checks the arguments of `{}`: its schema is {why}", tool.name))
            }
        }
        let request = format!("tools/call {} at {}", tool.name, self.connection);
        let once = || async { self.server().await?.call(tool, &arguments).await };
        Ok(self.cx.effect(Effect { key, request: &request, repeatable: tool.repeatable }, once).await?)
    }
}

/// The object that a value is, or holds as JSON text. Null and blank text are an empty one.
fn object(value: Arc<Value>) -> Option<Arc<Value>> {
    match &*value {
        Value::Object(_) => Some(value),
        Value::String(text) if !text.trim().is_empty() => {
            serde_json::from_str(text).ok().filter(Value::is_object).map(Arc::new)
        }
        Value::String(_) | Value::Null => Some(json!({}).into()),
        _ => None,
    }
}
