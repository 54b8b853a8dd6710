//! The store in memory.

use std::sync::Arc;

use weir::store::{Memory, Store};

use super::conformance::Subject;

impl Subject for Memory {
    fn stores(&self) -> [Arc<dyn Store>; 2] {
        [Arc::new(self.clone()), Arc::new(self.clone())]
    }
}

conformance!(Memory::default());
