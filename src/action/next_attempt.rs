//! What comes after a fix that takes an obstacle out of Helm's way.

use std::sync::Arc;

use anyhow::bail;

use super::aftermath::{Aftermath, GoAhead};
use super::builder::PlanBuilder;
use super::context::Context;
use super::request::Request;
use super::trigger::Trigger;
use crate::flux::HelmRelease;
use crate::helm::RecordMeta;
use crate::render::WhatIf;
use crate::store::{Release, Store};

#[derive(Debug, PartialEq, Eq)]
enum NextAttempt {
    /// Nothing has failed, or the controller never gives up.
    NeedsNoHelp,
    ByHand,
    OnResume,
    AfterSuspendAndResume,
    AfterReset,
}

impl NextAttempt {
    fn of(hr: Option<&HelmRelease>) -> Self {
        let Some(hr) = hr else { return Self::ByHand };
        if hr.is_ready() || hr.deleting_since.is_some() {
            Self::NeedsNoHelp
        } else if hr.is_suspended() {
            Self::OnResume
        } else if hr.controller.can_reset_retries {
            Self::AfterReset
        } else if hr.controller.upgrades_on_every_resume {
            Self::AfterSuspendAndResume
        } else {
            Self::NeedsNoHelp
        }
    }
}

/// Has Flux try again if it has failed, or says what will. It adds nothing to a plan that changes nothing.
pub async fn plan_next_attempt(
    context: &Context,
    store: &Store,
    release: &Release,
    plan: &mut PlanBuilder,
) -> anyhow::Result<()> {
    if plan.is_empty() {
        return Ok(());
    }
    let id = &release.id;
    let Ok(hr) = release.hr.known() else {
        plan.warn(format!("this does not upgrade {id}, and hrtop cannot tell whether Flux manages it"));
        return Ok(());
    };
    match NextAttempt::of(hr.map(Arc::as_ref)) {
        NextAttempt::NeedsNoHelp => {}
        NextAttempt::ByHand => plan.warn(format!("this does not upgrade {id}; run helm upgrade afterwards")),
        NextAttempt::OnResume => plan.warn(format!("{id} is suspended, so Flux tries again only once it is resumed")),
        NextAttempt::AfterSuspendAndResume => plan.warn(format!(
            "the controller of {id} is older than Flux 2.2; if it has given up, suspend and resume it afterwards"
        )),
        NextAttempt::AfterReset => {
            if let Some(hr) = hr {
                let reset = Trigger { reset: true, ..Trigger::default() };
                let replaced = match &plan.request {
                    Request::Recreate(deletion) => deletion.objects.clone(),
                    _ => Vec::new(),
                };
                let go_ahead = GoAhead::new(hr.clone(), WhatIf { replaced, ..WhatIf::default() });
                let precautions = Aftermath::new(context, store, plan.request.deletes_data()).of(&go_ahead).await?;
                // Flux may try again by itself as soon as the obstacle has gone, so these steps come first.
                let fixing_steps = plan.steps.len();
                let lifting = precautions.add_to(plan)?;
                plan.steps.rotate_left(fixing_steps);
                reset.ask(hr, plan);
                reset.await_answer(context, store, hr, plan).await?;
                lifting.after_upgrade(release.storage(), plan);
            }
        }
    }
    Ok(())
}

/// The newest revision that is not a rollback. It holds what the chart asks for now.
pub async fn last_attempt<'a>(context: &Context, release: &'a Release) -> anyhow::Result<&'a RecordMeta> {
    for meta in release.records.iter().rev() {
        let summary = context.reader.facts(meta).await?;
        if summary.rollback_of().is_none() {
            return Ok(meta);
        }
    }
    bail!("the revision of the last upgrade of {} no longer exists", release.id)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::flux::testing::HrBuilder;

    #[test]
    fn only_a_failed_helm_release_that_can_be_reset_is_reset() {
        let fail = |hr: HrBuilder| hr.condition("Ready", "False", "UpgradeFailed", "no", 1);
        let failed = || fail(HrBuilder::new("web"));
        let old = fail(HrBuilder::new("web").with("status", json!({"lastReleaseRevision": 3})));
        assert_eq!(NextAttempt::of(None), NextAttempt::ByHand);
        for (hr, expected) in [
            (HrBuilder::new("web"), NextAttempt::NeedsNoHelp),
            (failed(), NextAttempt::AfterReset),
            (failed().with("spec.suspend", true), NextAttempt::OnResume),
            (failed().with("metadata.deletionTimestamp", "2026-03-01T00:00:00Z"), NextAttempt::NeedsNoHelp),
            (failed().with("apiVersion", "helm.fluxcd.io/v1"), NextAttempt::NeedsNoHelp),
            (old, NextAttempt::AfterSuspendAndResume),
        ] {
            assert_eq!(NextAttempt::of(Some(&hr.build())), expected, "{}", hr.0);
        }
    }
}
