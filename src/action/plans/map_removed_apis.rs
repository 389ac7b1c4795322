//! Rewrites the API versions in stored manifests that the cluster no longer serves. Helm reads the old manifest on
//! every upgrade, and fails on such a version however the new chart is written.

mod rewrite;

use anyhow::{Context as _, bail};
use serde_json::json;

use self::rewrite::{Mapping, Mappings, rewrite_manifest};
use crate::action::builder::PlanBuilder;
use crate::action::context::Context;
use crate::action::next_attempt::plan_next_attempt;
use crate::action::op::{GuardedPatch, Op};
use crate::action::plan::Verb;
use crate::cluster::{Client, Error, Write};
use crate::helm::{Object, Record, decode, encode};
use crate::json::Json;
use crate::k8s::is_built_in;
use crate::store::ReleaseId;
use crate::text::some_of;

pub async fn plan(context: &Context, id: &ReleaseId, plan: &mut PlanBuilder) -> anyhow::Result<()> {
    plan.title = format!("Replace the removed APIs in the Helm history of {id}");
    let (store, release, newest) = context.only_release(id, plan).await?;
    if newest.key.driver.is_helm2() {
        bail!("{id} is a Helm 2 release, and hrtop does not modify Helm 2 history");
    }
    // An upgrade starts from the deployed revision, which need not be the newest.
    for (record, _) in context.settled_revisions(&release, plan).await? {
        let mappings = find_mappings(context.client(), &record, plan).await?;
        if !mappings.is_empty() {
            plan_rewrite(context, &record, &mappings, plan).await?;
        }
    }
    if plan.is_empty() {
        bail!("no stored manifest of {id} has a removed API that can be mapped");
    }
    plan.warn("only apiVersion changes, so the chart must render the new versions before the next upgrade");
    if release.hr.found().is_some_and(|hr| hr.is_ready() && hr.controller.verifies_records) {
        plan.warn(
            "Flux will not recognise the rewritten revision as its own, and will upgrade the release at \
            its next reconcile",
        );
    }
    plan_next_attempt(context, &store, &release, plan).await
}

async fn find_mappings(client: &Client, record: &Record, plan: &mut PlanBuilder) -> anyhow::Result<Mappings> {
    let mut mappings = Mappings::default();
    for object in &record.manifest().objects {
        match client.resource(object.api_version(), &object.id.kind).await {
            Ok(_) => continue,
            Err(Error::NotServed(_)) => {}
            Err(error) => {
                return Err(error).with_context(|| format!("cannot tell whether {} is served", object.api_version()));
            }
        }
        match successor(client, object).await? {
            Some(api_version) => mappings.insert(object, Mapping::To(api_version)),
            None if is_built_in(&object.id.group) => mappings.insert(object, Mapping::Drop),
            // Its CRD may be installed again, and Helm should then still know the object.
            None => plan
                .warn(format!("no version of {} is served; install its CRD, or Helm will still fail", object.id.kind)),
        }
    }
    Ok(mappings)
}

/// The API version at which the cluster serves the object's kind now.
async fn successor(client: &Client, object: &Object) -> anyhow::Result<Option<String>> {
    let kind = object.id.kind.as_str();
    // The group `extensions` was split up.
    let group = match (object.id.group.as_str(), kind) {
        ("extensions", "Deployment" | "DaemonSet" | "ReplicaSet") => "apps",
        ("extensions", "Ingress" | "NetworkPolicy") => "networking.k8s.io",
        ("extensions", "PodSecurityPolicy") => "policy",
        (group, _) => group,
    };
    match client.newest_resource(group, kind).await {
        Ok(resource) => Ok(Some(resource.api_version.into_owned())),
        Err(Error::NotServed(_)) => Ok(None),
        Err(error) => Err(error).with_context(|| format!("cannot tell which version of {kind} is served")),
    }
}

async fn plan_rewrite(
    context: &Context,
    record: &Record,
    mappings: &Mappings,
    plan: &mut PlanBuilder,
) -> anyhow::Result<()> {
    let driver = record.meta.key.driver;
    let address = record.meta.address();
    // The new content is made from the same read that the patch expects and that the backup holds.
    let stored = context.stored(&record.meta).await?;
    let (mut body, _) = decode(driver, stored.text("data.release"))?;
    let manifest = rewrite_manifest(body.text("manifest"), mappings);
    body.put(&["manifest"], manifest);
    let patch = GuardedPatch::merge(&address, stored.uid(), json!({"data": {"release": encode(driver, &body)}}));
    let patch = patch.expecting(&stored, &["data", "release"]);
    let dry_run = Write::new(&address, patch.change.clone()).dry_run(true);
    context.client().write(&dry_run).await.with_context(|| format!("the server would reject {address}"))?;

    let mut changes = Vec::new();
    for object in &record.manifest().objects {
        match mappings.of(object) {
            Some(Mapping::To(new)) => changes.push(format!("{} from {} to {new}", object.id, object.api_version())),
            Some(Mapping::Drop) => changes.push(format!("{} is left out, because its kind is gone", object.id)),
            None => {}
        }
    }
    plan.step(
        Verb::Update,
        &address,
        format!("revision {}: {}", record.revision(), some_of(changes, 8)),
        Op::Patch(patch),
    );
    plan.back_up(stored);
    Ok(())
}
