//! Changes a HelmRelease's inline values.

use anyhow::bail;
use serde_json::{Value, json};

use super::context::Context;
use super::git::Git;
use super::op::{Op, Patch};
use super::plan::{Plan, Verb};
use super::recheck::Preparation;
use super::request::Holding;
use crate::cluster::Mutation;
use crate::diff::{Diff, Section, Sentence, Wording, differing_paths};
use crate::flux::{EDIT, Edit, HelmRelease, Unowned};
use crate::json::{FieldPath, Json, is_empty, same};
use crate::store::ReleaseId;
use crate::text::{some_of, stamp};

/// How many of an edit's paths are noted on the HelmRelease, to tell later whether it was undone.
const NOTED_PATHS: usize = 20;

pub async fn plan_edit(
    context: &Context,
    id: &ReleaseId,
    base: &Value,
    edited: &Value,
    holding: Holding,
    plan: &mut Plan,
) -> anyhow::Result<()> {
    plan.title = format!("Edit the values of {id}");
    let hr = context.helm_release(id).await?;
    context.concerns(&hr, plan).await;
    let current = hr.inline_values();
    if !same(&current, base) {
        plan.warn("someone changed spec.values while you were editing; your changes are laid over theirs");
    }
    let wanted = rebase(Some(base), Some(edited), Some(&current)).unwrap_or_default();
    let paths = differing_paths(&current, &wanted);
    let git = Git::of(context, &hr).await?;
    let holds = !paths.is_empty() && git.will_hold(holding, true, plan);
    if holds {
        let reason = format!("edited {}", some_of(&paths, 3));
        let marks = git.hold_marks(context, &reason, false, plan).await;
        let patch = Patch::merge(&hr.address, &hr.uid, json!({"metadata": {"annotations": marks}}));
        plan.step(Verb::Hold, &hr.address, git.hold_detail(), Op::Patch(patch));
    }
    replace_values(context, &hr, &wanted, plan);
    if paths.is_empty() {
        return Ok(());
    }
    let note = note_of_edit(context.user().await, &paths, &wanted, plan);
    let patch =
        Patch::merge(&hr.address, &hr.uid, json!({"metadata": {"annotations": {EDIT: json!(note).to_string()}}}));
    plan.step(Verb::Record, &hr.address, "note who edited it, to tell if that is undone", Op::Patch(patch));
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

fn note_of_edit(user: &str, paths: &[FieldPath], wanted: &Value, plan: &Plan) -> Edit {
    let mut note = Edit { by: user.into(), since: stamp(plan.made_at).parse().ok(), ..Edit::default() };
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

fn warn_about_git(git: &Git, hr: &HelmRelease, paths: &[FieldPath], plan: &mut Plan) {
    if let Some(why) = git.why_not_applying() {
        return plan.warn(format!("{why}, so Git puts its own values back only once that has changed"));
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
    for (paths, fate) in [(put_back, "will put back"), (left, "will never remove")] {
        if !paths.is_empty() {
            plan.warn(format!("Git still has the old values: {} {fate} {}", hr.applier.name(), some_of(paths, 4)));
        }
    }
}

/// Removes keys that Git demonstrably does not set. One that it does set goes back to Git's value instead.
pub async fn plan_removal(
    context: &Context,
    id: &ReleaseId,
    paths: &[FieldPath],
    is_git_applied: bool,
    plan: &mut Plan,
) -> anyhow::Result<()> {
    plan.title = format!("Remove stale values from {id}");
    let hr = context.helm_release(id).await?;
    context.concerns(&hr, plan).await;
    let applier = &hr.applier;
    let stale: Vec<&Unowned> = applier.unowned.iter().filter(|key| paths.contains(&key.path)).collect();
    if !is_git_applied {
        if let Some(path) = paths.iter().find(|path| !stale.iter().any(|key| key.path == **path)) {
            bail!("spec.values.{path} is no longer stale");
        }
        plan_proof(context, &hr, &stale, plan).await?;
    }
    let mut wanted = hr.inline_values();
    for key in stale {
        // A map that only held stale keys goes with them.
        let mut keys: Vec<&str> = key.path.keys().collect();
        while wanted.take_out(&keys).is_some() {
            keys.pop();
            if !FieldPath::of_keys(&keys).find(&wanted).is_some_and(is_empty) {
                break;
            }
        }
    }
    replace_values(context, &hr, &wanted, plan);
    Ok(())
}

/// Refuses unless Git is known not to set these keys, or can be made to show whether it does.
async fn plan_proof(context: &Context, hr: &HelmRelease, stale: &[&Unowned], plan: &mut Plan) -> anyhow::Result<()> {
    let applier = hr.applier.name();
    let git = Git::of(context, hr).await?;
    if let Some(why) = git.why_not_applying() {
        bail!("{why}, so the cluster cannot show which keys Git sets");
    }
    if let Some(key) = stale.iter().find(|key| !git.enforces(&format!("/spec/values{}", key.path.pointer()))) {
        bail!("{applier} ignores spec.values.{}, so the cluster cannot show whether Git sets it", key.path);
    }
    if hr.applier.kustomization.is_some() {
        if !git.can_sync(context).await? {
            bail!("{applier} cannot be asked to sync from here, so the cluster cannot show which keys Git sets");
        }
        git.plan_sync(context, &[], plan).await?;
        plan.end_preparation(Preparation::ApplyGit);
        plan.warn("a key that Git turns out to set is not removed: it goes back to the value in Git");
    } else if let Some(key) = stale.iter().find(|key| !hr.applier.has_passed_over(key)) {
        bail!(
            "{applier} has not applied {} since spec.values.{} was set by hand, so Git may set that key; sync it first",
            hr.key,
            key.path
        );
    }
    Ok(())
}

fn replace_values(context: &Context, hr: &HelmRelease, wanted: &Value, plan: &mut Plan) {
    let current = hr.inline_values();
    plan.secrets.add(&context.references.secrets_in(wanted));
    let section = Section::of_values(&current, wanted);
    let describe = |path: &FieldPath| match section.changes.iter().find(|change| change.path == *path) {
        Some(change) => Sentence::about(change, Wording::WholePath),
        None => format!("{path} changed").into(),
    };
    let changes = Sentence::some_of(&differing_paths(&current, wanted), usize::MAX, describe);
    let diff = Diff {
        before: "spec.values now".into(),
        after: "after this".into(),
        sections: vec![section],
        ..Diff::default()
    };
    plan.diff = Some(diff);
    if changes.is_empty() {
        return plan.step(Verb::Unchanged, &hr.address, "the values are already these", Op::Nothing);
    }
    let object = hr.object();
    // A merge patch could not set a value to null.
    let change = Mutation::JsonPatch(json!([{"op": "add", "path": "/spec/values", "value": wanted}]));
    let patch = Patch { change, ..Patch::merge(&hr.address, &hr.uid, Value::Null) };
    plan.step(Verb::Update, &hr.address, changes, Op::Patch(patch.expecting(&object, &["spec", "values"])));
    if hr.is_suspended() {
        plan.warn("it is suspended, so nothing is deployed until it is resumed");
    } else {
        plan.warn("this starts an upgrade");
    }
    plan.back_up(object);
}

/// `current` with the changes that led from `base` to `edited`.
fn rebase(base: Option<&Value>, edited: Option<&Value>, current: Option<&Value>) -> Option<Value> {
    match (base, edited, current) {
        _ if base == edited => current.cloned(),
        (_, Some(Value::Object(edited)), Some(Value::Object(current))) => {
            let keys: std::collections::BTreeSet<&String> = edited.keys().chain(current.keys()).collect();
            let entry = |key: &String| {
                Some((key.clone(), rebase(base.and_then(|base| base.get(key)), edited.get(key), current.get(key))?))
            };
            Some(keys.into_iter().filter_map(entry).collect())
        }
        _ => edited.cloned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_edit_keeps_what_someone_else_changed_meanwhile() {
        let (base, edited) = (json!({"a": {"x": 1, "y": 1}, "gone": 1}), json!({"a": {"x": 2, "y": 1}, "mine": null}));
        let current = json!({"a": {"x": 1, "y": 3}, "gone": 1, "theirs": 1});
        assert_eq!(
            rebase(Some(&base), Some(&edited), Some(&current)),
            Some(json!({"a": {"x": 2, "y": 3}, "mine": null, "theirs": 1}))
        );
    }
}
