//! Nodes that call language models.

use super::{Context, Execute, Output, Stop};
use crate::api::{Fault, nodes};

impl Execute for nodes::Llm {
    async fn execute(&self, _: &Context<'_>) -> Result<Output, Stop> {
        Err(Fault::failed("this build has no model client").into())
    }
}

impl Execute for nodes::Classify {
    async fn execute(&self, _: &Context<'_>) -> Result<Output, Stop> {
        Err(Fault::failed("this build has no model client").into())
    }
}
