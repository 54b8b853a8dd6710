use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::graph::Scripts;

fn config(mut fields: Value) -> Guardrails {
    fields["action"] = "mask".into();
    serde_json::from_value(fields).unwrap()
}

fn scanner(fields: Value) -> Scanner {
    Scanner::new(&config(fields), &Scripts::default()).unwrap()
}

fn mask(scanner: &Scanner, text: &str) -> String {
    scanner.text(text, 0, &mut Findings::default()).unwrap()
}

/// Each text must be masked as given, or with `""` be left alone.
fn expect(fields: Value, table: &[(&str, &str)]) {
    let scanner = scanner(fields);
    let results =
        table.iter().map(|&(text, wanted)| (mask(&scanner, text), if wanted.is_empty() { text } else { wanted }));
    let wrong: Vec<_> = results.filter(|(masked, wanted)| masked != wanted).collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn personal_data_is_found_in_its_usual_forms() {
    let table = [
        ("Write to Ann.O'Neil+x@mail.example.co.uk.", "Write to <EMAIL>."),
        ("邮箱是josé@example.com谢谢", "邮箱是<EMAIL>谢谢"),
        (r#"{"a":"hi\nann@example.com\n4111111111111111"}"#, r#"{"a":"hi\n<EMAIL>\n<CARD>"}"#),
        ("+44 20 7946 0958, +14155550132 or +1 (415) 555-0132.", "<PHONE>, <PHONE> or <PHONE>."),
        ("(415) 555-0132, 1-800-555-0199, 415.555.0132", "<PHONE>, <PHONE>, <PHONE>"),
        ("020 7946 0958 or 01 99 00 12 34", "<PHONE> or <PHONE>"),
        ("4111 1111 1111 1111 12 28", "<CARD> 12 28"),
        ("order 7 5555-5555-5555-4444, 3782 822463 10005.", "order 7 <CARD>, <CARD>."),
        ("DE89 3704 0044 0532 0130 00 GB29NWBK60161331926819 BIC", "<IBAN> <IBAN> BIC"),
        ("nl91abna0417164300", "<IBAN>"),
        ("123-45-6789, SSN: 123456789", "<SSN>, SSN: <SSN>"),
        ("from 203.0.113.7:80 and [2001:db8::1].", "from <IP>:80 and [<IP>]."),
    ];
    expect(json!({"checks": ["pii"]}), &table);
    expect(json!({"checks": ["ssn"]}), &[("ann@example.com 123-45-6789", "ann@example.com <SSN>")]);
}

#[test]
fn what_only_looks_like_personal_data_or_a_secret_is_left_alone() {
    let texts = [
        "4111 1111 1111 1112, 0.4111111111111111, 1700000000000 and 1234567812345670",
        "2024-01-15T10:30:00+01:00, 01-02-2024, 12:30:45 and 1 000 000 000",
        "550e8400-e29b-41d4-a716-446655440000 and ISBN 978-0-306-40615-7",
        "v1.2.3.4, 1.2.3.4.5, 999.1.1.1, 127.0.0.1, std::fs, feed::add and 00:1a:2b:3c:4d:5e",
        "000-12-3456, 666-12-3456, 12-123-45-6789, 123456789 and 123-456-7890-1234",
        "DE89 3704 0044 0532 0130 01, +1234567.89 and 1+23456789",
        "logo@2x.png, react@18.2.0, git@example.com:a/b and @ann",
        "sk-learn-is-a-library-for-python, password: required, token = get_token(1), max_token: 12345678",
        "api_key=${API_KEY_2}, Basic internationalization, postgres://app:${PASSWORD}@db/app",
    ];
    expect(json!({"checks": ["pii", "secrets"]}), &texts.map(|text| (text, "")));
}

#[test]
fn secrets_are_found_by_their_form_or_their_name() {
    // Put together here, so that scanners of repositories find nothing.
    let tokens =
        ["ghp_", "sk-proj-", "xoxb-", "AIza", "sk_live_"].map(|prefix| format!("a {prefix}{}.", "aB3d".repeat(8)));
    let key = format!("-----BEGIN RSA {0}-----\nDEK-Info: x\nMIIB\n-----END RSA {0}----- ok", "PRIVATE KEY");
    let (aws, jwt) = (format!("AKIA{}", "IOSFODNN7EXAMPLE"), format!("eyJ{0}.eyJ{0}.c2ln", "hbGci0iJI"));
    let mut table = vec![
        (&*key, "<SECRET> ok"),
        (&key[..46], "<SECRET>"),
        (&aws, "<SECRET>"),
        (&jwt, "<SECRET>"),
        ("postgres://app:p@ss@db/app", "postgres://app:<SECRET>@db/app"),
        ("Authorization: Bearer abcdef0123456789abcd", "Authorization: Bearer <SECRET>"),
        (r#"DB_PASSWORD=hunter2hunter2 {"apiKey": "0a1b2c3d4e"}"#, r#"DB_PASSWORD=<SECRET> {"apiKey": "<SECRET>"}"#),
    ];
    table.extend(tokens.iter().map(|text| (&**text, "a <SECRET>.")));
    expect(json!({"checks": ["secrets"]}), &table);
}

#[test]
fn keywords_are_whole_words_in_any_case_and_overlaps_become_one_mask() {
    let table = [
        ("TOP\n secret, top, stop, topic", "<KEYWORD>, <KEYWORD>, stop, topic"),
        ("c++! ÉTÉ, répétér, 这是机密的top的", "<KEYWORD>! <KEYWORD>, répétér, 这是<KEYWORD>的<KEYWORD>的"),
        ("top-123 and x", "<PATTERN> and <PATTERN>"),
    ];
    let keywords = json!(["top", "top secret", "C++", "été", "机密"]);
    expect(json!({"keywords": keywords, "patterns": [r"top-\d", r"\d+", "x*"]}), &table);
}

#[test]
fn a_url_passes_only_if_it_surely_leads_to_an_allowed_domain() {
    let allowed = [
        "See (https://Docs.EXAMPLE.com./a?b=c@d), https://example.com:8443, www.example.com and example.com.",
        "[https://example.com](https://example.com/a) <a href=\"https://example.com\">, https://bücher.example/",
        "ann@other.com wrote main.rs in Node.js // a comment about data:x, a//b and https:// links",
    ];
    let foreign = [
        "https://example.com@other.test/",
        "https://example.com:x@other.test",
        "https://other.test@example.com",
        "https://example.com\"@other.test",
        "https://example.com\\@other.test",
        "https://example.com.other.test",
        "https://example.com。other.test",
        "https://example.com%2eother.test",
        "https://notexample.com",
        "https://exаmple.com",
        "HTTPS://OTHER.TEST/example.com",
        "https://other.test#.example.com",
        "https://example.com/go?to=https://other.test",
        "https:other.test",
        "https:\\\\other.test",
        "//other.test/a.png",
        "http://[2001:db8::1]/",
        "http://3405803783",
        "ftp://example.com",
        "javascript:alert",
        "data:text/html,x",
        "www.other.test",
        "example.com.other.test/a",
        "other.com",
    ];
    let foreign = foreign.map(|url| format!("![a]({url})."));
    let table = allowed.iter().map(|text| (*text, "")).chain(foreign.iter().map(|text| (&**text, "![a](<URL>).")));
    expect(json!({"allowedDomains": ["Example.com", "bücher.example"]}), &table.collect::<Vec<_>>());
}

#[test]
fn masking_json_keeps_its_structure() {
    let value = json!({
        "a@example.com": [1, null, {"card": 4111111111111111u64}],
        "b@example.com": {"password": "hunter2hunter2", "nextPageToken": "a1b2c3d4e5", "note": "say \"c@example.com\""},
    });
    let mut findings = Findings::default();
    let masked = scanner(json!({"checks": ["pii", "secrets"]})).value(&value, &mut findings).unwrap();
    let second = json!({"password": "<SECRET>", "nextPageToken": "a1b2c3d4e5", "note": "say \"<EMAIL>\""});
    assert_eq!(masked, json!({"<EMAIL>": [1, null, {"card": "<CARD>"}], "<EMAIL>2": second}));
    assert_eq!(findings.to_string(), "1 CARD, 3 EMAIL, 1 SECRET");
}

fn everything() -> Value {
    json!({
        "checks": ["pii", "secrets"],
        "keywords": ["top secret", "été"],
        "patterns": [r"^a", r"x$", r"(?m)^- ", r"\bé+\b", r"(?s)\[.*?\]", "z*"],
        "allowedDomains": ["example.com"],
    })
}

#[test]
fn a_stream_of_prose_is_held_back_by_one_word_and_one_that_can_block_is_not_shown() {
    let mut masker = Masker::new(&config(json!({"checks": ["pii"]})), &Scripts::default()).unwrap().unwrap();
    let shown = ["Write to an", "n@exam", "ple.com or", " call"].map(|piece| masker.push(piece).unwrap());
    assert_eq!(shown, ["Write to ", "", "<EMAIL> ", "or "]);
    assert_eq!(masker.finish().unwrap(), "call");
    for blocking in [config(json!({"checks": ["pii", "nsfw"]})), Guardrails { action: None, ..config(everything()) }] {
        assert!(Masker::new(&blocking, &Scripts::default()).unwrap().is_none());
    }
}

#[test]
fn a_stream_is_masked_as_its_whole_text_is_wherever_it_is_cut() {
    #[rustfmt::skip]
    let parts = vec![
        " ", " ", "\n", ".", ",", "-", "- ", "a", "x", "z", "é", "机", "1", "@", "[", "]", "\\n", "\"", ":", "/", "+", "top", "secret",
        "été", "ann@example.com", "4111 1111 1111 1111", "+44 20 7946 0958", "123-45-6789", "203.0.113.7", "https://",
        "example.com", "other.com", "password=", "hunter2hunter2", "DE89 3704 0044 0532 0130 00", "Bearer ", "data:",
    ];
    let texts = prop::collection::vec(prop::sample::select(parts), 0..150).prop_map(|parts| parts.concat());
    let (config, scanner) = (config(everything()), scanner(everything()));
    let settings = ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), cases: 64, ..Default::default() };
    proptest!(settings, |(text in texts, size in 1..12usize)| {
        let mut masker = Masker::new(&config, &Scripts::default()).unwrap().unwrap();
        let characters: Vec<char> = text.chars().collect();
        let shown: String = characters.chunks(size).map(|piece| masker.push(&String::from_iter(piece)).unwrap()).collect();
        prop_assert_eq!(shown + &masker.finish().unwrap(), mask(&scanner, &text));
    });
}
