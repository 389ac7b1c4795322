//! What a person asks for. Planning the same request again is how a plan is rechecked.

use std::path::PathBuf;

use serde_json::Value;

use crate::fleet::ReleaseId;
use crate::helm::{ObjectId, RecordMeta, StorageKey};
use crate::json::FieldPath;

#[derive(Clone, PartialEq)]
pub enum Request {
    Reconcile(Reconcile),
    Suspend {
        releases: Vec<ReleaseId>,
        reason: String,
    },
    Resume(Vec<ReleaseId>),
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
    },
    RemoveValues(ReleaseId, Vec<FieldPath>),
    RestoreDrift(ReleaseId),
    Restart(ReleaseId, Vec<ObjectId>),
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
}

impl Rollback {
    pub fn new(release: ReleaseId, revision: Option<u32>) -> Self {
        Self { release, revision, remembered: None, no_hooks: false, delete_data: false, wait: false }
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
    /// How the journal and backups name it.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Reconcile(_) => "reconcile",
            Self::Suspend { .. } => "suspend",
            Self::Resume(_) => "resume",
            Self::Rollback(_) => "rollback",
            Self::Cleanup(_) => "cleanup",
            Self::Unlock(_) => "unlock",
            Self::DropRecord(..) => "drop-record",
            Self::Restore(_) => "restore",
            Self::EditValues { .. } => "edit-values",
            Self::RemoveValues(..) => "remove-values",
            Self::RestoreDrift(_) => "restore-drift",
            Self::Restart(..) => "restart",
        }
    }
}
