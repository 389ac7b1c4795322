use std::collections::HashSet;

use proptest::prelude::*;
use serde_json::{Value, json};

use super::live::Compared;
use super::*;
use crate::helm::Object;
use crate::helm::testing::{RecordBuilder, config_map, deployment};
use crate::json::Json;
use crate::mask::Mask;
use crate::text::visible;
use crate::yaml::{self, tests::document, tests::seeded};

fn described(before: Value, after: Value) -> Vec<String> {
    changes(&before, &after).iter().map(|change| format!("{:?} {}", change.kind, change.path)).collect()
}

fn shown(diff: &Diff) -> Vec<String> {
    let text = |item: Item| match item {
        Item::Note(line) | Item::Fold { label: line, .. } => Some(line.text()),
        Item::Heading { title, counts, .. } => Some(format!("{} {}", title.text(), counts.text())),
        Item::Row { .. } => None,
    };
    diff.outline(&HashSet::new()).into_iter().filter_map(text).collect()
}

fn manifest_diff(before: Vec<Value>, after: Vec<Value>) -> Diff {
    let record = |objects| RecordBuilder::new(1).objects(objects).record();
    let (sections, unchanged) = manifest_sections(Some(&record(before)), &record(after), &Mask::default());
    Diff { sections, unchanged, ..Diff::default() }
}

fn drift(manifest: Value, live: Value, ignored: &[&str]) -> Vec<String> {
    let ignored: Vec<String> = ignored.iter().map(|pointer| pointer.to_string()).collect();
    let compared = Compared::new(&Object::new(manifest, "shop"), Some(&live), &ignored).unwrap();
    described(compared.deployed, compared.live.unwrap())
}

fn with_container(container: Value) -> Value {
    let mut object = deployment("app:1");
    object.put(&["spec", "selector"], json!({}));
    object.put(&["spec", "template", "spec", "containers"], container);
    object
}

#[test]
fn a_type_alone_is_a_change_and_a_spelling_is_not() {
    assert_eq!(
        described(json!({"a": 1, "b": 1}), json!({"a": "1", "b": 1.0, "c": {"d": 1}})),
        ["Retyped a", "Added c.d"]
    );
}

#[test]
fn list_items_match_by_name_or_else_by_content() {
    let item = |name: &str, value: i32| json!({"name": name, "value": value});
    assert_eq!(
        described(json!([item("a", 1), item("b", 1)]), json!([item("c", 1), item("b", 2), item("a", 1)])),
        ["Added [c]", "Changed [b].value"]
    );
    assert_eq!(described(json!(["x", "y"]), json!(["w", "x", "y"])), ["Added [0]"]);
}

#[test]
fn version_labels_fold_and_a_restart_is_marked() {
    let labelled = |mut object: Value, version: &str| {
        object.put(&["metadata", "labels", "helm.sh/chart"], version);
        object
    };
    let diff = manifest_diff(
        vec![labelled(config_map("a"), "app-1"), labelled(deployment("app:1"), "app-1")],
        vec![labelled(deployment("app:2"), "app-2"), labelled(config_map("a"), "app-2")],
    );
    let lines = shown(&diff);
    assert_eq!(lines[0], "Deployment/web  spec.template.spec.containers[app].image ↻ restarts pods  +1 −1");
    assert_eq!(
        lines.last().unwrap(),
        "⋯ 1 object changed only chart version labels; chart version labels also changed on 1 object"
    );
}

#[test]
fn a_multi_line_string_diffs_by_line_with_the_word_marked() {
    let diff = manifest_diff(vec![config_map("a = 1\nlevel = info\n")], vec![config_map("a = 1\nlevel = debug\n")]);
    let changed: Vec<_> =
        diff.sections[0].rows.iter().filter(|row| row.differs).map(|row| row.right.clone().unwrap()).collect();
    assert_eq!((changed.len(), &changed[0].text[changed[0].emphasis[0].clone()]), (1, "debug"));
}

#[test]
fn an_ignored_path_is_no_difference() {
    for (pattern, is_ignored) in
        [("data", true), ("ConfigMap/*:data.c*", true), ("Secret/*:data", false), ("dat", false)]
    {
        let mut diff = manifest_diff(vec![config_map("a")], vec![config_map("b")]);
        diff.ignore(&[pattern.into()]);
        assert_eq!(diff.has_differences(), !is_ignored, "{pattern}");
    }
}

#[test]
fn a_secret_that_does_not_parse_is_compared_as_masked_text() {
    let record = |value: &str| {
        let builder =
            RecordBuilder::new(1).with("manifest", format!("kind: Secret\ndata:\n  login: {value}\n  a: b: c\n"));
        crate::helm::Record::new(builder.meta(), builder.body, 0)
    };
    let (sections, _) = manifest_sections(Some(&record("first")), &record("second"), &Mask::default());
    let changed: Vec<_> = sections[0].rows.iter().filter(|row| row.differs).collect();
    assert!(sections[0].notes[0].contains("compared as text"));
    assert!(changed.len() == 1 && changed[0].right.as_ref().unwrap().text.starts_with("  login: ‹masked"));
}

#[test]
fn what_the_server_and_injectors_do_is_not_drift() {
    let manifest = with_container(json!([{
        "name": "app", "junk": 1, "stdin": false, "args": [], "ports": [{"containerPort": 80}, {"containerPort": 81}],
        "resources": {"limits": {"cpu": "1000m", "memory": "0.5Gi"}}, "env": [{"name": "A", "value": ""}],
    }]));
    let live = with_container(json!([{"name": "proxy"}, {
        "name": "app", "imagePullPolicy": "Always", "ports": [{"containerPort": 81, "protocol": "TCP"}, {"containerPort": 80, "protocol": "TCP"}],
        "resources": {"limits": {"cpu": "1", "memory": "512Mi"}}, "env": [{"name": "INJECTED"}, {"name": "A"}],
    }]));
    assert_eq!(drift(manifest, live, &[]), [""; 0]);
}

#[test]
fn an_edit_or_a_removal_is_drift_unless_it_is_ignored() {
    let manifest = with_container(json!([{"name": "app", "image": "a", "tty": true, "args": ["x", "y"]}]));
    let live = with_container(json!([{"name": "app", "image": "b", "args": ["x", "y", "z"]}]));
    let at = |change: &str, field: &str| format!("{change} spec.template.spec.containers[app].{field}");
    assert_eq!(
        drift(manifest.clone(), live.clone(), &[]),
        [at("Added", "args[2]"), at("Changed", "image"), at("Removed", "tty")]
    );
    assert_eq!(drift(manifest, live, &["/spec/template/spec/containers"]), [""; 0]);
}

proptest! {
    #![proptest_config(seeded(3000))]

    #[test]
    fn the_rows_rebuild_both_sides(before in document(), after in document()) {
        let section = Section::new("", Some(&before), Some(&after));
        type Pick = fn(&Row) -> Option<&Cell>;
        let sides: [(Pick, _); 2] = [(|row| row.left.as_ref(), &before), (|row| row.right.as_ref(), &after)];
        for (side, document) in sides {
            let mut cells: Vec<&Cell> = section.rows.iter().filter_map(side).collect();
            // Only a named item that moved is shown out of order, and then a note says so.
            prop_assert!(!section.notes.is_empty() || cells.is_sorted_by_key(|cell| cell.number));
            cells.sort_by_key(|cell| cell.number);
            let text = yaml::to_string(document);
            prop_assert_eq!(cells.iter().map(|cell| cell.text.as_str()).collect::<Vec<_>>(), text.lines().map(visible).collect::<Vec<_>>());
        }
        prop_assert_eq!(section.rows.iter().any(|row| row.differs), !section.changes.is_empty());
    }
}
