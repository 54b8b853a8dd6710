//! The executor as a library, on a store that can fail at any append.

mod approvals;
mod crashes;
mod evidence;
mod life;
mod retries;
mod rig;
mod status;
