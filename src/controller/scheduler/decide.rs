//! What one Run needs next, given how it and the things around it stand.

use super::pod::Loss;
use super::pool::ALONE;
use super::run::{Edit, RunView};
use super::slots::Standing;
use super::{Cause, Obstacle, Refusal};
use crate::api::{DEFAULT, RunPhase, RunSpec, Time};
use crate::controller::time::Clock;
use crate::executor::{Admission, Signals};

/// How the things around a Run stand.
pub struct Facts<'a> {
    /// Whether it has a parent, and that has ended or is gone.
    pub orphaned: bool,
    /// Whether a retry of it is under way.
    pub retried: bool,
    /// Whether anything that it waits for has ended or is gone.
    pub woken: bool,
    /// How the pod that it is bound to was lost, if it was.
    pub loss: Option<&'a Loss>,
    pub standing: Option<&'a Standing>,
    /// What its admission found, unless that has yet to be done, or done again.
    pub admission: Option<&'a Result<Admission, Refusal>>,
    /// What is wrong with its pool, and whether that keeps every Run out.
    pub obstacle: Option<&'a (Obstacle, bool)>,
    pub deadline: Option<Time>,
    /// Since when something has kept it from starting, a queue aside.
    pub blocked_since: Option<Time>,
}

/// What a Run needs.
#[derive(Debug, PartialEq)]
pub enum Step {
    Nothing,
    Admit,
    Write(Edit),
    /// It cannot run yet. It waits for room in `pool`, if there is one; if `blocked`, its `pendingTimeout` runs.
    Wait {
        pool: Option<String>,
        why: Obstacle,
        blocked: bool,
    },
    /// Sets `spec.cancel` of a child Run, which is Weir's own object.
    Cancel,
    Delete,
}

pub fn decide(run: &RunView, facts: &Facts, clock: &mut Clock) -> Step {
    let status = &run.status;
    let acknowledged = || {
        let behind = status.observed_generation != run.id.generation;
        if behind { Step::Write(Edit::Acknowledge) } else { Step::Nothing }
    };
    match status.phase {
        _ if run.deleting => Step::Nothing,
        RunPhase::Succeeded | RunPhase::Failed | RunPhase::Cancelled => {
            let needed = facts.retried || (run.spec.parent.is_some() && !facts.orphaned);
            let expiry = run.spec.ttl.filter(|_| !needed).map(|ttl| status.finished_at.unwrap_or(run.created) + ttl.0);
            if expiry.is_some_and(|expiry| clock.reached(expiry)) { Step::Delete } else { acknowledged() }
        }
        _ if facts.orphaned && !run.spec.cancel => Step::Cancel,
        RunPhase::Running => running(run, facts),
        _ if let Some(cause) = cancellation(run, facts) => end(RunPhase::Cancelled, cause),
        RunPhase::Waiting => {
            // With nothing to wait for, only its executor can say what became of it.
            let aimless = status.wake_at.is_none() && status.waiting_for.is_empty();
            let alarms = [status.wake_at, facts.deadline].into_iter().flatten();
            let woken = facts.woken || aimless || alarms.min().is_some_and(|alarm| clock.reached(alarm));
            if woken { queue(status.pool.as_deref(), facts) } else { acknowledged() }
        }
        RunPhase::Pending => pending(run, facts, clock),
    }
}

fn end(phase: RunPhase, cause: Cause) -> Step {
    Step::Write(Edit::End { phase, cause })
}

fn replacement(newer: &str) -> String {
    format!("replaced by Run `{newer}`, under the Flow's `concurrency`")
}

fn cancellation(run: &RunView, facts: &Facts) -> Option<Cause> {
    match (facts.standing, &run.status.cancel_requested) {
        _ if run.spec.cancel && facts.orphaned => Some(Cause::new("Cancelled", "its parent Run has ended")),
        _ if run.spec.cancel => Some(Cause::new("Cancelled", Signals::CANCELLED)),
        (_, Some(message)) => Some(Cause::new("Cancelled", message)),
        (Some(Standing::Replaced(newer)), _) => Some(Cause::new("Cancelled", replacement(newer))),
        (Some(Standing::Dropped(limit)), _) => {
            Some(Cause::new("Dropped", format!("the Flow was at its `concurrency` limit of {limit}")))
        }
        _ => None,
    }
}

/// The executor owns a Running Run's status, so this only steps in when it is lost or has to be told something.
fn running(run: &RunView, facts: &Facts) -> Step {
    let status = &run.status;
    let Some(loss) = facts.loss else {
        return match (facts.standing, &status.cancel_requested) {
            (Some(Standing::Replaced(newer)), None) => {
                Step::Write(Edit::AskToCancel(Cause::new("Replaced", replacement(newer))))
            }
            _ => Step::Nothing,
        };
    };
    let what = format!("the executor `{}` {}", status.executor.as_deref().unwrap_or_default(), loss.cause.message);
    let crashes = status.crashes.saturating_add(loss.crash.into());
    Step::Write(if loss.crash && status.crashes as usize >= ALONE {
        let message = format!("{what} with no other Run in it, and {} before it crashed with this Run", status.crashes);
        Edit::Convict { cause: Cause::new("ExecutorCrashed", message), crashes }
    } else {
        Edit::Unbind { cause: Cause::new("ExecutorLost", what), crashes }
    })
}

fn pending(run: &RunView, facts: &Facts, clock: &mut Clock) -> Step {
    let step = match (facts.admission, facts.standing) {
        _ if run.has_started() => queue(run.status.pool.as_deref(), facts),
        (None, _) => Step::Admit,
        (Some(Err(Refusal::Invalid(why))), _) => return end(RunPhase::Failed, Cause::new("Invalid", why)),
        (Some(Err(Refusal::Blocked(why))), _) => Step::Wait { pool: None, why: why.clone(), blocked: true },
        (Some(Err(Refusal::Unavailable(why))), _) => {
            Step::Wait { pool: None, why: Cause::new("Unavailable", why).into(), blocked: true }
        }
        (Some(Ok(_)), Some(Standing::Behind(limit))) => {
            let why = format!("waiting its turn under the Flow's `concurrency` limit of {limit}");
            Step::Wait { pool: None, why: Cause::new("ConcurrencyLimit", why).into(), blocked: false }
        }
        (Some(Ok(admission)), _) => queue(Some(&admission.pool), facts),
    };
    let (doing, blocked) = match &step {
        Step::Wait { why, blocked, .. } => (&*why.cause.message, *blocked),
        _ => ("waiting to be admitted", false),
    };
    let patience = run.spec.pending_timeout.unwrap_or(RunSpec::PENDING_TIMEOUT);
    if facts.deadline.is_some_and(|deadline| clock.reached(deadline)) {
        end(
            RunPhase::Failed,
            Cause::new("Timeout", format!("the Run's `timeout` passed while it was Pending: {doing}")),
        )
    } else if blocked && !run.has_started() && clock.reached(facts.blocked_since.unwrap_or(clock.now) + patience.0) {
        end(RunPhase::Failed, Cause::new("PendingTimeout", format!("could not start within {patience}: {doing}")))
    } else {
        step
    }
}

fn queue(pool: Option<&str>, facts: &Facts) -> Step {
    let pool = pool.unwrap_or(DEFAULT);
    let (why, blocked) = facts.obstacle.cloned().unwrap_or_else(|| {
        (Cause::new("Queued", format!("waiting for an executor of the pool `{pool}`")).into(), false)
    });
    Step::Wait { pool: Some(pool.into()), why, blocked }
}
