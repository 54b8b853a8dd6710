//! Nodes that make and reshape values.

pub(super) mod aside;
mod cast;
mod combine;
mod compute;
mod convert;
mod csv;
mod document;
mod embedded;
mod extract;
mod root;
mod state;

pub(super) use cast::{list, number};
pub(super) use document::{about, decode, read_text};
pub(super) use root::Found;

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
