//! What each node type does: an async function over a [`Host`].

mod context;
mod control;
mod data;
mod host;
mod models;
mod tools;

use futures::future::BoxFuture;

pub use context::Context;
pub use control::Ruling;
pub use host::{Asked, Change, Effect, EffectError, Ending, Host, Output, Report, Services, Stop, Try};
pub use tools::mcp;

use crate::api::Fault;

/// Implemented by each node type's configuration.
///
/// After a crash, a node that had not ended is executed again from its beginning, with the same scope. It must then
/// ask its host for the same things under the same keys, and is given what they gave before. So anything that it
/// could not repeat or reproduce, reading a clock included, is an effect.
pub trait Execute {
    /// Does the node's work.
    fn execute(&self, cx: &Context<'_>) -> impl Future<Output = Result<Output, Stop>> + Send;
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
    };
}
crate::api::nodes::with_node_types!(dispatch);
