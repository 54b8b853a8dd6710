//! How long a store tries, and how it waits between tries.

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use super::Error;

/// How long an outage may last before a store gives up: enough for a restart or a failover.
pub(super) const PATIENCE: Duration = Duration::from_secs(120);

/// How long one request may take. A peer that vanishes sends no error, so only a clock can tell.
pub(super) const REQUEST_TIMEOUT: Duration = Duration::from_secs(20);

/// Why one try failed.
#[derive(Debug)]
pub(super) enum Failure {
    /// Another try may succeed.
    Passing(String),
    /// No other will.
    Lasting(Error),
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Passing(cause) => Self::Unavailable(cause),
            Failure::Lasting(error) => error,
        }
    }
}

/// Pauses that grow from nothing, since a stale connection is mended at once, to two seconds.
#[derive(Default)]
pub(super) struct Backoff(Duration);

impl Backoff {
    pub(super) async fn pause(&mut self, cause: &str) {
        tracing::debug!(cause, "trying the store again");
        sleep(self.0.mul_f32(0.5 + fastrand::f32() / 2.0)).await;
        self.0 = (self.0 * 2).clamp(Duration::from_millis(20), Duration::from_secs(2));
    }
}

/// Repeats `attempt`, which must be safe to repeat, until it succeeds, fails for good or outlasts [`PATIENCE`].
pub(super) async fn patiently<T, F>(mut attempt: impl FnMut() -> F) -> Result<T, Error>
where
    F: Future<Output = Result<T, Failure>>,
{
    let (began, mut backoff) = (Instant::now(), Backoff::default());
    loop {
        match attempt().await {
            Err(Failure::Passing(cause)) if began.elapsed() < PATIENCE => backoff.pause(&cause).await,
            result => return Ok(result?),
        }
    }
}

/// Gives a request to `peer` at most `limit`.
pub(super) async fn within<T>(limit: Duration, peer: &str, request: impl Future<Output = T>) -> Result<T, Failure> {
    let silent = |_| Failure::Passing(format!("{peer} did not answer within {}s", limit.as_secs()));
    timeout(limit, request).await.map_err(silent)
}

#[cfg(test)]
mod tests {
    use std::future::{pending, ready};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_silent_peer_is_tried_for_two_minutes_and_then_named() {
        let began = Instant::now();
        let result = patiently(|| within(REQUEST_TIMEOUT, "the peer", pending::<()>())).await;
        assert_eq!(result, Err(Error::Unavailable("the peer did not answer within 20s".into())));
        assert!((PATIENCE..PATIENCE + 2 * REQUEST_TIMEOUT).contains(&began.elapsed()));
    }

    #[tokio::test(start_paused = true)]
    async fn a_lasting_failure_ends_the_tries() {
        let mut results =
            [Err(Failure::Passing("busy".into())), Err(Failure::Lasting(Error::Fenced)), Ok(())].into_iter();
        assert_eq!(patiently(|| ready(results.next().unwrap())).await, Err(Error::Fenced));
    }
}
