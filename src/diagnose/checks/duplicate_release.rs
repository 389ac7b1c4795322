//! A second copy, left behind when a HelmRelease came to mean another release.

use crate::diagnose::{Code, Facts, Finding, Remedy, Severity};
use crate::store::Provenance;
use crate::text::some_of;

pub fn check(facts: &Facts) -> Option<Finding> {
    let finding = |summary: String| Finding::new(Code::DuplicateRelease, Severity::Warning, summary);
    match facts.provenance()? {
        Provenance::Renamed(key) => {
            let now = &facts.fleet.helm_releases.get(&key)?.wanted;
            let shared = Some(some_of(facts.shared().iter().map(|(id, _)| id), 4)).filter(|shared| !shared.is_empty());
            let survivor = if now.storage_namespace == facts.release.storage_namespace() {
                now.release.clone()
            } else {
                format!("{}/{}", now.storage_namespace, now.release)
            };
            Some(
                finding(format!("left behind by a rename to {survivor}"))
                    .cause("renamed")
                    .evidence(facts.seen.origin.iter().map(|origin| &origin.evidence))
                    .evidence([format!(
                        "HelmRelease {key} now means release {}/{}",
                        now.storage_namespace, now.release
                    )])
                    .evidence(shared.map(|shared| {
                        format!("another release lists {shared} too, which `helm uninstall` would delete")
                    }))
                    .fix(
                        "Clean it up. Shared objects and data are kept, and nothing is owed in Git.",
                        Remedy::CleanUp { records_only: false },
                    ),
            )
        }
        Provenance::Migrated(successor) => Some(
            finding(format!("Helm 2 records left behind by a migration to {successor}"))
                .cause("migrated")
                .evidence([format!("Helm 3 has a release of the same name in {}", successor.namespace)])
                .fix(
                    "Remove the old records only; the objects belong to the Helm 3 release.",
                    Remedy::CleanUp { records_only: true },
                ),
        ),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnose::testing::*;
    use crate::helm::Driver;

    #[test]
    fn a_release_whose_helm_release_moved_on_is_a_duplicate() {
        let scene = Scene::new([Rev::new(1).made_by("app")]).hr(Hr::new("app"));
        assert_eq!(scene.find(Code::DuplicateRelease).unwrap().summary, "left behind by a rename to app");
    }

    #[test]
    fn helm_2_leftovers_are_duplicates() {
        let scene = Scene::new([Rev { driver: Driver::TillerConfigMap, ..Rev::new(1) }])
            .other_release(Rev::new(1))
            .hr(Hr::new("app").with("spec.releaseName", "web"));
        assert_eq!(scene.find(Code::DuplicateRelease).unwrap().remedy, Some(Remedy::CleanUp { records_only: true }));
    }

    #[test]
    fn a_release_that_the_status_still_names_is_not() {
        assert_eq!(
            Scene::new([Rev::new(1).made_by("web")])
                .hr(Hr::new("web").at_revision(1).with("spec.releaseName", "new"))
                .find(Code::DuplicateRelease),
            None
        );
    }
}
