//! Clients of outside services.

mod call;
mod catalog;
pub mod kubernetes;

pub use call::{Again, CallError, Reply};
pub use catalog::{Catalog, CatalogError, Object};

/// What all the calls of a process share, such as open connections.
#[derive(Default)]
pub struct Clients {}

impl Clients {
    /// It is cheap: nothing is loaded or opened until a call needs it.
    pub fn new() -> Self {
        Self::default()
    }
}
