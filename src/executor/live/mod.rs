//! A Run under way. All of it is one future, so dropping that future stops all of it.

mod activity;
mod approval;
mod child;
mod effect;
mod flow;
mod host;
mod node;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

pub use activity::{Activity, Parking, sleep_until};
pub use child::{handover, patiently};

use super::Platform;
use super::journal::{Record, Writer};
use super::metrics::Metrics;
use super::state::State;
use crate::api::Run;
use crate::nodes::Services;

/// What all the executions of one Run share.
pub struct Session<'a> {
    /// The Run, as it was bound.
    pub run: &'a Run,
    /// Where it runs.
    pub platform: &'a dyn Platform,
    /// What its nodes work with.
    pub services: Services,
    /// The fold of its journal.
    pub state: Mutex<State>,
    /// Its journal.
    pub journal: Writer,
    /// What its executions are doing at this moment.
    pub activity: Activity,
    /// Once this is cancelled, no effect starts.
    pub drain: &'a CancellationToken,
    /// Where its times and usage are counted.
    pub metrics: Option<&'a Metrics>,
}

impl Session<'_> {
    /// Adds a record to the journal and to the state. It is not durable yet.
    pub fn record(&self, mut record: Record) {
        self.journal.push(&mut record);
        self.state.lock().apply(record).expect("a live Run's records follow from its state");
    }
}
