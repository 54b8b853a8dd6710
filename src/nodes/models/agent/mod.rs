//! The `agent` node: one turn of a conversation, from its prompt to its memory.

mod facts;
mod memory;
mod parameters;
mod result;
mod skill;
mod toolbox;

use std::sync::Arc;

use serde_json::Value;

use self::memory::Recall;
pub(super) use self::toolbox::Toolbox;
use super::conversation::{Agency, Conversation};
use crate::api::Fault;
use crate::api::nodes::{Agent, RequireApproval};
use crate::graph::Schema;
use crate::nodes::{Context, Execute, Output, Stop, guardrails};
use crate::script::text;

const MAX_STEPS: u32 = 25;

impl Execute for Agent {
    async fn execute(&self, cx: &Context<'_>) -> Result<Output, Stop> {
        let skill = self.skill.as_deref().map(|name| skill::Skill::pinned(cx, name)).transpose()?;
        let instructions = skill.and_then(|skill| skill.spec.instructions.as_ref()).or(self.llm.instructions.as_ref());
        let mut instructions = cx.text(instructions.map_or("", |text| text))?;
        let schema = self.llm.schema.as_ref().map(|schema| cx.schema(schema)).transpose()?;
        let mut prompt = cx.text_or_input(self.llm.prompt.as_ref())?;
        if let Some(checks) = &self.guardrails.inbound {
            let checked = Box::pin(guardrails::check(cx, "inbound", checks, Arc::new(prompt.into()))).await;
            prompt = text(&*checked.map_err(|stop| stop.within("guardrails.inbound"))?).into();
        }

        let mut toolbox = Toolbox::new(cx);
        Box::pin(toolbox.add("tools", &self.tools)).await?;
        if let Some(skill) = skill {
            Box::pin(toolbox.equip(skill)).await?;
        }
        let mut recall = None;
        if let Some(memory) = &self.memory {
            recall = Box::pin(Recall::read(cx, memory)).await?;
            if memory.facts {
                toolbox.add_facts();
                instructions = format!("{instructions}\n\n{}", facts::briefing(cx).await?).trim_start().into();
            }
        }

        let mut chat = self.llm.chat(cx, instructions, prompt.clone()).await?;
        let has_tools = toolbox.offered().next().is_some();
        let history = recall.as_mut().map(|recall| recall.take_turns(has_tools)).unwrap_or_default();
        let recalled = history.iter().map(Vec::len).collect();
        chat.messages.splice(..0, history.into_iter().flatten());
        let max_steps = self.max_steps.unwrap_or(MAX_STEPS);
        let agency = Agency { toolbox, max_steps, max_input_tokens: self.max_input_tokens, recalled };
        let mut conversation = Conversation::new(cx, self.llm.model.as_deref(), chat).with(agency);
        let answer = conversation.answer(schema.as_deref()).await?;

        let answer = Box::pin(self.release(cx, answer, schema.as_deref())).await?;
        if let Some(recall) = recall {
            // Tool calls and their results can hold what was masked in the answer.
            let rounds = conversation.into_rounds().filter(|_| self.guardrails.outbound.is_none()).collect();
            Box::pin(recall.append(cx, prompt, rounds, text(&answer).into())).await?;
        }
        Ok(Output::success(answer))
    }
}

impl Agent {
    /// The answer as the outbound guardrails, and then a reviewer, let it pass.
    async fn release(&self, cx: &Context<'_>, given: Arc<Value>, schema: Option<&Schema>) -> Result<Arc<Value>, Stop> {
        let mut answer = given.clone();
        if let Some(checks) = &self.guardrails.outbound {
            let checked = guardrails::check(cx, "outbound", &checks.outbound(), answer).await;
            answer = checked.map_err(|stop| stop.within("guardrails.outbound"))?;
        }
        if let Some(ask) = self.review.as_ref().and_then(RequireApproval::ask) {
            let ruling = cx.ask("review", &ask, &format!("Use this answer of `{}`?", cx.config().name), answer).await?;
            ruling.extras().for_each(|(name, value)| cx.extra(name, Arc::unwrap_or_clone(value)));
            answer = ruling.result?;
        }
        let fits = schema.filter(|_| !Arc::ptr_eq(&answer, &given)).map_or(Ok(()), |schema| schema.check(&answer));
        fits.map_err(|miss| Fault::failed(format!("once masked or edited, the answer misses the schema: {miss}")))?;
        Ok(answer)
    }
}
