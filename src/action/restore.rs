//! Undoes a cleanup from its backup: creates what is missing, and overwrites nothing.

use std::cmp::Reverse;
use std::path::Path;

use anyhow::{Context as _, bail};
use serde_json::Value;

use super::backup::Backup;
use super::op::Op;
use super::{Context, Plan, Verb};
use crate::cluster::{Change, Error, Resource, Write};
use crate::helm::{Driver, RecordMeta, uninstall_rank};
use crate::json::Json;
use crate::text::{some_of, stamp};

pub async fn plan(context: &Context, path: &Path, plan: &mut Plan) -> anyhow::Result<()> {
    let Backup { header, mut items } = Backup::load(path)?;
    plan.title =
        format!("Restore {} as before the {} at {}", some_of(&header.releases, 3), header.action, stamp(header.time));
    plan.releases.clone_from(&header.releases);
    let is_same_cluster = match (&header.cluster_id, context.cluster_id().await?) {
        (Some(theirs), Some(ours)) => *theirs == ours,
        _ => header.server == context.server,
    };
    if !is_same_cluster {
        bail!(
            "this backup came from another cluster (context {}, {}), and is restored only there",
            header.context,
            header.server
        );
    }
    if header.action != "cleanup" {
        plan.warn(format!(
            "this backup is from a {}: only what it deleted comes back, and what it changed stays changed",
            header.action
        ));
    }
    let fleet = context.fleet(plan).await?;
    let saved: Vec<RecordMeta> = items.iter().filter_map(as_record).collect();
    for record in saved.iter().filter(|_| header.action == "cleanup") {
        let mut current = fleet.records.get(&record.key).into_iter().flat_map(|records| records.iter());
        if let Some(other) = current.find(|other| !saved.iter().any(|own| own.address() == other.address())) {
            bail!(
                "{} has been installed again since (it has a revision {}), and two histories cannot be mixed",
                record.key,
                other.revision
            );
        }
    }
    // Namespaces and CRDs first, as in an install; the records last, once there is something for them to describe.
    items.sort_by_cached_key(|item| {
        (
            as_record(item).is_some(),
            !matches!(item.kind(), "Namespace" | "CustomResourceDefinition"),
            Reverse(uninstall_rank(item.kind())),
        )
    });
    let defined: Vec<Resource> = items.iter().flat_map(defined_resources).collect();
    for item in items {
        plan.mask.learn(&item);
        plan_item(context, item, &defined, header.action == "cleanup", plan).await?;
    }
    Ok(())
}

fn as_record(item: &Value) -> Option<RecordMeta> {
    let is_for = |driver: &Driver| {
        driver.resource().kind == item.kind()
            && if driver.is_helm2() {
                item.label("OWNER") == Some("TILLER")
            } else {
                item.label("owner") == Some("helm")
            }
    };
    RecordMeta::parse(Driver::ALL.into_iter().find(is_for)?, item.to_string().as_bytes())
}

/// What a CRD makes the cluster serve.
fn defined_resources(item: &Value) -> impl Iterator<Item = Resource> {
    item.items("spec.versions").iter().filter(|_| item.kind() == Resource::CRD.kind).map(|version| Resource {
        api_version: format!("{}/{}", item.text("spec.group"), version.text("name")).into(),
        kind: item.text("spec.names.kind").to_owned().into(),
        plural: item.text("spec.names.plural").to_owned().into(),
        namespaced: item.text("spec.scope") == "Namespaced",
    })
}

async fn plan_item(
    context: &Context,
    item: Value,
    defined: &[Resource],
    is_cleanup: bool,
    plan: &mut Plan,
) -> anyhow::Result<()> {
    let (client, api_version, kind) = (context.client(), item.text("apiVersion"), item.kind());
    let restored = defined.iter().find(|resource| resource.api_version == api_version && resource.kind == kind);
    let resource = match (client.resource(api_version, kind).await, restored) {
        (Err(Error::NotServed(_)), Some(restored)) => restored.clone(),
        (served, _) => served.with_context(|| format!("the backup has {kind}/{}", item.name()))?,
    };
    let address = resource.at(item.namespace(), item.name());
    if let Some(live) = client.get(&address).await? {
        if is_cleanup && as_record(&item).is_some() && live.at("data") != item.at("data") {
            bail!("{address} exists with other content, so the release has been installed again since");
        }
        plan.step(Verb::Keep, &address, "it exists, and stays as it is", Op::Nothing);
        return Ok(());
    }
    let outcome = client.write(&Write::new(&address, Change::Create(item.clone())).dry_run(true)).await;
    // Its namespace or CRD may be among what is restored, and a Service can do without its old address.
    let will_pass = |error: &Error| error.is_not_found() || error.to_string().contains("already allocated");
    if let Some(error) = outcome.err().filter(|error| !will_pass(error)) {
        bail!("the server would reject {address}: {error}");
    }
    if item.kind() == "PersistentVolumeClaim" {
        plan.warn(format!("{address} comes back, but its data only does if the volume was retained"));
    }
    plan.step(Verb::Restore, &address, "", Op::Restore { address: address.clone(), object: item });
    Ok(())
}
