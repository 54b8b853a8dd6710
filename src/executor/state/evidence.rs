//! The Run's evidence.

use std::collections::HashSet;
use std::sync::Arc;

use crate::nodes::Evidence;

/// It only grows, so what a node may see of it is a length.
#[derive(Default)]
pub struct Gathered {
    /// Each item once, in the order in which their nodes ended.
    pub items: Vec<Arc<Evidence>>,
    known: HashSet<Arc<Evidence>>,
}

impl Gathered {
    pub(super) fn add(&mut self, found: &[Arc<Evidence>]) {
        self.items.extend(found.iter().filter(|item| self.known.insert(Arc::clone(item))).cloned());
    }
}
