//! A HelmRelease that waits for another, traced to the root of the chain.

use std::collections::HashSet;

use super::source_not_ready;
use crate::diagnose::{Code, Facts, Finding, Remedy, Severity};
use crate::flux::{HelmRelease, HrKey};
use crate::store::{Feed, ReleaseId};

fn is_waiting(hr: &HelmRelease) -> bool {
    hr.ready().is_some_and(|ready| ready.is_false() && ready.reason == "DependencyNotReady")
}

fn satisfies(dependency: &HelmRelease) -> bool {
    dependency.is_ready() && dependency.observed_generation == dependency.generation
}

pub fn check(facts: &Facts) -> Option<Finding> {
    let hr = facts.active_hr().filter(|hr| is_waiting(hr))?;
    let find = |key: &HrKey| facts.fleet.helm_releases.get(key).map(AsRef::as_ref);
    let (mut chain, mut met, mut current) = (vec![&hr.key], HashSet::from([&hr.key]), Some(hr));
    let mut is_cycle = false;
    while let Some(next) = current
        .filter(|hr| is_waiting(hr) && !is_cycle)
        .and_then(|hr| hr.depends_on.iter().find(|key| !find(key).is_some_and(satisfies)))
    {
        chain.push(next);
        is_cycle = !met.insert(next);
        current = find(next);
    }
    let root = *chain.last()?;
    let root_id = ReleaseId::Managed(root.clone());
    let is_overdue = facts.is_older_than(hr.ready()?.since, hr.timeout * 2);
    let finding =
        |cause, summary: String| Finding::new(Code::DependencyBlocked, Severity::Warning, summary).cause(cause);
    let finding = match current {
        _ if is_cycle => {
            let first = chain.iter().skip_while(|key| **key != root).min()?;
            finding("cycle", format!("waits on a dependency cycle through {root}"))
                .root(format!("a dependency cycle through {first}"), Some(ReleaseId::Managed((*first).clone())))
                .fix("Remove one dependsOn edge in Git.", None)
        }
        None if facts.fleet.would_show(Feed::HelmReleases(root.family), &root.namespace) => {
            finding("absent", format!("waits for {root}, which does not exist"))
                .root(format!("missing HelmRelease {root}"), None)
                .fix("Add the HelmRelease or correct dependsOn in Git.", None)
        }
        Some(blocker) if chain.len() > 1 && (is_overdue || blocker.is_suspended() || has_failed(facts, blocker)) => {
            let source = source_not_ready::failing(facts, blocker).map(|(source, _)| source.key.to_string());
            let why = match &source {
                Some(source) => format!("which needs the failing {source}"),
                None if blocker.is_suspended() => "which is suspended".into(),
                None if blocker.is_ready() => "whose newest spec has not been reconciled".into(),
                None => "which is not ready".into(),
            };
            finding("not-ready", format!("waits for {root}, {why}"))
                .root(source.unwrap_or_else(|| format!("HelmRelease {root}")), Some(root_id.clone()))
                .fix(
                    format!("Fix {root} first; the rest follow by themselves."),
                    (!blocker.is_suspended()).then_some(Remedy::ReconcileWithSource(root_id)),
                )
        }
        _ if is_overdue => finding("unknown", format!("waits for a dependency: {}", hr.ready()?.message))
            .proved(false)
            .fix("Check the dependency and any readyExpr.", None),
        // Waiting during a bootstrap or a rollout is normal.
        _ => return None,
    };
    let path = chain.iter().map(ToString::to_string).collect::<Vec<_>>().join(" → ");
    Some(finding.evidence([format!("dependsOn: {path}"), facts.quote(hr.ready()?)]))
}

fn has_failed(facts: &Facts, hr: &HelmRelease) -> bool {
    source_not_ready::failing(facts, hr).is_some()
        || !is_waiting(hr)
            && source_not_ready::reported(hr).is_none()
            && hr.ready().is_some_and(|ready| ready.is_false())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnose::testing::*;
    use serde_json::json;

    fn waiting(name: &str, on: &str) -> Hr {
        Hr::new(name).with("spec.dependsOn", json!([{"name": on}])).condition(
            "Ready",
            "False",
            "DependencyNotReady",
            "not ready",
            1,
        )
    }

    fn behind(last: Hr) -> Option<Finding> {
        Scene::new([]).hr(waiting("web", "db")).hr(waiting("db", "disk")).hr(last).find(Code::DependencyBlocked)
    }

    #[test]
    fn the_root_a_cycle_and_an_absence_are_each_named() {
        assert_eq!(
            behind(Hr::new("disk").condition("Ready", "False", "InstallFailed", "", 1)).unwrap().summary,
            "waits for shop/disk, which is not ready"
        );
        assert_eq!(behind(waiting("disk", "db")).unwrap().cause, Some("cycle"));
        assert_eq!(behind(waiting("disk", "nothing")).unwrap().cause, Some("absent"));
    }

    #[test]
    fn waiting_for_a_rollout_is_normal() {
        assert_eq!(behind(Hr::new("disk").condition("Ready", "Unknown", "Progressing", "", 1)), None);
    }
}
