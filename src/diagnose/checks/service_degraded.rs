use crate::diagnose::outage::{describe_outage, is_first_deploy};
use crate::diagnose::{Check, Code, Facts, Finding, Severity, Stage, State};

pub const CODE: Code = &Check {
    name: "service-degraded",
    meaning: "A workload has too few ready pods.",
    explanation: EXPLANATION,
    fix: Some("Rolls back, or deletes a pod"),
    severities: &[Severity::Warning],
    state: State::Degraded,
    stage: Some(Stage::Workloads),
    ..Check::of(check)
};

const EXPLANATION: &str = "\
A Deployment, StatefulSet or DaemonSet has some ready pods, but fewer than it should have.
`hrtop explain service-down` lists the causes. The waiting times are the same too.

If the trouble began within 15 minutes of a deploy, the fix rolls back to the last revision that worked before it.
If a StatefulSet is waiting for an unready pod of an earlier template, the fix deletes that pod.";

fn check(facts: &Facts) -> Option<Finding> {
    if is_first_deploy(facts) {
        return None;
    }
    let short: Vec<_> = facts.health.troubled().filter(|(it, _)| it.is_short() && !it.has_no_ready_pod()).collect();
    describe_outage(facts, CODE, Severity::Warning, &short)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnose::testing::*;

    #[test]
    fn some_ready_pods_make_it_degraded_and_not_down() {
        let scene = Scene::managed(|hr| hr).workload(serving(1, 3)).pods([waiting_pod("ImagePullBackOff", 0, 120)]);
        assert_eq!(scene.codes(), [CODE]);
        assert!(
            scene.findings()[0]
                .summary
                .starts_with("cannot pull app:2; Deployment/web has had only 1 of 3 pods ready for 2m")
        );
    }
}
