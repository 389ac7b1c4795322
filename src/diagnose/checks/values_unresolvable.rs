use crate::diagnose::{Check, Code, Facts, Finding, Gap, Severity, Stage, State};
use crate::flux::Obstacle;

pub const CODE: Code = &Check {
    name: "values-unresolvable",
    meaning: "A `valuesFrom` reference cannot be used.",
    severities: &[Severity::Critical, Severity::Warning],
    state: State::Blocked,
    stage: Some(Stage::HelmRelease),
    gap: |_| Some(Gap::Desired),
    ..Check::of(check)
};

fn check(facts: &Facts) -> Option<Finding> {
    let hr = facts.active_hr()?;
    let problems: Vec<&String> = facts.seen.desired.iter().flat_map(|desired| &desired.problems).collect();
    let reported = hr.blocked_by(Obstacle::Values);
    let first = problems.first().copied().or(reported.map(|ready| &ready.message))?;
    let severity = if reported.is_some() { Severity::Critical } else { Severity::Warning };
    let advice = format!(
        "In namespace {}, create or correct the ConfigMap or Secret that spec.valuesFrom names, then reconcile. \
        If you mark it optional instead, Flux deploys without those values.",
        hr.key.namespace
    );
    let finding = Finding::new(CODE, severity, format!("its values cannot be built: {first}"))
        .evidence(problems)
        .evidence(reported.map(|ready| facts.quote(ready)));
    Some(finding.fix(advice, None))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnose::DesiredFacts;
    use crate::diagnose::testing::*;

    #[test]
    fn a_broken_reference_is_found_before_the_controller_meets_it() {
        let scene = |problems: Vec<String>| {
            Scene::managed(|hr| hr)
                .seeing(|seen| seen.desired = Some(DesiredFacts { differing: Vec::new(), problems, changed_at: None }))
        };
        assert_eq!(scene(vec!["gone".into()]).find(CODE).unwrap().severity, Severity::Warning);
        assert_eq!(scene(Vec::new()).findings(), []);
    }

    #[test]
    fn the_controllers_own_error_is_not_also_a_failed_release() {
        let findings = Scene::managed(|hr| hr.condition("Ready", "False", "ValuesError", "not found", 5)).findings();
        assert_eq!(findings.iter().map(|finding| finding.code).collect::<Vec<_>>(), [CODE]);
    }
}
