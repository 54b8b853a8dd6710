//! Making a conversation shorter without parting a tool call from its result.

use std::collections::VecDeque;

use crate::clients::models::{BYTES_PER_TOKEN, Chat, Message, Part};

/// What is left of a result that the model has not yet seen, however little room there is.
const LEAST_BYTES: usize = 512;

/// Cuts text to about `bytes`, and says so in it.
pub(super) fn clip(text: &mut String, bytes: usize) {
    const MARK: &str = "\n[The rest is left out.]";
    if text.len() > bytes + MARK.len() {
        text.truncate(text.floor_char_boundary(bytes));
        text.push_str(MARK);
    }
}

/// Drops recalled turns, oldest first, and then shortens tool results, until the chat has about `tokens`. It says
/// whether that was enough. `recalled` has the number of messages of each turn at the start of the chat.
pub(super) fn fit(chat: &mut Chat, recalled: &mut VecDeque<usize>, tokens: u32) -> bool {
    let mut excess = chat.weight().saturating_sub(tokens as usize * BYTES_PER_TOKEN);
    let mut dropped = 0;
    while let Some(length) = recalled.pop_front_if(|_| excess > 0) {
        excess = excess.saturating_sub(chat.messages[dropped..][..length].iter().map(Message::weight).sum());
        dropped += length;
    }
    chat.messages.drain(..dropped);

    let unseen = chat.messages.iter().rposition(|message| !matches!(message, Message::Tool(_))).unwrap_or(0);
    for (index, message) in chat.messages.iter_mut().enumerate() {
        if excess == 0 {
            break;
        }
        let before = message.weight();
        let Message::Tool(result) = message else { continue };
        result.content.retain(|part| index > unseen || matches!(part, Part::Text(_)));
        if let Some(Part::Text(text)) = result.content.first_mut() {
            let room = text.len().saturating_sub(excess + LEAST_BYTES / 8);
            clip(text, if index > unseen { room.max(LEAST_BYTES) } else { room });
        }
        excess = excess.saturating_sub(before - message.weight());
    }
    excess == 0
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::clients::models::{ToolCall, ToolResult, Turn};

    fn round(id: &str, bytes: usize) -> [Message; 2] {
        let (call_id, name) = (id.to_owned(), "tool".to_owned());
        let tool_calls = vec![ToolCall { id: call_id.clone(), name: name.clone(), ..ToolCall::default() }];
        let result = ToolResult { call_id, name, content: vec![Part::Text("é".repeat(bytes / 2))], is_error: false };
        [Message::Assistant(Turn { tool_calls, ..Turn::default() }), Message::Tool(result)]
    }

    #[test]
    fn at_any_limit_each_call_keeps_its_result_and_the_prompt_stays() {
        let prompt = || [Message::user("prompt")].into_iter();
        let recalled = |id| prompt().chain(round(id, 1_000));
        let own = prompt().chain(round("c", 2_000)).chain(round("d", 2_000));
        let whole = Chat { messages: recalled("a").chain(recalled("b")).chain(own).collect(), ..Chat::default() };
        for tokens in (1..1_600).step_by(7) {
            let (mut chat, mut recalled) = (whole.clone(), VecDeque::from([3, 3]));
            let fits = fit(&mut chat, &mut recalled, tokens);
            assert_eq!(fits, chat.weight() <= tokens as usize * BYTES_PER_TOKEN, "{tokens}");
            assert!(fits || tokens < 160, "{tokens}");
            assert_eq!(chat.messages.len(), 5 + 3 * recalled.len());
            assert_eq!(chat.messages[0], Message::user("prompt"));
            assert!(chat.messages.last().unwrap().weight() >= LEAST_BYTES);
            assert!(recalled.is_empty() || chat.messages.ends_with(&whole.messages[6..]));
        }
    }
}
