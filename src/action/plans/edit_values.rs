//! Changes a HelmRelease's inline values as a person has edited them.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::{Map, Value, json};

use crate::action::builder::PlanBuilder;
use crate::action::context::Context;
use crate::action::git::Git;
use crate::action::inline_values::{plan_precautions, replace_values};
use crate::action::op::{GuardedPatch, Op};
use crate::action::plan::Verb;
use crate::action::request::HoldChoice;
use crate::diff::differing_paths;
use crate::flux::{EDIT, Edit, HelmRelease};
use crate::json::{FieldPath, same};
use crate::render::WhatIf;
use crate::store::ReleaseId;
use crate::text::some_of;

/// How many of an edit's paths are noted on the HelmRelease, to tell later whether it was undone.
const NOTED_PATHS: usize = 20;

pub async fn plan(
    context: &Context,
    id: &ReleaseId,
    base: &Value,
    edited: &Value,
    hold_choice: HoldChoice,
    plan: &mut PlanBuilder,
) -> anyhow::Result<()> {
    plan.title = format!("Edit the values of {id}");
    let hr = Arc::new(context.helm_release(id).await?);
    context.concerns(&hr, plan);
    let current = hr.inline_values();
    if !same(&current, base) {
        plan.warn("someone changed spec.values while you were editing; your changes are applied on top of theirs");
    }
    let wanted = rebase(Some(base), Some(edited), Some(&current)).unwrap_or_default();
    let paths = differing_paths(&current, &wanted);
    let git = Git::of(context, &hr).await?;
    if paths.is_empty() {
        replace_values(context, &hr, &wanted, plan);
        return Ok(());
    }
    plan_precautions(context, &hr, WhatIf { inline_values: Some(wanted.clone()), ..WhatIf::default() }, plan).await?;
    git.warn_if_unable_to_hold(hold_choice, plan);
    let holds = git.will_hold(hold_choice, true);
    if holds {
        let reason = format!("edited {}", some_of(&paths, 3));
        git.plan_hold(context, &reason, false, plan).await;
    }
    replace_values(context, &hr, &wanted, plan);
    let note = note_of_edit(context.user().await, &paths, &wanted, plan);
    let patch = GuardedPatch::merge(
        &hr.address,
        &hr.uid,
        json!({"metadata": {"annotations": {EDIT: json!(note).to_string()}}}),
    );
    plan.step(
        Verb::Record,
        &hr.address,
        "record who edited it, so that hrtop can report if the edit is undone",
        Op::Patch(patch),
    );
    if holds || hr.notes.git_hold.is_some() {
        plan.warn(format!("no change in Git reaches {id} until it is resumed; make the same edit in Git first"));
    } else {
        warn_about_git(&git, &hr, &paths, plan);
    }
    Ok(())
}

/// Lists count as single values, as they do for field ownership.
fn keys_of(path: &FieldPath) -> Vec<String> {
    path.0.iter().map_while(|step| step.key().map(str::to_owned)).collect()
}

fn note_of_edit(user: &str, paths: &[FieldPath], wanted: &Value, plan: &PlanBuilder) -> Edit {
    let mut note = Edit { by: user.into(), since: plan.noted_time(), ..Edit::default() };
    let mut keys: Vec<Vec<String>> = paths.iter().map(keys_of).collect();
    keys.dedup();
    for keys in keys.into_iter().take(NOTED_PATHS) {
        match FieldPath::of_keys(&keys).find(wanted) {
            // The server records no owner for these, or does not keep them.
            Some(value) if value.is_null() || value.is_object() => {}
            Some(_) => note.set.push(keys),
            None => note.removed.push(keys),
        }
    }
    note
}

fn warn_about_git(git: &Git, hr: &HelmRelease, paths: &[FieldPath], plan: &mut PlanBuilder) {
    if let Some(why) = git.why_not_applying() {
        plan.warn(format!("{why}, so your edit stays only until that changes and the values in Git are applied again"));
        return;
    }
    let current = hr.inline_values();
    let mut put_back = Vec::new();
    let mut left = Vec::new();
    for path in paths {
        let keys = FieldPath::of_keys(keys_of(path));
        let is_from_git = keys.find(&current).is_some() && !hr.applier.unowned.iter().any(|key| key.path == keys);
        if is_from_git && git.enforces(&format!("/spec/values{}", keys.pointer())) {
            put_back.push(path);
        } else {
            left.push(path);
        }
    }
    let applier = hr.applier.name();
    if !put_back.is_empty() {
        let way_out = if hr.applier.kustomization().is_some() { ", unless you use the hold option" } else { "" };
        plan.warn(format!("Git still has the old values: {applier} will reset {}{way_out}", some_of(put_back, 4)));
    }
    if !left.is_empty() {
        plan.warn(format!("Git still has the old values: {applier} will never reset or remove {}", some_of(left, 4)));
    }
}

/// `current` with the changes that led from `base` to `edited`.
fn rebase(base: Option<&Value>, edited: Option<&Value>, current: Option<&Value>) -> Option<Value> {
    if base == edited {
        return current.cloned();
    }
    let (Some(Value::Object(edited_map)), Some(Value::Object(current_map))) = (edited, current) else {
        return edited.cloned();
    };
    let keys: BTreeSet<&String> = edited_map.keys().chain(current_map.keys()).collect();
    let mut merged = Map::new();
    for key in keys {
        let base_value = base.and_then(|base| base.get(key));
        if let Some(value) = rebase(base_value, edited_map.get(key), current_map.get(key)) {
            merged.insert(key.clone(), value);
        }
    }
    Some(merged.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_edit_keeps_what_someone_else_changed_meanwhile() {
        let base = json!({"a": {"x": 1, "y": 1}, "gone": 1});
        let edited = json!({"a": {"x": 2, "y": 1}, "mine": null});
        let current = json!({"a": {"x": 1, "y": 3}, "gone": 1, "theirs": 1});
        assert_eq!(
            rebase(Some(&base), Some(&edited), Some(&current)),
            Some(json!({"a": {"x": 2, "y": 3}, "mine": null, "theirs": 1}))
        );
    }
}
