//! The first real cause of a failed release, from behind Helm's "timed out" and the controller's wrapping.

use std::sync::LazyLock;

use regex::Regex;

use super::{Facts, Finding};
use crate::text::pattern;

static WRAPPING: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"^(?:Helm \w+ failed(?: for release \S+ with chart \S+)?: |(?:Upgrade|Release|Rollback|Install) "[^"]*" failed: )+"#,
    )
});
/// A phrase in the error, the cause it means, and what to do about it.
const KNOWN: [(&[&str], &str, &str); 5] = [
    (
        &["field is immutable", "updates to statefulset spec", "may not change once set"],
        "immutable-field",
        "Revert the change to the immutable field in Git; forcing the upgrade fails the same way.",
    ),
    (
        &["invalid ownership metadata"],
        "ownership-conflict",
        "Find out which release owns the object before adopting or removing it.",
    ),
    (
        &[
            "specifications of the schema",
            "error validating data",
            "field not declared in schema",
            "strict decoding error",
        ],
        "schema-error",
        "Correct the values or the chart in Git.",
    ),
    (
        &["Too long: m", "Request entity too large"],
        "record-too-large",
        "Shrink the chart with .helmignore or by moving CRDs out; trimming history does not help.",
    ),
    (&["Helm test failed"], "failed-test", "Read the test pod's log."),
];

pub struct Failure {
    cause: &'static str,
    sentence: String,
    pub advice: &'static str,
    evidence: Vec<String>,
}

impl Failure {
    /// `reported` is what the HelmRelease says, for a failure that wrote no revision.
    pub fn of(facts: &Facts, reported: &str) -> Self {
        let newest = facts.newest();
        // Look past a remediation to the attempts behind it, and take the first of those: later errors are often its echo.
        let attempts = facts
            .seen
            .revisions
            .iter()
            .skip_while(|revision| revision.rollback_of().is_some() && !revision.has_failed());
        let attempts: Vec<_> = attempts.take_while(|revision| revision.has_failed()).collect();
        let first = attempts
            .iter()
            .take_while(|attempt| attempts.first().is_some_and(|last| last.inputs() == attempt.inputs()))
            .last();
        let error = WRAPPING.replace(first.map_or(reported, |first| &first.description), "").into_owned();
        let mut evidence: Vec<String> = first
            .iter()
            .map(|first| format!("revision {} failed {}: {error}", first.revision(), facts.ago(first.deployed_at)))
            .collect();

        let live = facts.seen.live.as_ref();
        let pods: Vec<String> = live
            .into_iter()
            .flat_map(|live| live.troubled_pods())
            .filter_map(|pod| Some(format!("{} {}", pod.address, pod.problem.as_ref()?)))
            .collect();
        let problem = live.and_then(|live| live.troubled_pods().next()?.problem.as_deref());
        let unready = live.and_then(|live| {
            live.objects.iter().find_map(|object| Some(format!("{}: {}", object.id, object.unready.as_ref()?)))
        });
        let hook = first
            .and_then(|first| first.failed_hook.as_ref())
            .or(newest.and_then(|newest| newest.failed_hook.as_ref()));
        let known = KNOWN
            .iter()
            .find(|(phrases, ..)| phrases.iter().any(|phrase| error.contains(phrase) || reported.contains(phrase)));
        let (cause, sentence, advice) = match (known, hook, problem) {
            (Some((_, cause, advice)), ..) => (*cause, error, *advice),
            (_, Some(hook), _) => {
                ("failed-hook", format!("hook {hook} failed"), "Read the hook's log and fix what it reports.")
            }
            _ if error.contains("hooks failed") => {
                ("failed-hook", error, "Read the hook's log and fix what it reports.")
            }
            (.., Some(problem)) => (
                "pods-not-ready",
                format!("a pod {problem}"),
                "Read the pod's log and fix what keeps it from starting.",
            ),
            _ if ["deadline exceeded", "timed out", "timeout"].iter().any(|phrase| error.contains(phrase)) => (
                "timeout",
                unready.map_or(error, |unready| format!("timed out on {unready}")),
                "See what was not ready; raise the timeout only if it was making progress.",
            ),
            _ => ("error", error, "Correct what the error names."),
        };
        evidence.extend(pods.into_iter().take(3));
        evidence.extend(live.and_then(|live| match (live.down(), live.replicas()?) {
            (Some(down), _) => Some(format!("service down: {} has no ready pod", down.id)),
            (None, (ready, wanted)) => Some(format!("deploy blocked, service up: {ready} of {wanted} pods are ready")),
        }));
        Self { cause, sentence, advice, evidence }
    }

    /// Whether trying again with the same chart and values is sure to fail.
    pub fn must_repeat(&self) -> bool {
        ["immutable-field", "schema-error", "record-too-large", "pods-not-ready"].contains(&self.cause)
    }

    /// Completes a finding whose summary is the lead-in to the cause.
    pub fn explain(&self, mut finding: Finding) -> Finding {
        finding.summary = finding.summary.and(format!(": {}", self.sentence));
        finding.cause(self.cause).evidence(&self.evidence)
    }
}
