//! The one word that sums a release up.

use serde::Serialize;

use super::{Code, Facts, Finding, Severity};
use crate::diff::Sentence;
use crate::helm::Status;

/// Worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Stalled,
    Failed,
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
    Unknown,
    Uninstalled,
    Ready,
}

impl State {
    /// With the reason in plain words. `findings` are worst first.
    pub fn of(facts: &Facts, findings: &[Finding]) -> (Self, Sentence) {
        match findings.first() {
            Some(finding) if finding.severity != Severity::Info => {
                (Self::for_code(finding.code), finding.summary.clone())
            }
            note => {
                let (state, why) = Self::without_findings(facts);
                (state, note.map_or(why.into(), |note| note.summary.clone()))
            }
        }
    }

    pub fn for_code(code: Code) -> Self {
        match code {
            Code::RetriesExhausted => Self::Stalled,
            Code::ReleaseFailed => Self::Failed,
            Code::StuckPending | Code::StuckDeleting => Self::Stuck,
            Code::ContestedRelease => Self::Contested,
            Code::UpgradeLoop => Self::Looping,
            Code::SourceNotReady | Code::DependencyBlocked | Code::ValuesUnresolvable => Self::Blocked,
            Code::UnreadableRecord => Self::Unreadable,
            Code::HeldBack => Self::Held,
            Code::DuplicateRelease => Self::Duplicate,
            Code::OrphanedRelease => Self::Orphaned,
            Code::Drift => Self::Drifted,
            Code::ConfigNotRolled | Code::ValuesNotApplied | Code::StaleValues => Self::Outdated,
            Code::PendingReinstall
            | Code::UnstableRender
            | Code::SharedObjects
            | Code::RemovedApi
            | Code::RecordNearLimit => Self::Risky,
            Code::StaleCondition | Code::ControllerDown => Self::Stale,
        }
    }

    fn without_findings(facts: &Facts) -> (Self, String) {
        let status = facts.status();
        let Some(hr) = facts.hr() else {
            return match status {
                Status::Deployed => (Self::Ready, String::new()),
                Status::Uninstalled => (Self::Uninstalled, "uninstalled with its history kept".into()),
                _ if status.is_in_flight() => (Self::Progressing, format!("Helm is at work ({status})")),
                _ => (Self::Unknown, format!("its newest revision is {status}")),
            };
        };
        let said = hr.ready().map(|ready| ready.message.clone()).unwrap_or_else(|| hr.phase.clone());
        let (state, why) = match hr.ready() {
            _ if hr.is_suspended() => (Self::Suspended, "suspended".into()),
            _ if hr.deleting_since.is_some() => (Self::Progressing, "being deleted".into()),
            _ if status.is_in_flight() => (Self::Progressing, format!("Helm is at work ({status})")),
            _ if hr.is_acting() => (Self::Progressing, said),
            _ if hr.is_ready() && (0..hr.generation).contains(&hr.observed_generation) => {
                (Self::Progressing, "the controller has not seen the newest spec yet".into())
            }
            _ if hr.is_ready() => (Self::Ready, String::new()),
            None if said.is_empty() => (Self::Unknown, "the controller has reported nothing yet".into()),
            _ => (Self::Progressing, said),
        };
        (
            state,
            if hr.is_remote { format!("remote cluster{}{why}", if why.is_empty() { "" } else { ": " }) } else { why },
        )
    }

    /// Whether a new version cannot get out, whatever the running one is doing.
    pub fn blocks_deploys(self) -> bool {
        matches!(self, Self::Stalled | Self::Failed | Self::Stuck | Self::Blocked)
    }

    pub fn needs_attention(self) -> bool {
        self <= Self::Stale
    }
}
