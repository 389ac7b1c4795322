//! The objects of a release and how they are joined. Nothing here depends on the time.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;

use crate::cluster::Error;
use crate::diagnose::cause::Cause;
use crate::json::hash_of;
use crate::k8s::{Judgement, Kind, LiveWorkload, ObjectId, ObjectStatus, Observed, Pod};
use crate::store::{ChangeCounts, Feed, Store};

#[derive(Default)]
pub struct Tree {
    /// A parent comes before its children.
    pub members: Vec<Member>,
    /// Whether a record or an inventory has said which objects the release has.
    pub is_listed: bool,
    /// It has more objects than a tree holds, so nothing is known of the rest.
    pub is_cut_short: bool,
    /// The kinds that it has asked the store about, and that therefore have to be listed.
    pub kinds: BTreeSet<Kind>,
    /// Those of them that had not been listed yet.
    pub awaited: Vec<Kind>,
    /// The namespaces that it has looked in, each with its version then. `None` stands for all.
    pub(super) versions: Vec<(Option<String>, u64)>,
    pub(super) changes: ChangeCounts,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Relation {
    /// The release's manifest has it.
    Listed,
    /// Its parent owns it.
    Owned,
    /// Its parent cannot work without it.
    Needed,
    /// It writes a Secret that its parent or the HelmRelease needs.
    Writer,
    /// Its parent refers to it, and the HelmRelease's Kustomization applies it.
    Beside,
}

/// What the store shows of one object.
#[derive(Clone)]
pub enum Sight {
    Seen(Arc<Observed>),
    Gone,
    /// The cluster does not serve its kind.
    KindGone,
    /// Its kind has no status, so it was not looked for.
    NoStatus,
    Loading,
    Unread(Error),
}

pub struct Member {
    pub id: ObjectId,
    pub relation: Relation,
    pub parent: Option<usize>,
    /// The members whose failure can explain its own, apart from those that it owns.
    pub depends_on: Vec<usize>,
    pub sight: Sight,
    /// Its own status, or that of its references if that is worse.
    pub judgement: Judgement,
    /// How it points at nothing, if that is what its judgement is about.
    pub dangling: Option<Dangling>,
    /// It is a Service whose selector matches no template, so only a list of pods can tell whether it has any.
    pub needs_pod_list: bool,
    /// The HelmRelease has expressions for it.
    pub has_health_check: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dangling {
    pub cause: Cause,
    pub is_proved: bool,
}

/// What an examination has to answer to. It is empty for a healthy release of usual objects.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TreeInputs {
    /// A hash of each message that a row can quote, and whose secrets have to be read first.
    pub quotes: BTreeSet<u64>,
    /// The objects that are read one by one, each with its resourceVersion.
    pub reads: Vec<(ObjectId, String)>,
}

impl Sight {
    pub fn object(&self) -> Option<&Arc<Observed>> {
        if let Self::Seen(object) = self { Some(object) } else { None }
    }
}

impl Member {
    pub fn workload(&self) -> Option<&Arc<LiveWorkload>> {
        self.sight.object()?.workload()
    }

    /// What the object itself says, if that can hold a secret. A workload gives only numbers.
    pub fn quote(&self) -> Option<&Judgement> {
        let object = self.sight.object().filter(|object| object.workload().is_none())?;
        object.judgement.status.is_unready().then_some(&object.judgement)
    }
}

impl Tree {
    pub fn workloads(&self) -> impl Iterator<Item = &Arc<LiveWorkload>> {
        self.members.iter().filter_map(Member::workload).filter(|workload| !workload.is_deleting)
    }

    /// The nodes of its pods. Those of workloads are known only while the store has the placements.
    pub fn nodes<'a>(&'a self, store: &'a Store) -> impl Iterator<Item = &'a String> {
        let workloads = self.members.iter().filter(|member| member.workload().is_some());
        let pods = self.pods().filter(|pod| !pod.has_ended).map(|pod| &pod.node);
        workloads.flat_map(|member| store.nodes_of(&member.id)).chain(pods).filter(|node| !node.is_empty())
    }

    /// The pods that belong to no workload, such as an operator's.
    pub fn pods(&self) -> impl Iterator<Item = &Pod> {
        self.members.iter().filter_map(|member| member.sight.object()?.pod())
    }

    /// The broken objects of Kubernetes' own kinds, which often give their reason only in an event.
    pub fn explained_by_events(&self, now: Timestamp) -> impl Iterator<Item = &ObjectId> {
        let is_terse =
            |object: &Observed| !object.kind.is_custom() && object.workload().is_none() && object.pod().is_none();
        let broken =
            self.members.iter().filter(move |it| it.judgement.at(now) == ObjectStatus::Broken && it.dangling.is_none());
        broken.filter(move |it| it.sight.object().is_some_and(|object| is_terse(object))).map(|it| &it.id)
    }

    pub fn inputs(&self) -> TreeInputs {
        let read = self.members.iter().filter(|member| member.needs_pod_list || member.has_health_check);
        TreeInputs {
            quotes: self.members.iter().filter_map(Member::quote).map(|quote| hash_of(&quote.detail)).collect(),
            reads: read.filter_map(|it| Some((it.id.clone(), it.sight.object()?.resource_version.clone()))).collect(),
        }
    }

    /// Whether nothing that it was made from has changed in the store.
    pub fn is_current(&self, store: &Store) -> bool {
        (self.changes.of_others, self.changes.of_appliers) == (store.changes.of_others, store.changes.of_appliers)
            && !self.awaited.iter().any(|kind| store.has_loaded([Feed::Objects(*kind)]))
            && self.versions.iter().all(|(namespace, then)| store.objects.version(namespace.as_deref()) == *then)
    }

    /// Differs whenever a check could say something else about it.
    pub fn digest(&self) -> u64 {
        let facts = self.members.iter().map(|member| {
            let version = member.sight.object().map(|object| &object.resource_version);
            (&member.id, version, &member.judgement.detail, member.judgement.status)
        });
        hash_of(&(self.is_listed, self.is_cut_short, &self.awaited, Vec::from_iter(facts)))
    }

    /// The member itself, its parent, and so on up to the top.
    pub fn ancestry(&self, index: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(index), |index| self.members.get(*index)?.parent)
    }
}
