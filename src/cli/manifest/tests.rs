use serde_json::json;

use super::*;
use crate::api::SecretKeyRef;
use crate::clients::Catalog;

const FLOW: &str = "apiVersion: weir.dev/v1alpha1\nkind: Flow\nmetadata: {name: main}\nspec:\n";
const GOOD: &str = "  nodes: [{name: a, template: {text: hi}}]\n";

async fn read(text: &str) -> Manifests {
    let mut reader = Reader::default();
    reader.file("a.yaml".into(), text.into(), true);
    reader.finish().await
}

async fn report(text: &str) -> String {
    anstream::adapter::strip_str(&read(text).await.diagnostics.render()).to_string()
}

fn parse(text: &str) -> Result<Value, String> {
    let document = yaml::parse(text, 0..text.len(), &mut yaml::Budget::default());
    document.remarks.into_iter().find(|remark| remark.is_error).map_or(Ok(document.value), |error| Err(error.message))
}

/// Each expectation is what kubectl 1.34 gives.
#[test]
fn values_are_what_kubectl_makes_of_them() {
    let cases = [
        (
            "[y, Yes, ON, n, off, yEs, tRUE, 'yes', ~, nULL]",
            json!([true, true, true, false, false, "yEs", "tRUE", "yes", null, "nULL"]),
        ),
        (
            "[010, 0o10, 08, 0x1F, -0X1f, 0b11, 1_000, _1, +1, -0, 0x, 1:30]",
            json!([8, 8, 8, 31, -31, 3, 1000, "_1", 1, 0, "0x", "1:30"]),
        ),
        (
            "[1.0, 1., .5, 1e3, 1_0.5, -0.0, 1e400, ._5, 1.5.2, -inf]",
            json!([1, 1, 0.5, 1000, 10.5, 0, "1e400", "._5", "1.5.2", "-inf"]),
        ),
        (
            "[9007199254740993, 9223372036854775808, 2001-01-01]",
            json!([9007199254740993_i64, 9223372036854775808.0, "2001-01-01"]),
        ),
        (
            "{on: 1, 1.0: 2, 010: 3, 1e6: 4, 3.14159265358979: 5}",
            json!({"true": 1, "1": 2, "8": 3, "1e+06": 4, "3.1415927": 5}),
        ),
        ("{a: 1, a: 2, b: , '<<': 3}", json!({"a": 2, "b": null, "<<": 3})),
        ("[&b {p: 1, q: 2}, {p: 0, <<: *b, q: 3}]", json!([{"p": 1, "q": 2}, {"p": 1, "q": 3}])),
        ("[&b {p: 1}, {<<: [*b, {p: 2, q: 1}]}]", json!([{"p": 1}, {"p": 1, "q": 1}])),
        (
            "[!!str 1, !!int '1', !!float 1, !!binary aGk=, !x 1, ! 1, !!bool yes]",
            json!(["1", 1, 1, "hi", "1", "1", true]),
        ),
        ("a: |\n  x\n  y", json!({"a": "x\ny\n"})),
        ("{\n\t\"a\":\"\\ud83d\\ude00\\/\",\n\t\"b\": [1.0]\n}", json!({"a": "😀/", "b": [1]})),
    ];
    for (text, expected) in cases {
        assert_eq!(parse(text), Ok(expected), "{text}");
    }
}

#[test]
fn what_kubectl_refuses_is_refused_with_its_cause() {
    let cases = [
        ("a: .inf", "no such number"),
        ("~: 1", "a key must be"),
        ("a: {{ input }}", "needs quotes"),
        ("{a: /x?y=1}", "needs quotes"),
        ("<<: 1", "needs a map"),
        ("&a [*a]", "contain itself"),
        ("!!int a", "its tag"),
        ("--- {a: 1}", "only a comment"),
        ("a: 1\nb:\u{a0}2\nc: 3", "no-break space"),
        ("a: b: c", "not valid YAML"),
    ];
    for (text, cause) in cases {
        assert!(parse(text).is_err_and(|message| message.contains(cause)), "{text}: {:?}", parse(text));
    }
}

#[test]
fn bombs_are_refused() {
    let level = |n: usize| format!("- &a{} [{}]\n", n + 1, format!("*a{n},").repeat(9));
    let laughs = |seed: &str| format!("- &a0 {seed}\n{}", (0..12).map(level).collect::<String>());
    let tower: String = (0..200).map(|n| format!("- &a{} [*a{n}]\n", n + 1)).collect();
    for text in
        [laughs("1"), laughs(&"x".repeat(100_000)), format!("- &a0 1\n{tower}"), "[".repeat(200) + &"]".repeat(200)]
    {
        assert!(parse(&text).is_err_and(|message| message.contains("limit")), "{:.40}", text);
    }
}

#[tokio::test]
async fn streams_lists_and_other_kinds_give_the_same_flow() {
    let flow = parse(&format!("{FLOW}{GOOD}")).unwrap();
    let other = json!({"apiVersion": "logging.banzaicloud.io/v1beta1", "kind": "Flow", "spec": {"on": 1}});
    let forms = [
        format!("---\n# nothing\n--- # here\n{FLOW}{GOOD}---\nnull\n---\n{other}\n").replace('\n', "\r\n"),
        format!("{other}{flow:#}"),
        format!("{other}\n---\n{flow}"),
        json!({"apiVersion": "v1", "kind": "List", "items": [other, flow]}).to_string(),
        json!({"apiVersion": flow["apiVersion"], "kind": "FlowList", "items": [{"metadata": flow["metadata"], "spec": flow["spec"]}]}).to_string(),
    ];
    for text in forms {
        let manifests = read(&text).await;
        assert_eq!(manifests.diagnostics.render(), "");
        assert_eq!(manifests.objects.iter().map(|manifest| &manifest.object.0).collect::<Vec<_>>(), [&flow]);
    }
}

#[tokio::test]
async fn every_mistake_is_shown_at_once_and_in_its_place() {
    let spec = "  timeout: 30
  nodes:
    - {name: ask, htp: {url: 'https://example.com'}}
    - name: check
      join: alll
      retry: {attempts: 0}
      condition: {expression: 'True', trueMessage: yes}
    - {name: é, template: {}}
    - name: reply
      template:
        text: '{{ nodes.chekc.output }}'
  edges:
    - {from: check, to: repyl}
";
    insta::assert_snapshot!(report(&format!("{FLOW}{spec}")).await);
}

#[tokio::test]
async fn mistakes_around_the_spec_are_found() {
    for (from, to, cause) in [
        ("v1alpha1", "v1", "needs `apiVersion: weir.dev/v1alpha1`"),
        ("apiVersion: weir.dev/v1alpha1\n", "", "needs `apiVersion"),
        ("kind: Flow", "kind: Flows", "did you mean `Flow`?"),
        ("kind: Flow\n", "", "a manifest is a map"),
        ("name: main", "name: Main", "lower-case"),
        ("name: main", "nmae: main", "did you mean `name`?"),
        ("name: main", "name: main, labels: {a: 1}", "metadata.labels.a"),
        ("metadata: {name: main}", "metadata: 5", "metadata"),
        ("spec:", "sepc:", "did you mean `spec`?"),
        ("template: {text: hi}", "start: ", "write `start: {}`"),
        ("template: {text: hi}", "flow: {name: main}", "recursion"),
    ] {
        let report = report(&format!("{FLOW}{GOOD}").replace(from, to)).await;
        assert!(report.contains(cause) && report.contains("a.yaml:"), "{to}: {report}");
    }
}

#[tokio::test]
async fn an_absent_object_is_no_mistake() {
    assert_eq!(report(&format!("{FLOW}  nodes: [{{name: a, flow: {{name: b}}}}, {{name: b, llm: {{}}}}]")).await, "");
}

#[tokio::test]
async fn no_diagnostic_quotes_a_secret() {
    let secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: keys}\n";
    for body in [
        "data: {key: hunter2!}\n".into(),
        "stringData: {key: [hunter2]}\n".into(),
        "stringData: {key: *hunter2}\n".into(),
        "stringData: {key: 'hunter2}\n".into(),
        "stringData: {other: hunter2, key: 0123}\n".into(),
        format!("stringData: {{key: hunter2}}\n{FLOW}{GOOD}"),
    ] {
        let report = report(&format!("{secret}{body}")).await;
        assert!(report.contains("a.yaml:4:") && !report.contains("hunter2") && !report.contains("0123"), "{report}");
    }
}

#[tokio::test]
async fn a_secret_has_its_data_and_its_string_data_within_its_namespace() {
    let secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: keys, namespace: one}\n\
                  data: {a: b25l, b: b25l}\nstringData: {b: two}";
    let manifests = read(secret).await;
    for (namespace, key, value) in [("one", "a", Some("one")), ("one", "b", Some("two")), ("other", "a", None)] {
        let key = SecretKeyRef { name: "keys".into(), key: key.into() };
        assert_eq!(Files::new(&manifests, Some(namespace)).secret(&key).await.unwrap().as_deref(), value);
    }
}

#[tokio::test]
async fn the_flow_that_no_other_calls_is_the_one_to_run() {
    let flow = |name: &str, nodes: &str| format!("---\n{}{nodes}", FLOW.replace("main", name));
    let two = flow("inner", GOOD) + &flow("outer", "  nodes: [{name: a, flow: {name: inner}}]\n");
    assert_eq!(read(&two).await.choose(None, None).unwrap().flow_name(), "outer");
    let three = read(&(two + &flow("third", GOOD))).await;
    assert!(three.choose(None, None).unwrap_err().to_string().contains("(`outer`, `third`); choose one with --flow"));
    assert_eq!(three.choose(Some("inner"), None).unwrap().flow_name(), "inner");
}

#[test]
fn no_mangling_of_a_manifest_panics() {
    let good: Vec<char> = include_str!("../../../config/samples/triage.yaml").chars().collect();
    let noise: Vec<char> = "{}[]:-,&*!|>'\"#?%\n\t é\u{feff}\u{85}1".chars().collect();
    let (mut random, mut reader) = (fastrand::Rng::with_seed(1), Reader::default());
    for _ in 0..200 {
        let mut text = good.clone();
        for _ in 0..3 {
            let at = random.usize(..text.len() - 20);
            text.splice(at..at + random.usize(..20), random.choice(&noise).copied());
        }
        reader.file("a.yaml".into(), String::from_iter(text), true);
        std::mem::take(&mut reader.manifests.diagnostics).render();
    }
}

#[test]
fn a_release_checks_against_the_same_schemas_as_a_debug_build() {
    for (kind, define) in KINDS {
        let derived = check::derived(*define).unwrap();
        assert!(check::generated(kind) == Some(derived), "{kind}: run `cargo run -- generate`");
    }
}
