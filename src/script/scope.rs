//! What templates and expressions can see.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;

/// A JSON object whose members are shared, so that copying it never copies a large value.
pub type Fields = BTreeMap<String, Arc<Value>>;

/// A snapshot of the four names that a node can read. Cloning it is cheap.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    /// The node's input.
    pub input: Arc<Value>,
    /// The flow's state.
    pub state: Arc<Fields>,
    /// `input`, `name`, `namespace`, `conversation` and `scheduledAt` of the Run.
    pub run: Arc<Fields>,
    /// `output`, `outcome`, `error` and the extras of each node that has ended. Skipped nodes are absent.
    pub nodes: Arc<BTreeMap<Arc<str>, Arc<Fields>>>,
    /// What `fromAi` reads, once `input` is no longer what the node's caller gave.
    pub arguments: Option<Arc<Value>>,
    /// The further names that a Trigger's templates read.
    pub request: Option<Arc<Fields>>,
}

impl Scope {
    /// Gives the node another input.
    pub fn replace_input(&mut self, input: Arc<Value>) {
        let given = std::mem::replace(&mut self.input, input);
        self.arguments.get_or_insert(given);
    }
}
