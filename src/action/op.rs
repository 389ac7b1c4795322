//! The few things that the executor knows how to do. Every plan is made of these.

use serde_json::Value;

use super::apply::Apply;
use super::hooks::HookRun;
use crate::cluster::{Address, Change};
use crate::flux::Generation;
use crate::helm::{RecordMeta, Status, StorageKey};

pub enum Op {
    Nothing,
    /// A merge or JSON patch. With a `generation`, it is refused if the spec has changed since.
    Patch {
        address: Address,
        uid: String,
        generation: Option<i64>,
        change: Change,
        manager: String,
    },
    /// Creates an object from a backup.
    Restore {
        address: Address,
        object: Value,
    },
    Apply(Box<Apply>),
    /// Refused if the object has since been stamped as another release's.
    Delete {
        address: Address,
        uid: String,
        stamp: Option<String>,
    },
    Hook(HookRun),
    /// Creates the pending record that this run then owns.
    OpenRecord {
        key: StorageKey,
        address: Address,
        labels: Value,
        body: Value,
        manager: String,
    },
    /// Marks that record deployed.
    CloseRecord(Address),
    SetStatus {
        record: RecordMeta,
        status: Status,
        description: Option<String>,
        manager: String,
    },
    /// Waits for a suspended HelmRelease's running action to end. The executor plans again afterwards.
    AwaitIdle {
        address: Address,
        key: StorageKey,
        /// The UID of a pending record that nothing is working on.
        abandoned: Option<String>,
    },
    /// Waits for a controller to act on a request, given what it had handled before.
    AwaitAnswer {
        address: Address,
        generation: Option<Generation>,
        /// The tokens, or for the legacy operator the events, that answer earlier requests.
        handled_before: Vec<String>,
        forced_after: Option<u32>,
    },
    AwaitRollout(Vec<Address>),
}

impl Op {
    /// The verbs that it needs, beyond the reads that planning has already made.
    pub fn rights(&self) -> Vec<(&'static str, Address)> {
        match self {
            Op::Patch { address, .. } => vec![("patch", address.clone())],
            Op::Restore { address, .. } | Op::OpenRecord { address, .. } => vec![("create", address.clone())],
            Op::Delete { address, .. } => vec![("delete", address.clone())],
            Op::CloseRecord(address) => vec![("update", address.clone())],
            Op::SetStatus { record, .. } => vec![("update", record.address())],
            Op::Hook(hook) => hook.rights(),
            // An apply has been through a dry run, which takes the same right.
            _ => Vec::new(),
        }
    }

    pub fn is_wait(&self) -> bool {
        matches!(self, Op::AwaitIdle { .. } | Op::AwaitAnswer { .. } | Op::AwaitRollout(_))
    }

    /// Of the object that it expects to find.
    pub fn uid(&self) -> &str {
        match self {
            Op::Patch { uid, .. } | Op::Delete { uid, .. } => uid,
            Op::Apply(apply) => &apply.uid,
            _ => "",
        }
    }

    pub fn merge_patch(address: &Address, uid: &str, patch: Value) -> Self {
        Op::Patch {
            address: address.clone(),
            uid: uid.into(),
            generation: None,
            change: Change::MergePatch(patch),
            manager: crate::cluster::Write::MANAGER.into(),
        }
    }
}
