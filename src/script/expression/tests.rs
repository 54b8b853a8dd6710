use std::sync::Arc;

use serde_json::{Value, json};

use super::Wanted;
use crate::script::worker::protocol::Failure;
use crate::script::worker::python::{Interpreter, Variables};
use crate::script::{Expression, Reference, Scope};

fn scope(input: Value) -> Scope {
    let state =
        json!({"score": 0.856, "words": 3, "user": {"name": "Ada", "tags": ["a"]}, "items": [1, 2], "big": "…"});
    let node = json!({"output": {"lines": 3}, "outcome": "success"});
    Scope {
        input: Arc::new(input),
        state: Arc::new(serde_json::from_value(state).unwrap()),
        run: Arc::default(),
        arguments: None,
        request: None,
        nodes: Arc::new([("get-diff".into(), Arc::new(serde_json::from_value(node).unwrap()))].into()),
    }
}

/// Runs a program here, as a worker would but for its limits.
fn run(program: &str, variables: &[u8]) -> Result<Value, Failure> {
    let mut json = Vec::new();
    Interpreter::default().run(program, Variables::parse(variables)?, usize::MAX)?.write(&mut json)?;
    Ok(serde_json::from_slice(&json).unwrap())
}

fn evaluate(source: &str, scope: &Scope) -> Result<Value, String> {
    let expression = Expression::compile(source).map_err(|error| error.to_string())?;
    let variables = serde_json::to_vec(&expression.variables(scope)).unwrap();
    run(expression.program(Wanted::Value), &variables).map_err(|failure| expression.explain(failure, scope).to_string())
}

#[track_caller]
fn assert_gives(input: Value, cases: &[(&str, Value)]) {
    let scope = scope(input);
    let wrong = cases.iter().map(|(source, expected)| (source, expected, evaluate(source, &scope)));
    let wrong: Vec<_> = wrong.filter(|(_, expected, actual)| actual.as_ref() != Ok(expected)).collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[track_caller]
fn assert_fails(cases: &[(&str, &str)]) {
    let wrong = cases.iter().filter_map(|(source, expected)| match evaluate(source, &scope(json!("text"))) {
        Err(message) if message.contains(expected) => None,
        actual => Some(format!("{source:.200} gave {actual:?}, not {expected}")),
    });
    let wrong: Vec<_> = wrong.collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn a_dot_reads_a_key_at_any_depth_unless_it_is_called() {
    assert_gives(
        json!([{"id": 1, "get": {"a": 2}}]),
        &[
            ("state.user.name.upper()", json!("ADA")),
            ("state.items", json!([1, 2])),
            ("len(state.items())", json!(5)),
            ("input[0].get.a + input[0].get('id')", json!(3)),
            ("[row.id for row in value if row.get.a]", json!([1])),
            ("nodes['get-diff'].output.lines", json!(3)),
            ("{'a': {'b': 1}}.a.b", json!(1)),
            ("json.loads('{\"a\": 1}').a", json!(1)),
            ("not(state).words", json!(false)),
            ("datetime.date(2024, 2, 29).year", json!(2024)),
        ],
    );
}

#[test]
fn expressions_are_python() {
    assert_gives(
        json!("  a b c "),
        &[
            ("len(value.strip().split())", json!(3)),
            (
                "f\"{state.words} words, {state.get('score', 0):.2f}, {state.get('label', 'unknown')}\"",
                json!("3 words, 0.86, unknown"),
            ),
            ("f'{state.user.name:>{state.words + 1}}'", json!(" Ada")),
            ("f'{state.user.name=} { (state.words) = :02}'", json!("state.user.name='Ada'  (state.words) = 03")),
            ("\n   state.words  # a.b\n   + 1\n", json!(4)),
            ("[next(n for n in state.items if n > 1), next((n for n in []), None)]", json!([2, null])),
            ("next(filter(None, state.items))", json!(1)),
            ("[format(state.score, '.1%'), format(7)]", json!(["85.6%", "7"])),
            ("(n := state.words) * n", json!(9)),
            ("sum(i * i for i in range(4))", json!(14)),
            ("[math.floor(math.pi), re.findall('[ab]', input), json.dumps([1])]", json!([3, ["a", "b"], "[1]"])),
            ("collections.Counter('aab').most_common(1)", json!([["a", 2]])),
            ("list(map(str.upper, input.split()))", json!(["A", "B", "C"])),
            ("max(['name', 'name'], key=state.user.get)", json!("name")),
            ("sorted([{'n': 2}, {'n': 1}], key=lambda row: row.n)", json!([{"n": 1}, {"n": 2}])),
            ("['words' in state, 'nope' in state, 'a' in input]", json!([true, false, true])),
        ],
    );
}

#[test]
fn values_cross_to_python_and_back_unchanged() {
    let input = json!({"n": [u64::MAX, i64::MIN, 0.1, 1.0, 1e300], "t": "é\"\n\0😀", "z": [null, true, {}, []]});
    assert_gives(
        input.clone(),
        &[
            ("input", input),
            ("(1, {2}, frozenset([3]))", json!([1, [2], [3]])),
            ("{1: 'a', None: 'b', 2.5: 'c', False: 'd'}", json!({"1": "a", "null": "b", "2.5": "c", "false": "d"})),
        ],
    );
}

#[test]
fn results_that_json_cannot_hold_say_why() {
    assert_fails(&[
        ("float('nan')", "the number nan"),
        ("[2 ** 64]", "more than 64 bits"),
        ("b'x'", ".decode()"),
        ("range(3)", "use list()"),
        ("state.user.keys()", "use list()"),
        ("{(1, 2): 3}", "a key of type tuple"),
        ("datetime.date(2024, 1, 1)", ".isoformat()"),
        ("[a := [], a.append(a)]", "contains itself"),
        ("functools.reduce(lambda a, _: [a], range(101), 0)", "nested more than 100"),
    ]);
}

#[test]
fn an_error_names_its_cause() {
    assert_fails(&[
        ("1 / 0", "ZeroDivisionError: division by zero"),
        ("state.user.nmae", "`state.user.nmae` does not exist: `state.user` has no key `nmae`; did you mean `name`?"),
        ("state['nothing'] > 1", "`state.nothing` does not exist"),
        ("nodes.other.output", "`nodes.other.output` does not exist: node `other` was skipped"),
        ("[row.id for row in [{}]]", "no key `id`"),
        ("input.name", "'str' object has no attribute 'name'"),
        ("nothing", "name 'nothing' is not defined"),
        ("open('notes.txt').read()", "no files"),
        ("datetime.datetime.now()", "no files, network, environment or clock"),
    ]);
}

#[test]
fn mistakes_are_refused_with_their_position() {
    let cases = [
        ("1 +\n 'é' 2", "(line 2, column 6)"),
        ("x = 1", "syntax error"),
        ("1) + (2", "syntax error"),
        ("import os", "syntax error"),
        (" ", "empty"),
        ("# only a comment", "syntax error"),
        ("{{ state.count }}", "belongs in templates"),
        ("{{ state.count }} > 1", "belongs in templates"),
        ("await input", "`await`"),
        ("[1 for state.a in input]", "anything but names"),
        (&"1 + ".repeat(20_000), "longer than 64 KiB"),
    ];
    for (source, expected) in cases {
        let message = Expression::compile(source).unwrap_err().to_string();
        assert!(message.contains(expected), "{source:.99}: {message}");
    }
}

#[test]
fn no_source_overflows_the_stack() {
    let shapes = [
        ("(", ")"),
        ("[", ""),
        ("-", ""),
        ("not ", ""),
        ("", ".a"),
        ("", "()"),
        ("", "+1"),
        ("", "**1"),
        ("lambda a,b:", ""),
        ("lambda a,b=", ":1"),
        ("1 if 1 else ", ""),
        ("f'{", "}'"),
        ("yield 1,", ""),
        ("await ", ""),
    ];
    let work = || {
        for (before, after) in shapes {
            for times in [40, 160, 590, 4000] {
                let compiled = Expression::compile(&format!("{}input{}", before.repeat(times), after.repeat(times)));
                assert!(times == 40 || compiled.is_err(), "{before}…{after} {times} times");
            }
        }
    };
    std::thread::scope(|scope| std::thread::Builder::new().stack_size(256 << 10).spawn_scoped(scope, work).map(drop))
        .unwrap();
}

#[test]
fn reads_list_nodes_and_unknown_names() {
    let source = "[nodes.a.output.x, nodes['b-c'], nodes.get-diff, nodes.items(), nodes.get('d'), len(value), math.pi,
        [nodes.e for nodes in inptu], (lambda x, y=z: x + y), (n := 1), n, x, ValueError, f'{w}']";
    let expression = Expression::compile(source).unwrap();
    let reference = |node: &str, field: Option<&str>| Reference { node: node.into(), field: field.map(Into::into) };
    let nodes = [reference("a", Some("output")), reference("b-c", None), reference("get", None), reference("d", None)];
    assert_eq!(expression.reads().nodes, nodes);
    assert_eq!(expression.reads().unknown, ["diff", "inptu", "z", "x", "w"]);
}

#[test]
fn only_what_an_expression_can_reach_is_sent() {
    let scope = scope(json!({"a": [1], "b": 2}));
    let cases = [
        ("1", json!({})),
        ("state.words < 3", json!({"state": {"words": 3}})),
        ("state['user'].name + state.get('nope', '')", json!({"state": {"user": {"name": "Ada"}}})),
        ("'score' in state and value.a[0]", json!({"state": {"score": 0.856}, "input": {"a": [1]}})),
        ("[value for value in state.items]", json!({"state": {"items": [1, 2]}})),
        ("input.b + len(input)", json!({"input": {"a": [1], "b": 2}})),
        ("nodes['get-diff'].outcome", json!({"nodes": {"get-diff": {"outcome": "success"}}})),
    ];
    for (source, expected) in cases {
        assert_eq!(json!(Expression::compile(source).unwrap().variables(&scope)), expected, "{source}");
    }
}

/// Writes random expressions twice: with dots and odd spacing, and as plain Python with subscripts.
struct Twins(fastrand::Rng);

impl Twins {
    const KEYS: [&str; 5] = ["a", "items", "get", "é", "value"];

    fn document(&mut self, depth: u32) -> Value {
        if depth == 0 {
            return json!(self.0.u8(..3));
        }
        let keys: Vec<_> = Self::KEYS.into_iter().filter(|_| self.0.u8(..12) > 0).collect();
        keys.into_iter().map(|key| (key, self.document(depth - 1))).collect()
    }

    fn expression(&mut self, depth: u32) -> [String; 2] {
        if depth == 0 {
            let name = self.0.choice(["input", "state", "value"]).unwrap();
            return [name.into(), name.replace("value", "input")];
        }
        let key = self.0.choice(Self::KEYS).unwrap();
        let (dotted, plain) = match self.0.u8(..20) {
            0..=3 => ("A.K", "A['K']"),
            4 => ("( A ) # x.y\n . K", "A['K']"),
            5 => ("A[\"K\"]", "A['K']"),
            6 => ("A.get('K', B)", "A.get('K', B)"),
            7 => ("('K' in A)", "('K' in A)"),
            8 => ("(A if not(B).K else B)", "(A if not B['K'] else B)"),
            9 => ("[value.K for value in [A, B]][1]", "[v['K'] for v in [A, B]][1]"),
            10 => ("(lambda state, o=B: state.K or o)(A)", "(lambda s, o=B: s['K'] or o)(A)"),
            11 => ("f'{ A.K }.K'", "f'{ A['K'] }.K'"),
            12 => ("{'K': A, 'a': B}", "{'K': A, 'a': B}"),
            13 => ("A[sorted(B)[0]]", "A[sorted(B)[0]]"),
            14 => ("len(A.items())", "len(A.items())"),
            15 => ("list(map(A.get, ['K']))[0]", "A.get('K')"),
            16 => ("{**A}", "{**A}"),
            _ => ("A", "A"),
        };
        let (a, b) = (self.expression(depth - 1), self.expression(depth / 2));
        let fill = |shape: &str, side: usize| {
            let piece = |c| match c {
                'A' => a[side].clone(),
                'B' => b[side].clone(),
                'K' => key.into(),
                _ => c.to_string(),
            };
            shape.chars().map(piece).collect()
        };
        [fill(dotted, 0), fill(plain, 1)]
    }
}

#[test]
fn rewriting_and_sending_less_never_change_what_an_expression_means() {
    let mut successes = 0;
    for seed in 0..600 {
        let mut twins = Twins(fastrand::Rng::with_seed(seed));
        let (input, state) = (twins.document(3), twins.document(3));
        let whole = serde_json::to_vec(&json!({"input": input, "state": state})).unwrap();
        let scope = Scope { input: Arc::new(input), state: serde_json::from_value(state).unwrap(), ..Scope::default() };
        let [dotted, plain] = twins.expression(3);
        let (actual, expected) = (evaluate(&dotted, &scope), run(&plain, &whole));
        assert_eq!(
            actual.as_ref().ok(),
            expected.as_ref().ok(),
            "seed {seed}: {dotted}: {actual:?}, {plain}: {expected:?}"
        );
        successes += usize::from(actual.is_ok());
    }
    assert!(successes > 300, "only {successes} expressions had a value");
}

#[test]
fn whatever_is_accepted_is_still_an_expression_once_rewritten() {
    let pieces = [
        "input",
        "state",
        ".a",
        ".a",
        ".get",
        "(",
        ")",
        "[",
        "]",
        "'a'",
        "f'{",
        "}'",
        "=",
        "!r",
        ":",
        ",",
        " ",
        "\n",
        "#",
        "\\",
        "é",
        "1",
        ".",
        " if ",
        " else ",
        "not",
        " for x in ",
        "lambda ",
        "map(",
        "next(",
        "str.a",
        "max(x,key=",
        "*",
        "{",
        "}",
    ];
    let (mut random, mut accepted) = (fastrand::Rng::with_seed(1), 0);
    for _ in 0..30_000 {
        let source: String = (0..random.usize(1..8)).map(|_| pieces[random.usize(..pieces.len())]).collect();
        let Ok(expression) = Expression::compile(&source) else { continue };
        let program = expression.program(Wanted::Truth);
        assert!(ruff_python_parser::parse_module(program).is_ok(), "{source:?} became {program:?}");
        accepted += 1;
    }
    assert!(accepted > 500, "only {accepted} were accepted");
}
