//! Removes a left-over release: its own objects, but never another release's or anyone's data, and then its records.

use std::sync::Arc;

use anyhow::{anyhow, bail};
use jiff::Timestamp;

use super::keep::Keeper;
use super::op::Op;
use super::{Cleanup, Context, Plan, Verb, hooks};
use crate::fleet::{Feed, Fleet, Origin, Provenance, Reach, RecordError, Release, ReleaseId};
use crate::flux::Family;
use crate::helm::{DEFAULT_TIMEOUT, Object, Record, Status, Summary, uninstall_rank};
use crate::text::{count, some_of};

pub async fn plan(context: &Context, request: &Cleanup, plan: &mut Plan) -> anyhow::Result<()> {
    plan.title =
        format!("{} {}", if request.records_only { "Forget" } else { "Clean up" }, some_of(&request.releases, 3));
    plan.name_to_type = Some(match request.releases.as_slice() {
        [only] => only.name.clone(),
        several if request.unmanaged => bail!("--unmanaged takes one release at a time, not {}", several.len()),
        several => format!("{}-releases", several.len()),
    });
    let fleet = context.fleet(plan).await?;
    let (mut releases, mut installed, mut earlier) = (Vec::new(), Vec::new(), Vec::new());
    for key in &request.releases {
        let (release, newest) = context.stored_release(&fleet, &ReleaseId::Helm(key.clone()), plan).await?;
        if let Some(hr) = release.claimants.first() {
            bail!(
                "HelmRelease {} claims {key}, so Flux would install it again; remove the HelmRelease in Git instead",
                hr.key
            );
        }
        match context.records.body(&newest).await {
            Ok((record, summary)) => {
                plan.mask.absorb(&summary.mask);
                plan.is_second_try |= context.journal().has_unfinished_cleanup(&newest.uid);
                check_left_over(context, &fleet, &release, &summary, request, plan).await?;
                if !request.records_only && summary.status != Status::Uninstalled {
                    // After a failed upgrade, objects that only the revision before it lists are still there.
                    let revisions = context.live_revisions(&release, plan).await?.into_iter().rev().skip(1);
                    earlier.extend(
                        revisions
                            .filter(|(_, summary)| summary.status != Status::Uninstalled)
                            .map(|(record, _)| record),
                    );
                    installed.push(record);
                }
            }
            Err(RecordError::Unreadable(_)) if request.records_only && request.unmanaged => {
                plan.warn(format!("the newest record of {key} cannot be read, so nothing is known about it"))
            }
            Err(RecordError::Unreadable(error)) => bail!(
                "the newest record of {key} cannot be read ({error}); it can only be forgotten, with --records-only --unmanaged"
            ),
            Err(error) => bail!("cannot read {key}: {error}"),
        }
        releases.push(release);
    }
    plan_objects(context, &fleet, &installed, &earlier, request, plan).await?;
    for release in releases {
        // The newest goes last, so that a run that stops halfway can be run again.
        for record in release.records.iter() {
            plan.back_up(context.stored(record).await?);
            let op = Op::Delete { address: record.address(), uid: record.uid.clone(), stamp: None };
            plan.step(Verb::Forget, &record.address(), format!("revision {}", record.revision), op);
        }
    }
    if request.records_only {
        plan.warn("only the records go: the release's objects stay in the cluster");
    }
    Ok(())
}

/// Refuses a release that someone may still want, unless the user has said that they know better.
async fn check_left_over(
    context: &Context,
    fleet: &Fleet,
    release: &Release,
    newest: &Summary,
    request: &Cleanup,
    plan: &mut Plan,
) -> anyhow::Result<()> {
    let key = &newest.meta.key;
    if newest.status.is_in_flight()
        && newest.deadline(DEFAULT_TIMEOUT).is_some_and(|deadline| deadline > Timestamp::now())
    {
        bail!("{key} is {}, and Helm may still be at work on it", newest.status);
    }
    if key.driver.is_helm2() && !request.records_only {
        bail!("{key} is a Helm 2 release, whose objects carry no owner; hrtop can only forget it, with --records-only");
    }
    let has_legacy = *fleet.reach(Feed::HelmReleases(Family::Legacy)) != Reach::NotServed;
    let origin = match Origin::trace(context.client(), newest, has_legacy).await {
        Err(error) if error.is_forbidden() => None,
        origin => origin?,
    };
    let doubt = match fleet.provenance(release, newest, origin.as_ref()) {
        Provenance::Renamed(hr) => {
            let survivor = fleet.release(&ReleaseId::Managed(hr.clone()));
            if survivor.and_then(|survivor| survivor.newest().map(|record| record.status)) != Some(Status::Deployed) {
                plan.warn(format!("the release that HelmRelease {hr} now means is not deployed, so {key} may be the only copy that works"));
            }
            return Ok(());
        }
        Provenance::Orphaned(_) | Provenance::Migrated(_) | Provenance::Claimed(_) => return Ok(()),
        // The marks that showed it to be left over may have gone with the objects that an earlier run deleted.
        Provenance::Plain if context.journal().has_unfinished_cleanup(&newest.meta.uid) => return Ok(()),
        Provenance::Plain => "is a plain Helm release, which nothing shows to be left over".to_owned(),
        Provenance::Elsewhere(why) => format!("is probably managed from another cluster: {why}"),
        Provenance::Unknown(why) => format!("may be claimed by a HelmRelease that cannot be seen: {why}"),
    };
    accept_doubt(request, format!("{key} {doubt}"), plan)
}

fn accept_doubt(request: &Cleanup, doubt: String, plan: &mut Plan) -> anyhow::Result<()> {
    request.unmanaged.then(|| plan.warn(&doubt)).ok_or_else(|| anyhow!("{doubt}; if you are sure, use --unmanaged"))
}

async fn plan_objects(
    context: &Context,
    fleet: &Fleet,
    records: &[Arc<Record>],
    earlier: &[Arc<Record>],
    request: &Cleanup,
    plan: &mut Plan,
) -> anyhow::Result<()> {
    let mut objects: Vec<&Object> = Vec::new();
    for record in records.iter().chain(earlier) {
        if let Some(document) = record.manifest().unparsed.first() {
            bail!(
                "part of the manifest of {} cannot be read ({}: {}); it can only be forgotten, with --records-only",
                record.meta.key,
                document.source,
                document.cause
            );
        }
        for object in &record.manifest().objects {
            if !objects.iter().any(|listed| listed.id == object.id) {
                objects.push(object);
            }
        }
    }
    objects.sort_by_cached_key(|object| uninstall_rank(&object.id.kind));
    let keeper = Keeper::ask(context, fleet, &request.releases, &objects, request.delete_data).await?;
    for spot in &keeper.unread {
        accept_doubt(
            request,
            format!("another release may share its objects: cannot read {} ({})", spot.what, spot.why),
            plan,
        )?;
    }
    plan.blind_spots.extend(keeper.unread.iter().cloned());
    for (sharer, status) in keeper.shaky_sharers(fleet, &objects) {
        plan.warn(format!("release {sharer}, which shares these objects, is {status} and not deployed"));
    }
    let verdicts = keeper.judge_all(context, &objects, &records.iter().map(Arc::as_ref).collect::<Vec<_>>()).await?;

    // A delete hook expects the whole release to go, and may wipe what is being kept.
    let keeps_any = verdicts.iter().any(|verdict| verdict.kept().is_some());
    let hook_count = records
        .iter()
        .flat_map(|record| hooks::of(record, "pre-delete").chain(hooks::of(record, "post-delete")))
        .count();
    if hook_count > 0 && (keeps_any || request.no_hooks) {
        plan.warn(format!(
            "{} skipped{}",
            count(hook_count, "delete hook"),
            if request.no_hooks { "" } else { ", because some objects are kept" }
        ));
    }
    let hooked = if keeps_any || request.no_hooks { &[] } else { records };
    for record in hooked {
        hooks::plan(context, record, "pre-delete", "helm", plan).await?;
    }
    verdicts.into_iter().zip(&objects).for_each(|(verdict, object)| verdict.add_to(object, plan));
    for record in hooked {
        hooks::plan(context, record, "post-delete", "helm", plan).await?;
    }
    if request.delete_data {
        plan.warn("data is deleted too, and no backup holds what is inside a volume");
    }
    Ok(())
}
