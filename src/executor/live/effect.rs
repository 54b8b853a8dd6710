//! Calls to outside services: never repeated once finished, and never twice unless that is safe.

use std::time::Duration;

use super::host::NodeHost;
use crate::api::{Fault, FaultKind, Time};
use crate::clients::{Again, CallError, Reply};
use crate::executor::journal::{Kept, Miss, Record, Urgency};
use crate::executor::size::{self, clip};
use crate::executor::state::Tried;
use crate::nodes::{Effect, EffectError, Stop, Try};

/// A service that asks to be left alone for longer than this is taken to have refused.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(3_600);

impl NodeHost<'_> {
    /// Each pass of the loop acts on what the journal says, so a resumed effect takes the same way as a new one.
    pub async fn perform(
        &self,
        Effect { key, request, repeatable }: Effect<'_>,
        once: Try<'_>,
        metered: bool,
    ) -> Result<Reply, EffectError> {
        let (session, id) = (self.place.session, self.id);
        let repeatable = self.idempotent().unwrap_or(repeatable);
        loop {
            let (tried, failures) = self.with(|execution| execution.done.effects.get(key).cloned()).unzip();
            match tried {
                Some(Tried::Replied(reply)) => return Ok(reply),
                Some(Tried::Missed(Miss { retry_at: Some(at), .. })) => self.pause(at).await?,
                Some(Tried::Missed(Miss { fault, details, .. })) => {
                    return Err(EffectError { stop: fault.into(), details });
                }
                Some(Tried::Begun { repeatable: false }) => {
                    let message = format!(
                        "{request} began, but its executor was lost before the result was recorded; it was not sent again"
                    );
                    self.settle(key, Err(Fault::new(FaultKind::Interrupted, message).into()), false, 0);
                    continue;
                }
                Some(Tried::Begun { repeatable: true }) => {}
                None => {
                    if let Some(Kept::Reply(reply)) = self.kept(key) {
                        self.settle(key, Ok(Reply { usage: None, ..reply }), repeatable, 0);
                        continue;
                    }
                }
            }
            if self.place.halt.is_cancelled() {
                return Err(Stop::Cancelled.into());
            }
            if metered {
                session.state.lock().afford(id).map_err(Stop::from)?;
            }
            if session.drain.is_cancelled() {
                // The Run is about to be released, and its next executor goes on from here.
                std::future::pending::<()>().await;
            }
            let _in_flight = session.activity.in_flight();
            session.record(Record::Intent {
                id,
                at: Time::now(),
                key: key.into(),
                request: clip(request, 256),
                repeatable,
            });
            session.journal.sync().await;
            let result = once().await.and_then(|reply| {
                [&*reply.value, &reply.details].into_iter().try_for_each(|value| size::check(value, "the reply"))?;
                Ok(reply)
            });
            if let (Some(metrics), Ok(Reply { usage: Some(usage), .. })) = (session.metrics, &result) {
                metrics.used(&session.run.spec, usage);
            }
            self.settle(key, result, repeatable, failures.unwrap_or(0));
        }
    }

    /// Records the result of a try that followed `failures` failed ones.
    pub fn settle(&self, key: &str, result: Result<Reply, CallError>, repeatable: bool, failures: u32) {
        let (id, at, key) = (self.id, Time::now(), key.into());
        self.place.session.record(match result {
            Ok(reply) => Record::Reply { id, at, key, reply },
            Err(CallError { fault, again, retry_after, details }) => {
                let retry = self.place.plan.config(self.node).retry.unwrap_or_default();
                // Jitter keeps the Runs that failed together from trying again together.
                let pause =
                    retry.pause(failures + 1).mul_f64(1.0 + fastrand::f64() / 4.0).max(retry_after.unwrap_or_default());
                let safe = again == Again::Always || (again == Again::IfRepeatable && repeatable);
                let spent = failures + self.with(|execution| execution.attempt) >= retry.attempts;
                let retry_at = (safe && !spent && retry_after.is_none_or(|after| after <= LONGEST_RETRY_AFTER))
                    .then(|| at + pause);
                Record::Miss { id, at, key, miss: Miss { fault, details, harmless: again == Again::Always, retry_at } }
            }
        });
        self.place.session.journal.hurry(Urgency::Soon);
    }
}
