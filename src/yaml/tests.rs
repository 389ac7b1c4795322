use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::*;

/// Makes a property test run the same cases every time.
pub fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(0x6872_746f), failure_persistence: None, ..Default::default() }
}

/// Documents full of strings that are awkward in YAML. They use few keys, so that two documents often overlap.
pub fn document() -> impl Strategy<Value = Value> {
    let text = prop_oneof![
        "[a-c]{0,2}",
        "(yes|no|~|0644|1e3|1_0|12:30|<<|---|-|\\.inf)",
        "[ab \n\t:#'\"\\\\\r\u{1b}日-]{0,10}",
        "([ab]{1,2}\n){1,5}",
    ];
    let scalar = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        (-2..3i64).prop_map(Value::from),
        Just(json!(0.5)),
        text.prop_map(Value::from),
    ];
    scalar.prop_recursive(4, 40, 5, |inner| {
        let named =
            |items: Vec<(String, Value)>| items.into_iter().map(|(name, v)| json!({"name": name, "v": v})).collect();
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::vec(("[a-d]", inner.clone()), 0..4).prop_map(named),
            prop::collection::btree_map("(a|b|c|name|on|80|a\\.b|<<| )", inner, 0..4).prop_map(Value::from_iter),
        ]
    })
}

#[derive(Clone, Debug)]
enum ByteEdit {
    Overwrite,
    Insert,
    Remove,
}

/// `sample` with a few bytes overwritten, inserted or removed.
pub fn mutated(sample: Vec<u8>) -> impl Strategy<Value = Vec<u8>> {
    let byte = prop_oneof![any::<u8>(), prop::sample::select(b"-:[]{}&*|>\"'\\,.= \n0".to_vec())];
    let edit = prop::sample::select(vec![ByteEdit::Overwrite, ByteEdit::Insert, ByteEdit::Remove]);
    prop::collection::vec((any::<prop::sample::Index>(), byte, edit), 1..6).prop_map(move |edits| {
        let mut bytes = sample.clone();
        for (index, byte, edit) in edits {
            let at = index.index(bytes.len());
            match edit {
                ByteEdit::Overwrite => bytes[at] = byte,
                ByteEdit::Insert => bytes.insert(at, byte),
                ByteEdit::Remove => {
                    bytes.remove(at);
                }
            }
        }
        bytes
    })
}

#[test]
fn scalars_follow_go_yaml() {
    let cases = [
        ("yes", json!(true)),
        ("Off", json!(false)),
        ("yEs", json!("yEs")),
        ("'yes'", json!("yes")),
        ("0644", json!(420)),
        ("-010", json!(-8)),
        ("08", json!(8)),
        ("0o644", json!(420)),
        ("0x1F", json!(31)),
        ("0b101", json!(5)),
        ("1_000", json!(1000)),
        ("1e3", json!(1000)),
        ("1.0", json!(1)),
        ("1.10", json!(1.1)),
        (".5", json!(0.5)),
        ("12:30:45", json!("12:30:45")),
        ("2024-01-02", json!("2024-01-02")),
        ("1.2.3", json!("1.2.3")),
        ("~", json!(null)),
        ("!!str 1", json!("1")),
        ("!!binary aGk=", json!("hi")),
        ("!x 1", json!("1")),
    ];
    for (text, expected) in cases {
        assert_eq!(parse(&format!("[{text}]")), Ok(json!([expected])), "{text}");
    }
    assert!(parse("a: .inf").is_err());
}

#[test]
fn keys_resolve_and_the_last_duplicate_wins() {
    assert_eq!(parse("{on: a, 0644: b, x: {p: 1}, x: {q: 2}}"), Ok(json!({"true": "a", "420": "b", "x": {"q": 2}})));
}

#[test]
fn a_merge_overwrites_earlier_keys_only() {
    let value = parse("a: &a {x: 1, z: 1}\nb: &b {x: 2, w: 2}\nc: {x: 0, <<: [*a, *b], z: 3}").unwrap();
    assert_eq!(value["c"], json!({"x": 1, "w": 2, "z": 3}));
}

#[test]
fn limits_are_named() {
    let levels = (1..12).map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9)));
    let bomb = format!("a0: &a0 x\n{}", levels.collect::<String>());
    assert!(parse(&bomb).unwrap_err().cause.contains("limit of 32 MiB"));
    let nested = format!("{}{}", "[".repeat(150), "]".repeat(150));
    assert!(parse(&nested).unwrap_err().cause.contains("limit of 100 levels"));
    let chained = (1..150).map(|n| format!("a{n}: &a{n} [*a{}]\n", n - 1)).collect::<String>();
    assert!(parse(&format!("a0: &a0 x\n{chained}")).unwrap_err().cause.contains("limit of 100 levels"));
}

#[test]
fn errors_give_the_line_and_quote_nothing() {
    let error = parse("a: 1\npassword: hunter2: x\n").unwrap_err();
    assert_eq!(error.line, 2);
    assert!(!error.to_string().contains("hunter2"));
}

#[test]
fn only_a_separator_in_column_zero_splits() {
    let pieces = split("---\na: |\n  ---\n--- # next\nb: 1\n---\n");
    assert_eq!(
        pieces.iter().map(|piece| (piece.lines_before, piece.text)).collect::<Vec<_>>(),
        [(1, "a: |\n  ---\n"), (4, "b: 1\n")]
    );
}

/// A short document that uses an anchor, a merge key, both kinds of quotes and a block.
const SAMPLE: &[u8] = b"a: &x {b: [1, 'c', \"d\\n\"]}\ne:\n  - <<: *x\n    f: |-\n      g\n";

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn what_is_written_reads_back(value in document()) {
        let text = to_string(&value);
        prop_assert_eq!(parse(&text), Ok(value), "{}", text);
    }

    #[test]
    fn mutated_text_is_read_or_refused_by_line(bytes in mutated(SAMPLE.to_vec())) {
        let text = String::from_utf8_lossy(&bytes);
        match parse(&text) {
            Ok(value) => prop_assert_eq!(parse(&to_string(&value)), Ok(value)),
            Err(error) => {
                // The error is on a line of the text, and it moves down with the text.
                let last_line = text.split(['\n', '\r']).count();
                prop_assert!(error.line <= last_line, "{} in {:?}", error, text);
                let moved = Error { line: error.line + 2, ..error };
                prop_assert_eq!(parse(&format!("\n\n{text}")), Err(moved), "{:?}", text);
            }
        }
    }
}
