use crate::diagnose::cause::advice_for;
use crate::diagnose::outage::{evidence, is_first_deploy, reason, roots_of};
use crate::diagnose::suspects::commit_behind;
use crate::diagnose::{Cause, Check, Code, Facts, Finding, Remedy, Severity, Stage, State};
use crate::helm::Status;
use crate::k8s::Rollout;
use crate::text::span;

pub const CODE: Code = &Check {
    name: "rollout-failing",
    meaning: "The new pods of a rollout are failing.",
    explanation: EXPLANATION,
    fix: Some("Rolls back"),
    severities: &[Severity::Critical],
    state: State::Failing,
    stage: Some(Stage::Workloads),
    ..Check::of(check)
};

const EXPLANATION: &str = "\
A new pod is failing in a way that will keep the rollout from finishing. hrtop reports this while Helm is still
waiting, so you need not wait for Helm's timeout. The old pods may still be serving.

`hrtop explain service-down` lists the causes. It also gives the waiting times, but an image that cannot be pulled
is reported at once if the old pods all serve. There is one more cause:

- `failed-hook`: The failing pod belongs to a hook that Helm is waiting for. Read its log, or fix what keeps it from
  starting.

If Helm was told not to wait, it has already marked the revision as deployed. Only then is there a fix, which rolls
back to the previous revision. That revision must have worked, and the trouble must not lie with a node.";

fn check(facts: &Facts) -> Option<Finding> {
    let finding = failing_pods(facts).or_else(|| failing_hook(facts))?;
    Some(finding.evidence(time_left(facts)))
}

fn failing_pods(facts: &Facts) -> Option<Finding> {
    let is_waited_for = facts.status().is_pending();
    // Without `--wait`, Helm calls a revision deployed while its rollout is still stuck behind the old pods.
    let mut failing = facts.health.troubled().filter(|(it, _)| {
        let is_rolling = !matches!(it.workload.rollout, Rollout::Finished(_));
        is_waited_for || is_first_deploy(facts) || (is_rolling && !it.is_short())
    });
    let (workload, trouble) = failing.next()?;
    let (ready, _) = facts.health.pods();
    let effect =
        if workload.is_short() || ready == 0 { "will not finish" } else { "is stuck, but the old pods still run" };
    let summary = format!("{}; the rollout of {} {effect}", reason(trouble), workload.workload.key);
    let finding = Finding::new(CODE, Severity::Critical, summary)
        .cause(trouble.kind())
        .proved(trouble.is_definite())
        .since(trouble.since)
        .roots(roots_of(facts, &workload.workload, trouble))
        .evidence(evidence(facts, workload, trouble));
    let advice = advice_for(trouble.kind());
    Some(match earlier_revision(facts).filter(|_| !trouble.kind().is_of_node()) {
        Some(good) => finding.fix(format!("{advice} Or roll back to revision {good}."), Remedy::RollBack(good)),
        None => finding.fix(advice, None),
    })
}

/// The revision to go back to, if Helm has finished with the newest one and it is the newest that changed the pods.
fn earlier_revision(facts: &Facts) -> Option<u32> {
    let [newest, previous, ..] = facts.seen.revisions.as_slice() else { return None };
    let is_finished = newest.status == Status::Deployed && newest.rollback_of().is_none();
    let has_new_pods = newest
        .workloads
        .iter()
        .any(|workload| previous.workloads.iter().all(|earlier| earlier.template_hash != workload.template_hash));
    (is_finished && has_new_pods && previous.is_good() && facts.can_roll_back_to(previous)).then(|| previous.revision())
}

fn failing_hook(facts: &Facts) -> Option<Finding> {
    if !facts.status().is_pending() {
        return None;
    }
    for hook in &facts.seen.attempt.as_ref()?.hooks {
        // A Job tries again with a new pod, so only the newest counts.
        let Some(pod) = hook.pods.iter().max_by_key(|pod| pod.created) else { continue };
        let Some(fault) = pod.fault.as_ref().filter(|fault| fault.is_definite()) else { continue };
        let summary = format!("hook {} is failing: its pod {fault}", hook.id);
        let finding = Finding::new(CODE, Severity::Critical, summary)
            .cause(Cause::FailedHook)
            .roots(facts.newest().and_then(|newest| commit_behind(facts, newest)))
            .proved(false)
            .evidence([format!("{} {fault}", pod.address), format!("the hook runs on {}", hook.events.join(", "))]);
        return Some(finding.fix(advice_for(fault.kind()), None));
    }
    None
}

fn time_left(facts: &Facts) -> Option<String> {
    let newest = facts.newest().filter(|newest| newest.status.is_pending())?;
    let since = format!("revision {} became {} {}", newest.revision(), newest.status, facts.ago(newest.began_at()));
    Some(match facts.hr() {
        Some(hr) => format!("{since}, and its timeout is {}", span(hr.timeout.try_into().ok()?)),
        None => since,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnose::testing::*;
    use crate::k8s::FaultKind;

    fn rollout(status: &str, reason: &str) -> Option<Finding> {
        let new = Rev::new(2).status(status).minutes_ago(1).objects(vec![deployment("app:2")]);
        let scene = Scene::new([Rev::new(1), new]).workload(rolling(2, 2)).pods([waiting_pod(reason, 0, 50)]);
        scene.find(CODE)
    }

    #[test]
    fn the_problem_is_named_while_helm_waits_and_when_it_did_not_wait() {
        let waiting = rollout("pending-upgrade", "ImagePullBackOff").unwrap();
        assert_eq!(
            waiting.summary,
            "cannot pull app:2; the rollout of Deployment/web is stuck, but the old pods still run"
        );
        assert_eq!((waiting.cause, waiting.remedy), (Some(Cause::Pods(FaultKind::ImagePull)), None));
        assert_eq!(rollout("deployed", "ImagePullBackOff").unwrap().remedy, Some(Remedy::RollBack(1)));
    }

    #[test]
    fn a_pod_that_is_only_starting_is_no_fault() {
        assert_eq!(rollout("pending-upgrade", "ContainerCreating"), None);
    }
}
