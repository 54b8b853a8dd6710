//! Clients of outside services.

mod call;
mod catalog;

pub use call::{Again, CallError, Reply};
pub use catalog::{Catalog, CatalogError, Object};
