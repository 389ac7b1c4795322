//! Two HelmReleases that drive one Helm release.

use crate::diagnose::{Code, Facts, Finding, Remedy, Severity};
use crate::flux::ControllerKind;
use crate::text::some_of;

pub fn check(facts: &Facts) -> Option<Finding> {
    let (hr, storage, claimants) = (facts.hr()?, facts.release.storage()?, &facts.release.claimants);
    let rivals = Some(some_of(claimants.iter().map(|other| &other.key).filter(|key| **key != hr.key), 3))
        .filter(|rivals| !rivals.is_empty())?;
    let is_fight = claimants.iter().filter(|claimant| !claimant.is_suspended()).count() > 1;
    let (severity, lead) =
        if is_fight { (Severity::Critical, "fights") } else { (Severity::Info, "will fight when resumed") };
    let claim = |claimant: &std::sync::Arc<crate::flux::HelmRelease>| {
        format!(
            "HelmRelease {} means release {storage}{}",
            claimant.key,
            if claimant.is_suspended() { " (suspended)" } else { "" }
        )
    };
    Some(
        Finding::new(Code::ContestedRelease, severity, format!("{lead} with HelmRelease {rivals} over release {}", storage.name))
            .evidence(claimants.iter().map(claim))
            .root(format!("release {storage} has {} owners", claimants.len()), None)
            .fix(
                "Suspend the one that should lose, then remove it in Git while it is suspended: deleting an active one uninstalls the release.",
                (is_fight && !hr.is_suspended() && hr.controller != ControllerKind::Legacy).then_some(Remedy::Suspend),
            ),
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnose::testing::*;

    fn severity(twin: impl FnOnce(Hr) -> Hr) -> Option<Severity> {
        let scene = Scene::managed(|hr| hr).hr(twin(Hr::new("twin").with("spec.releaseName", "web")));
        scene.find(Code::ContestedRelease).map(|finding| finding.severity)
    }

    #[test]
    fn only_two_active_owners_of_the_same_storage_fight() {
        assert_eq!(severity(|twin| twin), Some(Severity::Critical));
        assert_eq!(severity(|twin| twin.with("spec.suspend", true)), Some(Severity::Info));
        assert_eq!(severity(|twin| twin.with("spec.storageNamespace", "other")), None);
        assert_eq!(severity(|twin| twin.with("spec.kubeConfig.secretRef.name", "edge")), None);
    }
}
