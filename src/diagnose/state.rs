//! The one word that sums a release up.

use serde::Serialize;

use super::code::Code;
use super::facts::Facts;
use super::finding::{Finding, Severity};
use super::health::Serving;
use crate::diff::Sentence;
use crate::flux::{Condition, ConditionType, HelmRelease};
use crate::helm::Status;

/// Worst first. Screens, filters and JSON show these names, so none can be renamed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, strum::Display, strum::EnumIter)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Down,
    Degraded,
    Stalled,
    Failed,
    Failing,
    Stuck,
    Contested,
    Looping,
    Blocked,
    Unreadable,
    Held,
    Duplicate,
    Orphaned,
    Drifted,
    Outdated,
    Risky,
    Stale,
    Progressing,
    Suspended,
    /// It is not ready, and all that is wrong with it has been accepted.
    Accepted,
    Unknown,
    Uninstalled,
    Ready,
}

impl State {
    /// With the reason in plain words. `findings` are worst first.
    pub fn of(facts: &Facts, findings: &[Finding]) -> (Self, Sentence) {
        let Some(worst) = findings.first() else { return Self::without_findings(facts) };
        if worst.severity != Severity::Info {
            return (Self::for_code(worst.code), worst.summary.clone());
        }
        let (state, why) = Self::without_findings(facts);
        if worst.is_accepted {
            // What was accepted is no reason to look as if something were under way.
            let state =
                if state == Self::Progressing && !facts.status().is_in_flight() { Self::Accepted } else { state };
            return (state, Sentence::from("accepted: ").and(worst.summary.clone()));
        }
        if state == Self::Progressing { (state, why) } else { (state, worst.summary.clone()) }
    }

    pub fn for_code(code: Code) -> Self {
        match code {
            Code::ServiceDown => Self::Down,
            Code::ServiceDegraded => Self::Degraded,
            Code::RolloutFailing => Self::Failing,
            Code::RetriesExhausted => Self::Stalled,
            Code::ReleaseFailed => Self::Failed,
            Code::StuckPending | Code::StuckDeleting | Code::StuckProgressing => Self::Stuck,
            Code::ContestedRelease => Self::Contested,
            Code::UpgradeLoop => Self::Looping,
            Code::SourceNotReady | Code::DependencyBlocked | Code::ValuesUnresolvable | Code::GitNotApplied => {
                Self::Blocked
            }
            Code::UnreadableRecord => Self::Unreadable,
            Code::HeldBack => Self::Held,
            Code::DuplicateRelease => Self::Duplicate,
            Code::OrphanedRelease => Self::Orphaned,
            Code::Drift | Code::DriftFight => Self::Drifted,
            Code::RolloutHeld
            | Code::ConfigNotRolled
            | Code::ValuesNotApplied
            | Code::StaleValues
            | Code::IneffectiveSetting => Self::Outdated,
            Code::PendingReinstall
            | Code::UnstableRender
            | Code::SharedObjects
            | Code::StrayObject
            | Code::RemovedApi
            | Code::RecordNearLimit => Self::Risky,
            Code::StaleCondition | Code::ControllerDown => Self::Stale,
        }
    }

    fn without_findings(facts: &Facts) -> (Self, Sentence) {
        let (state, why) = match facts.hr() {
            Some(hr) => Self::of_helm_release(hr, facts.status()),
            None => Self::of_plain_release(facts.status()),
        };
        if state == Self::Ready && facts.health.serving == Some(Serving::Down) {
            return (Self::Progressing, "a workload has no ready pod; if that lasts, it counts as down".into());
        }
        if !facts.hr().is_some_and(|hr| hr.is_remote) {
            return (state, why.into());
        }
        let why = if why.is_empty() { "remote cluster".into() } else { format!("remote cluster: {why}") };
        (state, why.into())
    }

    fn of_plain_release(status: Status) -> (Self, String) {
        match status {
            Status::Deployed => (Self::Ready, String::new()),
            Status::Uninstalled => (Self::Uninstalled, "uninstalled with its history kept".into()),
            _ if status.is_in_flight() => (Self::Progressing, format!("a Helm operation is running ({status})")),
            _ => (Self::Unknown, format!("its newest revision is {status}")),
        }
    }

    fn of_helm_release(hr: &HelmRelease, status: Status) -> (Self, String) {
        let said = hr.ready().map_or(&hr.phase, |ready| &ready.message).clone();
        if hr.is_suspended() {
            (Self::Suspended, "suspended".into())
        } else if hr.deleting_since.is_some() {
            (Self::Progressing, "being deleted".into())
        } else if status.is_in_flight() {
            (Self::Progressing, format!("a Helm operation is running ({status})"))
        } else if hr.is_acting() && !is_routine_pass(hr) {
            (Self::Progressing, said)
        } else if hr.is_ready() && (0..hr.generation).contains(&hr.observed_generation) {
            (Self::Progressing, "the controller has not seen the newest spec yet".into())
        } else if hr.is_ready() {
            (Self::Ready, String::new())
        } else if hr.ready().is_none() && said.is_empty() {
            (Self::Unknown, "the controller has reported nothing yet".into())
        } else {
            (Self::Progressing, said)
        }
    }

    /// Whether a new version cannot get out, whatever the running one is doing.
    pub fn blocks_deploys(self) -> bool {
        matches!(self, Self::Stalled | Self::Failed | Self::Failing | Self::Stuck | Self::Blocked)
    }

    pub fn needs_attention(self) -> bool {
        self <= Self::Stale
    }
}

/// Whether the controller is only checking a release that is ready, as it does at every interval.
fn is_routine_pass(hr: &HelmRelease) -> bool {
    let is_reported_ready = hr.condition(ConditionType::Ready).is_some_and(Condition::is_true);
    is_reported_ready && hr.observed_generation == hr.generation
}
