//! The Kustomizations that fail while no release shows it, because they apply no HelmRelease or have yet to make one.

use std::collections::{BTreeMap, HashSet};

use super::facts::Upstream;
use super::git_chain::{blockage_of, failure_blockage};
use super::{Cause, Finding, Root, Severity, checks};
use crate::flux::{ApplierKey, Kustomization};

#[derive(Clone, PartialEq)]
pub struct StoppedApplier {
    pub key: ApplierKey,
    pub labels: BTreeMap<String, String>,
    pub target_namespace: String,
    pub finding: Finding,
}

pub fn stopped_appliers(upstream: Upstream) -> Vec<StoppedApplier> {
    let store = upstream.store;
    let mut failing = Vec::from_iter(store.appliers.values().filter(|it| it.failure().is_some() && !it.is_suspended));
    if !failing.is_empty() {
        let following = store.helm_releases.values().filter(|hr| hr.applier.opt_out.is_none());
        let with_releases: HashSet<&ApplierKey> = following.flat_map(|hr| store.appliers_of(hr)).collect();
        failing.retain(|applier| !with_releases.contains(&applier.key));
    }
    failing.into_iter().filter_map(|applier| describe(upstream, applier)).collect()
}

fn describe(upstream: Upstream, applier: &Kustomization) -> Option<StoppedApplier> {
    let key = &applier.key;
    let blockage = match applier.failure()? {
        failure if failure.reason == "HealthCheckFailed" => failure_blockage(key, failure),
        _ => blockage_of(upstream, key)?,
    };
    let root = &blockage.root;
    let effect =
        if *root == Root::of_applier(key) { "applies no HelmRelease so far" } else { "cannot go on because of that" };
    let advice = match blockage.cause {
        Cause::SourceFailing => format!("{}.", blockage.advice),
        Cause::Suspended | Cause::SourceSuspended => format!("Find out why {root} was suspended, then resume it."),
        Cause::Cycle | Cause::Absent => "Correct spec.dependsOn in Git.".into(),
        _ => format!("Fix the error that {root} reports."),
    };
    let finding = Finding::new(checks::git_not_applied::CODE, Severity::Warning, blockage.sentence())
        .cause(blockage.cause)
        .evidence([format!("{key} {effect}")])
        .evidence(blockage.full_error)
        .since(blockage.since)
        .roots([blockage.root])
        .fix(advice, None);
    Some(StoppedApplier {
        key: key.clone(),
        labels: applier.labels.clone(),
        target_namespace: applier.target_namespace.clone(),
        finding,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnose::incidents;
    use crate::diagnose::testing::*;

    fn roots(scene: &Scene) -> Vec<String> {
        let stopped = scene.with_facts(|facts| stopped_appliers(facts.upstream()));
        let incidents = incidents(&[], &Vec::from_iter(stopped.iter().map(|it| &it.finding)));
        incidents.iter().map(|incident| incident.root.to_string()).collect()
    }

    #[test]
    fn a_kustomization_that_fails_without_a_release_is_an_incident_unless_it_is_suspended() {
        let mut failing = kustomization("new", "False", "BuildFailed");
        assert_eq!(roots(&Scene::managed(|hr| hr).kustomization(failing.clone())), ["Kustomization shop/new"]);

        let with_release = Scene::managed(|hr| hr.with("metadata.labels", applied_by("new")));
        assert_eq!(roots(&with_release.kustomization(failing.clone())), [""; 0], "its release tells of it");

        failing["spec"]["suspend"] = true.into();
        assert_eq!(roots(&Scene::managed(|hr| hr).kustomization(failing)), [""; 0]);
    }
}
