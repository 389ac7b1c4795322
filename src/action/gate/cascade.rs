//! Follows a deletion through owner references, namespaces, CRDs and controllers, and decides what to spare.

use std::collections::{BTreeMap, HashSet, VecDeque};

use anyhow::Context as _;
use serde_json::Value;

use super::data::{Deployer, contains, data_in, is_kept_by_policy};
use super::decision::{Consequences, Decision, Detached, KeepReason};
use super::rivals::rival_for;
use super::scope::Gate;
use crate::action::neighbours::owner_of;
use crate::action::protection::Protection;
use crate::action::scan::NamespaceScan;
use crate::cluster::{Address, BlindSpot, Error, Resource};
use crate::flux::{Owner, Ownership};
use crate::helm::{StorageKey, records_in_force};
use crate::json::Json;
use crate::k8s::{ObjectId, is_built_in, workload};
use crate::store::{ClusterObject, Node};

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

pub struct Walk<'a> {
    gate: &'a Gate<'a>,
    scan: &'a mut NamespaceScan,
    /// By UID, the objects that something which stays needs, each with the reason.
    needed: &'a BTreeMap<String, String>,
    /// By UID.
    going: HashSet<String>,
    kept: Vec<Address>,
    /// The releases that Flux will uninstall, because their HelmRelease goes.
    uninstalled: Vec<Owner>,
    forgotten: Vec<StorageKey>,
}

impl<'a> Walk<'a> {
    pub fn new(gate: &'a Gate<'a>, scan: &'a mut NamespaceScan, needed: &'a BTreeMap<String, String>) -> Self {
        let (kept, forgotten) = (gate.kept.to_vec(), gate.forgotten.to_vec());
        Self { gate, scan, needed, going: HashSet::new(), kept, uninstalled: Vec::new(), forgotten }
    }

    pub fn keep(&mut self, found: &ClusterObject) {
        self.kept.push(found.address.clone());
    }

    pub fn delete(&mut self, found: &ClusterObject) {
        self.going.insert(found.live.uid().into());
    }

    /// The UIDs of all that goes.
    pub fn into_going(self) -> HashSet<String> {
        self.going
    }

    pub async fn follow(&mut self, root: &ClusterObject) -> anyhow::Result<Decision> {
        if let Some(obstacle) = self.obstacle_within(&root.live) {
            return Ok(Decision::Keep(obstacle));
        }
        let mut consequences = Consequences::default();
        let start = Going { address: root.address.clone(), uid: root.live.uid().into(), live: Some(root.live.clone()) };
        let mut queue = VecDeque::from([start]);
        while let Some(parent) = queue.pop_front() {
            let (reached, unread) = self.reached_from(&parent).await?;
            if let Some(spot) = unread {
                if !self.gate.delete_data {
                    return Ok(Decision::Keep(KeepReason::Unread(spot)));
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
                let live = match self.gate.context.client().get(&entry.address).await {
                    Ok(Some(live)) => live,
                    Ok(None) => continue,
                    Err(error) if error.is_forbidden() => {
                        return Ok(Decision::Keep(KeepReason::Unread(BlindSpot::new(
                            entry.address.to_string(),
                            error,
                        ))));
                    }
                    Err(error) => return Err(error).with_context(|| format!("cannot read {}", entry.address)),
                };
                let found = ClusterObject { address: entry.address.clone(), live };
                match self.decide(root, &parent, &found, route).await? {
                    Handling::Stays => {}
                    Handling::KeepRoot(obstacle) => return Ok(Decision::Keep(obstacle)),
                    Handling::Detach(reason) => consequences.detached.push(Detached {
                        owners: self.lost_owners(&entry),
                        detail: format!("from {}, so that it stays: {reason}", parent.address),
                        found,
                    }),
                    Handling::Goes => {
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
        Ok(Decision::Delete(consequences))
    }

    /// What the manifests and the object's own fields show, which takes no right to list anything.
    fn obstacle_within(&self, live: &Value) -> Option<KeepReason> {
        for other in &self.gate.neighbours.revisions {
            let has_records = contains(live, &other.meta.key.namespace, "", "Secret");
            let mut ids = other.objects.iter().map(|listed| &listed.id);
            if has_records || ids.any(|id| contains(live, &id.namespace, &id.group, &id.kind)) {
                return Some(KeepReason::Protected(format!(
                    "objects of release {} would be deleted with it",
                    other.meta.key
                )));
            }
        }
        if let Some(reason) = data_in(live)
            && !self.gate.delete_data
        {
            return Some(KeepReason::Data(reason.into()));
        }
        let kept = self.kept.iter().find(|kept| is_inside(kept, live))?;
        Some(KeepReason::Protected(format!("{kept} must be kept, but would be deleted with it")))
    }

    /// What goes because `parent` does, and the first part of that which could not be read.
    async fn reached_from(&mut self, parent: &Going) -> anyhow::Result<(Vec<(Node, Route)>, Option<BlindSpot>)> {
        let client = self.gate.context.client();
        let mut unread = self.scan.cover(client, &parent.address.namespace).await?;
        let mut reached = Vec::new();
        if let Some(live) = &parent.live {
            if matches!(live.kind(), "Namespace" | "CustomResourceDefinition") {
                let inside = self.scan.graph.nodes().filter(|node| is_inside(&node.address, live));
                reached.extend(inside.map(|node| (node.clone(), Route::Container)));
            }
            let (deployed, unread_deployed) = self.deployed_by(&parent.address, live).await;
            unread = unread.or(unread_deployed);
            for id in deployed {
                let resource = match client.newest_resource(&id.group, &id.kind).await {
                    Err(Error::NotServed(_)) => continue,
                    resource => resource?,
                };
                let address = resource.at(&id.namespace, &id.name);
                let gap = self.scan.cover(client, &address.namespace).await?;
                unread = unread.or(gap);
                reached.extend(self.scan.graph.get(&address).map(|node| (node.clone(), Route::Controller)));
            }
        }
        reached.extend(self.scan.orphaned_by(&parent.uid, &self.going).into_iter().map(|entry| (entry, Route::Owner)));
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
            Deployer::Inventory => (ObjectId::inventory_of(live).collect(), None),
            Deployer::HelmRelease => {
                let releases = self.gate.store.releases();
                let release = releases.iter().find(|release| release.hr.found().is_some_and(|hr| hr.uid == live.uid()));
                let Some(release) = release else { return unknown("its HelmRelease could not be listed") };
                let mut deployed = Vec::new();
                for meta in records_in_force(&release.records) {
                    let summary = match self.gate.context.reader.facts(&meta).await {
                        Ok(summary) => summary,
                        Err(error) => return unknown(&error.to_string()),
                    };
                    self.uninstalled.push(owner_of(&summary));
                    deployed.extend(summary.objects.iter().map(|listed| listed.id.clone()));
                }
                self.forgotten.extend(release.storage().cloned());
                deployed.extend(release.records.iter().map(|meta| ObjectId::at(&meta.address())));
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
    ) -> anyhow::Result<Handling> {
        let ClusterObject { address, live } = found;
        if route == Route::Controller && is_left_by_controller(&parent.address, live) {
            return Ok(Handling::Stays);
        }
        let mut protection = self.protection(found);
        // What an owner or a controller makes often has copies of its marks, so only here do they show anything.
        if protection.is_none() && route == Route::Container {
            let leaving = [self.gate.ours, &self.uninstalled].concat();
            protection = rival_for(self.gate.context, live, &leaving).await?.map(|rival| rival.reason);
        }
        let keep_root = |reason: &str| format!("{address} would be deleted with it, and {reason}");
        if self.gate.delete_data {
            if protection.is_none() {
                return Ok(Handling::Goes);
            }
        } else {
            if let Some(reason) = data_in(live) {
                return Ok(Handling::KeepRoot(KeepReason::Data(keep_root(reason))));
            }
            // An operator may attach an object again or delete it itself.
            let has_operator = !is_built_in(root.address.resource.group());
            // Nothing would manage a workload that was detached.
            let is_unprotected_workload = protection.is_none() && !workload::pod_template(live).is_null();
            if has_operator || is_unprotected_workload {
                let reason = protection.as_deref().unwrap_or("it may hold data");
                return Ok(Handling::KeepRoot(KeepReason::Data(keep_root(reason))));
            }
        }
        let reason = protection.unwrap_or_else(|| "it may hold data".into());
        if route == Route::Owner && self.gate.context.client().may("patch", address).await? {
            return Ok(Handling::Detach(reason));
        }
        Ok(Handling::KeepRoot(KeepReason::Protected(keep_root(&reason))))
    }

    /// The UIDs of its owners, unless one of them is known to stay.
    fn lost_owners(&self, node: &Node) -> Vec<String> {
        let has_owner_left = self.scan.staying_owner(node, &self.going).is_some();
        node.owners().filter(|_| !has_owner_left).map(|owner| owner.uid.clone()).collect()
    }

    /// Why an object must stay even when data may be deleted.
    fn protection(&self, found: &ClusterObject) -> Option<String> {
        let ClusterObject { address, live } = found;
        let leaving = [self.gate.ours, &self.uninstalled].concat();
        if is_kept_by_policy(live) {
            return Some(KeepReason::Policy.to_string());
        }
        if let Some(need) = self.needed.get(live.uid()) {
            return Some(need.clone());
        }
        if self.kept.iter().any(|kept| ObjectId::at(kept).is_at(address)) {
            return Some("this plan keeps it".into());
        }
        if let Ownership::Other(owner) = Ownership::of(live, &leaving) {
            return Some(format!("{owner} owns it"));
        }
        if let Some(other) = self.gate.neighbours.release_listing(address, &self.uninstalled) {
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

enum Handling {
    Goes,
    Stays,
    /// The text says why it is spared.
    Detach(String),
    KeepRoot(KeepReason),
}

fn is_left_by_controller(deployer: &Address, live: &Value) -> bool {
    match &*deployer.resource.kind {
        "HelmRelease" => is_kept_by_policy(live),
        "Kustomization" => Protection::NoPruning.is_on(live),
        _ => false,
    }
}

/// Whether deleting `container`, a Namespace or a CRD, deletes the object at this address.
fn is_inside(address: &Address, container: &Value) -> bool {
    contains(container, &address.namespace, address.resource.group(), &address.resource.kind)
}

fn cause(route: Route, parent: &Address) -> String {
    match route {
        Route::Owner => format!("by the garbage collector, with its owner {parent}"),
        Route::Container => format!("by Kubernetes, with {parent}"),
        Route::Controller => format!("by the controller of {parent}"),
    }
}
