//! Skill: what several agents share.

use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::nodes::{AgentTool, Description};
use super::{FlowSpec, Node, Readiness, Text};

/// Instructions, and the tools that they speak of.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "weir.dev",
    version = "v1alpha1",
    kind = "Skill",
    namespaced,
    category = "weir",
    status = "Readiness",
    doc = "Instructions, tools and reference files for agents. A Run pins it when it starts.",
    printcolumn(name = "Ready", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].status"#),
    printcolumn(name = "Description", type_ = "string", json_path = ".spec.description"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(default)]
pub struct SkillSpec {
    /// What it is for. A model that may load it on demand sees only this at first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// What the model is told. A template.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instructions: Option<Text>,
    /// Documents by name, which the model reads when it needs them.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub files: BTreeMap<String, String>,
    /// As an agent's `tools`: MCP servers, and nodes of this Skill.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 128))]
    pub tools: Vec<AgentTool>,
    /// The nodes that the tools call. They join each Flow that uses the Skill, so their names must differ from its own.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256))]
    pub nodes: Vec<Node>,
}

impl SkillSpec {
    /// Declares what it adds to an agent.
    pub fn describe(&self, agent: &mut Description) {
        agent.template("instructions", &self.instructions);
        AgentTool::describe_all(&self.tools, agent);
    }
}

impl FlowSpec {
    /// Makes a Skill part of this Flow, so that whatever pins the one pins the other.
    pub fn absorb(&mut self, name: &str, mut skill: SkillSpec) -> Result<(), String> {
        if let Some(node) = skill.nodes.iter().find(|node| self.nodes.iter().any(|own| own.name == node.name)) {
            let node = &node.name;
            return Err(format!("Skill `{name}` has a node `{node}`, and so has the Flow or another of its Skills"));
        }
        self.nodes.append(&mut skill.nodes);
        self.skills.insert(name.into(), skill);
        Ok(())
    }
}
