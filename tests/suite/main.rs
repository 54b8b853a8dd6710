//! Every test that needs the `weir` binary or a real service, in one executable so that it is linked once.
//!
//! A test that needs a service belongs to that service's *tier*: its module path has `cluster::`, `postgres::`, `s3::`,
//! `model::`, `peers::`, `lua::` or `helm::` in it, and it is marked `#[ignore = "needs …"]`. So `cargo test` passes on any machine and
//! reports what it left out, and `make test` starts the services and runs the rest. See [`support::tier`].

pub mod support;

mod agents;
mod cases;
mod chaos;
mod cli;
mod clients;
mod data;
mod executor;
mod gitops;
mod install;
mod layout;
mod operator;
mod peers;

mod schedules;
mod store;
mod triggers;
mod trust;
mod worker;
