//! The little that is kept of each Run, and the changes that the controller makes to a Run's status.

use std::sync::Arc;
use std::time::Duration as Span;

use kube::ResourceExt;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::Cause;
use crate::api::{Duration, ObjectRef, Run, RunPhase, RunStatus, Storage, Time, Use};
use crate::controller::watch::Raw;

/// What matters of a Run. There is one for every Run that is kept, so it holds no input, output or nodes.
#[derive(Clone, Debug)]
pub struct RunView {
    pub id: RunId,
    pub created: Time,
    pub deleting: bool,
    pub spec: SpecView,
    pub status: StatusView,
    /// Until it has started or ended, the whole object, from which it is admitted without being read again.
    pub raw: Option<Arc<Raw<Run>>>,
    /// Until then too, the whole status, which is small, so that it is bound without being read again.
    pub whole: Option<Box<RunStatus>>,
}

/// One version of one Run.
#[derive(Clone, Debug, PartialEq)]
pub struct RunId {
    pub name: String,
    pub uid: String,
    pub version: String,
    pub generation: Option<i64>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct SpecView {
    pub cancel: bool,
    #[serde(deserialize_with = "lenient")]
    pub ttl: Option<Duration>,
    #[serde(deserialize_with = "lenient")]
    pub pending_timeout: Option<Duration>,
    pub flow_ref: Option<Named>,
    pub parent: Option<Box<ParentView>>,
    pub retry_of: Option<RetryView>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Named {
    pub name: String,
}

#[derive(Clone, Debug, Deserialize)]
pub struct ParentView {
    pub name: String,
    pub uid: String,
}

#[derive(Clone, Debug, Deserialize)]
pub struct RetryView {
    pub run: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct StatusView {
    pub phase: RunPhase,
    pub reason: String,
    pub message: String,
    #[serde(deserialize_with = "lenient")]
    pub queued_at: Option<Time>,
    #[serde(deserialize_with = "lenient")]
    pub finished_at: Option<Time>,
    #[serde(deserialize_with = "lenient")]
    pub deadline: Option<Time>,
    #[serde(deserialize_with = "lenient")]
    pub wake_at: Option<Time>,
    #[serde(deserialize_with = "lenient")]
    pub waiting_for: Vec<ObjectRef>,
    pub executor: Option<String>,
    #[serde(deserialize_with = "lenient")]
    pub epoch: u64,
    #[serde(deserialize_with = "lenient")]
    pub crashes: u32,
    pub pool: Option<String>,
    pub storage: Storage,
    pub slot: Option<String>,
    pub cancel_requested: Option<String>,
    pub observed_generation: Option<i64>,
}

/// Reads a value that the schema allows but Weir does not, such as a `ttl` of a thousand years, as absent, so that it
/// cannot hide the fields beside it.
fn lenient<'de, D: Deserializer<'de>, T: DeserializeOwned + Default>(deserializer: D) -> Result<T, D::Error> {
    Ok(serde_json::from_str(Box::<RawValue>::deserialize(deserializer)?.get()).unwrap_or_default())
}

impl RunView {
    pub fn of(run: Raw<Run>) -> Self {
        let meta = &run.metadata;
        let (uid, version) = (run.uid().unwrap_or_default(), run.resource_version().unwrap_or_default());
        let mut view = Self {
            id: RunId { name: run.name_any(), uid, version, generation: meta.generation },
            created: meta.creation_timestamp.as_ref().map_or_else(Time::default, |time| Time(time.0)),
            deleting: meta.deletion_timestamp.is_some(),
            spec: run.spec().unwrap_or_default(),
            status: run.status().unwrap_or_default(),
            raw: None,
            whole: None,
        };
        if view.has_ended() {
            view.status.message = String::new();
        } else if !view.has_started() {
            view.whole = Some(Box::new(run.status().unwrap_or_default()));
            view.raw = Some(Arc::new(run));
        }
        view
    }

    pub fn has_started(&self) -> bool {
        self.status.epoch > 0
    }

    pub fn has_ended(&self) -> bool {
        self.status.phase.is_final()
    }

    /// The Runs whose end or deletion matters to it.
    pub fn follows(&self) -> impl Iterator<Item = ObjectRef> {
        let parent = self.spec.parent.iter().map(|parent| super::run_ref(&parent.name));
        let awaited = self.status.waiting_for.iter().filter(|_| self.status.phase == RunPhase::Waiting);
        parent.chain(awaited.cloned())
    }

    /// The Run whose journal it may still need.
    pub fn retries(&self) -> Option<&str> {
        self.spec.retry_of.as_ref().filter(|_| !self.has_ended()).map(|retry| &*retry.run)
    }
}

/// A Run's place in every queue.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket {
    pub at: Time,
    /// Orders the Runs that were created within one second in which no controller was watching.
    serial: u64,
    pub run: String,
}

impl Ticket {
    /// The ticket of a Run that is seen for the first time. `last` is the time of the last one that came as it was made.
    pub fn issue(run: &RunView, now: Time, last: &mut Time) -> Self {
        // A creationTimestamp is cut to whole seconds, which would take up to one of them from a short timeout.
        let latest = run.created + Span::from_secs(1);
        let at = run.status.queued_at.unwrap_or_else(|| {
            if latest < now {
                return latest;
            }
            // No two are alike, so that the next leader finds the same order in their statuses.
            *last = now.max(*last + Span::from_millis(1));
            *last
        });
        Self { at, serial: run.id.version.parse().unwrap_or_default(), run: run.id.name.clone() }
    }
}

/// What is fixed when a Run is first bound.
#[derive(Clone, Debug, PartialEq)]
pub struct Start {
    pub storage: Storage,
    pub slot: Option<String>,
    pub uses: Vec<Use>,
}

/// A change to a Run's status.
#[derive(Clone, Debug, PartialEq)]
pub enum Edit {
    /// Says why it is Pending. `blocked` is whether a person should look.
    Hold {
        cause: Cause,
        waiting_for: Vec<ObjectRef>,
        blocked: bool,
    },
    Bind {
        pool: String,
        pod: String,
        start: Option<Start>,
    },
    /// Takes it from an executor that is lost, with the crashes that it has now seen.
    Unbind {
        cause: Cause,
        crashes: u32,
    },
    End {
        phase: RunPhase,
        cause: Cause,
    },
    /// Ends it for having crashed an executor that it had to itself.
    Convict {
        cause: Cause,
        crashes: u32,
    },
    AskToCancel(Cause),
    /// Records that an edit of the spec has been seen, and changed nothing.
    Acknowledge,
}

/// One write of a status, which is refused unless the Run is still at the version that was judged.
#[derive(Clone, Debug, PartialEq)]
pub struct Write {
    pub run: RunId,
    /// The status, if it is known whole.
    pub status: Option<Box<RunStatus>>,
    pub queued_at: Time,
    pub deadline: Option<Time>,
    pub edit: Edit,
}

impl Write {
    /// Makes the change in `status`.
    pub fn apply(&self, status: &mut RunStatus, now: Time) {
        let generation = self.run.generation;
        let enter = |status: &mut RunStatus, phase, cause: &Cause| {
            status.enter(phase, cause.reason, &cause.message, generation, now);
        };
        status.queued_at.get_or_insert(self.queued_at);
        if status.epoch == 0 {
            status.deadline = self.deadline;
        }
        match &self.edit {
            Edit::Hold { cause, waiting_for, .. } => {
                enter(status, RunPhase::Pending, cause);
                status.waiting_for.clone_from(waiting_for);
            }
            Edit::Bind { pool, pod, start } => {
                status.enter(RunPhase::Running, "", "", generation, now);
                (status.pool, status.executor, status.epoch) =
                    (Some(pool.clone()), Some(pod.clone()), status.epoch + 1);
                if let Some(Start { storage, slot, uses }) = start.clone() {
                    (status.started_at, status.storage, status.slot, status.uses) = (Some(now), storage, slot, uses);
                }
            }
            Edit::Unbind { cause, crashes } => {
                enter(status, RunPhase::Pending, cause);
                (status.executor, status.crashes) = (None, *crashes);
            }
            Edit::End { phase, cause } => enter(status, *phase, cause),
            Edit::Convict { cause, crashes } => {
                enter(status, RunPhase::Failed, cause);
                status.crashes = *crashes;
            }
            Edit::AskToCancel(cause) => status.cancel_requested = Some(cause.message.clone()),
            Edit::Acknowledge => {
                status.observed_generation = generation;
                status.conditions.iter_mut().for_each(|condition| condition.observed_generation = generation);
            }
        }
    }

    /// What a person would want to be told of it, and whether as a warning.
    pub fn news(&self) -> Option<(&Cause, bool)> {
        match &self.edit {
            Edit::Hold { cause, blocked: true, .. } | Edit::Unbind { cause, .. } | Edit::Convict { cause, .. } => {
                Some((cause, true))
            }
            Edit::End { phase, cause } => Some((cause, *phase == RunPhase::Failed)),
            Edit::AskToCancel(cause) => Some((cause, false)),
            Edit::Hold { .. } | Edit::Bind { .. } | Edit::Acknowledge => None,
        }
    }
}
