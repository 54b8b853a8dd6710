//! Templates, expressions and the sandboxed worker that evaluates them.

mod scope;

pub use scope::{Fields, Scope};
