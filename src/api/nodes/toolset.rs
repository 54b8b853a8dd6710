//! What all toolset nodes have in common.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Description;
use crate::api::{Json, Text};

/// The fields with which a toolset runs alone. Flatten this into the toolset's configuration.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Invocation {
    /// The one operation to run. A template. Without it, an agent is offered them all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub operation: Option<Text>,
    /// Its arguments: an object, in which text is a template.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub arguments: Option<Json>,
}

impl Invocation {
    /// Declares the two fields. `known` names every operation, or none if that takes a call to find out.
    pub fn describe(&self, node: &mut Description, known: &[&str]) {
        node.template("operation", &self.operation);
        node.templates("arguments", &self.arguments);
        match self.operation.as_deref() {
            None if self.arguments.is_some() => node.problem("arguments", "goes with `operation`"),
            Some(name) if !known.is_empty() && !name.contains('{') && !known.contains(&name) => {
                node.problem("operation", format!("`{name}` is not one of {}", known.join(", ")));
            }
            _ => {}
        }
    }
}
