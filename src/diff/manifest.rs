//! Compares two revisions' objects, matched by identity.

use std::collections::HashMap;

use serde_json::json;

use super::change::{Change, Noise};
use super::changes::changes;
use super::matching::{RecordObject, has_random_ending, listed, pair_by};
use super::names::Names;
use super::pairing::{by_key, pick};
use super::report::Diff;
use super::section::{Content, Section};
use crate::helm::{Manifest, Object, Record, Unparsed};
use crate::json::{FieldPath, same};
use crate::k8s::{ObjectId, workload};

/// One object, as each of two revisions has it.
pub(super) struct Versions<'a> {
    id: &'a ObjectId,
    is_hook: bool,
    /// It is a hook that gets a new name each time the chart is rendered.
    has_random_name: bool,
    before: Option<&'a Object>,
    after: Option<&'a Object>,
}

impl<'a> Versions<'a> {
    pub(super) fn of(before: Option<RecordObject<'a>>, after: Option<RecordObject<'a>>, names: &Names) -> Option<Self> {
        let named = before.or(after)?;
        Some(Self {
            id: &named.object.id,
            is_hook: named.hook_template.is_some(),
            has_random_name: before.zip(after).is_some_and(|(old, new)| has_random_ending(&old, &new, names)),
            before: before.map(|listed| listed.object),
            after: after.map(|listed| listed.object),
        })
    }

    fn is_unchanged(&self) -> bool {
        self.before.zip(self.after).is_some_and(|(before, after)| same(&before.body, &after.body))
    }
}

/// Without the earlier revision, every object is new.
pub fn manifest_diff(before: Option<&Record>, after: &Record) -> Diff {
    manifest_diff_of(before, after, paired(before, after))
}

pub(super) fn manifest_diff_of(before: Option<&Record>, after: &Record, objects: Vec<Versions>) -> Diff {
    let mut diff = Diff::between(before, after);
    for versions in objects {
        if versions.is_unchanged() {
            diff.unchanged += 1;
        } else {
            diff.sections.push(object_section(&versions, after.namespace()));
        }
    }
    // What a person has changed comes first. Of that, what restarts pods is the likeliest cause of trouble, and a whole
    // new object takes the longest to read.
    diff.sections.sort_by_key(|Section { changes, .. }| {
        let is_side_effect = changes.iter().all(Change::is_side_effect);
        (is_side_effect, !changes.iter().any(|change| change.restarts_pods), changes.iter().any(Change::is_whole))
    });
    diff.sections.extend(unparsed_section(before, after));
    diff
}

fn object_section(versions: &Versions, release_namespace: &str) -> Section {
    let before = versions.before.map(|object| &object.body);
    let after = versions.after.map(|object| &object.body);
    let mut section = Section::new(versions.id.to_string(), before, after);
    section.is_hook = versions.is_hook;
    if versions.id.namespace != release_namespace {
        section.namespace.clone_from(&versions.id.namespace);
    }
    classify(&mut section.changes, versions);
    if let (Some(before), Some(after)) = (before, after)
        && workload::restarts_pods(before, after)
        && !section.restarts_pods()
    {
        section.notes.push("a new order in the pod template restarts pods".into());
    }
    section
}

/// The same comparison without hooks, as a flat list for a summary.
pub fn manifest_changes(before: &Record, after: &Record) -> Vec<(ObjectId, Change)> {
    flat_changes(paired(Some(before), after).into_iter().filter(|versions| !versions.is_hook))
}

pub fn manifest_changes_with_hooks(before: &Record, after: &Record) -> Vec<(ObjectId, Change)> {
    flat_changes(paired(Some(before), after).into_iter())
}

fn flat_changes<'a>(pairs: impl Iterator<Item = Versions<'a>>) -> Vec<(ObjectId, Change)> {
    let mut all = Vec::new();
    for versions in pairs {
        let mut found = match (versions.before, versions.after) {
            (Some(before), Some(after)) => changes(&before.body, &after.body),
            (None, _) => vec![Change::new(FieldPath::default(), None, Some(&json!({})))],
            (_, None) => vec![Change::new(FieldPath::default(), Some(&json!({})), None)],
        };
        classify(&mut found, &versions);
        all.extend(found.into_iter().map(|change| (versions.id.clone(), change)));
    }
    all
}

/// Each manifest of a revision, with whether it is a hook's.
fn manifests(record: &Record) -> impl Iterator<Item = (&Manifest, bool)> {
    let hooks = record.hooks().iter().map(|hook| (&hook.manifest, true));
    [(record.manifest(), false)].into_iter().chain(hooks)
}

/// Hooks for different events may share a name, so repeats are told apart by counting them.
#[derive(PartialEq, Eq, Hash)]
struct Occurrence<'a> {
    id: &'a ObjectId,
    is_hook: bool,
    repeat: usize,
}

fn identities<'a>(objects: &[RecordObject<'a>]) -> Vec<Occurrence<'a>> {
    let mut counts = HashMap::new();
    let mut identities = Vec::new();
    for listed in objects {
        let id = &listed.object.id;
        let is_hook = listed.hook_template.is_some();
        let count = counts.entry((id, is_hook)).or_insert(0);
        identities.push(Occurrence { id, is_hook, repeat: *count });
        *count += 1;
    }
    identities
}

fn paired<'a>(before: Option<&'a Record>, after: &'a Record) -> Vec<Versions<'a>> {
    let old_objects = listed(before);
    let new_objects = listed(Some(after));
    let mut pairs = Vec::new();
    let mut old_hooks = Vec::new();
    let mut new_hooks = Vec::new();
    for pair in by_key(&identities(&old_objects), &identities(&new_objects)) {
        match pick(pair, &old_objects, &new_objects) {
            (Some(old), None) if old.hook_template.is_some() => old_hooks.push(*old),
            (None, Some(new)) if new.hook_template.is_some() => new_hooks.push(*new),
            (old, new) => pairs.push((old.copied(), new.copied())),
        }
    }
    let names = Names::default();
    pairs.extend(pair_by(&old_hooks, &new_hooks, &[&|old, new| has_random_ending(old, new, &names)]));
    pairs.into_iter().filter_map(|(old, new)| Versions::of(old, new, &names)).collect()
}

fn classify(changes: &mut [Change], versions: &Versions) {
    let template = FieldPath::of_keys(["spec", "template"]);
    let rolls_pods = !versions.is_hook && workload::rolls_pods(&versions.id.kind);
    for change in changes {
        change.restarts_pods = rolls_pods && change.path.starts_with(&template);
        if change.is_version_label() && !change.restarts_pods {
            change.noise = Some(Noise::ChartVersion);
        } else if versions.has_random_name && change.path == FieldPath::of_keys(["metadata", "name"]) {
            change.noise = Some(Noise::HookName);
        }
    }
}

fn unparsed_documents(record: Option<&Record>) -> Vec<&Unparsed> {
    record.into_iter().flat_map(manifests).flat_map(|(manifest, _)| &manifest.unparsed).collect()
}

fn unparsed_section(before: Option<&Record>, after: &Record) -> Option<Section> {
    let old = unparsed_documents(before);
    let new = unparsed_documents(Some(after));
    let first = new.first().or(old.first())?;
    let texts = |documents: &[&Unparsed]| documents.iter().map(|document| document.text.clone()).collect();
    let content = Content::Unparsed { before: texts(&old), after: texts(&new) };
    let mut section = Section::of_content(first.source.clone(), content);
    section.notes.push(format!("compared as text, because it does not parse ({})", first.cause));
    Some(section)
}
