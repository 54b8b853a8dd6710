//! Nodes that call language models.

use std::collections::HashSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Describe, Description};
use crate::api::{Json, Text};

const MODEL_EXTRAS: [&str; 3] = ["model", "usage", "stopReason"];

/// Asks a model once and gives its answer. Extras: `model`, `usage` and `stopReason`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Llm {
    /// The Model. Defaults to `default`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// The system prompt. A template.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub instructions: Option<Text>,
    /// The user's message. A template; defaults to the input.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prompt: Option<Text>,
    /// Images that go with the prompt. Each is a template that gives an image (`{mediaType, data}`, as `http` does), a
    /// `data:` URL, a public HTTPS URL, or a list of these.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 100))]
    pub images: Vec<Text>,
    /// A JSON Schema. With it the output is JSON that fits; an answer that does not goes back to the model once.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub schema: Option<Json>,
    /// Lower is more predictable. Defaults to the provider's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub temperature: Option<f64>,
    /// The most tokens in the answer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_tokens: Option<u32>,
}

impl Describe for Llm {
    fn describe(&self, node: &mut Description) {
        node.extras.extend(MODEL_EXTRAS);
        node.model("model", self.model.as_deref());
        node.template("instructions", &self.instructions);
        node.template("prompt", &self.prompt);
        self.images.iter().enumerate().for_each(|(index, image)| node.template(&format!("images.{index}"), image));
        node.schema("schema", &self.schema);
        node.bound("temperature", self.temperature, 0.0..=2.0);
        node.bound("maxTokens", self.max_tokens, 1..=10_000_000);
    }
}

/// Has a model choose a category, ends in it, and passes its input on. Extras: as `llm`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Classify {
    /// The Model. Defaults to `default`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// The categories, which are the node's outcomes.
    #[schemars(length(min = 1, max = 256))]
    pub categories: Vec<Text>,
    /// Guidance for the model. A template.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub instructions: Option<Text>,
    /// The outcome when no category fits. The model is offered it as its way out, and it is taken when the answer
    /// names no category. Without it, such an answer is the error `unmatched`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fallback: Option<Text>,
}

impl Classify {
    /// The categories, and the fallback if it is not one of them.
    pub fn choices(&self) -> impl Iterator<Item = &Text> {
        self.categories.iter().chain(self.fallback.iter().filter(|fallback| !self.categories.contains(fallback)))
    }
}

impl Describe for Classify {
    fn describe(&self, node: &mut Description) {
        node.outcomes(self.choices());
        node.extras.extend(MODEL_EXTRAS);
        node.model("model", self.model.as_deref());
        node.template("instructions", &self.instructions);
        if self.categories.is_empty() {
            node.problem("categories", "needs at least one category");
        }
        let mut seen = HashSet::new();
        for (index, category) in self.categories.iter().enumerate() {
            if category.trim().is_empty() {
                node.problem(&format!("categories.{index}"), "is empty");
            } else if !seen.insert(category.to_lowercase()) {
                node.problem(&format!("categories.{index}"), format!("`{category}` is there twice; case is ignored"));
            }
        }
    }
}
