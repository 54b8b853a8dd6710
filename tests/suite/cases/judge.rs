//! Compares how a case ended with its `expect`, whose keys are these.
//!
//! | Key | Holds |
//! |---|---|
//! | `refused` | parts of the message with which the manifests are refused; then nothing else is looked at |
//! | `phase`, `output` | the Run's; the phase is `Succeeded` by default |
//! | `message` | parts of the Run's message |
//! | `nodes`, `executions`, `edges` | by name: a node's outcome or else its phase; its executions; an edge's result |
//! | `calls`, `bodies` | by path, `model` too: how many requests came; their bodies |
//! | `urls`, `overlap` | every request's path and query; the most requests at once |
//! | `seconds` | the least that the Run takes |
//! | `modelSaw`, `modelNeverSaw` | parts of the model's requests, as JSON |

use std::collections::BTreeSet;
use std::time::Duration;

use http::Method;
use serde_json::{Map, Value, json};

use super::run::Ending;
use crate::support::{CANARY, Mock, Request, named};

/// Each way in which the ending is not as expected, or breaks a rule that holds for every case.
pub fn differences(expect: &Map<String, Value>, ending: &Ending, mock: &Mock, took: Duration) -> Vec<String> {
    let broken: BTreeSet<String> = mock.requests().iter().flat_map(broken_rules).collect();
    let mut problems = Vec::from_iter(broken);
    let model = Value::from(mock.bodies("model")).to_string();
    if ending.printed.contains(CANARY) || model.contains(CANARY) {
        problems.push("a Secret's value was printed, or shown to the model".into());
    }

    let status = match (&ending.status, expect.get("refused")) {
        (Some(status), None) => status,
        (None, Some(parts)) if keep(parts, |part| ending.printed.contains(part)) == *parts => return problems,
        (_, parts) => {
            let wanted = parts.map_or("no refusal".into(), |parts| format!("a refusal with {parts}"));
            problems.push(format!("expected {wanted}, got: {:.1000}", ending.printed));
            return problems;
        }
    };

    let message = status["message"].as_str().unwrap_or_default();
    let node = |name: &str| named(&status["nodes"], name);
    let mut expect = expect.clone();
    expect.entry("phase").or_insert("Succeeded".into());
    for (key, wanted) in &expect {
        let got = match key.as_str() {
            "phase" | "output" => status[key].clone(),
            "message" => keep(wanted, |part| message.contains(part)),
            "nodes" => by_key(wanted, |name| node(name).get("outcome").unwrap_or(&node(name)["phase"]).clone()),
            "executions" => by_key(wanted, |name| node(name).get("executions").cloned().unwrap_or(json!(0))),
            "edges" => by_key(wanted, |name| named(&status["edges"], name)["result"].clone()),
            "calls" => by_key(wanted, |path| mock.calls(path).into()),
            "bodies" => by_key(wanted, |path| mock.bodies(path).into()),
            "urls" => mock.requests().into_iter().map(|request| request.url).collect(),
            "overlap" => mock.overlap().into(),
            "seconds" => took.as_secs().min(wanted.as_u64().expect("whole seconds")).into(),
            "modelSaw" => keep(wanted, |part| model.contains(part)),
            "modelNeverSaw" => keep(wanted, |part| !model.contains(part)),
            _ => panic!("`expect` has no key `{key}`"),
        };
        if got != *wanted {
            problems.push(format!(
                "{key}: expected {:.300}, got {:.300} {message}",
                wanted.to_string(),
                got.to_string()
            ));
        }
    }
    problems
}

/// The texts in a list that pass the test.
fn keep(parts: &Value, test: impl Fn(&str) -> bool) -> Value {
    let parts = parts.as_array().expect("a list").iter().map(|part| part.as_str().expect("a list of text"));
    parts.filter(|part| test(part)).collect()
}

/// An object with the same keys as `wanted`.
fn by_key(wanted: &Value, find: impl Fn(&str) -> Value) -> Value {
    wanted.as_object().expect("an object").keys().map(|key| (key.clone(), find(key))).collect()
}

fn broken_rules(request: &Request) -> Vec<String> {
    let (to_model, to_api) = (request.path == "model", request.url.starts_with("/api/"));
    let has_key = match to_model {
        true => request.header("authorization") == Some(&format!("Bearer {CANARY}")),
        false => request.header("x-key") == Some(CANARY),
    };
    let has_idempotency_key = request.header("idempotency-key").is_some_and(|key| !key.is_empty());
    let rules = [
        ((to_api || request.url.starts_with("/v1/")) && !has_key, "no credentials"),
        (to_api && request.method == Method::POST && !has_idempotency_key, "no Idempotency-Key"),
        (to_model && !answers_every_tool_call(&request.body), "tool results do not answer the tool calls"),
    ];
    rules.iter().filter(|(broken, _)| *broken).map(|(_, rule)| format!("{}: {rule}", request.path)).collect()
}

fn answers_every_tool_call(body: &Value) -> bool {
    let messages = || body["messages"].as_array().into_iter().flatten();
    let calls = messages().flat_map(|message| message["tool_calls"].as_array().into_iter().flatten());
    let results = messages().filter(|message| message["role"] == "tool");
    let mut asked: Vec<_> = calls.map(|call| call["id"].as_str()).collect();
    let mut answered: Vec<_> = results.map(|result| result["tool_call_id"].as_str()).collect();
    asked.sort();
    answered.sort();
    asked == answered
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::support::Reach;

    async fn after_requests(key: &str, question: Value) -> Mock {
        let mock = Mock::start(Reach::Loopback, json!({"/x": {}, "model": "Hello"})).await;
        let client = reqwest::Client::builder().no_proxy().build().unwrap();
        let call = client.post(format!("{}/api/x?q=1", mock.url)).header("x-key", key).json(&json!({"n": 1}));
        let call = if key == CANARY { call.header("idempotency-key", "k") } else { call };
        call.send().await.unwrap();
        let ask = client.post(format!("{}/v1/chat/completions", mock.url)).bearer_auth(key);
        ask.json(&json!({"messages": [question]})).send().await.unwrap();
        mock
    }

    fn judge(expect: Value, status: Option<Value>, printed: &str, mock: &Mock) -> Vec<String> {
        let ending = Ending { status, printed: printed.into() };
        differences(expect.as_object().unwrap(), &ending, mock, Duration::from_millis(2500))
    }

    #[tokio::test]
    async fn each_expectation_passes_when_true_and_is_named_when_false() {
        let mock = after_requests(CANARY, json!({"role": "user", "content": "a question"})).await;
        let status = json!({
            "phase": "Succeeded", "output": 3, "message": "all is well",
            "nodes": [{"name": "a", "outcome": "success", "executions": 2}, {"name": "b", "phase": "Skipped"}],
            "edges": [{"name": "a->b", "result": "Taken"}],
        });
        for (key, right, wrong) in [
            ("phase", json!("Succeeded"), json!("Failed")),
            ("output", json!(3), json!("3")),
            ("message", json!(["well"]), json!(["well", "ill"])),
            ("nodes", json!({"a": "success", "b": "Skipped"}), json!({"c": "Skipped"})),
            ("executions", json!({"a": 2, "b": 0}), json!({"a": 1})),
            ("edges", json!({"a->b": "Taken"}), json!({"b->a": "Taken"})),
            ("calls", json!({"/x": 1, "/y": 0, "model": 1}), json!({"/x": 2})),
            ("bodies", json!({"/x": [{"n": 1}]}), json!({"/x": []})),
            ("urls", json!(["/api/x?q=1", "/v1/chat/completions"]), json!(["/api/x?q=1"])),
            ("overlap", json!(1), json!(2)),
            ("seconds", json!(2), json!(3)),
            ("modelSaw", json!(["question"]), json!(["answer"])),
            ("modelNeverSaw", json!(["answer"]), json!(["question"])),
        ] {
            assert_eq!(judge(json!({key: right}), Some(status.clone()), "", &mock), [""; 0]);
            let problems = judge(json!({key: wrong}), Some(status.clone()), "", &mock);
            assert!(matches!(&problems[..], [one] if one.starts_with(key)), "{key}: {problems:?}");
        }
        assert_eq!(judge(json!({}), Some(json!({"phase": "Failed"})), "", &mock).len(), 1);
    }

    #[tokio::test]
    async fn a_refusal_passes_only_when_expected_and_whole() {
        let mock = Mock::start(Reach::Loopback, json!({})).await;
        let refused = json!({"refused": ["ping", "pong"]});
        assert!(judge(refused.clone(), None, "ping, pong", &mock).is_empty());
        assert!(!judge(refused.clone(), None, "ping", &mock).is_empty());
        assert!(!judge(refused, Some(json!({"phase": "Failed"})), "ping, pong", &mock).is_empty());
        assert!(!judge(json!({}), None, "ping, pong", &mock).is_empty());
    }

    #[tokio::test]
    async fn the_rules_for_every_case_hold_whatever_it_expects() {
        let mock = after_requests("wrong", json!({"role": "assistant", "tool_calls": [{"id": "1"}]})).await;
        let expected = [
            "/x: no Idempotency-Key",
            "/x: no credentials",
            "model: no credentials",
            "model: tool results do not answer the tool calls",
            "a Secret's value was printed, or shown to the model",
        ];
        assert_eq!(judge(json!({}), Some(json!({"phase": "Succeeded"})), CANARY, &mock), expected);
    }
}
