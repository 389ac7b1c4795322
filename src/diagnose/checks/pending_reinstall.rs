use crate::diagnose::{Check, Code, Facts, Finding, Gap, Remedy, Severity, State};
use crate::flux::HelmRelease;

pub const CODE: Code = &Check {
    name: "pending-reinstall",
    meaning: "Flux is about to uninstall and reinstall the release.",
    explanation: EXPLANATION,
    fix: Some("Suspends"),
    severities: &[Severity::Critical, Severity::Warning],
    state: State::Risky,
    gap: |_| Some(Gap::Desired),
    ..Check::of(check)
};

const EXPLANATION: &str = "\
The HelmRelease has a new release name, target namespace, storage namespace or chart name. helm-controller will
uninstall the existing release before it installs the new one. That also deletes the chart's PersistentVolumeClaims.

1. If you did not intend this, run the fix at once. It suspends the HelmRelease.
2. Revert the change in Git.
3. When the finding has cleared, run `hrtop resume NAME`.

While the HelmRelease is suspended, the finding is a warning, because a resume would still uninstall the release.";

fn check(facts: &Facts) -> Option<Finding> {
    let hr = facts.hr().filter(|hr| hr.deleting_since.is_none())?;
    let moved = hr.renames(hr.recorded.as_ref()?, &hr.history.first()?.chart.name, next_chart_name(facts, hr));
    let [what, from, to] = moved.first()?;
    let severity = if hr.is_suspended() { Severity::Warning } else { Severity::Critical };
    let when = if hr.is_suspended() { "resuming uninstalls it" } else { "about to be uninstalled" };
    let summary = format!("{when}: its {what} changed from {from} to {to}");
    let evidence =
        moved.iter().map(|[what, from, to]| format!("the {what} is {from} in the status and {to} in the spec"));
    let advice = "If you did not intend this, keep the HelmRelease suspended until the change is reverted in \
        Git. An uninstall deletes the chart's PersistentVolumeClaims.";
    let remedy = if hr.is_suspended() { None } else { Some(Remedy::Suspend) };
    Some(Finding::new(CODE, severity, summary).evidence(evidence).fix(advice, remedy))
}

/// Returns `None` if the name in the spec is no reason for an uninstall.
fn next_chart_name<'a>(facts: &Facts, hr: &'a HelmRelease) -> Option<&'a str> {
    // In an OCI registry, a chart's path need not end in the name that its Chart.yaml has. If the controller has
    // fetched the chart for this spec and has uninstalled nothing, the chart is the same.
    let has_seen_chart = !hr.is_suspended() && hr.observed_generation >= hr.generation;
    let is_oci = facts.store.sources_of(hr).iter().any(|(_, source)| source.is_some_and(|source| source.is_static));
    let is_same_version =
        hr.history.first().is_some_and(|it| hr.pinned_version().is_some_and(|v| it.chart.is_version(v)));
    if has_seen_chart || (is_oci && is_same_version) {
        return None;
    }
    hr.wanted_chart()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnose::testing::*;

    #[test]
    fn a_new_release_or_chart_name_means_an_uninstall() {
        for path in ["spec.releaseName", "spec.chart.spec.chart"] {
            assert_eq!(
                Scene::managed(|hr| hr.with(path, "other").with("metadata.generation", 2)).find(CODE).unwrap().remedy,
                Some(Remedy::Suspend)
            );
        }
    }

    #[test]
    fn a_chart_path_in_git_is_not_a_name() {
        let scene = Scene::managed(|hr| {
            hr.with("spec.chart.spec.chart", "./deploy").with("spec.chart.spec.sourceRef.kind", "GitRepository")
        });
        assert_eq!(scene.findings(), []);
    }

    #[test]
    fn a_chart_that_the_controller_has_accepted_under_another_name_is_the_same() {
        assert_eq!(Scene::managed(|hr| hr.with("spec.chart.spec.chart", "team/app-chart")).findings(), []);
    }
}
