//! Decides which of some objects may be deleted together.

use std::collections::{BTreeMap, HashSet};

use futures::TryStreamExt;
use serde_json::Value;

use super::cascade::Walk;
use super::data::is_kept_by_policy;
use super::decision::{Decision, KeepReason};
use super::rivals::rival_for;
use super::scope::Gate;
use super::usage::{Afterwards, named};
use crate::action::scan::NamespaceScan;
use crate::cluster::{Address, BlindSpot, Resource, limits};
use crate::flux::{Owner, Ownership};
use crate::helm::Object;
use crate::json::Json;
use crate::k8s::{HOOK, Link, has_keep_policy, is_built_in, managed_fields, workload};
use crate::store::{ClusterObject, Node};

/// The labels by which charts name their release, and by which their hooks find its claims.
const INSTANCE_LABELS: [&str; 2] = ["app.kubernetes.io/instance", "release"];

#[derive(Clone)]
pub struct Candidate {
    pub found: ClusterObject,
    pub role: Role,
}

/// Why a plan wants an object gone, which decides what counts as evidence that it is the plan's to delete.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// It is one of the release's objects. The policy is its manifest's.
    Listed { has_keep_policy: bool },
    /// It has the name of one of the release's hooks. Whatever uses it loses nothing if it is made again at once.
    Hook { is_made_again: bool },
    /// It is one of the release's objects, and the next upgrade makes it again.
    Replaced,
    /// It stores a revision.
    Record,
    /// A Kustomization has applied it, and Git no longer has it.
    Pruned,
}

impl Role {
    fn is_made_again(self) -> bool {
        matches!(self, Self::Replaced | Self::Hook { is_made_again: true })
    }
}

impl Candidate {
    pub fn listed(object: &Object, found: ClusterObject) -> Self {
        Self { found, role: Role::Listed { has_keep_policy: has_keep_policy(&object.body) } }
    }
}

impl Gate<'_> {
    /// The decision of each candidate, if all those that can go are deleted together.
    pub async fn assess(&self, candidates: &[Candidate]) -> anyhow::Result<Vec<Decision>> {
        let claims = candidates.iter().map(|candidate| self.other_claim(candidate));
        let claims: Vec<_> = limits::BATCH.stream(claims).try_collect().await?;
        // By the candidate's place in the order.
        let mut obstacles: BTreeMap<usize, KeepReason> =
            claims.into_iter().enumerate().filter_map(|(index, claim)| Some((index, claim?))).collect();
        // By UID, what would go along with a candidate and is still needed.
        let mut needed: BTreeMap<String, String> = BTreeMap::new();
        let mut scan = self.context.scan.lock().await;
        // What is kept must be spared by the others too, and needs objects itself. So this runs until it settles.
        loop {
            let known_before = obstacles.len() + needed.len();
            let mut walk = Walk::new(self, &mut scan, &needed);
            for (index, Candidate { found, .. }) in candidates.iter().enumerate() {
                if obstacles.contains_key(&index) { walk.keep(found) } else { walk.delete(found) }
            }
            let mut decisions = Vec::new();
            for (index, candidate) in candidates.iter().enumerate() {
                decisions.push(match obstacles.get(&index) {
                    Some(obstacle) => Decision::Keep(obstacle.clone()),
                    None => walk.follow(&candidate.found).await?,
                });
            }
            let going = walk.into_going();
            // The scan has only the metadata of some kinds.
            for ClusterObject { address, live } in candidates.iter().map(|candidate| &candidate.found) {
                scan.graph.insert(Node::new(address.clone(), live));
            }
            let left_behind = candidates
                .iter()
                .zip(&decisions)
                .filter(|(_, decision)| matches!(decision, Decision::Keep(KeepReason::Policy)));
            let left_behind: Vec<&Address> = left_behind.map(|(candidate, _)| &candidate.found.address).collect();
            let afterwards = Afterwards::new(&scan.graph, &going, self.written, left_behind);
            for (index, (candidate, decision)) in candidates.iter().zip(&decisions).enumerate() {
                let obstacle = match decision {
                    Decision::Keep(obstacle) => Some(obstacle.clone()),
                    Decision::Delete(consequences) => {
                        for (found, _) in &consequences.taken {
                            let need = afterwards.need_for(&Node::new(found.address.clone(), &found.live));
                            needed.extend(need.map(|need| (found.live.uid().into(), need)));
                        }
                        wanted_afterwards(candidate, &afterwards, &scan, &going)
                    }
                };
                obstacles.extend(obstacle.map(|obstacle| (index, obstacle)));
            }
            if obstacles.len() + needed.len() == known_before {
                return Ok(decisions);
            }
        }
    }

    /// A volume claim that belongs with these objects and is not among them. They must have been assessed.
    pub async fn claim_of_release(&self, objects: impl Iterator<Item = &ClusterObject>) -> Option<Address> {
        let objects: Vec<(Node, &ClusterObject)> =
            objects.map(|found| (Node::new(found.address.clone(), &found.live), found)).collect();
        let is_marked_ours = |claim: &Node| {
            self.ours.iter().any(|owner| {
                let Owner::Release { namespace, name } = owner else { return false };
                let has_label = claim.address.namespace == *namespace
                    && INSTANCE_LABELS.iter().any(|label| claim.labels.get(*label) == Some(name));
                has_label
                    || claim.links.contains(&Link::DeployedBy { namespace: namespace.clone(), release: name.clone() })
            })
        };
        let scan = self.context.scan.lock().await;
        let mut claims = scan.graph.nodes().filter(|node| node.address.resource == Resource::CLAIM);
        let claim = claims.find(|claim| {
            let is_mounted = |(node, found): &(Node, &ClusterObject)| {
                node.uses(&claim.address) || is_from_template(&claim.address, &found.live)
            };
            objects.iter().all(|(node, _)| node.uid != claim.uid)
                && (is_marked_ours(claim) || objects.iter().any(is_mounted))
        });
        claim.map(|claim| claim.address.clone())
    }

    /// Why an object is not this plan's to delete, going by its own marks and by the other releases.
    pub async fn other_claim(&self, candidate: &Candidate) -> anyhow::Result<Option<KeepReason>> {
        let ClusterObject { address, live } = &candidate.found;
        let ownership = Ownership::of(live, self.ours);
        let (has_keep_policy, is_ours) = match candidate.role {
            Role::Record => return Ok(None),
            Role::Pruned => (false, true),
            Role::Listed { has_keep_policy } => (has_keep_policy, ownership == Ownership::Ours),
            Role::Replaced => (false, ownership == Ownership::Ours),
            // Helm does not mark a hook's objects with their release.
            Role::Hook { .. } => {
                let is_made_by_helm = live.annotation(HOOK).is_some() || managed_fields::helm_manager(live).is_some();
                (false, ownership == Ownership::Ours || is_made_by_helm)
            }
        };
        if let Ownership::Other(owner) = ownership {
            return Ok(Some(KeepReason::Foreign(format!("{owner} owns it"))));
        }
        let may_list_it = if candidate.role.is_made_again() { self.ours } else { &[] };
        if let Some(other) = self.neighbours.release_listing(address, may_list_it) {
            return Ok(Some(KeepReason::Shared(other.clone())));
        }
        if has_keep_policy || is_kept_by_policy(live) {
            return Ok(Some(KeepReason::Policy));
        }
        if candidate.role == Role::Pruned {
            return Ok(None);
        }
        if let Some(rival) = rival_for(self.context, live, self.ours).await? {
            return Ok(Some(KeepReason::Foreign(rival.reason)));
        }
        // A hook that has ended is of no more use to either release.
        if !workload::has_ended(live)
            && let Some(other) = self.neighbours.release_with_hook(address, self.ours)
        {
            return Ok(Some(KeepReason::Foreign(format!("release {} has a hook of that name too", other.meta.key))));
        }
        let unverified = "unverified: no label or annotation shows that this release owns it";
        Ok((!is_ours).then(|| KeepReason::Foreign(unverified.into())))
    }
}

/// Why what stays would still want a candidate that could go otherwise.
fn wanted_afterwards(
    Candidate { found, role }: &Candidate,
    afterwards: &Afterwards,
    scan: &NamespaceScan,
    going: &HashSet<String>,
) -> Option<KeepReason> {
    if *role == Role::Record {
        return None;
    }
    let node = Node::new(found.address.clone(), &found.live);
    if let Some(owner) = scan.staying_owner(&node, going) {
        return Some(KeepReason::Foreign(format!("{} owns it", named(owner, &node))));
    }
    if *role != Role::Pruned
        && let Some(applier) = afterwards.applier_of(&found.address)
    {
        return Some(KeepReason::Foreign(format!("{} applies it", named(applier, &node))));
    }
    if role.is_made_again() {
        return None;
    }
    if let Some(need) = afterwards.need_for(&node) {
        return Some(KeepReason::InUse(need));
    }
    // Flux's sources, gateways and their like are there to be used from other namespaces.
    let may_be_shared = !is_built_in(found.address.resource.group());
    (may_be_shared && scan.is_confined)
        .then(|| KeepReason::Unread(BlindSpot::new("the other namespaces", "you may not list objects there")))
}

/// A StatefulSet names each claim after its template, itself and an ordinal.
fn is_from_template(claim: &Address, set: &Value) -> bool {
    let stem = claim.name.rsplit_once('-').map_or("", |(stem, _)| stem);
    let mut templates = set.items("spec.volumeClaimTemplates").iter();
    claim.namespace == set.namespace()
        && templates.any(|template| stem == format!("{}-{}", template.name(), set.name()))
}
