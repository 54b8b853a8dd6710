//! The three protocols that llama-server speaks, with a real model.

use std::sync::Arc;

use serde_json::{Value, json};
use weir::api::ObjectRef;
use weir::clients::models::{Answer, Chat, Message, Part, Tool, ToolCall, ToolResult, Turn, ask};
use weir::clients::{Catalog, CatalogError, Clients, Object};

use super::run;
use crate::support::{named, resource, tier};

const PROVIDERS: [&str; 3] = ["openai", "openaiResponses", "anthropic"];

fn spec(provider: &str, stream: bool) -> Value {
    json!({"provider": provider, "model": "small", "url": tier::model_url(), "stream": stream, "price": {"output": 1}})
}

async fn status_of(node: Value, spec: Value, input: &str) -> Value {
    run(json!([node]), vec![resource("Model", "default", spec)], input, |weir| weir).await
}

#[tokio::test]
#[ignore = "needs a model"]
async fn each_protocol_answers_streamed_and_whole_with_its_usage() {
    let node = json!({"name": "ask", "llm": {"instructions": "Be brief.", "temperature": 0, "maxTokens": 40}});
    for provider in PROVIDERS {
        for stream in [true, false] {
            let status = status_of(node.clone(), spec(provider, stream), "What is the capital of France?").await;
            assert!(status["output"].as_str().is_some_and(|text| text.contains("Paris")), "{provider}: {status:#}");
            // An estimate from the length of the prompt would be 10: the rest is the chat template.
            assert!(status["usage"]["promptTokens"].as_u64() > Some(20), "{provider}: {status:#}");
            assert!(status["usage"]["cost"].as_str().is_some_and(|cost| cost.starts_with("0.0000")), "{status:#}");
        }
    }
}

#[tokio::test]
#[ignore = "needs a model"]
async fn an_answer_that_is_cut_off_says_so() {
    for provider in ["openai", "anthropic"] {
        let node = json!({"name": "ask", "llm": {"temperature": 0, "maxTokens": 3}});
        let status = status_of(node, spec(provider, true), "Tell a long story.").await;
        assert!(named(&status["nodes"], "ask")["warnings"].to_string().contains("maxTokens"), "{status:#}");
    }
}

#[tokio::test]
#[ignore = "needs a model"]
async fn the_server_holds_a_small_model_to_a_schema() {
    let properties = json!({"mood": {"enum": ["happy", "sad"]}, "sure": {"type": "boolean"}});
    let schema = json!({"type": "object", "properties": properties, "required": ["mood", "sure"], "additionalProperties": false});
    let node = json!({"name": "ask", "llm": {"schema": schema, "temperature": 0, "maxTokens": 60}});
    let status = status_of(node, spec("openai", true), "What a lovely day!").await;
    assert!(status["output"]["sure"].is_boolean(), "{status:#}");
}

#[tokio::test]
#[ignore = "needs a model"]
async fn a_small_model_classifies_and_is_not_drawn_to_the_fallback() {
    let node = json!({"name": "sort", "classify": {"categories": ["positive", "negative"], "fallback": "other"}});
    for (input, category) in [("I love this, it is wonderful", "positive"), ("I hate it, it is terrible", "negative")] {
        let status = status_of(node.clone(), spec("openai", true), input).await;
        assert_eq!(named(&status["nodes"], "sort")["outcome"], category, "{status:#}");
    }
}

struct OneModel(Arc<Object>);

#[async_trait::async_trait]
impl Catalog for OneModel {
    async fn get(&self, _: &ObjectRef) -> Result<Option<Arc<Object>>, CatalogError> {
        Ok(Some(self.0.clone()))
    }
}

#[tokio::test]
#[ignore = "needs a model"]
async fn each_protocol_takes_tools_and_their_results() {
    let call = ToolCall { id: "call_1".into(), name: "maps.weather".into(), arguments: json!({"city": "Oslo"}) };
    let content = vec![Part::Text("Rain".into())];
    let result = ToolResult { call_id: call.id.clone(), name: call.name.clone(), content, is_error: false };
    let chat = Chat {
        tools: vec![Tool { name: call.name.clone(), description: "The weather".into(), parameters: json!({}) }],
        messages: vec![
            Message::user("What is the weather in Oslo?"),
            Message::Assistant(Turn { text: "Let me look.".into(), tool_calls: vec![call], opaque: None }),
            Message::Tool(result),
        ],
        max_tokens: Some(4),
        temperature: Some(0.0),
        ..Chat::default()
    };
    for provider in PROVIDERS {
        let catalog = OneModel(Arc::new(Object(json!({"spec": spec(provider, true)}))));
        let reply = ask(&Clients::new(), &catalog, "default", &chat, None).await.unwrap();
        assert!(Answer::from_reply(&reply).unwrap().usage.completion_tokens > 0, "{provider}");
    }
}
