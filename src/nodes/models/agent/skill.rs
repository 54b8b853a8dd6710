//! A Skill as a tool: it gives its instructions, or one of its files.

use serde_json::{Value, json};

use crate::api::{Fault, SkillSpec};
use crate::nodes::{Context, Tool};

/// A Skill that the Run has pinned.
#[derive(Clone, Copy)]
pub struct Skill<'a> {
    pub name: &'a str,
    pub spec: &'a SkillSpec,
}

impl<'a> Skill<'a> {
    pub fn pinned(cx: &Context<'a>, name: &'a str) -> Result<Self, Fault> {
        let absent = || Fault::failed(format!("Skill `{name}` was not pinned when the Run began"));
        Ok(Self { name, spec: cx.plan.spec.skills.get(name).ok_or_else(absent)? })
    }

    /// `loaded` says whether the model has its instructions already.
    pub fn tool(self, loaded: bool) -> Tool {
        let mut parameters = json!({"type": "object", "properties": {}});
        if !self.spec.files.is_empty() {
            let names: Vec<_> = self.spec.files.keys().collect();
            parameters["properties"]["file"] =
                json!({"type": "string", "enum": names, "description": "A file to read"});
        }
        let purpose = self.spec.description.as_deref().unwrap_or_default();
        let usage = if loaded {
            "Reads one of the files that your instructions come with."
        } else {
            "Call this with no arguments to get the instructions and tools of this skill."
        };
        Tool { name: self.name.into(), description: format!("{purpose}\n{usage}").trim().into(), parameters }
    }

    pub fn read(self, cx: &Context<'_>, arguments: &Value) -> Result<String, Fault> {
        match arguments["file"].as_str().and_then(|name| self.spec.files.get(name)) {
            Some(file) => Ok(file.clone()),
            None => cx.text(self.spec.instructions.as_deref().unwrap_or("The skill is loaded.")),
        }
    }
}
