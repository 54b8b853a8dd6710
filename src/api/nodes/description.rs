//! What a node's configuration tells the checks and the scheduler about itself.

use serde_json::Value;

use crate::api::{DEFAULT, Json, Kind, ObjectRef, SUCCESS, Text};

/// Implemented by each node type's configuration.
pub trait Describe {
    /// Declares the node's outcomes and the parts of its configuration that need checking.
    fn describe(&self, node: &mut Description);
}

/// The few ways in which the scheduler treats one node differently from another.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    /// No special treatment.
    #[default]
    Step,
    /// Where the flow begins.
    Start,
    /// Gives the flow's output.
    End,
    /// Never runs.
    Note,
    /// Heads a loop.
    While,
    /// Its no cannot be bypassed, nor skipped with `onError`.
    Gate,
}

/// A part of a configuration that is checked, and compiled if it can be, before anything runs.
#[derive(Clone, Debug)]
pub enum Part {
    /// A Jinja template.
    Template(String),
    /// A Python expression.
    Expression(String),
    /// A Python program.
    Code(String),
    /// A regular expression, unless it turns out to be a template that gives one.
    Pattern(String),
    /// A JSON Schema, as an object or as JSON text.
    Schema(Json),
    /// A node of the same Flow that this one calls.
    Callee(String),
    /// An object that must exist before a Run starts.
    Need(ObjectRef),
    /// A mistake.
    Problem(String),
    /// Something legal that is probably not meant.
    Warning(String),
}

/// What [`Describe`] fills in.
#[derive(Debug)]
pub struct Description {
    /// How the scheduler treats the node.
    pub role: Role,
    /// Whether it reads and then writes the flow's state, and so must not overlap with another node that does.
    pub exclusive: bool,
    /// Its ordinary outcomes.
    pub outcomes: Vec<String>,
    /// The names under `nodes.NAME` besides `output`, `outcome` and `error`.
    pub extras: Vec<&'static str>,
    /// The parts, each with the dotted path of its field under the type's key.
    pub parts: Vec<(String, Part)>,
}

impl Default for Description {
    fn default() -> Self {
        Self { role: Role::Step, exclusive: false, outcomes: vec![SUCCESS.into()], extras: vec![], parts: vec![] }
    }
}

impl Description {
    /// Declares any part.
    pub fn part(&mut self, field: &str, part: Part) {
        self.parts.push((field.into(), part));
    }

    /// Replaces `success` with these ordinary outcomes.
    pub fn outcomes<T: ToString>(&mut self, outcomes: impl IntoIterator<Item = T>) {
        self.outcomes = outcomes.into_iter().map(|outcome| outcome.to_string()).collect();
    }

    /// Declares a template, if the field is set.
    pub fn template<'a>(&mut self, field: &str, text: impl Into<Option<&'a Text>>) {
        text.into().into_iter().for_each(|text| self.part(field, Part::Template(text.to_string())));
    }

    /// Declares JSON in which all text, keys aside, is a template.
    pub fn templates<'a>(&mut self, field: &str, json: impl Into<Option<&'a Json>>) {
        json.into().into_iter().for_each(|json| self.walk(field, json));
    }

    fn walk(&mut self, field: &str, value: &Value) {
        match value {
            Value::String(text) => self.part(field, Part::Template(text.clone())),
            Value::Array(items) => items.iter().enumerate().for_each(|(i, v)| self.walk(&format!("{field}.{i}"), v)),
            Value::Object(fields) => {
                // YAML reads an unquoted `{{ x }}` as a map whose only key is a map.
                if let Some((key, Value::Null)) = fields.iter().find(|(key, _)| key.starts_with('{')) {
                    self.problem(field, format!("`{{{key}}}` was read as a map; put quotes around the template"));
                }
                fields.iter().for_each(|(key, v)| self.walk(&format!("{field}.{key}"), v));
            }
            _ => {}
        }
    }

    /// Declares an expression, if the field is set.
    pub fn expression<'a>(&mut self, field: &str, text: impl Into<Option<&'a Text>>) {
        text.into().into_iter().for_each(|text| self.part(field, Part::Expression(text.to_string())));
    }

    /// Declares a JSON Schema, if the field is set.
    pub fn schema<'a>(&mut self, field: &str, schema: impl Into<Option<&'a Json>>) {
        schema.into().into_iter().for_each(|schema| self.part(field, Part::Schema(schema.clone())));
    }

    /// Declares a node that this one calls.
    pub fn callee(&mut self, field: &str, name: &Text) {
        self.part(field, Part::Callee(name.to_string()));
    }

    /// Declares an object that the node uses.
    pub fn need(&mut self, field: &str, kind: Kind, name: &str) {
        self.part(field, Part::Need(ObjectRef::new(kind, name)));
    }

    /// Declares the Model that the field names, or the default one.
    pub fn model(&mut self, field: &str, name: Option<&str>) {
        self.need(field, Kind::Model, name.unwrap_or(DEFAULT));
    }

    /// Reports a mistake. An empty `field` stands for the whole configuration.
    pub fn problem(&mut self, field: &str, message: impl Into<String>) {
        self.part(field, Part::Problem(message.into()));
    }

    /// Reports a mistake unless `value` is absent or in `range`.
    pub fn bound<T: PartialOrd + std::fmt::Display>(
        &mut self,
        field: &str,
        value: Option<T>,
        range: std::ops::RangeInclusive<T>,
    ) {
        if let Some(value) = value.filter(|value| !range.contains(value)) {
            self.problem(field, format!("must be from {} to {}, not {value}", range.start(), range.end()));
        }
    }
}
