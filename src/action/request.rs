//! What a person asks for. Planning the same request again is how a plan is rechecked.

use std::path::PathBuf;

use serde_json::Value;

use crate::helm::{ObjectId, RecordMeta, StorageKey};
use crate::json::FieldPath;
use crate::store::ReleaseId;

#[derive(Clone, PartialEq)]
pub enum Request {
    Reconcile(Reconcile),
    Suspend {
        releases: Vec<ReleaseId>,
        reason: String,
        hold: Holding,
    },
    Resume {
        releases: Vec<ReleaseId>,
        /// Resume the spec as it stands, without having Git applied first.
        skips_git: bool,
    },
    Rollback(Rollback),
    Cleanup(Cleanup),
    Unlock(ReleaseId),
    /// Removes one revision that cannot be decoded.
    DropRecord(ReleaseId, u32),
    Restore(PathBuf),
    /// `base` is what `spec.values` was when the editing began.
    EditValues {
        release: ReleaseId,
        base: Value,
        edited: Value,
        hold: Holding,
    },
    RemoveValues {
        release: ReleaseId,
        paths: Vec<FieldPath>,
        /// Git has just been applied, so the keys that it sets are known.
        is_git_applied: bool,
    },
    RestoreDrift(ReleaseId),
    Restart(ReleaseId, Vec<ObjectId>),
}

/// Whether to take a HelmRelease out of its Kustomization's hands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Holding {
    Never,
    /// Only if Git would undo the action. A plan's own request has `Always` or `Never` in its place.
    IfNeeded,
    Always,
}

/// A choice that a request offers, named as its flag is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Switch {
    Force,
    Reset,
    WithSource,
    Wait,
    NoHooks,
    DeleteData,
    RecordsOnly,
    Unmanaged,
    Hold,
    SkipGit,
}

impl std::fmt::Display for Switch {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        serde::Serialize::serialize(self, f)
    }
}

#[derive(Clone, Default, PartialEq)]
pub struct Reconcile {
    pub releases: Vec<ReleaseId>,
    pub force: bool,
    pub reset: bool,
    pub with_source: bool,
}

#[derive(Clone, PartialEq)]
pub struct Rollback {
    pub release: ReleaseId,
    /// The last one known to have worked, if not given. A plan's own request always has it.
    pub revision: Option<u32>,
    /// The target as it was last seen, for when a loop prunes it while the plan is on screen.
    pub remembered: Option<RecordMeta>,
    pub no_hooks: bool,
    pub delete_data: bool,
    pub wait: bool,
    pub hold: Holding,
}

impl Rollback {
    pub fn new(release: ReleaseId, revision: Option<u32>) -> Self {
        Self {
            release,
            revision,
            remembered: None,
            no_hooks: false,
            delete_data: false,
            wait: false,
            hold: Holding::IfNeeded,
        }
    }
}

#[derive(Clone, Default, PartialEq)]
pub struct Cleanup {
    pub releases: Vec<StorageKey>,
    pub records_only: bool,
    pub no_hooks: bool,
    pub delete_data: bool,
    pub unmanaged: bool,
}

impl Request {
    /// Its switches, each with whether it is on.
    pub fn switches(&self) -> Vec<(Switch, bool)> {
        let held = |hold: &Holding| (Switch::Hold, *hold != Holding::Never);
        match self {
            Self::Reconcile(it) => {
                vec![(Switch::Force, it.force), (Switch::Reset, it.reset), (Switch::WithSource, it.with_source)]
            }
            Self::Rollback(it) => vec![
                (Switch::Wait, it.wait),
                (Switch::NoHooks, it.no_hooks),
                (Switch::DeleteData, it.delete_data),
                held(&it.hold),
            ],
            Self::Cleanup(it) => vec![
                (Switch::RecordsOnly, it.records_only),
                (Switch::NoHooks, it.no_hooks),
                (Switch::DeleteData, it.delete_data),
                (Switch::Unmanaged, it.unmanaged),
            ],
            Self::Suspend { hold, .. } | Self::EditValues { hold, .. } => vec![held(hold)],
            Self::Resume { skips_git, .. } => vec![(Switch::SkipGit, *skips_git)],
            Self::Unlock(_)
            | Self::DropRecord(..)
            | Self::Restore(_)
            | Self::RemoveValues { .. }
            | Self::RestoreDrift(_)
            | Self::Restart(..) => Vec::new(),
        }
    }

    /// Does nothing for a switch that it does not have.
    pub fn set(&mut self, switch: Switch, is_on: bool) {
        match (self, switch) {
            (Self::Reconcile(Reconcile { force: flag, .. }), Switch::Force)
            | (Self::Reconcile(Reconcile { reset: flag, .. }), Switch::Reset)
            | (Self::Reconcile(Reconcile { with_source: flag, .. }), Switch::WithSource)
            | (Self::Rollback(Rollback { wait: flag, .. }), Switch::Wait)
            | (Self::Rollback(Rollback { no_hooks: flag, .. }), Switch::NoHooks)
            | (Self::Rollback(Rollback { delete_data: flag, .. }), Switch::DeleteData)
            | (Self::Cleanup(Cleanup { records_only: flag, .. }), Switch::RecordsOnly)
            | (Self::Cleanup(Cleanup { no_hooks: flag, .. }), Switch::NoHooks)
            | (Self::Cleanup(Cleanup { delete_data: flag, .. }), Switch::DeleteData)
            | (Self::Cleanup(Cleanup { unmanaged: flag, .. }), Switch::Unmanaged)
            | (Self::Resume { skips_git: flag, .. }, Switch::SkipGit) => *flag = is_on,
            (Self::Rollback(Rollback { hold, .. }), Switch::Hold)
            | (Self::Suspend { hold, .. } | Self::EditValues { hold, .. }, Switch::Hold) => {
                *hold = if is_on { Holding::Always } else { Holding::Never };
            }
            _ => {}
        }
    }

    /// The request for what is left once a plan's preparation has run.
    pub(super) fn after_preparation(&self) -> Self {
        let mut rest = self.clone();
        if let Self::Resume { skips_git: flag, .. } | Self::RemoveValues { is_git_applied: flag, .. } = &mut rest {
            *flag = true;
        }
        rest
    }

    /// How the journal and backups name it.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Reconcile(_) => "reconcile",
            Self::Suspend { .. } => "suspend",
            Self::Resume { .. } => "resume",
            Self::Rollback(_) => "rollback",
            Self::Cleanup(_) => "cleanup",
            Self::Unlock(_) => "unlock",
            Self::DropRecord(..) => "drop-record",
            Self::Restore(_) => "restore",
            Self::EditValues { .. } => "edit-values",
            Self::RemoveValues { .. } => "remove-values",
            Self::RestoreDrift(_) => "restore-drift",
            Self::Restart(..) => "restart",
        }
    }
}
