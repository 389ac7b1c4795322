use std::collections::HashSet;

use proptest::prelude::*;
use serde_json::Value;

use super::*;
use crate::diff::{Diff, Section, manifest_diff};
use crate::helm::testing::{RecordBuilder, config_map, deployment};
use crate::json::Json;
use crate::redact::Redactor;
use crate::secrets::{Loaded, Secrets};
use crate::text::visible;
use crate::yaml::{self, tests::document, tests::seeded};

fn laid_out(diff: Diff) -> DiffLayout {
    DiffLayout::new(Redactor::default().redact(Loaded::new(diff, Secrets::default())))
}

fn objects_diff(before: Vec<Value>, after: Vec<Value>) -> DiffLayout {
    let record = |objects| RecordBuilder::new(1).objects(objects).record();
    laid_out(manifest_diff(Some(&record(before)), &record(after)))
}

fn shown(diff: &DiffLayout) -> Vec<String> {
    let text = |item: DiffItem| match item {
        DiffItem::Note(line) | DiffItem::Fold { label: line, .. } => Some(line.text()),
        DiffItem::Heading { title, counts, .. } => Some(format!("{} {}", title.text(), counts.text())),
        DiffItem::Row { .. } => None,
    };
    diff.outline(&HashSet::new()).into_iter().filter_map(text).collect()
}

#[test]
fn version_labels_fold_and_a_restart_is_marked() {
    let labelled = |mut object: Value, version: &str| {
        object.put(&["metadata", "labels", "helm.sh/chart"], version);
        object
    };
    let diff = objects_diff(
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
    let diff = objects_diff(vec![config_map("a = 1\nlevel = info\n")], vec![config_map("a = 1\nlevel = debug\n")]);
    let changed: Vec<_> = diff.rows(0).iter().filter(|row| row.differs).map(|row| row.right.clone().unwrap()).collect();
    assert_eq!((changed.len(), &changed[0].text[changed[0].emphasis[0].clone()]), (1, "debug"));
}

#[test]
fn a_secret_that_does_not_parse_is_compared_as_masked_text() {
    let record = |value: &str| {
        let builder =
            RecordBuilder::new(1).with("manifest", format!("kind: Secret\ndata:\n  login: {value}\n  a: b: c\n"));
        crate::helm::Record::new(builder.meta(), builder.body, 0)
    };
    let layout = laid_out(manifest_diff(Some(&record("first")), &record("second")));
    let changed: Vec<_> = layout.rows(0).iter().filter(|row| row.differs).collect();
    assert!(layout.diff.sections[0].notes[0].contains("compared as text"));
    assert!(changed.len() == 1 && changed[0].right.as_ref().unwrap().text.starts_with("  login: ‹masked"));
}

proptest! {
    #![proptest_config(seeded(3000))]

    #[test]
    fn the_rows_rebuild_both_sides(before in document(), after in document()) {
        let section = Section::new("", Some(&before), Some(&after));
        let rows = super::align::rows(&section.content);
        type Pick = fn(&DiffRow) -> Option<&Cell>;
        let sides: [(Pick, _); 2] = [(|row| row.left.as_ref(), &before), (|row| row.right.as_ref(), &after)];
        for (side, document) in sides {
            let mut cells: Vec<&Cell> = rows.iter().filter_map(side).collect();
            // Only a named item that moved is shown out of order, and then a note says so.
            prop_assert!(!section.notes.is_empty() || cells.is_sorted_by_key(|cell| cell.number));
            cells.sort_by_key(|cell| cell.number);
            let text = yaml::to_string(document);
            let shown: Vec<&str> = cells.iter().map(|cell| cell.text.as_str()).collect();
            prop_assert_eq!(shown, text.lines().map(visible).collect::<Vec<_>>());
        }
        prop_assert_eq!(rows.iter().any(|row| row.differs), !section.changes.is_empty());
    }
}
