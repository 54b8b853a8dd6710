//! Model: a language model and how to reach it.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{HttpAccess, Json, Money, Readiness, SecretSource};

/// Which model to call, where, and with which key.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "weir.dev",
    version = "v1alpha1",
    kind = "Model",
    namespaced,
    category = "weir",
    status = "Readiness",
    doc = "A language model that nodes can call. A node with no `model` uses the one named `default`.",
    printcolumn(name = "Provider", type_ = "string", json_path = ".spec.provider"),
    printcolumn(name = "Model", type_ = "string", json_path = ".spec.model"),
    printcolumn(name = "Ready", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].status"#),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
pub struct ModelSpec {
    /// The protocol. `openai` is any server that has `url` + `/chat/completions`.
    pub provider: Provider,
    /// The model's name at the provider.
    pub model: String,
    /// The base URL of the provider's API. Defaults to the provider's public one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// The API key. Leave it out for a server that needs none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub api_key_from: Option<SecretSource>,
    /// Models that take over, in order, when this one has an outage or is rate limited. Their own `fallbacks` are
    /// not followed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 8))]
    pub fallbacks: Vec<String>,
    /// What tokens cost. With it, status shows each call's cost.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub price: Option<Price>,
    /// The most calls that one executor makes to this Model at once. Unlimited by default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub max_concurrency: Option<u32>,
    /// More fields for the body of each request, in the provider's own terms, such as `{reasoning_effort: low}`. They
    /// are merged over the fields that Weir sets.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parameters: Option<Json>,
    /// Whether to ask for answers as streams. Defaults to true.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stream: Option<bool>,
    /// How the server is reached.
    #[serde(flatten)]
    pub access: HttpAccess,
}

impl ModelSpec {
    /// Every mistake that the schema cannot catch, each starting with its field.
    pub fn problems(&self) -> Vec<String> {
        let mut problems = self.access.problems();
        problems.extend(self.url.iter().filter_map(|url| super::url_problem("url", url)));
        if self.parameters.as_ref().is_some_and(|parameters| !parameters.is_object()) {
            problems.push("parameters: must be a map".into());
        }
        if self.max_concurrency == Some(0) {
            problems.push("maxConcurrency: must be at least 1".into());
        }
        problems
    }
}

/// The protocols that Weir speaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Provider {
    Openai,
}

/// The price of a million tokens, in any one currency.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Price {
    /// For tokens sent to the model.
    #[serde(default)]
    pub input: Money,
    /// For tokens that the model writes.
    #[serde(default)]
    pub output: Money,
}
