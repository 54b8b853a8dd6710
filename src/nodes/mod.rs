//! What each node type does: an async function over a [`Host`].

mod context;
mod control;
mod data;
pub mod guardrails;
mod host;
mod models;
mod review;
mod tools;
mod toolset;

use futures::future::BoxFuture;

pub use context::Context;
pub use control::Ruling;
pub use host::{Asked, Change, Effect, EffectError, Ending, Evidence, Host, Output, Report, Services, Stop, Try};
pub use models::ask as ask_model;
pub use tools::mcp;
pub use toolset::{Tool, Toolset};

use crate::api::Fault;

/// Implemented by each node type's configuration.
///
/// After a crash, a node that had not ended is executed again from its beginning, with the same scope. It must then
/// ask its host for the same things under the same keys, and is given what they gave before. So anything that it
/// could not repeat or reproduce, reading a clock included, is an effect.
pub trait Execute {
    /// Does the node's work.
    fn execute(&self, cx: &Context<'_>) -> impl Future<Output = Result<Output, Stop>> + Send;

    /// The tools that the node offers an agent, unless it is itself one tool. See [`Toolset`].
    fn tools(&self, _cx: &Context<'_>, _key: &str) -> impl Future<Output = Result<Option<Vec<Tool>>, Stop>> + Send {
        async { Ok(None) }
    }
}

macro_rules! dispatch {
    ($($key:literal $field:ident: $config:ident,)*) => {
        /// Executes the context's node, whatever its type.
        pub fn execute<'a>(cx: &'a Context<'_>) -> BoxFuture<'a, Result<Output, Stop>> {
            let types = &cx.config().types;
            $(if let Some(config) = &types.$field {
                return Box::pin(config.execute(cx));
            })*
            Box::pin(async { Err(Fault::failed("the node has no type").into()) })
        }

        /// [`Execute::tools`] of the context's node, whatever its type.
        pub fn tools_of<'a>(cx: &'a Context<'_>, key: &'a str) -> BoxFuture<'a, Result<Option<Vec<Tool>>, Stop>> {
            let types = &cx.config().types;
            $(if let Some(config) = &types.$field {
                return Box::pin(config.tools(cx, key));
            })*
            Box::pin(async { Ok(None) })
        }
    };
}
crate::api::nodes::with_node_types!(dispatch);
