//! The cause of a failed Helm action, from behind Helm's "timed out" and the controller's wrapping.

mod errors;
mod explanation;
mod hooks;
mod wait;

pub use explanation::{Failure, Outlook};

use self::errors::{immutable_field, known_error, other_error, strategy_switch};
use self::hooks::{failed_hook, failed_test, leftover_hook};
use self::wait::given_up_wait;
use super::attempt::LastError;
use super::facts::Facts;
use super::finding::Remedy;
use super::health::Serving;
use super::root::Root;
use super::suspects::{commit_behind, undeployed_commit};
use crate::diff::Sentence;

impl Failure {
    /// The one place that picks a cause. The first rule that fits decides.
    pub fn of(facts: &Facts) -> Self {
        let last = LastError::of(facts);
        let mut failure = failed_test(facts, &last)
            .or_else(|| leftover_hook(facts, &last))
            .or_else(|| strategy_switch(facts, &last))
            .or_else(|| immutable_field(facts, &last))
            .or_else(|| known_error(&last))
            .or_else(|| failed_hook(facts, &last))
            .or_else(|| given_up_wait(facts, &last))
            .unwrap_or_else(|| other_error(facts, &last));
        if let Some(revision) = last.revisions.first().filter(|revision| revision.has_failed()) {
            let when = facts.ago(revision.deployed_at);
            failure
                .evidence
                .insert(0, format!("revision {} failed {when}: {}", revision.revision(), last.error.0).into());
        }
        failure.evidence.extend(effect_on_service(facts).map(Sentence::from));
        // A rollback would wait for the same pod.
        let is_blocked = matches!(failure.outlook, Outlook::MayWorkAfter(Remedy::DeletePod(_)));
        let is_of_node = matches!(failure.roots.first(), Some(Root::Node(_)));
        failure.way_back = facts.way_back().filter(|_| !is_blocked && !is_of_node);
        failure.since = last.since;
        failure.roots.extend(failure.object.clone().map(Root::Object));
        if !is_of_node {
            failure.roots.extend(match last.revisions.last() {
                Some(first) => commit_behind(facts, first),
                None => undeployed_commit(facts),
            });
        }
        failure
    }
}

fn effect_on_service(facts: &Facts) -> Option<String> {
    let live = facts.seen.live.as_ref()?;
    if let Some(down) = live.down() {
        return Some(format!("service down: {} has no ready pod", down.id));
    }
    let (ready, wanted) = live.replicas()?;
    let service = match facts.health.serving {
        Some(Serving::Down) => "down",
        Some(Serving::Degraded) => "degraded",
        Some(Serving::Up | Serving::Idle) | None => "up",
    };
    Some(format!("deploy blocked, service {service}: {ready} of {wanted} pods are ready"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::diagnose::cause::{Cause, advice_for};
    use crate::diagnose::examination::ObservedHook;
    use crate::diagnose::testing::*;
    use crate::diagnose::{Attempt, RememberedPod};
    use crate::helm::Object;
    use crate::k8s::{FaultKind, Pod};

    const TIMEOUT: &str = "context deadline exceeded";

    fn failed(revision: u32, minutes: i64, error: &str) -> Rev {
        let description = format!("Upgrade \"web\" failed: {error}");
        Rev::new(revision)
            .image("app:2")
            .status("failed")
            .minutes_ago(minutes)
            .with("config.new", 1)
            .with("info.description", description)
    }

    fn rollback(revision: u32, minutes: i64) -> Rev {
        Rev::new(revision).minutes_ago(minutes).with("info.description", "Rollback to 1")
    }

    fn reporting(error: &str) -> Hr {
        let message = format!("Helm upgrade failed for release shop/web with chart app@1.0.0: {error}");
        let hr = Hr::new("web").condition("Released", "False", "UpgradeFailed", &message, 1);
        hr.condition("Ready", "False", "RetryAfterInterval", "Will retry after 3m0s", 1)
    }

    fn once(error: &str) -> Scene {
        Scene::new([Rev::new(1), failed(2, 5, error)])
    }

    fn remediated() -> Scene {
        Scene::new([Rev::new(1), failed(2, 5, TIMEOUT), rollback(3, 2)]).hr(reporting(TIMEOUT))
    }

    fn with_hook(scene: Scene, event: &str, made_minutes_ago: Option<i64>) -> Scene {
        let id = Object::new(json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "db"}}), "shop").id;
        let created = made_minutes_ago.map(minutes_ago);
        let hook = ObservedHook {
            id,
            events: vec![event.into()],
            has_failed: true,
            is_replaced: false,
            created,
            pods: vec![],
        };
        scene.seeing(|seen| seen.attempt = Some(Attempt { hooks: vec![hook], ..Attempt::default() }))
    }

    /// Flux has uninstalled the failed install, and its error does not say what it waited for.
    fn uninstalled() -> Scene {
        let error = "client rate limiter Wait returned an error: rate: Wait(n=1) would exceed context deadline";
        let message = format!("Helm install failed for release shop/web with chart app@1.0.0: {error}");
        let hr = Hr::new("web").with("status.installFailures", 1);
        let hr = hr.condition("Released", "False", "InstallFailed", &message, 1);
        Scene::new([]).hr(hr.condition("Ready", "False", "UninstallSucceeded", "", 1))
    }

    #[test]
    fn the_pods_of_an_uninstalled_release_are_found_by_an_earlier_error_or_else_by_their_names() {
        let pull = |pod| warning("Pod", pod, "Failed", "Failed to pull image \"app:2\"", 2);
        let named = "Helm install failed: timeout waiting for: [Deployment/shop/front status: 'InProgress']";
        let earlier = warning("HelmRelease", "web", "InstallFailed", named, 3);
        for (case, scene, expected) in [
            ("named", uninstalled().event(earlier).event(pull("front-5d8f-abcde")), (Cause::PodsNotReady, true)),
            ("named after it", uninstalled().event(pull("web-api-5d8f-abcde")), (Cause::PodsNotReady, false)),
            ("another's pod", uninstalled().event(pull("cobweb-5d8f-abcde")), (Cause::Timeout, true)),
        ] {
            let failure = scene.with_facts(Failure::of);
            assert_eq!((failure.cause, failure.is_proved), expected, "{case}");
        }
    }

    #[test]
    fn a_hook_that_never_started_gets_the_advice_for_its_fault() {
        let failure = |event: &str, secret: &str| {
            let listed = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"}});
            let attempt = failed(2, 5, &format!("{event} hooks failed: timed out")).objects(vec![listed]);
            let lack = warning("Pod", "db-abcde", "Failed", &format!("Error: secret \"{secret}\" not found"), 4);
            with_hook(Scene::new([Rev::new(1), attempt]), event, None).event(lack).with_facts(Failure::of)
        };
        let too_early = failure("pre-upgrade", "login");
        let sentence = "pre-upgrade hook Job/db needs Secret/login, which Helm makes only after it";
        assert_eq!(too_early.sentence.spelled(), sentence);
        assert!(matches!(too_early.outlook, Outlook::FailsAgain));
        for other in [failure("pre-upgrade", "other"), failure("post-upgrade", "login")] {
            assert_eq!(other.advice, advice_for(FaultKind::MissingConfig));
        }
    }

    #[test]
    fn a_rollback_is_no_way_out_while_only_pre_upgrade_hooks_have_run() {
        let hook = "pre-upgrade hooks failed: job db failed";
        let way_back = |scene: Scene| scene.with_facts(Failure::of).way_back;
        assert_eq!(way_back(once(hook)), None);
        assert_eq!(way_back(once("post-upgrade hooks failed: job db failed")), Some(1));
        assert_eq!(way_back(Scene::new([Rev::new(1), failed(2, 9, TIMEOUT), failed(3, 5, hook)])), Some(1));
    }

    #[test]
    fn the_newest_evidence_gives_the_cause() {
        let pull = || waiting_pod("ImagePullBackOff", 0, 200);
        let cannot_pull = "a pod cannot pull image app:2 (ImagePullBackOff)";
        let pull_event =
            |minutes| warning("Pod", "web-5d8f-abcde", "Failed", "Failed to pull image \"app:2\"", minutes);
        let remembered = RememberedPod { pod: Pod::new(&pull()), at: minutes_ago(4), hook: None };
        let tested = json!([{"kind": "Job", "name": "db", "events": ["test"], "last_run": {"phase": "Failed"}}]);
        let forbidden = r#"Deployment.apps "web" is invalid: spec.strategy.rollingUpdate: Forbidden"#;
        let switched =
            Attempt { without_rolling_update: vec![Object::new(deployment(""), "shop").id], ..Attempt::default() };
        let cases = [
            ("a pod explains a timeout", once(TIMEOUT).pods([pull()]), Cause::PodsNotReady, cannot_pull),
            ("a pod explains no other error", once("boom").pods([pull()]), Cause::Error, "boom"),
            (
                "the rate limiter's deadline is a timeout",
                once("client rate limiter Wait returned an error: would exceed context deadline").pods([pull()]),
                Cause::PodsNotReady,
                cannot_pull,
            ),
            (
                "a newer condition beats an older revision",
                Scene::new([Rev::new(1), failed(2, 90, TIMEOUT), rollback(3, 80)]).hr(reporting("host is required")),
                Cause::Error,
                "host is required",
            ),
            (
                "a newer revision beats an older condition",
                Scene::new([failed(2, 0, "boom")]).hr(reporting("host is required")),
                Cause::Error,
                "boom",
            ),
            (
                "an earlier attempt at the same thing says more than a timeout",
                Scene::new([failed(2, 9, "boom"), failed(3, 5, TIMEOUT)]),
                Cause::Error,
                "boom",
            ),
            (
                "an attempt at something else says nothing",
                Scene::new([failed(2, 9, "boom").with("config.new", 2), failed(3, 5, TIMEOUT)]),
                Cause::Timeout,
                TIMEOUT,
            ),
            (
                "an event outlives the pod",
                remediated().event(pull_event(4)),
                Cause::PodsNotReady,
                "a pod cannot pull image app:2 (ErrImagePull)",
            ),
            (
                "an event from before the attempt is not about it",
                remediated().event(pull_event(30)),
                Cause::Timeout,
                TIMEOUT,
            ),
            (
                "nor is a pod from before it, after a rollback",
                remediated().pods([waiting_pod("CrashLoopBackOff", 9, 9000)]),
                Cause::Timeout,
                TIMEOUT,
            ),
            (
                "what the dashboard saw is remembered",
                remediated().seeing(|seen| seen.remembered_pods = vec![remembered]),
                Cause::PodsNotReady,
                cannot_pull,
            ),
            (
                "ready pods mean that the cause has gone",
                once(TIMEOUT).workload(serving(2, 2)).live(|_| ()).event(pull_event(4)),
                Cause::Timeout,
                "it timed out, but its pods have become ready since",
            ),
            (
                "a hook is named with its event",
                with_hook(once("pre-upgrade hooks failed: job db failed"), "pre-upgrade", None),
                Cause::FailedHook,
                "pre-upgrade hook Job/db failed",
            ),
            (
                "a hook that is older than the attempt is left over",
                with_hook(once("spec.template: field is immutable"), "pre-upgrade", Some(60)),
                Cause::LeftoverHook,
                "pre-upgrade hook Job/db is left over from an earlier attempt",
            ),
            (
                "a failed test is a test",
                with_hook(Scene::new([Rev::new(1).with("hooks", tested)]), "test", None),
                Cause::FailedTest,
                "test Job/db failed, and the new version is live",
            ),
            (
                "a defaulted field blocks a new strategy",
                once(forbidden).seeing(|seen| seen.attempt = Some(switched)),
                Cause::StrategySwitch,
                "the new update strategy of Deployment/web conflicts with rollingUpdate in the live object",
            ),
        ];
        for (name, scene, cause, sentence) in cases {
            let failure = scene.with_facts(Failure::of);
            assert_eq!((failure.cause, failure.sentence.spelled().as_str()), (cause, sentence), "{name}");
        }
    }
}
