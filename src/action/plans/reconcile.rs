//! Asks the controllers to act now, and waits for their answer.

use std::sync::Arc;

use anyhow::bail;

use crate::action::aftermath::{Aftermath, GoAhead};
use crate::action::builder::PlanBuilder;
use crate::action::context::Context;
use crate::action::git_chain::plan_from_git;
use crate::action::request::Reconcile;
use crate::action::sources::plan_chart_fetch;
use crate::action::trigger::Trigger;
use crate::flux::HelmRelease;
use crate::render::WhatIf;
use crate::store::Release;
use crate::text::some_of;

pub async fn plan(context: &Context, request: &Reconcile, plan: &mut PlanBuilder) -> anyhow::Result<()> {
    let origin = if request.from_git { " from Git" } else { "" };
    plan.title = format!("Reconcile {}{origin}", some_of(&request.releases, 3));
    let store = context.store(plan).await?;
    let trigger = Trigger { force: request.force, reset: request.reset, follows_git: request.from_git };
    let mut helm_releases = Vec::new();
    for id in &request.releases {
        let hr = context.helm_release(id).await?;
        context.concerns(&hr, plan);
        refuse_if_unable(&hr, request)?;
        helm_releases.push(Arc::new(hr));
    }
    let go_aheads = helm_releases.iter().map(|hr| go_ahead(hr, request)).collect();
    let lifting = Aftermath::new(context, &store, request.delete_data).of_all(go_aheads).await?.add_to(plan)?;
    for (id, hr) in request.releases.iter().zip(&helm_releases) {
        if request.force || request.reset {
            plan.preview(id.clone(), go_ahead(hr, request).what_if);
        }
        if request.from_git {
            plan_from_git(context, hr, plan).await?;
        }
        if request.with_source {
            plan_chart_fetch(context, hr, plan).await?;
        }
        trigger.ask(hr, plan);
        if hr.has_used_up_retries() && !request.force && !request.reset {
            let or_git = if request.from_git { ", or if Git changes it" } else { "" };
            plan.warn(format!("{id} has used up its retries: it tries again only with reset or force{or_git}"));
        }
    }
    for (id, hr) in request.releases.iter().zip(&helm_releases) {
        trigger.await_answer(context, &store, hr, plan).await?;
        lifting.after_upgrade(store.release(id).as_ref().and_then(Release::storage), plan);
    }
    Ok(())
}

fn go_ahead(hr: &Arc<HelmRelease>, request: &Reconcile) -> GoAhead {
    let what_if = WhatIf { is_forced: request.force, from_git: request.from_git, ..WhatIf::default() };
    let unknown = if request.from_git {
        Some("the newest commit has yet to be fetched".into())
    } else {
        request.with_source.then(|| "the newest chart has yet to be fetched".into())
    };
    GoAhead { unknown, ..GoAhead::new(hr.clone(), what_if) }
}

fn refuse_if_unable(hr: &HelmRelease, request: &Reconcile) -> anyhow::Result<()> {
    let key = &hr.key;
    if hr.is_suspended() {
        bail!("{key} is suspended, so its controller would ignore the request; resume it first");
    }
    let lacks_force = request.force && !hr.controller.can_be_forced;
    let lacks_reset = request.reset && !hr.controller.can_reset_retries;
    let lacks_sources = request.with_source && !hr.controller.has_source_objects;
    if !lacks_force && !lacks_reset && !lacks_sources {
        return Ok(());
    }
    if hr.controller.upgrades_on_every_resume {
        bail!(
            "the controller of {key} is older than Flux 2.2 and has no force or reset; \
             suspending and resuming makes it upgrade again"
        );
    }
    bail!("{key} belongs to the legacy operator, which does not support force, reset or reconciling a source")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::flux::testing::HrBuilder;

    #[test]
    fn a_request_is_refused_if_the_controller_would_ignore_any_of_it() {
        let current = HrBuilder::new("web");
        let suspended = current.clone().with("spec.suspend", true);
        let old = current.clone().with("status", json!({"lastReleaseRevision": 3}));
        let legacy = current.clone().with("apiVersion", "helm.fluxcd.io/v1");
        let helm_releases = [current, old, legacy, suspended].map(|hr| hr.build());
        for (request, expected) in [
            (Reconcile::default(), [true, true, true, false]),
            (Reconcile { with_source: true, ..Reconcile::default() }, [true, true, false, false]),
            (Reconcile { force: true, ..Reconcile::default() }, [true, false, false, false]),
            (Reconcile { reset: true, ..Reconcile::default() }, [true, false, false, false]),
        ] {
            assert_eq!(helm_releases.each_ref().map(|hr| refuse_if_unable(hr, &request).is_ok()), expected);
        }
    }
}
