use crate::diagnose::root::Root;
use crate::diagnose::{Cause, Check, Code, Facts, Finding, Remedy, Severity, Stage, State};
use crate::flux::{HelmRelease, HrKey};
use crate::store::{Provenance, ReleaseId};

pub const CODE: Code = &Check {
    name: "orphaned-release",
    meaning: "The HelmRelease is gone, and its release is still installed.",
    explanation: EXPLANATION,
    fix: Some("Removes the release"),
    severities: &[Severity::Warning, Severity::Info],
    state: State::Orphaned,
    stage: Some(Stage::HelmRelease),
    ..Check::of(check)
};

const EXPLANATION: &str = "\
This happens when a HelmRelease is deleted while it is suspended. If you still want the app, add the HelmRelease to
Git again with the same release name. Otherwise run the fix. It keeps data and shared objects, and writes a backup
that `hrtop restore` can put back.

The finding is always `likely`, because a release that Flux deploys from another cluster looks the same. It has a
cause in two cases:

- `moved`: Exactly one newer HelmRelease deploys the same chart, and has the same name or shares objects with this
  release. This is a guess, so check it. The fix refuses until the new release is serving, unless the old one is
  down too. It does not move the data.
- `managed-elsewhere`: This cluster lacks Flux or the HelmRelease's namespace, so look for the HelmRelease in
  another cluster. The severity is info, and there is no fix.

A release that was installed with `helm` is never an orphan. hrtop asks for the HelmRelease by name before it calls
it gone, because a gateway can hide objects from a list.";

fn check(facts: &Facts) -> Option<Finding> {
    let origin = facts.seen.origin.as_ref()?;
    let finding = match facts.provenance()? {
        Provenance::Orphaned(key) => orphaned(facts, &key, &origin.evidence),
        Provenance::Elsewhere(why) => {
            Finding::new(CODE, Severity::Info, "probably managed by Flux from another cluster")
                .cause(Cause::ManagedElsewhere)
                .evidence([&origin.evidence, &why])
                .fix(format!("Look for HelmRelease {} in the cluster that manages this one.", origin.key), None)
        }
        Provenance::Claimed(_)
        | Provenance::Renamed(_)
        | Provenance::Migrated(_)
        | Provenance::Plain
        | Provenance::Unknown(_) => return None,
    };
    Some(finding.proved(false))
}

fn orphaned(facts: &Facts, key: &HrKey, origin: &str) -> Finding {
    let clean_up = Remedy::CleanUp { records_only: false };
    let evidence = [origin, "no HelmRelease in this cluster manages it, but one in another cluster might"];
    let shares_objects = |release: &str| facts.shared.iter().any(|(_, other)| other.name == release);
    let Some(HelmRelease { key: new, .. }) =
        facts.newest().and_then(|it| facts.store.moved_to(it, key, shares_objects))
    else {
        return Finding::new(CODE, Severity::Warning, format!("its HelmRelease {key} is gone")).evidence(evidence).fix(
            "If the app is still wanted, add the HelmRelease to Git again. Otherwise clean up the release \
                with hrtop, which keeps its data.",
            clean_up,
        );
    };
    Finding::new(CODE, Severity::Warning, format!("its HelmRelease {key} is gone, probably moved to {new}"))
        .cause(Cause::Moved)
        .evidence(evidence)
        .evidence([format!("HelmRelease {new} is newer, deploys the same chart, and has its name or its objects")])
        .roots([Root::Release(ReleaseId::Managed(new.clone()))])
        .fix(
            format!(
                "If {new} has replaced this release, clean this one up with hrtop. Its data is kept, but is \
        not moved to the new release."
            ),
            clean_up,
        )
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
        scene.store.apply(Feed::HelmReleases(Family::Flux), Update::Listed(Vec::new(), reach));
        scene.find(CODE).map(|finding| finding.severity)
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

    #[test]
    fn a_younger_helm_release_of_the_same_name_and_chart_is_its_new_copy() {
        let cause = |minutes| {
            let moved = Hr::new("web").with("metadata.namespace", "store");
            let moved = moved.with("metadata.creationTimestamp", minutes_ago(minutes).to_string());
            Scene::new([Rev::new(1).made_by("web")]).hr(moved).find(CODE).unwrap().cause
        };
        assert_eq!((cause(60), cause(9000)), (Some(Cause::Moved), None));
    }

    #[test]
    fn the_same_chart_alone_does_not_make_a_younger_helm_release_its_new_copy() {
        let orphan = || Scene::new([Rev::new(1).made_by("web")]);
        let deployed = orphan().with_facts(|facts| facts.newest().unwrap().deployed_at.unwrap());
        let cause = |name: &str| {
            let created = deployed + jiff::SignedDuration::from_secs(60);
            let younger = Hr::new(name).with("metadata.creationTimestamp", created.to_string());
            orphan().hr(younger.with("metadata.namespace", "store")).find(CODE).unwrap().cause
        };
        assert_eq!((cause("cart"), cause("web")), (None, Some(Cause::Moved)));
    }
}
