//! Follows a deletion through owner references, namespaces, CRDs and controllers, and decides what to spare.

use std::collections::{BTreeMap, HashSet, VecDeque};

use anyhow::Context as _;
use serde_json::Value;
use tokio::sync::Mutex;

use super::census::{Census, CensusEntry};
use super::data::{Deployer, contains, data_in, has_keep_policy};
use super::fate::{Consequences, Detached, Fate, KeepReason};
use crate::action::cluster_object::ClusterObject;
use crate::action::context::Context;
use crate::action::in_force::records_in_force;
use crate::action::neighbours::{Neighbours, owner_of};
use crate::cluster::{Address, BlindSpot, Error, Resource};
use crate::flux::{KUSTOMIZE_RECONCILE, Owner, Ownership};
use crate::helm::{ObjectId, StorageKey};
use crate::json::Json;
use crate::k8s::is_built_in;
use crate::k8s::workload;
use crate::store::Fleet;

const KUSTOMIZE_PRUNE: &str = "kustomize.toolkit.fluxcd.io/prune";

/// What a plan knows about the rest of the cluster, and how far it may go.
#[derive(Clone, Copy)]
pub struct DeletionScope<'a> {
    pub context: &'a Context,
    pub fleet: &'a Fleet,
    /// Shared by all that one plan asks, so that each namespace is listed once.
    pub census: &'a Mutex<Census>,
    pub neighbours: &'a Neighbours,
    /// The releases that the plan acts on.
    pub ours: &'a [Owner],
    /// The releases whose records the plan deletes.
    pub forgotten: &'a [StorageKey],
    /// Objects that the plan keeps for reasons of its own.
    pub kept: &'a [Address],
    pub delete_data: bool,
}

/// The fate of each candidate, if all those that can go are deleted together.
pub async fn assess(scope: &DeletionScope<'_>, candidates: &[ClusterObject]) -> anyhow::Result<Vec<Fate>> {
    let mut census = scope.census.lock().await;
    let mut obstacles: BTreeMap<usize, KeepReason> = BTreeMap::new();
    // A candidate that is kept must be spared by the others too, so this repeats until no more are kept.
    loop {
        let mut walk = Walk {
            scope,
            census: &mut census,
            going: HashSet::new(),
            kept: scope.kept.to_vec(),
            uninstalled: Vec::new(),
            forgotten: scope.forgotten.to_vec(),
        };
        for (index, candidate) in candidates.iter().enumerate() {
            if obstacles.contains_key(&index) {
                walk.kept.push(candidate.address.clone());
            } else {
                walk.going.insert(candidate.live.uid().into());
            }
        }
        let known_before = obstacles.len();
        let mut fates = Vec::new();
        for (index, candidate) in candidates.iter().enumerate() {
            let fate = match obstacles.get(&index) {
                Some(obstacle) => Fate::Keep(obstacle.clone()),
                None => walk.follow(candidate).await?,
            };
            if let Fate::Keep(obstacle) = &fate {
                obstacles.insert(index, obstacle.clone());
            }
            fates.push(fate);
        }
        if obstacles.len() == known_before {
            return Ok(fates);
        }
    }
}

/// How one object's deletion reaches another.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Route {
    Owner,
    Container,
    Controller,
}

/// An object that will be deleted. A transient one is not read, and so has no `live`.
struct Going {
    address: Address,
    uid: String,
    live: Option<Value>,
}

struct Walk<'a> {
    scope: &'a DeletionScope<'a>,
    census: &'a mut Census,
    /// By UID.
    going: HashSet<String>,
    kept: Vec<Address>,
    /// The releases that Flux will uninstall, because their HelmRelease goes.
    uninstalled: Vec<Owner>,
    forgotten: Vec<StorageKey>,
}

impl Walk<'_> {
    async fn follow(&mut self, root: &ClusterObject) -> anyhow::Result<Fate> {
        if let Some(obstacle) = self.obstacle_within(&root.live) {
            return Ok(Fate::Keep(obstacle));
        }
        let mut consequences = Consequences::default();
        let start = Going { address: root.address.clone(), uid: root.live.uid().into(), live: Some(root.live.clone()) };
        let mut queue = VecDeque::from([start]);
        while let Some(parent) = queue.pop_front() {
            let (reached, unread) = self.reached_from(&parent).await?;
            if let Some(spot) = unread {
                if !self.scope.delete_data {
                    return Ok(Fate::Keep(KeepReason::Unread(spot)));
                }
                consequences.unread = Some(spot);
            }
            for (entry, route) in reached {
                if self.going.contains(&entry.uid) {
                    continue;
                }
                if entry.is_transient() {
                    self.going.insert(entry.uid.clone());
                    queue.push_back(Going { address: entry.address, uid: entry.uid, live: None });
                    continue;
                }
                let live = match self.scope.context.client().get(&entry.address).await {
                    Ok(Some(live)) => live,
                    Ok(None) => continue,
                    Err(error) if error.is_forbidden() => {
                        return Ok(Fate::Keep(KeepReason::Unread(BlindSpot::new(entry.address.to_string(), error))));
                    }
                    Err(error) => return Err(error).with_context(|| format!("cannot read {}", entry.address)),
                };
                let found = ClusterObject { address: entry.address.clone(), live };
                match self.decide(root, &parent, &found, route).await? {
                    Decision::Stays => {}
                    Decision::KeepRoot(obstacle) => return Ok(Fate::Keep(obstacle)),
                    Decision::Detach(reason) => consequences.detached.push(Detached {
                        owners: self.census.lost_owners(&entry, &self.going).unwrap_or_default(),
                        detail: format!("from {}, so that it stays: {reason}", parent.address),
                        found,
                    }),
                    Decision::Goes => {
                        self.going.insert(entry.uid.clone());
                        queue.push_back(Going {
                            address: entry.address,
                            uid: entry.uid,
                            live: Some(found.live.clone()),
                        });
                        consequences.taken.push((found, cause(route, &parent.address)));
                    }
                }
            }
        }
        Ok(Fate::Delete(consequences))
    }

    /// What the manifests and the object's own fields show, which takes no right to list anything.
    fn obstacle_within(&self, live: &Value) -> Option<KeepReason> {
        for other in &self.scope.neighbours.revisions {
            let holds_records = contains(live, &other.meta.key.namespace, "", "Secret");
            let mut ids = other.objects.iter().map(|listed| &listed.id);
            if holds_records || ids.any(|id| contains(live, &id.namespace, &id.group, &id.kind)) {
                return Some(KeepReason::Protected(format!(
                    "objects of release {} would be deleted with it",
                    other.meta.key
                )));
            }
        }
        if let Some(reason) = data_in(live)
            && !self.scope.delete_data
        {
            return Some(KeepReason::Data(reason.into()));
        }
        let kept = self.kept.iter().find(|kept| is_inside(kept, live))?;
        Some(KeepReason::Protected(format!("{kept} must be kept, but would be deleted with it")))
    }

    /// What goes because `parent` does, and the first part of that which could not be read.
    async fn reached_from(&mut self, parent: &Going) -> anyhow::Result<(Vec<(CensusEntry, Route)>, Option<BlindSpot>)> {
        let client = self.scope.context.client();
        let mut unread = self.census.cover(client, &parent.address.namespace).await?.cloned();
        let mut reached = Vec::new();
        if let Some(live) = &parent.live {
            if matches!(live.kind(), "Namespace" | "CustomResourceDefinition") {
                let inside = self.census.matching(|entry| is_inside(&entry.address, live));
                reached.extend(inside.into_iter().map(|entry| (entry, Route::Container)));
            }
            let (deployed, unread_deployed) = self.deployed_by(&parent.address, live).await;
            unread = unread.or(unread_deployed);
            for id in deployed {
                let resource = match client.newest_resource(&id.group, &id.kind).await {
                    Err(Error::NotServed(_)) => continue,
                    resource => resource?,
                };
                let address = resource.at(&id.namespace, &id.name);
                let gap = self.census.cover(client, &address.namespace).await?.cloned();
                unread = unread.or(gap);
                let found = self.census.matching(|entry| is_same_object(&entry.address, &address));
                reached.extend(found.into_iter().map(|entry| (entry, Route::Controller)));
            }
        }
        reached
            .extend(self.census.orphaned_by(&parent.uid, &self.going).into_iter().map(|entry| (entry, Route::Owner)));
        Ok((reached, unread))
    }

    /// What its controller deletes along with it, and the part of that which could not be read.
    async fn deployed_by(&mut self, address: &Address, live: &Value) -> (Vec<ObjectId>, Option<BlindSpot>) {
        let unknown = |why: &str| (Vec::new(), Some(BlindSpot::new(format!("what {address} has deployed"), why)));
        let Some(deployer) = Deployer::of(live) else { return (Vec::new(), None) };
        // A controller leaves everything in place when a suspended object is deleted.
        if !deployer.prunes_on_deletion(live) || live.flag("spec.suspend") {
            return (Vec::new(), None);
        }
        if live.at("spec.kubeConfig").is_object() {
            return unknown("it is in another cluster");
        }
        match deployer {
            Deployer::ArgoApplication => unknown("hrtop does not read Argo CD's status"),
            Deployer::Inventory => {
                let entries = live.items("status.inventory.entries").iter();
                (entries.filter_map(|entry| inventory_entry(entry.text("id"))).collect(), None)
            }
            Deployer::HelmRelease => {
                let releases = self.scope.fleet.releases();
                let release =
                    releases.iter().find(|release| release.hr.as_ref().is_some_and(|hr| hr.uid == live.uid()));
                let Some(release) = release else { return unknown("its HelmRelease could not be listed") };
                let mut deployed = Vec::new();
                for meta in records_in_force(release) {
                    let summary = match self.scope.context.facts_of(&meta).await {
                        Ok(summary) => summary,
                        Err(error) => return unknown(&error.to_string()),
                    };
                    self.uninstalled.push(owner_of(&summary));
                    deployed.extend(summary.objects.iter().map(|listed| listed.id.clone()));
                }
                self.forgotten.extend(release.storage().cloned());
                for record in release.records.iter().map(|meta| meta.address()) {
                    let kind = record.resource.kind.into();
                    deployed.push(ObjectId {
                        group: String::new(),
                        kind,
                        namespace: record.namespace,
                        name: record.name,
                    });
                }
                (deployed, None)
            }
        }
    }

    async fn decide(
        &self,
        root: &ClusterObject,
        parent: &Going,
        found: &ClusterObject,
        route: Route,
    ) -> anyhow::Result<Decision> {
        let ClusterObject { address, live } = found;
        if route == Route::Controller && is_left_by_controller(&parent.address, live) {
            return Ok(Decision::Stays);
        }
        let protection = self.protection(found);
        let keep_root = |reason: &str| format!("{address} would be deleted with it, and {reason}");
        if self.scope.delete_data {
            if protection.is_none() {
                return Ok(Decision::Goes);
            }
        } else {
            if let Some(reason) = data_in(live) {
                return Ok(Decision::KeepRoot(KeepReason::Data(keep_root(reason))));
            }
            // An operator may attach an object again or delete it itself.
            let has_operator = !is_built_in(root.address.resource.group());
            // Nothing would manage a workload that was detached.
            let is_unprotected_workload = protection.is_none() && !workload::pod_template(live).is_null();
            if has_operator || is_unprotected_workload {
                let reason = protection.as_deref().unwrap_or("it may hold data");
                return Ok(Decision::KeepRoot(KeepReason::Data(keep_root(reason))));
            }
        }
        let reason = protection.unwrap_or_else(|| "it may hold data".into());
        if route == Route::Owner && self.scope.context.client().may("patch", address).await? {
            return Ok(Decision::Detach(reason));
        }
        Ok(Decision::KeepRoot(KeepReason::Protected(keep_root(&reason))))
    }

    /// Why an object must stay even when data may be deleted.
    fn protection(&self, found: &ClusterObject) -> Option<String> {
        let ClusterObject { address, live } = found;
        let leaving = [self.scope.ours, &self.uninstalled].concat();
        if has_keep_policy(live) {
            return Some("it has Helm's keep policy".into());
        }
        if self.kept.iter().any(|kept| is_same_object(kept, address)) {
            return Some("this plan keeps it".into());
        }
        if let Ownership::Other(owner) = Ownership::of(live, &leaving) {
            return Some(format!("{owner} owns it"));
        }
        if let Some(other) = self.scope.neighbours.release_listing(address, &self.uninstalled) {
            return Some(format!("release {} lists it", other.meta.key));
        }
        let is_record =
            [Resource::SECRET, Resource::CONFIG_MAP].contains(&address.resource) && live.label("owner") == Some("helm");
        let is_forgotten =
            |key: &StorageKey| key.namespace == address.namespace && live.label("name") == Some(&key.name);
        if is_record && !self.forgotten.iter().any(is_forgotten) {
            return Some("it stores a revision of a release that is not being removed".into());
        }
        None
    }
}

enum Decision {
    Goes,
    Stays,
    /// The text says why it is spared.
    Detach(String),
    KeepRoot(KeepReason),
}

/// An inventory entry is `namespace_name_group_kind`. A colon in an RBAC name is written as two underscores.
fn inventory_entry(id: &str) -> Option<ObjectId> {
    let (namespace, rest) = id.split_once('_')?;
    let (rest, kind) = rest.rsplit_once('_')?;
    let (name, group) = rest.rsplit_once('_')?;
    Some(ObjectId {
        group: group.into(),
        kind: kind.into(),
        namespace: namespace.into(),
        name: name.replace("__", ":"),
    })
}

fn is_left_by_controller(deployer: &Address, live: &Value) -> bool {
    match &*deployer.resource.kind {
        "HelmRelease" => has_keep_policy(live),
        "Kustomization" => {
            live.is_marked(KUSTOMIZE_PRUNE, "disabled") || live.is_marked(KUSTOMIZE_RECONCILE, "disabled")
        }
        _ => false,
    }
}

/// Whether deleting `container`, a Namespace or a CRD, deletes the object at this address.
fn is_inside(address: &Address, container: &Value) -> bool {
    contains(container, &address.namespace, address.resource.group(), &address.resource.kind)
}

fn is_same_object(a: &Address, b: &Address) -> bool {
    a.name == b.name
        && a.namespace == b.namespace
        && a.resource.kind == b.resource.kind
        && a.resource.group() == b.resource.group()
}

fn cause(route: Route, parent: &Address) -> String {
    match route {
        Route::Owner => format!("by the garbage collector, with its owner {parent}"),
        Route::Container => format!("by Kubernetes, with {parent}"),
        Route::Controller => format!("by the controller of {parent}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn inventory_entries_may_lack_a_namespace_or_a_group() {
        let parts = |id| inventory_entry(id).map(|id| [id.group, id.kind, id.namespace, id.name]);
        assert_eq!(parts("shop_data__PersistentVolumeClaim").unwrap(), ["", "PersistentVolumeClaim", "shop", "data"]);
        assert_eq!(parts("_a__b_rbac.k8s.io_ClusterRole").unwrap(), ["rbac.k8s.io", "ClusterRole", "", "a:b"]);
    }
}
