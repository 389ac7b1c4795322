use crate::diagnose::git_chain::{is_behind, source_of};
use crate::diagnose::root::Root;
use crate::diagnose::{Cause, Check, Code, Facts, Finding, Gap, Remedy, Severity, Stage, State};
use crate::flux::Kustomization;
use crate::store::ReleaseId;
use crate::text::some_of;

pub const CODE: Code = &Check {
    name: "contested-release",
    meaning: "Two HelmReleases manage one release, or two Kustomizations apply one HelmRelease.",
    explanation: EXPLANATION,
    fix: Some("Suspends"),
    severities: &[Severity::Critical, Severity::Info],
    state: State::Contested,
    stage: Some(Stage::HelmRelease),
    disproves: &[super::stray_object::CODE, super::ineffective_setting::CODE],
    gap: |_| Some(Gap::Values),
    ..Check::of(check)
};

const EXPLANATION: &str = "\
Each of the two overwrites the other's changes. Once one of them is suspended, the severity is info. If two
HelmReleases manage the release:

1. Choose the one to remove, and suspend it with `hrtop fix hr/NAME contested-release`.
2. Set `suspend: true` on it in Git, and wait until Flux has applied that commit.
3. Remove it from Git. If you delete it while it is not suspended, Flux uninstalls the release.

The other case has a cause, and no fix:

- `two-appliers`: Two Kustomizations apply the HelmRelease. Annotate it with
  `kustomize.toolkit.fluxcd.io/prune: disabled` in both, and then remove it from one. Without the annotation, that
  one may delete it, and Flux then uninstalls the release.";

fn check(facts: &Facts) -> Option<Finding> {
    two_helm_releases(facts).or_else(|| two_appliers(facts))
}

fn two_appliers(facts: &Facts) -> Option<Finding> {
    let listers = facts.store.listers_of(facts.hr()?);
    let appliers: Vec<&Kustomization> =
        listers.iter().filter_map(|key| facts.store.appliers.get(key)).map(AsRef::as_ref).collect();
    // One that has yet to apply its newest commit may be about to let go, as it does when a file is moved.
    let is_current = |applier: &&Kustomization| {
        source_of(facts.upstream(), &applier.key).is_none_or(|source| !is_behind(applier, source))
    };
    let current: Vec<&Kustomization> = appliers.into_iter().filter(is_current).collect();
    if current.len() < 2 {
        return None;
    }
    let is_fight = current.iter().filter(|applier| !applier.is_suspended).count() > 1;
    let severity = if is_fight { Severity::Critical } else { Severity::Info };
    let names = some_of(current.iter().map(|applier| format!("{}/{}", applier.key.namespace, applier.key.name)), 3);
    let summary = format!("{} Kustomizations apply it, and overwrite each other: {names}", current.len());
    let advice = "Remove the HelmRelease from all Kustomizations but one. First annotate it with \
                  kustomize.toolkit.fluxcd.io/prune: disabled in each, or the one that loses it may delete it, and \
                  Flux then uninstalls the release.";
    let finding = Finding::new(CODE, severity, summary)
        .cause(Cause::TwoAppliers)
        .evidence(current.iter().map(|applier| format!("the inventory of {} lists it", applier.key)));
    Some(finding.fix(advice, None))
}

fn two_helm_releases(facts: &Facts) -> Option<Finding> {
    let hr = facts.hr()?;
    let storage = facts.release.storage()?;
    let claimants = &facts.release.claimants;
    let rivals: Vec<_> = claimants.iter().map(|other| &other.key).filter(|key| **key != hr.key).collect();
    if rivals.is_empty() {
        return None;
    }
    let is_fight = claimants.iter().filter(|claimant| !claimant.is_suspended()).count() > 1;
    let severity = if is_fight { Severity::Critical } else { Severity::Info };
    let effect = if is_fight { "overwrite each other" } else { "will overwrite each other when resumed" };
    let summary = format!("HelmRelease {} also manages release {}, so they {effect}", some_of(rivals, 3), storage.name);
    let claims = claimants.iter().map(|claimant| {
        let remark = if claimant.is_suspended() { " (suspended)" } else { "" };
        format!("HelmRelease {} points to release {storage}{remark}", claimant.key)
    });
    let advice = "Suspend the HelmRelease that you do not want, then remove it from Git while it is suspended. \
        If you delete it while it is not suspended, Flux uninstalls the release.";
    let can_suspend = is_fight && !hr.is_suspended() && hr.controller.can_be_suspended;
    let finding =
        Finding::new(CODE, severity, summary).evidence(claims).roots([Root::Release(ReleaseId::Helm(storage.clone()))]);
    Some(finding.fix(advice, can_suspend.then_some(Remedy::Suspend)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnose::testing::*;

    fn severity(twin: impl FnOnce(Hr) -> Hr) -> Option<Severity> {
        let scene = Scene::managed(|hr| hr).hr(twin(Hr::new("twin").with("spec.releaseName", "web")));
        scene.find(CODE).map(|finding| finding.severity)
    }

    #[test]
    fn only_two_active_owners_of_the_same_storage_fight() {
        assert_eq!(severity(|twin| twin), Some(Severity::Critical));
        assert_eq!(severity(|twin| twin.with("spec.suspend", true)), Some(Severity::Info));
        assert_eq!(severity(|twin| twin.with("spec.storageNamespace", "other")), None);
        assert_eq!(severity(|twin| twin.with("spec.kubeConfig.secretRef.name", "edge")), None);
    }

    #[test]
    fn two_kustomizations_that_list_the_helm_release_contest_it() {
        let listing = |name: &str| {
            let mut applier = kustomization(name, "True", "");
            applier["status"]["inventory"] =
                serde_json::json!({"entries": [{"id": "shop_web_helm.toolkit.fluxcd.io_HelmRelease"}]});
            applier
        };
        let one = || Scene::managed(|hr| hr).source(git_repository(APPLIED, 1)).kustomization(listing("site"));
        assert_eq!(one().find(CODE), None);
        assert_eq!(one().kustomization(listing("twin")).find(CODE).unwrap().cause, Some(Cause::TwoAppliers));
        let mut moving = listing("twin");
        moving["status"]["lastAppliedRevision"] = "main@sha1:before".into();
        assert_eq!(one().kustomization(moving).find(CODE), None);
    }
}
