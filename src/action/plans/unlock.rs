//! Marks a pending or uninstalling record failed, once whoever wrote it must have given up.

use anyhow::bail;
use jiff::Timestamp;

use crate::action::builder::PlanBuilder;
use crate::action::context::Context;
use crate::action::journal::RUN_ANNOTATION;
use crate::action::op::Op;
use crate::action::plan::Verb;
use crate::helm::{DEFAULT_TIMEOUT, HookEvent, Object, Record, Status};
use crate::json::Json;
use crate::k8s::workload;
use crate::store::ReleaseId;
use crate::text::{ago, span};

pub async fn plan(context: &Context, id: &ReleaseId, plan: &mut PlanBuilder) -> anyhow::Result<()> {
    plan.title = format!("Unlock {id}");
    let (_, release, newest) = context.only_release(id, plan).await?;
    if newest.key.driver.is_helm2() {
        bail!("{id} is a Helm 2 release, and hrtop does not modify Helm 2 history");
    }
    let (record, summary) = context.body(&newest, plan).await?;
    let revision = newest.revision;
    let status = summary.status;
    if !status.is_in_flight() {
        bail!("{id} is not locked: revision {revision} is {status}");
    }
    let stored = context.stored(&newest).await?;
    let is_our_dead_run =
        stored.annotation(RUN_ANNOTATION).is_some_and(|run| plan.is_shown(context.journal().is_abandoned(run)));
    let timeout = release.hr.found().map_or(DEFAULT_TIMEOUT, |hr| hr.timeout);
    let now = Timestamp::now();
    if let Some(deadline) = summary.deadline(timeout)
        && deadline > now
        && !is_our_dead_run
    {
        bail!(
            "revision {revision} became {status} {} and may still be running; its timeout ends in {}",
            ago(summary.began_at(), now),
            span(deadline.duration_since(now))
        );
    }
    refuse_while_hook_runs(context, &record).await?;
    plan.warn(
        "hrtop cannot detect a helm command that was started with a longer --timeout; make sure that none is running",
    );
    if status == Status::Uninstalling {
        plan.warn("the uninstall may have deleted some objects; the next upgrade brings them back");
    }
    let description = Some(format!("Release unlocked from stale '{status}' state by hrtop"));
    let op = Op::SetStatus { record: newest.clone(), status: Status::Failed, description, manager: "helm".into() };
    plan.step(Verb::Unlock, &newest.address(), format!("mark revision {revision} failed instead of {status}"), op);
    plan.back_up(stored);
    Ok(())
}

/// Whoever started a running hook may well be waiting for it, with a longer timeout than we know of.
async fn refuse_while_hook_runs(context: &Context, record: &Record) -> anyhow::Result<()> {
    let hooks = record.hooks().iter().filter(|hook| !hook.runs_on(HookEvent::Test));
    for Object { id, .. } in hooks.flat_map(|hook| &hook.manifest.objects) {
        if matches!(id.kind.as_str(), "Job" | "Pod")
            && let Some(found) = context.live_object(id).await?
            && workload::is_running(&found.live)
        {
            bail!(
                "hook {id} of revision {} is still running; wait until it ends, or delete it if it is stuck",
                record.revision()
            );
        }
    }
    Ok(())
}
