//! What the conditions of a HelmRelease say is in its way. The controllers' reasons are interpreted only here.

use super::attempts::LegacyPhase;
use super::condition::{Condition, ConditionType};
use super::helm_release::HelmRelease;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    Dependency,
    Source,
    Values,
    /// An install or an upgrade failed, and may have been remediated since.
    Release,
    Test,
    Uninstall,
    /// Something else, such as a missing right or a cluster that cannot be reached.
    Other,
}

impl HelmRelease {
    /// Returns `None` if it is ready, or on its way.
    pub fn obstacle(&self) -> Option<(Obstacle, &Condition)> {
        if let Some(phase) = self.legacy_phase().filter(|phase| phase.is_failure()) {
            let failed = self.conditions.iter().find(|condition| condition.is_bad())?;
            let fetch = self.condition("ChartFetched").filter(|fetched| fetched.is_false());
            return match fetch {
                Some(fetch) if phase == LegacyPhase::ChartFetchFailed => Some((Obstacle::Source, fetch)),
                _ => Some((Obstacle::Release, failed)),
            };
        }
        let ready = self.ready().filter(|ready| ready.is_false())?;
        let has_failed_test = self.condition(ConditionType::TestSuccess).is_some_and(Condition::is_false);
        let is_released = self.condition(ConditionType::Released).is_some_and(Condition::is_true);
        let obstacle = match ready.reason.as_str() {
            // A newer spec has interrupted the wait for the rollout.
            "Progressing" | "HealthCheckCanceled" => return None,
            "DependencyNotReady" => Obstacle::Dependency,
            "SourceNotReady" | "ArtifactFailed" => Obstacle::Source,
            "ValuesError" => Obstacle::Values,
            "InitFailed" if ready.message.contains("values") => Obstacle::Values,
            "UninstallFailed" if self.deleting_since.is_some() => Obstacle::Uninstall,
            "AccessDenied" | "InvalidCELExpression" | "InitFailed" | "ConfigFactoryErr" => Obstacle::Other,
            reason if reason.ends_with("Error") => Obstacle::Other,
            "TestFailed" => Obstacle::Test,
            _ if has_failed_test && is_released => Obstacle::Test,
            _ => Obstacle::Release,
        };
        Some((obstacle, ready))
    }

    /// The condition that reports this obstacle, if it is the one in the way.
    pub fn blocked_by(&self, obstacle: Obstacle) -> Option<&Condition> {
        let (found, condition) = self.obstacle()?;
        (found == obstacle).then_some(condition)
    }

    /// The condition that holds the error itself. After a remediation, Ready only says that the remediation worked.
    pub fn error(&self) -> Option<&Condition> {
        let failed = |kind: ConditionType| self.condition(kind).filter(|condition| condition.is_false());
        let (obstacle, ready) = self.obstacle()?;
        match obstacle {
            Obstacle::Release => failed(ConditionType::Released).or(Some(ready)),
            Obstacle::Test => failed(ConditionType::TestSuccess).or(Some(ready)),
            Obstacle::Dependency | Obstacle::Source | Obstacle::Values | Obstacle::Uninstall | Obstacle::Other => {
                Some(ready)
            }
        }
    }

    /// The condition by which the controller says that it will not try again by itself.
    pub fn given_up(&self) -> Option<&Condition> {
        let stalled = self.condition(ConditionType::Stalled).filter(|stalled| stalled.is_true());
        // Before Flux 2.2 there was no Stalled condition.
        stalled.or(self.ready().filter(|ready| ready.is_false() && ready.message.contains("retries exhausted")))
    }

    pub fn is_remediated(&self) -> bool {
        self.condition(ConditionType::Remediated).is_some_and(Condition::is_true)
    }

    /// What Flux's own drift detection last found, if it is on and found anything.
    pub fn reported_drift(&self) -> Option<&Condition> {
        // The condition stays behind when detection is switched off.
        self.condition(ConditionType::Drifted).filter(|drifted| drifted.is_true() && self.detects_drift)
    }
}
