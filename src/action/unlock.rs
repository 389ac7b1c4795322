//! Repairs a release's records without touching its objects.

use anyhow::{anyhow, bail};
use jiff::Timestamp;

use super::cascade::Scope;
use super::context::Context;
use super::journal::RUN_ANNOTATION;
use super::op::Op;
use super::plan::{Plan, Verb};
use super::removal::forget;
use crate::helm::{DEFAULT_TIMEOUT, DecodeError, Status};
use crate::json::Json;
use crate::store::{RecordError, ReleaseId};
use crate::text::{ago, span};

/// Marks a pending or uninstalling record failed, once whoever wrote it must have given up.
pub async fn plan(context: &Context, id: &ReleaseId, plan: &mut Plan) -> anyhow::Result<()> {
    plan.title = format!("Unlock {id}");
    let fleet = context.fleet(plan).await?;
    let (release, newest) = context.stored_release(&fleet, id, plan).await?;
    if newest.key.driver.is_helm2() {
        bail!("{id} is a Helm 2 release, whose records hrtop does not rewrite");
    }
    let (_, summary) = context.body(&newest, plan).await?;
    let (revision, status, now) = (newest.revision, summary.status, Timestamp::now());
    if !status.is_in_flight() {
        bail!("{id} is not locked: revision {revision} is {status}");
    }
    let stored = context.stored(&newest).await?;
    let is_our_dead_run = stored.annotation(RUN_ANNOTATION).is_some_and(|run| context.journal().is_abandoned(run));
    let deadline = summary.deadline(release.hr.as_ref().map_or(DEFAULT_TIMEOUT, |hr| hr.timeout));
    if let Some(deadline) = deadline.filter(|deadline| *deadline > now && !is_our_dead_run) {
        bail!(
            "revision {revision} became {status} {} and may still be running; its timeout ends in {}",
            ago(summary.began_at(), now),
            span(deadline.duration_since(now))
        );
    }
    plan.warn("a helm command started with a longer --timeout leaves no trace of it; make sure that none is running");
    if status == Status::Uninstalling {
        plan.warn("the uninstall may have deleted some objects; the next upgrade brings them back");
    }
    let description = Some(format!("Release unlocked from stale '{status}' state by hrtop"));
    let op = Op::SetStatus { record: newest.clone(), status: Status::Failed, description, manager: "helm".into() };
    plan.step(Verb::Unlock, &newest.address(), format!("mark revision {revision} failed instead of {status}"), op);
    plan.back_up(stored);
    Ok(())
}

/// Removes a record that is corrupt, so that Helm can use its number again.
pub async fn plan_drop(context: &Context, id: &ReleaseId, revision: u32, plan: &mut Plan) -> anyhow::Result<()> {
    plan.title = format!("Remove the corrupt revision {revision} of {id}");
    let fleet = context.fleet(plan).await?;
    let (release, _) = context.stored_release(&fleet, id, plan).await?;
    let record = release.record(revision).ok_or_else(|| anyhow!("{id} no longer has a revision {revision}"))?;
    let damage = match context.facts_of(record).await {
        Err(RecordError::Unreadable(error @ (DecodeError::Corrupt(_) | DecodeError::NoPayload))) => error.to_string(),
        Err(error) => bail!("revision {revision} cannot be read, but that does not make it corrupt: {error}"),
        Ok(_) => bail!("revision {revision} can be read now"),
    };
    plan.warn("the objects stay as that revision left them; upgrade again so that Helm knows what is running");
    let scope = Scope {
        context,
        fleet: &fleet,
        census: &Default::default(),
        neighbours: &Default::default(),
        ours: &[],
        forgotten: &[],
        kept: &[],
        delete_data: false,
    };
    forget(&scope, vec![(record, damage)], plan).await
}
