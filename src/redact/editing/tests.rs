//! Whatever the values are, the editor changes only what was edited, and the plan names all of it.

use proptest::prelude::*;
use serde_json::{Value, json};

use crate::diff::differing_paths;
use crate::json::{FieldPath, leaves, same};
use crate::redact::Redactor;
use crate::secrets::{Loaded, Rules, Secrets};
use crate::yaml;
use crate::yaml::tests::{document, seeded};

/// Few enough secrets that they repeat, as text and as numbers, alone and inside other text.
fn values() -> impl Strategy<Value = Value> {
    let scalar = prop_oneof![
        "(hunter2hunter2|12345678|admin|‹masked 000000›|a › b)".prop_map(Value::from),
        "(db://u:hunter2hunter2@h/x|password: admin\n|aHVudGVyMmh1bnRlcjI=| hunter2hunter2 )".prop_map(Value::from),
        Just(json!(12345678)),
        Just(json!(9007199254740993u64)),
        document(),
    ];
    let key = "(password|token|stringData|name|value|url|hunter2hunter2|checksum)";
    let nested = scalar.prop_recursive(3, 20, 4, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::btree_map(key, inner, 0..4).prop_map(Value::from_iter),
        ]
    });
    prop::collection::btree_map(key, nested, 1..5).prop_map(Value::from_iter)
}

fn through_the_editor(original: &Value, edit: impl FnOnce(&mut Value)) -> Value {
    let secrets = Secrets::in_document(original, &Rules::default());
    let editing = Redactor::default().start_editing(Loaded::new(original.clone(), secrets));
    let mut shown = yaml::parse_map(&editing.text()).unwrap();
    edit(&mut shown);
    editing.parse(&yaml::to_string(&shown)).unwrap().0
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn any_values_survive_an_edit_of_another_key(original in values()) {
        prop_assert_eq!(&through_the_editor(&original, |_| {}), &original);

        let edited = through_the_editor(&original, |shown| shown["replicas"] = json!(3));
        let mut expected = original.clone();
        expected["replicas"] = json!(3);
        prop_assert_eq!(&edited, &expected);
        prop_assert_eq!(differing_paths(&original, &edited), [FieldPath::of_keys(["replicas"])]);
    }

    #[test]
    fn the_plan_lists_every_path_that_differs(before in values(), after in values()) {
        let listed = differing_paths(&before, &after);
        for path in leaves(&before).into_iter().chain(leaves(&after)) {
            let differs = match (path.find(&before), path.find(&after)) {
                (Some(old), Some(new)) => !same(old, new),
                _ => true,
            };
            let is_listed = listed.iter().any(|other| path.starts_with(other) || other.starts_with(&path));
            prop_assert!(is_listed || !differs, "{} is not among {:?}", path, listed);
        }
    }
}
