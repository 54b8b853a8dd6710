use std::sync::Arc;

use serde_json::{Value, json};

use crate::script::{Fields, Reference, Scope, Template};

fn fields(object: Value) -> Arc<Fields> {
    Arc::new(serde_json::from_value(object).unwrap())
}

fn scope(input: Value) -> Scope {
    let nodes = [("get-diff".into(), fields(json!({"output": {"lines": 3}, "outcome": "success", "statusCode": 200})))];
    Scope {
        input: Arc::new(input),
        state: fields(json!({"count": 3, "hidden": "oops", "base": "https://example.com/v1"})),
        run: fields(json!({"name": "ticket-17"})),
        nodes: Arc::new(nodes.into()),
        arguments: None,
        request: None,
    }
}

fn sample() -> Scope {
    scope(json!({
        "text": "say \"hi\"\n\\ {{ state.hidden }} {% x",
        "list": ["a", 2, null],
        "empty": [],
        "items": [{"id": 2, "tag": "x"}, {"id": 1, "tag": "y"}, {"id": 3, "tag": "x"}],
        "user": {"name": "Ada", "admin": true, "boss": null},
        "big": u64::MAX,
    }))
}

fn render(source: &str, scope: &Scope) -> Result<Value, String> {
    let rendered = Template::compile(source).and_then(|template| template.render(scope));
    rendered.map(Arc::unwrap_or_clone).map_err(|error| error.to_string())
}

#[track_caller]
fn assert_gives(cases: &[(&str, Value)]) {
    let wrong = cases.iter().map(|(source, expected)| (source, expected, render(source, &sample())));
    let wrong: Vec<_> = wrong.filter(|(_, expected, actual)| actual.as_ref() != Ok(expected)).collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[track_caller]
fn assert_fails(scope: &Scope, cases: &[(&str, &str)]) {
    let wrong = cases.iter().filter_map(|(source, expected)| match render(source, scope) {
        Err(message) if message.contains(expected) => None,
        actual => Some(format!("{source:.200} gave {:.200}, not {expected}", format!("{actual:?}"))),
    });
    let wrong: Vec<_> = wrong.collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn plain_text_is_constant_and_is_never_copied() {
    let template = Template::compile("a {json: body} }} %}\n").unwrap();
    let (first, second) = (template.render(&sample()).unwrap(), template.render(&sample()).unwrap());
    assert!(template.is_constant() && Arc::ptr_eq(&first, &second));
    assert_eq!(*first, "a {json: body} }} %}\n");
    assert!(!Template::compile("{{ 1 }}").unwrap().is_constant());
}

#[test]
fn exactly_one_placeholder_keeps_its_type() {
    assert_gives(&[
        ("{{ input.list }}", json!(["a", 2, null])),
        ("{{ state.count + 1 }}", json!(4)),
        ("{{ state.count / 2 }}\n", json!(1.5)),
        ("  {{- input.user.admin -}}  ", json!(true)),
        ("{{ input.user.boss }}", json!(null)),
        ("{{ input.big + 0 }}", json!(u64::MAX)),
        ("{{ {'a': (1, input.user.name), 2: run} }}", json!({"a": [1, "Ada"], "2": {"name": "ticket-17"}})),
        ("{{ input.items[-1].id }}", json!(3)),
        ("{{ range(3) }}", json!([0, 1, 2])),
        ("{{ 'a' if false }}", json!("")),
        (" {{ state.count }}", json!(" 3")),
        ("{{ state.count }}\n\n", json!("3\n\n")),
        ("{{ state.count }}{{ state.count }}", json!("33")),
    ]);
}

#[test]
fn a_whole_value_is_passed_on_without_a_copy() {
    let scope = scope(json!("text"));
    let rendered = |source| Template::compile(source).unwrap().render(&scope).unwrap();
    assert!(Arc::ptr_eq(&rendered("{{ input }}"), &scope.input));
    let output = &scope.nodes["get-diff"]["output"];
    assert!(Arc::ptr_eq(&rendered("{{ nodes['get-diff'].output }}"), output));
    assert!(Arc::ptr_eq(&rendered("{{ nodes['get-diff'].output | default(0) }}"), output));
}

#[test]
fn in_text_values_are_compact_json_and_data_is_never_evaluated() {
    assert_gives(&[
        ("> {{ input.text }}", json!("> say \"hi\"\n\\ {{ state.hidden }} {% x")),
        ("l={{ input.list }}\n", json!("l=[\"a\",2,null]\n")),
        (
            "{{ none }} {{ true }} {{ 1.0 }} {{ {'b': '<', 'a': [false]} }}",
            json!(r#"null true 1.0 {"a":[false],"b":"<"}"#),
        ),
        ("{{ 'is ' ~ input.user.admin ~ [none] }}", json!("is true[null]")),
        ("{{ input.list | join(', ') }}", json!("a, 2, null")),
        ("{{ input.user.admin | string }}", json!("true")),
        ("{{ ['<', input.user.name] | tojson }}", json!(r#"["<","Ada"]"#)),
        ("{{ {'a': 1} | tojson(indent=2) }}", json!("{\n  \"a\": 1\n}")),
    ]);
    assert_eq!(Template::compile("{{ run }}").unwrap().render_text(&sample()).unwrap(), r#"{"name":"ticket-17"}"#);
}

#[test]
fn a_key_wins_over_a_method_unless_it_is_called() {
    assert_gives(&[
        ("{{ input.items | length }}", json!(3)),
        ("{{ input.items() | length }}", json!(6)),
        ("{{ input.user.get('age', 36) }}", json!(36)),
        ("{{ input.user.name.upper().startswith('AD') }}", json!(true)),
        ("{{ '{} is {:>3}'.format(input.user.name, 36) }}", json!("Ada is  36")),
        ("{{ 'a b'.split() }}", json!(["a", "b"])),
    ]);
}

#[test]
fn statements_and_filters_work_as_in_jinja() {
    assert_gives(&[
        ("{% for i in input.items if i.id > 1 %}{{ loop.index }}:{{ i.id }} {% endfor %}", json!("1:2 2:3 ")),
        ("{% for i in input.empty %}x{% else %}none{% endfor %}", json!("none")),
        ("{% for k, v in run.items() %}{{ k }}={{ v }}{% endfor %}", json!("name=ticket-17")),
        (
            "{% for i in range(9) %}{% if i == 2 %}{% break %}{% endif %}{{ loop.cycle('a', 'b') }}{% endfor %}",
            json!("ab"),
        ),
        (
            "{% set n = namespace(sum=0) %}{% for i in input.items %}{% set n.sum = n.sum + i.id %}{% endfor %}{{ n.sum }}",
            json!("6"),
        ),
        (
            "{% macro b(x, y=1) %}<{{ x }}{{ y }}{{ caller() }}>{% endmacro %}{% call b(0) %}c{% endcall %}",
            json!("<01c>"),
        ),
        (
            "{% set a, b = [1, 2] %}{% with c = a + b %}{% set d | upper %}x{{ c }}{% endset %}{{ d }}{% endwith %}",
            json!("X3"),
        ),
        ("{% filter upper %}a{% endfilter %}{# note #}{% raw %}{{ b }}{% endraw %}", json!("A{{ b }}")),
        ("{% for i in [[1, [2]], 3] recursive %}{{ i if i is number else loop(i) }}{% endfor %}", json!("123")),
        ("{% for g in input.items | groupby('tag') %}{{ g.grouper }}{{ g.list | length }}{% endfor %}", json!("x2y1")),
        ("{{ input.items | sort(attribute='id') | map(attribute='id') }}", json!([1, 2, 3])),
        ("{{ input.items | selectattr('tag', 'eq', 'x') | sum(attribute='id') }}", json!(5)),
        ("{{ input.items | join('-', attribute='id') }}", json!("2-1-3")),
        ("{{ ['a', 'b'] | map('replace', 'a', 'c') | map('upper') | reverse }}", json!(["B", "C"])),
        ("{{ input.list[1:] + [1] * 2 }}", json!([2, null, 1, 1])),
        ("{{ dict(run, a=1) }}", json!({"a": 1, "name": "ticket-17"})),
        (
            "{{ ['name' in input.user, 2 in input.list, input.list == ['a', 2, none], 1 < 2 < 2] }}",
            json!([true, true, true, false]),
        ),
        (
            "{{ 'one two three four' | truncate(9) }} {{ 'abcdefgh' | truncate(4, true, end='…', leeway=0) }}",
            json!("one... abc…"),
        ),
        ("{{ '%.1f%%' | format(12.34) }}", json!("12.3%")),
    ]);
}

#[test]
fn reading_what_does_not_exist_names_the_whole_path() {
    assert_fails(
        &sample(),
        &[
            ("{{ nodes.other.output }}", "`nodes.other.output` does not exist: node `other` was skipped"),
            ("{{ input.user.nmae }}", "`input.user` has no key `nmae`; did you mean `name`?"),
            ("Hi {{ input.usr.name | upper }}", "`input.usr.name` does not exist: `input` has no key `usr`"),
            ("{% if input.user.nmae %}{% endif %}", "`input.user.nmae`"),
            ("{{ [1, {'a': state.nope}] }}", "`state.nope`"),
            ("{{ state.nope is none }}", "`state.nope`"),
            ("{{ state.nope == 1 or true }}", "`state.nope`"),
            ("{% set a = state.nope %}", "`state.nope`"),
            ("{{ input.text | replace('a', state.nope) }}", "`state.nope`"),
            ("{{ nodes['get-diff'].output[input.user.name] }}", "`nodes['get-diff'].output.Ada`"),
            ("{{ input.list[3] }}", "`input.list[3]` does not exist: `input.list` is a list of 3"),
            ("{{ input.user.boss.name }}", "`input.user.boss` is null"),
            ("{% for i in input.items %}{{ i.name }}{% endfor %}", "`i.name`"),
            ("{{ nothing }}", "`nothing` does not exist"),
            ("{{ input.empty | first }}", "`first` found no value"),
            ("{{ state.nope | default(state.nor) }}", "state.nor"),
            ("{{ input.items | map(attribute='tga') | join }}", "`item.tga` does not exist"),
            ("{{ input.items | selectattr('tga', 'eq', 'x') }}", "did you mean `tag`?"),
        ],
    );
}

#[test]
fn default_and_is_defined_opt_out_through_a_chain() {
    assert_gives(&[
        ("{{ nodes.other.output | default('none') }}", json!("none")),
        ("{{ input.a.b[0].c | d(input.x) | default(1) }}", json!(1)),
        ("{{ input.user.name | default(input.x) }}", json!("Ada")),
        ("{{ input.user.boss | default('x') }}", json!(null)),
        ("{{ input.user.boss | default('x', true) }}", json!("x")),
        ("{{ [nodes.other.output is defined, input.user is not undefined] }}", json!([false, true])),
        ("{{ (input.empty | first).id | default(0) }}", json!(0)),
        ("{{ input.items | map(attribute='size', default=0) }}", json!([0, 0, 0])),
        ("{{ input.items | selectattr('size', 'defined') }}", json!([])),
    ]);
}

#[test]
fn mistakes_are_refused_with_their_position() {
    let cases = [
        ("ok\né {{ 1 + }}", "syntax error: unexpected end of variable block (line 2, column 10)"),
        ("{{ input | uper }}", "there is no filter `uper` (line 1, column 12)"),
        ("{% if false %}{{ input | map('uper') }}{% endif %}", "there is no filter `uper`"),
        ("{{ input is evn }}", "there is no test `evn`"),
        ("{% include 'x' %}", "a template stands alone"),
        ("{{ input | segments | upper }}", "`segments` must be the last filter"),
        ("{% if true %}", "syntax error"),
        ("{% for i in input %}{% with %}{% break %}{% endwith %}{% endfor %}", "only `if` may come between"),
        ("{% for i in input %}{% else %}{% continue %}{% endfor %}", "only `if` may come between"),
        (&format!("{{{{ {} }}}}", "a".repeat(257)), "longer than 256"),
    ];
    for (source, expected) in cases {
        let message = Template::compile(source).unwrap_err().to_string();
        assert!(message.contains(expected), "{source}: {message}");
    }
}

#[test]
fn results_that_json_cannot_hold_are_errors() {
    let cases =
        [("{{ 1e308 * 10 }}", "the number inf"), ("{{ 2 ** 70 }}", "the number 1180"), ("a{{ range }}", "function")];
    assert_fails(&sample(), &cases);
}

#[test]
fn reads_list_nodes_and_unknown_names_once_each() {
    let source = "{{ nodes.a.output.x }} {{ nodes['b-c'] }} {{ nodes.a.output }} {{ nodes.get-diff }} {{ nodes.items() }}
        {{ nodes[key].output }} {% for x in range(inptu) %}{{ x }}{{ loop.index }}{{ inptu | default(f()) }}{% endfor %}";
    let template = Template::compile(source).unwrap();
    let reference = |node: &str, field: Option<&str>| Reference { node: node.into(), field: field.map(Into::into) };
    assert_eq!(
        template.reads().nodes,
        [reference("a", Some("output")), reference("b-c", None), reference("get", None)]
    );
    assert_eq!(template.reads().unknown, ["diff", "key", "inptu", "f"]);
}

fn url(source: &str, input: Value, base_allowed: bool) -> Result<String, bool> {
    Template::compile(source).unwrap().render_url(&scope(input), base_allowed).map_err(|error| error.is_denied())
}

#[test]
fn a_value_cannot_change_the_shape_of_a_url() {
    let cases = [
        ("/users/{{ input }}", json!("../../v1/x?y#z"), "/users/..%2F..%2Fv1%2Fx%3Fy%23z"),
        ("{{ input }}", json!("https://a/%2e"), "https%3A%2F%2Fa%2F%252e"),
        ("/f/{{ input | segments }}", json!("a b/é.txt"), "/f/a%20b/%C3%A9.txt"),
        ("/f/{{ input | segments }}", json!(["a", 1]), "/f/a/1"),
        ("/s?q={{ input }}&n={{ state.count }}", json!("a&b=c"), "/s?q=a%26b%3Dc&n=3"),
        ("/s?q={{ input }}", json!(".."), "/s?q=.."),
        ("/s/{{ input | urlencode }}", json!("a b/c"), "/s/a%20b%2Fc"),
        ("/s/{{ input | safe }}", json!("a/\0"), "/s/a%2F%00"),
        ("{% for p in input %}/{{ p }}{% endfor %}", json!(["a/b", null]), "/a%2Fb/null"),
        ("{% set p %}a {{ input }}{% endset %}/{{ p }}", json!("?"), "/a%20%3F"),
        ("/{% filter lower %}{{ input }}{% endfilter %}", json!("A/B"), "/a%2Fb"),
        ("/plain path", json!(0), "/plain path"),
    ];
    for (source, input, expected) in cases {
        assert_eq!(url(source, input, false).as_deref(), Ok(expected), "{source}");
    }
}

#[test]
fn dots_in_a_path_are_denied() {
    for (source, input) in [
        ("/a/{{ input }}", ".."),
        ("/{{ input }}/b", "."),
        ("/{{ input | segments }}", "a/../b"),
        ("/{{ input | urlencode }}", ".."),
    ] {
        assert_eq!(url(source, json!(input), true), Err(true), "{source}");
    }
    assert_eq!(url("/{{ input.nope }}", json!({}), true), Err(false));
}

#[test]
fn only_a_value_at_the_very_start_may_be_a_base() {
    let link = "https://example.com/a?b=c";
    assert_eq!(url("{{ input }}\n", json!(link), true).as_deref(), Ok(link));
    assert_eq!(
        url("{{ state.base }}/x/{{ input }}", json!("a/b"), true).as_deref(),
        Ok("https://example.com/v1/x/a%2Fb")
    );
    assert_eq!(url("{{ '' }}{{ input }}", json!("a/b"), true).as_deref(), Ok("a%2Fb"));
}

const TOO_MUCH: &str = "too much work";

#[test]
fn a_template_cannot_take_endless_memory() {
    let doubling = |first: &str, step: &str| {
        format!("{{% set n = namespace(a={first}) %}}{{% for i in range(99) %}}{{% set n.a = {step} %}}{{% endfor %}}")
    };
    assert_fails(
        &scope(json!("x".repeat(1 << 20))),
        &[
            ("{{ 'x' * 10**10 }}", TOO_MUCH),
            ("{{ range(10**9) }}", "too many"),
            ("{{ [input] * 10**7 }}", TOO_MUCH),
            ("{{ 'a\nb' | indent(10**10) }}", TOO_MUCH),
            ("{{ '%9999999999d' | format(1) }}", TOO_MUCH),
            ("{{ '{:9999999999}'.format(1) }}", TOO_MUCH),
            ("{{ ('{0}' * 9999).format(input) }}", TOO_MUCH),
            ("{{ ['a b'] | map('indent', 10**10, true) }}", TOO_MUCH),
            ("{{ input | replace('x', input) }}", TOO_MUCH),
            ("{{ input.replace('x', input) }}", TOO_MUCH),
            ("{{ range(9999) | join(input) }}", TOO_MUCH),
            ("{{ [1] | batch(10**10, 0) }}", TOO_MUCH),
            ("{{ [1] | tojson(10**10) }}", "at most 16"),
            ("{% for i in range(65) %}{{ input }}{% endfor %}", "larger than 64 MiB"),
            (&doubling("input", "n.a ~ n.a"), TOO_MUCH),
            (&doubling("input", "n.a + n.a"), TOO_MUCH),
            (&doubling("[input]", "n.a + n.a"), TOO_MUCH),
            (&doubling("input", "[n.a, n.a]"), TOO_MUCH),
            (&doubling("input", "dict(a=n.a, b=n.a)"), TOO_MUCH),
        ],
    );
}

#[test]
fn a_template_cannot_take_endless_time() {
    let long = json!(["x".repeat(1 << 20), 1]);
    let forever = |body: &str| {
        format!("{{% for i in range(99999) %}}{{% for j in range(99999) %}}{body}{{% endfor %}}{{% endfor %}}")
    };
    assert_fails(
        &scope(json!({"a": long, "b": long, "wide": (0..20_000).map(|key| (key.to_string(), 0)).collect::<Value>()})),
        &[
            (&forever(""), TOO_MUCH),
            (&forever("{% for x in input.a %}{% endfor %}"), TOO_MUCH),
            (&forever("{% set x, y = input.a %}"), TOO_MUCH),
            (&forever("{% if input.a == input.b %}{% endif %}"), TOO_MUCH),
            (&forever("{% if 1 in input.a[1:] %}{% endif %}"), TOO_MUCH),
            (&forever(&format!("{{% if '{}'.isascii() %}}{{% endif %}}", "x".repeat(500_000))), TOO_MUCH),
            (&format!("{{% set n = namespace(input.wide) %}}{}", forever("{% if n %}{% endif %}")), TOO_MUCH),
            ("{{ input.a[0] | trim('y' * 10**6 ~ 'x') }}", TOO_MUCH),
            ("{{ range(99999) | select('in', input.a) }}", TOO_MUCH),
        ],
    );
}

#[test]
fn a_template_cannot_overflow_the_stack() {
    let wrapping = |step: &str| {
        format!("{{% set n = namespace(a=[1]) %}}{{% for i in range(20000) %}}{{% set n.a = {step} %}}{{% endfor %}}")
    };
    let repeated =
        |before: &str, middle: &str, after: &str, times| before.repeat(times) + middle + &after.repeat(times);
    let tag = |expression: String| format!("{{{{ {expression} }}}}");
    let work = || {
        assert_fails(
            &sample(),
            &[
                (&wrapping("[n.a]"), "nested more than 100"),
                (&wrapping("n"), "nested more than 100"),
                (&wrapping("namespace(a=n.a)"), "nested more than 100"),
                (&wrapping("n.a | batch(1)"), "nested more than 100"),
                ("{{ 'a' | map(*(['map'] * 1500)) }}", "too many arguments"),
                ("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "recursion limit"),
                ("{% for i in [1] recursive %}{{ loop([1]) }}{% endfor %}", "recursion limit"),
                (&tag(repeated("(", "1", ")", 50_000)), "too deeply nested"),
                (&tag(repeated("not ", "1", "", 50_000)), "too deeply nested"),
                (&tag(repeated("", "input", ".a", 50_000)), "too deeply nested"),
                (&tag(repeated("", "1", " | abs", 50_000)), "too deeply nested"),
                (&format!("{{% if 0 %}}{}{{% endif %}}", "{% elif 0 %}".repeat(50_000)), "too deeply nested"),
                (&repeated("{% for i in [1] %}", "", "{% endfor %}", 20_000), "recursion limit"),
            ],
        );
        assert_gives(&[
            (&wrapping("n.a[0:]"), json!("")),
            (&tag(repeated("(", "1", ")", 50)), json!(1)),
            (&tag(repeated("", "0", " + 1", 590)), json!(590)),
            (&format!("{{% if 0 %}}{}{{% else %}}x{{% endif %}}", "{% elif 0 %}".repeat(500)), json!("x")),
            (&"{% if 1 %}x{% endif %}".repeat(2000), json!("x".repeat(2000))),
        ]);
    };
    std::thread::scope(|scope| std::thread::Builder::new().stack_size(256 << 10).spawn_scoped(scope, work).map(drop))
        .unwrap();
}

#[test]
fn the_budget_grows_with_the_data_that_is_read() {
    let scope = scope(json!({"text": "x".repeat(40 << 20), "id": 7}));
    assert_eq!(render("{{ input.text | trim | trim | trim | length }}", &scope), Ok(json!(40 << 20)));
    // Reading one key costs nothing for the others, or this would run out.
    assert_eq!(render("{% for i in range(999) %}{{ input.id }}{% endfor %}", &scope), Ok(json!("7".repeat(999))));
}
