//! The loop in which a node talks to a model.

use std::sync::Arc;

use futures::FutureExt;
use serde_json::{Value, json};

use super::structured;
use crate::api::{DEFAULT, Fault, Usage};
use crate::clients::Reply;
use crate::clients::models::{self, Answer, Chat, Format, Message};
use crate::graph::Schema;
use crate::nodes::{Context, Effect, Stop};

/// Asks a Model one question, as the effect `key` and within the budget. A refusal to answer is a fault.
pub async fn ask(cx: &Context<'_>, key: &str, model: Option<&str>, chat: &Chat) -> Result<Answer, Stop> {
    let reply = call(cx, key, model.unwrap_or(DEFAULT), chat).await?;
    Ok(unless_refused(Answer::from_reply(&reply)?)?)
}

async fn call(cx: &Context<'_>, key: &str, model: &str, chat: &Chat) -> Result<Reply, Stop> {
    let effect = Effect { key, request: &format!("Model `{model}`"), repeatable: true };
    let once = || models::ask(&cx.services.clients, &*cx.services.catalog, model, chat, None).boxed();
    Ok(cx.host.metered(effect, &once).await?)
}

fn unless_refused(answer: Answer) -> Result<Answer, Fault> {
    if answer.stop_reason != models::Stop::Refusal {
        return Ok(answer);
    }
    let reason = Some(&*answer.turn.text).filter(|reason| !reason.is_empty());
    let reason = reason.unwrap_or("the provider's content filter stopped it");
    Err(Fault::failed(format!("the model refused to answer: {reason}")))
}

/// One node's exchange with a model. Each call is an effect: `turn1`, `turn2` and so on.
pub(super) struct Conversation<'a> {
    cx: &'a Context<'a>,
    model: &'a str,
    chat: Chat,
    turns: u32,
    usage: Usage,
}

impl<'a> Conversation<'a> {
    pub fn new(cx: &'a Context<'a>, model: Option<&'a str>, chat: Chat) -> Self {
        Self { cx, model: model.unwrap_or(DEFAULT), chat, turns: 0, usage: Usage::default() }
    }

    /// Talks until there is an answer: text, or with a schema a value that fits it.
    pub async fn answer(mut self, schema: Option<&Schema>) -> Result<Arc<Value>, Stop> {
        if let Some(schema) = schema {
            let instructions = format!("{}\n\n{}", self.chat.instructions, structured::request(schema));
            self.chat.instructions = instructions.trim_start().into();
            self.chat.format = Format::Schema(Value::clone(&schema.json));
        }
        let mut repaired = false;
        loop {
            let (answer, text) = self.turn().await?;
            if let Some(call) = answer.turn.tool_calls.first() {
                return Err(Fault::failed(format!("the model called `{}`, but it has no tools", call.name)).into());
            }
            let cut_off = answer.stop_reason == models::Stop::Length;
            let Some(schema) = schema else {
                if cut_off && answer.turn.text.trim().is_empty() {
                    return Err(Fault::failed(format!("the model reached {} before it answered", self.limit())).into());
                } else if cut_off {
                    self.cx.warn(format!("the answer was cut off at {}", self.limit()));
                }
                return Ok(text);
            };
            // What was cut off may still parse, as `12` does of `125`.
            let read = if cut_off {
                Err(format!("was cut off at {}", self.limit()))
            } else {
                structured::read(&answer.turn.text, schema)
            };
            match read {
                Ok(value) => return Ok(value.into()),
                Err(miss) if repaired => return Err(Fault::failed(format!("the model's second answer {miss}")).into()),
                Err(miss) => self.chat.messages.extend([Message::Assistant(answer.turn), structured::repair(&miss)]),
            }
            repaired = true;
        }
    }

    /// One call of the model. Its text comes a second time as the value that was journaled.
    async fn turn(&mut self) -> Result<(Answer, Arc<Value>), Stop> {
        self.turns += 1;
        let cx = self.cx;
        let reply = call(cx, &format!("turn{}", self.turns), self.model, &self.chat).await?;
        let answer = Answer::from_reply(&reply)?;
        self.usage += answer.usage;
        cx.extra("model", &*answer.model);
        cx.extra("usage", json!(self.usage));
        cx.extra("stopReason", json!(answer.stop_reason));
        Ok((unless_refused(answer)?, reply.value))
    }

    fn limit(&self) -> String {
        let own = || "its token limit (see `maxTokens`)".into();
        self.chat.max_tokens.map_or_else(own, |most| format!("`maxTokens` ({most})"))
    }
}
