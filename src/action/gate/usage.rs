//! What would still need an object once a plan has run.

use std::collections::HashSet;

use serde_json::Value;

use crate::cluster::{Address, Resource};
use crate::k8s::{Link, ObjectId, workload};
use crate::store::{Graph, Node};

/// The cluster as a plan would leave it.
pub struct Afterwards<'a> {
    graph: &'a Graph,
    /// By UID.
    going: &'a HashSet<String>,
    written: Vec<Node>,
    /// The workloads among them whose pods are all replaced.
    rolled: HashSet<ObjectId>,
    /// Objects that stay only because of their keep policy. Their chart means its pods to go without them.
    left_behind: Vec<&'a Address>,
}

impl<'a> Afterwards<'a> {
    pub fn new(
        graph: &'a Graph,
        going: &'a HashSet<String>,
        written: &[(Address, Value)],
        left_behind: Vec<&'a Address>,
    ) -> Self {
        let rolled = written.iter().filter(|(_, object)| workload::replaces_pods(object));
        Self {
            graph,
            going,
            written: written.iter().map(|(address, object)| Node::new(address.clone(), object)).collect(),
            rolled: rolled.map(|(address, _)| ObjectId::at(address)).collect(),
            left_behind,
        }
    }

    /// Says what needs this object, if anything does.
    pub fn need_for(&self, node: &Node) -> Option<String> {
        if let Some(user) = self.user_of(&node.address) {
            return Some(format!("{} uses it", named(user, node)));
        }
        let service = self.staying(|other| other.selects(node)).find(|other| self.is_left_without_pods(other))?;
        Some(format!("{} sends traffic to its pods and to no others", named(service, node)))
    }

    pub fn applier_of<'b>(&'b self, address: &'b Address) -> Option<&'b Node> {
        let mut linked = self.graph.linking_to(address);
        linked
            .find(|(node, link)| matches!(link, Link::Applies(_)) && !self.going.contains(&node.uid))
            .map(|(node, _)| node)
    }

    fn user_of<'b>(&'b self, address: &'b Address) -> Option<&'b Node> {
        let live = self.graph.linking_to(address).map(|(node, _)| node).filter(|node| self.stays(node));
        let user = self.written.iter().chain(live).find(|node| node.uses(address))?;
        Some(self.graph.workload_of(user))
    }

    fn is_left_without_pods(&self, service: &Node) -> bool {
        let id = ObjectId::at(&service.address);
        let is_left_behind = self.left_behind.iter().any(|address| id.is_at(address));
        id.is_at(&Resource::SERVICE.at(&id.namespace, &id.name))
            && (!is_left_behind || self.user_of(&service.address).is_some())
            && self.staying(|other| service.selects(other)).next().is_none()
    }

    fn staying(&self, is_wanted: impl Fn(&Node) -> bool + Copy) -> impl Iterator<Item = &Node> {
        let live = self.graph.nodes().filter(move |node| is_wanted(node) && self.stays(node));
        self.written.iter().filter(move |node| is_wanted(node)).chain(live)
    }

    /// Whether a live object is still there afterwards, as it is now.
    fn stays(&self, node: &Node) -> bool {
        let is_rewritten = || {
            self.written.iter().any(|written| {
                written.address.name == node.address.name && ObjectId::at(&written.address).is_at(&node.address)
            })
        };
        let is_replaced = || self.rolled.contains(&ObjectId::at(&self.graph.workload_of(node).address));
        !node.is_over && !self.going.contains(&node.uid) && !is_rewritten() && !is_replaced()
    }
}

/// With its namespace, if that is not the namespace of the object in question.
pub fn named(node: &Node, beside: &Node) -> String {
    let Address { namespace, .. } = &node.address;
    if namespace.is_empty() || *namespace == beside.address.namespace {
        node.address.to_string()
    } else {
        format!("{} in {namespace}", node.address)
    }
}
