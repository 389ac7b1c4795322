use std::time::Duration;

use crate::diagnose::cause::advice_for_source;
use crate::diagnose::root::Root;
use crate::diagnose::suspects::undeployed_commit;
use crate::diagnose::{Cause, Check, Code, Facts, Finding, Remedy, Severity, Stage, State};
use crate::flux::{Condition, HelmRelease, Obstacle, SourceKind};
use crate::store::ReleaseId;

pub const CODE: Code = &Check {
    name: "source-not-ready",
    meaning: "Flux cannot fetch the chart.",
    explanation: EXPLANATION,
    fix: Some("Reconciles the source"),
    severities: &[Severity::Critical, Severity::Warning, Severity::Info],
    state: State::Blocked,
    stage: Some(Stage::Chart),
    ..Check::of(check)
};

const EXPLANATION: &str = "\
The next upgrade is blocked, but running pods are not affected. The HelmRelease's own message rarely says why, so
the finding quotes the source that failed first.

1. Correct the URL, the credentials or the chart version that the error names.
2. Run the fix. It reconciles the source, then the HelmChart, then the HelmRelease.

A failing source is critical if the HelmRelease is waiting for it, and a warning otherwise. A wait that no source
explains is critical after two minutes. The finding has a cause in only one case:

- `suspended`: The source is suspended. Find out why, and resume it yourself. This is a warning if the HelmRelease
  is waiting for it, and info otherwise.";

/// A source takes a moment to catch up with a new spec.
const CATCH_UP: Duration = Duration::from_secs(120);

fn check(facts: &Facts) -> Option<Finding> {
    let hr = facts.active_hr()?;
    let waiting = hr.blocked_by(Obstacle::Source);
    let finding = failing(facts, hr).or_else(|| suspended(facts, hr)).or_else(|| unexplained(facts, hr))?;
    Some(finding.evidence(waiting.map(|condition| facts.quote(condition))))
}

fn with_fix(finding: Finding, hr: &HelmRelease, failure: &Condition) -> Finding {
    let remedy = Remedy::ReconcileWithSource(ReleaseId::Managed(hr.key.clone()));
    let advice = format!("{}, then reconcile the source.", advice_for_source(failure));
    finding.fix(advice, hr.controller.has_source_objects.then_some(remedy))
}

fn failing(facts: &Facts, hr: &HelmRelease) -> Option<Finding> {
    let (source, failure) = facts.store.failing_source(hr)?;
    // A source that fails does not stop what is running, only the next change.
    let severity = if hr.blocked_by(Obstacle::Source).is_some() { Severity::Critical } else { Severity::Warning };
    let finding = Finding::new(CODE, severity, format!("{} is failing: {}", source.key, failure.message))
        .evidence([format!("{} has {}", source.key, facts.quote(failure))])
        .since(failure.since)
        .roots([Root::Source(source.key.clone())]);
    // Each release has a HelmChart of its own, and one commit can give many of them a version that does not exist.
    let finding = finding.roots(
        undeployed_commit(facts).filter(|_| source.key.is(SourceKind::HelmChart) && severity == Severity::Critical),
    );
    Some(with_fix(finding, hr, failure))
}

fn suspended(facts: &Facts, hr: &HelmRelease) -> Option<Finding> {
    let mut sources = facts.store.sources_of(hr).into_iter().rev().filter_map(|(_, source)| source);
    let key = &sources.find(|source| source.is_suspended)?.key;
    let (severity, effect) = match hr.blocked_by(Obstacle::Source) {
        Some(_) => (Severity::Warning, "and this release waits for it"),
        None => (Severity::Info, "so no new chart version is fetched"),
    };
    let finding = Finding::new(CODE, severity, format!("{key} is suspended, {effect}"))
        .cause(Cause::Suspended)
        .evidence([format!("spec.suspend is true on {key}")])
        .roots([Root::Source(key.clone())]);
    Some(finding.fix(format!("Find out why {key} was suspended, then resume it."), None))
}

fn unexplained(facts: &Facts, hr: &HelmRelease) -> Option<Finding> {
    let waiting = hr.blocked_by(Obstacle::Source)?;
    if hr.controller.has_source_objects && !facts.is_older_than(waiting.since, CATCH_UP) {
        return None;
    }
    let summary = format!("its chart is not available: {}", waiting.message);
    Some(with_fix(Finding::new(CODE, Severity::Critical, summary), hr, waiting))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnose::testing::*;
    use serde_json::json;

    fn with_repository(spec: serde_json::Value) -> Option<Finding> {
        let status = json!({"conditions": [{"type": "Ready", "status": "False", "message": "401 Unauthorized"}]});
        let source = json!({"kind": "HelmRepository", "metadata": {"name": "charts", "namespace": "shop"}, "spec": spec, "status": status});
        Scene::managed(|hr| hr).source(source).find(CODE)
    }

    #[test]
    fn the_error_comes_from_the_source() {
        assert_eq!(
            with_repository(json!({})).unwrap().summary,
            "HelmRepository shop/charts is failing: 401 Unauthorized"
        );
    }

    #[test]
    fn an_oci_repository_has_no_status_and_a_new_chart_gets_a_moment() {
        assert_eq!(with_repository(json!({"type": "oci"})), None);
        assert_eq!(Scene::managed(|hr| hr.condition("Ready", "False", "SourceNotReady", "not yet", 0)).findings(), []);
    }

    #[test]
    fn a_suspended_source_is_a_note_until_something_waits_for_it() {
        let severity = |status| {
            let metadata = json!({"name": "charts", "namespace": "shop"});
            let source = json!({"kind": "HelmRepository", "metadata": metadata, "spec": {"suspend": true}});
            let scene = Scene::managed(|hr| hr.condition("Ready", status, "SourceNotReady", "", 0)).source(source);
            scene.find(CODE).unwrap().severity
        };
        assert_eq!((severity("True"), severity("False")), (Severity::Info, Severity::Warning));
    }
}
