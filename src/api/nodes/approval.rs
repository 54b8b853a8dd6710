//! Asking a person: the `approval` node, and `requireApproval` on any other.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use super::{Describe, Description, Part, Role};
use crate::api::{Duration, OnExpiry, Reviewers, Text, is_default};

/// Asks a person about its input, in an Approval. Ends in `approved` and passes the input on with any edits, or in the
/// fault `rejected` or `changes_requested`. Extras: `note` and `decidedBy`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Ask {
    /// The question. A template.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prompt: Option<Text>,
    /// Who may decide. Each name is a template. By default, anyone who may patch the namespace's Approvals.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reviewers: Reviewers,
    /// The fields that a reviewer may replace. `value` stands for the whole of what is not an object.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub editable: Vec<Text>,
    /// How long the reviewers have. By default, for ever.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expires_after: Option<Duration>,
    /// What happens when that is over: `reject` (the default), `approve`, or `escalate`, which gives `escalateTo` as
    /// long again and then rejects.
    #[serde(default, skip_serializing_if = "is_default")]
    pub on_expiry: OnExpiry,
    /// Who is asked after `escalate`. Each name is a template.
    #[serde(default, skip_serializing_if = "is_default")]
    pub escalate_to: Reviewers,
    /// A node with no edges that is called with each new Approval: on asking, on escalating and on delegating.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub notify: Option<Text>,
}

impl Ask {
    /// The ordinary outcome.
    pub const APPROVED: &str = "approved";
    /// In `editable`, the whole of a value that is not an object.
    pub const WHOLE: &str = "value";
    /// The extras of a node that asks.
    pub const EXTRAS: [&str; 2] = ["note", "decidedBy"];

    /// Describes the question, whose fields' paths begin with `prefix`.
    pub fn describe_at(&self, prefix: &str, node: &mut Description) {
        let field = |name: &str| format!("{prefix}{name}");
        node.template(&field("prompt"), &self.prompt);
        for (list, people) in [("reviewers", &self.reviewers), ("escalateTo", &self.escalate_to)] {
            for (kind, names) in [("users", &people.users), ("groups", &people.groups)] {
                for (index, name) in names.iter().enumerate() {
                    node.template(&field(&format!("{list}.{kind}.{index}")), name);
                }
            }
        }
        self.notify.iter().for_each(|name| node.callee(&field("notify"), name));
        match (self.on_expiry == OnExpiry::Escalate, self.escalate_to.is_empty()) {
            (true, true) => node.problem(&field("onExpiry"), "`escalate` needs `escalateTo`"),
            (false, false) => {
                node.part(&field("escalateTo"), Part::Warning("has no effect without `onExpiry: escalate`".into()));
            }
            _ => {}
        }
        if self.expires_after.is_none() && self.on_expiry != OnExpiry::Reject {
            node.problem(&field("onExpiry"), "needs `expiresAfter`");
        }
    }
}

impl Describe for Ask {
    fn describe(&self, node: &mut Description) {
        node.role = Role::Gate;
        node.outcomes([Self::APPROVED]);
        node.extras.extend(Self::EXTRAS);
        self.describe_at("", node);
    }
}

/// `true`, `false`, or the fields of an `approval`.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum RequireApproval {
    /// Whether to ask, with every default.
    Plain(bool),
    /// How to ask.
    With(Box<Ask>),
}

impl RequireApproval {
    /// The question, unless none is wanted.
    pub fn ask(&self) -> Option<Cow<'_, Ask>> {
        match self {
            Self::Plain(wanted) => wanted.then(Cow::default),
            Self::With(ask) => Some(Cow::Borrowed(ask)),
        }
    }
}

impl<'de> Deserialize<'de> for RequireApproval {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        /// The API server checks no field names where a schema has no type, and a misspelt `reviewers` would let
        /// anyone decide.
        #[derive(Deserialize)]
        struct Checked {
            #[serde(flatten)]
            ask: Ask,
            #[serde(flatten)]
            unknown: serde_json::Map<String, Value>,
        }
        match Value::deserialize(deserializer)? {
            Value::Bool(wanted) => Ok(Self::Plain(wanted)),
            fields @ Value::Object(_) => {
                let Checked { ask, unknown } = Checked::deserialize(fields).map_err(D::Error::custom)?;
                let refuse = |name| Err(D::Error::custom(format!("unknown field `{name}`")));
                unknown.keys().next().map_or_else(|| Ok(Self::With(Box::new(ask))), refuse)
            }
            _ => Err(D::Error::custom("expected true, false or the fields of an `approval`")),
        }
    }
}

impl JsonSchema for RequireApproval {
    fn schema_name() -> Cow<'static, str> {
        "RequireApproval".into()
    }

    fn inline_schema() -> bool {
        true
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let mut schema = Ask::json_schema(generator);
        ["type", "description"].into_iter().for_each(|keyword| drop(schema.remove(keyword)));
        schema.insert("title".into(), "boolean or object".into());
        schema.insert("x-kubernetes-preserve-unknown-fields".into(), true.into());
        schema
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn require_approval_is_a_boolean_or_known_fields() {
        let read = |value| serde_json::from_value::<RequireApproval>(value).map_err(|error| error.to_string());
        assert_eq!(read(json!(false)).unwrap().ask(), None);
        assert_eq!(*read(json!(true)).unwrap().ask().unwrap(), Ask::default());
        assert_eq!(read(json!({"editable": ["a"]})).unwrap().ask().unwrap().editable, ["a".into()]);
        assert_eq!(read(json!({"reviewer": {}})).unwrap_err(), "unknown field `reviewer`");
        assert!(read(json!("yes")).is_err());
    }
}
