//! The status of each of a release's objects now, and which of them is the cause of the others' trouble.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;
use strum::IntoEnumIterator;

use super::tree::{Member, Relation, Sight, Tree};
use crate::cluster::Error;
use crate::diagnose::examination::Examination;
use crate::k8s::{ObjectId, ObjectStatus, Pod, is_awaited, non_empty};
use crate::text::age;

pub struct Objects {
    pub tree: Arc<Tree>,
    /// One for each member.
    statuses: Vec<ObjectStatus>,
    now: Timestamp,
}

/// One line of the tree, as it is shown.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JudgedObject {
    pub id: ObjectId,
    pub parent: Option<ObjectId>,
    pub depth: usize,
    pub relation: Relation,
    pub status: ObjectStatus,
    pub detail: String,
    /// The node of a pod that has one.
    pub node: Option<String>,
}

/// How many objects have each status. The pods of workloads are left out, since they are not always read.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct ObjectCounts(BTreeMap<ObjectStatus, usize>);

impl ObjectCounts {
    pub fn of(&self, status: ObjectStatus) -> usize {
        self.0.get(&status).copied().unwrap_or(0)
    }
}

impl Objects {
    /// `is_troubled` says whether a workload's pods have been wrong for too long, which only they can tell.
    pub fn new(tree: Arc<Tree>, now: Timestamp, is_troubled: impl Fn(&Member) -> Option<bool>) -> Self {
        let status = |member: &Member| match (member.judgement.at(now), is_troubled(member)) {
            (_, Some(true)) => ObjectStatus::Broken,
            (ObjectStatus::Broken, Some(false)) if member.dangling.is_none() && !member.has_health_check => {
                ObjectStatus::Waiting
            }
            (status, _) => status,
        };
        let mut statuses: Vec<ObjectStatus> = tree.members.iter().map(status).collect();
        // An owner cannot be fine, or merely waiting, while what it is made of is broken.
        for (place, member) in tree.members.iter().enumerate().rev() {
            let is_broken = member.relation == Relation::Owned && statuses.get(place) == Some(&ObjectStatus::Broken);
            if let Some(owner) = member.parent.filter(|_| is_broken).and_then(|parent| statuses.get_mut(parent)) {
                *owner = ObjectStatus::Broken;
            }
        }
        Self { tree, statuses, now }
    }

    /// Each member with its place and its status.
    pub fn all(&self) -> impl Iterator<Item = (usize, &Member, ObjectStatus)> + Clone {
        self.tree
            .members
            .iter()
            .zip(&self.statuses)
            .enumerate()
            .map(|(place, (member, status))| (place, member, *status))
    }

    pub fn having(&self, wanted: ObjectStatus) -> impl Iterator<Item = (usize, &Member)> {
        self.all().filter(move |(.., status)| *status == wanted).map(|(place, member, _)| (place, member))
    }

    pub fn counts(&self) -> ObjectCounts {
        ObjectCounts(ObjectStatus::iter().map(|status| (status, self.having(status).count())).collect())
    }

    /// The objects of the manifest that Helm waits for, and that are not ready.
    pub fn awaited(&self) -> impl Iterator<Item = (usize, &Member)> {
        let is_awaited = |member: &Member| {
            let is_own_fault = member.dangling.is_none() || member.id.kind == "PersistentVolumeClaim";
            // Helm asks of a Service only that it has an address.
            let counts = member.id.kind != "Service" || member.quote().is_some();
            member.relation == Relation::Listed
                && member.sight.object().is_some_and(|object| is_awaited(object.kind))
                && is_own_fault
                && counts
        };
        self.all()
            .filter(move |(_, member, status)| status.is_unready() && is_awaited(member))
            .map(|(place, it, _)| (place, it))
    }

    /// The members that should have been read and were not, each with the error if there was one.
    pub fn unread(&self) -> impl Iterator<Item = (&Member, Option<&Error>)> {
        self.tree.members.iter().filter_map(|member| match &member.sight {
            Sight::Loading => Some((member, None)),
            Sight::Unread(error) => Some((member, Some(error))),
            Sight::Seen(_) | Sight::Gone | Sight::KindGone | Sight::NoStatus => None,
        })
    }

    /// A member that says something which no rule understands. That may well be a failure.
    pub fn not_understood(&self) -> Option<&Member> {
        let says_something = |member: &&Member| {
            let object = member.sight.object();
            object.is_some_and(|it| member.has_health_check || it.custom().is_some_and(|custom| custom.has_status))
        };
        self.having(ObjectStatus::Unjudged).map(|(_, member)| member).find(says_something)
    }

    /// Whether every object that could say something was read.
    pub fn are_all_read(&self) -> bool {
        self.tree.is_listed && !self.tree.is_cut_short && self.unread().next().is_none()
    }

    /// The way from this member down to the deepest broken object below it, which is the cause.
    pub fn chain_from(&self, place: usize) -> Vec<&Member> {
        let mut places = vec![place];
        while let Some(next) = places.last().and_then(|last| self.broken_below(*last).find(|it| !places.contains(it))) {
            places.push(next);
        }
        places.into_iter().filter_map(|place| self.tree.members.get(place)).collect()
    }

    /// The broken members that this one owns or depends on.
    pub fn broken_below(&self, place: usize) -> impl Iterator<Item = usize> {
        let needed = self.tree.members.get(place).map_or(&[][..], |member| &member.depends_on);
        let is_below = move |other: &usize, member: &Member| {
            needed.contains(other) || (member.parent == Some(place) && member.relation == Relation::Owned)
        };
        self.having(ObjectStatus::Broken).filter(move |(other, member)| is_below(other, member)).map(|(other, _)| other)
    }

    pub fn place_of(&self, id: &ObjectId) -> Option<usize> {
        self.tree.members.iter().position(|member| member.id == *id)
    }

    /// The member's name and its own words, as a sentence.
    pub fn describe(&self, member: &Member) -> String {
        let is_pod = member.sight.object().is_some_and(|object| object.pod().is_some());
        format!("{}{} {}", member.id, if is_pod { "" } else { ":" }, member.judgement.detail_at(self.now))
    }

    /// The same, with how long it has been so.
    pub fn describe_with_age(&self, member: &Member) -> String {
        match member.judgement.since {
            Some(since) if since <= self.now => {
                format!("{} (for {})", self.describe(member), age(Some(since), self.now))
            }
            _ => self.describe(member),
        }
    }

    /// Every object below its parent, the worst first, with the pods that have been read for each workload.
    pub fn listing(&self, seen: &Examination) -> Vec<JudgedObject> {
        let mut children: BTreeMap<Option<usize>, Vec<(usize, &Member, ObjectStatus)>> = BTreeMap::new();
        for entry in self.all() {
            children.entry(entry.1.parent).or_default().push(entry);
        }
        let mut below = |parent: Option<usize>| {
            let mut found = children.remove(&parent).unwrap_or_default();
            found.sort_by_key(|(_, member, status)| (*status, member.workload().is_none()));
            found.into_iter().rev()
        };
        let mut listing = Vec::new();
        let mut stack = Vec::from_iter(below(None));
        while let Some((place, member, status)) = stack.pop() {
            let depth = self.tree.ancestry(place).count() - 1;
            let own_pod = member.sight.object().and_then(|object| object.pod());
            listing.push(JudgedObject {
                id: member.id.clone(),
                parent: member.parent.and_then(|parent| self.tree.members.get(parent)).map(|parent| parent.id.clone()),
                depth,
                relation: member.relation,
                status,
                detail: self.detail(place, member, status),
                node: own_pod.and_then(node_of),
            });
            let pods = member.workload().map_or(&[][..], |workload| seen.pods_of(&workload.key));
            listing.extend(pods.iter().filter(|pod| !pod.has_ended).map(|pod| self.of_pod(pod, member, depth + 1)));
            stack.extend(below(Some(place)));
        }
        listing
    }

    fn detail(&self, place: usize, member: &Member, status: ObjectStatus) -> String {
        let is_inherited = status == ObjectStatus::Broken && !member.judgement.at(self.now).is_unready();
        match self.broken_below(place).next().and_then(|below| self.tree.members.get(below)) {
            Some(below) if is_inherited && member.workload().is_none() => format!("its {} is broken", below.id),
            _ => member.judgement.detail_at(self.now).into(),
        }
    }

    fn of_pod(&self, pod: &Pod, workload: &Member, depth: usize) -> JudgedObject {
        let judgement = pod.judgement();
        JudgedObject {
            id: ObjectId::at(&pod.address),
            parent: Some(workload.id.clone()),
            depth,
            relation: Relation::Owned,
            status: judgement.at(self.now),
            detail: judgement.detail,
            node: node_of(pod),
        }
    }
}

fn node_of(pod: &Pod) -> Option<String> {
    non_empty(&pod.node).map(str::to_owned)
}
