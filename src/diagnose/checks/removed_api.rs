//! A stored manifest that names an API version the cluster has dropped. It is dormant until the next upgrade.

use crate::diagnose::{Code, Facts, Finding, Remedy, Severity};
use crate::helm::Status;

pub fn check(facts: &Facts) -> Option<Finding> {
    let unserved = &facts.seen.unserved;
    let first = unserved.first()?;
    if facts.status() == Status::Uninstalled {
        return None;
    }
    let summary = format!("its next upgrade will fail: {first} is no longer served");
    let advice = "Replace the removed API versions in the manifest that Helm has stored, then upgrade to a \
        chart that uses the new ones.";
    let can_rewrite = facts.release.storage().is_some_and(|key| !key.driver.is_helm2());
    let finding = Finding::new(Code::RemovedApi, Severity::Warning, summary)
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
                .find(Code::RemovedApi)
                .is_some()
        };
        assert!(fires("deployed") && !fires("uninstalled"));
    }
}
