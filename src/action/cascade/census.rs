//! Which object owns which, read the way the garbage collector reads it: from the metadata of every kind.

use std::collections::{BTreeSet, HashMap, HashSet};

use futures::StreamExt;
use serde::Deserialize;

use crate::action::retry::patiently;
use crate::cluster::{Address, BlindSpot, Client, Resource, Result, group_of};
use crate::k8s::is_built_in;

/// Lists of metadata are small, and a cluster has many kinds.
const CONCURRENCY: usize = 40;
/// Kinds that hold nothing and own nothing. Kubernetes' own `admin` role may not list some of them.
const HARMLESS: [&str; 7] = [
    "Event",
    "Lease",
    "PodTemplate",
    "CSIStorageCapacity",
    "ResourceClaim",
    "ResourceClaimTemplate",
    "PodCertificateRequest",
];

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct OwnerRef {
    api_version: String,
    kind: String,
    name: String,
    pub uid: String,
    controller: bool,
}

/// The part of an object's metadata that says who it is and who owns it.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Ancestry {
    name: String,
    namespace: String,
    uid: String,
    owner_references: Vec<OwnerRef>,
}

#[derive(Deserialize)]
struct ListedMetadata {
    metadata: Ancestry,
}

#[derive(Clone)]
pub struct CensusEntry {
    pub address: Address,
    pub uid: String,
    pub owners: Vec<OwnerRef>,
}

impl CensusEntry {
    /// Whether it is only part of how its owner runs, and comes and goes with every rollout anyway.
    pub fn is_transient(&self) -> bool {
        self.owners.iter().any(|owner| self.is_part_of(owner))
    }

    fn is_part_of(&self, owner: &OwnerRef) -> bool {
        let resource = &self.address.resource;
        let owner_kind = if is_built_in(group_of(&owner.api_version)) { owner.kind.as_str() } else { "" };
        // Network plugins and scanners keep a record of their own for each pod.
        if !is_built_in(resource.group()) {
            return matches!(owner_kind, "Pod" | "ReplicaSet");
        }
        match (&*resource.kind, owner_kind) {
            ("ControllerRevision" | "EndpointSlice", _) | ("Endpoints", "Service") => true,
            ("ReplicaSet", "Deployment") | ("Job", "CronJob") => owner.controller,
            ("Pod", "ReplicaSet" | "StatefulSet" | "DaemonSet" | "Job" | "ReplicationController") => owner.controller,
            // An ephemeral volume's claim starts with its pod's name. A StatefulSet's claim ends with it.
            ("PersistentVolumeClaim", "Pod") => {
                let name = &self.address.name;
                name.starts_with(&format!("{}-", owner.name)) && !name.ends_with(&format!("-{}", owner.name))
            }
            _ => false,
        }
    }
}

#[derive(Default)]
pub struct Census {
    entries: HashMap<String, CensusEntry>,
    /// By the owner's UID.
    dependents: HashMap<String, BTreeSet<String>>,
    /// By namespace, what could not be listed there. The empty namespace stands for the whole cluster.
    gaps: HashMap<String, Vec<BlindSpot>>,
}

impl Census {
    /// Reads what an object of this namespace can own, and returns the first thing that could not be read.
    /// A cluster-scoped object can own anything anywhere.
    pub async fn cover(&mut self, client: &Client, namespace: &str) -> Result<Option<&BlindSpot>> {
        let is_all_known = self.gaps.get("").is_some_and(Vec::is_empty);
        if !is_all_known && !self.gaps.contains_key(namespace) {
            let gaps = self.read(client, namespace).await?;
            self.gaps.insert(namespace.into(), gaps);
        }
        Ok(self.gaps.get(namespace).and_then(|gaps| gaps.first()))
    }

    async fn read(&mut self, client: &Client, namespace: &str) -> Result<Vec<BlindSpot>> {
        let (mut kinds, mut gaps) = stored_kinds(client).await?;
        kinds.retain(|kind| kind.namespaced || namespace.is_empty());
        let queries: Vec<_> = kinds.iter().map(|kind| kind.all().within(namespace).metadata()).collect();
        let reads: Vec<_> = queries.iter().map(|query| patiently(move || client.list_text(query))).collect();
        let mut listings = futures::stream::iter(reads).buffered(CONCURRENCY);
        for kind in &kinds {
            match listings.next().await {
                Some(Ok(listing)) => {
                    for text in &listing.items {
                        self.add(kind, serde_json::from_slice::<ListedMetadata>(text)?.metadata);
                    }
                }
                // A kind that has just been removed has no objects.
                Some(Err(error)) if !error.is_not_found() => {
                    gaps.push(BlindSpot::new(format!("{} objects", kind.kind), error));
                }
                Some(Err(_)) | None => {}
            }
        }
        Ok(gaps)
    }

    fn add(&mut self, kind: &Resource, metadata: Ancestry) {
        for owner in &metadata.owner_references {
            self.dependents.entry(owner.uid.clone()).or_default().insert(metadata.uid.clone());
        }
        let address = kind.at(&metadata.namespace, &metadata.name);
        self.entries.insert(
            metadata.uid.clone(),
            CensusEntry { address, uid: metadata.uid, owners: metadata.owner_references },
        );
    }

    /// What the garbage collector takes once this owner is gone. An object stays for as long as any owner does.
    pub fn orphaned_by(&self, owner_uid: &str, going: &HashSet<String>) -> Vec<CensusEntry> {
        let dependents = self.dependents.get(owner_uid).into_iter().flatten().filter_map(|uid| self.entries.get(uid));
        let orphans =
            dependents.filter(|entry| !going.contains(&entry.uid) && self.lost_owners(entry, going).is_some());
        sorted(orphans)
    }

    /// The UIDs of its owners, unless one of them is known to stay.
    pub fn lost_owners(&self, entry: &CensusEntry, going: &HashSet<String>) -> Option<Vec<String>> {
        let stays = |owner: &OwnerRef| self.entries.contains_key(&owner.uid) && !going.contains(&owner.uid);
        if entry.owners.iter().any(stays) {
            return None;
        }
        Some(entry.owners.iter().map(|owner| owner.uid.clone()).collect())
    }

    pub fn matching(&self, is_wanted: impl Fn(&CensusEntry) -> bool) -> Vec<CensusEntry> {
        sorted(self.entries.values().filter(|entry| is_wanted(entry)))
    }

    /// An object that would go with those in `going`, and that the plan neither deletes nor detaches.
    pub fn first_unexpected(&self, mut going: HashSet<String>, detached: &BTreeSet<String>) -> Option<Address> {
        let mut queue: Vec<String> = going.iter().cloned().collect();
        while let Some(uid) = queue.pop() {
            for entry in self.orphaned_by(&uid, &going) {
                if entry.is_transient() {
                    going.insert(entry.uid.clone());
                    queue.push(entry.uid);
                } else if !detached.contains(&entry.uid) {
                    return Some(entry.address);
                }
            }
        }
        None
    }
}

/// The order of a plan's steps must not depend on chance.
fn sorted<'a>(entries: impl Iterator<Item = &'a CensusEntry>) -> Vec<CensusEntry> {
    let mut entries: Vec<CensusEntry> = entries.cloned().collect();
    entries.sort_by(|a, b| a.address.cmp(&b.address));
    entries
}

/// Each kind once, and the API groups that did not say which kinds they have.
async fn stored_kinds(client: &Client) -> Result<(Vec<Resource>, Vec<BlindSpot>)> {
    let mut versions = patiently(|| client.group_versions()).await?;
    // Metrics are computed and not stored, and their server is often what is down.
    versions.retain(|version| !group_of(version).ends_with("metrics.k8s.io"));
    let reads: Vec<_> = versions.iter().map(|version| patiently(move || client.stored_kinds(version))).collect();
    let answers: Vec<_> = futures::stream::iter(reads).buffered(CONCURRENCY).collect().await;
    let mut kinds: Vec<Resource> = Vec::new();
    let mut gaps = Vec::new();
    for (version, answer) in versions.iter().zip(answers) {
        match answer {
            Ok(found) => {
                for kind in found {
                    let is_harmless = is_built_in(kind.group()) && HARMLESS.contains(&&*kind.kind);
                    let is_known = kinds.iter().any(|known| known.group() == kind.group() && known.kind == kind.kind);
                    if !is_harmless && !is_known {
                        kinds.push(kind);
                    }
                }
            }
            Err(error) if error.is_not_found() => {}
            Err(error) => gaps.push(BlindSpot::new(format!("the kinds of {version}"), error)),
        }
    }
    Ok((kinds, gaps))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(api_version: &'static str, kind: &'static str, name: &str, owner: (&str, &str)) -> CensusEntry {
        let resource = Resource { api_version: api_version.into(), kind: kind.into(), ..Resource::POD };
        let (owner_version, owner_kind) = owner;
        let owner = OwnerRef {
            api_version: owner_version.into(),
            kind: owner_kind.into(),
            name: "web-0".into(),
            uid: "owner".into(),
            controller: true,
        };
        CensusEntry { address: resource.at("shop", name), uid: name.into(), owners: vec![owner] }
    }

    #[test]
    fn only_what_a_rollout_replaces_anyway_is_transient() {
        for (entry, expected) in [
            (entry("apps/v1", "ReplicaSet", "a", ("apps/v1", "Deployment")), true),
            (entry("v1", "Pod", "a", ("apps/v1", "StatefulSet")), true),
            (entry("v1", "Pod", "a", ("db.example.com/v1", "Cluster")), false),
            (entry("v1", "Pod", "a", ("db.example.com/v1", "StatefulSet")), false),
            (entry("net.example.com/v1", "Endpoint", "a", ("v1", "Pod")), true),
            (entry("v1", "Secret", "a", ("v1", "Pod")), false),
            (entry("v1", "PersistentVolumeClaim", "web-0-scratch", ("v1", "Pod")), true),
            (entry("v1", "PersistentVolumeClaim", "data-web-0", ("v1", "Pod")), false),
            (entry("v1", "PersistentVolumeClaim", "web-0-web-0", ("v1", "Pod")), false),
        ] {
            assert_eq!(entry.is_transient(), expected, "{} of {}", entry.address, entry.owners[0].kind);
        }
    }
}
