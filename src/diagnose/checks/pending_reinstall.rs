//! A spec that names another release or chart, which the controller answers by uninstalling this one.

use crate::diagnose::{Code, Facts, Finding, Remedy, Severity};
use crate::flux::ControllerKind;

pub fn check(facts: &Facts) -> Option<Finding> {
    let hr = facts.hr().filter(|hr| hr.controller == ControllerKind::Current && hr.deleting_since.is_none())?;
    let (now, wanted, deployed) = (hr.recorded.as_ref()?, &hr.wanted, hr.history.first()?);
    let wanted_chart = hr.wanted_chart().filter(|_| !hr.renames_chart_in_place).unwrap_or(&deployed.chart.name);
    let pairs = [
        ("release name", now.release.as_str(), wanted.release.as_str()),
        ("target namespace", &now.target_namespace, &wanted.target_namespace),
        ("storage namespace", &now.storage_namespace, &wanted.storage_namespace),
        ("chart", &deployed.chart.name, wanted_chart),
    ];
    let moved: Vec<_> = pairs.into_iter().filter(|(_, from, to)| from != to && !from.is_empty()).collect();
    let (what, from, to) = moved.first()?;
    let (severity, when) = if hr.is_suspended() {
        (Severity::Warning, "resuming uninstalls it")
    } else {
        (Severity::Critical, "about to be uninstalled")
    };
    Some(
        Finding::new(Code::PendingReinstall, severity, format!("{when}: its {what} changed from {from} to {to}"))
            .evidence(moved.iter().map(|(what, from, to)| format!("the {what} is {from} in the status and {to} in the spec")))
            .fix("If that is not meant, keep it suspended until the change is reverted in Git. An uninstall deletes the chart's volume claims.", (!hr.is_suspended()).then_some(Remedy::Suspend)),
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnose::testing::*;

    #[test]
    fn a_new_release_or_chart_name_means_an_uninstall() {
        for path in ["spec.releaseName", "spec.chart.spec.chart"] {
            assert_eq!(
                Scene::managed(|hr| hr.with(path, "other")).find(Code::PendingReinstall).unwrap().remedy,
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
}
