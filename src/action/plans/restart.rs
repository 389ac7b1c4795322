//! Restarts a release's workloads the way `kubectl rollout restart` does.

use anyhow::{Context as _, bail};
use serde_json::{Value, json};

use crate::action::builder::PlanBuilder;
use crate::action::context::Context;
use crate::action::neighbours::owners;
use crate::action::op::{GuardedPatch, Op};
use crate::action::plan::Verb;
use crate::action::removal::shown_address;
use crate::action::together;
use crate::flux::Ownership;
use crate::helm::Object;
use crate::json::Json;
use crate::k8s::{ObjectId, workload};
use crate::store::{ClusterObject, ReleaseId, Store, read_live};
use crate::text::{count, some_of, stamp};

/// A workload that was named and cannot be restarted is a refusal. Among all of a release's, it is only skipped.
pub async fn plan(
    context: &Context,
    ids: &[ReleaseId],
    named: &[ObjectId],
    plan: &mut PlanBuilder,
) -> anyhow::Result<()> {
    plan.title = format!("Restart the pods of {}", some_of(ids, 3));
    let store = context.store(plan).await?;
    if let [only] = ids {
        return plan_release(context, &store, only, named, plan).await;
    }
    let mut parts = Vec::new();
    for id in ids {
        let mut part = PlanBuilder::new(plan.request.clone(), plan.made_at);
        let planned = plan_release(context, &store, id, named, &mut part).await;
        part.part(id).outline = format!(
            "restart {}",
            count(part.steps.iter().filter(|step| step.verb == Verb::Restart).count(), "workload")
        );
        parts.push((id.clone(), planned.map(|()| part)));
    }
    together::join(&store, parts, plan)
}

async fn plan_release(
    context: &Context,
    store: &Store,
    id: &ReleaseId,
    named: &[ObjectId],
    plan: &mut PlanBuilder,
) -> anyhow::Result<()> {
    let (release, _) = context.stored_release(store, id, plan)?;
    // The steps say all that matters, and a release that keeps failing adds revisions all the time.
    plan.part(&release.id).newest = None;
    let revisions = context.live_revisions(&release, plan).await?;
    let Some((_, newest)) = revisions.last() else { bail!("no revision of {id} can be read") };
    let ours = owners(&release, newest);
    let mut workloads: Vec<&Object> = Vec::new();
    for (record, _) in revisions.iter().rev() {
        for object in &record.manifest().objects {
            if workload::rolls_pods(&object.id.kind) && !workloads.iter().any(|known| known.id == object.id) {
                workloads.push(object);
            }
        }
    }
    let is_named = !named.is_empty();
    for object in choose(id, workloads, named)? {
        let found = read_live(context.client(), object).await.with_context(|| format!("cannot read {}", object.id))?;
        let Some(ClusterObject { address, live }) = found else {
            if is_named {
                bail!("{} is gone", object.id);
            }
            plan.step(Verb::Gone, &shown_address(&object.id), "already gone", Op::Nothing);
            continue;
        };
        if let Ownership::Other(owner) = Ownership::of(&live, &ours) {
            if !is_named {
                plan.step(Verb::Keep, &address, format!("{owner} owns it"), Op::Nothing);
                continue;
            }
            plan.warn(format!("{address} now belongs to {owner}"));
        }
        if let Some(obstacle) = obstacle(&live) {
            if is_named {
                bail!("{address} {obstacle}, so it would not restart");
            }
            plan.step(Verb::Keep, &address, format!("it {obstacle}, so it would not restart"), Op::Nothing);
            continue;
        }
        if has_downtime(&live) {
            plan.warn(format!("{address} stops its pods before it starts new ones, so it will be down for a moment"));
        }
        if let Some(partition @ 1..) = live.int("spec.updateStrategy.rollingUpdate.partition") {
            plan.warn(format!("{address} has a partition, so its pods below ordinal {partition} are not replaced"));
        }
        let template = json!({"metadata": {"annotations": {workload::RESTARTED_AT: stamp(plan.made_at)}}});
        let patch = GuardedPatch::merge(&address, live.uid(), json!({"spec": {"template": template}}));
        plan.step(Verb::Restart, &address, "replace its pods, by its own update strategy", Op::Patch(patch));
    }
    Ok(())
}

fn choose<'a>(
    release: &ReleaseId,
    mut workloads: Vec<&'a Object>,
    named: &[ObjectId],
) -> anyhow::Result<Vec<&'a Object>> {
    if let Some(unknown) = named.iter().find(|name| !workloads.iter().any(|object| is_called(&object.id, name))) {
        let known = some_of(workloads.iter().map(|object| &object.id), 8);
        let known = if known.is_empty() { "none" } else { &known };
        bail!("{unknown} is not a workload of {release} that can be restarted (it has {known})");
    }
    if named.is_empty() {
        // Other projects' kinds have their own ways to restart.
        workloads.retain(|object| object.id.group == "apps");
    } else {
        workloads.retain(|object| named.iter().any(|name| is_called(&object.id, name)));
    }
    if workloads.is_empty() {
        bail!("{release} has no Deployment, StatefulSet or DaemonSet");
    }
    Ok(workloads)
}

fn is_called(id: &ObjectId, name: &ObjectId) -> bool {
    let is_in_namespace = name.namespace.is_empty() || id.namespace == name.namespace;
    id.group == name.group && id.kind == name.kind && id.name == name.name && is_in_namespace
}

/// Why a change to its pod template replaces no pod.
fn obstacle(live: &Value) -> Option<&'static str> {
    if live.flag("spec.paused") {
        Some("is paused")
    } else if live.text("spec.updateStrategy.type") == "OnDelete" {
        Some("has the update strategy OnDelete")
    } else if live.int("spec.replicas") == Some(0) {
        Some("is scaled to zero")
    } else {
        None
    }
}

fn has_downtime(live: &Value) -> bool {
    let is_single_stateful_pod = live.kind() == "StatefulSet" && live.int("spec.replicas") == Some(1);
    live.text("spec.strategy.type") == "Recreate" || is_single_stateful_pod
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_spec_says_whether_a_restart_works_and_whether_it_interrupts() {
        for (kind, spec, restarts, interrupts) in [
            ("Deployment", json!({"replicas": 1}), true, false),
            ("Deployment", json!({"strategy": {"type": "Recreate"}}), true, true),
            ("Deployment", json!({"paused": true}), false, false),
            ("Deployment", json!({"replicas": 0}), false, false),
            ("StatefulSet", json!({"replicas": 1}), true, true),
            ("StatefulSet", json!({"replicas": 3}), true, false),
            ("DaemonSet", json!({"updateStrategy": {"type": "OnDelete"}}), false, false),
        ] {
            let live = json!({"kind": kind, "spec": spec});
            assert_eq!((obstacle(&live).is_none(), has_downtime(&live)), (restarts, interrupts), "{live}");
        }
    }
}
