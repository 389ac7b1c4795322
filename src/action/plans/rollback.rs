//! Rolls a release back as Helm would, after checking everything that Helm finds out halfway.

mod objects;
mod record;
mod stop_flux;
mod target;

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{anyhow, bail, ensure};

use self::objects::{ObjectUpdates, TriedObject};
use self::record::{open_record, read_deployed, safe_manifest, supersede};
use crate::action::aftermath::Aftermath;
use crate::action::apply::Method;
use crate::action::builder::PlanBuilder;
use crate::action::context::Context;
use crate::action::gate::{Decision, Gate};
use crate::action::hooks::{self, HookWriter};
use crate::action::neighbours::{Neighbours, owners};
use crate::action::op::{Op, Wait};
use crate::action::plan::Verb;
use crate::action::removal::{Removal, read_all};
use crate::action::request::{HoldChoice, Request, Rollback, WayBack};
use crate::action::warnings::Warning;
use crate::action::{rights, together};
use crate::cluster::{Address, Resource, limits};
use crate::diff::{Diff, manifest_diff};
use crate::flux::{Family, HelmRelease, HrKey};
use crate::helm::{HookEvent, Object, Record, RecordMeta, Summary};
use crate::json::Json;
use crate::store::{RecordError, Release, Store};
use crate::text::{count, some_of};

pub async fn plan(context: &Context, request: &Rollback, plan: &mut PlanBuilder) -> anyhow::Result<()> {
    let store = context.store(plan).await?;
    let mut ways = request.releases.clone();
    match ways.as_mut_slice() {
        [only] if request.is_single() => plan_release(context, &store, request, only, &[], plan).await?,
        ways => plan_together(context, &store, request, ways, plan).await?,
    }
    let holds = plan.steps.iter().any(|step| step.verb == Verb::Hold);
    let hold = if request.hold == HoldChoice::IfNeeded && !holds { HoldChoice::Never } else { request.hold };
    plan.request = Request::Rollback(Rollback { releases: ways, hold, ..request.clone() });
    Ok(())
}

async fn plan_together(
    context: &Context,
    store: &Store,
    request: &Rollback,
    ways: &mut [WayBack],
    plan: &mut PlanBuilder,
) -> anyhow::Result<()> {
    let from = request.commit.as_ref().map(|commit| format!(" from {commit}")).unwrap_or_default();
    plan.title = format!("Roll back {}{from}", count(ways.len(), "release"));
    plan.diff = Some(Diff { before: "deployed".into(), after: "rolled back".into(), ..Diff::default() });
    // An object may have moved from one release to another, and must not be deleted on its way back.
    let settling = Vec::from_iter(ways.iter_mut().map(|way| target::settle(context, store, way)));
    let settled = limits::RECORDS.run(settling).await;
    let targets = Vec::from_iter(settled.iter().flatten().flatten().cloned());
    let (own_request, made_at) = (&plan.request, plan.made_at);
    let mut planning = Vec::new();
    for (way, settled) in ways.iter_mut().zip(settled) {
        let targets = &targets;
        planning.push(async move {
            let mut part = PlanBuilder::new(own_request.clone(), made_at);
            let planned = match settled {
                Ok(_) => plan_release(context, store, request, way, targets, &mut part).await,
                Err(error) => Err(error),
            };
            (way.release.clone(), planned.map(|()| part))
        });
    }
    together::join(store, limits::COMPARISONS.run(planning).await, plan)?;
    for way in ways.iter().filter(|way| request.unharmed.contains(&way.release)) {
        plan.warn(Warning::about(&way.release, |it| {
            format!("{it} is rolled back because the commit changed it, although no finding puts trouble down to that")
        }));
    }
    for (release, why) in &request.left {
        plan.warn(Warning::about(release, |it| format!("the commit also changed {it}, which is left as it is: {why}")));
    }
    Ok(())
}

/// Settles `way` on a revision. `others` are the revisions that the plan's releases go back to.
async fn plan_release(
    context: &Context,
    store: &Store,
    request: &Rollback,
    way: &mut WayBack,
    others: &[Arc<Summary>],
    plan: &mut PlanBuilder,
) -> anyhow::Result<()> {
    let (release, newest) = context.stored_release(store, &way.release, plan)?;
    if newest.key.driver.is_helm2() {
        bail!("{} is a Helm 2 release, which only Tiller can roll back", way.release);
    }
    let (revisions, stored, ()) = tokio::join!(
        context.live_revisions(&release, plan),
        context.stored(&newest),
        target::fetch_likely(context, &release, way)
    );
    let revisions = revisions?;
    let (current, current_summary) =
        revisions.last().ok_or_else(|| anyhow!("no revision of {} can be read", way.release))?;
    let originals: Vec<&Record> = revisions.iter().map(|(record, _)| record.as_ref()).collect();
    let target_meta = target::choose(context, &release, way, current_summary).await?;
    let (target, target_summary) = context.body(&target_meta, plan).await?;
    refuse_unparsed(originals.iter().copied().chain([target.as_ref()]))?;
    plan.title = format!("Roll back {} to revision {}", way.release, target.revision());
    plan.diff = Some(manifest_diff(Some(current), &target));
    warn_about_target(&target_summary, plan);
    if release.claimants.is_empty() {
        warn_about_unseen_flux(store, &revisions, plan);
    }

    let flux = release.claimants.iter().map(Arc::as_ref).find(|hr| hr.controller.is_run_by_helm_controller);
    // Fields written under another name than the next upgrade's would outlive it.
    let manager = if flux.is_some() || current.is_by_flux() { "helm-controller" } else { "helm" };
    let is_server_side = flux.and_then(|hr| hr.rollback.is_server_side).unwrap_or(target.is_server_side());
    let writer = HookWriter { manager, is_server_side };
    if let Some(hr) = flux {
        plan.timeout = hr.rollback.timeout;
    }
    let is_there_already = !request.is_single() && target::is_reached(current_summary, &target_summary);
    let reason = match &request.commit {
        Some(commit) if current.revision() == target.revision() => format!("kept from {commit}"),
        Some(commit) => format!("rollback from {commit}"),
        None => format!("rolled back to {}", target.revision()),
    };
    let stored = stop_flux::Newest { current: current_summary, stored: stored? };
    let hold = if request.hold == HoldChoice::IfNeeded && way.needs_no_hold { HoldChoice::Never } else { request.hold };
    stop_flux::plan(context, &release, stored, &reason, hold, manager, plan).await?;
    way.needs_no_hold |= hold == HoldChoice::IfNeeded && plan.steps.iter().all(|step| step.verb != Verb::Hold);
    way.revision = Some(target.revision());
    way.remembered = Some(target_meta.clone());
    if is_there_already {
        return plan_nothing_more(context, &release, current_summary, manager, plan).await;
    }
    if let Some(undone) = way.undoes.and_then(|number| release.record(number))
        && !current_summary.is_rollback()
        && context
            .reader
            .facts(undone)
            .await
            .is_ok_and(|it| it.inputs() != current_summary.inputs() && !it.has_content_of(current_summary))
    {
        plan.warn(Warning::about(&release.id, |it| {
            format!("{it} has been changed again since, and that is undone too")
        }));
    }
    plan.part(&release.id).outline = format!("revision {} → {}", current.revision(), target.revision());

    let extra = objects_to_remove(&originals, &target);
    let ours = owners(&release, current_summary);
    let method = if is_server_side {
        Method::ServerSide
    } else if current.revision() == newest.revision {
        Method::ClientSide
    } else {
        // A two-way patch from an older revision would miss what the unreadable one changed.
        Method::Direct
    };
    let update = ObjectUpdates {
        context,
        originals: &originals,
        target: &target,
        method,
        manager,
        ours: &ours,
        delete_data: request.delete_data,
    };
    let hook_objects = hooks::objects_of(&target, [HookEvent::PreRollback, HookEvent::PostRollback]);
    let touched: Vec<&Object> = extra.iter().copied().chain(hook_objects).collect();
    // None of these reads depends on another, so they share their round trips. The other releases' records go last,
    // because on a slow link every reply would wait behind them.
    let (dry_runs, lives, deployed, (), neighbours) = tokio::join!(
        biased;
        update.try_out_all(),
        read_all(context.client(), &extra),
        read_deployed(context, &release),
        begin_scan(context, &extra, target.home()),
        Neighbours::read(context, store, std::slice::from_ref(&newest.key), &touched),
    );
    let mut neighbours = neighbours?;
    neighbours.warn_of_unread(plan);
    // The target's objects stay, and so must their namespaces and CRDs.
    neighbours.revisions.push(target_summary.clone());
    neighbours.revisions.extend(others.iter().filter(|other| other.meta.key != newest.key).cloned());
    let mut dry_runs = dry_runs?;
    let overwrites = dry_runs.iter_mut().map(|tried| &mut tried.dry_run).collect();
    let precautions = Aftermath::new(context, store, request.delete_data).of_overwrites(&release, overwrites).await?;
    let written: Vec<_> = dry_runs.iter().filter_map(TriedObject::written).collect();
    let gate =
        Gate { written: &written, delete_data: request.delete_data, ..Gate::new(context, store, &neighbours, &ours) };
    let removal = Removal::of_read(&gate, &extra, lives?).await?;
    // An operation in flight may yet change something.
    if !current.status().is_in_flight() && is_pointless(&dry_runs, &removal) {
        let pointless = format!("a rollback to revision {} would change no object", target.revision());
        ensure!(!way.is_suggested, "{pointless}; name that revision to roll back to it anyway");
        plan.warn_first(pointless);
    }

    let new_revision = newest.revision.saturating_add(1);
    let address = open_record(new_revision, current, &target, safe_manifest(&target, &dry_runs), writer, plan);
    precautions.add_to(plan)?.warn_that_they_stay(plan);
    plan_hooks(&gate, request, flux, &target, HookEvent::PreRollback, writer, plan).await?;
    let addresses = update.add_to(dry_runs, plan);
    removal.add_to(plan);
    if request.wait {
        plan_wait(&address, addresses, flux, plan);
    }
    plan_hooks(&gate, request, flux, &target, HookEvent::PostRollback, writer, plan).await?;
    // Helm supersedes first. This way round, a failure in between still leaves a deployed revision.
    let detail = format!("mark revision {new_revision} deployed");
    plan.step(Verb::Record, &address, detail, Op::CloseRecord(address.clone()));
    supersede(deployed?, manager, plan);
    warn_of_crossed_hooks(context, &release, target.revision(), plan).await?;
    rights::warn_beyond_account(context, store, &release, plan).await
}

/// For a release that an earlier run has rolled back, or that Flux has not upgraded yet.
async fn plan_nothing_more(
    context: &Context,
    release: &Release,
    current: &Summary,
    manager: &str,
    plan: &mut PlanBuilder,
) -> anyhow::Result<()> {
    plan.diff = None;
    plan.part(&release.id).outline = match current.rollback_of() {
        Some(restored) => format!("is back at revision {restored} already"),
        None => format!("stays at revision {}", current.revision()),
    };
    plan.step(Verb::Unchanged, &current.meta.address(), "it runs this revision", Op::Nothing);
    // That run may have stopped before its last step.
    let mut deployed = read_deployed(context, release).await?;
    deployed.retain(|(meta, _)| current.is_rollback() && meta.revision < current.revision());
    supersede(deployed, manager, plan);
    Ok(())
}

fn is_pointless(dry_runs: &[TriedObject], removal: &Removal) -> bool {
    let deletes = removal.assessed().any(|(_, decision)| matches!(decision, Decision::Delete(_)));
    !deletes && !dry_runs.iter().any(|tried| tried.dry_run.changes_object())
}

/// Jobs are awaited as Flux awaits them. Helm itself does so only with `--wait-for-jobs`.
fn plan_wait(record: &Address, mut awaited: Vec<Address>, flux: Option<&HelmRelease>, plan: &mut PlanBuilder) {
    if flux.is_some_and(|hr| hr.object().flag("spec.rollback.disableWaitForJobs")) {
        awaited.retain(|address| address.resource != Resource::JOB);
    }
    let checks = flux.map(|hr| hr.health_checks.clone()).unwrap_or_default();
    plan.step(Verb::Wait, record, "until the rollout is complete", Op::Wait(Wait::Rollout(awaited, checks)));
}

/// The warnings name no revision, because a running controller adds revisions while the plan is open.
async fn warn_of_crossed_hooks(
    context: &Context,
    release: &Release,
    target: u32,
    plan: &mut PlanBuilder,
) -> anyhow::Result<()> {
    let crossed: Vec<&RecordMeta> = release.records.iter().filter(|meta| meta.revision > target).collect();
    let mut has_gaps = !crossed.iter().zip(target..).all(|(meta, before)| meta.revision - 1 == before);
    let mut names = BTreeSet::new();
    for summary in futures::future::join_all(crossed.iter().map(|meta| context.reader.facts(meta))).await {
        match summary {
            Ok(summary) if summary.rollback_of().is_some() => {}
            Ok(summary) => {
                names.extend(summary.hooks.iter().filter(|hook| hook.runs_on_upgrade).map(|hook| hook.id.to_string()))
            }
            Err(RecordError::Unreadable(_)) => has_gaps = true,
            Err(error) => return Err(error.into()),
        }
    }
    if !names.is_empty() {
        plan.warn(format!(
            "later revisions have upgrade hooks ({}): a rollback does not undo a migration that they ran",
            some_of(names, 3)
        ));
    } else if has_gaps {
        plan.warn(
            "some later revisions are gone or cannot be read, and a rollback does not undo a migration that they ran",
        );
    }
    Ok(())
}

/// Lists what a deletion in the namespace could reach. If that fails, the deletion's assessment asks again.
async fn begin_scan(context: &Context, removed: &[&Object], namespace: &str) {
    if removed.iter().any(|object| object.id.namespace == namespace) {
        context.scan.lock().await.cover(context.client(), namespace).await.ok();
    }
}

fn refuse_unparsed<'a>(records: impl Iterator<Item = &'a Record>) -> anyhow::Result<()> {
    for record in records {
        if let Some(document) = record.manifest().unparsed.first() {
            let revision = record.revision();
            bail!(
                "part of the manifest of revision {revision} cannot be read ({}: {})",
                document.source,
                document.cause
            );
        }
    }
    Ok(())
}

fn warn_about_target(target: &Summary, plan: &mut PlanBuilder) {
    let revision = target.revision();
    if !target.has_worked() {
        plan.warn(format!("revision {revision} is not known to have worked: {}", target.description));
    } else if target.has_failed_test {
        plan.warn(format!("revision {revision} failed its tests"));
    }
}

/// For a release that no HelmRelease here is seen to claim.
fn warn_about_unseen_flux(store: &Store, revisions: &[(Arc<Record>, Arc<Summary>)], plan: &mut PlanBuilder) {
    if let Some(unread) = store.unread_helm_releases(None) {
        plan.warn(format!("{unread}, so there may be a HelmRelease that will undo this rollback"));
    }
    let Some((namespace, name)) = revisions.last().and_then(|(_, summary)| summary.origin.clone()) else { return };
    let key = HrKey { namespace, name, family: Family::Flux };
    // If that HelmRelease is in this cluster, it has moved on to another release, and will not undo this.
    if store.helm_releases.get(&key).is_none_or(|hr| hr.is_remote) {
        plan.warn_first(format!(
            "HelmRelease {key} installed this release; if it is in another cluster, suspend it there first, or \
            Flux will undo this rollback"
        ));
    }
}

fn objects_to_remove<'a>(originals: &[&'a Record], target: &Record) -> Vec<&'a Object> {
    let mut extra: Vec<&Object> = Vec::new();
    for object in originals.iter().rev().flat_map(|original| &original.manifest().objects) {
        if target.manifest().find(&object.id).is_none() && !extra.iter().any(|listed| listed.id == object.id) {
            extra.push(object);
        }
    }
    extra
}

async fn plan_hooks(
    gate: &Gate<'_>,
    request: &Rollback,
    flux: Option<&HelmRelease>,
    target: &Record,
    event: HookEvent,
    writer: HookWriter<'_>,
    plan: &mut PlanBuilder,
) -> anyhow::Result<()> {
    let number = hooks::of(target, event).count();
    let skipped = format!("{} skipped", count(number, &format!("{event} hook")));
    if number == 0 {
        return Ok(());
    }
    if request.no_hooks {
        plan.warn(skipped);
    } else if flux.is_some_and(|hr| hr.rollback.disables_hooks) {
        plan.warn(format!("{skipped}, because the HelmRelease sets spec.rollback.disableHooks"));
    } else {
        hooks::plan(gate, target, event, writer, plan).await?;
    }
    Ok(())
}
