//! A stored manifest that names an API version the cluster has dropped. It is dormant until the next upgrade.

use crate::diagnose::{Code, Facts, Finding, Severity};
use crate::helm::Status;

pub fn check(facts: &Facts) -> Option<Finding> {
    let first = facts.seen.unserved.first().filter(|_| facts.status() != Status::Uninstalled)?;
    Some(
        Finding::new(Code::RemovedApi, Severity::Warning, format!("its next upgrade will fail: {first} is no longer served"))
            .evidence(facts.seen.unserved.iter().take(8).map(|object| format!("the stored manifest has {object}")))
            .fix("Back the record up and map the old versions in it (the helm-mapkubeapis plugin does), then upgrade to a chart that uses the new ones.", None),
    )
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
