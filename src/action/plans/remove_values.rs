//! Removes the keys of `spec.values` that Git demonstrably does not set.

use std::sync::Arc;

use anyhow::bail;
use serde_json::Value;

use crate::action::builder::PlanBuilder;
use crate::action::context::Context;
use crate::action::git::Git;
use crate::action::inline_values::{plan_precautions, replace_values};
use crate::action::recheck::Preparation;
use crate::flux::{HelmRelease, Unowned};
use crate::json::{FieldPath, Json, is_empty};
use crate::render::WhatIf;
use crate::store::ReleaseId;

/// A key that Git does set goes back to Git's value instead.
pub async fn plan(
    context: &Context,
    id: &ReleaseId,
    paths: &[FieldPath],
    is_git_applied: bool,
    plan: &mut PlanBuilder,
) -> anyhow::Result<()> {
    plan.title = format!("Remove stale values from {id}");
    let hr = Arc::new(context.helm_release(id).await?);
    context.concerns(&hr, plan);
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
        remove_key(&mut wanted, &key.path);
    }
    // Where Git is applied first, the precautions have come before that.
    if plan.preparation == Preparation::None && wanted != hr.inline_values() {
        plan_precautions(context, &hr, WhatIf { inline_values: Some(wanted.clone()), ..WhatIf::default() }, plan)
            .await?;
    }
    replace_values(context, &hr, &wanted, plan);
    Ok(())
}

/// Refuses unless Git is known not to set these keys, or can be made to show whether it does.
async fn plan_proof(
    context: &Context,
    hr: &Arc<HelmRelease>,
    stale: &[&Unowned],
    plan: &mut PlanBuilder,
) -> anyhow::Result<()> {
    let applier = hr.applier.name();
    let git = Git::of(context, hr).await?;
    if let Some(why) = git.why_not_applying() {
        bail!("{why}, so hrtop cannot tell which keys Git sets");
    }
    if let Some(key) = stale.iter().find(|key| !git.enforces(&format!("/spec/values{}", key.path.pointer()))) {
        bail!("{applier} ignores spec.values.{}, so hrtop cannot tell whether Git sets it", key.path);
    }
    if hr.applier.kustomization().is_some() {
        if !git.can_sync(context).await? {
            bail!("hrtop cannot ask {applier} to sync, so it cannot tell which keys Git sets");
        }
        plan_precautions(context, hr, WhatIf { from_git: true, drops_stale_values: true, ..WhatIf::default() }, plan)
            .await?;
        git.plan_newest_commit(context, plan).await?;
        Git::plan_hand_backs(context, &[(git, Vec::new())], plan).await?;
        plan.end_preparation(Preparation::ApplyGit);
        plan.warn("if Git does set one of these keys, that key is not removed but goes back to the value in Git");
    } else if let Some(key) = stale.iter().find(|key| !hr.applier.has_passed_over(key)) {
        bail!(
            "{applier} has not applied {} since spec.values.{} was set by hand, so Git may set that key; sync it first",
            hr.key,
            key.path
        );
    }
    Ok(())
}

/// A map that held only this key goes with it.
fn remove_key(values: &mut Value, path: &FieldPath) {
    let mut keys: Vec<&str> = path.keys().collect();
    loop {
        let removed = values.take_out(&keys);
        keys.pop();
        let is_parent_empty = FieldPath::of_keys(&keys).find(values).is_some_and(is_empty);
        if removed.is_none() || !is_parent_empty {
            return;
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_map_goes_with_its_last_key() {
        for (mut values, expected) in [
            (json!({"a": {"b": 1}}), json!({})),
            (json!({"a": {"b": 1, "c": 2}}), json!({"a": {"c": 2}})),
            (json!({"a": {}}), json!({"a": {}})),
        ] {
            remove_key(&mut values, &FieldPath::of_keys(["a", "b"]));
            assert_eq!(values, expected);
        }
    }
}
