//! A release that Flux made, whose HelmRelease is gone.

use crate::diagnose::{Code, Facts, Finding, Remedy, Severity};
use crate::store::Provenance;

pub fn check(facts: &Facts) -> Option<Finding> {
    let origin = facts.seen.origin.as_ref()?;
    let finding = match facts.provenance()? {
        Provenance::Orphaned(key) => Finding::new(
            Code::OrphanedRelease,
            Severity::Warning,
            format!("its HelmRelease {key} is gone"),
        )
        .evidence([&origin.evidence, "no HelmRelease in any namespace claims it, though one in another cluster could"])
        .fix(
            "Bring the HelmRelease back in Git if the app is still wanted. Otherwise clean it up; data is kept.",
            Remedy::CleanUp { records_only: false },
        ),
        Provenance::Elsewhere(why) => {
            Finding::new(Code::OrphanedRelease, Severity::Info, "probably managed by Flux from another cluster")
                .cause("managed-elsewhere")
                .evidence([&origin.evidence, &why])
                .fix(format!("Look for HelmRelease {} in the cluster that manages this one.", origin.key), None)
        }
        _ => return None,
    };
    Some(finding.proved(false))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::Error;
    use crate::diagnose::testing::*;
    use crate::flux::Family;
    use crate::store::{Feed, Reach, Update};

    fn severity(reach: Reach) -> Option<Severity> {
        let mut scene = Scene::new([Rev::new(1).made_by("web")]);
        scene.fleet.apply(Feed::HelmReleases(Family::Flux), Update::Listed(Vec::new(), reach));
        scene.find(Code::OrphanedRelease).map(|finding| finding.severity)
    }

    #[test]
    fn an_orphan_needs_every_helm_release_to_have_been_seen() {
        assert_eq!(severity(Reach::Everywhere), Some(Severity::Warning));
        assert_eq!(severity(Reach::NotServed), Some(Severity::Info));
        assert_eq!(severity(Reach::Only(vec!["shop".into()], Error::api(403, ""))), None);
        assert_eq!(severity(Reach::Loading), None);
    }

    #[test]
    fn a_plain_helm_release_is_never_an_orphan() {
        assert_eq!(Scene::new([Rev::new(1)]).findings(), []);
    }
}
