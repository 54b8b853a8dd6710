//! Nodes that call outside services.

use super::{Context, Execute, Output, Stop};
use crate::api::{Fault, nodes};

impl Execute for nodes::Http {
    async fn execute(&self, _: &Context<'_>) -> Result<Output, Stop> {
        Err(Fault::failed("this build has no HTTP client").into())
    }
}
