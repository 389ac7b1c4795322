//! Walks from a release's manifest to what its objects own and depend on.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::tree::{Member, Relation, Sight, Tree};
use crate::cluster::{Error, Resource};
use crate::diagnose::examination::Examination;
use crate::flux::HelmRelease;
use crate::helm::{Status, Summary};
use crate::k8s::{GRACE, Judgement, Kind, ObjectId, ObjectStatus, Observed, WorkloadKey, can_be_judged, is_built_in};
use crate::store::{Feed, Reach, Release, Store};

/// An operator can own any number of objects.
const MOST_MEMBERS: usize = 5000;
/// The kinds in which an operator's work can fail, besides workloads.
const MADE_BY_OPERATORS: [(&str, &str); 5] =
    [("", "Pod"), ("", "PersistentVolumeClaim"), ("apps", "ReplicaSet"), ("batch", "Job"), ("batch", "CronJob")];

pub(super) struct Walk<'a> {
    pub release: &'a Release,
    pub seen: &'a Examination,
    pub store: &'a Store,
    pub tree: Tree,
    places: HashMap<ObjectId, usize>,
    namespaces: BTreeSet<Option<String>>,
}

impl Tree {
    pub fn of(release: &Release, seen: &Examination, store: &Store) -> Self {
        let tree = Tree { changes: store.changes, ..Tree::default() };
        let mut walk = Walk { release, seen, store, tree, places: HashMap::new(), namespaces: BTreeSet::new() };
        if !walk.hr().is_some_and(|hr| hr.is_remote) {
            walk.add_listed();
        }
        walk.add_writers_of_values();
        let mut next = 0;
        while next < walk.tree.members.len() {
            walk.add_owned(next);
            walk.add_needed(next);
            next += 1;
        }
        walk.check_references();
        let Walk { mut tree, namespaces, .. } = walk;
        tree.awaited = tree.kinds.iter().copied().filter(|kind| !store.has_loaded([Feed::Objects(*kind)])).collect();
        tree.versions =
            namespaces.into_iter().map(|name| (name.clone(), store.objects.version(name.as_deref()))).collect();
        tree
    }
}

impl<'a> Walk<'a> {
    pub fn hr(&self) -> Option<&'a HelmRelease> {
        self.release.hr.found().map(Arc::as_ref)
    }

    pub fn newest(&self) -> Option<&'a Summary> {
        self.seen.revisions.first().map(Arc::as_ref)
    }

    pub fn target_namespace(&self) -> &'a str {
        self.newest().map_or(self.release.target_namespace(), |newest| &newest.namespace)
    }

    /// Whether the listed objects are exactly those that there should be. Between two manifests that is not known.
    fn is_exact(&self) -> bool {
        let Some(record) = self.release.newest().filter(|record| record.status == Status::Deployed) else {
            return false;
        };
        match self.newest() {
            Some(newest) => newest.meta.uid == record.uid && newest.unparsed.is_none(),
            None => {
                self.hr().is_some_and(|hr| hr.is_ready() && hr.inventory.is_some() && hr.snapshot_of(record).is_some())
            }
        }
    }

    fn add_listed(&mut self) {
        if self.release.newest().is_some_and(|record| record.status == Status::Uninstalled) {
            self.tree.is_listed = true;
            return;
        }
        let listed: Option<Vec<&ObjectId>> = match self.newest() {
            Some(newest) => Some(newest.objects.iter().map(|listed| &listed.id).collect()),
            // An inventory also has the CRDs of the chart's `crds` folder, which the record will not list.
            None => self
                .hr()
                .and_then(|hr| hr.inventory.as_deref())
                .map(|inventory| inventory.iter().filter(|id| id.kind != Resource::CRD.kind).collect()),
        };
        self.tree.is_listed = listed.is_some();
        for id in listed.into_iter().flatten() {
            if !self.is_taken_over(id) {
                self.add(id, Relation::Listed, None);
            }
        }
        self.namespaces.insert(Some(self.target_namespace().into()));
        if !self.is_exact() {
            for workload in self.store.workloads.annotated_for(self.target_namespace(), self.release.helm_name()) {
                self.add(&workload.key.id(), Relation::Listed, None);
            }
        }
    }

    /// Whether it is a workload that another release has adopted. Before 3.2, Helm put no annotations on any.
    fn is_taken_over(&mut self, id: &ObjectId) -> bool {
        let Some(key) = WorkloadKey::new(&id.group, &id.kind, &id.namespace, &id.name) else { return false };
        self.namespaces.insert(Some(id.namespace.clone()));
        let owner = self.store.workloads.get(&key).and_then(|workload| workload.release.as_ref());
        owner.is_some_and(|(namespace, name)| namespace != self.target_namespace() || name != self.release.helm_name())
    }

    /// Looks for an object of any kind, and notes that its kind is needed.
    pub fn look_for(&mut self, id: &ObjectId) -> Sight {
        let kind = Kind::of(id);
        self.tree.kinds.insert(kind);
        self.namespaces.insert(Some(id.namespace.clone()));
        if let Some(object) = self.store.objects.get(id) {
            self.namespaces.insert(Some(object.namespace.clone()));
            return Sight::Seen(object.clone());
        }
        self.namespaces.insert(Some(String::new()));
        match self.store.reach(Feed::Objects(kind)) {
            Reach::Loading => Sight::Loading,
            // Nothing says how the objects in a file were chosen.
            _ if self.store.is_dump() => Sight::Unread(Error::NotInFile),
            Reach::NotServed => Sight::KindGone,
            reach @ (Reach::Only(_, error) | Reach::Nowhere(error)) if !reach.covers(&id.namespace) => {
                Sight::Unread(error.clone())
            }
            Reach::Everywhere | Reach::Only(..) | Reach::Nowhere(_) => Sight::Gone,
        }
    }

    /// Returns its place, whether it is new or not.
    fn add(&mut self, id: &ObjectId, relation: Relation, parent: Option<usize>) -> Option<usize> {
        let kind = Kind::of(id);
        let has_health_check = self.hr().is_some_and(|hr| hr.health_checks.api_version_for(kind).is_some());
        let sight = if can_be_judged(kind) || has_health_check { self.look_for(id) } else { Sight::NoStatus };
        let id = sight.object().map_or_else(|| id.clone(), |object| object.id());
        if let Some(place) = self.places.get(&id) {
            return Some(*place);
        }
        let place = self.tree.members.len();
        if place >= MOST_MEMBERS {
            self.tree.is_cut_short = true;
            return None;
        }
        let judgement = self.judgement_of(&id, &sight, has_health_check);
        self.places.insert(id.clone(), place);
        self.tree.members.push(Member {
            id,
            relation,
            parent,
            depends_on: Vec::new(),
            sight,
            judgement,
            dangling: None,
            needs_pod_list: false,
            has_health_check,
        });
        Some(place)
    }

    fn judgement_of(&self, id: &ObjectId, sight: &Sight, has_health_check: bool) -> Judgement {
        match sight {
            Sight::Seen(_) if has_health_check => {
                let checked = self.seen.checked.get(id).cloned();
                checked.unwrap_or(Judgement::unjudged("its healthCheckExprs have not been evaluated"))
            }
            Sight::Seen(object) if object.workload().is_some_and(|workload| !workload.is_reported) => {
                Judgement::unjudged("it has no status yet")
            }
            Sight::Seen(object) => object.judgement.clone(),
            Sight::Gone if Kind::of(id).is("Job") || Kind::of(id).is("Pod") => {
                Judgement::unjudged("it is gone, as it may be once it has ended")
            }
            Sight::Gone if self.is_exact() => self.after_deploy("it has been deleted"),
            Sight::Gone => Judgement::unjudged("it does not exist"),
            Sight::KindGone if is_built_in(&id.group) => Judgement::unjudged("the cluster does not serve its kind"),
            Sight::KindGone => {
                let detail = format!("the cluster no longer serves the kind {}.{}", id.kind, id.group);
                if self.is_exact() { self.after_deploy(detail) } else { Judgement::broken(detail) }
            }
            Sight::NoStatus => Judgement::unjudged("its kind has no status"),
            Sight::Loading => Judgement::unjudged("it has not been read yet"),
            Sight::Unread(Error::NotInFile) => Judgement::unjudged("it is not in the file"),
            Sight::Unread(_) => Judgement::unjudged(format!("{} cannot be listed", Kind::of(id).plural())),
        }
    }

    /// For what is absent. Helm makes one object after another, and one watch can be ahead of another.
    fn after_deploy(&self, detail: impl Into<String>) -> Judgement {
        let record = self.release.newest().filter(|record| !record.status.is_in_flight());
        let waiting = Judgement::waiting(detail).since(record.and_then(|record| record.created));
        waiting.for_at_most(GRACE).since(None)
    }

    /// A listed object that has no status is looked for only if another needs it.
    pub fn note_gone(&mut self, id: &ObjectId, user: &ObjectId) {
        let judgement = self.after_deploy(format!("it has been deleted, and {user} needs it"));
        let member =
            self.places.get(id).filter(|_| self.is_exact()).copied().and_then(|place| self.tree.members.get_mut(place));
        if let Some(member) = member.filter(|member| matches!(member.sight, Sight::NoStatus)) {
            member.sight = Sight::Gone;
            member.judgement = judgement;
        }
    }

    pub fn object_at(&self, place: usize) -> Option<Arc<Observed>> {
        self.tree.members.get(place)?.sight.object().cloned()
    }

    fn add_owned(&mut self, place: usize) {
        let Some(owner) = self.object_at(place) else { return };
        if owner.kind.is_custom() {
            self.tree.kinds.extend(MADE_BY_OPERATORS.map(|(group, kind)| Kind::new(group, kind)));
            self.tree.kinds.extend(self.store.objects.custom_owner_kinds(&owner.namespace));
            self.namespaces.extend(owner.namespace.is_empty().then_some(None));
        } else if owner.kind.is("Job") || owner.kind.is("CronJob") {
            self.tree.kinds.extend([Resource::POD, Resource::JOB].map(Kind::from));
        } else if owner.kind.is("Ingress") && owner.needs.iter().any(|need| need.target.kind == "Secret") {
            // cert-manager makes one for an Ingress that asks for it.
            self.tree.kinds.insert(Kind::new("cert-manager.io", "Certificate"));
        }
        // A workload answers for its own pods.
        if owner.workload().is_some() || owner.judgement.status == ObjectStatus::Paused {
            return;
        }
        let owned = self.store.objects.owned_by(&owner);
        for object in owned.iter().filter(|object| can_be_judged(object.kind) && !is_history(object, &owner, &owned)) {
            self.add(&object.id(), Relation::Owned, Some(place));
        }
    }

    fn add_needed(&mut self, place: usize) {
        let Some(object) = self.object_at(place) else { return };
        let mut found = Vec::new();
        for target in object.needs.iter().map(|need| &need.target).chain(&object.claims) {
            if target.kind == "Secret" {
                found.extend(self.add_writers(target, Some(place)));
            } else if target.kind == Resource::CLAIM.kind && self.look_for(target).object().is_some() {
                found.extend(self.add(target, Relation::Needed, Some(place)));
            }
        }
        for (kind, name) in object.custom().iter().flat_map(|custom| &custom.mentions) {
            if kind == "Secret" {
                let secret = Kind::from(Resource::SECRET).at(&object.namespace, name);
                found.extend(self.add_writers(&secret, Some(place)));
            }
            let is_meant = |id: &&ObjectId| id.kind == *kind && id.name == *name && is_near(id, &object.namespace);
            for id in self.applied_beside().filter(is_meant) {
                found.extend(self.add(id, Relation::Beside, Some(place)));
            }
        }
        found.retain(|other| *other != place);
        if let Some(member) = self.tree.members.get_mut(place) {
            member.depends_on = found;
        }
    }

    fn add_writers_of_values(&mut self) {
        let references = self.hr().into_iter().flat_map(|hr| &hr.values_from).filter_map(|it| it.address());
        for id in references.map(ObjectId::at) {
            if id.kind == "Secret" {
                self.add_writers(&id, None);
            } else {
                self.look_for(&id);
            }
        }
    }

    /// Adds the objects that write a Secret, such as an ExternalSecret, and returns their places.
    fn add_writers(&mut self, secret: &ObjectId, parent: Option<usize>) -> Vec<usize> {
        let is_candidate = |id: &&ObjectId| id.namespace == secret.namespace && !is_built_in(&id.group);
        let beside: Vec<&ObjectId> = self.applied_beside().filter(is_candidate).collect();
        self.tree.kinds.extend(beside.iter().map(|id| Kind::of(id)));
        let mut writers = Vec::from_iter(self.store.objects.writers_of(secret).iter().map(|writer| writer.id()));
        // Unless they are told otherwise, such objects give the Secret their own name.
        if self.look_for(secret).object().is_none() && writers.is_empty() {
            let listed = self.tree.members.iter().map(|member| &member.id).filter(is_candidate);
            let says_something =
                |id: &&ObjectId| self.store.objects.get(id).is_some_and(|object| object.judgement.status.is_unready());
            writers.extend(listed.chain(beside).filter(|id| id.name == secret.name).filter(says_something).cloned());
        }
        writers.iter().filter_map(|id| self.add(id, Relation::Writer, parent)).collect()
    }

    /// What the HelmRelease's Kustomization applies, apart from Flux's own objects, which have their own checks.
    fn applied_beside(&self) -> impl Iterator<Item = &'a ObjectId> + use<'a> {
        let applier = self.hr().and_then(|hr| self.store.appliers.get(hr.applier.key.as_ref()?));
        applier.into_iter().flat_map(|it| it.inventory.iter()).filter(|id| !id.group.ends_with("fluxcd.io"))
    }
}

fn is_near(id: &ObjectId, namespace: &str) -> bool {
    id.namespace.is_empty() || id.namespace == namespace
}

/// Whether an object only tells of its owner's past. `siblings` are all that its owner has.
fn is_history(object: &Observed, owner: &Observed, siblings: &[Arc<Observed>]) -> bool {
    let mut same_kind = siblings.iter().filter(|other| other.kind == object.kind);
    let is_over = |job: &Observed| matches!(job.judgement.status, ObjectStatus::Ok | ObjectStatus::Broken);
    if let Some(pod) = object.pod() {
        // A pod that failed explains an owner that has given up. Any other owner will replace it.
        let explains =
            owner.judgement.status == ObjectStatus::Broken && !same_kind.any(|it| it.created > object.created);
        pod.has_ended && !explains
    } else if object.kind.is("Job") {
        is_over(object) && same_kind.any(|other| is_over(other) && other.created > object.created)
    } else if object.kind.is("ReplicaSet") {
        object.judgement.status == ObjectStatus::Paused
    } else {
        let is_made_since = |other: &Arc<Observed>| other.created > object.judgement.since.max(object.created);
        object.kind.is_custom()
            && object.judgement.status.is_unready()
            && owner.judgement.status == ObjectStatus::Ok
            && same_kind.any(|other| other.judgement.status == ObjectStatus::Ok && is_made_since(other))
    }
}
