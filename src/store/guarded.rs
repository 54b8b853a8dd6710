//! Keeps an appender from going on when it no longer knows where its log ends.

use async_trait::async_trait;
use bytes::Bytes;

use super::{Appender, Error};

struct Guarded<A> {
    appender: A,
    failure: Option<Error>,
}

/// Makes `appender` refuse every append after one that failed, or whose future was dropped. That one may still land,
/// and would then be taken for the next.
pub(super) fn guarded(appender: impl Appender + 'static) -> Box<dyn Appender> {
    Box::new(Guarded { appender, failure: None })
}

#[async_trait]
impl<A: Appender> Appender for Guarded<A> {
    async fn append(&mut self, entry: Bytes) -> Result<(), Error> {
        if let Some(failure) = &self.failure {
            return Err(failure.clone());
        }
        self.failure = Some(Error::Unavailable("an earlier write to the journal was abandoned".into()));
        let result = self.appender.append(entry).await;
        // A full log has written nothing, and may have room for a small entry that says so.
        self.failure = result.clone().err().filter(|error| !matches!(error, Error::Full(_)));
        result
    }
}
