use crate::diagnose::root::Root;
use crate::diagnose::{Cause, Check, Code, Facts, Finding, Remedy, Severity, Stage, State};
use crate::flux::{HelmRelease, HrKey, Obstacle};
use crate::k8s::FaultKind;
use crate::store::{Feed, ReleaseId};

pub const CODE: Code = &Check {
    name: "dependency-blocked",
    meaning: "The HelmRelease is waiting for another one.",
    explanation: EXPLANATION,
    fix: Some("Reconciles the dependency"),
    severities: &[Severity::Warning],
    state: State::Blocked,
    stage: Some(Stage::HelmRelease),
    ..Check::of(check)
};

const EXPLANATION: &str = "\
A HelmRelease in `dependsOn` blocks the next upgrade. Running pods are not affected. The evidence shows the chain of
dependencies. Repair the release at its end, and the others continue by themselves.

- `not-ready`: A dependency is not ready. Run `hrtop doctor` on the release at the end of the chain. The fix
  reconciles that release and its source, unless it is suspended.
- `cycle`: The dependencies form a cycle. Remove one of the `dependsOn` entries in Git.
- `absent`: A dependency does not exist. Add it, or correct its name or namespace in `dependsOn`.
- `unknown`: The dependencies look ready, or hrtop cannot read them. Check any `readyExpr` in `dependsOn`.

Waiting is normal during a rollout. If the dependency has not failed and is not suspended, hrtop reports the wait
only after twice this HelmRelease's timeout.";

fn check(facts: &Facts) -> Option<Finding> {
    let hr = facts.active_hr()?;
    let waiting = hr.blocked_by(Obstacle::Dependency)?;
    let chain = chain_of_waits(facts, hr);
    let (root, before_root) = chain.split_last()?;
    let is_overdue = facts.is_older_than(waiting.since, hr.timeout * 2);
    let finding = match find(facts, root) {
        _ if before_root.contains(root) => cycle(&chain)?,
        None if facts.store.would_show(Feed::HelmReleases(root.family), &root.namespace) => {
            blocked(Cause::Absent, format!("waits for {root}, which does not exist"))
                .roots([Root::Release(ReleaseId::Managed((*root).clone()))])
                .fix("In Git, add the missing HelmRelease or correct spec.dependsOn.", None)
        }
        Some(blocker) if chain.len() > 1 && (is_overdue || blocker.is_suspended() || has_failed(facts, blocker)) => {
            not_ready(facts, blocker)
        }
        _ if is_overdue => {
            blocked(Cause::Unknown, format!("waits for a dependency: {}", waiting.message)).proved(false).fix(
                "Check why the dependency is not ready. If its entry in spec.dependsOn has a readyExpr, check \
                that too.",
                None,
            )
        }
        // Waiting during a bootstrap or a rollout is normal.
        _ => return None,
    };
    let path: Vec<String> = chain.iter().map(ToString::to_string).collect();
    Some(finding.since(waiting.since).evidence([format!("dependsOn: {}", path.join(" → ")), facts.quote(waiting)]))
}

fn blocked(cause: Cause, summary: String) -> Finding {
    Finding::new(CODE, Severity::Warning, summary).cause(cause)
}

fn find<'a>(facts: &Facts<'a>, key: &HrKey) -> Option<&'a HelmRelease> {
    facts.store.helm_releases.get(key).map(AsRef::as_ref)
}

/// The release, the one that it waits for, and so on. In a cycle the last one is also an earlier one.
fn chain_of_waits<'a>(facts: &Facts<'a>, hr: &'a HelmRelease) -> Vec<&'a HrKey> {
    let mut chain = vec![&hr.key];
    let mut current = hr;
    while let Some(next) = awaited(facts, current) {
        let is_cycle = chain.contains(&next);
        chain.push(next);
        match find(facts, next) {
            Some(dependency) if !is_cycle => current = dependency,
            Some(_) | None => break,
        }
    }
    chain
}

fn awaited<'a>(facts: &Facts, hr: &'a HelmRelease) -> Option<&'a HrKey> {
    let waiting = hr.blocked_by(Obstacle::Dependency)?;
    let is_ready =
        |key: &HrKey| find(facts, key).is_some_and(|it| it.is_ready() && it.observed_generation == it.generation);
    // With a readyExpr, only the controller knows which dependency counts as ready.
    match hr.depends_on.iter().find(|key| waiting.message.contains(&format!("'{key}'"))) {
        Some(named) if is_ready(named) => None,
        Some(named) => Some(named),
        None => hr.depends_on.iter().find(|key| !is_ready(key)),
    }
}

fn cycle(chain: &[&HrKey]) -> Option<Finding> {
    let last = *chain.last()?;
    // Every member of the cycle must name the same root.
    let first = *chain.iter().skip_while(|key| **key != last).min()?;
    let finding = blocked(Cause::Cycle, format!("waits on a dependency cycle through {last}"))
        .roots([Root::Release(ReleaseId::Managed(first.clone()))]);
    Some(finding.fix(
        "These HelmReleases wait for each other. In Git, remove one of the spec.dependsOn entries in the cycle.",
        None,
    ))
}

fn not_ready(facts: &Facts, blocker: &HelmRelease) -> Finding {
    let root = &blocker.key;
    let source = facts.store.failing_source(blocker).map(|(source, _)| source.key.clone());
    let why = match &source {
        Some(source) => format!("which needs the failing {source}"),
        None if blocker.is_suspended() => "which is suspended".into(),
        None if blocker.is_ready() => "whose newest spec has not been reconciled".into(),
        None => "which is not ready".into(),
    };
    let id = ReleaseId::Managed(root.clone());
    let remedy = if blocker.is_suspended() { None } else { Some(Remedy::ReconcileWithSource(id.clone())) };
    blocked(Cause::Pods(FaultKind::NotReady), format!("waits for {root}, {why}"))
        .roots(source.map(Root::Source).into_iter().chain([Root::Release(id)]))
        .fix(format!("Fix {root} first. The releases that wait for it then continue by themselves."), remedy)
}

fn has_failed(facts: &Facts, hr: &HelmRelease) -> bool {
    let is_failing = hr.obstacle().is_some_and(|(it, _)| !matches!(it, Obstacle::Dependency | Obstacle::Source));
    is_failing || facts.store.failing_source(hr).is_some()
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
        Scene::new([]).hr(waiting("web", "db")).hr(waiting("db", "disk")).hr(last).find(CODE)
    }

    #[test]
    fn the_root_a_cycle_and_an_absence_are_each_named() {
        assert_eq!(
            behind(Hr::new("disk").condition("Ready", "False", "InstallFailed", "", 1)).unwrap().summary,
            "waits for shop/disk, which is not ready"
        );
        assert_eq!(behind(waiting("disk", "db")).unwrap().cause, Some(Cause::Cycle));
        assert_eq!(behind(waiting("disk", "nothing")).unwrap().cause, Some(Cause::Absent));
    }

    #[test]
    fn waiting_for_a_rollout_is_normal() {
        assert_eq!(behind(Hr::new("disk").condition("Ready", "Unknown", "Progressing", "", 1)), None);
    }

    #[test]
    fn the_dependency_that_the_controller_names_is_the_one() {
        let failed = |name| Hr::new(name).condition("Ready", "False", "InstallFailed", "", 1);
        let web = Hr::new("web")
            .with("spec.dependsOn", json!([{"name": "optional", "readyExpr": "true"}, {"name": "db"}]))
            .condition("Ready", "False", "DependencyNotReady", "dependency 'shop/db' is not ready", 1);
        let finding = Scene::new([]).hr(web).hr(failed("optional")).hr(failed("db")).find(CODE);
        assert_eq!(finding.unwrap().summary, "waits for shop/db, which is not ready");
    }
}
