//! Deletes a pod of an earlier template that is not ready. Its StatefulSet waits for it, and would never replace it.

use anyhow::{Context as _, bail, ensure};

use crate::action::builder::PlanBuilder;
use crate::action::context::Context;
use crate::action::neighbours::owners;
use crate::action::next_attempt::plan_next_attempt;
use crate::action::op::{Op, Wait};
use crate::action::plan::Verb;
use crate::action::removal::{delete, shown_address};
use crate::cluster::Resource;
use crate::flux::Ownership;
use crate::helm::Status;
use crate::json::Json;
use crate::k8s::{LiveWorkload, ObjectId, Pod};
use crate::store::ReleaseId;

pub async fn plan(context: &Context, id: &ReleaseId, pod_id: &ObjectId, plan: &mut PlanBuilder) -> anyhow::Result<()> {
    plan.title = format!("Delete the pod that blocks the rollout of {id}");
    let (store, release, newest) = context.only_release(id, plan).await?;
    let Some(found) = context.live_object(pod_id).await? else {
        plan.step(Verb::Gone, &shown_address(pod_id), "already gone", Op::Nothing);
        return Ok(());
    };
    let pod = Pod::new(&found.live);
    let Some((_, name)) = pod.controller.as_ref().filter(|(kind, _)| kind == "StatefulSet") else {
        bail!("{pod_id} is kept, because no StatefulSet would make it again");
    };
    let set = Resource::STATEFUL_SET.at(&pod_id.namespace, name);
    let live = context.client().get(&set).await?.with_context(|| format!("{pod_id} is kept, because {set} is gone"))?;
    let ours = owners(&release, &*context.reader.facts(&newest).await?);
    if let Ownership::Other(owner) = Ownership::of(&live, &ours) {
        bail!("{pod_id} is kept, because {owner} owns {set}");
    }
    ensure!(pod.fault.is_some(), "{pod_id} has become ready, so {set} replaces it by itself");
    let is_outgrown = LiveWorkload::of(&live).is_some_and(|workload| workload.has_outgrown(&pod));
    ensure!(is_outgrown, "{pod_id} has the newest template of {set}, so its replacement would be the same");

    plan.warn(format!("the log of {pod_id} and the files outside its volume claims are deleted with it"));
    let address = found.address.clone();
    let gone = Wait::Gone { address: address.clone(), uid: found.live.uid().into() };
    delete(Verb::Replace, found, format!("delete it, for {set} to make it again from its newest template"), plan);
    plan.step(Verb::Wait, &address, "until it is gone", Op::Wait(gone));
    // A Helm operation that is still waiting goes on by itself, and one that worked needs no other.
    if newest.status != Status::Failed && release.hr.found().is_none_or(|hr| hr.given_up().is_none()) {
        return Ok(());
    }
    plan_next_attempt(context, &store, &release, plan).await
}
