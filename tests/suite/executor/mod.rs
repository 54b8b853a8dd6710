//! The executor as a library, on a store that can fail at any append.

mod agents;
mod approvals;
mod cluster;
mod crashes;
mod evidence;
mod golden;
mod life;
mod retries;
mod rig;
mod status;

pub use cluster::waiting_runs_hold_no_pod_and_all_wake;
