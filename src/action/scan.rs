//! Reads into a graph every object that can own, apply or use an object of some namespace.

use std::collections::{BTreeSet, HashMap, HashSet};

use futures::StreamExt;

use super::retry::with_retries;
use crate::cluster::{Address, BlindSpot, Client, Error, Query, Resource, Result, group_of, limits, parse_object};
use crate::json::Json;
use crate::k8s::{has_references, is_built_in};
use crate::store::{Graph, Node};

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

#[derive(Default)]
pub struct NamespaceScan {
    pub graph: Graph,
    /// What came of each list that has been made.
    listed: HashMap<Query, Option<Error>>,
    /// By namespace, the first thing that could not be read there. The empty namespace stands for the whole cluster.
    gaps: HashMap<String, Option<BlindSpot>>,
    /// The user's permissions end at some namespaces, so references from outside them are not known.
    pub is_confined: bool,
}

impl NamespaceScan {
    /// Returns the first thing that could not be read, although it may own or use an object of this namespace.
    pub async fn cover(&mut self, client: &Client, namespace: &str) -> Result<Option<BlindSpot>> {
        if let Some(gap) = self.gaps.get(namespace) {
            return Ok(gap.clone());
        }
        let (kinds, mut gaps) = stored_kinds(client).await?;
        let queries = kinds.iter().filter_map(|kind| query_for(kind, namespace)).collect();
        let mut narrower = Vec::new();
        for (query, error) in self.list(client, queries).await? {
            if error.is_forbidden() && query.namespace != namespace {
                self.is_confined = true;
                narrower.extend(query.resource.namespaced.then(|| query.within(namespace)));
            } else {
                gaps.push(gap(&query, error));
            }
        }
        gaps.extend(self.list(client, narrower).await?.into_iter().map(|(query, error)| gap(&query, error)));
        Ok(self.gaps.entry(namespace.into()).or_insert(gaps.into_iter().next()).clone())
    }

    /// Makes the lists that have not been made yet. Returns those that failed, now or earlier.
    async fn list(&mut self, client: &Client, queries: Vec<Query>) -> Result<Vec<(Query, Error)>> {
        let new = queries.iter().filter(|query| !self.listed.contains_key(query));
        let reads = new.map(|query| async move { (query, with_retries(|| client.list_text(query)).await) });
        let mut listings = limits::BATCH.stream(reads);
        while let Some((query, listing)) = listings.next().await {
            for text in listing.iter().flat_map(|listing| &listing.items) {
                self.add(query, text)?;
            }
            // A kind that has just been removed has no objects.
            self.listed.insert(query.clone(), listing.err().filter(|error| !error.is_not_found()));
        }
        Ok(queries.iter().filter_map(|query| Some((query.clone(), self.listed.get(query)?.clone()?))).collect())
    }

    fn add(&mut self, query: &Query, text: &[u8]) -> Result<()> {
        let object = parse_object(&query.resource, text)?;
        let node = Node::new(query.resource.at(object.namespace(), object.name()), &object);
        // Its metadata must not replace the whole object.
        if !query.metadata_only || self.graph.with_uid(&node.uid).is_none() {
            self.graph.insert(node);
        }
        Ok(())
    }

    /// What the garbage collector takes once this owner is gone. An object stays for as long as any owner does.
    pub fn orphaned_by(&self, owner_uid: &str, going: &HashSet<String>) -> Vec<Node> {
        let is_orphan = |node: &&Node| !going.contains(&node.uid) && self.staying_owner(node, going).is_none();
        self.graph.owned_by(owner_uid).filter(is_orphan).cloned().collect()
    }

    pub fn staying_owner(&self, node: &Node, going: &HashSet<String>) -> Option<&Node> {
        node.owners().filter(|owner| !going.contains(&owner.uid)).find_map(|owner| self.graph.with_uid(&owner.uid))
    }

    /// An object that would go with those in `going`, and is not `detached`. Adds the pods and their like.
    pub fn first_unexpected(&self, going: &mut HashSet<String>, detached: &BTreeSet<String>) -> Option<Address> {
        let mut queue: Vec<String> = going.iter().cloned().collect();
        while let Some(uid) = queue.pop() {
            for node in self.orphaned_by(&uid, going) {
                if node.is_transient() {
                    going.insert(node.uid.clone());
                    queue.push(node.uid);
                } else if !detached.contains(&node.uid) {
                    return Some(node.address);
                }
            }
        }
        None
    }
}

/// Returns `None` for a kind that can have no link to an object of this namespace.
fn query_for(kind: &Resource, namespace: &str) -> Option<Query> {
    let is_built_in = is_built_in(kind.group());
    // These are large or many. What a ReplicaSet or a pod needs from the whole cluster, its workload says too.
    let is_bulky = match &*kind.kind {
        "ReplicaSet" | "CustomResourceDefinition" | "CiliumEndpoint" | "CiliumIdentity" => true,
        "Pod" => namespace.is_empty(),
        other => other.ends_with("Report"),
    };
    if is_bulky || !has_references(kind.group(), &kind.kind) {
        return (kind.namespaced || namespace.is_empty()).then(|| kind.all().within(namespace).metadata());
    }
    // Of Kubernetes' own kinds, only a RoleBinding can name an object of another namespace.
    let stays_within = is_built_in && kind.kind != "RoleBinding";
    Some(if stays_within { kind.all().within(namespace) } else { kind.all() })
}

fn gap(query: &Query, error: Error) -> BlindSpot {
    BlindSpot::new(format!("{} objects", query.resource.kind), error)
}

/// Each kind once, and the API groups that did not say which kinds they have.
async fn stored_kinds(client: &Client) -> Result<(Vec<Resource>, Vec<BlindSpot>)> {
    let mut versions = with_retries(|| client.group_versions()).await?;
    // Metrics are computed and not stored, and their server is often what is down.
    versions.retain(|version| !group_of(version).ends_with("metrics.k8s.io"));
    let reads = versions.iter().map(|version| with_retries(move || client.stored_kinds(version)));
    let answers = limits::BATCH.run(reads).await;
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
