//! Model: a language model and how to reach it.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{HttpAccess, Json, Money, Readiness, SecretSource, Text};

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
    /// The protocol. `openai` is any server that has `url` + `/chat/completions`, such as vLLM, LiteLLM or OpenRouter.
    /// `openaiResponses` is OpenAI's Responses API, and `azure` is Azure OpenAI.
    pub provider: Provider,
    /// The model's name at the provider; on Azure, the deployment's.
    pub model: String,
    /// The base URL of the provider's API. Defaults to the provider's public one; `azure` has none.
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
    /// The length of an embedding model's vectors, for models that offer a choice.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub dimensions: Option<u32>,
    /// For `azure`: a dated version of the API, such as `2024-10-21`. Without it the v1 API is used.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub api_version: Option<Text>,
    /// For `bedrock`: the region, and the keys that sign requests if there is no `apiKeyFrom`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub aws: Option<Aws>,
    /// How the server is reached.
    #[serde(flatten)]
    pub access: HttpAccess,
}

impl ModelSpec {
    /// Every mistake that the schema cannot catch, each starting with its field.
    pub fn problems(&self) -> Vec<String> {
        let mut problems = self.access.problems();
        problems.extend(self.url.iter().filter_map(|url| super::url_problem("url", url)));
        let (is_azure, is_bedrock) = (self.provider == Provider::Azure, self.provider == Provider::Bedrock);
        let signs = self.aws.as_ref().is_some_and(|aws| aws.secret_access_key_from.is_some());
        let mistakes = [
            (self.parameters.as_ref().is_some_and(|parameters| !parameters.is_object()), "parameters: must be a map"),
            (self.max_concurrency == Some(0), "maxConcurrency: must be at least 1"),
            (self.model.trim().is_empty(), "model: is empty"),
            (is_azure && self.url.is_none(), "url: `azure` needs one, such as https://NAME.openai.azure.com"),
            (!is_azure && self.api_version.is_some(), "apiVersion: is only for `azure`"),
            (is_bedrock && self.aws.is_none() && self.url.is_none(), "aws.region: `bedrock` needs one"),
            (!is_bedrock && self.aws.is_some(), "aws: is only for `bedrock`"),
            (signs && self.api_key_from.is_some(), "apiKeyFrom: set it or `aws.secretAccessKeyFrom`, not both"),
        ];
        problems.extend(mistakes.into_iter().filter(|(made, _)| *made).map(|(_, problem)| problem.into()));
        problems.extend(self.aws.iter().flat_map(Aws::problems));
        problems
    }
}

/// An AWS region and keys. A pod's or a node's own identity is never used.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Aws {
    /// The region, such as `eu-west-1`.
    pub region: String,
    /// The access key's ID.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub access_key_id: Option<String>,
    /// The access key's ID, from a Secret.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub access_key_id_from: Option<SecretSource>,
    /// The secret access key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub secret_access_key_from: Option<SecretSource>,
    /// The session token of temporary keys.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub session_token_from: Option<SecretSource>,
}

impl Aws {
    fn problems(&self) -> Vec<String> {
        let (has_id, signs) = (self.access_key_id.is_some(), self.secret_access_key_from.is_some());
        let mut problems =
            Vec::from_iter(super::twin_problem("aws.accessKeyId", has_id, &self.access_key_id_from, signs));
        if !signs && (has_id || self.access_key_id_from.is_some() || self.session_token_from.is_some()) {
            problems.push("aws.secretAccessKeyFrom: is needed with the other keys".into());
        }
        // It becomes part of a host name.
        if self.region.is_empty() || !self.region.chars().all(|c| c.is_ascii_alphanumeric() || c == '-') {
            problems.push(format!("aws.region: `{}` is not a region such as eu-west-1", self.region));
        }
        problems
    }
}

/// The protocols that Weir speaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Provider {
    Openai,
    OpenaiResponses,
    Azure,
    Anthropic,
    Gemini,
    Mistral,
    Ollama,
    Bedrock,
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_provider_says_what_it_lacks() {
        let key = json!({"secretKeyRef": {"name": "s", "key": "k"}});
        for (mut spec, fields) in [
            (json!({"provider": "ollama"}), ""),
            (json!({"provider": "azure", "aws": {"region": "a.example/"}}), "url aws aws.region"),
            (json!({"provider": "bedrock", "apiVersion": "1"}), "apiVersion aws.region"),
            (json!({"provider": "bedrock", "aws": {"region": "r", "secretAccessKeyFrom": key}}), "aws.accessKeyId"),
            (json!({"provider": "bedrock", "aws": {"region": "r", "accessKeyId": "a"}}), "aws.secretAccessKeyFrom"),
        ] {
            spec["model"] = "m".into();
            let problems = serde_json::from_value::<ModelSpec>(spec).unwrap().problems();
            let named: Vec<_> = problems.iter().filter_map(|problem| problem.split(':').next()).collect();
            assert_eq!(named.join(" "), fields);
        }
    }
}
