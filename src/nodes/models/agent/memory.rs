//! The earlier turns of a conversation, and the adding of one more.

use serde_json::Value;

use crate::api::nodes::Memory;
use crate::api::{Duration, Fault, FaultKind, Time, names};
use crate::clients::models::{Message, Part, Turn};
use crate::clients::{CallError, Reply};
use crate::nodes::models::trim::clip;
use crate::nodes::{Context, Effect, Stop};
use crate::store::{self, Transcript};

/// The keys of the note that says how far the conversation was read, and of the effect that adds to it.
const READ: &str = "recall";
const WRITE: &str = "remember";

/// A conversation, as it was when the agent first read it.
pub struct Recall {
    conversation: String,
    position: u64,
    ttl: Duration,
    turns: Vec<String>,
}

pub fn fault(error: store::Error) -> Fault {
    let kind = if matches!(error, store::Error::Unavailable(_)) { FaultKind::Unavailable } else { FaultKind::Failed };
    Fault::new(kind, format!("memory: {error}"))
}

impl Recall {
    /// Only the position is journaled, and at no write of its own: a resumed agent reads up to the same one.
    pub async fn read(cx: &Context<'_>, memory: &Memory) -> Result<Option<Self>, Stop> {
        let named = match &memory.conversation {
            Some(template) => Some(cx.render(template)?),
            None => cx.scope.run.get("conversation").cloned(),
        };
        let Some(named) = named.filter(|name| !name.is_null() && **name != "") else {
            if !memory.facts {
                cx.warn("the Run has no `conversation`, so nothing is remembered");
            }
            return Ok(None);
        };
        let conversation = crate::script::text(&named).into_owned();
        let noted = cx.host.noted(READ).and_then(|position| position.as_u64());
        let transcript = Transcript::new(&*cx.services.pages, &conversation);
        let (turns, position) = transcript.recall(memory.window as usize, noted, Time::now()).await.map_err(fault)?;
        if noted.is_none() {
            cx.host.note(READ, position.into());
        }
        Ok(Some(Self { conversation, position, ttl: memory.ttl, turns }))
    }

    /// The messages of each turn. Some providers refuse tool calls in the history of a request that has no tools.
    pub fn take_turns(&mut self, with_tools: bool) -> Vec<Vec<Message>> {
        let mut turns: Vec<Vec<Message>> =
            std::mem::take(&mut self.turns).iter().filter_map(|turn| serde_json::from_str(turn).ok()).collect();
        turns.iter_mut().for_each(|turn| turn.retain(|message| with_tools || !message.is_tool_use()));
        turns
    }

    /// Adds the whole turn, once however often this is tried.
    pub async fn append(
        self,
        cx: &Context<'_>,
        prompt: String,
        rounds: Vec<Message>,
        answer: String,
    ) -> Result<(), Stop> {
        let id = cx.host.idempotency_key(WRITE);
        let (turn, transcript) =
            (encode(&id, prompt, rounds, answer), Transcript::new(&*cx.services.pages, &self.conversation));
        let once = || async {
            transcript.append(&id, self.position, &turn, Time::now() + self.ttl.0).await.map_err(fault)?;
            Ok::<_, CallError>(Reply { summary: "ok".into(), ..Reply::default() })
        };
        cx.effect(Effect { key: WRITE, request: "add the turn to memory", repeatable: true }, once).await?;
        Ok(())
    }
}

/// A turn as it is kept: without images and signed reasoning, and within the limit.
fn encode(id: &str, mut prompt: String, mut rounds: Vec<Message>, mut answer: String) -> String {
    // Two Runs of a conversation may have been given the same IDs.
    let rename = |call: &mut String| *call = format!("call_{}", names::digest(&[id, call], 16));
    for message in &mut rounds {
        match message {
            Message::Assistant(turn) => {
                turn.opaque = None;
                turn.tool_calls.iter_mut().for_each(|call| rename(&mut call.id));
            }
            Message::Tool(result) => {
                rename(&mut result.call_id);
                result.content.retain(|part| matches!(part, Part::Text(_)));
            }
            Message::User(_) => {}
        }
    }
    let mut room = Transcript::TURN_BYTES;
    loop {
        // Providers refuse an empty message, and one kept here would fail every later turn.
        let said = |text: &str| if text.trim().is_empty() { "(no text)".to_owned() } else { text.to_owned() };
        let (first, last) =
            (Message::user(said(&prompt)), Message::Assistant(Turn { text: said(&answer), ..Turn::default() }));
        let turn = [&first].into_iter().chain(&rounds).chain([&last]).map(|message| serde_json::json!(message));
        let turn = turn.collect::<Value>().to_string();
        if turn.len() <= Transcript::TURN_BYTES {
            return turn;
        } else if std::mem::take(&mut rounds).is_empty() {
            room /= 2;
            [&mut prompt, &mut answer].into_iter().for_each(|text| clip(text, room));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::clients::models::{Opaque, ToolCall, ToolResult};

    fn kept(id: &str, prompt: &str, result: &str) -> Vec<Message> {
        let opaque = Some(Opaque { origin: "a".into(), data: "signed".into() });
        let tool_calls = vec![ToolCall { id: "call_1".into(), ..ToolCall::default() }];
        let content = vec![Part::Text(result.into())];
        let result = ToolResult { call_id: "call_1".into(), name: "t".into(), content, is_error: false };
        let rounds = vec![Message::Assistant(Turn { tool_calls, opaque, ..Turn::default() }), Message::Tool(result)];
        let turn = encode(id, prompt.into(), rounds, String::new());
        assert!(turn.len() <= Transcript::TURN_BYTES);
        serde_json::from_str(&turn).unwrap()
    }

    #[test]
    fn the_calls_of_different_turns_stay_apart_and_keep_their_results() {
        let [first, second] = ["a", "b"].map(|id| match &kept(id, "hi", "42")[..] {
            [_, Message::Assistant(turn), Message::Tool(result), Message::Assistant(answer)] => {
                assert!(turn.opaque.is_none() && turn.tool_calls[0].id == result.call_id && !answer.text.is_empty());
                result.call_id.clone()
            }
            other => panic!("{other:?}"),
        });
        assert_ne!(first, second);
    }

    #[test]
    fn a_large_turn_loses_its_tool_calls_first_and_then_its_ends() {
        let large = "\0".repeat(Transcript::TURN_BYTES);
        assert_eq!(kept("a", "hi", &large)[..1], [Message::user("hi")]);
        assert_eq!(kept("a", "hi", &large).len(), 2);
        assert_eq!(kept("a", &large, "42").len(), 2);
    }
}
