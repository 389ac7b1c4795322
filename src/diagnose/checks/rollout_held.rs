use crate::diagnose::{Cause, Check, Code, Facts, Finding, Severity, Stage, State};
use crate::k8s::{LiveWorkload, PauseReason, PausedRollout};

pub const CODE: Code = &Check {
    name: "rollout-held",
    meaning: "A workload is paused, or is set to keep its old pods.",
    explanation: EXPLANATION,
    severities: &[Severity::Warning, Severity::Info],
    state: State::Outdated,
    stage: Some(Stage::Workloads),
    ..Check::of(check)
};

const EXPLANATION: &str = "\
A workload has a new pod template, but one of its settings stops Kubernetes from replacing the old pods. Helm and
Flux can still call the upgrade a success.

- `paused`: The Deployment has `spec.paused: true`. Find out why, then run `kubectl rollout resume`.
- `on-delete`: The update strategy is `OnDelete`. Delete the pods one at a time, in the order that the app's upgrade
  guide gives.
- `partition`: The StatefulSet updates only the pods whose ordinal is at least its partition. Lower it to 0.

Only `paused` is a warning, because some charts are meant to be upgraded in the other two ways.";

fn check(facts: &Facts) -> Option<Finding> {
    let workloads = facts.health.workloads.iter().map(|it| it.workload.as_ref());
    let mut held: Vec<(&LiveWorkload, PausedRollout)> =
        workloads.filter_map(|workload| Some((workload, workload.paused_rollout?))).collect();
    // A pause is easily forgotten. The other two are how some charts are meant to be upgraded.
    held.sort_by_key(|(_, rollout)| rollout.reason != PauseReason::Paused);
    let &(workload, rollout) = held.first()?;
    let (severity, cause, advice) = match rollout.reason {
        PauseReason::Paused => (
            Severity::Warning,
            Cause::Paused,
            "Find out why it was paused. To continue the rollout, run kubectl rollout resume.",
        ),
        PauseReason::OnDelete => (
            Severity::Info,
            Cause::OnDelete,
            "Kubernetes updates these pods only when they are deleted. Delete them one at a time, in the order \
            that the app's upgrade guide gives.",
        ),
        PauseReason::Partition(_) => {
            (Severity::Info, Cause::Partition, "To update the remaining pods, lower the partition to 0.")
        }
    };
    let evidence = held.iter().map(|(workload, rollout)| format!("{} has {}", workload.key, setting(rollout.reason)));
    let finding = Finding::new(CODE, severity, describe(workload, rollout));
    Some(finding.cause(cause).evidence(evidence).fix(advice, None))
}

fn describe(workload: &LiveWorkload, rollout: PausedRollout) -> String {
    let PausedRollout { reason, old_pods, pods } = rollout;
    let reason = match reason {
        PauseReason::Paused => "is paused",
        PauseReason::OnDelete => "does not replace its own pods",
        PauseReason::Partition(_) => "has a partition",
    };
    format!("old version still runs in {old_pods} of {pods} pods, because {} {reason}", workload.key)
}

fn setting(reason: PauseReason) -> String {
    match reason {
        PauseReason::Paused => "spec.paused: true".into(),
        PauseReason::OnDelete => "spec.updateStrategy.type: OnDelete".into(),
        PauseReason::Partition(ordinal) => format!("spec.updateStrategy.rollingUpdate.partition: {ordinal}"),
    }
}

#[cfg(test)]
mod tests {
    use crate::diagnose::State;
    use crate::diagnose::testing::*;

    fn paused(updated: i64) -> Scene {
        let mut deployment = serving(2, 2);
        deployment["spec"]["paused"] = true.into();
        deployment["status"]["replicas"] = 2.into();
        deployment["status"]["updatedReplicas"] = updated.into();
        Scene::managed(|hr| hr).workload(deployment)
    }

    #[test]
    fn a_pause_matters_only_while_it_keeps_old_pods_running() {
        assert_eq!(paused(2).state(), State::Ready);
        assert_eq!(paused(0).state(), State::Outdated);
        assert_eq!(
            paused(1).findings()[0].summary,
            "old version still runs in 1 of 2 pods, because Deployment/web is paused"
        );
    }
}
