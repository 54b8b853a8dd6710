//! Checks on what text says, for the `guardrails` node and an agent's slots.

mod detectors;
mod scan;
mod stream;
#[cfg(test)]
mod tests;
mod verdict;

use std::sync::Arc;

use serde_json::Value;

pub use stream::Masker;
pub(super) use verdict::quoted;

use self::scan::{Findings, Scanner};
use super::{Context, Execute, Output, Stop};
use crate::api::nodes::{Guardrails, PASS};
use crate::api::{Fault, FaultKind};
use crate::script::text;

impl Execute for Guardrails {
    async fn execute(&self, cx: &Context<'_>) -> Result<Output, Stop> {
        Ok(Output::new(PASS, check(cx, "verdict", self, cx.input().clone()).await?))
    }
}

/// The value as it may go on, which is masked if the action says so, or else the fault `blocked`. If a model is asked,
/// that is the effect `key`, and it never sees what the other checks found.
pub async fn check(cx: &Context<'_>, key: &str, config: &Guardrails, value: Arc<Value>) -> Result<Arc<Value>, Stop> {
    let value = if config.scans() { scan(cx, config, value).await? } else { value };
    if config.asks_model() {
        verdict::obtain(cx, key, config, &text(&value)).await?;
    }
    Ok(value)
}

async fn scan(cx: &Context<'_>, config: &Guardrails, value: Arc<Value>) -> Result<Arc<Value>, Fault> {
    let (scanner, given) = (Scanner::new(config, &cx.plan.scripts)?, value.clone());
    // A value can be 64 MiB, and other Runs share this thread.
    let scanned = tokio::task::spawn_blocking(move || {
        let mut findings = Findings::default();
        scanner.value(&given, &mut findings).map(|masked| (masked, findings))
    });
    let (masked, findings) = scanned.await.map_err(Fault::failed)??;
    if findings.is_empty() {
        Ok(value)
    } else if config.masks() {
        cx.warn(format!("masked {findings}"));
        Ok(masked.into())
    } else {
        Err(Fault::new(FaultKind::Blocked, format!("the text holds {findings}")))
    }
}
