//! One configuration struct for each node type.
//!
//! To add a type, write its struct with a [`Describe`] impl, add a line to [`with_node_types`], and implement
//! `nodes::Execute` for it.

mod agent;
mod approval;
mod control;
mod data;
mod description;
mod files;
mod guardrails;
mod models;
mod protocols;
mod review;
mod text;
mod tools;
mod toolset;

pub use agent::*;
pub use approval::*;
pub use control::*;
pub use data::*;
pub use description::*;
pub use files::*;
pub use guardrails::*;
pub use models::*;
pub use protocols::*;
pub use review::*;
pub use text::*;
pub use tools::*;
pub use toolset::*;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Calls a macro with the list of node types, as `"key" field: Config,` each.
macro_rules! with_node_types {
    ($callback:ident) => {
        $callback! {
            "start" start: Start,
            "end" end: End,
            "note" note: Note,
            "condition" condition: Condition,
            "router" router: Router,
            "parallel" parallel: Parallel,
            "while" r#while: While,
            "forEach" for_each: ForEach,
            "flow" flow: SubFlow,
            "wait" wait: Wait,
            "approval" approval: Ask,

            "template" template: Template,
            "state" state: State,
            "transform" transform: Transform,
            "combineText" combine_text: CombineText,
            "calculator" calculator: Calculator,
            "regex" regex: Regex,
            "convert" convert: Convert,
            "combineJson" combine_json: CombineJson,
            "parser" parser: Parser,
            "date" date: Date,
            "file" file: File,
            "image" image: Image,
            "csv" csv: Csv,
            "code" code: Code,

            "llm" llm: Llm,
            "classify" classify: Classify,
            "agent" agent: Agent,
            "guardrails" guardrails: Guardrails,
            "critic" critic: Critic,
            "loop" r#loop: Loop,
            "verify" verify: Verify,
            "a2a" a2a: A2a,

            "http" http: Http,
            "mcp" mcp: Mcp,
            "files" files: Files,
        }
    };
}

pub(crate) use with_node_types;

macro_rules! define {
    ($($key:literal $field:ident: $config:ident,)*) => {
        /// A field for each node type, of which a node sets exactly one.
        ///
        /// This is not an enum so that a node with no type, or two, is one problem among the others that a check
        /// reports, and not an unreadable Flow.
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
        pub struct NodeTypes {
            $(
                #[serde(rename = $key, default, skip_serializing_if = "Option::is_none")]
                pub $field: Option<Box<$config>>,
            )*
        }

        impl NodeTypes {
            /// The key of every node type.
            pub const KEYS: &[&str] = &[$($key,)*];

            /// The types that are set, each with its key.
            pub fn set(&self) -> Vec<(&'static str, &dyn Describe)> {
                let mut set: Vec<(&str, &dyn Describe)> = Vec::new();
                $(set.extend(self.$field.as_deref().map(|config| ($key, config as &dyn Describe)));)*
                set
            }
        }
    };
}
with_node_types!(define);
