//! Nodes that make and reshape values.

mod cast;
mod state;

pub(super) use cast::{list, number};

use super::{Context, Execute, Output, Stop};
use crate::api::nodes::{Template, Transform};

impl Execute for Template {
    async fn execute(&self, cx: &Context<'_>) -> Result<Output, Stop> {
        Ok(Output::success(cx.render(&self.text)?))
    }
}

impl Execute for Transform {
    async fn execute(&self, cx: &Context<'_>) -> Result<Output, Stop> {
        Ok(Output::success(cx.evaluate(&self.expression).await?))
    }
}
