//! Agents across Runs and crashes: memory, facts, pinned Skills, budgets, MCP tools and retries.

use std::sync::Arc;

use axum::http::StatusCode;
use axum::response::IntoResponse;
use parking_lot::Mutex;
use serde_json::{Value, json};
use weir::api::RunPhase;
use weir::executor::Signals;

use super::rig::{Crash, Rig, node, output, yaml};
use crate::support::resource;

/// The messages of a request to the model: each one's text, or `call` if it has none.
fn sent(rig: &Rig, request: usize) -> Vec<String> {
    let word = |message: &Value| message["content"].as_str().filter(|text| !text.is_empty()).unwrap_or("call").into();
    rig.mock.bodies("model")[request]["messages"].as_array().unwrap().iter().map(word).collect()
}

fn agent(config: &str) -> String {
    format!("nodes: [{{name: helper, agent: {config}}}, {{name: look, template: {{text: seen}}}}]")
}

#[tokio::test]
async fn the_window_holds_whole_turns_of_one_conversation() {
    let rig = Rig::new(json!({"model": ["A1", {"tools": [["look", {"input": "x"}]]}, "A2", "B1", "A3"]})).await;
    rig.flow("main", &agent("{memory: {window: 1}, tools: [{node: look}]}"));
    for (conversation, input) in [("a", "a1"), ("a", "a2"), ("b", "b1"), ("a", "a3")] {
        rig.finish(input, json!({"conversation": conversation, "input": input})).await;
    }
    assert_eq!(sent(&rig, 1), ["a1", "A1", "a2"]);
    assert_eq!(sent(&rig, 3), ["b1"]);
    assert_eq!(sent(&rig, 4), ["a2", "call", "seen", "A2", "a3"]);
    let alone = rig.finish("alone", json!({"input": "hi"})).await;
    assert!(node(&alone, "helper").warnings[0].contains("`conversation`"));
}

#[tokio::test]
async fn max_input_tokens_drops_the_oldest_turns_and_a_ttl_all_of_them() {
    let rig = Rig::new(json!({"model": "ok"})).await;
    rig.flow("main", "nodes: [{name: helper, agent: {memory: {}, maxInputTokens: 60}}]");
    let inputs = ["1", "2", "3"].map(|digit| digit.repeat(100));
    for input in &inputs {
        rig.finish("run", json!({"conversation": "a", "input": input})).await;
    }
    assert_eq!(sent(&rig, 2), [&inputs[1], "ok", &inputs[2]]);
    rig.flow("main", "nodes: [{name: helper, agent: {memory: {ttl: 0s}}}]");
    for input in ["first", "second"] {
        rig.finish("run", json!({"conversation": "b", "input": input})).await;
    }
    assert_eq!(sent(&rig, 4), ["second"]);
}

#[tokio::test]
async fn a_crash_at_any_write_leaves_the_turn_in_memory_once() {
    for (at, written) in (0..3).flat_map(|at| [(at, false), (at, true)]) {
        let rig = Rig::new(json!({"model": "answer"})).await;
        rig.flow("main", "nodes: [{name: helper, agent: {memory: {}}}]");
        *rig.store.crash.lock() = Some(Crash { at, written });
        let mut run = rig.run("first", json!({"conversation": "c", "input": "one"}));
        rig.bind(&mut run, &Signals::default()).await.unwrap_err();
        assert_eq!(output(&rig.resume(&mut run).await), "answer");
        rig.finish("second", json!({"conversation": "c", "input": "two"})).await;
        assert_eq!(sent(&rig, rig.mock.calls("model") - 1), ["one", "answer", "two"], "{at} {written}");
    }
}

#[tokio::test]
async fn a_resumed_agent_has_the_history_and_the_skill_that_it_began_with() {
    let rig = Rig::new(json!({"model": [{"crash": true}, "other", "mine"]})).await;
    let skill = |instructions| rig.apply(resource("Skill", "tone", json!({"instructions": instructions})));
    skill("Be brief");
    rig.flow("main", "nodes: [{name: helper, agent: {skill: tone, memory: {}}}]");
    let mut run = rig.run("slow", json!({"conversation": "c", "input": "slow"}));
    rig.crash_at(&mut run, "model", 1).await;
    skill("Be long");
    rig.finish("quick", json!({"conversation": "c", "input": "quick"})).await;
    rig.resume(&mut run).await;
    assert_eq!([sent(&rig, 1), sent(&rig, 2)], [["Be long", "quick"], ["Be brief", "slow"]]);
}

#[tokio::test]
async fn a_journal_holds_only_its_own_turn() {
    let rig = Rig::new(json!({"model": "ok"})).await;
    rig.flow("main", "nodes: [{name: helper, agent: {memory: {}}}]");
    rig.finish("first", json!({"conversation": "c", "input": "an earlier prompt"})).await;
    let mut run = rig.run("second", json!({"conversation": "c", "input": "next"}));
    rig.resume(&mut run).await;
    assert_eq!(sent(&rig, 1)[0], "an earlier prompt");
    assert!(!String::from_utf8_lossy(&rig.journal(&run).await.concat()).contains("an earlier prompt"));
}

#[tokio::test]
async fn facts_reach_every_conversation_of_their_flow_and_no_other_flow() {
    let keep = |name, fact| json!(["remember", {"name": name, "fact": fact}]);
    let (first, second) = ([keep("drink", "green tea"), keep("pet", "a cat")], [json!(["forget", {"name": "pet"}])]);
    let rig = Rig::new(json!({"model": [{"tools": first}, {"tools": second}, "ok"]})).await;
    rig.flow("main", "nodes: [{name: helper, agent: {memory: {facts: true}}}]");
    rig.flow("other", "nodes: [{name: helper, agent: {memory: {facts: true}}}]");
    rig.finish("first", json!({"conversation": "a", "input": "hi"})).await;
    for flow in ["main", "other"] {
        rig.finish(flow, json!({"input": "hi", "flow": {"nodes": [{"name": "call", "flow": {"name": flow}}]}})).await;
    }
    assert!(sent(&rig, 3)[0].ends_with(r#"{"drink":"green tea"}"#), "{:?}", sent(&rig, 3));
    assert_eq!(sent(&rig, 4), ["hi"]);
}

#[tokio::test]
async fn a_runs_budget_wins_and_a_cost_needs_every_price() {
    let rig = Rig::new(json!({"model": {"tools": [["look", {"input": "x"}]]}})).await;
    rig.flow("main", &format!("budget: {{tokens: 1}}\n{}", agent("{tools: [{node: look}]}")));
    let mut model = rig.mock.resources().into_iter().find(|object| object["kind"] == "Model").unwrap();
    rig.apply(resource("Model", "spare", json!({"provider": "openai", "model": "m", "url": rig.mock.url})));
    model["spec"]["price"] = json!({"input": 1000, "output": 0});
    rig.apply(model.clone());
    let spent = rig.finish("priced", json!({"budget": {"cost": "0.3"}})).await;
    assert!(spent.reason == "NodeOverBudget" && spent.message.contains("0.3 of 0.3"), "{}", spent.message);
    let steps = json!(node(&spent, "helper").steps);
    assert_eq!(steps, json!({"turns": 3, "toolCalls": 3, "tools": {"look": 3}}));

    model["spec"]["fallbacks"] = json!(["spare"]);
    rig.apply(model);
    let refused = rig.finish("unpriced", json!({"budget": {"cost": 1}})).await;
    assert!(refused.message.contains("Model `spare` has no `price`"), "{}", refused.message);
    assert_eq!(rig.mock.calls("model"), 3);
}

#[tokio::test]
async fn a_call_that_was_cut_off_is_not_made() {
    let call = json!({"id": "1", "type": "function", "function": {"name": "look", "arguments": ""}});
    let cut = json!({"choices": [{"message": {"role": "assistant", "tool_calls": [call]}, "finish_reason": "length"}]});
    let rig = Rig::new(json!({"model": [{"json": cut}, "ok"]})).await;
    rig.flow("main", &agent("{tools: [{node: look, inputSchema: {type: object}}]}"));
    assert_eq!(node(&rig.finish("run", json!({"input": "hi"})).await, "look").executions, 0);
    assert!(sent(&rig, 1)[2].contains("cut off"));
}

/// Serves MCP tools of these names as the Connections `a` and `b`, and gives the calls that they get. `fail` fails.
async fn servers(rig: &Rig, names: &[&str]) -> Arc<Mutex<Vec<String>>> {
    let tools: Vec<_> = names.iter().map(|name| json!({"name": name, "inputSchema": {"type": "object"}})).collect();
    let calls = Arc::new(Mutex::new(vec![]));
    let seen = calls.clone();
    let answer = async move |uri: http::Uri, body: String| {
        let request: Value = serde_json::from_str(&body).unwrap_or_default();
        let name = request["params"]["name"].as_str().unwrap_or_default();
        let result = match request["method"].as_str().unwrap_or_default() {
            "initialize" => json!({"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}}),
            "tools/list" => json!({"tools": tools}),
            "tools/call" => {
                seen.lock().push(format!("{} {name}", uri.path()));
                json!({"content": [{"type": "text", "text": format!("ran {name}")}], "isError": name == "fail"})
            }
            "notifications/initialized" => return StatusCode::ACCEPTED.into_response(),
            _ => return StatusCode::BAD_REQUEST.into_response(),
        };
        axum::Json(json!({"jsonrpc": "2.0", "id": request["id"], "result": result})).into_response()
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    for name in ["a", "b"] {
        let url = format!("http://{}/{name}", listener.local_addr().unwrap());
        rig.apply(resource("Connection", name, json!({"mcp": {"url": url}})));
    }
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(answer)).into_future());
    calls
}

#[tokio::test]
async fn tools_of_one_name_stay_apart_and_allow_hides_the_rest() {
    let rig = Rig::new(json!({"model": [{"tools": [["b_find", {}], ["drop", {}]]}, "ok"]})).await;
    let calls = servers(&rig, &["find", "drop", "look", "files/read.all"]).await;
    let tools = "[{mcp: a, allow: [find, look, files/read.all]}, {mcp: b, allow: [find, gone]}, {node: look}]";
    rig.flow("main", &agent(&format!("{{tools: {tools}}}")));
    let status = rig.finish("run", json!({"input": "hi"})).await;
    assert_eq!(output(&status), "ok");
    let offered = rig.mock.bodies("model")[0]["tools"].as_array().unwrap().clone();
    let names: Vec<_> =
        offered.iter().map(|tool| format!("{:.14}", tool["function"]["name"].as_str().unwrap())).collect();
    assert_eq!(names, ["look", "find", "a_look", "files_read_all", "b_find"]);
    assert_eq!(*calls.lock(), ["/b find"]);
    assert!(sent(&rig, 1)[3].contains("there is no tool `drop`"));
    assert!(node(&status, "helper").warnings[0].contains("`gone`"));
}

#[tokio::test]
async fn a_retry_repeats_no_tool_call_and_asks_again_for_the_answer_that_failed() {
    let rig = Rig::new(json!({"model": [{"tools": [["pay", {}], ["fail", {}]]}, "no", "still no", "{}"]})).await;
    let calls = servers(&rig, &["pay", "fail"]).await;
    rig.apply(resource("Flow", "main", yaml("nodes: [{name: helper, agent: {schema: {}, tools: [{mcp: a}]}}]")));
    assert_eq!(rig.finish("first", json!({"input": "hi"})).await.phase, RunPhase::Failed);
    assert_eq!(output(&rig.finish("again", json!({"retryOf": {"run": "first"}})).await), &json!({}));
    assert_eq!((calls.lock().len(), rig.mock.calls("model")), (2, 4));
    assert_eq!(sent(&rig, 3), sent(&rig, 2));
}
