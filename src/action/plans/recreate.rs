//! Deletes objects whose immutable fields the last upgrade could not change, so that the next one makes them anew.

use anyhow::{Context as _, anyhow, bail};
use serde_json::Value;

use crate::action::apply::sendable;
use crate::action::builder::PlanBuilder;
use crate::action::context::{Context, refuse_while_in_flight};
use crate::action::forecast::is_rejection;
use crate::action::gate::{Candidate, Decision, Gate, Role, add_detaches};
use crate::action::neighbours::{Neighbours, owners};
use crate::action::next_attempt::{last_attempt, plan_next_attempt};
use crate::action::op::{Op, Wait};
use crate::action::plan::Verb;
use crate::action::removal::shown_address;
use crate::action::request::Deletion;
use crate::action::rights;
use crate::action::version::Version;
use crate::cluster::{Address, Mutation, Write};
use crate::helm::{Object, Record};
use crate::json::Json;
use crate::k8s::{Replacement, workload};
use crate::store::{ClusterObject, read_live};

pub async fn plan(context: &Context, request: &Deletion, plan: &mut PlanBuilder) -> anyhow::Result<()> {
    let id = &request.release;
    plan.title = format!("Recreate the objects of {id} whose immutable fields changed");
    let (store, release, _) = context.only_release(id, plan).await?;
    refuse_while_in_flight(&release)?;
    let (attempt, summary) = context.body(last_attempt(context, &release).await?, plan).await?;
    let (_, in_force): (Vec<_>, Vec<_>) = context.settled_revisions(&release, plan).await?.into_iter().unzip();
    let is_made_again =
        release.hr.found().is_some_and(|hr| !hr.is_suspended() && !hr.is_ready() && hr.controller.can_reset_retries);

    let mut wanted: Vec<&Object> = Vec::new();
    let mut replacements = Vec::new();
    for object_id in &request.objects {
        let object = attempt.manifest().find(object_id);
        let object = object.with_context(|| format!("revision {} has no {object_id}", attempt.revision()))?;
        let Some(found) = read_live(context.client(), object).await? else {
            plan.step(Verb::Gone, &shown_address(object_id), "already gone", Op::Nothing);
            continue;
        };
        let way =
            Replacement::of(&found.live, &object.body).map_err(|why| anyhow!("{object_id} is kept, because {why}"))?;
        if !is_made_again && object_id.kind != "Job" {
            bail!("{object_id} is kept, because Flux is not about to make it again");
        }
        try_creating(context, &attempt, object, &found.address, plan).await?;
        wanted.push(object);
        replacements.push((Candidate { found, role: Role::Replaced }, way));
    }

    let ours = owners(&release, &summary);
    let neighbours = Neighbours::including_own(context, &store, in_force, &wanted, plan).await?;
    let gate = Gate { delete_data: request.delete_data, ..Gate::new(context, &store, &neighbours, &ours) };
    for (candidate, way) in replacements {
        let decision = match way {
            // Nothing goes with it, so all that matters is whose it is.
            Replacement::LeavingPods => {
                gate.other_claim(&candidate).await?.map_or(Decision::Delete(Default::default()), Decision::Keep)
            }
            Replacement::WithPods | Replacement::Plain => {
                gate.assess(std::slice::from_ref(&candidate)).await?.pop().context("no decision was made")?
            }
        };
        add_detaches([&decision], plan);
        plan_deletion(candidate.found, way, decision, id.name(), plan)?;
    }
    rights::warn_beyond_account(context, &store, &release, plan).await?;
    plan_next_attempt(context, &store, &release, plan).await
}

/// The server checks a new object before it sees that the name is taken, so that answer means that it would do.
async fn try_creating(
    context: &Context,
    attempt: &Record,
    object: &Object,
    address: &Address,
    plan: &mut PlanBuilder,
) -> anyhow::Result<()> {
    let creation = Mutation::Create(sendable(object, address));
    let Err(error) = context.client().write(&Write::new(address, creation).dry_run(true)).await else { return Ok(()) };
    // The old object still has its ports, its address and its share of the quota.
    let is_old_in_the_way = ["already allocated", "exceeded quota"].iter().any(|it| error.to_string().contains(it));
    if is_rejection(&error, attempt) && !is_old_in_the_way {
        bail!("{} is kept, because the server would reject the new one: {error}", object.id);
    }
    if error.is_passing() {
        return Err(error.into());
    }
    if !error.is_conflict() {
        plan.warn(format!("it is not known whether the server accepts the new {}: {error}", object.id));
    }
    Ok(())
}

fn plan_deletion(
    found: ClusterObject,
    way: Replacement,
    decision: Decision,
    release_name: &str,
    plan: &mut PlanBuilder,
) -> anyhow::Result<()> {
    let ClusterObject { address, live } = found;
    let consequences = match decision {
        Decision::Delete(consequences) => consequences,
        Decision::Keep(obstacle) => bail!("{address} is kept, because {obstacle}"),
    };
    if let Some(interruption) = interruption(&live, way) {
        plan.warn_first(format!("{address} {interruption}"));
        plan.name_to_type = Some(release_name.into());
    }
    match live.kind() {
        "Job" => plan.warn(format!("{address} runs again, and the log of its earlier run is deleted")),
        "StatefulSet" => plan.warn(format!("the volume claims that {address} already has stay as they are")),
        _ => {}
    }
    let leaves_dependents = way == Replacement::LeavingPods;
    let detail = if leaves_dependents {
        "delete it and leave its pods, for Helm to make it again"
    } else {
        "delete it, for Helm to make it again"
    };
    let gone = Wait::Gone { address: address.clone(), uid: live.uid().into() };
    plan.step(
        Verb::Replace,
        &address,
        detail,
        Op::Delete { address: address.clone(), version: Version::of(&live), leaves_dependents },
    );
    plan.back_up(live);
    consequences.add_taken(plan);
    plan.step(Verb::Wait, &address, "until it is gone", Op::Wait(gone));
    Ok(())
}

/// What stops working between the deletion and the upgrade.
fn interruption(live: &Value, way: Replacement) -> Option<&'static str> {
    match (live.kind(), way) {
        ("Job", _) => {
            (!workload::has_ended(live)).then_some("is still running, and this stops it in the middle of its work")
        }
        (_, Replacement::WithPods) => Some("loses all its pods, and serves nothing until the new ones are ready"),
        ("Service", _) => Some("passes no traffic until it is made again, and may get other addresses"),
        ("RoleBinding" | "ClusterRoleBinding", _) => Some("grants no rights until it is made again"),
        _ => None,
    }
}
