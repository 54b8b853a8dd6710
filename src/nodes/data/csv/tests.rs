use proptest::prelude::*;
use serde_json::json;

use super::read::read;
use super::*;

fn rows(text: &str) -> Value {
    read(text, None, None).unwrap().rows.into()
}

#[test]
fn a_table_is_the_same_however_it_was_saved() {
    let expected = json!([{"id": "007", "name": "Lee, Ann", "sum": "1,5"}, {"id": "8", "name": "Zoë", "sum": "2,5"}]);
    for text in [
        "id,name,sum\n007,\"Lee, Ann\",\"1,5\"\n8,Zoë,\"2,5\"",
        "\u{feff}id;name;sum\r\n007;Lee, Ann;1,5\r\n\r\n;;\r\n8;Zoë;2,5\r\n",
        "id\tname\tsum\r007\tLee, Ann\t1,5\r8\tZoë\t2,5\r",
        "id | name | sum\n007 | Lee, Ann | 1,5\n8 | Zoë | 2,5\n",
        "```csv\nid;name;sum\n007;Lee, Ann;1,5\n8;Zoë;2,5\n```\n",
        "sep=;\nid;name;sum\n007;Lee, Ann;1,5\n8;Zoë;2,5\n",
        "Sales, by person\nid;name;sum\n007;Lee, Ann;1,5\n8;Zoë;2,5\n",
        "Sales;;\nExported;today;\n;;\nid;name;sum\n007;Lee, Ann;1,5\n8;Zoë;2,5\n",
        "Sales\r\nExported;today\r\n\r\nid;name;sum\r\n007;Lee, Ann;1,5\r\n8;Zoë;2,5\r\n",
        "\n\n;id;name;sum;;\n;007;Lee, Ann;1,5;;\n;8;Zoë;2,5;;;;\n",
    ] {
        assert_eq!(rows(text), expected, "{text:?}");
    }
}

#[test]
fn no_value_is_lost_to_a_repeated_or_empty_header() {
    assert_eq!(
        rows("a,a,,a_2,column3\n1,2,3,4,5"),
        json!([{"a": "1", "a_3": "2", "column3_2": "3", "a_2": "4", "column3": "5"}])
    );
    assert_eq!(rows(",name\n0,Ann"), json!([{"column1": "0", "name": "Ann"}]));
    assert_eq!(rows("name\nLee, Ann\nBo\n x "), json!([{"name": "Lee, Ann"}, {"name": "Bo"}, {"name": " x "}]));
    assert_eq!([rows(""), rows("a,b\n")], [json!([]), json!([])]);
}

#[test]
fn what_is_guessed_is_a_warning_and_what_would_be_misread_is_a_fault() {
    let table = read("Title\r\na,b\r\n1,2\r\n3\r\n4,5", None, None).unwrap();
    assert_eq!(table.rows[1], json!({"a": "3", "b": ""}));
    assert!(table.warnings[0].starts_with("line 2 was taken") && table.warnings[1].ends_with("line 4"), "{table:?}");
    assert_eq!(read("a,\n1,2", None, Some(1)).unwrap().rows, [json!({"a": "1", "column2": "2"})]);
    assert_eq!(read("x,y\na:b\n1:2", Some(b':'), Some(2)).unwrap().rows, [json!({"a": "1", "b": "2"})]);

    let fault = |text| read(text, None, None).unwrap_err().message;
    assert!(
        fault("a,b\r\n1,2\r\n\r\n3,Lee, Ann\r\n").starts_with("line 4 has 3 values, but the header on line 1 has 2")
    );
    assert_eq!(fault("a,b\n1,\"2\n3,4\n"), "line 2: a quote is opened and never closed");
    assert!(fault("a\0,\0b\0").contains("UTF-16"));
    assert!(fault(&format!("{},b\n{}", "a".repeat(100_000), "1,2\n".repeat(1000))).contains("64 MiB"));
}

#[test]
fn text_never_becomes_a_formula_but_numbers_stay_numbers() {
    let rows = [json!({"=a": "=1+1", "b": -5}), json!({"=a": " @x", "b": "-1.5", "c": "-2+3"}), json!({"c": [1, 2]})];
    assert_eq!(write(&rows, &[]).unwrap(), "'=a,b,c\n'=1+1,-5,\n' @x,-1.5,'-2+3\n,,\"[1,2]\"\n");
    assert_eq!(write(&[], &["b".into(), "a".into()]).unwrap(), "b,a\n");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn what_is_written_is_read_back(cells in prop::collection::vec(["[aé][a \",\n]{0,4}", "[a \",\n]{0,4}"], 1..6)) {
        let table: Vec<_> = cells.iter().map(|[a, b]| json!({"a": a, "b": b})).collect();
        prop_assert_eq!(rows(&write(&table, &[]).unwrap()), Value::from(table));
    }

    #[test]
    fn no_text_causes_a_panic(text in "(\u{feff}|sep=.\n)?[aé,;\t\"\r\n ]{0,30}", line in prop::option::of(1..4_u32)) {
        let _ = read(&text, None, line);
    }
}
