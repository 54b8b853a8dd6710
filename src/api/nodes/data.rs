//! Nodes that make and reshape values.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Describe, Description};
use crate::api::{Json, Text, is_default};

/// Gives a rendered template.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Template {
    /// The template. If it is exactly one `{{ … }}`, the value keeps its JSON type.
    pub text: Text,
}

impl Describe for Template {
    fn describe(&self, node: &mut Description) {
        node.template("text", &self.text);
    }
}

/// Reads or changes one key of the flow's state, as one step even among concurrent branches.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct State {
    /// `set` (the default), `delete`, `append` (to a list) and `transform` (in whose expression `value` is the key's
    /// value) pass the input on. `select` gives the key's value.
    #[serde(default, skip_serializing_if = "is_default")]
    pub operation: StateOperation,
    /// The key. A template.
    pub key: Text,
    /// The value: any JSON, in which text is a template. Defaults to the input.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value: Option<Json>,
    /// A Python expression, in place of `value`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expression: Option<Text>,
    /// Converts the value to this type, and fails if it cannot.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub r#type: Option<ValueType>,
}

/// What a `state` node does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum StateOperation {
    #[default]
    Set,
    Delete,
    Select,
    Append,
    Transform,
}

/// The types that a value can be converted to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum ValueType {
    String,
    Number,
    Boolean,
    Json,
    List,
}

impl State {
    /// The Python to evaluate, if any, once the key is known.
    pub fn source(&self, key: &str) -> Option<String> {
        self.expression.as_ref().map(|expression| match self.operation {
            // A JSON string is also a Python one.
            StateOperation::Transform => {
                format!("(lambda value: ({expression}\n))(state.get({}))", serde_json::Value::from(key))
            }
            _ => expression.to_string(),
        })
    }
}

impl Describe for State {
    fn describe(&self, node: &mut Description) {
        node.exclusive = true;
        node.template("key", &self.key);
        node.templates("value", &self.value);
        node.expression("expression", &self.expression);
        match (self.operation, &self.value, &self.expression) {
            (_, Some(_), Some(_)) => node.problem("expression", "use `value` or `expression`, but not both"),
            (StateOperation::Transform, None, None) => node.problem("", "`transform` needs `expression` or `value`"),
            (StateOperation::Select | StateOperation::Delete, Some(_), _)
            | (StateOperation::Select | StateOperation::Delete, _, Some(_)) => {
                node.problem("operation", "`select` and `delete` take no `value` or `expression`");
            }
            _ => {}
        }
    }
}

/// Gives the result of a Python expression.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Transform {
    /// The expression. In it, `value` is another name for `input`.
    pub expression: Text,
}

impl Describe for Transform {
    fn describe(&self, node: &mut Description) {
        node.expression("expression", &self.expression);
    }
}
