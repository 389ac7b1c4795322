//! Compares two releases. Their objects pair up although their names differ, and what differs only by name folds.

use serde_json::{Value, json};

use super::change::{ChangeKind, Noise};
use super::manifest::{Versions, manifest_diff_of};
use super::matching::{RecordObject, has_random_ending, listed, pair_by};
use super::names::Names;
use super::report::Diff;
use super::section::Section;
use crate::helm::{ChartRef, Record};
use crate::json::Json;

/// The chart's name and versions, and then the values. The sides have no titles yet.
pub fn release_values_diff(before: &Record, after: &Record, values: impl Fn(&Record) -> Value) -> Diff {
    let chart = |record: &Record| {
        let ChartRef { name, version, app_version } = ChartRef::of(record);
        json!({"name": name, "version": version, "appVersion": app_version})
    };
    let mut diff = Diff::between(Some(before), after);
    let of_chart = Section::new("Chart.yaml", Some(&chart(before)), Some(&chart(after)));
    if !of_chart.is_unchanged() {
        diff.sections.push(of_chart);
    }
    let mut of_values = Section::of_values(&values(before), &values(after));
    fold_names(&mut of_values, &names_of(before, after));
    diff.sections.push(of_values);
    diff
}

pub fn release_manifest_diff(before: &Record, after: &Record) -> Diff {
    let names = names_of(before, after);
    let old = listed(Some(before));
    let new = listed(Some(after));
    let is_renamed = |old: &RecordObject, new: &RecordObject| {
        names.explain(&old.object.id.namespace, &new.object.id.namespace)
            && names.explain(&old.object.id.name, &new.object.id.name)
    };
    let is_identical = |old: &RecordObject, new: &RecordObject| old.object.id == new.object.id;
    let is_alone =
        |one: &RecordObject, all: &[RecordObject]| all.iter().filter(|other| other.is_same_kind(one)).count() == 1;
    let is_only_one = |left: &RecordObject, right: &RecordObject| is_alone(left, &old) && is_alone(right, &new);
    let is_same_hook = |old: &RecordObject, new: &RecordObject| has_random_ending(old, new, &names);
    let pairs = pair_by(&old, &new, &[&is_identical, &is_renamed, &is_same_hook, &is_only_one]);
    let versions = pairs.into_iter().filter_map(|(old, new)| Versions::of(old, new, &names));
    let mut diff = manifest_diff_of(Some(before), after, versions.collect());
    for section in &mut diff.sections {
        // Nothing is being rolled out: the two merely differ.
        for change in &mut section.changes {
            change.restarts_pods = false;
            if change.is_version_label() {
                change.noise = Some(Noise::ChartVersion);
            } else if change.noise == Some(Noise::HookName) {
                change.noise = Some(Noise::Names);
            }
        }
        if section.namespace == before.namespace() {
            section.namespace.clear();
        }
        fold_names(section, &names);
    }
    diff
}

fn names_of(before: &Record, after: &Record) -> Names {
    let mut names = Names::default();
    names.add(&before.meta.key.name, &after.meta.key.name);
    names.add(before.namespace(), after.namespace());
    names.add(&full_name(before), &full_name(after));
    if let (Some(old), Some(new)) = (origin(before), origin(after)) {
        names.add(old.0, new.0);
        names.add(old.1, new.1);
    }
    names
}

/// What the helper that `helm create` writes calls a release's objects.
fn full_name(record: &Record) -> String {
    let release = &record.meta.key.name;
    let chart = record.values().some_text("nameOverride").unwrap_or(record.body.text("chart.metadata.name"));
    match record.values().some_text("fullnameOverride") {
        Some(name) => name.into(),
        None if release.contains(chart) => release.clone(),
        None => format!("{release}-{chart}"),
    }
}

/// The namespace and name of the HelmRelease, which Flux puts in labels.
fn origin(record: &Record) -> Option<(&str, &str)> {
    let body = &record.manifest().objects.first()?.body;
    body.label("helm.toolkit.fluxcd.io/namespace").zip(body.label("helm.toolkit.fluxcd.io/name"))
}

fn fold_names(section: &mut Section, names: &Names) {
    let changes = &section.changes;
    let mut explained = Vec::new();
    for (index, change) in changes.iter().enumerate().filter(|(_, change)| !change.is_whole()) {
        let key = change.path.last_key();
        match change.kind {
            ChangeKind::Changed if names.explain_values(key, &change.before, &change.after) => explained.push(index),
            // A key or a named item that holds the release's name is removed on one side and added on the other.
            ChangeKind::Removed => {
                let counterpart = changes.iter().position(|other| {
                    other.kind == ChangeKind::Added
                        && names.explain_paths(&change.path, &other.path)
                        && names.explain_values(key, &change.before, &other.after)
                });
                explained.extend(counterpart.into_iter().flat_map(|other| [index, other]));
            }
            ChangeKind::Changed | ChangeKind::Added | ChangeKind::Retyped => {}
        }
    }
    for index in explained {
        if let Some(change) = section.changes.get_mut(index) {
            change.noise = Some(Noise::Names);
        }
    }
}
