use std::time::{Duration, Instant};

use serde_json::json;

use super::*;

/// The example in GitHub's documentation.
const SECRET: &str = "It's a Secret to Everybody";
const SIGNED: &str = "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17";
const BEARER: (&str, &str) = ("authorization", "Bearer It's a Secret to Everybody");
const JSON: (&str, &str) = ("content-type", "application/json; charset=utf-8");

fn source() -> Value {
    json!({"secretKeyRef": {"name": "hook", "key": "key"}})
}

fn spec(fields: Value) -> TriggerSpec {
    let mut spec = json!({"auth": {"bearer": {"tokenFrom": source()}}, "run": {"flowRef": {"name": "main"}}});
    spec.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    serde_json::from_value(spec).unwrap()
}

fn request(headers: &[(&str, &str)], body: &str) -> Request {
    let headers =
        headers.iter().map(|(name, value)| (name.parse::<http::HeaderName>().unwrap(), value.parse().unwrap()));
    Request { headers: headers.collect(), query: "team=a%20b".into(), body: body.to_owned().into() }
}

fn send(fields: &Value, headers: &[(&str, &str)], body: &str) -> Result<Option<Run>, Refusal> {
    let nonce = uuid::Uuid::new_v4().to_string();
    Hook::compile(spec(fields.clone())).unwrap().receive("hook", SECRET, &request(headers, body), &nonce)
}

fn refusal(fields: &Value, body: &str) -> (u16, String) {
    let refusal = send(fields, &[BEARER, JSON], body).unwrap_err();
    (refusal.status.as_u16(), refusal.message)
}

#[test]
fn a_signature_must_be_of_this_body_and_in_the_named_header() {
    let github = json!({"auth": {"hmac": {"secretFrom": source()}}});
    let other = json!({"auth": {"hmac": {"secretFrom": source(), "header": "X-Signature"}}});
    assert!(send(&github, &[("x-hub-signature-256", SIGNED)], "Hello, World!").is_ok());
    assert!(send(&other, &[("x-signature", &SIGNED[7..])], "Hello, World!").is_ok());
    for (fields, header, body) in [
        (&github, ("x-hub-signature-256", SIGNED), "Hello, World?"),
        (&github, ("x-hub-signature-256", &SIGNED[..69]), "Hello, World!"),
        (&github, ("x-hub-signature-256", "sha256="), "Hello, World!"),
        (&github, BEARER, "Hello, World!"),
        (&other, ("x-hub-signature-256", SIGNED), "Hello, World!"),
    ] {
        assert_eq!(send(fields, &[header], body).unwrap_err(), Refusal::unauthorized());
    }
}

#[test]
fn a_wrong_token_learns_nothing_of_the_trigger_or_its_own_body() {
    for token in ["Bearer It's a Secret", "Bearer ", "Basic It's a Secret to Everybody", SECRET] {
        let refusal = send(&json!({"suspend": true}), &[("authorization", token), JSON], "{").unwrap_err();
        assert_eq!(refusal, Refusal::unauthorized());
    }
    assert_eq!(refusal(&json!({"suspend": true}), "{}").0, 503);
    assert_eq!(refusal(&json!({}), "{").0, 400);
}

#[test]
fn a_secrets_final_newline_is_ignored_and_an_empty_secret_admits_nobody() {
    let hook = Hook::compile(spec(json!({}))).unwrap();
    let admits = |secret, token| hook.receive("hook", secret, &request(&[("authorization", token)], ""), "").is_ok();
    assert!(admits("abc\n", "bearer abc"));
    assert!(!admits("", "Bearer ") && !admits("\n", "Bearer "));
}

#[test]
fn the_input_is_the_body_read_by_its_type() {
    let form = "application/x-www-form-urlencoded";
    for (kind, body, input) in [
        ("application/cloudevents+json", "[1]", json!([1])),
        (form, "payload=%7B%22a%22%3A+1%7D", json!({"a": 1})),
        (form, "a=1&b=x+y", json!({"a": "1", "b": "x y"})),
        (form, r#"{"a": "b&c"}"#, json!({"a": "b&c"})),
        ("text/plain", "{{ headers }}", json!("{{ headers }}")),
        ("application/json", "", json!("")),
    ] {
        let run = send(&json!({}), &[BEARER, ("content-type", kind)], body).unwrap().unwrap();
        assert_eq!(json!(run.spec), json!({"flowRef": {"name": "main"}, "input": input, "ttl": "7d"}));
        assert_eq!(json!(run.labels()), json!({"weir.dev/flow": "main", "weir.dev/trigger": "hook"}));
    }
}

#[test]
fn mappings_keep_types_and_never_see_a_credential() {
    let fields = json!({"auth": {"hmac": {"secretFrom": source(), "header": "X-Signature"}}, "run": {
        "flowRef": {"name": "main"},
        "input": {"all": ["{{ headers }}", 1], "size": "{{ body | length }}"},
        "state": {"team": "{{ query.team }}"},
        "conversation": "{{ input | length }}",
        "ttl": "1h",
    }});
    let headers = [("x-signature", SIGNED), BEARER, ("cookie", "a=b"), ("x-tag", "1"), ("x-tag", "2")];
    let expected = json!({
        "flowRef": {"name": "main"},
        "input": {"all": [{"x-tag": "1, 2"}, 1], "size": 13},
        "state": {"team": "a b"},
        "conversation": "13",
        "ttl": "1h",
    });
    assert_eq!(json!(send(&fields, &headers, "Hello, World!").unwrap().unwrap().spec), expected);
}

#[test]
fn when_filters_with_or_without_braces_and_an_error_is_not_a_no() {
    for when in ["body.n > 1", "{{ body.n > 1 }}\n", "body.n - 1", "body.n > 1 and body.more"] {
        let fires = |body| send(&json!({"when": when}), &[BEARER, JSON], body).unwrap().is_some();
        assert!(fires(r#"{"n": 2, "more": [0]}"#) && !fires(r#"{"n": 1}"#), "{when}");
    }
    let (status, message) = refusal(&json!({"when": "body.n"}), "{}");
    assert!(status == 422 && message.starts_with("when: `body.n` does not exist"), "{message}");
}

#[test]
fn only_the_same_dedupe_key_gives_the_same_name() {
    let name = |fields: &Value, body| send(fields, &[BEARER, JSON], body).unwrap().unwrap().name_any();
    let keyed = json!({"dedupeKey": "{{ body.id }}"});
    assert_eq!(name(&keyed, r#"{"id": 1}"#), name(&keyed, r#"{"id": 1, "again": true}"#));
    assert_ne!(name(&keyed, r#"{"id": 1}"#), name(&keyed, r#"{"id": 2}"#));
    assert_ne!(name(&json!({}), "{}"), name(&json!({}), "{}"));
    for body in [r#"{"id": ""}"#, r#"{"id": null}"#] {
        assert_eq!(refusal(&keyed, body), (422, "dedupeKey: it is empty".into()));
    }
}

#[test]
fn a_run_that_could_not_be_kept_is_refused() {
    assert_eq!(refusal(&json!({}), &json!("x".repeat(RUN_BYTES)).to_string()).0, 413);
    assert_eq!(refusal(&json!({}), &("[".repeat(101) + &"]".repeat(101))).0, 422);
    assert_eq!(refusal(&json!({}), &"[".repeat(100_000)).0, 400);
}

#[test]
fn each_mistake_is_named_with_its_field() {
    let flow = json!({"name": "main"});
    let both = json!({"hmac": {"secretFrom": source()}, "bearer": {"tokenFrom": source()}});
    for (fields, expected) in [
        (json!({"auth": {}}), "auth: it needs exactly one"),
        (json!({"auth": both}), "auth: it needs exactly one"),
        (json!({"auth": {"hmac": {"secretFrom": source(), "header": "a b"}}}), "auth: `a b` is not"),
        (json!({"when": "{{ body.a }} and {{ body.b }}"}), "when: syntax error"),
        (json!({"when": "header.a"}), "did you mean `headers`?"),
        (json!({"dedupeKey": "body.id"}), "dedupeKey: with no"),
        (json!({"wait": "6m"}), "wait: the longest is 5m"),
        (json!({"run": {}}), "run: it needs exactly one"),
        (json!({"run": {"flowRef": flow, "cancel": true}}), "run.cancel: "),
        (json!({"run": {"flowRef": flow, "input": {"a": ["{{ nodes.a }}"]}}}), "run.input.a.0: a Trigger reads"),
        (json!({"run": {"flow": {"nodes": [{"name": "a", "template": {"text": "{{ 1 + }}"}}]}}}), "node `a`"),
    ] {
        let errors = Hook::compile(spec(fields)).err().unwrap_or_default();
        assert!(errors.contains(expected), "expected `{expected}` in `{errors}`");
    }
}

#[test]
fn a_rate_allows_a_minutes_turns_at_once_and_then_one_at_a_time() {
    let (mut rate, start) = (Rate::default(), Instant::now());
    let mut taken = |second| (0..9).filter(|_| rate.take(3, start + Duration::from_secs(second)).is_ok()).count();
    assert_eq!([taken(0), taken(19), taken(20), taken(1000)], [3, 0, 1, 3]);
    assert_eq!(rate.take(3, start + Duration::from_secs(1005)), Err(Duration::from_secs(15)));
}
