//! Conditions, in the form that kstatus reads.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Time;

/// One aspect of an object's state.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    /// The aspect: `Ready`, `Reconciling`, `Stalled` or, on a Run, `Finished`.
    pub r#type: String,
    /// `True` or `False`.
    pub status: String,
    /// The cause, as one PascalCase word.
    pub reason: String,
    /// The cause, for people.
    #[serde(default)]
    pub message: String,
    /// The generation of the object that this describes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// When `status` last changed.
    pub last_transition_time: Time,
}

/// Where an object stands, which decides its `Ready`, `Reconciling` and `Stalled` conditions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Health {
    /// It is as it should be.
    Ready,
    /// It is on its way, or waits for something that may yet come.
    Reconciling,
    /// Only a person can mend it.
    Stalled,
}

impl Health {
    /// The conditions that are set, with their truth. kstatus wants the two abnormal ones absent unless true.
    pub fn aspects(self) -> Vec<(&'static str, bool)> {
        match self {
            Self::Ready => vec![("Ready", true)],
            Self::Reconciling => vec![("Ready", false), ("Reconciling", true)],
            Self::Stalled => vec![("Ready", false), ("Stalled", true)],
        }
    }
}

/// Replaces `conditions` with `aspects`, keeping the transition time of each one whose truth has not changed.
pub fn set_conditions(
    conditions: &mut Vec<Condition>,
    aspects: &[(&str, bool)],
    (reason, message): (&str, &str),
    generation: Option<i64>,
    now: Time,
) {
    let condition = |&(aspect, truth): &(&str, bool)| {
        let status = if truth { "True" } else { "False" };
        let unchanged = conditions.iter().find(|old| old.r#type == aspect && old.status == status);
        Condition {
            r#type: aspect.into(),
            status: status.into(),
            reason: reason.into(),
            message: message.into(),
            observed_generation: generation,
            last_transition_time: unchanged.map_or(now, |old| old.last_transition_time),
        }
    };
    *conditions = aspects.iter().map(condition).collect();
}

/// The status of an object that is only checked, and does nothing by itself.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Readiness {
    /// The generation that was last checked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// `Ready` is true if the object can be used; otherwise its message lists every problem.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
}
