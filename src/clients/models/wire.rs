//! A chat as the adapters see it, with what all protocols need done to it.

use std::borrow::Cow;
use std::collections::BTreeSet;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::providers::schema;
use super::{Chat, Format, Image, Message, Part, Tool, ToolCall, ToolChoice, ToolResult, Turn};
use crate::api::ModelSpec;

/// The longest tool name that every provider takes.
const LONGEST_NAME: usize = 64;

/// A field that some servers refuse, and that a request can do without.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Quirk {
    /// Reasoning models take no temperature.
    NoTemperature,
    /// Older gateways do not know `stream_options`.
    NoStreamOptions,
    /// Of `max_tokens` and `max_completion_tokens`, the server knows the one that was not expected.
    OtherTokenLimit,
    /// A model that does not reason has no reasoning to encrypt.
    NoEncryptedReasoning,
    /// The server cannot hold an answer to a schema, or not to this one.
    NoFormat,
}

/// One request to one Model.
pub(super) struct Wire<'a> {
    pub chat: &'a Chat,
    pub spec: &'a ModelSpec,
    pub quirks: BTreeSet<Quirk>,
}

/// Messages as most protocols group them.
pub(super) enum Step<'a> {
    User(&'a [Part]),
    Assistant(&'a Turn),
    /// The results of all the calls of one turn.
    Results(Vec<&'a ToolResult>),
}

impl<'a> Wire<'a> {
    pub fn stream(&self) -> bool {
        self.spec.stream.unwrap_or(true)
    }

    pub fn instructions(&self) -> Option<&'a str> {
        Some(self.chat.instructions.as_str()).filter(|text| !text.trim().is_empty())
    }

    pub fn temperature(&self) -> Option<f64> {
        self.chat.temperature.filter(|_| !self.quirks.contains(&Quirk::NoTemperature))
    }

    /// A format that is enforced keeps many models from calling tools at all, so it waits until they may not.
    pub fn format(&self) -> &'a Format {
        let may_call = !self.chat.tools.is_empty() && self.chat.tool_choice != ToolChoice::None;
        if may_call || self.quirks.contains(&Quirk::NoFormat) { &Format::Text } else { &self.chat.format }
    }

    /// The choice, if it has to be stated.
    pub fn tool_choice(&self) -> Option<ToolChoice> {
        Some(self.chat.tool_choice).filter(|choice| *choice != ToolChoice::Auto && !self.chat.tools.is_empty())
    }

    /// The tools, each as `{name, description}` and its schema under `key`, passed through `wrap`.
    pub fn tools(&self, key: &str, wrap: impl Fn(Value) -> Value) -> Option<Vec<Value>> {
        let declare = |tool: &Tool| {
            let description = Some(&tool.description).filter(|text| !text.is_empty());
            let declared = json!({"name": tool_name(&tool.name), "description": description, key: schema::parameters(&tool.parameters)});
            wrap(without_nulls(declared))
        };
        (!self.chat.tools.is_empty()).then(|| self.chat.tools.iter().map(declare).collect())
    }

    pub fn steps(&self) -> Vec<Step<'a>> {
        let mut steps = Vec::new();
        for message in &self.chat.messages {
            match (message, steps.last_mut()) {
                (Message::User(parts), _) => steps.push(Step::User(parts)),
                (Message::Assistant(turn), _) => steps.push(Step::Assistant(turn)),
                (Message::Tool(result), Some(Step::Results(results))) => results.push(result),
                (Message::Tool(result), _) => steps.push(Step::Results(vec![result])),
            }
        }
        steps
    }

    pub fn origin(&self) -> String {
        format!("{:?}/{}", self.spec.provider, self.spec.model)
    }

    /// A turn's opaque fields, if this Model wrote them.
    pub fn opaque<'t>(&self, turn: &'t Turn) -> Option<&'t Value> {
        turn.opaque.as_ref().filter(|opaque| opaque.origin == self.origin()).map(|opaque| &opaque.data)
    }

    /// A turn as blocks, for protocols that keep those whole as its opaque fields: they, or else new ones.
    pub fn assistant(
        &self,
        turn: &Turn,
        text: impl Fn(&str) -> Value,
        call: impl Fn(&ToolCall) -> Value,
    ) -> Vec<Value> {
        match self.opaque(turn) {
            Some(Value::Array(blocks)) => blocks.clone(),
            _ => words(turn).map(text).into_iter().chain(turn.tool_calls.iter().map(call)).collect(),
        }
    }

    /// The field, not yet left out, that a server names in refusing this request.
    pub fn quirk_in(&self, refusal: &str) -> Option<Quirk> {
        let refusal = refusal.to_lowercase();
        let says = |words: &[&str]| words.iter().any(|word| refusal.contains(word));
        let unknown = says(&["support", "deprecated", "unknown", "unrecognized", "not permitted", "not allowed"]);
        let quirks = [
            (Quirk::NoTemperature, self.chat.temperature.is_some() && unknown && says(&["temperature"])),
            (Quirk::NoStreamOptions, self.stream() && says(&["stream_options"])),
            (Quirk::OtherTokenLimit, self.chat.max_tokens.is_some() && unknown && says(&["max_completion_tokens"])),
            (Quirk::NoEncryptedReasoning, unknown && says(&["encrypted content", "encrypted_content"])),
            (
                Quirk::NoFormat,
                *self.format() != Format::Text
                    && says(&["format", "schema", "grammar", "output_config", "outputconfig", "json mode"]),
            ),
        ];
        quirks.into_iter().find(|(quirk, named)| *named && !self.quirks.contains(quirk)).map(|(quirk, _)| quirk)
    }
}

/// A name that every provider takes. One that had to change ends in a digest of the whole, so two never collide, and
/// it depends on nothing else, so it stays the same from turn to turn.
pub(super) fn tool_name(name: &str) -> Cow<'_, str> {
    let starts_well = |name: &str| name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_');
    if is_plain(name, LONGEST_NAME, "_-") && starts_well(name) {
        return name.into();
    }
    let plain = name.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' });
    let lead = (!starts_well(name)).then_some('_');
    let stem: String = lead.into_iter().chain(plain).take(LONGEST_NAME - 10).collect();
    format!("{stem}_{}", digest(name)).into()
}

/// A call's ID if this provider takes it, which it may not if another provider made it.
pub(super) fn call_id<'a>(id: &'a str, longest: usize, punctuation: &str) -> Cow<'a, str> {
    if is_plain(id, longest, punctuation) { id.into() } else { digest(id).into() }
}

/// Nine letters and digits that stand for the text.
pub(super) fn digest(text: &str) -> String {
    Sha256::digest(text).iter().take(9).filter_map(|byte| char::from_digit(u32::from(byte % 32), 32)).collect()
}

fn is_plain(text: &str, longest: usize, punctuation: &str) -> bool {
    (1..=longest).contains(&text.len()) && text.chars().all(|c| c.is_ascii_alphanumeric() || punctuation.contains(c))
}

/// The arguments of an earlier call. Servers refuse a conversation in which they are not an object.
pub(super) fn arguments(call: &ToolCall) -> Value {
    call.arguments.as_object().cloned().unwrap_or_default().into()
}

/// The words of an earlier turn. Providers refuse one with nothing in it, and two users' turns in a row.
pub(super) fn words(turn: &Turn) -> Option<&str> {
    match turn.text.trim() {
        "" => turn.tool_calls.is_empty().then_some(NOTHING),
        _ => Some(&turn.text),
    }
}

/// Stands for empty text where a provider refuses that.
const NOTHING: &str = "(empty)";

/// Parts in a protocol's own form. Providers refuse empty text, and a message with no parts.
pub(super) fn blocks(parts: &[Part], text: impl Fn(&str) -> Value, image: impl Fn(&Image) -> Value) -> Vec<Value> {
    let block = |part: &Part| match part {
        Part::Text(words) => (!words.trim().is_empty()).then(|| text(words)),
        Part::Image(picture) => Some(image(picture)),
    };
    let blocks: Vec<_> = parts.iter().filter_map(block).collect();
    if blocks.is_empty() { vec![text(NOTHING)] } else { blocks }
}

/// Messages of `role` and `content`, with neighbours of one role joined, for protocols whose roles must alternate.
pub(super) fn alternating(messages: impl Iterator<Item = (&'static str, Vec<Value>)>) -> Vec<Value> {
    let mut joined: Vec<(&str, Vec<Value>)> = Vec::new();
    for (role, blocks) in messages {
        match joined.last_mut() {
            Some((last, content)) if *last == role => content.extend(blocks),
            _ => joined.push((role, blocks)),
        }
    }
    joined.into_iter().map(|(role, content)| json!({"role": role, "content": content})).collect()
}

pub(super) fn text_of(parts: &[Part]) -> String {
    let texts = parts.iter().filter_map(|part| if let Part::Text(text) = part { Some(text.as_str()) } else { None });
    texts.collect::<Vec<_>>().join("\n\n")
}

pub(super) fn images_of(parts: &[Part]) -> impl Iterator<Item = &Image> {
    parts.iter().filter_map(|part| if let Part::Image(image) = part { Some(image) } else { None })
}

/// An object without its null fields, so that a request can be written as one literal.
pub(super) fn without_nulls(mut object: Value) -> Value {
    if let Value::Object(fields) = &mut object {
        fields.retain(|_, field| !field.is_null());
    }
    object
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_that_providers_refuse_become_valid_and_stay_apart() {
        let long = "a".repeat(70);
        let names = ["a_b", "a.b", "a/b", "9lives", "", "é", &format!("{long}1"), &format!("{long}2")];
        let sent: BTreeSet<_> = names.iter().map(|name| tool_name(name)).collect();
        assert_eq!(sent.len(), names.len());
        let valid = regex::Regex::new("^[a-zA-Z_][a-zA-Z0-9_-]{0,63}$").unwrap();
        assert!(sent.iter().all(|name| valid.is_match(name)) && sent.contains("a_b"), "{sent:?}");
    }
}
