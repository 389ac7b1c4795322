//! What a rollback does to a release's objects, each change tried on the server first.

use std::sync::Arc;

use anyhow::Context as _;
use futures::{StreamExt, TryStreamExt};
use serde_json::Value;

use super::apply::{Apply, Method, describe};
use super::keep::Keeper;
use super::op::Op;
use super::{CONCURRENCY, Context, Plan, Verb};
use crate::cluster::{Address, Resource};
use crate::fleet::Fleet;
use crate::helm::{Object, RELEASE_NAME, Record, Summary, managed_fields, merge};
use crate::json::{FieldPath, Json};

/// Returns where the target's objects are. `is_complete` is false if the newest revision is missing from `originals`.
pub async fn update(
    context: &Context,
    originals: &[&Record],
    is_complete: bool,
    target: &Record,
    manager: &str,
    plan: &mut Plan,
) -> anyhow::Result<Vec<Address>> {
    let autoscalers = match context.client().list(&Resource::AUTOSCALER.all().within(target.namespace())).await {
        Err(error) if !error.is_passing() => None,
        autoscalers => Some(autoscalers?),
    };
    let objects = target
        .manifest()
        .objects
        .iter()
        .filter(|object| target.manifest().find(&object.id).is_some_and(|last| std::ptr::eq(*object, last)));
    let method = match target.is_server_side() {
        true => Method::ServerSide,
        false if is_complete => Method::ClientSide,
        // A two-way patch from an older revision would miss what the unreadable one changed.
        false => Method::Direct,
    };
    let checks: Vec<_> = objects
        .map(|object| check_object(context, object, originals, target, autoscalers.as_deref(), method, manager))
        .collect();
    let mut addresses = Vec::new();
    for Checked { apply, live, result, autoscaler } in
        futures::stream::iter(checks).buffered(CONCURRENCY).try_collect::<Vec<_>>().await?
    {
        let address = apply.address.clone();
        plan.learn_live(live.as_ref(), target);
        if let Some(autoscaler) = autoscaler {
            plan.warn(format!("autoscaler {autoscaler} owns the replicas of {address}, so they stay as they are"));
        }
        if let Some(owner) =
            live.as_ref().and_then(|live| live.annotation(RELEASE_NAME)).filter(|owner| *owner != target.meta.key.name)
        {
            plan.warn(format!("{address} now belongs to release {owner}, and this takes it back"));
        }
        if live.as_ref().is_some_and(|live| live.time("metadata.deletionTimestamp").is_some()) {
            plan.warn(format!("{address} is being deleted; roll back again once it is gone, to bring it back"));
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
    autoscalers: Option<&[Value]>,
    method: Method,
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
    // Where autoscalers may not be listed, the field's manager still gives one away.
    let last_scaler = || {
        let owner = managed_fields::owner_of(live.as_ref()?, &FieldPath::of_keys(["spec", "replicas"]));
        owner.filter(|owner| owner.is_autoscaler() && autoscalers.is_none()).map(|owner| owner.manager)
    };
    let sets_replicas = originals.iter().chain([&target]).any(|body| body.int("spec.replicas").is_some());
    let autoscaler = autoscalers.into_iter().flatten().find(scales).map(|autoscaler| autoscaler.name().to_owned());
    // An autoscaler leaves a workload at zero alone, so keeping that count would keep it down.
    let is_running = live.as_ref().and_then(|live| live.int("spec.replicas")).is_some_and(|replicas| replicas > 0);
    let autoscaler = autoscaler.or_else(last_scaler).filter(|_| sets_replicas && is_running);

    let apply = Apply {
        uid: live.as_ref().map(|live| live.uid().into()).unwrap_or_default(),
        manager: live.as_ref().and_then(managed_fields::helm_manager).unwrap_or(manager).into(),
        method,
        keeps_replicas: autoscaler.is_some(),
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
    Ok(Checked { apply, live, result, autoscaler })
}

/// Plans for the objects that the target lacks.
pub async fn remove(
    context: &Context,
    fleet: &Fleet,
    originals: &[&Record],
    summary: Arc<Summary>,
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
    let mut keeper = Keeper::ask(context, fleet, std::slice::from_ref(&target.meta.key), &extra, delete_data).await?;
    keeper.protect(summary);
    for spot in &keeper.unread {
        plan.warn(format!("cannot read {}, so an object is deleted on the strength of its own annotations", spot.what));
    }
    plan.blind_spots.extend(keeper.unread.iter().cloned());
    let verdicts = keeper.judge_all(context, &extra, originals).await?;
    verdicts.into_iter().zip(extra).for_each(|(verdict, object)| verdict.add_to(object, plan));
    Ok(())
}
