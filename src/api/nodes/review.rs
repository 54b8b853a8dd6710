//! Nodes that judge work, and those that have it done again until it is good.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Describe, Description, Domains, PASS, Role, Test};
use crate::api::{Json, Text, limits};

/// The score that is enough, unless a `threshold` says otherwise.
pub const THRESHOLD: f64 = 8.0;

/// Has a draft written, reviewed and rewritten until it scores enough, and gives the last. Extras: `score`, `review`,
/// `iterations`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Critic {
    /// The node that writes: from the input, then from it, the last draft and its review.
    pub writer: Text,
    /// The node that reviews. It gives `SCORE: N`, a number, or an object with `score`.
    pub reviewer: Text,
    /// The score that is enough. Defaults to 8.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub threshold: Option<f64>,
    /// The most drafts. Defaults to 3.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_iterations: Option<u32>,
}

impl Describe for Critic {
    fn describe(&self, node: &mut Description) {
        node.extras.extend(["score", "review", "iterations"]);
        node.callee("writer", &self.writer);
        node.callee("reviewer", &self.reviewer);
        node.bound("threshold", self.threshold, 0.0..=100.0);
        node.bound("maxIterations", self.max_iterations, 1..=limits::ITERATIONS);
    }
}

/// Calls a node on its own last output, and gives the last: `done`, `limit_reached`, or `no_progress` at an output
/// seen before. Extra: `iterations`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Loop {
    /// The node to call. It has no edges.
    pub node: Text,
    /// When it is `done`: a `condition` whose input is each output.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub until: Option<Test>,
    /// The most turns. Defaults to 10.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_iterations: Option<u32>,
}

impl Loop {
    /// The outcome when `until` holds.
    pub const DONE: &str = "done";
    /// The outcome after the last turn allowed.
    pub const LIMIT_REACHED: &str = "limit_reached";
    /// The outcome at an output that was seen before.
    pub const NO_PROGRESS: &str = "no_progress";
}

impl Describe for Loop {
    fn describe(&self, node: &mut Description) {
        node.outcomes([Self::DONE, Self::LIMIT_REACHED, Self::NO_PROGRESS]);
        node.extras.push("iterations");
        node.callee("node", &self.node);
        self.until.iter().for_each(|until| until.describe("until.", node));
        node.bound("maxIterations", self.max_iterations, 1..=limits::ITERATIONS);
    }
}

/// Checks its input and the Run's evidence: ends in `pass` with the input, or in `verify_failed`. Extras: `failures`,
/// `evidence`, `score`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Verify {
    /// What the input must hold, or a list of such. Templates.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub contains: Option<Json>,
    /// What it must be, as text. A template.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub equals: Option<Json>,
    /// A JSON Schema that it must fit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub schema: Option<Json>,
    /// The fewest sources in the evidence.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub minimum_evidence: Option<u32>,
    /// The least share of those sources, 0 to 1, that it must cite.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub citation_coverage: Option<f64>,
    /// The only domains, with their subdomains, that evidence from the web may come from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 1000))]
    pub allowed_domains: Option<Vec<String>>,
    /// Conditions that must all hold.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 100))]
    pub assertions: Vec<Test>,
    /// Scores the input, if all else passes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub judge: Option<Judge>,
}

/// Who scores an answer, and by what.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Judge {
    /// A node, as a `critic`'s reviewer, in place of `model`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node: Option<Text>,
    /// The Model. Defaults to `default`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// What the input should achieve. A template; defaults to the Run's input.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub criteria: Option<Text>,
    /// The score that is enough. Defaults to 8.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub threshold: Option<f64>,
}

impl Describe for Verify {
    fn describe(&self, node: &mut Description) {
        node.role = Role::Gate;
        node.outcomes([PASS]);
        node.extras.extend(["failures", "evidence", "score"]);
        if *self == Self::default() {
            node.problem("", "checks nothing; give it `contains`, `schema`, `assertions` or another check");
        }
        node.templates("contains", &self.contains);
        node.templates("equals", &self.equals);
        node.schema("schema", &self.schema);
        node.bound("citationCoverage", self.citation_coverage, 0.0..=1.0);
        Domains::describe("allowedDomains", self.allowed_domains.as_deref(), node);
        for (index, assertion) in self.assertions.iter().enumerate() {
            assertion.describe(&format!("assertions.{index}."), node);
        }
        let Some(judge) = &self.judge else { return };
        node.template("judge.criteria", &judge.criteria);
        node.bound("judge.threshold", judge.threshold, 0.0..=100.0);
        match (&judge.node, &judge.model) {
            (Some(_), Some(_)) => node.problem("judge", "use `node` or `model`, but not both"),
            (Some(name), None) => node.callee("judge.node", name),
            (None, model) => node.model("judge.model", model.as_deref()),
        }
    }
}
