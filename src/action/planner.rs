//! From a request to its plan.

use anyhow::bail;
use jiff::Timestamp;

use super::context::Context;
use super::plan::Plan;
use super::request::Request;
use super::{cleanup, reconcile, repair, restore, resume, rights, rollback, suspend, unlock, values};
use crate::cluster::Error;
use crate::secrets::Loaded;
use crate::store::RecordError;

const TRIES: usize = 3;

/// Reads the cluster afresh and works out what the request would do. An error is a refusal: nothing was written.
/// A refusal has secrets too, because the server's errors quote the values that it rejects.
pub async fn plan(context: &Context, request: &Request) -> Loaded<anyhow::Result<Plan>> {
    plan_as_of(context, request, Timestamp::now()).await
}

pub async fn plan_as_of(context: &Context, request: &Request, made_at: Timestamp) -> Loaded<anyhow::Result<Plan>> {
    let mut tries = 1;
    loop {
        let mut plan = Plan::new(request.clone(), made_at);
        let outcome = fill(context, request, &mut plan).await;
        if outcome.as_ref().is_err_and(is_pruned) && tries < TRIES {
            tries += 1;
            continue;
        }
        let secrets = plan.secrets.clone();
        return Loaded::new(outcome.map(|()| plan.finished()), secrets);
    }
}

/// A release that loops can prune a record between our listing and our reading it.
fn is_pruned(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(RecordError::Unavailable(error)) if error.is_not_found())
}

async fn fill(context: &Context, request: &Request, plan: &mut Plan) -> anyhow::Result<()> {
    if context.client().is_readonly() {
        bail!(Error::ReadOnly);
    }
    context.client().forget_discovery().await;
    context.references.forget_substitutions();
    match request {
        Request::Reconcile(reconcile) => reconcile::plan(context, reconcile, plan).await?,
        Request::Suspend { releases, reason, hold } => suspend::plan(context, releases, reason, *hold, plan).await?,
        Request::Resume { releases, skips_git } => resume::plan(context, releases, *skips_git, plan).await?,
        Request::Rollback(rollback) => rollback::plan(context, rollback, plan).await?,
        Request::Cleanup(cleanup) => cleanup::plan(context, cleanup, plan).await?,
        Request::Unlock(release) => unlock::plan(context, release, plan).await?,
        Request::DropRecord(release, revision) => unlock::plan_drop(context, release, *revision, plan).await?,
        Request::Restore(path) => restore::plan(context, path, plan).await?,
        Request::EditValues { release, base, edited, hold } => {
            values::plan_edit(context, release, base, edited, *hold, plan).await?
        }
        Request::RemoveValues { release, paths, is_git_applied } => {
            values::plan_removal(context, release, paths, *is_git_applied, plan).await?
        }
        Request::RestoreDrift(release) => repair::plan_drift(context, release, plan).await?,
        Request::Restart(release, workloads) => repair::plan_restart(context, release, workloads, plan).await?,
    }
    rights::check_own(context, plan).await
}
