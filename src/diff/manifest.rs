//! Compares two revisions' objects, matched by identity.

use super::pairing::{by_key, pick};
use super::{Change, Noise, Section, changes};
use crate::helm::{Manifest, Object, ObjectId, Record, workload};
use crate::json::{FieldPath, same};
use crate::mask::Mask;

/// An object, and whether it is a hook.
type Entry<'a> = (&'a Object, bool);

/// The sections that differ, and how many objects do not.
pub fn manifest_sections(before: Option<&Record>, after: &Record, mask: &Mask) -> (Vec<Section>, usize) {
    let (mut sections, mut unchanged) = (Vec::new(), 0);
    for (old, new) in paired(before, after) {
        let Some((object, is_hook)) = new.or(old) else { continue };
        let (old, new) = (old.map(|(object, _)| object), new.map(|(object, _)| object));
        if old.zip(new).is_some_and(|(old, new)| same(&old.body, &new.body)) {
            unchanged += 1;
            continue;
        }
        let masked = |object: Option<&Object>| object.map(|object| mask.value(&object.body));
        let mut section = Section::new(mask.string(&object.id.to_string()), masked(old).as_ref(), masked(new).as_ref());
        section.is_hook = is_hook;
        section.namespace =
            Some(&object.id.namespace).filter(|own| *own != after.namespace()).cloned().unwrap_or_default();
        classify(&mut section.changes, &object.id, is_hook);
        if old.zip(new).is_some_and(|(old, new)| workload::restarts_pods(&old.body, &new.body))
            && !section.changes.iter().any(|change| change.restarts_pods)
        {
            section.notes.push("a new order in the pod template restarts pods".into());
        }
        sections.push(section);
    }
    // What restarts pods is the likeliest cause of trouble, and a whole new object the longest read.
    sections.sort_by_key(|section| {
        let any = |test: fn(&Change) -> bool| section.changes.iter().any(test);
        (!any(|change| change.restarts_pods), any(|change| change.path.0.is_empty()))
    });
    sections.extend(unparsed_section(before, after, mask));
    (sections, unchanged)
}

/// The same comparison without rows or hooks, for a summary.
pub fn manifest_changes(before: &Record, after: &Record, mask: &Mask) -> Vec<(ObjectId, Change)> {
    let compare = |(old, new): (Option<Entry>, Option<Entry>)| {
        let (object, _) = new.or(old).filter(|(_, is_hook)| !is_hook)?;
        let mut found = match old.zip(new) {
            Some(((old, _), (new, _))) if same(&old.body, &new.body) => return None,
            Some(((old, _), (new, _))) => changes(&mask.value(&old.body), &mask.value(&new.body)),
            None => {
                let whole = serde_json::json!({});
                vec![Change::new(FieldPath::default(), old.and(Some(&whole)), new.and(Some(&whole)))]
            }
        };
        classify(&mut found, &object.id, false);
        Some(found.into_iter().map(|change| (object.id.clone(), change)).collect::<Vec<_>>())
    };
    paired(Some(before), after).into_iter().filter_map(compare).flatten().collect()
}

fn manifests(record: &Record) -> impl Iterator<Item = (&Manifest, bool)> {
    [(record.manifest(), false)].into_iter().chain(record.hooks().iter().map(|hook| (&hook.manifest, true)))
}

fn paired<'a>(before: Option<&'a Record>, after: &'a Record) -> Vec<(Option<Entry<'a>>, Option<Entry<'a>>)> {
    let entries = |record: &'a Record| {
        manifests(record).flat_map(|(manifest, is_hook)| manifest.objects.iter().map(move |object| (object, is_hook)))
    };
    let (old, new): (Vec<Entry>, Vec<Entry>) =
        (before.into_iter().flat_map(entries).collect(), entries(after).collect());
    // Hooks for different events may share a name, so repeats are told apart by count.
    let keys = |entries: &[Entry<'a>]| {
        let mut seen = std::collections::HashMap::new();
        let key = |(object, is_hook): &Entry<'a>| {
            (&object.id, *is_hook, *seen.entry((&object.id, *is_hook)).and_modify(|count| *count += 1).or_insert(0))
        };
        entries.iter().map(key).collect::<Vec<_>>()
    };
    by_key(&keys(&old), &keys(&new))
        .into_iter()
        .map(|pair| pick(pair, &old, &new))
        .map(|(old, new)| (old.copied(), new.copied()))
        .collect()
}

fn classify(changes: &mut [Change], id: &ObjectId, is_hook: bool) {
    let template = FieldPath::of_keys(["spec", "template"]);
    for change in changes {
        change.restarts_pods = !is_hook && workload::rolls_pods(&id.kind) && change.path.starts_with(&template);
        if change.is_version_label() && !change.restarts_pods {
            change.noise = Some(Noise::ChartVersion);
        }
    }
}

fn unparsed_section(before: Option<&Record>, after: &Record, mask: &Mask) -> Option<Section> {
    let documents = |record| manifests(record).flat_map(|(manifest, _)| &manifest.unparsed).collect::<Vec<_>>();
    let (old, new) = (before.map(documents).unwrap_or_default(), documents(after));
    let first = new.first().or(old.first())?;
    let text = |documents: &[&crate::helm::Unparsed]| {
        documents.iter().map(|document| mask.unparsed(&document.text)).collect::<Vec<_>>().join("---\n")
    };
    let mut section = Section::of_text(first.source.clone(), Some(&text(&old)), Some(&text(&new)));
    section.notes.push(format!("compared as text, because it does not parse ({})", first.cause));
    Some(section)
}
