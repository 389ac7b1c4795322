//! Undoes a cleanup from its backup: creates what is missing, and joins it to its owners and volumes.

mod order;
mod volume;

use std::path::Path;

use anyhow::{Context as _, bail};
use serde_json::Value;

use self::order::in_creation_order;
use self::volume::Volume;
use crate::action::backup::{Backup, as_record};
use crate::action::builder::PlanBuilder;
use crate::action::context::Context;
use crate::action::existence::{Existence, existence};
use crate::action::op::{Op, Wait};
use crate::action::plan::Verb;
use crate::action::request::ActionKind;
use crate::cluster::{Address, Error, Mutation, Resource, Write};
use crate::flux::Owner;
use crate::helm::RecordMeta;
use crate::json::Json;
use crate::k8s::{judge, workload};
use crate::store::Store;
use crate::text::{some_of, stamp};

pub async fn plan(context: &Context, path: &Path, plan: &mut PlanBuilder) -> anyhow::Result<()> {
    let Backup { header, items } = Backup::load(path)?;
    plan.title = format!(
        "Restore {} from the backup of the {} at {}",
        some_of(&header.releases, 3),
        header.action,
        stamp(header.time)
    );
    for release in &header.releases {
        plan.part(release);
    }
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
    let store = context.store(plan).await?;
    if is_cleanup {
        refuse_if_installed_again(&store, &items)?;
    }
    let items = in_creation_order(items);
    let defined: Vec<Resource> = items.iter().flat_map(defined_resources).collect();
    let names = items.iter().map(|item| (item.kind().into(), item.name().into())).collect();
    let saved = Saved { defined, names, is_cleanup };
    let mut addresses = Vec::new();
    let mut links = Links::default();
    for item in items {
        context.reader.note_document(&item);
        addresses.extend(plan_item(context, item, &saved, &mut links, plan).await?);
    }
    // A Job that had finished does not come back, and so owns nothing.
    let is_back =
        |owner: &Value| addresses.iter().any(|it| it.resource.kind == owner.kind() && it.name == owner.text("name"));
    links.owned.retain(|(_, item)| item.items("metadata.ownerReferences").iter().any(is_back));
    links.add_to(plan);
    if !plan.is_empty()
        && let Some(last) = addresses.last().cloned()
    {
        let detail = "check that every object is there";
        plan.step(Verb::Wait, &last, detail, Op::Wait(Wait::Restored(addresses)));
    }
    Ok(())
}

fn refuse_if_installed_again(store: &Store, items: &[Value]) -> anyhow::Result<()> {
    let saved: Vec<RecordMeta> = items.iter().filter_map(as_record).collect();
    for record in &saved {
        let mut current = store.records.get(&record.key).into_iter().flat_map(|records| records.iter());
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

/// What is joined up again once every object is back.
#[derive(Default)]
struct Links {
    /// Each object that gets an owner again, as the backup has it.
    owned: Vec<(Address, Value)>,
    /// The claims that have to get their old volumes.
    claims: Vec<Address>,
}

impl Links {
    fn add_to(self, plan: &mut PlanBuilder) {
        for (address, saved) in self.owned {
            plan.step(
                Verb::Update,
                &address,
                "give it its owner again",
                Op::Reattach { address: address.clone(), saved },
            );
        }
        for claim in self.claims {
            plan.step(Verb::Wait, &claim, "until it has its volume", Op::Wait(Wait::Bound(claim.clone())));
        }
    }
}

/// What the backup as a whole holds.
struct Saved {
    /// The kinds that its CRDs define.
    defined: Vec<Resource>,
    /// The kind and name of each object.
    names: Vec<(String, String)>,
    is_cleanup: bool,
}

impl Saved {
    fn has(&self, kind: &str, name: &str) -> bool {
        self.names.iter().any(|saved| saved.0 == kind && saved.1 == name)
    }

    /// Whether an object lacks an owner that it had, and that is in the backup too.
    fn is_detached(&self, item: &Value, live: &Value) -> bool {
        let now = live.items("metadata.ownerReferences");
        let is_missing = |owner: &Value| {
            !now.iter().any(|other| other.kind() == owner.kind() && other.at("name") == owner.at("name"))
        };
        let mut missing = item.items("metadata.ownerReferences").iter().filter(|owner| is_missing(owner));
        // What has been adopted since must not go along with its old owner.
        let is_adopted = Owner::of(live) != Owner::of(item)
            || now.iter().any(|owner| {
                !item.items("metadata.ownerReferences").iter().any(|old| old.at("name") == owner.at("name"))
            });
        !is_adopted && missing.any(|owner| self.has(owner.kind(), owner.text("name")))
    }
}

/// What a CRD makes the cluster serve.
fn defined_resources(item: &Value) -> impl Iterator<Item = Resource> {
    let versions = if item.kind() == Resource::CRD.kind { item.items("spec.versions") } else { &[] };
    versions.iter().map(|version| Resource::defined_by(item, version.text("name")))
}

/// Returns where the object is, unless it is left out.
async fn plan_item(
    context: &Context,
    mut item: Value,
    saved: &Saved,
    links: &mut Links,
    plan: &mut PlanBuilder,
) -> anyhow::Result<Option<Address>> {
    let client = context.client();
    let api_version = item.text("apiVersion");
    let kind = item.kind();
    let restored = saved.defined.iter().find(|resource| resource.api_version == api_version && resource.kind == kind);
    let resource = match (client.resource(api_version, kind).await, restored) {
        (Err(Error::NotServed(_)), Some(restored)) => restored.clone(),
        (served, _) => served.with_context(|| format!("the backup has {kind}/{}", item.name()))?,
    };
    let address = resource.at(item.namespace(), item.name());
    let may_be_rejected = restored.is_some() || saved.has("Namespace", &address.namespace);
    let existence = existence(client, &address).await?;
    if let Existence::Staying(live) = &existence {
        plan_existing(context, &address, item, live, saved, links, plan).await?;
        return Ok(Some(address));
    }
    if !keep_from_running_again(&address, &mut item, plan) {
        return Ok(None);
    }
    let is_restored_too = |owner: &Value| saved.has(owner.kind(), owner.text("name"));
    let (restored_owners, others): (Vec<Value>, Vec<Value>) =
        item.items("metadata.ownerReferences").iter().cloned().partition(is_restored_too);
    if !restored_owners.is_empty() {
        links.owned.push((address.clone(), item.clone()));
        item.put(&["metadata", "ownerReferences"], others);
    }
    let mut volume = Volume::None;
    if address.resource == Resource::CLAIM {
        volume = Volume::of(context, &item, saved.has("PersistentVolume", item.text("spec.volumeName"))).await?;
        volume.prepare(&address, &mut item, plan);
    }
    let mut detail = String::new();
    if let Existence::Leaving(why) = existence {
        detail = format!("once it is gone: {why}");
    } else if let Err(error) = client.write(&Write::new(&address, Mutation::Create(item.clone())).dry_run(true)).await {
        // Its namespace or CRD may be among what is restored, and a Service can do without its old address.
        let will_pass = (may_be_rejected && matches!(error.code(), Some(403..=405)))
            || (item.kind() == "Service" && error.code() == Some(422));
        if !will_pass {
            bail!("the server would reject {address}: {error}");
        }
    }
    plan.step(Verb::Restore, &address, detail, Op::Restore { address: address.clone(), object: item });
    links.claims.extend(volume.add_to(&address, plan));
    Ok(Some(address))
}

async fn plan_existing(
    context: &Context,
    address: &Address,
    item: Value,
    live: &Value,
    saved: &Saved,
    links: &mut Links,
    plan: &mut PlanBuilder,
) -> anyhow::Result<()> {
    if saved.is_cleanup && as_record(&item).is_some() && live.at("data") != item.at("data") {
        bail!("{address} exists with other content, so the release has been installed again since");
    }
    if address.resource == Resource::CLAIM && item.some_text("spec.volumeName").is_some() {
        let volume = Volume::of(context, &item, saved.has("PersistentVolume", item.text("spec.volumeName"))).await?;
        if live.at("spec.volumeName") != item.at("spec.volumeName") {
            volume.refuse_unless_gone(address, item.text("spec.volumeName"))?;
        } else if judge(live).status.is_unready() {
            // An earlier restore has stopped between the claim and its volume.
            links.claims.extend(volume.add_to(address, plan));
        }
    }
    if saved.is_detached(&item, live) {
        links.owned.push((address.clone(), item));
    } else {
        plan.step(Verb::Keep, address, "it exists, and stays as it is", Op::Nothing);
    }
    Ok(())
}

/// A Job or a Pod that is created runs, even if it has run before. Returns whether the object is still to be restored.
fn keep_from_running_again(address: &Address, item: &mut Value, plan: &mut PlanBuilder) -> bool {
    let is_job = address.resource == Resource::JOB;
    let runs_once = is_job || (address.resource == Resource::POD && item.text("spec.restartPolicy") != "Always");
    let has_ended = workload::has_ended(item);
    // A backup without the status is still valid, and leaves open whether the object had finished.
    let is_known = item.take_out(&["status"]).is_some();
    if !runs_once || (is_known && !has_ended) {
        return true;
    }
    if is_job && !is_known {
        item.put(&["spec", "suspend"], true);
        plan.warn(format!("the backup does not say whether {address} had finished, so it comes back suspended"));
        return true;
    }
    let why = if is_known { "had finished" } else { "may have finished" };
    plan.step(Verb::Gone, address, format!("it {why}, and is not run again"), Op::Nothing);
    false
}
