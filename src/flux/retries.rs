//! How often a HelmRelease has failed with its present chart and values, and what the controller does about it.

use super::schema::{Spec, Status, StrategyName};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Retries {
    /// The failed attempts at the action that was tried last. A later success does not always clear this.
    pub failures: u32,
    pub is_install: bool,
    /// The strategy is RetryOnFailure, which tries for ever and never remediates.
    pub retries_on_failure: bool,
}

impl Retries {
    pub(super) fn of(spec: &Spec, status: &Status) -> Self {
        let is_install = match status.last_attempted_release_action.as_str() {
            "" => status.upgrade_failures == 0,
            action => action == "install",
        };
        // RetryOnFailure follows a failed install with upgrades, and counts each kind by itself.
        let strategy = if status.install_failures > 0 { &spec.install.strategy } else { &spec.upgrade.strategy };
        let retries_on_failure = strategy.name == StrategyName::RetryOnFailure;
        let failures = if retries_on_failure {
            status.install_failures.saturating_add(status.upgrade_failures)
        } else if is_install {
            status.install_failures
        } else {
            status.upgrade_failures
        };
        Self { failures, is_install, retries_on_failure }
    }
}
