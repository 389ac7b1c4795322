//! Fixes live objects directly, without a new revision.

use anyhow::{Context as _, anyhow, bail};
use futures::StreamExt;
use serde_json::{Value, json};

use super::apply::{Apply, Method};
use super::context::{CONCURRENCY, Context};
use super::neighbours::owners;
use super::op::{Op, Patch};
use super::plan::{Plan, Verb};
use super::rehearsal::Rehearsal;
use super::rights;
use crate::cluster::{self, Address, BlindSpot};
use crate::diff::live::{Compared, attribute};
use crate::diff::{Sentence, Wording, changes};
use crate::flux::{DriftRules, Ownership};
use crate::helm::{Object, ObjectId, Record, Status, merge};
use crate::json::{FieldPath, Json, remove_pointer};
use crate::k8s::{managed_fields, workload};
use crate::store::{Release, ReleaseId, locate, read_live};
use crate::text::stamp;

/// An object that is no longer what its manifest says.
struct Drifted<'a> {
    object: &'a Object,
    address: Address,
    live: Option<Value>,
    /// JSON Pointers that the HelmRelease says are not drift.
    ignored: Vec<String>,
    compared: Compared,
}

/// For each object of the manifest, how it has drifted, if it has.
async fn read_drift<'a>(
    context: &Context,
    release: &Release,
    record: &'a Record,
) -> Vec<(&'a Object, cluster::Result<Option<Drifted<'a>>>)> {
    let rules = &release.hr.as_ref().map(|hr| DriftRules::of(&hr.object())).unwrap_or_default();
    let mut reads = Vec::new();
    for object in &record.manifest().objects {
        reads.push(async move { (object, drift_of(context, object, rules).await) });
    }
    futures::stream::iter(reads).buffered(CONCURRENCY).collect().await
}

async fn drift_of<'a>(
    context: &Context,
    object: &'a Object,
    rules: &DriftRules,
) -> cluster::Result<Option<Drifted<'a>>> {
    let Some(address) = locate(context.client(), object).await? else { return Ok(None) };
    let live = context.client().get(&address).await?;
    let ignored = rules.ignored(object, live.as_ref());
    let compared = Compared::new(object, live.as_ref(), &ignored).filter(Compared::has_drifted);
    Ok(compared.map(|compared| Drifted { object, address, live, ignored, compared }))
}

/// A sentence for each object that was changed by hand, going from what is live back to the manifest.
pub async fn describe_drift(
    context: &Context,
    release: &Release,
    record: &Record,
    plan: &mut Plan,
) -> anyhow::Result<Vec<Sentence>> {
    let mut sentences = Vec::new();
    for (object, drifted) in read_drift(context, release, record).await {
        let Drifted { address, live, compared, .. } = match drifted {
            Ok(Some(drifted)) => drifted,
            Ok(None) => continue,
            Err(error) if error.is_forbidden() => {
                plan.blind_spots.push(BlindSpot::new(format!("live {}", object.id), error));
                continue;
            }
            Err(error) => return Err(error).with_context(|| format!("cannot read {}", object.id)),
        };
        let Some((live, shaped)) = live.zip(compared.live) else {
            sentences.push(format!("{address} was deleted, and comes back").into());
            continue;
        };
        context.note_live(Some(&live), plan);
        let mut found = changes(&shaped, &compared.deployed);
        attribute(&mut found, &live);
        // What a webhook rewrote or an autoscaler chose is nobody's hotfix.
        found.retain(|change| change.owner.as_ref().is_none_or(|owner| !owner.is_autoscaler() && !owner.is_helm()));
        if !found.is_empty() {
            sentences.push(Sentence::from(format!("{address} ")).and(Sentence::of_changes(
                &found,
                4,
                Wording::LastSteps(2),
            )));
            let undone: Value = found.iter().map(|change| json!([change.path, change.path.find(&shaped)])).collect();
            plan.last_step_rests_on(&undone);
        }
    }
    Ok(sentences)
}

/// Puts back the fields and objects of the deployed manifest. Unlike a Helm 3 upgrade, it does so for custom resources too.
pub async fn plan_drift(context: &Context, id: &ReleaseId, plan: &mut Plan) -> anyhow::Result<()> {
    plan.title = format!("Restore what Helm deployed for {id}");
    let fleet = context.fleet(plan).await?;
    let (release, newest) = context.stored_release(&fleet, id, plan).await?;
    let (record, summary) = context.body(&newest, plan).await?;
    if record.status() != Status::Deployed {
        bail!("revision {} is {}, so there is no one manifest to go by", newest.revision, record.status());
    }
    // The steps say all that matters, and a release that loops over its drift adds revisions all the time.
    plan.newest.clear();
    let ours = owners(&release, &summary);
    for (object, drifted) in read_drift(context, &release, &record).await {
        let Some(drifted) = drifted.with_context(|| format!("cannot read {}", object.id))? else { continue };
        context.note_live(drifted.live.as_ref(), plan);
        if let Some(Ownership::Other(owner)) = drifted.live.as_ref().map(|live| Ownership::of(live, &ours)) {
            plan.step(Verb::Keep, &drifted.address, format!("{owner} owns it"), Op::Nothing);
            continue;
        }
        let apply = restoring(&drifted, &record);
        let rehearsal = Rehearsal::run(context.client(), apply, drifted.live, false, |_| false).await;
        rehearsal.with_context(|| format!("the server would reject {}", drifted.address))?.add_to(plan);
    }
    plan.steps.retain(|step| step.verb != Verb::Unchanged);
    plan.warn("whoever made the change may make it again; if it was meant, put it in Git instead");
    rights::warn_beyond_account(context, &release, plan).await
}

fn restoring(drifted: &Drifted, record: &Record) -> Apply {
    let mut target = merge::prepared(&drifted.object.body);
    target.put(&["apiVersion"], &*drifted.address.resource.api_version);
    if !record.meta.key.driver.is_helm2() {
        merge::stamp(&mut target, &record.meta.key.name, record.namespace());
    }
    if let Some(live) = &drifted.live {
        leave_ignored(&mut target, live, &drifted.ignored);
    }
    let method = if record.is_server_side() { Method::ServerSide } else { Method::Direct };
    let manager = if record.creator == "helm-controller" { "helm-controller" } else { "helm" };
    let mut apply = Apply::new(drifted.address.clone(), drifted.live.as_ref(), target, method, manager);
    if let Some(live) = &drifted.live
        && let Some(owner) = managed_fields::owner_of(live, &FieldPath::of_keys(["spec", "replicas"]))
        && owner.is_autoscaler()
        && apply.target.int("spec.replicas").is_some()
    {
        apply.leave_replicas(live);
    }
    apply
}

/// Gives the ignored fields of `target` their live values. The pointers count list items as the manifest has them.
fn leave_ignored(target: &mut Value, live: &Value, ignored: &[String]) {
    // Last first, so that removing one list item does not shift the next.
    for pointer in ignored.iter().rev() {
        let Some(path) = FieldPath::of_pointer(target, pointer) else { continue };
        match (path.find(live), target.pointer_mut(pointer)) {
            (Some(actual), Some(wanted)) => *wanted = actual.clone(),
            _ => remove_pointer(target, pointer),
        }
    }
}

/// Restarts workloads the way `kubectl rollout restart` does.
pub async fn plan_restart(
    context: &Context,
    id: &ReleaseId,
    workloads: &[ObjectId],
    plan: &mut Plan,
) -> anyhow::Result<()> {
    plan.title = format!("Restart the pods of {id}");
    let fleet = context.fleet(plan).await?;
    let (release, newest) = context.stored_release(&fleet, id, plan).await?;
    let (record, summary) = context.body(&newest, plan).await?;
    let ours = owners(&release, &summary);
    for id in workloads {
        let object = record.manifest().find(id).ok_or_else(|| anyhow!("{id} is no longer part of the release"))?;
        let (address, live) = read_live(context.client(), object).await?.ok_or_else(|| anyhow!("{id} is gone"))?;
        if let Ownership::Other(owner) = Ownership::of(&live, &ours) {
            plan.warn(format!("{id} now belongs to {owner}"));
        }
        if live.flag("spec.paused") {
            bail!("{id} is paused, so it would not restart");
        }
        if live.text("spec.strategy.type") == "Recreate"
            || workload::replicas(&live).is_some_and(|(_, wanted)| wanted == 1) && id.kind == "StatefulSet"
        {
            plan.warn(format!("{id} stops its pods before it starts new ones, so it will be down for a moment"));
        }
        let template = json!({"metadata": {"annotations": {workload::RESTARTED_AT: stamp(plan.made_at)}}});
        let patch = Patch::merge(&address, live.uid(), json!({"spec": {"template": template}}));
        plan.step(Verb::Restart, &address, "replace its pods, by its own update strategy", Op::Patch(patch));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_ignored_field_comes_from_the_container_of_the_same_name() {
        let mut target = json!({"containers": [{"name": "app", "image": "app:1", "tty": true}]});
        let live = json!({"containers": [{"name": "proxy", "image": "proxy:9"}, {"name": "app", "image": "app:2"}]});
        leave_ignored(&mut target, &live, &["/containers/0/image".into(), "/containers/0/tty".into()]);
        assert_eq!(target, json!({"containers": [{"name": "app", "image": "app:2"}]}));
    }
}
