//! What stands between Git and a HelmRelease: its appliers, its sources, and the controllers that run them.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use super::lists::Store;
use crate::flux::{
    ApplierKey, Component, Condition, Controller, GitEvent, GitNews, HelmRelease, Kustomization, ListedName, Source,
};

impl Store {
    /// What applies the HelmRelease, then what applies that, and so on.
    pub fn appliers_of<'a>(&'a self, hr: &'a HelmRelease) -> Vec<&'a ApplierKey> {
        hr.appliers(|key| match self.umbrella(key) {
            Some(umbrella) => umbrella.applier.key.as_ref(),
            None => self.appliers.get(key)?.parent.as_ref(),
        })
    }

    pub fn kustomization_of(&self, hr: &HelmRelease) -> Option<&Kustomization> {
        self.appliers.get(hr.applier.kustomization()?).map(AsRef::as_ref)
    }

    /// The source that a Kustomization builds from.
    pub fn source_of(&self, applier: &Kustomization) -> Option<&Source> {
        self.source(applier.source.as_ref()?)
    }

    /// Its appliers that have failed and those that they wait for, each with its error, which can quote a Secret.
    pub fn failing_appliers<'a>(&'a self, hr: &'a HelmRelease) -> Vec<(&'a ApplierKey, &'a Condition)> {
        self.failing_among(self.appliers_of(hr))
    }

    /// The same for any appliers.
    pub fn failing_among<'a>(&'a self, appliers: Vec<&'a ApplierKey>) -> Vec<(&'a ApplierKey, &'a Condition)> {
        let error = |key: &ApplierKey| match self.umbrella(key) {
            Some(umbrella) => umbrella.error(),
            None => self.appliers.get(key)?.failure(),
        };
        let mut failing = Vec::new();
        let mut pending = VecDeque::from(appliers);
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

    /// The events of a Kustomization or a source.
    pub fn git_events_of(&self, kind: &str, namespace: &str, name: &str) -> impl Iterator<Item = &GitEvent> {
        let subject: ListedName = (kind.into(), namespace.into(), name.into());
        let events = self.git_events.range((subject.clone(), String::new())..).map(|(_, event)| event.as_ref());
        events.take_while(move |event| event.subject == subject)
    }

    /// A list that comes in the middle of a retry shows no failure. The event of the attempt before still does.
    pub(super) fn restore_failures_behind_retries(&mut self) {
        let restored = |applier: &Arc<Kustomization>| {
            let mut applier = Kustomization::clone(applier);
            applier.ready = Some(self.standing_failure(&applier)?.clone());
            Some(Arc::new(applier))
        };
        let is_running =
            |it: &&Arc<Kustomization>| it.ready.as_ref().is_some_and(Condition::is_unknown) && !it.is_checking_health;
        for applier in Vec::from_iter(self.appliers.values().filter(is_running).filter_map(restored)) {
            self.appliers.insert(applier);
        }
    }

    /// The newest failure, if no pass has applied anything since.
    fn standing_failure(&self, applier: &Kustomization) -> Option<&Condition> {
        // Events can be dropped, so they alone cannot show that there has been no success.
        if applier.history.is_empty() && applier.has_applied(&applier.attempted_revision) {
            return None;
        }
        let ApplierKey { kind, namespace, name } = &applier.key;
        let events = self.git_events_of(kind.into(), namespace, name);
        let outcomes = events.filter(|event| matches!(event.news, GitNews::Failed(_) | GitNews::Finished(_)));
        let newest = outcomes.max_by_key(|event| (event.last, matches!(event.news, GitNews::Finished(_))))?;
        let GitNews::Failed(failure) = &newest.news else { return None };
        applier.history.iter().all(|build| !build.has_succeeded || build.last < newest.last).then_some(failure)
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
