//! What stands between Git and a HelmRelease: its appliers, its sources, and the controllers that run them.

use std::collections::BTreeMap;

use super::fleet::Fleet;
use crate::flux::{ApplierKey, Component, Condition, Controller, HelmRelease, Source};

impl Fleet {
    /// Its applier, that one's parents, and the dependencies that any of them is waiting for. The nearest is first.
    pub fn appliers_above<'a>(&'a self, hr: &'a HelmRelease) -> Vec<&'a ApplierKey> {
        let mut found: Vec<&ApplierKey> = Vec::new();
        let mut pending = Vec::from_iter(&hr.applier.key);
        while let Some(key) = pending.pop() {
            if found.contains(&key) {
                continue;
            }
            found.push(key);
            if let Some(umbrella) = self.umbrella(key) {
                pending.extend(&umbrella.applier.key);
            } else if let Some(applier) = self.appliers.get(key) {
                pending.extend(&applier.parent);
                if applier.is_waiting_for_dependency() {
                    pending.extend(&applier.depends_on);
                }
            }
        }
        found
    }

    /// Those of them that have failed, each with its error. That can quote a value which it took from a Secret.
    pub fn failing_appliers<'a>(&'a self, hr: &'a HelmRelease) -> Vec<(&'a ApplierKey, &'a Condition)> {
        let error = |key: &ApplierKey| match self.umbrella(key) {
            Some(umbrella) => umbrella.error(),
            None => self.appliers.get(key)?.failure(),
        };
        self.appliers_above(hr).into_iter().filter_map(|key| Some((key, error(key)?))).collect()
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
