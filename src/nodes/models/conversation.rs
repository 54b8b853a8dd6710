//! The loop in which a node talks to a model.

use std::collections::VecDeque;
use std::sync::Arc;

use futures::FutureExt;
use serde_json::{Value, json};

use super::agent::Toolbox;
use super::{structured, trim};
use crate::api::{DEFAULT, Fault, Steps, Usage};
use crate::clients::Reply;
use crate::clients::models::{self, Answer, Chat, Message, ToolChoice, Turn};
use crate::graph::Schema;
use crate::nodes::{Context, Effect, Report, Stop};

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

/// What makes a conversation an agent's.
pub(super) struct Agency<'a> {
    pub toolbox: Toolbox<'a>,
    pub max_steps: u32,
    pub max_input_tokens: Option<u32>,
    /// How many messages each recalled turn has. They come first in the chat.
    pub recalled: VecDeque<usize>,
}

/// One node's exchange with a model. Each call is an effect: `turn1`, `turn2` and so on.
pub(super) struct Conversation<'a> {
    cx: &'a Context<'a>,
    model: &'a str,
    chat: Chat,
    agency: Option<Agency<'a>>,
    steps: Steps,
    usage: Usage,
}

impl<'a> Conversation<'a> {
    pub fn new(cx: &'a Context<'a>, model: Option<&'a str>, chat: Chat) -> Self {
        Self {
            cx,
            model: model.unwrap_or(DEFAULT),
            chat,
            agency: None,
            steps: Steps::default(),
            usage: Usage::default(),
        }
    }

    pub fn with(self, agency: Agency<'a>) -> Self {
        Self { agency: Some(agency), ..self }
    }

    /// Talks, and runs the tools that the model calls, until there is an answer: text, or with a schema a value that
    /// fits it.
    pub async fn answer(&mut self, schema: Option<&Schema>) -> Result<Arc<Value>, Stop> {
        let answer = self.talk(schema).await;
        if let Some(agency) = &mut self.agency {
            self.cx.extra("turns", self.steps.turns);
            self.cx.extra("toolCalls", std::mem::take(&mut agency.toolbox.log));
        }
        answer
    }

    /// The tool calls that led to the answer, with their results.
    pub fn into_rounds(self) -> impl Iterator<Item = Message> {
        let recalled = self.agency.map_or(0, |agency| agency.recalled.iter().sum());
        self.chat.messages.into_iter().skip(recalled).filter(Message::is_tool_use)
    }

    async fn talk(&mut self, schema: Option<&Schema>) -> Result<Arc<Value>, Stop> {
        if let Some(schema) = schema {
            let instructions = format!("{}\n\n{}", self.chat.instructions, structured::request(schema));
            self.chat.instructions = instructions.trim_start().into();
            self.chat.format = structured::format(schema);
        }
        let mut repaired = false;
        loop {
            let (answer, text) = self.turn().await?;
            let cut_off = answer.stop_reason == models::Stop::Length;
            if !answer.turn.tool_calls.is_empty() {
                // Boxed, so that the many Runs that only wait for a model do not each hold room for this.
                Box::pin(self.act(answer.turn, cut_off)).await?;
                continue;
            }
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
            let miss = match read {
                Ok(value) => return Ok(value.into()),
                Err(miss) if repaired => return Err(Fault::failed(format!("the model's second answer {miss}")).into()),
                Err(miss) => miss,
            };
            self.may_go_on(format_args!("its answer {miss}"))?;
            self.chat.messages.extend([Message::Assistant(answer.turn), structured::repair(&miss)]);
            // Providers hold an answer to a schema only when no tool may be called.
            (self.chat.tool_choice, repaired) = (ToolChoice::None, true);
        }
    }

    /// Runs a turn's tool calls, unless no step is left in which the model could hear their results.
    async fn act(&mut self, turn: Turn, cut_off: bool) -> Result<(), Stop> {
        let first = &turn.tool_calls[0].name;
        self.may_go_on(format_args!("it still called `{first:.100}`"))?;
        let Some(agency) = &mut self.agency else {
            return Err(Fault::failed(format!("the model called `{first:.100}`, but it has no tools")).into());
        };
        for call in &turn.tool_calls {
            self.steps.count_call(agency.toolbox.has(&call.name).then_some(&call.name));
        }
        self.cx.host.report(Report::Steps(self.steps.clone()));
        let results = agency.toolbox.run(&format!("turn{}", self.steps.turns), &turn.tool_calls, cut_off).await?;
        self.chat.messages.push(Message::Assistant(turn));
        self.chat.messages.extend(results.into_iter().map(Message::Tool));
        Ok(())
    }

    fn may_go_on(&self, unfinished: std::fmt::Arguments<'_>) -> Result<(), Fault> {
        match self.agency.as_ref().map(|agency| agency.max_steps).filter(|most| self.steps.turns >= *most) {
            Some(most) => Err(Fault::failed(format!("the model reached `maxSteps` ({most}), and {unfinished}"))),
            None => Ok(()),
        }
    }

    /// One call of the model. Its text comes a second time as the value that was journaled.
    async fn turn(&mut self) -> Result<(Answer, Arc<Value>), Stop> {
        let cx = self.cx;
        if let Some(agency) = &mut self.agency {
            self.chat.tools.extend(agency.toolbox.offered().skip(self.chat.tools.len()).cloned());
            let most = agency.max_input_tokens.filter(|most| !trim::fit(&mut self.chat, &mut agency.recalled, *most));
            if let Some(most) = most.filter(|_| self.steps.turns == 0) {
                cx.warn(format!("the instructions, tools and prompt alone are more than `maxInputTokens` ({most})"));
            }
        }
        let reply = call(cx, &format!("turn{}", self.steps.turns + 1), self.model, &self.chat).await?;
        let answer = Answer::from_reply(&reply)?;
        self.steps.turns += 1;
        self.usage += answer.usage;
        if self.agency.is_some() {
            cx.host.report(Report::Steps(self.steps.clone()));
        }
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
