//! Undoes a cleanup from its backup: creates what is missing, and overwrites nothing.

use std::cmp::Reverse;
use std::path::Path;

use anyhow::{Context as _, bail};
use serde_json::Value;

use crate::action::backup::Backup;
use crate::action::context::Context;
use crate::action::existence::{Existence, existence};
use crate::action::op::{Op, Wait};
use crate::action::plan::{Plan, Verb};
use crate::action::request::ActionKind;
use crate::cluster::{Address, Error, Mutation, Resource, Write};
use crate::helm::{Driver, RecordMeta, uninstall_rank};
use crate::json::Json;
use crate::store::Fleet;
use crate::text::{some_of, stamp};

pub async fn plan(context: &Context, path: &Path, plan: &mut Plan) -> anyhow::Result<()> {
    let Backup { header, items } = Backup::load(path)?;
    plan.title = format!(
        "Restore {} from the backup of the {} at {}",
        some_of(&header.releases, 3),
        header.action,
        stamp(header.time)
    );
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
    let is_cleanup = header.kind() == Some(ActionKind::Cleanup);
    if !header.kind().is_some_and(ActionKind::is_undone_by_restore) {
        plan.warn(format!(
            "this backup is from a {}: only what it deleted comes back, and what it changed stays changed",
            header.action
        ));
    }
    let fleet = context.fleet(plan).await?;
    if is_cleanup {
        refuse_if_installed_again(&fleet, &items)?;
    }
    let items = in_creation_order(items);
    let defined: Vec<Resource> = items.iter().flat_map(defined_resources).collect();
    let namespaces: Vec<String> =
        items.iter().filter(|item| item.kind() == "Namespace").map(|item| item.name().into()).collect();
    let saved = Saved { defined, namespaces, is_cleanup };
    let mut addresses = Vec::new();
    for item in items {
        plan.secrets.add(&context.references.secrets_in(&item));
        let address = plan_item(context, item, &saved, plan).await?;
        addresses.push(address);
    }
    if !plan.is_empty()
        && let Some(last) = addresses.last().cloned()
    {
        let detail = "check that every object is there";
        plan.step(Verb::Wait, &last, detail, Op::Wait(Wait::Restored(addresses)));
    }
    Ok(())
}

fn refuse_if_installed_again(fleet: &Fleet, items: &[Value]) -> anyhow::Result<()> {
    let saved: Vec<RecordMeta> = items.iter().filter_map(as_record).collect();
    for record in &saved {
        let mut current = fleet.records.get(&record.key).into_iter().flat_map(|records| records.iter());
        if let Some(other) = current.find(|other| !saved.iter().any(|own| own.address() == other.address())) {
            bail!(
                "{} has been installed again since the backup (it has a revision {}), so hrtop cannot restore \
                 its old history",
                record.key,
                other.revision
            );
        }
    }
    Ok(())
}

/// What the backup as a whole holds.
struct Saved {
    /// The kinds that its CRDs define.
    defined: Vec<Resource>,
    namespaces: Vec<String>,
    is_cleanup: bool,
}

/// As in an install, but with every owner ahead of what it owns.
fn in_creation_order(mut items: Vec<Value>) -> Vec<Value> {
    items.sort_by_cached_key(|item| {
        let stage = match item.kind() {
            "Namespace" | "CustomResourceDefinition" => 0,
            // Flux would install the release afresh if it did not find the records.
            "HelmRelease" | "Kustomization" | "ResourceSet" | "FluxInstance" => 3,
            _ if as_record(item).is_some() => 2,
            _ => 1,
        };
        (stage, Reverse(uninstall_rank(item.kind())))
    });
    let mut ordered = Vec::new();
    while !items.is_empty() {
        let is_waiting = |item: &Value| {
            let mut owners = item.items("metadata.ownerReferences").iter();
            owners.any(|owner| {
                items.iter().any(|other| other.kind() == owner.kind() && other.name() == owner.text("name"))
            })
        };
        // Owners in a circle are all waiting, and any of them will do.
        let next = items.iter().position(|item| !is_waiting(item)).unwrap_or(0);
        ordered.push(items.remove(next));
    }
    ordered
}

fn as_record(item: &Value) -> Option<RecordMeta> {
    let is_for = |driver: &Driver| {
        let (label, owner) = if driver.is_helm2() { ("OWNER", "TILLER") } else { ("owner", "helm") };
        driver.resource().kind == item.kind() && item.label(label) == Some(owner)
    };
    RecordMeta::parse(Driver::ALL.into_iter().find(is_for)?, item.to_string().as_bytes())
}

/// What a CRD makes the cluster serve.
fn defined_resources(item: &Value) -> impl Iterator<Item = Resource> {
    let versions = if item.kind() == Resource::CRD.kind { item.items("spec.versions") } else { &[] };
    versions.iter().map(|version| Resource {
        api_version: format!("{}/{}", item.text("spec.group"), version.text("name")).into(),
        kind: item.text("spec.names.kind").to_owned().into(),
        plural: item.text("spec.names.plural").to_owned().into(),
        namespaced: item.text("spec.scope") == "Namespaced",
    })
}

async fn plan_item(context: &Context, item: Value, saved: &Saved, plan: &mut Plan) -> anyhow::Result<Address> {
    let client = context.client();
    let api_version = item.text("apiVersion");
    let kind = item.kind();
    let restored = saved.defined.iter().find(|resource| resource.api_version == api_version && resource.kind == kind);
    let resource = match (client.resource(api_version, kind).await, restored) {
        (Err(Error::NotServed(_)), Some(restored)) => restored.clone(),
        (served, _) => served.with_context(|| format!("the backup has {kind}/{}", item.name()))?,
    };
    let address = resource.at(item.namespace(), item.name());
    let mut detail = String::new();
    match existence(client, &address).await? {
        Existence::Staying(live) => {
            if saved.is_cleanup && as_record(&item).is_some() && live.at("data") != item.at("data") {
                bail!("{address} exists with other content, so the release has been installed again since");
            }
            plan.step(Verb::Keep, &address, "it exists, and stays as it is", Op::Nothing);
            return Ok(address);
        }
        Existence::Leaving(why) => detail = format!("once it is gone: {why}"),
        Existence::Absent => {
            let outcome = client.write(&Write::new(&address, Mutation::Create(item.clone())).dry_run(true)).await;
            // Its namespace or CRD may be among what is restored, and a Service can do without its old address.
            let waits_for_backup = restored.is_some() || saved.namespaces.contains(&address.namespace);
            let will_pass = |error: &Error| {
                (waits_for_backup && matches!(error.code(), Some(403..=405)))
                    || (kind == "Service" && error.code() == Some(422))
            };
            if let Err(error) = outcome
                && !will_pass(&error)
            {
                bail!("the server would reject {address}: {error}");
            }
        }
    }
    if kind == "PersistentVolumeClaim" {
        plan.warn(format!("{address} is created again, but it has its old data only if the volume was retained"));
    }
    plan.step(Verb::Restore, &address, detail, Op::Restore { address: address.clone(), object: item });
    Ok(address)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn owners_come_back_before_what_they_own_and_flux_objects_last() {
        let item = |kind: &str, owner: Option<&str>| {
            let owners: Vec<Value> = owner.iter().map(|kind| json!({"kind": kind, "name": "a"})).collect();
            json!({"kind": kind, "metadata": {"name": "a", "ownerReferences": owners}})
        };
        let items = vec![
            item("HelmRelease", None),
            item("Secret", Some("Pool")),
            item("Pool", Some("Deployment")),
            item("Deployment", None),
            item("Namespace", None),
        ];
        let ordered = in_creation_order(items);
        let kinds: Vec<&str> = ordered.iter().map(Json::kind).collect();
        assert_eq!(kinds, ["Namespace", "Deployment", "Pool", "Secret", "HelmRelease"]);
    }
}
