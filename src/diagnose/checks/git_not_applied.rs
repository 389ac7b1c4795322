use crate::diagnose::git_chain::{Blockage, blockage_of, is_absent, lineage, source_of};
use crate::diagnose::root::Root;
use crate::diagnose::{Cause, Check, Code, Facts, Finding, Gap, Remedy, Severity, State};
use crate::flux::{ApplierKey, ApplierKind, HelmRelease, short_revision};
use crate::text::some_of;

pub const CODE: Code = &Check {
    name: "git-not-applied",
    meaning: "Changes in Git do not reach the HelmRelease.",
    explanation: EXPLANATION,
    fix: Some("Reconciles from Git, or resumes"),
    severities: &[Severity::Warning, Severity::Info],
    state: State::Blocked,
    gap: |_| Some(Gap::Git),
    ..Check::of(check)
};

const EXPLANATION: &str = "\
A source or a Kustomization has stopped, so new commits do not arrive, although the HelmRelease may stay Ready. The
finding names the object that stopped first. `hrtop trace NAME` shows each stage from Git to the pods, also for a
HelmRelease that a ResourceSet or another release applies.

- `failing`: The Kustomization does not build or apply, or one that it depends on fails its health checks. Correct
  the error in Git, then run the fix, which reconciles from Git.
- `suspended`: The Kustomization is suspended. The fix resumes it, if it is the one that applies this HelmRelease.
  It then applies everything that was committed meanwhile.
- `source-failing`: The source cannot fetch, and the Kustomization stays Ready on the old commit. Correct what the
  source reports, then run the fix.
- `source-suspended`: The source is suspended. Find out why, and resume it yourself.
- `behind`: The Kustomization has not applied a commit that was fetched over two minutes ago. One that is still
  running also gets its timeout, and one that waits for a dependency gets twice its timeout. The fix reconciles from
  Git.
- `cycle`: The Kustomization's `dependsOn` forms a cycle. Correct it in Git.
- `absent`: Its `dependsOn` names something that does not exist, or the Kustomization itself is gone. Correct the
  name, or bring it back.
- `opted-out`: A label or an annotation tells the Kustomization to skip this HelmRelease. Remove it if that is not
  intended. The severity is info.

A Kustomization that applies everything and then fails a health check blocks only the Kustomizations that depend on
it. If the cluster has no Kustomization at all, hrtop takes the missing one to be in another cluster, and reports
nothing.";

fn check(facts: &Facts) -> Option<Finding> {
    let hr = facts.hr().filter(|hr| hr.deleting_since.is_none())?;
    if hr.applier.opt_out.is_some() {
        return opted_out(hr);
    }
    let lineage = lineage(facts);
    let own = *lineage.first()?;
    if is_absent(facts.upstream(), own) {
        return abandoned(facts, own);
    }
    let (applier, blockage) = lineage.iter().find_map(|key| Some((*key, blockage_of(facts.upstream(), key)?)))?;
    let way = if applier == own {
        format!("{own} applies HelmRelease {}", hr.key)
    } else {
        format!("{own} applies HelmRelease {}, and is itself applied through {applier}", hr.key)
    };
    let (advice, remedy) = next_step(&blockage, own);
    let finding = Finding::new(CODE, Severity::Warning, blockage.sentence())
        .cause(blockage.cause)
        .evidence([way])
        .evidence(dependencies(facts, applier))
        .evidence(blockage.full_error)
        .evidence(commits(facts, applier))
        .fix(advice, remedy);
    Some(finding.roots([blockage.root]).since(blockage.since))
}

/// In a cluster that has no other such object, the one that applies the HelmRelease is likely to be in another.
fn abandoned(facts: &Facts, applier: &ApplierKey) -> Option<Finding> {
    if facts.store.is_dump() || facts.store.appliers.keys().all(|other| other.kind != applier.kind) {
        return None;
    }
    let advice = format!(
        "Bring {applier} back, or add this HelmRelease to another. If the release was meant to go with it, delete the \
         HelmRelease, which uninstalls the release."
    );
    let finding = Finding::new(CODE, Severity::Warning, format!("{applier} is gone, so nothing updates it from Git"))
        .cause(Cause::Absent)
        .proved(false)
        .evidence([format!("the HelmRelease's labels name {applier}, which this cluster does not have")]);
    Some(finding.fix(advice, None).roots([Root::of_applier(applier)]))
}

fn opted_out(hr: &HelmRelease) -> Option<Finding> {
    let opt_out = hr.applier.opt_out?;
    // A hold that hrtop made is reported with who made it and why.
    if hr.applier.kustomization().is_none() || hr.notes.git_hold.is_some() {
        return None;
    }
    let summary = format!("{} does not update this HelmRelease from Git", hr.applier.name());
    let finding = Finding::new(CODE, Severity::Info, summary)
        .cause(Cause::OptedOut)
        .evidence([format!("it is marked {}", opt_out.mark())]);
    Some(finding.fix("If changes in Git should reach this HelmRelease, remove that label or annotation.", None))
}

fn dependencies(facts: &Facts, key: &ApplierKey) -> Option<String> {
    let applier = facts.store.appliers.get(key)?;
    if !applier.is_waiting_for_dependency() || applier.depends_on.is_empty() {
        return None;
    }
    Some(format!("{key} is waiting, because it depends on {}", some_of(&applier.depends_on, 4)))
}

fn commits(facts: &Facts, key: &ApplierKey) -> Option<String> {
    let applier = facts.store.appliers.get(key)?;
    let source = source_of(facts.upstream(), key)?;
    let describe = |revision: &str| if revision.is_empty() { "nothing".into() } else { short_revision(revision) };
    let fetched = describe(&source.revision);
    let applied = describe(&applier.revision_in_cluster);
    Some(format!(
        "{} last fetched {fetched}, {}; {key} has applied {applied}",
        source.key,
        facts.ago(source.fetched_at)
    ))
}

fn next_step(blockage: &Blockage, own: &ApplierKey) -> (String, Option<Remedy>) {
    let root = &blockage.root;
    let is_own_kustomization = own.kind == ApplierKind::Kustomization && *root == Root::of_applier(own);
    let reconcile = (!matches!(root, Root::Release(_))).then_some(Remedy::ReconcileFromGit);
    match blockage.cause {
        Cause::Suspended if is_own_kustomization => (
            format!(
                "Find out why {root} was suspended, then resume it. It will then apply everything that was \
                committed meanwhile."
            ),
            Some(Remedy::ResumeKustomization),
        ),
        Cause::Suspended | Cause::SourceSuspended => {
            (format!("Find out why {root} was suspended, then resume it."), None)
        }
        Cause::SourceFailing => (format!("{}, then reconcile from Git.", blockage.advice), reconcile),
        Cause::Behind => {
            ("Reconcile from Git. If nothing happens, read the log of kustomize-controller.".into(), reconcile)
        }
        Cause::Cycle | Cause::Absent => ("Correct spec.dependsOn in Git.".into(), None),
        _ => {
            (format!("In Git, fix the error that {root} reports. Until then no change in Git gets through."), reconcile)
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::diagnose::testing::*;

    const NEW: &str = "main@sha1:bbbbbbbbbb";

    fn root(appliers: Vec<Value>, source: Value) -> Option<(Cause, String)> {
        let mut scene = Scene::managed(|hr| hr.with("metadata.labels", applied_by("apps"))).source(source);
        for applier in appliers {
            scene = scene.kustomization(applier);
        }
        scene.find(CODE).map(|finding| (finding.cause.unwrap(), finding.roots[0].to_string()))
    }

    fn with(mut object: Value, keys: &[&str], value: impl Into<Value>) -> Value {
        crate::json::Json::put(&mut object, keys, value);
        object
    }

    #[test]
    fn a_failure_stands_while_it_is_retried() {
        let broken = || kustomization("apps", "False", "BuildFailed");
        let running = || kustomization("apps", "Unknown", "Progressing");
        let fine = kustomization("apps", "True", "ReconciliationSucceeded");
        let cause = |statuses| root(statuses, git_repository(APPLIED, 60)).map(|(cause, _)| cause);
        assert_eq!(cause(vec![broken(), running(), running()]), Some(Cause::Failing));
        assert_eq!(cause(vec![broken(), running(), fine, running()]), None);
    }

    #[test]
    fn the_root_is_where_a_change_stops() {
        let fine = |name| kustomization(name, "True", "ReconciliationSucceeded");
        let broken = |name| kustomization(name, "False", "BuildFailed");
        let unhealthy = |name| kustomization(name, "False", "HealthCheckFailed");
        let waiting = |name, on: &str| {
            with(kustomization(name, "False", "DependencyNotReady"), &["spec", "dependsOn"], json!([{"name": on}]))
        };
        let child = with(fine("apps"), &["metadata", "labels"], applied_by("all"));
        let git = || git_repository(APPLIED, 60);
        let failing = with(git(), &["status", "conditions"], json!([{"type": "Ready", "status": "False"}]));
        let at = |cause, root: &str| Some((cause, root.to_owned()));
        let (apps, infra) = ("Kustomization shop/apps", "Kustomization shop/infra");
        for (name, appliers, source, expected) in [
            ("all is well", vec![fine("apps")], git(), None),
            ("it does not build", vec![broken("apps")], git(), at(Cause::Failing, apps)),
            ("suspended", vec![with(fine("apps"), &["spec", "suspend"], true)], git(), at(Cause::Suspended, apps)),
            ("its source fails", vec![fine("apps")], failing, at(Cause::SourceFailing, "GitRepository shop/git")),
            ("a commit just came", vec![fine("apps")], git_repository(NEW, 0), None),
            ("a commit came long ago", vec![fine("apps")], git_repository(NEW, 60), at(Cause::Behind, apps)),
            ("applied, but unhealthy", vec![unhealthy("apps")], git(), None),
            (
                "an unhealthy dependency",
                vec![waiting("apps", "infra"), unhealthy("infra")],
                git(),
                at(Cause::Failing, infra),
            ),
            ("a short wait", vec![waiting("apps", "infra"), fine("infra")], git(), None),
            ("a missing dependency", vec![waiting("apps", "infra")], git(), at(Cause::Absent, infra)),
            ("a cycle", vec![waiting("apps", "infra"), waiting("infra", "apps")], git(), at(Cause::Cycle, apps)),
            ("its parent", vec![child, broken("all")], git(), at(Cause::Failing, "Kustomization shop/all")),
        ] {
            assert_eq!(root(appliers, source), expected, "{name}");
        }
    }

    #[test]
    fn an_umbrella_release_is_followed_too() {
        let labels = json!({"helm.toolkit.fluxcd.io/name": "all", "helm.toolkit.fluxcd.io/namespace": "shop"});
        let scene =
            Scene::managed(|hr| hr.with("metadata.labels", labels)).hr(Hr::new("all").with("spec.suspend", true));
        assert_eq!(scene.find(CODE).unwrap().summary, "HelmRelease shop/all is suspended");
    }

    #[test]
    fn a_kustomization_that_is_gone_is_a_problem_unless_it_may_be_in_another_cluster() {
        let labelled = || Scene::managed(|hr| hr.with("metadata.labels", applied_by("apps")));
        assert_eq!(labelled().find(CODE), None);
        let finding = labelled().kustomization(kustomization("other", "True", "")).find(CODE).unwrap();
        assert_eq!(finding.summary, "Kustomization shop/apps is gone, so nothing updates it from Git");
    }
}
