use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::*;

/// The same cases on every run.
pub fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(0x6872_746f), failure_persistence: None, ..Default::default() }
}

/// Documents rich in what YAML finds awkward, from few enough keys that two of them overlap.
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

/// `sample` with a few bytes overwritten, inserted or removed.
pub fn mutated(sample: Vec<u8>) -> impl Strategy<Value = Vec<u8>> {
    let byte = prop_oneof![any::<u8>(), prop::sample::select(b"-:[]{}&*|>\"'\\,.= \n0".to_vec())];
    prop::collection::vec((any::<prop::sample::Index>(), byte, 0..3), 1..6).prop_map(move |edits| {
        let mut bytes = sample.clone();
        for (index, byte, kind) in edits {
            let at = index.index(bytes.len());
            match kind {
                0 => bytes[at] = byte,
                1 => bytes.insert(at, byte),
                _ => drop(bytes.remove(at)),
            }
        }
        bytes
    })
}

#[test]
fn scalars_follow_go_yaml() {
    let text = "[yes, Off, yEs, 'yes', 0644, -010, 08, 0o644, 0x1F, 0b101, 1_000, 1e3, 1.0, 1.10, .5, 12:30:45, 2024-01-02, 1.2.3, ~, !!str 1, !!binary aGk=, !x 1]";
    let expected = json!([
        true,
        false,
        "yEs",
        "yes",
        420,
        -8,
        8,
        420,
        31,
        5,
        1000,
        1000,
        1,
        1.1,
        0.5,
        "12:30:45",
        "2024-01-02",
        "1.2.3",
        null,
        "1",
        "hi",
        "1"
    ]);
    assert_eq!(parse(text), Ok(expected));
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
    assert!(
        parse(&format!("{}{}", "[".repeat(150), "]".repeat(150))).unwrap_err().cause.contains("limit of 100 levels")
    );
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

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn what_is_written_reads_back(value in document()) {
        let text = to_string(&value);
        prop_assert_eq!(parse(&text), Ok(value), "{}", text);
    }

    #[test]
    fn mutated_text_is_read_or_refused_by_line(bytes in mutated(b"a: &x {b: [1, 'c', \"d\\n\"]}\ne:\n  - <<: *x\n    f: |-\n      g\n".to_vec())) {
        match parse(&String::from_utf8_lossy(&bytes)) {
            Ok(value) => prop_assert_eq!(parse(&to_string(&value)), Ok(value)),
            Err(error) => prop_assert!(error.line >= 1),
        }
    }
}
