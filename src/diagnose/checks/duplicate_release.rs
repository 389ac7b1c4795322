use std::sync::Arc;

use crate::diagnose::root::Root;
use crate::diagnose::{Cause, Check, Code, Facts, Finding, Remedy, Severity, State};
use crate::flux::{HelmRelease, HrKey};
use crate::helm::{Status, StorageKey};
use crate::store::{Provenance, ReleaseId};
use crate::text::some_of;

pub const CODE: Code = &Check {
    name: "duplicate-release",
    meaning: "An old copy of the release is still installed.",
    explanation: EXPLANATION,
    fix: Some("Removes the release"),
    severities: &[Severity::Warning],
    state: State::Duplicate,
    hides: &[super::shared_objects::CODE],
    disproves: &[super::stray_object::CODE],
    ..Check::of(check)
};

const EXPLANATION: &str = "\
Do not run `helm uninstall` on the old copy, because that also deletes objects that the current release uses. Check
that no traffic still goes to the old copy, and then run the fix. Nothing needs to change in Git.

- `renamed`: The HelmRelease now has another release name or namespace. The fix deletes the old copy's stored
  revisions, and the objects that only it uses.
- `migrated`: Helm 2's history is still there after a migration to Helm 3. The fix deletes only that history.
- `not-adopted`: A HelmRelease was probably meant to adopt this release, but `targetNamespace` gave its own release
  another name. Both copies run, and either may have the data, so there is no fix. Decide which to keep.

The fix keeps data and shared objects, and writes a backup that `hrtop restore` can put back. After a rename, it is
offered once the current release is deployed. It refuses until that release's pods are all ready, unless the old
copy's are all down too.

Flux's labels count as evidence only if Flux wrote the stored revision, or if every object has them. An old copy
with the HelmRelease's own name is listed as `NAME (helm)`.";

fn check(facts: &Facts) -> Option<Finding> {
    match facts.provenance()? {
        Provenance::Renamed(key) => renamed(facts, key),
        Provenance::Migrated(successor) => Some(migrated(&successor)),
        Provenance::Claimed(_) | Provenance::Orphaned(_) | Provenance::Elsewhere(_) | Provenance::Unknown(_) => None,
        Provenance::Plain => not_adopted(facts),
    }
}

fn renamed(facts: &Facts, key: HrKey) -> Option<Finding> {
    let successor = facts.store.helm_releases.get(&key)?;
    let wanted = &successor.wanted;
    let full_name = format!("{}/{}", wanted.storage_namespace, wanted.release);
    let is_beside_it = wanted.storage_namespace == facts.release.storage_namespace();
    let summary = format!("left behind by a rename to {}", if is_beside_it { &wanted.release } else { &full_name });
    let mut finding = Finding::new(CODE, Severity::Warning, summary)
        .cause(Cause::Renamed)
        .evidence(facts.seen.origin.iter().map(|origin| &origin.evidence))
        .evidence([format!("HelmRelease {key} now manages release {full_name}")]);
    if !facts.shared.is_empty() {
        let shared = some_of(facts.shared.iter().map(|(id, _)| id), 4);
        finding =
            finding.evidence([format!("another release also uses {shared}, which `helm uninstall` would delete")]);
    }
    let advice = "Clean up this old copy with hrtop, which keeps its data and the objects that other releases \
        use. Nothing needs to change in Git.";
    let id = ReleaseId::Managed(key.clone());
    let finding = finding.roots([Root::Release(id)]);
    let mut new_records = facts.store.claimed_by(successor).into_iter().filter_map(|key| facts.store.records.get(key));
    if !new_records.any(|records| records.iter().any(|record| record.status == Status::Deployed)) {
        return Some(
            finding
                .fix(format!("Keep this copy until {key} has been deployed. It may be the only one that works."), None),
        );
    }
    Some(finding.fix(advice, Remedy::CleanUp { records_only: false }))
}

/// A HelmRelease adopts a release only under exactly its name, and `targetNamespace` changes the default one.
fn not_adopted(facts: &Facts) -> Option<Finding> {
    let (name, newest) = (facts.release.helm_name(), facts.newest()?);
    let is_twin = |hr: &&Arc<HelmRelease>| {
        hr.key.name == name
            && !hr.is_remote
            && hr.wanted.target_namespace == newest.namespace
            && hr.wanted.release == format!("{}-{name}", newest.namespace)
            && hr.deploys_chart(&newest.chart.name) == Some(true)
    };
    let hr = facts.store.helm_releases.values().find(is_twin)?;
    let (key, copy) = (&hr.key, &hr.wanted.release);
    let advice = format!(
        "Decide which copy to keep. To have Flux adopt this one, set spec.releaseName to {name} and \
         spec.storageNamespace to {} in {key}; Flux then uninstalls {copy}, data included.",
        facts.release.storage_namespace()
    );
    let finding =
        Finding::new(CODE, Severity::Warning, format!("HelmRelease {key} has a second copy beside it, {copy}"))
            .cause(Cause::NotAdopted)
            .proved(false)
            .evidence([
                format!("both are of chart {} in namespace {}", newest.chart.name, newest.namespace),
                format!("with spec.targetNamespace set, the HelmRelease's release is called {copy} and not {name}"),
            ]);
    Some(finding.fix(advice, None))
}

fn migrated(successor: &StorageKey) -> Finding {
    let summary = format!("Helm 2 history left behind by a migration to {successor}");
    let advice = "Remove only the Helm 2 release history. The Kubernetes objects now belong to the Helm 3 release.";
    Finding::new(CODE, Severity::Warning, summary)
        .cause(Cause::Migrated)
        .evidence([format!("Helm 3 has a release of the same name in {}", successor.namespace)])
        .fix(advice, Remedy::CleanUp { records_only: true })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnose::testing::*;
    use crate::helm::Driver;

    #[test]
    fn a_release_whose_helm_release_moved_on_is_a_duplicate() {
        let scene = Scene::new([Rev::new(1).made_by("app")]).hr(Hr::new("app"));
        assert_eq!(scene.find(CODE).unwrap().summary, "left behind by a rename to app");
    }

    #[test]
    fn helm_2_leftovers_are_duplicates() {
        let scene = Scene::new([Rev { driver: Driver::TillerConfigMap, ..Rev::new(1) }])
            .other_release(Rev::new(1))
            .hr(Hr::new("app").with("spec.releaseName", "web"));
        assert_eq!(scene.find(CODE).unwrap().remedy, Some(Remedy::CleanUp { records_only: true }));
    }

    #[test]
    fn a_release_that_the_status_still_names_is_not() {
        assert_eq!(
            Scene::new([Rev::new(1).made_by("web")])
                .hr(Hr::new("web").at_revision(1).with("spec.releaseName", "new"))
                .find(CODE),
            None
        );
    }

    #[test]
    fn a_target_namespace_makes_a_second_copy_of_a_release_that_was_to_be_adopted() {
        let beside = |hr: Hr| {
            let scene = Scene::new([Rev::new(1)]).hr(hr.with("spec.targetNamespace", "shop"));
            let releases = scene.store.releases();
            let plain = releases.iter().find(|release| release.hr.found().is_none()).unwrap();
            check(&scene.facts_of(plain)).and_then(|finding| finding.cause)
        };
        assert_eq!(beside(Hr::new("web")), Some(Cause::NotAdopted));
        assert_eq!(beside(Hr::new("web").with("spec.chart.spec.chart", "other")), None);
    }
}
