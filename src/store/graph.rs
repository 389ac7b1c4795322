//! An index of objects and their links, which answers backwards: who owns, applies, uses or selects this?

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde_json::Value;

use crate::cluster::{Address, Selector, group_of};
use crate::json::Json;
use crate::k8s::{Link, ObjectId, OwnerRef, is_built_in, labels_at, links, workload};

const MOST_OWNERS: usize = 8;

/// The little that is kept of an object.
#[derive(Clone)]
pub struct Node {
    pub address: Address,
    /// It is empty for an object that does not exist yet.
    pub uid: String,
    pub links: Vec<Link>,
    pub labels: BTreeMap<String, String>,
    /// The labels of the pods that it keeps running, or its own if it is a pod.
    pod_labels: Option<BTreeMap<String, String>>,
    /// It is a Job or a pod that has ended or is ending, and so needs nothing any more.
    pub is_over: bool,
}

impl Node {
    /// `object` may be the metadata alone.
    pub fn new(address: Address, object: &Value) -> Self {
        let labels_of = |object: &Value| labels_at(object, "metadata.labels");
        let template = workload::pod_template(object);
        let keeps_pods = !template.is_null() && !matches!(object.kind(), "Job" | "CronJob");
        let is_ending = object.kind() == "Pod" && !object.at("metadata.deletionTimestamp").is_null();
        Self {
            uid: object.uid().into(),
            links: links(object, &address.namespace),
            labels: labels_of(object),
            pod_labels: keeps_pods.then(|| labels_of(template)),
            is_over: is_ending || workload::has_ended(object),
            address,
        }
    }

    pub fn owners(&self) -> impl Iterator<Item = &OwnerRef> {
        self.links.iter().filter_map(|link| if let Link::OwnedBy(owner) = link { Some(owner) } else { None })
    }

    pub fn uses(&self, address: &Address) -> bool {
        self.links.iter().any(|link| link.is_use_of(address))
    }

    /// Whether it picks the pods of the other object.
    pub fn selects(&self, other: &Node) -> bool {
        let Some(labels) = &other.pod_labels else { return false };
        let matches = |selector: &Selector| selector.matches(|key| labels.get(key).map(String::as_str));
        self.address.namespace == other.address.namespace
            && self.links.iter().any(|link| matches!(link, Link::Selects(selector) if matches(selector)))
    }

    /// Whether it is only part of how its owner runs, and comes and goes with every rollout anyway.
    pub fn is_transient(&self) -> bool {
        self.owners().any(|owner| self.is_part_of(owner))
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

/// Every answer is in the order of the objects' ids, so that the same objects always give the same result.
#[derive(Default)]
pub struct Graph {
    nodes: BTreeMap<ObjectId, Node>,
    by_uid: HashMap<String, ObjectId>,
    /// By the owner's UID.
    dependents: HashMap<String, BTreeSet<ObjectId>>,
    /// By the kind and name that they refer to.
    referrers: HashMap<(String, String), BTreeSet<ObjectId>>,
}

impl Graph {
    /// Replaces what was known of the object. Its old links may stay in the indexes, so each answer is checked.
    pub fn insert(&mut self, node: Node) {
        let id = ObjectId::at(&node.address);
        for owner in node.owners() {
            self.dependents.entry(owner.uid.clone()).or_default().insert(id.clone());
        }
        for reference in node.links.iter().filter_map(Link::reference) {
            self.referrers.entry((reference.kind.clone(), reference.name.clone())).or_default().insert(id.clone());
        }
        self.by_uid.insert(node.uid.clone(), id.clone());
        self.nodes.insert(id, node);
    }

    pub fn nodes(&self) -> impl Iterator<Item = &Node> {
        self.nodes.values()
    }

    pub fn get(&self, address: &Address) -> Option<&Node> {
        self.nodes.get(&ObjectId::at(address))
    }

    pub fn with_uid(&self, uid: &str) -> Option<&Node> {
        self.nodes.get(self.by_uid.get(uid)?).filter(|node| node.uid == uid)
    }

    pub fn owned_by<'a>(&'a self, uid: &'a str) -> impl Iterator<Item = &'a Node> {
        self.resolve(self.dependents.get(uid)).filter(move |node| node.owners().any(|owner| owner.uid == uid))
    }

    /// The objects that name this one, each with the link by which it does.
    pub fn linking_to<'a>(&'a self, address: &'a Address) -> impl Iterator<Item = (&'a Node, &'a Link)> {
        let key = (address.resource.kind.to_string(), address.name.clone());
        let all =
            self.resolve(self.referrers.get(&key)).flat_map(|node| node.links.iter().map(move |link| (node, link)));
        all.filter(|(_, link)| link.reference().is_some_and(|reference| reference.is_to(address)))
    }

    /// The workload that a pod runs for, or the object itself if it is no part of another.
    pub fn workload_of<'a>(&'a self, node: &'a Node) -> &'a Node {
        let above = |node: &'a Node| {
            node.owners().filter(|owner| node.is_part_of(owner)).find_map(|owner| self.with_uid(&owner.uid))
        };
        // Owner references can form a circle.
        std::iter::successors(Some(node), |node| above(node)).take(MOST_OWNERS).last().unwrap_or(node)
    }

    fn resolve<'a>(&'a self, ids: Option<&'a BTreeSet<ObjectId>>) -> impl Iterator<Item = &'a Node> {
        ids.into_iter().flatten().filter_map(|id| self.nodes.get(id))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::cluster::Resource;

    fn owned(api_version: &'static str, kind: &'static str, name: &str, owner: (&str, &str)) -> Node {
        let resource = Resource { api_version: api_version.into(), kind: kind.into(), ..Resource::POD };
        let owner =
            json!({"apiVersion": owner.0, "kind": owner.1, "name": "web-0", "uid": "owner", "controller": true});
        Node::new(resource.at("shop", name), &json!({"metadata": {"ownerReferences": [owner]}}))
    }

    #[test]
    fn only_what_a_rollout_replaces_anyway_is_transient() {
        for (node, expected) in [
            (owned("apps/v1", "ReplicaSet", "a", ("apps/v1", "Deployment")), true),
            (owned("v1", "Pod", "a", ("apps/v1", "StatefulSet")), true),
            (owned("v1", "Pod", "a", ("db.example.com/v1", "Cluster")), false),
            (owned("v1", "Pod", "a", ("db.example.com/v1", "StatefulSet")), false),
            (owned("net.example.com/v1", "Endpoint", "a", ("v1", "Pod")), true),
            (owned("v1", "Secret", "a", ("v1", "Pod")), false),
            (owned("v1", "PersistentVolumeClaim", "web-0-scratch", ("v1", "Pod")), true),
            (owned("v1", "PersistentVolumeClaim", "data-web-0", ("v1", "Pod")), false),
            (owned("v1", "PersistentVolumeClaim", "web-0-web-0", ("v1", "Pod")), false),
        ] {
            assert_eq!(node.is_transient(), expected, "{} of {}", node.address, node.owners().next().unwrap().kind);
        }
    }

    #[test]
    fn links_are_answered_backwards_and_end_when_their_object_drops_them() {
        let pod = |namespace: &str, secret: &str| {
            let object = json!({"kind": "Pod", "spec": {"imagePullSecrets": [{"name": secret}]}});
            Node::new(Resource::POD.at(namespace, "web"), &object)
        };
        let secret = Resource::SECRET.at("shop", "pull");
        let mut graph = Graph::default();
        graph.insert(pod("shop", "pull"));
        graph.insert(pod("elsewhere", "pull"));
        let users: Vec<&str> = graph.linking_to(&secret).map(|(node, _)| node.address.namespace.as_str()).collect();
        assert_eq!(users, ["shop"]);
        graph.insert(pod("shop", "another"));
        assert_eq!(graph.linking_to(&secret).count(), 0);
    }
}
