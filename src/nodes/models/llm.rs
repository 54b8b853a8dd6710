//! The `llm` node.

use super::conversation::Conversation;
use super::images;
use crate::api::nodes::Llm;
use crate::clients::models::{Chat, Message, Part};
use crate::nodes::{Context, Execute, Output, Stop};

impl Execute for Llm {
    async fn execute(&self, cx: &Context<'_>) -> Result<Output, Stop> {
        let instructions = cx.text(self.instructions.as_deref().unwrap_or_default())?;
        let schema = self.schema.as_ref().map(|schema| cx.schema(schema)).transpose()?;
        let chat = self.chat(cx, instructions, cx.text_or_input(self.prompt.as_ref())?).await?;
        Ok(Output::success(Conversation::new(cx, self.model.as_deref(), chat).answer(schema.as_deref()).await?))
    }
}

impl Llm {
    /// A chat whose one message is the prompt with its images.
    pub(super) async fn chat(&self, cx: &Context<'_>, instructions: String, prompt: String) -> Result<Chat, Stop> {
        let images = images::gather(cx, &self.images).await?;
        let parts = images.into_iter().map(Part::Image).chain([Part::Text(prompt)]);
        let messages = vec![Message::User(parts.collect())];
        let (temperature, max_tokens) = (self.temperature, self.max_tokens);
        Ok(Chat { instructions, messages, temperature, max_tokens, ..Chat::default() })
    }
}
