//! Fixes live objects directly, without a new revision.

use anyhow::{Context as _, anyhow, bail};
use jiff::Timestamp;
use serde_json::json;

use super::apply::{Apply, Method, describe};
use super::op::Op;
use super::{Context, Plan, Verb};
use crate::diff::live::Compared;
use crate::fleet::{ReleaseId, locate, read_live};
use crate::flux::DriftRules;
use crate::helm::{ObjectId, RELEASE_NAME, Status, managed_fields, merge, workload};
use crate::json::Json;
use crate::text::stamp;

/// Puts back the fields and objects of the deployed manifest. Unlike a Helm 3 upgrade, it does so for custom resources too.
pub async fn plan_drift(context: &Context, id: &ReleaseId, plan: &mut Plan) -> anyhow::Result<()> {
    plan.title = format!("Restore what Helm deployed for {id}");
    let fleet = context.fleet(plan).await?;
    let (release, newest) = context.stored_release(&fleet, id, plan).await?;
    let (record, _) = context.body(&newest, plan).await?;
    if record.status() != Status::Deployed {
        bail!("revision {} is {}, so there is no one manifest to go by", newest.revision, record.status());
    }
    // The steps say all that matters, and a release that loops over its drift adds revisions all the time.
    plan.newest.clear();
    let rules = release.hr.as_ref().map(|hr| DriftRules::of(&hr.object())).unwrap_or_default();
    for object in &record.manifest().objects {
        let Some(address) = locate(context.client(), object).await? else { continue };
        let live = context.client().get(&address).await?;
        plan.learn_live(live.as_ref(), &record);
        let ignored = rules.ignored(object, live.as_ref());
        if !Compared::new(object, live.as_ref(), &ignored).is_some_and(|compared| compared.has_drifted()) {
            continue;
        }
        if let Some(owner) =
            live.as_ref().and_then(|live| live.annotation(RELEASE_NAME)).filter(|owner| *owner != newest.key.name)
        {
            plan.step(Verb::Keep, &address, format!("release {owner} owns it"), Op::Nothing);
            continue;
        }
        let mut target = merge::prepared(&object.body);
        target.put(&["apiVersion"], &*address.resource.api_version);
        if !newest.key.driver.is_helm2() {
            merge::stamp(&mut target, &newest.key.name, record.namespace());
        }
        let is_autoscaled = |live: &&serde_json::Value| {
            managed_fields::owner_of(live, &crate::json::FieldPath::of_keys(["spec", "replicas"]))
                .is_some_and(|owner| owner.is_autoscaler())
        };
        for pointer in
            ignored.iter().map(String::as_str).chain(live.as_ref().filter(is_autoscaled).map(|_| "/spec/replicas"))
        {
            if let Some((wanted, actual)) =
                target.pointer_mut(pointer).zip(live.as_ref().and_then(|live| live.pointer(pointer)))
            {
                *wanted = actual.clone();
            }
        }
        let apply = Apply {
            address: address.clone(),
            uid: live.as_ref().map(|live| live.uid().into()).unwrap_or_default(),
            originals: Vec::new(),
            keeps_replicas: false,
            target,
            method: if record.is_server_side() { Method::ServerSide } else { Method::Direct },
            manager: live
                .as_ref()
                .and_then(managed_fields::helm_manager)
                .unwrap_or(if record.creator == "helm-controller" { "helm-controller" } else { "helm" })
                .into(),
        };
        let result = apply
            .dry_run(context.client(), live.as_ref())
            .await
            .with_context(|| format!("the server would reject {address}"))?;
        match live {
            None => plan.step(Verb::Create, &address, "it is gone", Op::Apply(Box::new(apply))),
            Some(live) => {
                let Some(detail) = describe(&live, &result, &plan.mask) else { continue };
                plan.step(Verb::Update, &address, detail, Op::Apply(Box::new(apply)));
                plan.back_up(live);
            }
        }
    }
    plan.warn("whoever made the change may make it again; if it was meant, put it in Git instead");
    Ok(())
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
    let (_, newest) = context.stored_release(&fleet, id, plan).await?;
    let (record, _) = context.body(&newest, plan).await?;
    for id in workloads {
        let object = record.manifest().find(id).ok_or_else(|| anyhow!("{id} is no longer part of the release"))?;
        let (address, live) = read_live(context.client(), object).await?.ok_or_else(|| anyhow!("{id} is gone"))?;
        if live.flag("spec.paused") {
            bail!("{id} is paused, so it would not restart");
        }
        if live.text("spec.strategy.type") == "Recreate"
            || workload::replicas(&live).is_some_and(|(_, wanted)| wanted == 1) && id.kind == "StatefulSet"
        {
            plan.warn(format!("{id} stops its pods before it starts new ones, so it will be down for a moment"));
        }
        let patch = json!({"spec": {"template": {"metadata": {"annotations": {workload::RESTARTED_AT: stamp(Timestamp::now())}}}}});
        plan.step(
            Verb::Restart,
            &address,
            "replace its pods, by its own update strategy",
            Op::merge_patch(&address, live.uid(), patch),
        );
    }
    Ok(())
}
