//! Waiting for something to become true.

use std::fmt::Display;
use std::time::Duration;

use tokio::time::{Instant, sleep};

/// How long anything may take before a test gives up on it. Generous, because it only bounds a failure.
pub const PATIENCE: Duration = Duration::from_secs(90);

const INTERVAL: Duration = Duration::from_millis(50);

/// Repeats `probe` until it gives `Ok`. Its `Err` says what it saw instead; the last one is in the panic.
pub async fn eventually<T, E: Display>(what: &str, mut probe: impl AsyncFnMut() -> Result<T, E>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        match probe().await {
            Ok(value) => return value,
            Err(seen) => assert!(Instant::now() < deadline, "waited {PATIENCE:?} for {what}; last saw: {seen:#}"),
        }
        sleep(INTERVAL).await;
    }
}
