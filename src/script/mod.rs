//! Templates, expressions and the sandboxed worker that evaluates them.
//!
//! A [`Template`] is rendered in this process, on a budget. An [`Expression`] is only checked here: [`Workers`]
//! evaluate it in another process. `docs/templates.md` gives the rules as users meet them.

mod code;
mod error;
mod expression;
mod json;
mod nesting;
mod reads;
mod scope;
mod selection;
pub mod size;
mod template;
mod worker;

pub use code::Code;
pub use error::Error;
pub use expression::Expression;
pub use json::text;
pub use reads::{Parameter, Reads, Reference};
pub use scope::{Fields, Scope};
pub use template::Template;
pub use worker::{Allocator, Document, Format, WORKER_ARGUMENT, Workers, worker_main};
