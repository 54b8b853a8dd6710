//! Nodes that offer several tools at once.

use std::sync::Arc;

use serde_json::{Map, Value, json};

use super::{Context, Execute, Output, Stop};
use crate::api::Fault;
use crate::api::nodes::Invocation;
pub use crate::clients::models::Tool;
use crate::graph::did_you_mean;

/// Implemented, in place of [`Execute`], by the configuration of a node that has several operations.
///
/// Each call by an agent is one execution of the node, with `{operation, arguments}` as its input. So its `timeout`,
/// `retry` and `requireApproval` hold for each.
pub trait Toolset: Sync {
    /// The node's `operation` and `arguments`.
    fn invocation(&self) -> &Invocation;

    /// The operations that this configuration allows. `cx` may have an agent's host, so the keys of any effects begin
    /// with `key`, and nothing is reported.
    fn operations(&self, cx: &Context<'_>, key: &str) -> impl Future<Output = Result<Vec<Tool>, Stop>> + Send;

    /// Runs one of those. `arguments` is an object that fits its parameters.
    fn perform(
        &self,
        cx: &Context<'_>,
        operation: &str,
        arguments: Value,
    ) -> impl Future<Output = Result<Output, Stop>> + Send;
}

/// The input with which a toolset that has no `operation` of its own runs one.
pub(super) fn invoking(operation: &str, arguments: &Value) -> Arc<Value> {
    Arc::new(json!({"operation": operation, "arguments": arguments}))
}

impl<T: Toolset> Execute for T {
    async fn execute(&self, cx: &Context<'_>) -> Result<Output, Stop> {
        let (name, arguments) = match self.invocation() {
            Invocation { operation: Some(operation), arguments } => {
                let arguments = arguments.as_ref().map(|arguments| cx.json(arguments)).transpose()?;
                (cx.text(operation)?, arguments.map(Arc::unwrap_or_clone).unwrap_or_default())
            }
            _ => {
                let lacking = || Fault::failed("it needs an `operation`, or `{operation, arguments}` as its input");
                (cx.input()["operation"].as_str().ok_or_else(lacking)?.to_owned(), cx.input()["arguments"].clone())
            }
        };
        let operations = self.operations(cx, "operations").await?;
        let Some(operation) = operations.iter().find(|operation| operation.name == name) else {
            let hint = did_you_mean(&name, operations.iter().map(|operation| &operation.name));
            return Err(Fault::failed(format!("it offers no operation `{name:.100}`{hint}")).into());
        };
        let arguments = if arguments.is_null() { Map::new().into() } else { arguments };
        let fits = cx.schema(&operation.parameters.clone().into())?.check(&arguments);
        fits.map_err(|miss| Fault::failed(format!("the arguments do not fit `{name}`: {miss}")))?;
        self.perform(cx, &name, arguments).await
    }

    async fn tools(&self, cx: &Context<'_>, key: &str) -> Result<Option<Vec<Tool>>, Stop> {
        if self.invocation().operation.is_some() { Ok(None) } else { self.operations(cx, key).await.map(Some) }
    }
}
