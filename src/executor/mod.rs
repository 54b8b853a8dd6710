//! Runs Runs: the same code on a laptop and in a pod.
//!
//! `journal` is what is stored, `state` is what a journal folds to, and `live` is the running graph, which changes that
//! state only by adding records. [`local`] and [`pod`] are the two places where it happens.

mod begin;
mod history;
mod journal;
mod live;
pub mod local;
mod metrics;
mod platform;
pub mod pod;
mod resolve;
mod retry;
mod run;
mod state;
mod uploads;

use crate::script::size;

pub use history::{Line, fill, history, pinned, workspace};
pub use platform::{Abort, Children, Inbox, Platform, Signals, journal_of};
pub use resolve::{Admission, Plans, Unresolved, admit, check_flow, check_object};
pub use run::{Executed, Executor};
