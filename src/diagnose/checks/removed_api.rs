use crate::diagnose::{Check, Code, Facts, Finding, Remedy, Severity, State};
use crate::helm::Status;

pub const CODE: Code = &Check {
    name: "removed-api",
    meaning: "The stored manifest uses an API version that has been removed.",
    explanation: EXPLANATION,
    fix: Some("Rewrites the stored manifest"),
    severities: &[Severity::Warning],
    state: State::Risky,
    ..Check::of(check)
};

const EXPLANATION: &str = "\
Helm reads the stored manifest during every upgrade, so the next one fails even if the new chart is correct. Run the
fix, and upgrade to a chart that uses the new API versions.

The fix changes `apiVersion` to the version that is served now, in the last revision that was applied completely and
in every later one. It drops objects of a built-in kind that no longer exists, such as PodSecurityPolicy, and warns
about a custom kind without a CRD. It changes no live object. It refuses while the newest revision is pending, and
for a Helm 2 release.

Unlike helm-mapkubeapis, hrtop rewrites the stored revisions in place. `kubectl replace -f BACKUP` puts them back.

Since Flux 2.2, helm-controller upgrades a release whose newest stored revision has changed. If the HelmRelease is
not Ready, hrtop also resets its retries and waits for it. The plan says if you have to resume it or run
`helm upgrade` yourself.";

fn check(facts: &Facts) -> Option<Finding> {
    let unserved = &facts.seen.unserved;
    let first = unserved.first()?;
    if facts.status() == Status::Uninstalled {
        return None;
    }
    let summary = format!("its next upgrade will fail: {first} is no longer served");
    let advice = "Replace the removed API versions in the manifest that Helm has stored, then upgrade to a \
        chart that uses the new ones.";
    let can_rewrite = facts.release.storage().is_some_and(|key| !key.driver.is_helm2());
    let finding = Finding::new(CODE, Severity::Warning, summary)
        .evidence(unserved.iter().take(8).map(|object| format!("the stored manifest has {object}")));
    Some(finding.fix(advice, can_rewrite.then_some(Remedy::MapRemovedApis)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnose::testing::*;

    #[test]
    fn it_matters_only_while_the_release_is_installed() {
        let fires = |status: &str| {
            Scene::new([Rev::new(1).status(status)])
                .seeing(|seen| seen.unserved = vec!["Ingress/web at extensions/v1beta1".into()])
                .find(CODE)
                .is_some()
        };
        assert!(fires("deployed") && !fires("uninstalled"));
    }
}
