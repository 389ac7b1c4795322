//! Removes a left-over release: its own objects, but never another release's or anyone's data, and then its records.

mod evidence;

use std::sync::Arc;

use anyhow::bail;

use self::evidence::{accept_doubt, check_left_over, trace_origin};
use crate::action::builder::PlanBuilder;
use crate::action::context::Context;
use crate::action::gate::Gate;
use crate::action::hooks::{self, HookWriter};
use crate::action::neighbours::{Neighbours, owners};
use crate::action::op::Invariant;
use crate::action::plan::EarlierRun;
use crate::action::removal::{Removal, forget};
use crate::action::request::{Cleanup, Switch};
use crate::flux::Owner;
use crate::helm::{HookEvent, Object, Record, Status, uninstall_rank};
use crate::store::{RecordError, ReleaseId};
use crate::text::{count, some_of};

const DELETE_EVENTS: [HookEvent; 2] = [HookEvent::PreDelete, HookEvent::PostDelete];

pub async fn plan(context: &Context, request: &Cleanup, plan: &mut PlanBuilder) -> anyhow::Result<()> {
    let verb = if request.records_only { "Forget" } else { "Clean up" };
    plan.title = format!("{verb} {}", some_of(&request.releases, 3));
    if request.unmanaged && request.releases.len() != 1 {
        bail!("the unmanaged option takes one release at a time, not {}", request.releases.len());
    }
    plan.name_to_type = Some(match request.releases.as_slice() {
        [only] => only.name.clone(),
        several => format!("{}-releases", several.len()),
    });
    let store = context.store(plan).await?;
    let mut releases = Vec::new();
    let mut installed = Vec::new();
    let mut earlier = Vec::new();
    let mut ours = Vec::new();
    for key in &request.releases {
        let (release, newest) = context.stored_release(&store, &ReleaseId::Helm(key.clone()), plan)?;
        if let Some(hr) = release.claimants.first() {
            bail!(
                "HelmRelease {} manages {key}, so Flux would install it again; remove the HelmRelease in Git instead",
                hr.key
            );
        }
        match context.reader.body(&newest).await {
            Ok(_) => {
                let (record, summary) = context.body(&newest, plan).await?;
                let is_second_try = plan.is_shown(context.journal().has_unfinished_cleanup(&newest.uid));
                plan.part(&release.id).earlier_run = is_second_try.then_some(EarlierRun::Interrupted);
                let origin = trace_origin(context, &store, &summary).await?;
                check_left_over(context, &store, &release, &summary, origin.as_ref(), request, plan).await?;
                ours.extend(owners(&release, &summary));
                ours.extend(origin.map(|origin| Owner::Legacy(origin.key)));
                if !request.records_only && summary.status != Status::Uninstalled {
                    // After a failed upgrade, objects that only the revision before it lists are still there.
                    let revisions = context.live_revisions(&release, plan).await?;
                    for (older, summary) in revisions.into_iter().rev().skip(1) {
                        if summary.status != Status::Uninstalled {
                            earlier.push(older);
                        }
                    }
                    installed.push(record);
                }
            }
            Err(RecordError::Unreadable(_)) if request.records_only && request.unmanaged => {
                plan.warn(format!("the newest revision of {key} cannot be read, so nothing is known about it"))
            }
            Err(RecordError::Unreadable(error)) => {
                let lead = format!("the newest record of {key} cannot be read ({error})");
                return Err(if request.records_only {
                    Switch::Unmanaged.lifts(format!("{lead}; if you are sure that nothing uses it, go on with"))
                } else {
                    Switch::RecordsOnly.lifts(format!("{lead}, so hrtop can only delete its records, with"))
                });
            }
            Err(error) => bail!("cannot read {key}: {error}"),
        }
        plan.part(&release.id).invariants.extend([Invariant::Newest(newest), Invariant::Unclaimed(key.clone())]);
        releases.push(release);
    }
    let objects = objects_of(installed.iter().chain(&earlier))?;
    let hook_objects = installed.iter().flat_map(|record| hooks::objects_of(record, DELETE_EVENTS));
    let touched: Vec<&Object> = objects.iter().copied().chain(hook_objects).collect();
    let neighbours = Neighbours::read(context, &store, &request.releases, &touched).await?;
    let gate = Gate {
        forgotten: &request.releases,
        delete_data: request.delete_data,
        ..Gate::new(context, &store, &neighbours, &ours)
    };
    plan_objects(&gate, &installed, &objects, request, plan).await?;
    // The newest goes last, so that a run that stops halfway can be run again.
    let records = releases.iter().flat_map(|release| release.records.iter());
    forget(&gate, records.map(|record| (record, format!("delete revision {}", record.revision))).collect(), plan)
        .await?;
    if request.records_only {
        plan.warn("only the Helm history is deleted: the release's objects stay in the cluster");
    }
    Ok(())
}

/// Each object once, in the order in which Helm uninstalls them.
fn objects_of<'a>(records: impl Iterator<Item = &'a Arc<Record>>) -> anyhow::Result<Vec<&'a Object>> {
    let mut objects: Vec<&Object> = Vec::new();
    for record in records {
        if let Some(document) = record.manifest().unparsed.first() {
            return Err(Switch::RecordsOnly.lifts(format!(
                "part of the manifest of {} cannot be read ({}: {}); hrtop can only delete its records, with",
                record.meta.key, document.source, document.cause
            )));
        }
        for object in &record.manifest().objects {
            if !objects.iter().any(|listed| listed.id == object.id) {
                objects.push(object);
            }
        }
    }
    objects.sort_by_cached_key(|object| uninstall_rank(&object.id.kind));
    Ok(objects)
}

/// `records` has the newest revision of each release that is installed.
async fn plan_objects(
    gate: &Gate<'_>,
    records: &[Arc<Record>],
    objects: &[&Object],
    request: &Cleanup,
    plan: &mut PlanBuilder,
) -> anyhow::Result<()> {
    for spot in &gate.neighbours.unread {
        let doubt = format!("another release may share its objects: cannot read {} ({})", spot.what, spot.why);
        accept_doubt(request, doubt, plan)?;
        plan.note_blind_spot(spot.clone());
    }
    for (sharer, status) in gate.neighbours.undeployed_sharers(gate.store, objects) {
        plan.warn(format!("release {sharer}, which shares these objects, is {status} and not deployed"));
    }
    let removal = Removal::of(gate, objects).await?;

    // A delete hook expects the whole release to go, and may wipe what is being kept.
    let why_skipped = if request.no_hooks {
        Some(String::new())
    } else if removal.spares_anything() {
        Some(", because some objects are kept".into())
    } else if request.delete_data {
        None
    } else {
        let claim = gate.claim_of_release(removal.assessed().map(|(found, _)| found)).await;
        claim.map(|claim| format!(", because {claim} is kept"))
    };
    let hook_count: usize =
        records.iter().flat_map(|record| DELETE_EVENTS.map(|event| hooks::of(record, event).count())).sum();
    if let Some(why) = why_skipped.as_ref().filter(|_| hook_count > 0) {
        plan.warn(format!("{} skipped{why}", count(hook_count, "delete hook")));
    }
    let hooked = if why_skipped.is_none() { records } else { &[] };
    plan_hooks(gate, hooked, HookEvent::PreDelete, plan).await?;
    removal.add_to(plan);
    plan_hooks(gate, hooked, HookEvent::PostDelete, plan).await?;
    if request.delete_data {
        plan.warn("data is deleted too, and hrtop's backup does not include the contents of volumes");
    }
    Ok(())
}

async fn plan_hooks(
    gate: &Gate<'_>,
    records: &[Arc<Record>],
    event: HookEvent,
    plan: &mut PlanBuilder,
) -> anyhow::Result<()> {
    for record in records {
        let writer = HookWriter { manager: "helm", is_server_side: record.is_server_side() };
        hooks::plan(gate, record, event, writer, plan).await?;
    }
    Ok(())
}
