//! Follows a checkout through every Kustomization that it reaches, parents before their children.

use std::collections::{BTreeMap, BTreeSet};

use futures::StreamExt as _;
use serde_json::Value;

use super::listed::{Listed, is_flux_object};
use super::sync::{ObjectChange, Pass, Synced, delete};
use super::trees::Trees;
use super::work_tree::WorkTree;
use crate::cluster::limits;
use crate::flux::{ApplierKey, HelmRelease, Kustomization, SourceKey, SourceKind};
use crate::helm::Object;
use crate::json::{Json, walk};
use crate::k8s::{ObjectId, is_built_in};
use crate::render::error::RenderError;
use crate::render::renderer::Readers;
use crate::render::upcoming::{Fate, Upcoming};
use crate::text::some_of;

/// Each round goes one level down. Kustomizations that undo each other's changes would never settle.
const MOST_ROUNDS: usize = 20;

pub struct CheckoutBuild {
    /// The GitRepositories that the checkout stands in for.
    pub sources: BTreeSet<SourceKey>,
    pub upcoming: Upcoming,
    /// Each Kustomization as it will be, with what it does.
    pub passes: BTreeMap<ApplierKey, (Value, Synced)>,
    pub listed: Listed,
    pub warnings: Vec<String>,
    pub gaps: Vec<String>,
}

impl CheckoutBuild {
    /// `namespaces` are for a user who may not list everywhere. `crds` are those that releases are known to bring.
    /// `progress` gets how many of how many are done.
    pub async fn new(
        readers: Readers<'_>,
        work_tree: &WorkTree,
        namespaces: &[String],
        crds: &Upcoming,
        progress: &(dyn Fn(usize, usize) + Sync),
    ) -> anyhow::Result<Self> {
        let listed = Listed::read(readers.client(), namespaces).await?;
        let trees = Trees::new(readers, work_tree, &listed).await?;
        let mut rounds = Rounds { trees: &trees, passes: BTreeMap::new(), upcoming: crds.clone(), crds };
        let mut gaps = listed.gaps.clone();
        let mut left = MOST_ROUNDS;
        while left > 0 && rounds.next(progress).await {
            left -= 1;
        }
        gaps.extend((left == 0).then(|| "the Kustomizations keep changing each other".to_owned()));
        rounds.add_chart_trees().await;
        let Rounds { passes, upcoming, .. } = rounds;
        let Trees { sources, mut warnings, .. } = trees;
        let is_used = |path: &&String| passes.values().any(|(_, synced)| synced.files.get(path).is_some());
        let untracked = some_of(work_tree.untracked.iter().filter(is_used), 4);
        warnings.extend(
            (!untracked.is_empty())
                .then(|| format!("this preview counts {untracked}, which you have yet to add to Git")),
        );
        Ok(Self { sources, upcoming, passes, listed, warnings, gaps })
    }

    /// The Kustomizations that write or delete an object, each with the change.
    pub fn changes_of<'a>(&'a self, id: &'a ObjectId) -> impl Iterator<Item = (&'a ApplierKey, &'a ObjectChange)> {
        let changes =
            self.passes.iter().flat_map(|(key, (_, synced))| synced.changes.iter().map(move |change| (key, change)));
        changes.filter(move |(_, change)| change.id == *id)
    }

    /// What keeps a Kustomization from applying its changes now, if anything does.
    pub fn obstacle(&self, key: &ApplierKey) -> Option<String> {
        self.obstacle_beyond(key, &mut BTreeSet::new())
    }

    fn obstacle_beyond(&self, key: &ApplierKey, seen: &mut BTreeSet<ApplierKey>) -> Option<String> {
        let (next, _) = self.passes.get(key).filter(|_| seen.insert(key.clone()))?;
        let kustomization = Kustomization::new(next);
        if kustomization.is_suspended {
            return Some(format!("{key} is resumed"));
        }
        for dependency in &kustomization.depends_on {
            match self.passes.get(dependency) {
                Some((_, Synced { failure: Some(RenderError::WouldFail(_)), .. })) => {
                    return Some(format!("{dependency} works"));
                }
                None if self.gaps.is_empty() => return Some(format!("{dependency} exists")),
                _ => {}
            }
        }
        let id = id_of(next);
        let parents = Vec::from_iter(self.changes_of(&id).map(|(parent, _)| parent));
        parents.into_iter().chain(&kustomization.depends_on).find_map(|other| self.obstacle_beyond(other, seen))
    }
}

struct Rounds<'a> {
    trees: &'a Trees<'a>,
    passes: BTreeMap<ApplierKey, (Value, Synced)>,
    upcoming: Upcoming,
    crds: &'a Upcoming,
}

fn id_of(object: &Value) -> ObjectId {
    Object::new(object.clone(), "").id
}

impl Rounds<'_> {
    /// The objects of one of Flux's kinds as they will be. Each keeps its present status.
    fn next_of(&self, kind: &str) -> Vec<Value> {
        let mut objects = BTreeMap::from_iter(self.trees.listed.of_kind(kind).map(|live| (id_of(live), live.clone())));
        for (id, fate) in self.upcoming.fates.iter().filter(|(id, _)| id.kind == kind && is_flux_object(id)) {
            if let Some(written) = fate.object() {
                let object = objects.entry(id.clone()).or_insert_with(|| written.clone());
                object.put(&["spec"], written.at("spec").clone());
                object.put(&["metadata", "labels"], written.at("metadata.labels").clone());
            }
        }
        objects.into_values().collect()
    }

    fn next_releases(&self) -> Vec<HelmRelease> {
        self.next_of("HelmRelease").iter().map(HelmRelease::of).collect()
    }

    /// Runs the passes that are due, and returns whether there were any.
    async fn next(&mut self, progress: &(dyn Fn(usize, usize) + Sync)) -> bool {
        let all = BTreeMap::from_iter(
            self.next_of("Kustomization").into_iter().map(|object| (Kustomization::new(&object).key, object)),
        );
        let is_done = |key: &ApplierKey| self.passes.contains_key(key) || !all.contains_key(key);
        let has_turn = |object: &Value| Kustomization::new(object).parent.as_ref().is_none_or(is_done);
        // In a circle of parents, nobody's turn would ever come.
        let is_stuck = !all.iter().any(|(key, object)| !is_done(key) && has_turn(object));
        let releases = self.next_releases();
        let addresses = releases.iter().flat_map(|hr| &hr.values_from).filter_map(|reference| reference.address());
        let values = BTreeSet::from_iter(addresses.map(ObjectId::at));
        let due = all.iter().filter(|(_, object)| is_stuck || has_turn(object));
        let runs = Vec::from_iter(due.map(|(key, next)| self.run(key, next, &values)));
        let mut runs = futures::stream::iter(runs).buffer_unordered(limits::renders().0);
        let mut ran = BTreeMap::new();
        while let Some(pass) = runs.next().await {
            ran.extend(pass);
            progress(self.passes.keys().chain(ran.keys()).collect::<BTreeSet<_>>().len(), all.len());
        }
        drop(runs);
        let has_run = !ran.is_empty();
        self.passes.extend(ran);
        self.passes.retain(|key, _| all.contains_key(key));
        self.gather(&values).await;
        has_run
    }

    /// `None` if it would start from the same as before.
    async fn run(
        &self,
        key: &ApplierKey,
        next: &Value,
        values: &BTreeSet<ObjectId>,
    ) -> Option<(ApplierKey, (Value, Synced))> {
        const GONE: u64 = 1;
        let id = id_of(next);
        let earlier = self.passes.get(key).map(|(_, synced)| synced);
        let mut synced = Synced { inputs: GONE, ..Synced::default() };
        match self.upcoming.fates.get(&id) {
            Some(Fate::Deleted | Fate::Unknown(_)) if earlier.is_some_and(|earlier| earlier.inputs == GONE) => {
                return None;
            }
            // One that prunes itself has done what it does in that pass.
            Some(Fate::Deleted)
                if earlier.is_some_and(|earlier| earlier.changes.iter().any(|it| it.id == id))
                    && !prunes_on_deletion(next) =>
            {
                return None;
            }
            Some(Fate::Deleted) if prunes_on_deletion(next) => {
                synced.changes = delete(self.trees, next, ObjectId::inventory_of(next), &mut synced).await
            }
            Some(Fate::Deleted) => {
                let why = match next.some_text("spec.deletionPolicy") {
                    _ if next.flag("spec.suspend") => "it is suspended",
                    Some("Orphan") => "its deletionPolicy is Orphan",
                    _ => "spec.prune is off",
                };
                synced.warnings.push(format!("it is deleted, and leaves its objects in the cluster because {why}"));
            }
            Some(Fate::Unknown(why)) => synced.failure = Some(anyhow::anyhow!(why.clone()).into()),
            fate => {
                let live = self.trees.listed.found(&id);
                synced = Pass { trees: self.trees, upcoming: &self.upcoming, next, live, values }.run(earlier).await?;
                if let Some(Fate::Written(written)) = fate {
                    synced.gaps.extend(written.doubts.iter().cloned());
                }
            }
        }
        Some((key.clone(), (next.clone(), synced)))
    }

    /// Puts together what all the passes do. An object that one deletes and another writes is there in the end.
    async fn gather(&mut self, values: &BTreeSet<ObjectId>) {
        let mut changes = Vec::from_iter(self.passes.values().flat_map(|(_, synced)| &synced.changes));
        changes.sort_by_key(|change| change.fate != Fate::Deleted);
        let mut fates = self.crds.fates.clone();
        fates.extend(changes.iter().map(|change| (change.id.clone(), change.fate.clone())));
        let gone = Vec::from_iter(
            fates
                .iter()
                .filter(|(id, fate)| id.kind == "Namespace" && **fate == Fate::Deleted)
                .map(|(id, _)| id.name.clone()),
        );
        for kind in ["HelmRelease", "Kustomization"] {
            let inside = self
                .trees
                .listed
                .of_kind(kind)
                .filter(|object| gone.iter().any(|namespace| namespace == object.namespace()));
            fates.extend(inside.map(|object| (id_of(object), Fate::Deleted)));
        }
        let kustomizations = self.passes.values().flat_map(|(next, _)| Kustomization::new(next).variable_sources);
        let inputs =
            Vec::from_iter(values.iter().cloned().chain(kustomizations.map(|source| ObjectId::at(&source.address))));
        for input in inputs {
            let is_near = |change: &&ObjectChange| {
                change.id.namespace == input.namespace && !is_built_in(&change.id.group) && !is_flux_object(&change.id)
            };
            let near = Vec::from_iter(changes.iter().copied().filter(is_near));
            if near.is_empty() {
                continue;
            }
            let live = self.trees.listed.get(self.trees.readers, &input).await.ok().flatten();
            if let Some(maker) = near.iter().find(|change| may_make(change, &input, live.as_ref())) {
                fates.entry(input.clone()).or_insert_with(|| {
                    Fate::Unknown(format!(
                        "the checkout changes {}, and hrtop cannot tell what that does to {input}",
                        maker.id
                    ))
                });
            }
        }
        self.upcoming.fates = fates;
    }

    /// The sources that charts come from get the checkout's files too.
    async fn add_chart_trees(&mut self) {
        let mut keys = BTreeSet::from_iter(self.next_releases().into_iter().flat_map(|hr| hr.sources));
        keys.extend(
            self.next_of("HelmChart")
                .iter()
                .filter_map(|chart| SourceKey::referenced(chart.at("spec.sourceRef"), chart.namespace())),
        );
        for key in
            keys.into_iter().filter(|key| key.is(SourceKind::GitRepository) || key.is(SourceKind::ExternalArtifact))
        {
            match self.trees.tree(&key, &self.upcoming).await {
                Ok(tree) => self.upcoming.trees.extend(tree.map(|tree| (key, tree))),
                Err(error) => {
                    self.upcoming.fates.entry(key.id()).or_insert_with(|| Fate::Unknown(error.to_string()));
                }
            }
        }
    }
}

fn prunes_on_deletion(kustomization: &Value) -> bool {
    Kustomization::deletes_its_objects(kustomization) && !kustomization.flag("spec.suspend")
}

/// Whether an operator may write this ConfigMap or Secret for a changed custom resource, as for an ExternalSecret.
/// One that exists says who owns it. For another, any resource that has its name anywhere may be the one.
fn may_make(change: &ObjectChange, input: &ObjectId, live: Option<&Value>) -> bool {
    let mut names_it = false;
    change
        .fate
        .object()
        .or(change.live.as_ref())
        .inspect(|object| walk(object, &mut |node| names_it |= *node == input.name));
    let is_owner = |owner: &Value| owner.kind() == change.id.kind && owner.text("name") == change.id.name;
    live.map_or(names_it, |live| live.items("metadata.ownerReferences").iter().any(is_owner))
}
