//! A file for each action. Each reads the cluster afresh and adds steps to a plan. An error is a refusal.

mod cleanup;
mod delete_hooks;
mod delete_pod;
mod delete_strays;
mod drop_record;
mod edit_values;
mod kustomization;
mod map_removed_apis;
mod reconcile;
mod recreate;
mod remove_values;
mod restart;
mod restore;
mod restore_drift;
mod resume;
mod rollback;
mod suspend;
mod switch_strategy;
mod unlock;

use super::builder::PlanBuilder;
use super::context::Context;
use super::request::Request;

pub async fn add_steps(context: &Context, request: &Request, plan: &mut PlanBuilder) -> anyhow::Result<()> {
    match request {
        Request::Reconcile(reconcile) => reconcile::plan(context, reconcile, plan).await,
        Request::Suspend { releases, reason, hold } => suspend::plan(context, releases, reason, *hold, plan).await,
        Request::Resume(resume) => resume::plan(context, resume, plan).await,
        Request::Rollback(rollback) => rollback::plan(context, rollback, plan).await,
        Request::Cleanup(cleanup) => cleanup::plan(context, cleanup, plan).await,
        Request::Unlock(release) => unlock::plan(context, release, plan).await,
        Request::DropRecord(release, revision) => drop_record::plan(context, release, *revision, plan).await,
        Request::Restore(path) => restore::plan(context, path, plan).await,
        Request::EditValues { release, base, edited, hold, .. } => {
            edit_values::plan(context, release, base, edited, *hold, plan).await
        }
        Request::RemoveValues { release, paths, is_git_applied, .. } => {
            remove_values::plan(context, release, paths, *is_git_applied, plan).await
        }
        Request::RestoreDrift(repair) => restore_drift::plan(context, repair, plan).await,
        Request::Restart(releases, workloads) => restart::plan(context, releases, workloads, plan).await,
        Request::DeleteStrays(deletion) => delete_strays::plan(context, deletion, plan).await,
        Request::DeleteHooks(deletion) => delete_hooks::plan(context, deletion, plan).await,
        Request::Recreate(deletion) => recreate::plan(context, deletion, plan).await,
        Request::DeletePod(release, pod) => delete_pod::plan(context, release, pod, plan).await,
        Request::SwitchStrategy(repair) => switch_strategy::plan(context, &repair.release, plan).await,
        Request::MapRemovedApis(repair) => map_removed_apis::plan(context, &repair.release, plan).await,
        Request::SuspendKustomization { releases, reason } => {
            kustomization::plan_suspend(context, releases, reason, plan).await
        }
        Request::ResumeKustomization(resume) => kustomization::plan_resume(context, resume, plan).await,
    }
}
