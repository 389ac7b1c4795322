use crate::diagnose::outage::{describe_outage, is_first_deploy};
use crate::diagnose::{Cause, Check, Code, Facts, Finding, Remedy, Severity, Stage, State};
use crate::text::some_of;

pub const CODE: Code = &Check {
    name: "service-down",
    meaning: "A workload has no ready pod.",
    explanation: EXPLANATION,
    fix: Some("Rolls back, recreates the workload, or deletes a pod"),
    severities: &[Severity::Critical],
    state: State::Down,
    stage: Some(Stage::Workloads),
    ..Check::of(check)
};

const EXPLANATION: &str = "\
A Deployment, StatefulSet or DaemonSet should have pods, and none is ready. Flux can call the release Ready all the
same. The finding says whether a deploy began in the 15 minutes before the outage.

- `crash`: Read the pod's log (`l` in the dashboard).
- `out-of-memory`: Raise the container's memory limit, or find out why it needs more.
- `image-pull`: Correct the image's name or tag, or the credentials for its registry.
- `missing-config`: Create the Secret or ConfigMap that the finding names, or correct the reference.
- `quota`: Raise the namespace's ResourceQuota, or change what the pods request.
- `admission`: Change the pod, or the policy or webhook that rejects it.
- `unbound-claim`: Check the PersistentVolumeClaim and its storage class.
- `unschedulable`: Add a node that fits, or change the pod's requests, selectors or tolerations.
- `cannot-start`: Fix what the kubelet reports, such as a volume that does not attach.
- `node-lost`: Look at the node. A rollback does not help.
- `evicted`: Find out what the node ran short of, and set the pod's requests and limits for it.
- `terminating`: Look at the pod's finalizers and its node. Its replacement waits until it has gone.
- `scheduling-gate`: Find the controller that should remove the gate.
- `not-ready`: Check the readiness probe. This is also the cause when nothing explains a missing pod.
- `absent`: The workload was deleted. The fix creates it again.

If the outage began just after a deploy, the fix rolls back to the last revision that worked before it. A rollback
does not undo a database migration.

A StatefulSet does not replace a pod that is not ready, even after its template is corrected. The fix then deletes
that pod, and asks Flux to try again if the upgrade failed. The pod's volume claims stay, and its log is lost. The
fix refuses if the pod has become ready or already has the newest template.

hrtop waits 30 seconds before it reports a failing pod, and the release is Progressing meanwhile. It waits 10
minutes, or until the Deployment's progress deadline, for a new pod that shows no error, has a scheduling gate or
waits for a node to start. A replacement pod does not restart the clock. A first install that is still running is
reported as `rollout-failing` instead.";

fn check(facts: &Facts) -> Option<Finding> {
    if is_first_deploy(facts) {
        return None;
    }
    let down: Vec<_> = facts.health.troubled().filter(|(it, _)| it.has_no_ready_pod()).collect();
    describe_outage(facts, CODE, Severity::Critical, &down).or_else(|| deleted(facts))
}

fn deleted(facts: &Facts) -> Option<Finding> {
    let missing = &facts.health.missing;
    let first = missing.first()?;
    // A copy that was left behind is not expected to run.
    if facts.is_left_over() {
        return None;
    }
    let finding = Finding::new(CODE, Severity::Critical, format!("{first} has been deleted"))
        .cause(Cause::Absent)
        .evidence([format!(
            "the manifest of the deployed revision has {}, but the cluster does not",
            some_of(missing, 4)
        )])
        .fix(
            "Restore what Helm deployed. If the deletion was intended, remove the workload from the chart instead.",
            Remedy::RestoreDrift,
        );
    Some(finding)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnose::State;
    use crate::diagnose::checks;
    use crate::diagnose::testing::*;
    use crate::k8s::FaultKind;

    fn crashing(scene: Scene) -> Scene {
        scene.workload(serving(0, 2)).pods([waiting_pod("CrashLoopBackOff", 7, 120)])
    }

    #[test]
    fn it_gives_the_reason_the_restarts_and_whether_a_deploy_came_first() {
        let scene = crashing(Scene::managed(|hr| hr));
        let finding = scene.find(CODE).unwrap();
        assert_eq!(
            finding.summary,
            "out of memory, 7 restarts; Deployment/web has been down for 2m, with no recent deploy"
        );
        assert_eq!(
            (finding.cause, finding.remedy, scene.state()),
            (Some(Cause::Pods(FaultKind::OutOfMemory)), None, State::Down)
        );

        let deployed =
            crashing(Scene::new([Rev::new(1).status("superseded"), Rev::new(2).image("app:2").minutes_ago(3)]));
        let finding = deployed.find(CODE).unwrap();
        assert!(
            finding.summary.ends_with("has been down for 2m, starting just after revision 2"),
            "{}",
            finding.summary
        );
        assert_eq!(finding.remedy, Some(Remedy::RollBack(1)));

        let unchanged = crashing(Scene::new([Rev::new(1).status("superseded"), Rev::new(2).minutes_ago(3)]));
        assert_eq!(unchanged.find(CODE).unwrap().remedy, None);
    }

    #[test]
    fn an_outage_lasts_from_when_the_last_old_pod_went() {
        let mut deployment = rolling(0, 1);
        let lost = serde_json::json!({"type": "Available", "status": "False", "lastTransitionTime": minutes_ago(1)});
        deployment["status"]["conditions"].as_array_mut().unwrap().push(lost);
        let scene = Scene::managed(|hr| hr).workload(deployment).pods([waiting_pod("ImagePullBackOff", 0, 600)]);
        let summary = scene.find(CODE).unwrap().summary;
        assert!(summary.contains("has been down for 1m"), "{summary}");
    }

    #[test]
    fn a_routine_reconcile_leaves_a_release_ready() {
        let reconciling = |hr: Hr| hr.condition("Reconciling", "True", "Progressing", "Fulfilling prerequisites", 0);
        assert_eq!(Scene::managed(reconciling).state(), State::Ready);
        assert_eq!(Scene::managed(|hr| reconciling(hr).with("metadata.generation", 9)).state(), State::Progressing);
    }

    #[test]
    fn an_install_that_is_still_running_has_served_nobody_yet() {
        let scene = crashing(Scene::new([Rev::new(1).status("pending-install").minutes_ago(3)]));
        assert_eq!(scene.codes(), [checks::rollout_failing::CODE]);
    }
}
