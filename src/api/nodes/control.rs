//! Nodes that steer a flow.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Describe, Description, Part, Role};
use crate::api::{FlowKind, Json, OnError, Text, is_default, limits};

/// Where the flow begins; passes the Run's input on. With one, every other node must be reachable from it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Start {
    /// A JSON Schema that the input must fit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub schema: Option<Json>,
}

impl Describe for Start {
    fn describe(&self, node: &mut Description) {
        node.role = Role::Start;
        node.schema("schema", &self.schema);
    }
}

/// Gives the Run's output. It does not stop other branches.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct End {
    /// The output: any JSON, in which text is a template. Defaults to the input.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value: Option<Json>,
    /// A JSON Schema that the output must fit. Text that holds JSON is parsed first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub schema: Option<Json>,
    /// What the output is, for those who call the flow.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub description: Option<Text>,
}

impl Describe for End {
    fn describe(&self, node: &mut Description) {
        node.role = Role::End;
        node.templates("value", &self.value);
        node.schema("schema", &self.schema);
    }
}

/// A remark that is shown in drawings of the flow. It never runs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Note {
    /// The remark. It is not a template.
    #[serde(default)]
    pub text: Text,
    /// A CSS colour.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub color: Option<String>,
}

impl Describe for Note {
    fn describe(&self, node: &mut Description) {
        node.role = Role::Note;
    }
}

/// Ends in `true` or `false`, and passes its input on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    /// What decides.
    #[serde(flatten)]
    pub test: Test,
    /// The output if true, in place of the input. A template.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub true_message: Option<Text>,
    /// The output if false, in place of the input. A template.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub false_message: Option<Text>,
}

impl Describe for Condition {
    fn describe(&self, node: &mut Description) {
        node.outcomes(["true", "false"]);
        self.test.describe("", node);
        node.template("trueMessage", &self.true_message);
        node.template("falseMessage", &self.false_message);
    }
}

/// A question about a value: an expression, or a comparison.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Test {
    /// A Python expression, in place of `value`, `operator` and `match`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expression: Option<Text>,
    /// What to compare. A template; defaults to the input.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value: Option<Json>,
    /// How to compare. `equals` (the default) compares as text, exactly; `greaterThan` and `lessThan` need numbers;
    /// `contains` and `in` look in a list or in text; `matches` searches for a regular expression.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub operator: Option<Operator>,
    /// What to compare it with. A template.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub r#match: Option<Json>,
}

impl Test {
    /// Describes the test, whose fields' paths begin with `prefix`.
    pub fn describe(&self, prefix: &str, node: &mut Description) {
        let field = |name| format!("{prefix}{name}");
        node.expression(&field("expression"), &self.expression);
        node.templates(&field("value"), &self.value);
        node.templates(&field("match"), &self.r#match);
        let compares = self.value.is_some() || self.operator.is_some() || self.r#match.is_some();
        if self.expression.is_some() && compares {
            node.problem(&field("expression"), "use `expression`, or `value`, `operator` and `match`, but not both");
        } else if self.expression.is_none() && self.r#match.is_none() {
            node.problem(prefix.trim_end_matches('.'), "needs `expression` or `match`");
        }
        if let (Some(Operator::Matches), Some(Value::String(pattern))) = (self.operator, self.r#match.as_deref()) {
            node.part(&field("match"), Part::Pattern(pattern.clone()));
        }
    }
}

/// The comparisons.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Operator {
    #[default]
    Equals,
    NotEquals,
    Contains,
    NotContains,
    GreaterThan,
    LessThan,
    In,
    Matches,
}

/// Ends in the first route with a keyword in the input, and passes the input on. With none, it ends in `unmatched` if
/// an edge names that, and otherwise in the first route.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Router {
    /// The routes, in the order in which they are tried.
    #[schemars(length(min = 1, max = 256))]
    pub routes: Vec<Route>,
}

/// One way out of a router.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Route {
    /// The outcome that edges name.
    pub outcome: Text,
    /// Text to look for anywhere in the input, ignoring case.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 1000))]
    pub keywords: Vec<Text>,
}

impl Describe for Router {
    fn describe(&self, node: &mut Description) {
        node.outcomes(self.routes.iter().map(|route| &route.outcome));
        if self.routes.is_empty() {
            node.problem("routes", "needs at least one route");
        }
        for (index, route) in self.routes.iter().enumerate() {
            if route.keywords.iter().any(|keyword| keyword.is_empty()) {
                node.problem(&format!("routes.{index}.keywords"), "an empty keyword would match everything");
            }
        }
    }
}

/// Merges the outputs of the branches that lead to it. Branches need no node to run at once.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Parallel {
    /// `text` (the default) joins them with blank lines, `list` lists them in edge order, and `object` keys them by
    /// node name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub merge: Merge,
}

/// The ways to merge.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Merge {
    #[default]
    Text,
    List,
    Object,
}

impl Describe for Parallel {
    fn describe(&self, _: &mut Description) {}
}

/// Heads a loop: ends in `continue` or `done`, and passes its input on. The extra `iteration` counts turns begun.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct While {
    /// A Python expression. Another turn begins while it is true.
    pub condition: Text,
    /// The most turns, after which the outcome is `done`. Defaults to 10.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = limits::ITERATIONS))]
    pub max_iterations: Option<u32>,
}

impl While {
    /// The outcome that begins a turn.
    pub const CONTINUE: &str = "continue";
    /// The outcome that ends the loop.
    pub const DONE: &str = "done";
}

impl Describe for While {
    fn describe(&self, node: &mut Description) {
        node.role = Role::While;
        node.outcomes([Self::CONTINUE, Self::DONE]);
        node.extras.push("iteration");
        node.expression("condition", &self.condition);
        node.bound("maxIterations", self.max_iterations, 1..=limits::ITERATIONS);
    }
}

/// Calls a node for each item of a list, and gives the list of its outputs in item order.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ForEach {
    /// The list, of at most 100,000 items. A template; defaults to the input.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub items: Option<Json>,
    /// The node to call, with each item as its input. It has no edges.
    pub node: Text,
    /// The most items under way at once, waiting ones included. Defaults to 10.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 10_000))]
    pub concurrency: Option<u32>,
    /// `fail` (the default) ends in an item's fault. `skip` leaves the item out, and lists it in the extra `failures`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub on_item_error: OnError,
    /// With `skip`, the most items that may fail. Unlimited by default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_failures: Option<u32>,
}

impl Describe for ForEach {
    fn describe(&self, node: &mut Description) {
        node.extras.push("failures");
        node.templates("items", &self.items);
        node.callee("node", &self.node);
        node.bound("concurrency", self.concurrency, 1..=10_000);
        if self.max_failures.is_some() && self.on_item_error == OnError::Fail {
            node.part("maxFailures", Part::Warning("has no effect without `onItemError: skip`".into()));
        }
    }
}

/// Runs another Flow on its input, with empty state, and gives that flow's output or ends in its fault.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SubFlow {
    /// The Flow's name.
    pub name: String,
    /// Its kind. Defaults to `Flow`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub kind: FlowKind,
    /// Runs it as a child Run on this ExecutorPool. By default, and on a laptop, it runs in place.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pool: Option<String>,
}

impl Describe for SubFlow {
    fn describe(&self, node: &mut Description) {
        node.part("name", Part::Need(self.kind.named(&self.name)));
    }
}

/// Waits, and then passes its input on. A Run that only waits, for long, gives up its pod meanwhile.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Wait {
    /// How long, such as `30s` or `7d`. A template.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub r#for: Option<Text>,
    /// Until when, with an offset, such as `2030-01-31T09:00:00Z`. A template.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub until: Option<Text>,
}

impl Wait {
    /// Reads the text of `until`.
    pub fn instant(text: &str) -> Result<crate::api::Time, String> {
        let invalid = |_| format!("`{text}` is not a time with an offset, such as 2030-01-31T09:00:00Z");
        text.trim().parse().map(crate::api::Time).map_err(invalid)
    }
}

impl Describe for Wait {
    fn describe(&self, node: &mut Description) {
        node.template("for", &self.r#for);
        node.template("until", &self.until);
        let (field, checked) = match (&self.r#for, &self.until) {
            (Some(text), None) if !text.contains('{') => ("for", text.trim().parse::<crate::api::Duration>().err()),
            (None, Some(text)) if !text.contains('{') => ("until", Self::instant(text).err()),
            (Some(_), None) | (None, Some(_)) => ("", None),
            _ => ("", Some("needs exactly one of `for` and `until`".into())),
        };
        checked.into_iter().for_each(|problem| node.problem(field, problem));
    }
}
