//! A chart that cannot be fetched. The HelmRelease's own message is vague, so the error comes from the source.

use crate::diagnose::{Code, Facts, Finding, Remedy, Severity};
use crate::flux::{Condition, ControllerKind, HelmRelease, Source};
use crate::store::ReleaseId;

pub fn reported(hr: &HelmRelease) -> Option<&Condition> {
    let fetch = hr.condition("ChartFetched").filter(|fetched| fetched.is_false() && hr.phase == "ChartFetchFailed");
    fetch.or(hr
        .ready()
        .filter(|ready| ready.is_false() && matches!(ready.reason.as_str(), "SourceNotReady" | "ArtifactFailed")))
}

/// The failing source furthest up the chain.
pub fn failing<'a>(facts: &'a Facts, hr: &'a HelmRelease) -> Option<(&'a Source, &'a Condition)> {
    facts.fleet.sources_of(hr).into_iter().rev().find_map(|(_, source)| Some((source?, source?.failure()?)))
}

pub fn check(facts: &Facts) -> Option<Finding> {
    let hr = facts.active_hr()?;
    let (reported, failing) = (reported(hr), failing(facts, hr));
    let id = ReleaseId::Managed(hr.key.clone());
    let remedy = (hr.controller != ControllerKind::Legacy).then(|| Remedy::ReconcileWithSource(id.clone()));
    let finding = match (failing, reported) {
        (Some((source, failure)), _) => {
            // A source that fails does not stop what is running, only the next change.
            let severity = if reported.is_some() { Severity::Critical } else { Severity::Warning };
            Finding::new(Code::SourceNotReady, severity, format!("{} is failing: {}", source.key, failure.message))
                .evidence([format!("{} has {}", source.key, facts.quote(failure))])
                .root(source.key.to_string(), Some(id))
        }
        // A source takes a moment to catch up with a new spec.
        (None, Some(ready))
            if facts.is_older_than(ready.since, std::time::Duration::from_secs(120))
                || hr.controller == ControllerKind::Legacy =>
        {
            Finding::new(
                Code::SourceNotReady,
                Severity::Critical,
                format!("its chart is not available: {}", ready.message),
            )
        }
        _ => return None,
    };
    Some(
        finding
            .evidence(reported.map(|ready| facts.quote(ready)))
            .fix("Correct the source's URL, credentials or chart version, then reconcile the source.", remedy),
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnose::testing::*;
    use serde_json::json;

    fn with_repository(spec: serde_json::Value) -> Option<Finding> {
        let status = json!({"conditions": [{"type": "Ready", "status": "False", "message": "401 Unauthorized"}]});
        let source = json!({"kind": "HelmRepository", "metadata": {"name": "charts", "namespace": "shop"}, "spec": spec, "status": status});
        Scene::managed(|hr| hr).source(source).find(Code::SourceNotReady)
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
}
