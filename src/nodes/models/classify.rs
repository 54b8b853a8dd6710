//! The `classify` node.

use serde_json::json;

use super::conversation::Conversation;
use super::structured;
use crate::api::nodes::Classify;
use crate::api::{Fault, FaultKind};
use crate::clients::models::{Chat, Format, Message};
use crate::nodes::{Context, Execute, Output, Stop};
use crate::script::text;

impl Execute for Classify {
    async fn execute(&self, cx: &Context<'_>) -> Result<Output, Stop> {
        let choices: Vec<&str> = self.choices().map(|choice| &**choice).collect();
        let guidance = cx.text(self.instructions.as_deref().unwrap_or_default())?;
        let categories = &choices[..self.categories.len()];
        let chat = chat(&choices, categories, self.fallback.as_deref(), &guidance, &text(cx.input()));
        let answer = Conversation::new(cx, self.model.as_deref(), chat).answer(None).await?;
        let answer = text(&answer);
        match (choose(&answer, categories, self.fallback.as_deref()), self.fallback.as_deref()) {
            (Some(choice), _) => Ok(cx.pass(choice)),
            (None, Some(fallback)) => {
                cx.warn(format!("the answer `{answer:.200}` names no category, so the fallback was taken"));
                Ok(cx.pass(fallback))
            }
            (None, None) => {
                let message = format!("the answer `{answer:.200}` names none of: {}", categories.join(", "));
                Err(Fault::new(FaultKind::Unmatched, message).into())
            }
        }
    }
}

/// The text is quoted and the question comes after it, or a small model replies to the text. Where the server can
/// hold the answer to the choices it does, which spares the model's preamble too; elsewhere the prompt is enough.
fn chat(choices: &[&str], categories: &[&str], fallback: Option<&str>, guidance: &str, input: &str) -> Chat {
    // Named beside the categories or the question, the fallback is all that a small model ever picks.
    let way_out = fallback.map(|fallback| format!(" If none fits, answer {fallback}.")).unwrap_or_default();
    let categories = categories.join(", ");
    let schema = json!({
        "type": "object",
        "properties": {"category": {"type": "string", "enum": choices}},
        "required": ["category"],
        "additionalProperties": false,
    });
    Chat {
        instructions: format!("You classify text. Answer with only the name of one category.{way_out}\n\n{guidance}")
            .trim()
            .into(),
        messages: vec![Message::user(format!(
            "Categories: {categories}\n\nText: \"\"\"{input}\"\"\"\n\nWhich one category fits the text best?"
        ))],
        format: Format::Schema(schema),
        temperature: Some(0.0),
        ..Chat::default()
    }
}

/// The choice that the answer is, ignoring case, or else the longest category that it holds as whole words. Of two as
/// long, the one that it names first.
fn choose<'a>(answer: &str, categories: &[&'a str], fallback: Option<&'a str>) -> Option<&'a str> {
    let json = structured::parse(answer).ok().and_then(|json| Some(text(json.get("category")?).into_owned()));
    let answer = normal(json.as_deref().unwrap_or(answer));
    let found = categories.iter().filter_map(|category| Some((*category, position(&answer, &normal(category))?)));
    let longest = || found.min_by_key(|(category, at)| (std::cmp::Reverse(category.chars().count()), *at));
    let exact = categories.iter().copied().chain(fallback).find(|choice| normal(choice) == answer);
    exact.or_else(|| Some(longest()?.0))
}

fn normal(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase()
}

/// Where `words` first stand in `text` without being part of a longer word.
fn position(text: &str, words: &str) -> Option<usize> {
    // Thai, Lao, Chinese and Japanese put nothing between words, so there any place may be a boundary.
    let is_unspaced = |c| matches!(c, '\u{e00}'..='\u{eff}' | '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}');
    let binds = |c: Option<char>| c.is_some_and(|c| (c.is_alphanumeric() || c == '_') && !is_unspaced(c));
    let (first, last) = (binds(words.chars().next()), binds(words.chars().next_back()));
    text.match_indices(words).map(|(at, _)| at).find(|at| {
        !(first && binds(text[..*at].chars().next_back()) || last && binds(text[at + words.len()..].chars().next()))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_exact_match_wins_and_then_the_longest_in_whole_words() {
        let categories = ["Bug", "urgent", "not urgent", "spam", "news", "C++", "退款", "category"];
        for (answer, choice) in [
            (" bug\n", Some("Bug")),
            ("It is: **Not\nUrgent**.", Some("not urgent")),
            ("news, or else spam", Some("news")),
            ("debugging a bug_report", None),
            ("debug this bug", Some("Bug")),
            ("It is about c++.", Some("C++")),
            ("这是退款请求", Some("退款")),
            (r#"{"category": "spam", "why": "not urgent"}"#, Some("spam")),
            ("Other", Some("other")),
            ("spam and no other", Some("spam")),
            ("", None),
        ] {
            assert_eq!(choose(answer, &categories, Some("other")), choice, "{answer}");
        }
    }
}
