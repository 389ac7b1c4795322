//! Which releases a checkout affects, and what they would have to wait for.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::flux::{ApplierKey, GIT_HOLD, HelmRelease, HrKey, Source, SourceKey, SourceKind, has_same_content};
use crate::json::Json;
use crate::k8s::ObjectId;
use crate::render::{CheckoutBuild, Fate, Upcoming, changes_chart_source, path_in_artifact, values_files};
use crate::session::Selection;

/// The releases that a preview of a checkout is about.
#[derive(Clone, Default, PartialEq)]
pub struct CheckoutScope {
    pub selection: Selection,
    pub named: Option<Named>,
}

#[derive(Clone, PartialEq)]
pub enum Named {
    Known(HrKey),
    /// The name of one that is not in the cluster.
    New(String),
}

impl CheckoutScope {
    pub(super) fn has(&self, hr: &HelmRelease) -> bool {
        let is_selected = self.selection.has_namespace(&hr.key.namespace)
            || self.selection.has_namespace(&hr.wanted.target_namespace);
        match &self.named {
            Some(Named::Known(key)) => *key == hr.key,
            Some(Named::New(name)) => *name == hr.key.name && is_selected,
            None => is_selected && self.selection.selector.matches(|key| hr.labels.get(key).map(String::as_str)),
        }
    }
}

/// A HelmRelease as it will be, or as it is if it will be deleted.
pub struct Candidate<'a> {
    pub id: ObjectId,
    pub hr: HelmRelease,
    pub live: Option<&'a Value>,
    /// The HelmRelease itself, its values and its sources.
    pub inputs: Vec<ObjectId>,
    build: &'a CheckoutBuild,
    upcoming: &'a Upcoming,
}

impl<'a> Candidate<'a> {
    pub fn all(build: &'a CheckoutBuild, upcoming: &'a Upcoming) -> Vec<Self> {
        let objects = build.listed.of_kind("HelmRelease").chain(upcoming.written("HelmRelease")).map(HelmRelease::of);
        let by_id = BTreeMap::from_iter(objects.map(|hr| (ObjectId::at(&hr.address), hr)));
        by_id.into_iter().map(|(id, hr)| Self::new(id, hr, build, upcoming)).collect()
    }

    fn new(id: ObjectId, hr: HelmRelease, build: &'a CheckoutBuild, upcoming: &'a Upcoming) -> Self {
        let values = hr.values_from.iter().filter_map(|reference| reference.address()).map(ObjectId::at);
        let inputs = [id.clone()].into_iter().chain(values).collect();
        let mut candidate = Self { live: build.listed.found(&id), id, hr, inputs, build, upcoming };
        candidate.inputs.extend(candidate.sources().iter().map(SourceKey::id));
        candidate
    }

    pub fn is_deleted(&self) -> bool {
        self.upcoming.fates.get(&self.id) == Some(&Fate::Deleted)
    }

    /// The spec of its HelmChart, if it has one.
    fn chart_spec(&self) -> Option<Value> {
        let key = self.hr.sources.first().filter(|key| key.is(SourceKind::HelmChart))?;
        if self.hr.sources.len() > 1 {
            return Some(self.hr.object().at("spec.chart.spec").clone());
        }
        let next = self.upcoming.fates.get(&key.id()).and_then(Fate::object).or(self.build.listed.found(&key.id()));
        Some(next?.at("spec").clone())
    }

    fn sources(&self) -> BTreeSet<SourceKey> {
        let upstream =
            || SourceKey::referenced(self.chart_spec()?.at("sourceRef"), &self.hr.sources.first()?.namespace);
        self.hr.sources.iter().cloned().chain(upstream()).collect()
    }

    /// Whether any of its inputs changes. Flux may still find nothing to do.
    pub fn is_affected(&self) -> bool {
        let is_changed = |id: &&ObjectId| match self.upcoming.fates.get(id) {
            Some(Fate::Written(written)) if written.doubts.is_empty() => {
                let live = self
                    .build
                    .listed
                    .found(id)
                    .or_else(|| self.build.changes_of(id).find_map(|(_, change)| change.live.as_ref()));
                !live.is_some_and(|live| has_same_content(live, &written.object))
            }
            fate => fate.is_some(),
        };
        let mut own = self.inputs.iter().filter(|id| id.group != SourceKey::GROUP);
        own.any(|id| is_changed(&id))
            || self.sources().iter().any(|key| self.has_other_chart(key))
            || self.mover().is_some()
    }

    fn has_other_chart(&self, key: &SourceKey) -> bool {
        let live = self.build.listed.found(&key.id());
        let Some(tree) = self.upcoming.trees.get(key) else { return changes_chart_source(key, live, self.upcoming) };
        let Some(spec) = self.chart_spec() else { return tree.changes("") };
        let is_fetched =
            tree.commit.as_ref().zip(live).is_some_and(|(commit, live)| Source::new(live).revision.ends_with(commit));
        let mut paths = values_files(&spec).into_iter().chain([spec.text("chart").to_owned()]);
        !is_fetched
            && (spec.text("reconcileStrategy") == "Revision"
                || paths.any(|path| tree.changes(&path_in_artifact(&path))))
    }

    /// If it moves between two Kustomizations: the one that prunes it, and the one that applies it.
    pub fn mover(&self) -> Option<(&ApplierKey, &ApplierKey)> {
        let by = |is_deletion: bool| {
            self.build.changes_of(&self.id).find(|(_, change)| (change.fate == Fate::Deleted) == is_deletion)
        };
        Some((by(true)?.0, by(false)?.0))
    }

    /// What has to happen before Flux acts on it, if anything has.
    pub fn wait(&self) -> Option<String> {
        let is_held = self.live.is_some_and(|live| live.annotation(GIT_HOLD).is_some());
        if self.hr.is_suspended() || is_held {
            return Some("it is resumed".into());
        }
        let mut appliers = self.inputs.iter().flat_map(|id| self.build.changes_of(id));
        appliers.find_map(|(key, _)| self.build.obstacle(key))
    }
}
