//! What stands between Git and a HelmRelease: its appliers, its sources, and the controllers that run them.

use std::collections::{BTreeMap, VecDeque};

use super::lists::Store;
use crate::flux::{ApplierKey, Component, Condition, Controller, HelmRelease, Source};

impl Store {
    /// What applies the HelmRelease, then what applies that, and so on.
    pub fn appliers_of<'a>(&'a self, hr: &'a HelmRelease) -> Vec<&'a ApplierKey> {
        hr.appliers(|key| match self.umbrella(key) {
            Some(umbrella) => umbrella.applier.key.as_ref(),
            None => self.appliers.get(key)?.parent.as_ref(),
        })
    }

    /// Its appliers that have failed and those that they wait for, each with its error, which can quote a Secret.
    pub fn failing_appliers<'a>(&'a self, hr: &'a HelmRelease) -> Vec<(&'a ApplierKey, &'a Condition)> {
        let error = |key: &ApplierKey| match self.umbrella(key) {
            Some(umbrella) => umbrella.error(),
            None => self.appliers.get(key)?.failure(),
        };
        let mut failing = Vec::new();
        let mut pending = VecDeque::from(self.appliers_of(hr));
        while let Some(key) = pending.pop_front() {
            let Some(error) = error(key).filter(|_| failing.iter().all(|(known, _)| *known != key)) else { continue };
            failing.push((key, error));
            let waiting = self.appliers.get(key).filter(|applier| applier.is_waiting_for_dependency());
            pending.extend(waiting.into_iter().flat_map(|applier| &applier.depends_on));
        }
        failing
    }

    /// The errors of the HelmReleases that it waits for and of its appliers, which its own findings can quote.
    pub fn errors_of_others<'a>(&'a self, hr: &'a HelmRelease) -> Vec<&'a Condition> {
        let of_dependencies = self.failing_dependencies(hr).into_iter().flat_map(|dependency| &dependency.conditions);
        let of_appliers = self.failing_appliers(hr).into_iter().map(|(_, error)| error);
        of_dependencies.filter(|condition| condition.is_bad()).chain(of_appliers).collect()
    }

    /// Whether its row can quote an error, and so cannot be shown until its secrets are known.
    pub fn has_errors_about(&self, hr: &HelmRelease) -> bool {
        hr.has_error() || !self.failing_appliers(hr).is_empty()
    }

    /// The HelmRelease that an applier is, if it is one.
    pub fn umbrella(&self, key: &ApplierKey) -> Option<&HelmRelease> {
        self.helm_releases.get(&key.as_helm_release()?).map(AsRef::as_ref)
    }

    /// The failing source of a HelmRelease's chart that is furthest up the chain.
    pub fn failing_source<'a>(&'a self, hr: &'a HelmRelease) -> Option<(&'a Source, &'a Condition)> {
        let mut sources = self.sources_of(hr).into_iter().rev().filter_map(|(_, source)| source);
        sources.find_map(|source| Some((source, source.failure()?)))
    }

    pub fn controllers(&self, component: Component) -> impl Iterator<Item = &Controller> {
        self.controllers.values().map(AsRef::as_ref).filter(move |controller| controller.component == component)
    }

    /// The Deployments that reconcile an object. If a shard is meant for it, the main controller does not count.
    pub fn controllers_of(
        &self,
        component: Component,
        namespace: &str,
        labels: &BTreeMap<String, String>,
    ) -> Vec<&Controller> {
        let mut watching: Vec<&Controller> =
            self.controllers(component).filter(|controller| controller.watches(namespace, labels)).collect();
        if watching.iter().any(|controller| controller.is_shard()) {
            watching.retain(|controller| controller.is_shard());
        }
        watching
    }
}
