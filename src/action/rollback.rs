//! Rolls a release back as Helm would, after checking everything that Helm finds out halfway.

use std::sync::Arc;

use anyhow::{anyhow, bail};
use serde_json::{Value, json};

use super::op::Op;
use super::{Context, Plan, Request, Rollback, Verb, hold, hooks, objects};
use crate::cluster::Address;
use crate::diff::Diff;
use crate::fleet::{RecordError, Release};
use crate::flux::Generation;
use crate::helm::{Record, RecordMeta, Status, Summary};
use crate::json::Json;
use crate::text::count;

pub async fn plan(context: &Context, request: &Rollback, plan: &mut Plan) -> anyhow::Result<()> {
    let fleet = context.fleet(plan).await?;
    let (release, newest) = context.stored_release(&fleet, &request.release, plan).await?;
    if newest.key.driver.is_helm2() {
        bail!("{} is a Helm 2 release, which only Tiller can roll back", request.release);
    }
    let originals = context.live_revisions(&release, plan).await?;
    let (current, current_summary) =
        originals.last().ok_or_else(|| anyhow!("no revision of {} can be read", request.release))?;
    let target_meta = choose_target(context, &release, request, current_summary).await?;
    let (target, target_summary) = context.body(&target_meta, plan).await?;
    for record in originals.iter().map(|(record, _)| record).chain([&target]) {
        if let Some(document) = record.manifest().unparsed.first() {
            bail!(
                "part of the manifest of revision {} cannot be read ({}: {})",
                record.revision(),
                document.source,
                document.cause
            );
        }
    }
    plan.title = format!("Roll back {} to revision {}", request.release, target.revision());
    plan.request = Request::Rollback(Rollback {
        revision: Some(target.revision()),
        remembered: Some(target_meta.clone()),
        ..request.clone()
    });
    plan.diff = Some(Arc::new(Diff::of_manifests(Some(current), &target, &plan.mask)));
    if !target_summary.has_worked() {
        plan.warn(format!(
            "revision {} is not known to have worked: {}",
            target.revision(),
            target_summary.description
        ));
    }
    if let Some(unread) = fleet.unread_helm_releases(None).filter(|_| release.claimants.is_empty()) {
        plan.warn(format!("{unread}, so one that undoes this rollback may exist"));
    }

    // Fields written under another name than the next upgrade's would outlive it.
    let is_flux = release.claimants.iter().any(|hr| hr.generation != Generation::Legacy);
    let manager = if is_flux || current.creator == "helm-controller" { "helm-controller" } else { "helm" };
    hold::plan(context, &release, current_summary, target.revision(), manager, plan).await?;
    let address = open_record(&release, current, &target, manager, plan);
    plan_hooks(context, request, &target, "pre-rollback", manager, plan).await?;
    let originals: Vec<&Record> = originals.iter().map(|(record, _)| record.as_ref()).collect();
    let is_complete = current.revision() == newest.revision;
    let awaited = objects::update(context, &originals, is_complete, &target, manager, plan).await?;
    objects::remove(context, &fleet, &originals, target_summary, &target, request.delete_data, plan).await?;
    if request.wait {
        plan.step(Verb::Wait, &address, "until the rollout is complete", Op::AwaitRollout(awaited));
    }
    plan_hooks(context, request, &target, "post-rollback", manager, plan).await?;
    // Helm supersedes first. This way round, a failure in between still leaves a deployed revision.
    plan.step(
        Verb::Record,
        &address,
        format!("mark revision {} deployed", newest.revision + 1),
        Op::CloseRecord(address.clone()),
    );
    for record in release.records.iter().filter(|record| record.status == Status::Deployed) {
        if !matches!(context.records.summary(record).await, Err(RecordError::Unreadable(_))) {
            let op = Op::SetStatus {
                record: record.clone(),
                status: Status::Superseded,
                description: None,
                manager: manager.into(),
            };
            plan.step(Verb::Record, &record.address(), format!("mark revision {} superseded", record.revision), op);
            plan.back_up(context.stored(record).await?);
        }
    }
    if hooks::of(current, "pre-upgrade").chain(hooks::of(current, "post-upgrade")).next().is_some() {
        plan.warn("this chart has upgrade hooks: a rollback does not undo a migration that they ran");
    }
    Ok(())
}

async fn choose_target(
    context: &Context,
    release: &Release,
    request: &Rollback,
    current: &Summary,
) -> anyhow::Result<RecordMeta> {
    if let Some(revision) = request.revision {
        let found = release.record(revision).or(request.remembered.as_ref().filter(|meta| meta.revision == revision));
        let kept = crate::text::some_of(release.records.iter().rev().map(|record| record.revision), 10);
        return found.cloned().ok_or_else(|| anyhow!("{} has no revision {revision} (it has {kept})", request.release));
    }
    let (mut identical, earlier) = (None, release.records.len().saturating_sub(1));
    for meta in release.records.iter().take(earlier).rev() {
        match context.records.summary(meta).await {
            Ok(summary) if !summary.has_worked() => {}
            // Someone has just rolled back from it.
            Ok(_) if current.rollback_of().is_some_and(|kept| meta.revision > kept) => {}
            // Going back to a copy of what is running would change nothing.
            Ok(summary)
                if current.has_worked()
                    && current.revision() != meta.revision
                    && (summary.inputs(), summary.manifest_hash) == (current.inputs(), current.manifest_hash) =>
            {
                identical = identical.or(Some(meta));
            }
            Ok(_) => return Ok(meta.clone()),
            Err(RecordError::Unreadable(_)) => {}
            Err(error) => return Err(error.into()),
        }
    }
    identical.cloned().ok_or_else(|| {
        anyhow!("no earlier revision of {} is known to have worked; name one to go back to it anyway", request.release)
    })
}

fn open_record(release: &Release, current: &Record, target: &Record, manager: &str, plan: &mut Plan) -> Address {
    let (key, revision) = (&target.meta.key, release.newest().map_or(0, |newest| newest.revision).saturating_add(1));
    let mut body = target.body.clone();
    body.put(&["version"], revision);
    body.put(&["namespace"], current.namespace());
    body.put(
        &["info"],
        json!({"status": Status::PendingRollback, "description": format!("Rollback to {}", target.revision())}),
    );
    for (field, from) in [("first_deployed", current), ("notes", target)] {
        from.body.at("info").get(field).inspect(|value| body.put(&["info", field], Value::clone(value)));
    }
    // Helm 3 writes an unset time as an empty string, and Helm 4 leaves it out.
    if target.body.at("info.deleted").is_string() {
        body.put(&["info", "deleted"], "");
    }
    let labels = target.meta.custom_labels.iter().cloned().collect();
    let address = key.driver.resource().at(&key.namespace, &format!("sh.helm.release.v1.{}.v{revision}", key.name));
    let op = Op::OpenRecord { key: key.clone(), address: address.clone(), labels, body, manager: manager.into() };
    plan.step(Verb::Record, &address, format!("add revision {revision}, a copy of {}", target.revision()), op);
    address
}

async fn plan_hooks(
    context: &Context,
    request: &Rollback,
    target: &Record,
    event: &str,
    manager: &str,
    plan: &mut Plan,
) -> anyhow::Result<()> {
    match hooks::of(target, event).count() {
        skipped @ 1.. if request.no_hooks => plan.warn(format!("{} skipped", count(skipped, &format!("{event} hook")))),
        _ => hooks::plan(context, target, event, manager, plan).await?,
    }
    Ok(())
}
