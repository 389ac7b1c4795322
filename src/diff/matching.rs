//! Pairs the objects of two records whose names need not be equal.

use super::names::Names;
use crate::helm::{Object, Record};
use crate::json::Json;

/// Charts end a hook's name with at least this many random characters.
const SHORTEST_RANDOM_ENDING: usize = 4;

/// An object of a record.
#[derive(Clone, Copy)]
pub struct RecordObject<'a> {
    pub object: &'a Object,
    /// For a hook, the template that it came from.
    pub hook_template: Option<&'a str>,
}

impl RecordObject<'_> {
    pub fn is_same_kind(&self, other: &RecordObject) -> bool {
        self.object.id.kind == other.object.id.kind
            && self.object.id.group == other.object.id.group
            && self.hook_template.is_some() == other.hook_template.is_some()
    }
}

/// The objects of the manifest, and then the hooks.
pub fn listed(record: Option<&Record>) -> Vec<RecordObject<'_>> {
    let Some(record) = record else { return Vec::new() };
    let mut all: Vec<RecordObject> =
        record.manifest().objects.iter().map(|object| RecordObject { object, hook_template: None }).collect();
    for hook in record.hooks() {
        let template = record.body.items("hooks").get(hook.index).map_or("", |stored| stored.text("path"));
        all.extend(hook.manifest.objects.iter().map(|object| RecordObject { object, hook_template: Some(template) }));
    }
    all
}

pub type PairingRule<'r> = &'r dyn Fn(&RecordObject, &RecordObject) -> bool;

/// Tries each rule in turn on the objects of one kind that are still single. Removed objects come last.
pub fn pair_by<'a>(
    before: &[RecordObject<'a>],
    after: &[RecordObject<'a>],
    rules: &[PairingRule],
) -> Vec<(Option<RecordObject<'a>>, Option<RecordObject<'a>>)> {
    let mut single = before.to_vec();
    let mut pairs: Vec<(Option<RecordObject>, RecordObject)> = after.iter().map(|new| (None, *new)).collect();
    for rule in rules {
        for (partner, new) in pairs.iter_mut().filter(|(partner, _)| partner.is_none()) {
            if let Some(index) = single.iter().position(|old| old.is_same_kind(new) && rule(old, new)) {
                *partner = Some(single.remove(index));
            }
        }
    }
    let kept = pairs.into_iter().map(|(old, new)| (old, Some(new)));
    kept.chain(single.into_iter().map(|old| (Some(old), None))).collect()
}

/// Whether they are hooks from one template, whose names differ in an ending of the same length.
pub fn has_random_ending(old: &RecordObject, new: &RecordObject, names: &Names) -> bool {
    let Some((old_stem, old_ending)) = old.object.id.name.rsplit_once('-') else { return false };
    let Some((new_stem, new_ending)) = new.object.id.name.rsplit_once('-') else { return false };
    old.hook_template.is_some()
        && old.hook_template == new.hook_template
        && old_ending != new_ending
        && old_ending.len() == new_ending.len()
        && old_ending.len() >= SHORTEST_RANDOM_ENDING
        && names.explain(old_stem, new_stem)
}
