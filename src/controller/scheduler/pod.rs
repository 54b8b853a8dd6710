//! One executor pod: what its status and its Lease say of it.

use std::collections::HashSet;
use std::time::Duration;

use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::api::core::v1::{self, ContainerStatus, PodStatus};
use kube::ResourceExt;

use super::{Cause, Command, Plan, clip};
use crate::api::{EXECUTOR, Time};
use crate::controller::manifests::{POOL_NAME, REVISION};
use crate::controller::watch::Raw;

/// How long a pod may take to start before that is reported as a fault.
const SLOW_START: Duration = Duration::from_secs(30);
/// How long before one that gives no cause is replaced: its node may have died, or be cut off.
const HUNG: Duration = Duration::from_secs(300);
/// How long a pod that was created may stay unseen before it is taken to be gone.
const UNSEEN: Duration = Duration::from_secs(30);
/// How long a deletion may have no effect before it is sent again.
const DELETE_AGAIN: Duration = Duration::from_secs(5);
/// The seconds that a pod with nothing to drain gets to end. A sidecar that ignores SIGTERM would use the whole grace.
const SHORT_GRACE: u32 = 10;

/// What matters of a Pod object.
#[derive(Clone, Debug, Default)]
pub struct PodView {
    pub uid: String,
    pub pool: String,
    pub revision: String,
    pub created: Time,
    pub deleting: bool,
    /// How the executor's container ended, if it has.
    pub exit: Option<Loss>,
    /// Why it cannot start, if Kubernetes says.
    pub trouble: Option<Cause>,
    /// What it is doing while it has not started.
    pub progress: String,
}

/// How Runs lost their executor.
#[derive(Clone, Debug, PartialEq)]
pub struct Loss {
    /// The message completes "the executor …".
    pub cause: Cause,
    /// Whether a Run may be to blame.
    pub crash: bool,
    /// The last line that it logged.
    pub last_words: String,
}

impl Loss {
    fn blameless(reason: &'static str, message: impl Into<String>) -> Self {
        Self { cause: Cause::new(reason, message), crash: false, last_words: String::new() }
    }

    pub fn gone() -> Self {
        Self::blameless("Deleted", "is gone")
    }
}

impl PodView {
    pub fn of(pod: &Raw<v1::Pod>) -> Self {
        let status: PodStatus = pod.status().unwrap_or_default();
        let annotation = |name| pod.annotations().get(name).cloned().unwrap_or_default();
        let meta = &pod.metadata;
        let deleting = meta.deletion_timestamp.is_some();
        let over = matches!(status.phase.as_deref(), Some("Succeeded" | "Failed"));
        let waiting =
            containers(&status).find_map(|container| container.state.as_ref()?.waiting.as_ref()?.reason.clone());
        let running = status.phase.as_deref() == Some("Running");
        let idle = if running { "it runs, but has not reached the API server" } else { "Pending" };
        Self {
            uid: pod.uid().unwrap_or_default(),
            pool: annotation(POOL_NAME),
            revision: annotation(REVISION),
            created: meta.creation_timestamp.as_ref().map_or_else(Time::default, |time| Time(time.0)),
            deleting,
            exit: exit(&status, deleting).or_else(|| over.then(|| stopped(&status))),
            trouble: trouble(&status),
            progress: waiting.unwrap_or_else(|| idle.into()),
        }
    }
}

fn containers(status: &PodStatus) -> impl Iterator<Item = &ContainerStatus> {
    status.init_container_statuses.iter().chain(&status.container_statuses).flatten()
}

fn condition<'a>(status: &'a PodStatus, kind: &str, truth: &str) -> Option<&'a v1::PodCondition> {
    status.conditions.iter().flatten().find(|condition| condition.type_ == kind && condition.status == truth)
}

fn exit(status: &PodStatus, deleted: bool) -> Option<Loss> {
    let executor = containers(status).find(|container| container.name == EXECUTOR)?;
    let ended = executor.state.as_ref()?.terminated.as_ref()?;
    let (reason, code) = (ended.reason.as_deref().unwrap_or_default(), ended.exit_code);
    let disrupted = deleted || condition(status, "DisruptionTarget", "True").is_some() || reason.ends_with("Unknown");
    let cause = match reason {
        "OOMKilled" => Cause::new("OOMKilled", "ran out of memory (OOMKilled)"),
        _ if code == 0 => return Some(Loss::blameless("Exited", "has exited")),
        _ if disrupted => return Some(stopped(status)),
        _ => Cause::new("Crashed", format!("crashed with exit code {code}")),
    };
    let last_words = ended.message.as_deref().and_then(|log| log.trim().lines().last()).unwrap_or_default();
    Some(Loss { cause, crash: true, last_words: clip(last_words.into(), 512) })
}

/// The end of a pod that Kubernetes stopped, or whose executor never ran.
fn stopped(status: &PodStatus) -> Loss {
    let failed = status.init_container_statuses.iter().flatten().find_map(|container| {
        let code = container.state.as_ref()?.terminated.as_ref()?.exit_code;
        (code != 0).then(|| format!("the container `{}` ended with exit code {code}", container.name))
    });
    let why = status.message.clone().or(failed).map(|why| format!(": {why}")).unwrap_or_default();
    Loss::blameless("Stopped", format!("was stopped{why}"))
}

fn trouble(status: &PodStatus) -> Option<Cause> {
    if let Some(unscheduled) = condition(status, "PodScheduled", "False") {
        let why = unscheduled.message.as_deref().unwrap_or_default();
        return Some(Cause::new("Unschedulable", format!("an executor pod cannot be scheduled: {why}")));
    }
    containers(status).find_map(|container| {
        let waiting = container.state.as_ref()?.waiting.as_ref()?;
        let (reason, why) = (waiting.reason.as_deref()?, waiting.message.as_deref().unwrap_or_default());
        let what = match reason {
            "ContainerCreating" | "PodInitializing" => return None,
            _ if reason.contains("Image") => "ImageUnavailable",
            _ => "PodNotStarting",
        };
        Some(Cause::new(what, format!("an executor pod cannot start `{}`: {reason}: {why}", container.image)))
    })
}

/// What matters of an executor's Lease.
#[derive(Clone, Debug)]
pub struct LeaseView {
    pub version: String,
    /// An executor that drains gives up being the holder.
    pub held: bool,
    pub duration: Duration,
}

impl LeaseView {
    pub fn of(lease: &Raw<Lease>) -> Self {
        let spec: LeaseSpec = lease.spec().unwrap_or_default();
        Self {
            version: lease.resource_version().unwrap_or_default(),
            held: spec.holder_identity.is_some_and(|holder| !holder.is_empty()),
            duration: Duration::from_secs(spec.lease_duration_seconds.unwrap_or_default().unsigned_abs().into()),
        }
    }
}

/// A Lease, timed by the controller's own clock, since an executor's may be wrong.
pub struct Pulse {
    pub lease: LeaseView,
    /// When it was last seen to change.
    pub seen: Time,
    /// Whether a live read is checking that the watch has not merely fallen behind.
    pub probing: bool,
    /// Whether such a read found it unchanged.
    pub expired: bool,
}

/// What a pod is good for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Stage {
    #[default]
    Starting,
    Ready,
    /// It takes no more Runs.
    Leaving,
}

/// A pod, with the Runs that are bound to it, the binds that no watch has shown yet included.
#[derive(Default)]
pub struct Pod {
    /// Until the watch shows the pod, what it was created with.
    pub view: PodView,
    pub seen: bool,
    pub gone: bool,
    /// When the controller came to know of it, or when its last Run left.
    pub idle_since: Time,
    pub runs: HashSet<String>,
    /// How suspect its Runs are.
    pub level: usize,
    /// Whether it has ever had a Run.
    pub used: bool,
    /// Whether it has ever had a Lease.
    pub started: bool,
    pub stage: Stage,
    /// Once set it stays, whatever is heard from the pod later.
    pub loss: Option<Loss>,
    pub trouble: Option<Cause>,
    pub retired: bool,
    pub deleted_at: Time,
}

impl Pod {
    /// Brings `stage`, `loss` and `trouble` up to date.
    pub fn review(&mut self, name: &str, pulse: Option<&mut Pulse>, plan: &mut Plan) {
        self.started |= pulse.is_some() || self.used;
        self.gone |= !self.seen && self.stage != Stage::Ready && plan.clock.reached(self.idle_since + UNSEEN);
        let held = pulse.as_ref().is_some_and(|pulse| pulse.lease.held);
        if self.loss.is_none() {
            self.loss = self.view.exit.clone().or_else(|| self.gone.then(Loss::gone));
        }
        if self.loss.is_none() && self.started {
            self.loss = silence(name, pulse, plan);
        }
        let unexplained = self.loss.is_none() && !self.started && self.view.trouble.is_none();
        if unexplained && plan.clock.reached(self.idle_since + HUNG) {
            self.loss = Some(Loss { last_words: self.view.progress.clone(), ..Loss::blameless("Hung", "hung") });
        }
        let leaving = self.loss.is_some() || self.retired || self.view.deleting;
        self.stage = match (leaving, self.started, held) {
            (false, false, _) => Stage::Starting,
            (false, true, true) => Stage::Ready,
            _ => Stage::Leaving,
        };
        let slow = || format!("an executor pod has not started after {SLOW_START:?}: {}", self.view.progress);
        self.trouble = match (self.stage, self.trouble.take(), &self.view.trouble) {
            // A failing pull alternates between two messages, and each change would be written to every queued Run.
            (Stage::Starting, Some(told), Some(now)) if told.reason == now.reason => Some(told),
            (Stage::Starting, _, Some(now)) => Some(now.clone()),
            (Stage::Starting, _, None) if plan.clock.reached(self.idle_since + SLOW_START) => {
                Some(Cause::new("PodNotStarting", slow()))
            }
            _ => None,
        };
    }

    /// Deletes the pod if it has been retired or lost.
    pub fn dispose(&mut self, name: &str, plan: &mut Plan) {
        // A crashed pod is the only record of the crash until its Runs' statuses have counted it.
        let spent = self.loss.as_ref().is_some_and(|loss| !loss.crash || self.runs.is_empty());
        let there = self.seen && !self.gone && !self.view.deleting;
        let wanted = spent || (self.retired && self.loss.is_none());
        if wanted && there && plan.clock.reached(self.deleted_at + DELETE_AGAIN) {
            self.deleted_at = plan.clock.now;
            plan.clock.reached(self.deleted_at + DELETE_AGAIN);
            let (name, uid) = (name.into(), self.view.uid.clone());
            let grace = (spent || self.runs.is_empty()).then_some(SHORT_GRACE);
            plan.commands.push(Command::DeletePod { name, uid, grace });
        }
    }
}

/// The loss of a pod that has started, if its Lease is gone or has expired.
fn silence(name: &str, pulse: Option<&mut Pulse>, plan: &mut Plan) -> Option<Loss> {
    let Some(pulse) = pulse else { return Some(Loss::blameless("LeaseDeleted", "has lost its Lease")) };
    if pulse.expired {
        return Some(Loss::blameless("LeaseExpired", "has stopped renewing its Lease"));
    }
    if !pulse.probing && plan.clock.reached(pulse.seen.max(plan.blind_at) + pulse.lease.duration) {
        pulse.probing = true;
        plan.commands.push(Command::Probe(name.into()));
    }
    None
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn view(metadata: Value, status: Value) -> PodView {
        PodView::of(&serde_json::from_str(&json!({"metadata": metadata, "status": status}).to_string()).unwrap())
    }

    fn executor(state: Value) -> Value {
        json!({"containerStatuses": [{"name": "executor", "image": "weir:1", "state": state}]})
    }

    #[test]
    fn only_an_executor_that_dies_by_itself_has_crashed() {
        let deleted = json!({"deletionTimestamp": "2027-01-01T00:00:00Z"});
        for (metadata, reason, code, expected) in [
            (&json!({}), "Completed", 0, ("Exited", false)),
            (&json!({}), "Error", 101, ("Crashed", true)),
            (&json!({}), "ContainerStatusUnknown", 137, ("Stopped", false)),
            (&deleted, "Error", 137, ("Stopped", false)),
            (&deleted, "OOMKilled", 137, ("OOMKilled", true)),
        ] {
            let status = executor(json!({"terminated": {"reason": reason, "exitCode": code}}));
            let loss = view(metadata.clone(), status).exit.unwrap();
            assert_eq!((loss.cause.reason, loss.crash), expected, "{reason} {code}");
        }
    }

    #[test]
    fn a_sidecar_that_ends_is_not_the_executor_ending() {
        let status = json!({"containerStatuses": [{"name": "proxy", "state": {"terminated": {"exitCode": 1}}}]});
        assert_eq!(view(json!({}), status).exit, None);
    }

    #[test]
    fn a_pod_that_cannot_start_says_why() {
        let waiting = |reason| executor(json!({"waiting": {"reason": reason, "message": "not found"}}));
        assert_eq!(view(json!({}), waiting("ContainerCreating")).trouble, None);
        let message = "an executor pod cannot start `weir:1`: ErrImagePull: not found";
        assert_eq!(view(json!({}), waiting("ErrImagePull")).trouble, Some(Cause::new("ImageUnavailable", message)));

        let init = json!([{"name": "setup", "state": {"terminated": {"exitCode": 3}}}]);
        let loss = view(json!({}), json!({"phase": "Failed", "initContainerStatuses": init})).exit.unwrap();
        assert_eq!(loss.cause.message, "was stopped: the container `setup` ended with exit code 3");
    }
}
