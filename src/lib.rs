//! Weir runs AI agent workflows as Kubernetes resources.
//!
//! Each module uses only those listed above it; `docs/architecture.md` says what each is for.

pub mod api;

pub mod script;

pub mod graph;

pub mod trigger;

pub mod engine;

pub mod clients;

pub mod store;

pub mod nodes;

pub mod executor;

pub mod controller;

pub mod cli;
