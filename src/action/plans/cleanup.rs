//! Removes a left-over release: its own objects, but never another release's or anyone's data, and then its records.

use std::sync::Arc;

use anyhow::bail;
use jiff::Timestamp;

use crate::action::cascade::DeletionScope;
use crate::action::context::Context;
use crate::action::hooks::{self, HookWriter};
use crate::action::neighbours::{Neighbours, owner_of};
use crate::action::op::Invariant;
use crate::action::plan::Plan;
use crate::action::removal::{Removal, forget};
use crate::action::request::{Cleanup, Switch};
use crate::flux::{Family, Owner};
use crate::helm::{DEFAULT_TIMEOUT, HookEvent, Object, Record, Status, Summary, uninstall_rank};
use crate::store::{Feed, Fleet, Origin, Provenance, Reach, RecordError, Release, ReleaseId};
use crate::text::{count, some_of};

pub async fn plan(context: &Context, request: &Cleanup, plan: &mut Plan) -> anyhow::Result<()> {
    let verb = if request.records_only { "Forget" } else { "Clean up" };
    plan.title = format!("{verb} {}", some_of(&request.releases, 3));
    if request.unmanaged && request.releases.len() != 1 {
        bail!("the unmanaged option takes one release at a time, not {}", request.releases.len());
    }
    plan.name_to_type = Some(match request.releases.as_slice() {
        [only] => only.name.clone(),
        several => format!("{}-releases", several.len()),
    });
    let fleet = context.fleet(plan).await?;
    let mut releases = Vec::new();
    let mut installed = Vec::new();
    let mut earlier = Vec::new();
    let mut ours = Vec::new();
    for key in &request.releases {
        let (release, newest) = context.stored_release(&fleet, &ReleaseId::Helm(key.clone()), plan).await?;
        if let Some(hr) = release.claimants.first() {
            bail!(
                "HelmRelease {} manages {key}, so Flux would install it again; remove the HelmRelease in Git instead",
                hr.key
            );
        }
        match context.records.body(&newest).await {
            Ok(loaded) => {
                let (record, summary) = plan.secrets.open(loaded);
                plan.is_second_try |= context.journal().has_unfinished_cleanup(&newest.uid);
                let origin = trace_origin(context, &fleet, &summary).await?;
                check_left_over(context, &fleet, &release, &summary, origin.as_ref(), request, plan)?;
                ours.push(owner_of(&summary));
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
        plan.invariants.extend([Invariant::Newest(newest), Invariant::Unclaimed(key.clone())]);
        releases.push(release);
    }
    let objects = objects_of(installed.iter().chain(&earlier))?;
    let neighbours = Neighbours::read(context, &fleet, &request.releases, &objects).await?;
    let scope = DeletionScope {
        context,
        fleet: &fleet,
        census: &Default::default(),
        neighbours: &neighbours,
        ours: &ours,
        forgotten: &request.releases,
        kept: &[],
        delete_data: request.delete_data,
    };
    plan_objects(&scope, &installed, &objects, request, plan).await?;
    // The newest goes last, so that a run that stops halfway can be run again.
    let records = releases.iter().flat_map(|release| release.records.iter());
    forget(&scope, records.map(|record| (record, format!("delete revision {}", record.revision))).collect(), plan)
        .await?;
    if request.records_only {
        plan.warn("only the Helm history is deleted: the release's objects stay in the cluster");
    }
    Ok(())
}

async fn trace_origin(context: &Context, fleet: &Fleet, newest: &Summary) -> anyhow::Result<Option<Origin>> {
    let has_legacy = *fleet.reach(Feed::HelmReleases(Family::Legacy)) != Reach::NotServed;
    match Origin::trace(context.client(), newest, has_legacy).await {
        Err(error) if error.is_forbidden() => Ok(None),
        origin => Ok(origin?),
    }
}

/// Refuses a release that someone may still want, unless the user has said that they know better.
fn check_left_over(
    context: &Context,
    fleet: &Fleet,
    release: &Release,
    newest: &Summary,
    origin: Option<&Origin>,
    request: &Cleanup,
    plan: &mut Plan,
) -> anyhow::Result<()> {
    let key = &newest.meta.key;
    if newest.status.is_in_flight()
        && newest.deadline(DEFAULT_TIMEOUT).is_some_and(|deadline| deadline > Timestamp::now())
    {
        bail!("{key} is {}, and a Helm operation may still be running", newest.status);
    }
    if key.driver.is_helm2() && !request.records_only {
        let lead = format!(
            "{key} is a Helm 2 release, so hrtop cannot tell which objects belong to it; to delete only its \
             Helm history, use"
        );
        return Err(Switch::RecordsOnly.lifts(lead));
    }
    let doubt = match fleet.provenance(release, newest, origin) {
        Provenance::Renamed(hr) => {
            let survivor = fleet.release(&ReleaseId::Managed(hr.clone()));
            let newest = survivor.as_ref().and_then(Release::newest);
            if let Some(newest) = newest.filter(|newest| newest.status == Status::Deployed) {
                plan.outlook.push(format!("HelmRelease {hr} keeps running its Helm release {}", newest.key).into());
            } else {
                plan.warn(format!(
                    "the release that HelmRelease {hr} now manages is not deployed, so {key} may be the only \
                    copy that works"
                ));
            }
            return Ok(());
        }
        Provenance::Orphaned(_) | Provenance::Migrated(_) | Provenance::Claimed(_) => return Ok(()),
        // The marks that showed it to be left over may have gone with the objects that an earlier run deleted.
        Provenance::Plain if context.journal().has_unfinished_cleanup(&newest.meta.uid) => return Ok(()),
        Provenance::Plain => "is a plain Helm release, and nothing shows that it is left over".to_owned(),
        Provenance::Elsewhere(why) => format!("is probably managed from another cluster: {why}"),
        Provenance::Unknown(why) => format!("may be managed by a HelmRelease that cannot be seen: {why}"),
    };
    accept_doubt(request, format!("{key} {doubt}"), plan)
}

fn accept_doubt(request: &Cleanup, doubt: String, plan: &mut Plan) -> anyhow::Result<()> {
    if !request.unmanaged {
        return Err(Switch::Unmanaged.lifts(format!("{doubt}; if you are sure, use")));
    }
    plan.warn(doubt);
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
    scope: &DeletionScope<'_>,
    records: &[Arc<Record>],
    objects: &[&Object],
    request: &Cleanup,
    plan: &mut Plan,
) -> anyhow::Result<()> {
    for spot in &scope.neighbours.unread {
        let doubt = format!("another release may share its objects: cannot read {} ({})", spot.what, spot.why);
        accept_doubt(request, doubt, plan)?;
        plan.blind_spots.push(spot.clone());
    }
    for (sharer, status) in scope.neighbours.undeployed_sharers(scope.fleet, objects) {
        plan.warn(format!("release {sharer}, which shares these objects, is {status} and not deployed"));
    }
    let removal = Removal::of(scope, objects).await?;

    // A delete hook expects the whole release to go, and may wipe what is being kept.
    let runs_hooks = !request.no_hooks && !removal.spares_anything();
    let mut hook_count = 0;
    for record in records {
        hook_count +=
            hooks::of(record, HookEvent::PreDelete).count() + hooks::of(record, HookEvent::PostDelete).count();
    }
    if hook_count > 0 && !runs_hooks {
        let why = if request.no_hooks { "" } else { ", because some objects are kept" };
        plan.warn(format!("{} skipped{why}", count(hook_count, "delete hook")));
    }
    let hooked = if runs_hooks { records } else { &[] };
    plan_hooks(scope, hooked, HookEvent::PreDelete, plan).await?;
    removal.add_to(plan);
    plan_hooks(scope, hooked, HookEvent::PostDelete, plan).await?;
    if request.delete_data {
        plan.warn("data is deleted too, and hrtop's backup does not include the contents of volumes");
    }
    Ok(())
}

async fn plan_hooks(
    scope: &DeletionScope<'_>,
    records: &[Arc<Record>],
    event: HookEvent,
    plan: &mut Plan,
) -> anyhow::Result<()> {
    for record in records {
        let writer = HookWriter { manager: "helm", is_server_side: record.is_server_side() };
        hooks::plan(scope, record, event, writer, plan).await?;
    }
    Ok(())
}
