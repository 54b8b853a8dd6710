//! What differs between a laptop and a pod.

use std::sync::Arc;

use async_trait::async_trait;
use kube::ResourceExt;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::api::{Approval, ApprovalPhase, Fault, Run, RunStatus, Storage};
use crate::clients::Catalog;
use crate::store::{self, LogId, Owner, Store};

/// The surroundings of one Run.
#[async_trait]
pub trait Platform: Send + Sync {
    /// The objects of its namespace.
    fn catalog(&self) -> Arc<dyn Catalog>;

    /// A store: its own, or that of a Run which it is related to.
    async fn store(&self, storage: &Storage) -> Result<Arc<dyn Store>, store::Error>;

    /// Writes its status.
    async fn publish(&self, status: &RunStatus) -> Result<(), Abort>;

    /// Its Approvals.
    fn inbox(&self) -> &dyn Inbox;

    /// Its child Runs. A laptop has none, and runs every sub-flow in place.
    fn children(&self) -> Option<&dyn Children> {
        None
    }

    /// Whether something will wake it at `status.wakeAt`. If not, it sleeps through its timers unless it waits for a person.
    fn wakes(&self) -> bool {
        false
    }
}

/// Other Runs of the namespace. These wait out an outage of the API server.
#[async_trait]
pub trait Children: Send + Sync {
    /// Creates a Run, unless it exists.
    async fn create(&self, run: Run) -> Result<(), Fault>;

    /// Waits until a Run has ended, or is gone.
    async fn ended(&self, name: &str) -> Option<Run>;

    /// Asks a Run to stop, if it exists.
    async fn cancel(&self, name: &str);
}

/// The Approvals of one Run. These wait out an outage.
#[async_trait]
pub trait Inbox: Send + Sync {
    /// Creates an Approval unless it exists, and gives it as it is stored.
    async fn create(&self, approval: Approval) -> Result<Approval, Fault>;

    /// An Approval as it is now.
    async fn get(&self, name: &str) -> Result<Option<Approval>, Fault>;

    /// Returns when an Approval may have stopped being Pending, or gone.
    async fn stirred(&self, name: &str);

    /// Moves an Approval to `phase` unless a decision comes first, and gives it as it then is.
    async fn close(&self, name: &str, phase: ApprovalPhase) -> Result<Option<Approval>, Fault>;
}

/// Why an executor has let go of a Run without saying where it stands.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Abort {
    /// It is no longer this executor's.
    #[error("another executor has taken the Run over")]
    Lost,
    /// Something that it needs cannot be reached. It can go on later, from its journal.
    #[error("{0}")]
    Unavailable(String),
}

impl From<store::Error> for Abort {
    fn from(error: store::Error) -> Self {
        if error == store::Error::Fenced { Self::Lost } else { Self::Unavailable(error.to_string()) }
    }
}

/// How a Run is stopped from outside.
#[derive(Clone, Default)]
pub struct Signals {
    /// Cancelled to let effects in flight finish, start no more, and release the Run.
    pub drain: CancellationToken,
    cancel: watch::Sender<Option<String>>,
}

impl Signals {
    /// The signals of a Run that is released when `drain` is cancelled.
    pub fn new(drain: CancellationToken) -> Self {
        Self { drain, cancel: watch::Sender::default() }
    }

    /// Cancels the Run, if this version of it asks for that.
    pub fn observe(&self, run: &Run) {
        let requested = run.status.as_ref().and_then(|status| status.cancel_requested.as_deref());
        let deleted = run.metadata.deletion_timestamp.as_ref().map(|_| "the Run is being deleted");
        requested
            .or(deleted)
            .or(run.spec.cancel.then_some(Self::CANCELLED))
            .into_iter()
            .for_each(|why| self.cancel(why));
    }

    /// The message of a Run whose `cancel` was set.
    pub const CANCELLED: &str = "the Run was cancelled";

    /// Cancels the Run at once.
    pub fn cancel(&self, why: &str) {
        self.cancel.send_replace(Some(why.into()));
    }

    pub(super) fn cancellation(&self) -> Option<String> {
        self.cancel.borrow().clone()
    }

    pub(super) async fn cancelled(&self) -> String {
        self.cancel.subscribe().wait_for(Option::is_some).await.ok().and_then(|why| why.clone()).unwrap_or_default()
    }
}

/// The log that is a Run's journal.
pub fn journal_of(run: &Run) -> LogId {
    let uid = run.uid().unwrap_or_default();
    LogId { id: uid.clone(), owner: Some(Owner { name: run.name_any(), uid, flow: run.flow_name() }) }
}
