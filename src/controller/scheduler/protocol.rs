//! What a scheduler is told, and what it asks for.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use k8s_openapi::api::core::v1::Pod;
use kube::api::ObjectMeta;

use super::pod::Loss;
use super::{ApprovalView, Cause, Grant, LeaseView, Lookup, PodView, PoolView, RunId, RunView, Stamp, Write};
use crate::api::{ApprovalPhase, Duration, ExecutorPoolStatus, ObjectRef, Run, RunPhase, Time};
use crate::controller::time::Clock;
use crate::controller::watch::Raw;
use crate::executor::Admission;

/// What a watch shows, with `None` for an object that is gone, or how a command went.
#[derive(Debug)]
pub enum Input {
    /// A ClusterFlow, of which every namespace is told.
    ClusterFlow(String, Option<Stamp>),
    Run(String, Option<Box<RunView>>),
    Pod(String, Option<Box<PodView>>),
    Lease(String, Option<LeaseView>),
    Pool(String, Option<Box<PoolView>>),
    Approval(String, Option<ApprovalView>),
    /// The status of this Approval could not be written.
    Unreported(String),
    /// An object that is only checked, with the Secrets that it lets executors read.
    Object {
        object: ObjectRef,
        stamp: Stamp,
        secrets: Vec<String>,
    },
    /// The version of the executors' ServiceAccount (0), Role (1) or RoleBinding (2).
    Access(usize, Option<String>),
    Admitted(Vec<Admitted>),
    Checked(Vec<(ObjectRef, Lookup<()>)>),
    Polled(ObjectRef, Stamp),
    /// The version of a pod's Lease, if it could be read.
    Probed(String, Option<String>),
    Granted(Result<Option<Grant>, Cause>),
    Created {
        pool: String,
        pod: String,
        result: Result<(), String>,
    },
    /// A write to this Run failed, or may have. One that succeeds or conflicts is left for the watch to show.
    Failed(RunId),
    Deleted {
        failed: Vec<RunId>,
    },
}

/// Something to do in the cluster.
#[derive(Debug)]
pub enum Command {
    /// Admits Runs from reads that begin now. Those that are `likely` to be needed all begin at once.
    Admit {
        runs: Vec<Candidate>,
        likely: Vec<ObjectRef>,
    },
    /// Checks objects, and writes the status of each that is not a pool.
    Check(Vec<ObjectRef>),
    /// Reads a Secret's version.
    Poll(ObjectRef),
    /// Reads the version of a pod's Lease.
    Probe(String),
    Write(Box<Write>),
    /// Sets a child Run's `spec.cancel`.
    Cancel(RunId),
    /// Deletes the Journal objects of the Runs with the UIDs in `journals`, and then `runs`.
    Delete {
        runs: Vec<RunId>,
        journals: Vec<String>,
    },
    /// Gives executors their access, with exactly these Secrets.
    Grant(BTreeSet<String>),
    Revoke,
    CreatePod {
        pool: String,
        pod: Box<Pod>,
    },
    DeletePod {
        name: String,
        uid: String,
        grace: Option<u32>,
    },
    ReportPool {
        meta: Box<ObjectMeta>,
        status: ExecutorPoolStatus,
        warning: Option<Cause>,
    },
    /// Brings an Approval's status up to date. If nothing has settled it, its phase becomes `undecided`.
    ReportApproval {
        name: String,
        undecided: ApprovalPhase,
    },
    Record(Sample),
}

/// A Run to admit, with its object unless that has to be read again.
#[derive(Debug)]
pub struct Candidate {
    pub run: RunId,
    pub raw: Option<Arc<Raw<Run>>>,
}

/// What a Run's admission found.
#[derive(Debug)]
pub struct Admitted {
    pub run: RunId,
    /// Its timeout, which may be known even if it cannot start.
    pub timeout: Option<Duration>,
    pub lookup: Lookup<Admission>,
}

/// Something for the metrics and the log.
#[derive(Debug)]
pub enum Sample {
    Ended(RunPhase),
    Lost { pod: String, loss: Loss },
}

/// A namespace's Runs and pools, counted.
#[derive(Debug, Default)]
pub struct Census {
    pub phases: HashMap<RunPhase, u32>,
    pub pools: Vec<(String, ExecutorPoolStatus)>,
}

/// One round of planning.
pub struct Plan {
    pub clock: Clock,
    /// When the controller last failed to reach the API server. No Lease runs out over time before that.
    pub blind_at: Time,
    /// For the names of pods.
    pub random: fastrand::Rng,
    pub commands: Vec<Command>,
}

impl Plan {
    pub fn new(now: Time, blind_at: Time, random: fastrand::Rng) -> Self {
        Self { clock: Clock::at(now), blind_at, random, commands: Vec::new() }
    }
}
