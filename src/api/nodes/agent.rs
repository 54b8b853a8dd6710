//! The `agent` node.

use std::collections::HashSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Ask, Describe, Description, Guardrails, Llm, Part, RequireApproval, Role};
use crate::api::{Duration, Json, Kind, Text, is_default};

/// Has a model call tools until it has an answer. Extras: those of `llm`, `turns` and `toolCalls`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Agent {
    /// What it is asked.
    #[serde(flatten)]
    pub llm: Llm,
    /// A Skill. Its tools are added, and its instructions replace the agent's own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub skill: Option<String>,
    /// What the model may call. Each has one of `node`, `mcp` and `skill`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 128))]
    pub tools: Vec<AgentTool>,
    /// Recalls the earlier turns of the Run's `conversation`, and adds this one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub memory: Option<Memory>,
    /// Checks the prompt and the answer.
    #[serde(default, skip_serializing_if = "is_default")]
    pub guardrails: AgentGuardrails,
    /// The most model calls. Defaults to 25.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_steps: Option<u32>,
    /// Leaves out the oldest turns, and then tool results, to keep each request within about this many tokens.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_input_tokens: Option<u32>,
    /// Asks a person about the answer: `true`, or the fields of an `approval`. The node is then a gate.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub review: Option<RequireApproval>,
}

impl Describe for Agent {
    fn describe(&self, node: &mut Description) {
        self.llm.describe(node);
        node.extras.extend(["turns", "toolCalls"]);
        node.bound("maxSteps", self.max_steps, 1..=1_000);
        node.bound("maxInputTokens", self.max_input_tokens, 1..=100_000_000);
        AgentTool::describe_all(&self.tools, node);
        if let Some(skill) = &self.skill {
            node.need("skill", Kind::Skill, skill);
            if self.llm.instructions.is_some() {
                node.part("instructions", Part::Warning("those of the `skill` replace these, if it has any".into()));
            }
        }
        if let Some(memory) = &self.memory {
            node.template("memory.conversation", &memory.conversation);
            node.bound("memory.window", Some(memory.window), 0..=1_000);
        }
        self.guardrails.inbound.iter().for_each(|checks| checks.describe_at("guardrails.inbound.", node));
        self.guardrails.outbound.iter().for_each(|checks| checks.describe_at("guardrails.outbound.", node));
        if let Some(ask) = self.review.as_ref().and_then(RequireApproval::ask) {
            node.role = Role::Gate;
            node.extras.extend(Ask::EXTRAS);
            ask.describe_at("review.", node);
        }
    }
}

/// The checks around an agent's turn.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct AgentGuardrails {
    /// On the prompt, before anything else. A match blocks, by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inbound: Option<Guardrails>,
    /// On the answer, before memory keeps it. A match is masked, by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outbound: Option<Guardrails>,
}

/// One tool, or one source of several.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct AgentTool {
    /// A node with no edges, of any type.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<Text>,
    /// An `mcp` Connection, whose tools are all offered.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mcp: Option<String>,
    /// A Skill that the model loads when it needs it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub skill: Option<String>,
    /// The tool's name; defaults to the node's or Skill's. For a server or toolset, a prefix.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<Text>,
    /// Tells the model when to use it. Defaults to the node's or Skill's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<Text>,
    /// The JSON Schema of the arguments, which become the node's input. By default they are what the node's `fromAi`
    /// calls name, or else one text, `input`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input_schema: Option<Json>,
    /// Of a server or toolset: the only tools to offer.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 256))]
    pub allow: Option<Vec<Text>>,
    /// Asks a person about each call's arguments: `true`, or the fields of an `approval`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub require_approval: Option<RequireApproval>,
}

impl AgentTool {
    /// Describes a list in a field named `tools`.
    pub fn describe_all(tools: &[Self], node: &mut Description) {
        let mut names = HashSet::new();
        for (index, tool) in tools.iter().enumerate() {
            let field = |name: &str| format!("tools.{index}{name}");
            match (&tool.node, &tool.mcp, &tool.skill) {
                (Some(name), None, None) => node.callee(&field(".node"), name),
                (None, Some(name), None) => node.need(&field(".mcp"), Kind::Connection, name),
                (None, None, Some(name)) => node.need(&field(".skill"), Kind::Skill, name),
                _ => node.problem(&field(""), "needs exactly one of `node`, `mcp` and `skill`"),
            }
            node.schema(&field(".inputSchema"), &tool.input_schema);
            if tool.input_schema.is_some() && tool.node.is_none() {
                node.problem(&field(".inputSchema"), "goes with `node`");
            }
            if tool.allow.is_some() && tool.skill.is_some() {
                node.problem(&field(".allow"), "goes with `mcp` or a toolset");
            }
            if let Some(ask) = tool.require_approval.as_ref().and_then(RequireApproval::ask) {
                ask.describe_at(&field(".requireApproval."), node);
            }
            match tool.own_name() {
                Some("") => node.problem(&field(".name"), "is empty"),
                // A server or a toolset may be listed twice, with another `allow` and `requireApproval`.
                Some(name) if tool.mcp.is_none() && tool.allow.is_none() && !names.insert(name) => {
                    node.problem(&field(""), format!("two tools are named `{name}`; give one a `name`"));
                }
                _ => {}
            }
        }
    }

    /// Its `name`, or that of what it names.
    pub fn own_name(&self) -> Option<&str> {
        self.name.as_deref().or(self.node.as_deref()).or(self.skill.as_deref()).or(self.mcp.as_deref())
    }

    /// Whether `allow` lets this tool of a server or toolset through.
    pub fn allows(&self, tool: &str) -> bool {
        self.allow.as_ref().is_none_or(|allowed| allowed.iter().any(|name| &**name == tool))
    }
}

/// What an agent remembers from one Run to the next.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Memory {
    /// Names the conversation, in the namespace. A template; defaults to the Run's `conversation`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub conversation: Option<Text>,
    /// How many turns are recalled. A turn is a prompt, its tool calls and its answer.
    pub window: u32,
    /// How long each turn is kept.
    pub ttl: Duration,
    /// Gives the model tools to keep facts, which it then sees in every conversation of this Flow.
    #[serde(skip_serializing_if = "is_default")]
    pub facts: bool,
}

impl Default for Memory {
    fn default() -> Self {
        Self { conversation: None, window: 20, ttl: Duration::seconds(30 * 86_400), facts: false }
    }
}
