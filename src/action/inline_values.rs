//! The steps that replace a HelmRelease's `spec.values`.

use std::sync::Arc;

use serde_json::{Value, json};

use super::aftermath::{Aftermath, GoAhead};
use super::builder::PlanBuilder;
use super::context::Context;
use super::op::{GuardedPatch, Op};
use super::plan::Verb;
use crate::cluster::Mutation;
use crate::diff::{Diff, Section, Sentence, Wording, differing_paths};
use crate::flux::HelmRelease;
use crate::json::FieldPath;
use crate::render::WhatIf;

/// Adds what must come before a change of this HelmRelease's values, or refuses it.
pub async fn plan_precautions(
    context: &Context,
    hr: &Arc<HelmRelease>,
    what_if: WhatIf,
    plan: &mut PlanBuilder,
) -> anyhow::Result<()> {
    let store = context.store(plan).await?;
    let go_ahead = GoAhead::new(hr.clone(), what_if);
    plan.preview(go_ahead.id(), go_ahead.what_if.clone());
    Aftermath::new(context, &store, plan.request.deletes_data())
        .of(&go_ahead)
        .await?
        .add_to(plan)?
        .warn_that_they_stay(plan);
    Ok(())
}

pub fn replace_values(context: &Context, hr: &HelmRelease, wanted: &Value, plan: &mut PlanBuilder) {
    let current = hr.inline_values();
    context.reader.note_values(wanted);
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
        plan.step(Verb::Unchanged, &hr.address, "it already has these values", Op::Nothing);
        return;
    }
    let object = hr.object();
    // A merge patch could not set a value to null.
    let change = Mutation::JsonPatch(json!([{"op": "add", "path": "/spec/values", "value": wanted}]));
    let patch = GuardedPatch { change, ..GuardedPatch::merge(&hr.address, &hr.uid, Value::Null) };
    plan.step(Verb::Update, &hr.address, changes, Op::Patch(patch.expecting(&object, &["spec", "values"])));
    if hr.is_suspended() {
        plan.warn("it is suspended, so nothing is deployed until it is resumed");
    } else {
        plan.warn("this starts an upgrade");
    }
    plan.back_up(object);
}
