//! Rolls a release back as Helm would, after checking everything that Helm finds out halfway.

use std::sync::Arc;

use anyhow::{Context as _, anyhow, bail};
use futures::{StreamExt, TryStreamExt};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::apply::{Apply, Method, describe};
use super::keep::Keeper;
use super::op::Op;
use super::run::RUN_ANNOTATION;
use super::{CONCURRENCY, Context, Plan, Request, Rollback, Verb, hooks, suspend};
use crate::cluster::Resource;
use crate::diff::Diff;
use crate::fleet::{Fleet, RecordError, Release};
use crate::flux::Generation;
use crate::helm::{
    DEFAULT_TIMEOUT, Object, RELEASE_NAME, Record, RecordMeta, Status, Summary, managed_fields, merge, workload,
};
use crate::json::Json;
use crate::text::count;

pub async fn plan(context: &Context, request: &Rollback, plan: &mut Plan) -> anyhow::Result<()> {
    let fleet = context.fleet(plan).await?;
    let (release, newest) = context.stored_release(&fleet, &request.release, plan).await?;
    if newest.key.driver.is_helm2() {
        bail!("{} is a Helm 2 release, which only Tiller can roll back", request.release);
    }
    let originals = originals(context, &release, plan).await?;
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

    let is_held = hold(context, &release, target.revision(), plan).await;
    let manager = if current.creator == "helm-controller" { "helm-controller" } else { "helm" };
    plan.newest_run = context.stored(&newest).await?.annotation(RUN_ANNOTATION).map(str::to_owned);
    take_over(context, &release, current_summary, is_held, manager, plan)?;
    let address = open_record(&release, current, &target, manager, plan);
    let run_hooks = async |event: &str, plan: &mut Plan| match hooks::of(&target, event).count() {
        skipped @ 1.. if request.no_hooks => {
            Ok(plan.warn(format!("{} skipped", count(skipped, &format!("{event} hook")))))
        }
        _ => hooks::plan(context, &target, event, manager, plan).await,
    };
    run_hooks("pre-rollback", plan).await?;
    let originals: Vec<&Record> = originals.iter().map(|(record, _)| record.as_ref()).collect();
    let awaited = update_objects(context, &originals, &target, manager, plan).await?;
    remove_objects(context, &fleet, &originals, &target, request.delete_data, plan).await?;
    if request.wait {
        plan.step(Verb::Wait, &address, "until the rollout is complete", Op::AwaitRollout(awaited));
    }
    run_hooks("post-rollback", plan).await?;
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

/// Every revision that the cluster may hold parts of, oldest first: from the last one that deployed to the newest.
async fn originals(
    context: &Context,
    release: &Release,
    plan: &mut Plan,
) -> anyhow::Result<Vec<(Arc<Record>, Arc<Summary>)>> {
    let mut found = Vec::new();
    for meta in release.records.iter().rev() {
        if let Err(RecordError::Unreadable(error)) = context.records.body(meta).await {
            plan.warn(format!(
                "revision {} cannot be read ({error}), so objects and fields that only it added will stay",
                meta.revision
            ));
            continue;
        }
        let (record, summary) = context.body(meta, plan).await?;
        let has_worked = summary.has_worked();
        found.insert(0, (record, summary));
        if has_worked {
            break;
        }
    }
    Ok(found)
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

/// Stops each controller that would undo the rollback. True if one of them may be in the middle of an action.
async fn hold(context: &Context, release: &Release, target: u32, plan: &mut Plan) -> bool {
    for hr in &release.claimants {
        if hr.generation == Generation::Legacy {
            plan.warn(format!("the legacy operator cannot be suspended, and will undo this at its next sync of {}; revert the change in Git, or scale the operator down", hr.key));
            continue;
        }
        plan.warn(format!(
            "{} stays suspended: Git still asks for the newer state, so fix it there before resuming",
            hr.key
        ));
        if let Some(key) = release.storage().filter(|_| !hr.is_suspended()) {
            suspend::suspend(context, hr, &format!("rolled back to {target}"), plan).await;
            plan.step(
                Verb::Wait,
                &hr.address,
                "until any running action ends, then plan again",
                Op::AwaitIdle { address: hr.address.clone(), key: key.clone() },
            );
        }
    }
    plan.holds_first()
}

/// A pending record is a lock. Only one that a dead run of ours left is broken here.
fn take_over(
    context: &Context,
    release: &Release,
    current: &Summary,
    is_held: bool,
    manager: &str,
    plan: &mut Plan,
) -> anyhow::Result<()> {
    let (revision, status) = (current.revision(), current.status);
    if !status.is_in_flight() {
        return Ok(());
    }
    if plan.newest_run.as_ref().is_some_and(|run| context.journal().is_abandoned(run)) {
        let op = Op::SetStatus {
            record: current.meta.clone(),
            status: Status::Failed,
            description: Some(format!("Rollback \"{}\" failed: hrtop was stopped", current.meta.key.name)),
            manager: manager.into(),
        };
        plan.step(
            Verb::Record,
            &current.meta.address(),
            format!("mark revision {revision} failed: our own earlier run died in it"),
            op,
        );
        return Ok(());
    }
    let timeout = release.hr.as_ref().map_or(DEFAULT_TIMEOUT, |hr| hr.timeout);
    match current.deadline(timeout).is_some_and(|deadline| deadline < Timestamp::now()) {
        true => bail!("revision {revision} is {status} and has outlived its timeout; unlock it first"),
        false if is_held => Ok(()),
        false => bail!("revision {revision} is {status}: someone else is changing this release right now"),
    }
}

fn open_record(
    release: &Release,
    current: &Record,
    target: &Record,
    manager: &str,
    plan: &mut Plan,
) -> crate::cluster::Address {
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

/// Returns where the target's objects are.
async fn update_objects(
    context: &Context,
    originals: &[&Record],
    target: &Record,
    manager: &str,
    plan: &mut Plan,
) -> anyhow::Result<Vec<crate::cluster::Address>> {
    let autoscalers = match context.client().list(&Resource::AUTOSCALER.all().within(target.namespace())).await {
        Err(error) if !error.is_passing() => Vec::new(),
        autoscalers => autoscalers?,
    };
    let objects = target
        .manifest()
        .objects
        .iter()
        .filter(|object| target.manifest().find(&object.id).is_some_and(|last| std::ptr::eq(*object, last)));
    let checks: Vec<_> =
        objects.map(|object| check_object(context, object, originals, target, &autoscalers, manager)).collect();
    let mut addresses = Vec::new();
    for Checked { apply, live, result, autoscaler } in
        futures::stream::iter(checks).buffered(CONCURRENCY).try_collect::<Vec<_>>().await?
    {
        let address = apply.address.clone();
        if let Some(autoscaler) = autoscaler {
            plan.warn(format!("autoscaler {autoscaler} owns the replicas of {address}, so they stay as they are"));
        }
        if let Some(owner) =
            live.as_ref().and_then(|live| live.annotation(RELEASE_NAME)).filter(|owner| *owner != target.meta.key.name)
        {
            plan.warn(format!("{address} now belongs to release {owner}, and this takes it back"));
        }
        let (verb, detail) = match live.as_ref().map(|live| describe(live, &result, &plan.mask)) {
            None => (Verb::Create, String::new()),
            Some(None) => (Verb::Unchanged, "already matches".into()),
            Some(Some(detail)) => (Verb::Update, detail),
        };
        plan.step(verb, &address, detail, Op::Apply(Box::new(apply)));
        live.filter(|_| verb == Verb::Update).into_iter().for_each(|live| plan.back_up(live));
        addresses.push(address);
    }
    Ok(addresses)
}

struct Checked {
    apply: Apply,
    live: Option<Value>,
    result: Value,
    autoscaler: Option<String>,
}

async fn check_object(
    context: &Context,
    object: &Object,
    originals: &[&Record],
    record: &Record,
    autoscalers: &[Value],
    manager: &str,
) -> anyhow::Result<Checked> {
    let (client, id) = (context.client(), &object.id);
    let resource = client
        .resource(object.api_version(), &id.kind)
        .await
        .with_context(|| format!("revision {} has {id}", record.revision()))?;
    let address = resource.at(&id.namespace, &id.name);
    let live = client.get(&address).await.with_context(|| format!("cannot read {id}"))?;
    let sendable = |object: &Object| {
        let mut body = merge::prepared(&object.body);
        body.take_out(&["metadata", "namespace"]);
        resource.namespaced.then(|| body.put(&["metadata", "namespace"], id.namespace.as_str()));
        body
    };
    let mut target = sendable(object);
    merge::stamp(&mut target, &record.meta.key.name, record.namespace());
    let originals: Vec<Value> =
        originals.iter().filter_map(|original| original.manifest().find(id)).map(sendable).collect();

    let scales = |autoscaler: &&Value| {
        (
            autoscaler.text("spec.scaleTargetRef.kind"),
            autoscaler.text("spec.scaleTargetRef.name"),
            autoscaler.namespace(),
        ) == (&id.kind, &id.name, &id.namespace)
    };
    let sets_replicas = workload::rolls_pods(&id.kind)
        && originals.iter().chain([&target]).any(|body| body.int("spec.replicas").is_some());
    let scaled = autoscalers
        .iter()
        .find(scales)
        .filter(|_| sets_replicas)
        .zip(live.as_ref().and_then(|live| live.int("spec.replicas")));
    scaled.inspect(|(_, replicas)| target.put(&["spec", "replicas"], *replicas));

    let apply = Apply {
        uid: live.as_ref().map(|live| live.uid().into()).unwrap_or_default(),
        manager: live.as_ref().and_then(managed_fields::helm_manager).unwrap_or(manager).into(),
        method: if record.is_server_side() { Method::ServerSide } else { Method::ClientSide },
        address,
        originals,
        target,
    };
    let makes_namespace =
        record.manifest().objects.iter().any(|other| other.id.kind == "Namespace" && other.id.name == id.namespace);
    let result = match apply.dry_run(client, live.as_ref()).await {
        Err(error) if error.is_not_found() && makes_namespace => Value::Null,
        result => result.with_context(|| format!("the server would reject {id}"))?,
    };
    Ok(Checked { apply, live, result, autoscaler: scaled.map(|(autoscaler, _)| autoscaler.name().into()) })
}

async fn remove_objects(
    context: &Context,
    fleet: &Fleet,
    originals: &[&Record],
    target: &Record,
    delete_data: bool,
    plan: &mut Plan,
) -> anyhow::Result<()> {
    let mut extra: Vec<&Object> = Vec::new();
    for object in originals.iter().rev().flat_map(|original| &original.manifest().objects) {
        if target.manifest().find(&object.id).is_none() && !extra.iter().any(|listed| listed.id == object.id) {
            extra.push(object);
        }
    }
    let keeper = Keeper::ask(context, fleet, std::slice::from_ref(&target.meta.key), &extra, delete_data).await?;
    for spot in &keeper.unread {
        plan.warn(format!("cannot read {}, so an object is deleted on the strength of its own annotations", spot.what));
    }
    plan.blind_spots.extend(keeper.unread.iter().cloned());
    let verdicts = keeper.judge_all(context, &extra, originals).await?;
    verdicts.into_iter().zip(extra).for_each(|(verdict, object)| verdict.add_to(object, plan));
    Ok(())
}
