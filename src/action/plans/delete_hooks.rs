//! Deletes what an earlier run of a hook left under the name that the next run needs.

use anyhow::bail;

use crate::action::builder::PlanBuilder;
use crate::action::context::Context;
use crate::action::gate::{Candidate, Decision, Gate, Role, add_detaches};
use crate::action::neighbours::{Neighbours, owners};
use crate::action::next_attempt::plan_next_attempt;
use crate::action::op::{Op, Wait};
use crate::action::plan::Verb;
use crate::action::removal::{delete, shown_address};
use crate::action::request::Deletion;
use crate::action::rights;
use crate::cluster::Resource;
use crate::helm::Object;
use crate::json::Json;
use crate::k8s::{HOOK, workload};
use crate::store::{ClusterObject, Release};

/// A rollback puts the revision whose hook failed out of force, so older ones are searched too.
const REVISIONS_SEARCHED: usize = 10;

pub async fn plan(context: &Context, request: &Deletion, plan: &mut PlanBuilder) -> anyhow::Result<()> {
    let id = &request.release;
    plan.title = format!("Delete the left-over hooks of {id}");
    let (store, release, _) = context.only_release(id, plan).await?;
    let (_, in_force): (Vec<_>, Vec<_>) = context.settled_revisions(&release, plan).await?.into_iter().unzip();
    let Some(current) = in_force.last() else { bail!("no revision of {id} can be read") };
    let ours = owners(&release, current);

    let mut leftovers = Vec::new();
    let mut objects = Vec::new();
    for object_id in &request.objects {
        let Some(found) = context.live_object(object_id).await? else {
            plan.step(Verb::Gone, &shown_address(object_id), "already gone", Op::Nothing);
            continue;
        };
        if !is_hook_of(context, &release, &found, plan).await? {
            bail!("{object_id} is not a hook of {id}");
        }
        objects.push(Object { id: object_id.clone(), body: found.live.clone() });
        leftovers.push(Candidate { found, role: Role::Hook { is_made_again: false } });
    }
    let objects: Vec<&Object> = objects.iter().collect();
    let neighbours = Neighbours::including_own(context, &store, in_force, &objects, plan).await?;
    let gate = Gate { delete_data: request.delete_data, ..Gate::new(context, &store, &neighbours, &ours) };
    let decisions = gate.assess(&leftovers).await?;
    add_detaches(&decisions, plan);
    for (Candidate { found, .. }, decision) in leftovers.into_iter().zip(decisions) {
        plan_deletion(found, decision, request, plan)?;
    }
    rights::warn_beyond_account(context, &store, &release, plan).await?;
    plan_next_attempt(context, &store, &release, plan).await
}

/// Helm does not mark a hook's objects with their release, so the object and a record must both call it a hook.
async fn is_hook_of(
    context: &Context,
    release: &Release,
    found: &ClusterObject,
    plan: &mut PlanBuilder,
) -> anyhow::Result<bool> {
    if found.live.annotation(HOOK).is_none() {
        return Ok(false);
    }
    for meta in release.records.iter().rev().take(REVISIONS_SEARCHED) {
        let (record, _) = context.body(meta, plan).await?;
        let mut objects = record.hooks().iter().flat_map(|hook| &hook.manifest.objects);
        if objects.any(|object| object.id.is_at(&found.address)) {
            return Ok(true);
        }
    }
    Ok(false)
}

fn plan_deletion(
    found: ClusterObject,
    decision: Decision,
    request: &Deletion,
    plan: &mut PlanBuilder,
) -> anyhow::Result<()> {
    let address = found.address.clone();
    let consequences = match decision {
        Decision::Delete(consequences) => consequences,
        Decision::Keep(obstacle) => bail!("{address} is kept, because {obstacle}"),
    };
    if [Resource::JOB, Resource::POD].contains(&address.resource) {
        if !workload::has_ended(&found.live) {
            plan.warn_first(format!("{address} is still running, and this stops it in the middle of its work"));
            plan.name_to_type = Some(request.release.name().into());
        }
        plan.warn(format!("the log of {address} is deleted with it, and hrtop's backup does not include logs"));
    }
    if request.delete_data {
        plan.warn("data is deleted too, and hrtop's backup does not include the contents of volumes");
        plan.name_to_type = Some(request.release.name().into());
    }
    let gone = Wait::Gone { address: address.clone(), uid: found.live.uid().into() };
    delete(Verb::Delete, found, "left by an earlier run of the hook".into(), plan);
    consequences.add_taken(plan);
    plan.step(Verb::Wait, &address, "until it is gone", Op::Wait(gone));
    Ok(())
}
