//! A scripted model's answer, in the form of OpenAI's chat completions.

use serde_json::{Value, json};

pub(super) struct Completion<'a> {
    pub text: Option<&'a str>,
    /// The name and arguments of each tool to call.
    pub tools: &'a [(String, Value)],
    pub finish: Option<&'a str>,
    /// Which of the model's answers this is, to keep the ids of tool calls distinct.
    pub turn: usize,
}

impl Completion<'_> {
    /// The body of an answer that is sent at once.
    pub fn whole(&self) -> Value {
        let mut message = json!({"role": "assistant", "content": self.text});
        if !self.tools.is_empty() {
            let calls = self.tools.iter().enumerate();
            message["tool_calls"] = calls.map(|(index, (_, input))| self.call(index, &input.to_string())).collect();
        }
        let choice = json!({"index": 0, "message": message, "finish_reason": self.finish_reason()});
        let mut body = envelope("chat.completion", &[choice]);
        body["usage"] = usage();
        body
    }

    /// The server-sent events of a streamed answer. Text and arguments are split, so that a client has to join them.
    pub fn streamed(&self) -> String {
        let mut deltas = vec![json!({"role": "assistant"})];
        deltas.extend(pieces(self.text.unwrap_or_default()).map(|piece| json!({"content": piece})));
        for (index, (_, input)) in self.tools.iter().enumerate() {
            let mut opening = self.call(index, "");
            opening["index"] = index.into();
            let input = input.to_string();
            let rest = pieces(&input).map(|piece| json!({"index": index, "function": {"arguments": piece}}));
            deltas.extend([opening].into_iter().chain(rest).map(|part| json!({"tool_calls": [part]})));
        }
        let chunk = |choices: &[Value]| envelope("chat.completion.chunk", choices);
        let step = |delta, finish| chunk(&[json!({"index": 0, "delta": delta, "finish_reason": finish})]);
        let mut closing = chunk(&[]);
        closing["usage"] = usage();
        let chunks = deltas.into_iter().map(|delta| step(delta, None));
        let chunks = chunks.chain([step(json!({}), Some(self.finish_reason())), closing]);
        chunks.map(|chunk| format!("data: {chunk}\n\n")).chain(["data: [DONE]\n\n".into()]).collect()
    }

    fn call(&self, index: usize, arguments: &str) -> Value {
        let function = json!({"name": self.tools[index].0, "arguments": arguments});
        json!({"id": format!("call_{}_{index}", self.turn), "type": "function", "function": function})
    }

    fn finish_reason(&self) -> &str {
        if self.tools.is_empty() { self.finish.unwrap_or("stop") } else { "tool_calls" }
    }
}

fn envelope(object: &str, choices: &[Value]) -> Value {
    json!({"id": "c", "created": 1, "model": "mock", "object": object, "choices": choices})
}

fn usage() -> Value {
    json!({"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110})
}

fn pieces(text: &str) -> impl Iterator<Item = String> {
    let mut characters = text.chars();
    std::iter::repeat_with(move || characters.by_ref().take(5).collect()).take_while(|piece: &String| !piece.is_empty())
}
