//! Everything that writes. Each action makes a `Plan`; one executor rechecks it, applies it and reports.

mod apply;
mod backup;
mod cleanup;
mod context;
mod hold;
mod hooks;
mod journal;
mod keep;
mod objects;
mod op;
mod plan;
mod reconcile;
mod repair;
mod request;
mod restore;
mod retry;
mod rollback;
mod run;
mod suspend;
mod unlock;
mod values;

use anyhow::bail;
use futures::{StreamExt, TryStreamExt};

pub use context::Context;
pub use journal::{Entry, Journal, Phase};
pub use plan::{Plan, Status, Step, Verb};
pub use request::{Cleanup, Reconcile, Request, Rollback};
pub use run::{Report, execute};

use crate::cluster::Error;
use crate::fleet::RecordError;
use crate::text::some_of;

/// How many requests an action has in flight while it reads.
const CONCURRENCY: usize = 8;
const PLAN_TRIES: usize = 3;

/// Reads the cluster afresh and works out what the request would do. An error is a refusal: nothing was written.
pub async fn plan(context: &Context, request: &Request) -> anyhow::Result<Plan> {
    if context.client().is_readonly() {
        bail!(Error::ReadOnly);
    }
    let mut tries = 1;
    loop {
        let mut plan = Plan::new(request.clone(), &context.access.rules);
        match fill(context, request, &mut plan).await {
            Ok(()) => return Ok(plan.masked()),
            Err(error) if is_pruned(&error) && tries < PLAN_TRIES => tries += 1,
            // The server's errors quote the values that it rejects.
            Err(error) => bail!(plan.mask.string(&format!("{error:#}"))),
        }
    }
}

/// A release that loops can prune a record between our listing and our reading it.
fn is_pruned(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(RecordError::Unavailable(error)) if error.is_not_found())
}

async fn fill(context: &Context, request: &Request, plan: &mut Plan) -> anyhow::Result<()> {
    context.client().forget_discovery().await;
    match request {
        Request::Reconcile(reconcile) => reconcile::plan(context, reconcile, plan).await,
        Request::Suspend { releases, reason } => suspend::plan_suspend(context, releases, reason, plan).await,
        Request::Resume(releases) => suspend::plan_resume(context, releases, plan).await,
        Request::Rollback(rollback) => rollback::plan(context, rollback, plan).await,
        Request::Cleanup(cleanup) => cleanup::plan(context, cleanup, plan).await,
        Request::Unlock(release) => unlock::plan(context, release, plan).await,
        Request::DropRecord(release, revision) => unlock::plan_drop(context, release, *revision, plan).await,
        Request::Restore(path) => restore::plan(context, path, plan).await,
        Request::EditValues { release, base, edited } => values::plan_edit(context, release, base, edited, plan).await,
        Request::RemoveValues(release, paths) => values::plan_removal(context, release, paths, plan).await,
        Request::RestoreDrift(release) => repair::plan_drift(context, release, plan).await,
        Request::Restart(release, workloads) => repair::plan_restart(context, release, workloads, plan).await,
    }?;
    check_rights(context, plan).await
}

/// A missing right should stop an action before its first write, not halfway through.
async fn check_rights(context: &Context, plan: &Plan) -> anyhow::Result<()> {
    let mut needed: Vec<_> = plan.steps.iter().flat_map(|step| step.op.rights()).collect();
    needed.sort();
    needed.dedup();
    let asked = needed.into_iter().map(|(verb, address)| async move {
        let place = if address.namespace.is_empty() { String::new() } else { format!(" in {}", address.namespace) };
        context.client().may(verb, &address).await.map(|allowed| (!allowed).then(|| format!("{verb} {address}{place}")))
    });
    let missing: Vec<String> = futures::stream::iter(asked.collect::<Vec<_>>())
        .buffered(CONCURRENCY)
        .try_collect::<Vec<_>>()
        .await?
        .into_iter()
        .flatten()
        .collect();
    if !missing.is_empty() {
        bail!("you are not allowed to {}", some_of(missing, 4));
    }
    Ok(())
}
