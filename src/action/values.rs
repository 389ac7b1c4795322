//! Changes a HelmRelease's inline values.

use std::sync::Arc;

use anyhow::bail;
use serde_json::{Value, json};

use super::op::Op;
use super::{Context, Plan, Verb};
use crate::cluster::{Change, Write};
use crate::diff::{Diff, Kind, Section};
use crate::fleet::ReleaseId;
use crate::flux::HelmRelease;
use crate::json::{FieldPath, Json, same};
use crate::text::some_of;

pub async fn plan_edit(
    context: &Context,
    id: &ReleaseId,
    base: &Value,
    edited: &Value,
    plan: &mut Plan,
) -> anyhow::Result<()> {
    plan.title = format!("Edit the values of {id}");
    let hr = context.helm_release(id).await?;
    let current = hr.inline_values();
    if !same(&current, base) {
        plan.warn("someone changed spec.values while you were editing; your changes are laid over theirs");
    }
    let wanted = rebase(Some(base), Some(edited), Some(&current)).unwrap_or_default();
    let diff =
        replace_values(context, &hr, &wanted, json!([{"op": "add", "path": "/spec/values", "value": wanted}]), plan)
            .await;
    let paths = |is_added: bool| {
        some_of(
            diff.changes()
                .filter(|(_, change)| (change.kind == Kind::Added) == is_added)
                .map(|(_, change)| &change.path),
            4,
        )
    };
    let applier = if hr.applier.is_active() { hr.applier.name() } else { "whatever applies it from Git".into() };
    for (paths, fate) in [(paths(false), "will put back"), (paths(true), "will never remove")] {
        if !paths.is_empty() {
            plan.warn(format!("Git still has the old values: {applier} {fate} {paths}"));
        }
    }
    Ok(())
}

pub async fn plan_removal(
    context: &Context,
    id: &ReleaseId,
    paths: &[FieldPath],
    plan: &mut Plan,
) -> anyhow::Result<()> {
    plan.title = format!("Remove stale values from {id}");
    let hr = context.helm_release(id).await?;
    if let Some(path) = paths.iter().find(|path| !hr.applier.unowned.iter().any(|unowned| unowned.path == **path)) {
        bail!("spec.values.{path} is no longer stale");
    }
    let (mut wanted, mut operations) = (hr.inline_values(), Vec::new());
    for path in paths {
        // A map that only held stale keys goes with them.
        let mut keys: Vec<&str> = path.keys().collect();
        while wanted.take_out(&keys).is_some() {
            operations
                .push(json!({"op": "remove", "path": format!("/spec/values{}", FieldPath::of_keys(&keys).pointer())}));
            keys.pop();
            if !FieldPath::of_keys(&keys).find(&wanted).is_some_and(crate::json::is_empty) {
                break;
            }
        }
    }
    replace_values(context, &hr, &wanted, operations.into(), plan).await;
    plan.warn("if one of these keys is in Git after all, the next sync brings it back with a second upgrade");
    Ok(())
}

async fn replace_values(
    context: &Context,
    hr: &HelmRelease,
    wanted: &Value,
    patch: Value,
    plan: &mut Plan,
) -> Arc<Diff> {
    plan.concerns(hr);
    plan.mask.absorb(&crate::fleet::read_desired(context.client(), hr, None, false).await.mask);
    plan.mask.learn(wanted);
    let section = Section::of_values(&plan.mask.value(&hr.inline_values()), &plan.mask.value(wanted));
    let diff = Arc::new(Diff {
        before: "spec.values now".into(),
        after: "after this".into(),
        sections: vec![section],
        ..Diff::default()
    });
    if same(&hr.inline_values(), wanted) {
        plan.step(Verb::Unchanged, &hr.address, "the values are already these", Op::Nothing);
    } else {
        let op = Op::Patch {
            address: hr.address.clone(),
            uid: hr.uid.clone(),
            generation: Some(hr.spec_version),
            change: Change::JsonPatch(patch),
            manager: Write::MANAGER.into(),
        };
        plan.step(
            Verb::Update,
            &hr.address,
            some_of(diff.changes().map(|(_, change)| change.describe(usize::MAX)), 6),
            op,
        );
        plan.warn(if hr.is_suspended() {
            "it is suspended, so nothing is deployed until it is resumed"
        } else {
            "this starts an upgrade"
        });
        plan.back_up(hr.object());
    }
    plan.diff = Some(diff.clone());
    diff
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
