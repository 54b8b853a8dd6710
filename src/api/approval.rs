//! Approval: one question that a Run asks people.

use std::collections::BTreeMap;
use std::fmt;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Condition, Health, Json, Text, Time, is_default, set_conditions};

/// The question, which never changes, and then its decision.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "weir.dev",
    version = "v1alpha1",
    kind = "Approval",
    namespaced,
    category = "weir",
    status = "ApprovalStatus",
    doc = "One question of one Run. Weir creates it, and a reviewer answers it by setting `spec.decision`.",
    selectable = ".spec.run",
    selectable = ".status.phase",
    printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"),
    printcolumn(name = "Run", type_ = "string", json_path = ".spec.run"),
    printcolumn(name = "Reviewers", type_ = "string", json_path = ".status.reviewers"),
    printcolumn(name = "By", type_ = "string", json_path = ".spec.decision.by"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(name = "Question", type_ = "string", json_path = ".status.summary"),
    printcolumn(name = "Path", type_ = "string", json_path = ".spec.path", priority = 1),
    printcolumn(name = "Expires", type_ = "string", json_path = ".spec.expiresAt", priority = 1)
)]
#[serde(rename_all = "camelCase")]
pub struct ApprovalSpec {
    /// The Run that asks.
    pub run: String,
    /// The path of the execution that asks, such as `each/3/review`.
    pub path: String,
    /// The question.
    pub prompt: String,
    /// What is under review: whole up to 128 KiB, and beyond that a preview.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value: Option<Json>,
    /// Whether `value` is a preview.
    #[serde(default, skip_serializing_if = "is_default")]
    pub truncated: bool,
    /// Who may decide. With nobody listed, anyone who may patch this object.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reviewers: Reviewers,
    /// The fields of `value` that a reviewer who approves may replace.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub editable: Vec<String>,
    /// When it is too late to decide.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<Time>,
    /// What happens then.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub on_expiry: Option<OnExpiry>,
    /// How the question came to these reviewers, if it was delegated or escalated.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub history: Option<String>,
    /// The answer. It is set once.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub decision: Option<Decision>,
}

/// People, as the API server knows them. `kubectl auth whoami` shows a user's name and groups.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Reviewers {
    /// User names.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub users: Vec<Text>,
    /// Groups, any member of which counts.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub groups: Vec<Text>,
}

impl Reviewers {
    /// Whether nobody is listed.
    pub fn is_empty(&self) -> bool {
        is_default(self)
    }
}

impl fmt::Display for Reviewers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let groups = self.groups.iter().map(|group| format!("group {group}"));
        let all: Vec<_> = self.users.iter().map(Text::to_string).chain(groups).collect();
        f.write_str(&if all.is_empty() { "anyone".into() } else { all.join(", ") })
    }
}

/// What an expiry does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum OnExpiry {
    #[default]
    Reject,
    Approve,
    Escalate,
}

/// A reviewer's answer. It is journaled, so its shape is part of the journal's format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Decision {
    /// The node's outcome, or `delegated` to ask others instead.
    pub verdict: Verdict,
    /// Why. The flow reads it as `nodes.NAME.note`.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 16_384))]
    pub note: String,
    /// With `approved`: new values for `editable` fields.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub edits: BTreeMap<String, Json>,
    /// With `delegated`: who is to decide.
    #[serde(default, skip_serializing_if = "is_default")]
    pub delegate_to: Reviewers,
    /// The name of the user who decides. The API server refuses any but the caller's own.
    #[serde(default)]
    pub by: String,
}

/// The answers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Approved,
    Rejected,
    ChangesRequested,
    Delegated,
}

impl Decision {
    /// Why this cannot be the decision of a question with these `editable` fields, if it cannot.
    pub fn problem(&self, editable: &[String]) -> Option<String> {
        if let Some(field) = self.edits.keys().find(|field| !editable.contains(field)) {
            let allowed =
                if editable.is_empty() { "nothing is".into() } else { format!("only {}", editable.join(", ")) };
            Some(format!("`{field}` is not editable: {allowed}"))
        } else if !self.edits.is_empty() && self.verdict != Verdict::Approved {
            Some("edits go only with the verdict `approved`".into())
        } else if self.delegate_to.is_empty() == (self.verdict == Verdict::Delegated) {
            Some("the verdict `delegated`, and no other, needs `delegateTo`".into())
        } else {
            None
        }
    }
}

impl fmt::Display for Decision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.verdict {
            Verdict::Approved if self.edits.is_empty() => f.write_str("approved"),
            Verdict::Approved => f.write_str("approved with edits"),
            Verdict::Rejected => f.write_str("rejected"),
            Verdict::ChangesRequested => f.write_str("sent back for changes"),
            Verdict::Delegated => write!(f, "delegated to {}", self.delegate_to),
        }?;
        let mut parts = [(" by ", &self.by), (": ", &self.note)].into_iter().filter(|(_, text)| !text.is_empty());
        parts.try_for_each(|(joint, text)| write!(f, "{joint}{text}"))
    }
}

/// Where the question stands.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct ApprovalStatus {
    /// Every phase but Pending is final. Withdrawn means that its node or its Run ended first.
    pub phase: ApprovalPhase,
    /// The beginning of the prompt, for `kubectl get`.
    pub summary: String,
    /// The reviewers in one line, for `kubectl get`.
    pub reviewers: String,
    /// The generation that this status describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// `Ready` is true once it is approved, and `Finished` in any final phase.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
}

/// The phases of an Approval.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ApprovalPhase {
    #[default]
    Pending,
    Approved,
    Rejected,
    ChangesRequested,
    Delegated,
    Expired,
    Withdrawn,
}

impl Approval {
    /// Where it stands, even if its status has not caught up. It is Pending past its expiry until that is settled.
    pub fn phase(&self) -> ApprovalPhase {
        match (self.status.as_ref().map(|status| status.phase).unwrap_or_default(), &self.spec.decision) {
            (ApprovalPhase::Pending, Some(_)) if self.decided_late() => ApprovalPhase::Expired,
            (ApprovalPhase::Pending, Some(decision)) => match decision.verdict {
                Verdict::Approved => ApprovalPhase::Approved,
                Verdict::Rejected => ApprovalPhase::Rejected,
                Verdict::ChangesRequested => ApprovalPhase::ChangesRequested,
                Verdict::Delegated => ApprovalPhase::Delegated,
            },
            (phase, _) => phase,
        }
    }

    /// An admission policy cannot read a clock, so a decision gets in for as long as nobody has marked the expiry. The
    /// API server does note when each field was written.
    fn decided_late(&self) -> bool {
        let entries = self.metadata.managed_fields.iter().flatten();
        let deciding = entries.filter(|entry| {
            entry.fields_v1.as_ref().is_some_and(|fields| fields.0.pointer("/f:spec/f:decision").is_some())
        });
        let decided = deciding.filter_map(|entry| entry.time.as_ref()).map(|time| Time(time.0)).min();
        decided.zip(self.spec.expires_at).is_some_and(|(decided, expires)| decided > expires)
    }

    /// Whether a decision made `now` would count.
    pub fn is_open(&self, now: Time) -> bool {
        self.phase() == ApprovalPhase::Pending && self.spec.expires_at.is_none_or(|expires| now < expires)
    }

    /// What became of it, in words that follow its name.
    pub fn story(&self, phase: ApprovalPhase) -> String {
        match (phase, &self.spec.decision) {
            (ApprovalPhase::Expired, _) => "expired with no decision".into(),
            (ApprovalPhase::Withdrawn, _) => "was withdrawn, because its node or its Run ended".into(),
            (_, Some(decision)) => format!("was {decision}"),
            (_, None) => format!("waits for {}", self.spec.reviewers),
        }
    }

    /// The status that it should have. If it is still Pending, it goes to `unless_settled`.
    pub fn next_status(&self, unless_settled: ApprovalPhase, now: Time) -> ApprovalStatus {
        let phase = Some(self.phase()).filter(|phase| *phase != ApprovalPhase::Pending).unwrap_or(unless_settled);
        let mut aspects = match phase {
            ApprovalPhase::Pending => Health::Reconciling,
            ApprovalPhase::Approved => Health::Ready,
            _ => Health::Stalled,
        }
        .aspects();
        aspects.push(("Finished", phase != ApprovalPhase::Pending));
        let mut conditions = self.status.as_ref().map(|status| status.conditions.clone()).unwrap_or_default();
        let (generation, message) = (self.metadata.generation, line(&format!("it {}", self.story(phase)), 256));
        set_conditions(&mut conditions, &aspects, (&format!("{phase:?}"), &message), generation, now);
        let (summary, reviewers) = (line(&self.spec.prompt, 80), line(&self.spec.reviewers.to_string(), 40));
        ApprovalStatus { phase, summary, reviewers, observed_generation: generation, conditions }
    }
}

/// Text as one line of at most `width` characters.
fn line(text: &str, width: usize) -> String {
    let mut characters = text.trim().chars().map(|c| if c.is_control() { ' ' } else { c });
    let mut line: String = characters.by_ref().take(width).collect();
    if characters.next().is_some() {
        line.pop();
        line.push('…');
    }
    line
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn decided(at: &str, status: Value) -> Approval {
        let written = json!({"time": at, "fieldsV1": {"f:spec": {"f:decision": {}}}});
        let spec = json!({
            "run": "r", "path": "p", "prompt": "Pay?\nReally?", "expiresAt": "2030-01-01T00:00:00Z",
            "decision": {"verdict": "approved", "by": "ann"},
        });
        serde_json::from_value(json!({"metadata": {"managedFields": [written]}, "spec": spec, "status": status}))
            .unwrap()
    }

    #[test]
    fn a_decision_counts_only_if_it_came_first() {
        let (early, late) = ("2029-12-31T23:59:59Z", "2030-01-01T00:00:01Z");
        assert_eq!(decided(early, json!(null)).phase(), ApprovalPhase::Approved);
        assert_eq!(decided(late, json!({"phase": "Pending"})).phase(), ApprovalPhase::Expired);
        assert_eq!(decided(early, json!({"phase": "Withdrawn"})).phase(), ApprovalPhase::Withdrawn);
        let status = decided(early, json!(null)).next_status(ApprovalPhase::Expired, Time::now());
        assert_eq!((status.phase, &*status.summary), (ApprovalPhase::Approved, "Pay? Really?"));
        assert_eq!(status.conditions[0].message, "it was approved by ann");
    }

    #[test]
    fn a_decision_must_fit_its_question() {
        let problem = |decision| serde_json::from_value::<Decision>(decision).unwrap().problem(&["to".into()]);
        assert_eq!(problem(json!({"verdict": "approved", "edits": {"to": 1}})), None);
        assert_eq!(problem(json!({"verdict": "delegated", "delegateTo": {"users": ["bo"]}})), None);
        assert_eq!(
            problem(json!({"verdict": "approved", "edits": {"sum": 1}})).unwrap(),
            "`sum` is not editable: only to"
        );
        assert!(problem(json!({"verdict": "rejected", "edits": {"to": 1}})).is_some());
        assert!(problem(json!({"verdict": "delegated"})).is_some());
        assert!(problem(json!({"verdict": "approved", "delegateTo": {"users": ["bo"]}})).is_some());
    }
}
