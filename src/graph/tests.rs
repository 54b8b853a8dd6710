use serde_json::{Value, json};

use super::*;
use crate::api::{FlowKind, FlowSpec};

fn compiled(yaml: &str) -> Compiled {
    compile(&serde_saphyr::from_str::<FlowSpec>(yaml).unwrap())
}

#[track_caller]
fn assert_problems(yaml: &str, expected: &[(&str, &str)]) {
    let problems = compiled(yaml).problems;
    assert_eq!(problems.len(), expected.len(), "{problems:#?}");
    for (problem, (path, part)) in problems.iter().zip(expected) {
        assert!(problem.path == *path && problem.message.contains(part), "{problem:?} is not {path}: {part}");
    }
}

#[test]
fn every_mistake_is_reported_at_once_with_a_suggestion() {
    assert_problems(
        r#"
        onFailure: alrt
        nodes:
          - {name: check, condition: {expression: "True"}}
          - {name: reply, template: {text: "{{ nodes.chekc.output }}"}}
          - {name: alert, template: {text: "{{ nodes.check.outptu }}"}}
        edges: [{from: check, outcome: ture, to: reply}, {from: check, to: repyl}]"#,
        &[
            ("nodes.1.template.text", "no node `chekc`; did you mean `check`?"),
            ("nodes.2.template.text", "no `outptu`; did you mean `output`?"),
            ("onFailure", "did you mean `alert`?"),
            ("edges.0.outcome", "never `ture`; did you mean `true`?"),
            ("edges.1.to", "did you mean `reply`?"),
        ],
    );
}

#[test]
fn a_hyphenated_name_is_suggested_in_brackets() {
    assert_problems(
        "nodes: [{name: get-diff, start: {}}, {name: b, template: {text: '{{ nodes.get-diff.output }}'}}]\nedges: [{from: get-diff, to: b}]",
        &[("nodes.1.template.text", "did you mean `nodes['get-diff']`?")],
    );
}

#[test]
fn names_and_types_are_checked() {
    assert_problems(
        "nodes: [{name: a, end: {}}, {name: a, end: {}}, {name: b/c, end: {}}, {name: d}, {name: e, end: {}, parallel: {}}]",
        &[
            ("nodes.1.name", "two nodes are named `a`"),
            ("nodes.2.name", "letters"),
            ("nodes.3", "no type"),
            ("nodes.4", "end and parallel"),
        ],
    );
}

#[test]
fn the_syntax_of_every_kind_of_part_is_checked() {
    assert_problems(
        r#"
        nodes:
          - {name: a, template: {text: "{{ input"}}
          - {name: b, transform: {expression: "1 +"}}
          - {name: c, condition: {operator: matches, match: "(x"}}
          - {name: d, end: {schema: {type: strnig}}}
          - {name: e, wait: {for: soon}}
          - {name: f, condition: {operator: matches, match: "({{ input }}"}}"#,
        &[
            ("nodes.0.template.text", "node `a`"),
            ("nodes.1.transform.expression", "node `b`"),
            ("nodes.2.condition.match", "unclosed group"),
            ("nodes.3.end.schema", "strnig"),
            ("nodes.4.wait.for", "`soon` is not a duration"),
        ],
    );
}

#[test]
fn the_shape_of_the_graph_is_checked() {
    assert_problems(
        "nodes: [{name: s, start: {}}, {name: a, end: {}}, {name: b, end: {}}, {name: lost, end: {}}]
edges: [{from: s, to: a}, {from: a, to: b}, {from: b, to: a}]",
        &[("nodes.3", "`lost` is unreachable"), ("nodes.1", "`a` -> `b` -> `a` does not pass through a `while`")],
    );
    assert_problems(
        "nodes: [{name: s, start: {}}, {name: w, while: {condition: 'True'}}, {name: a, end: {}}]
edges: [{from: s, to: w}, {from: w, to: a}, {from: a, to: w}]",
        &[("nodes.1", "`outcome: continue`")],
    );
    assert_problems(
        "nodes: [{name: each, forEach: {node: one}}, {name: one, forEach: {node: each}}, {name: x, end: {}}]
edges: [{from: x, to: one}]",
        &[("edges.0.to", "called node"), ("nodes.0", "recursively: `each` -> `one` -> `each`")],
    );
}

#[test]
fn a_flow_can_begin_at_the_outer_of_two_loops() {
    let plan = compiled(
        "nodes: [{name: inner, while: {condition: 'True'}}, {name: a, end: {}}, {name: outer, while: {condition: 'True'}}]
edges:
- {from: outer, outcome: continue, to: inner}
- {from: inner, outcome: continue, to: a}
- {from: a, to: inner}
- {from: a, outcome: failed, to: outer}
- {from: inner, outcome: done, to: outer}",
    )
    .result()
    .unwrap();
    assert_eq!(plan.entries, [2]);
    assert_eq!(plan.nodes.iter().map(|node| node.within).collect::<Vec<_>>(), [Some(2), Some(0), None]);
    assert_eq!((&plan.nodes[2].back[..], &plan.nodes[0].exits[..]), (&[3, 4][..], &[3, 4][..]));
}

#[test]
fn a_category_that_is_named_like_a_fault_is_ordinary() {
    let plan = compiled(
        "nodes: [{name: c, classify: {categories: [rejected]}}, {name: e, end: {}}]
edges: [{from: c, outcome: rejected, to: e}]",
    );
    assert_eq!(plan.result().unwrap().edges[0].when, When::Ordinary("rejected".into()));
}

fn plan_of(nodes: Value) -> Compiled {
    compile(&serde_json::from_value(json!({"nodes": nodes})).unwrap())
}

#[test]
fn too_many_nodes_are_refused_with_the_limit() {
    let nodes = |count| (0..count).map(|i| json!({"name": i, "end": {}})).collect();
    assert!(plan_of(nodes(1_000)).plan.is_some());
    assert_eq!(plan_of(nodes(1_001)).result().err().unwrap(), "the Flow has 1001 nodes, and the limit is 1000");
}

#[test]
fn recursion_and_deep_nesting_are_refused() {
    let calls = |next: usize| plan_of(json!([{"name": "sub", "flow": {"name": format!("f{next}")}}])).result().unwrap();
    let chain = |length: usize, next: fn(usize) -> usize| Program {
        root: calls(1),
        flows: (1..=length).map(|i| (FlowKind::Flow.named(&format!("f{i}")), calls(next(i)))).collect(),
    };
    assert_eq!(chain(16, |i| i + 1).check(), Ok(()));
    assert!(chain(17, |i| i + 1).check().unwrap_err().contains("limit of 16 levels"));
    assert_eq!(chain(2, |i| 3 - i).check().unwrap_err(), "sub-flow recursion: `f1` -> `f2` -> `f1`");
}
