//! The few things that the executor knows how to do. Every plan is made of these.

use std::time::Duration;

use serde_json::{Value, json};

use super::apply::Apply;
use super::version::{Digest, Outdated, Version};
use crate::cluster::{Address, Mutation, Resource, Write};
use crate::flux::ControllerKind;
use crate::helm::{RecordMeta, Status, StorageKey};
use crate::json::{FieldPath, Json};

pub enum Op {
    Nothing,
    Patch(Patch),
    /// Creates an object from a backup.
    Restore {
        address: Address,
        object: Value,
    },
    Apply(Box<Apply>),
    Delete {
        address: Address,
        version: Version,
    },
    /// The cluster deletes this object by itself, in answer to an earlier step.
    Collected(Version),
    Hook(HookRun),
    /// Creates the pending record that this run then owns.
    OpenRecord(NewRecord),
    /// Marks that record deployed.
    CloseRecord(Address),
    SetStatus {
        record: RecordMeta,
        status: Status,
        description: Option<String>,
        manager: String,
    },
    Wait(Wait),
}

/// A merge or JSON patch. Applying it twice gives the same result as applying it once.
pub struct Patch {
    pub address: Address,
    pub uid: String,
    /// It is refused unless these fields still have these values.
    pub expected: Vec<(FieldPath, Value)>,
    pub change: Mutation,
    pub manager: String,
}

pub struct NewRecord {
    pub key: StorageKey,
    pub address: Address,
    pub labels: Value,
    pub body: Value,
    pub manager: String,
}

pub struct HookRun {
    /// Its place in the record's `hooks`.
    pub index: usize,
    pub objects: Vec<HookObject>,
    pub delete_policies: Vec<String>,
    pub manager: String,
    pub is_server_side: bool,
    /// Hooks that succeeded are deleted only after the last one, which may need them.
    pub is_last: bool,
    /// What an unfinished run of ours left is replaced whatever the policy, or that run could never be finished.
    pub is_second_try: bool,
}

pub struct HookObject {
    pub address: Address,
    pub body: Value,
    /// What an earlier run of the hook left under this name.
    pub leftover: Option<Version>,
}

pub enum Wait {
    /// Until a suspended HelmRelease's running action ends.
    Idle {
        address: Address,
        key: StorageKey,
        /// The UID of a pending record that nothing is working on.
        abandoned: Option<String>,
        longest_pass: Duration,
    },
    /// Until a controller acts on a request. `generation` is `None` for a source.
    Answer {
        asked: Asked,
        controller: Option<ControllerKind>,
        forced_after: Option<u32>,
    },
    /// Until a Kustomization has applied the revision that its source has fetched.
    Commit {
        kustomization: Asked,
        source: Address,
    },
    /// Until a Kustomization has applied this HelmRelease.
    Applied {
        address: Address,
        kustomization: Option<Asked>,
        has_probe: bool,
    },
    Rollout(Vec<Address>),
    /// Fails unless all these objects exist and will stay.
    Restored(Vec<Address>),
}

/// An object that the plan asks to reconcile.
#[derive(Clone)]
pub struct Asked {
    pub address: Address,
    /// The tokens, or for the legacy operator the events, that answer earlier requests.
    pub handled_before: Vec<String>,
}

/// Something that must still be true after each wait.
#[derive(Clone)]
pub enum Guard {
    Suspended(Address),
    /// The HelmRelease is still out of its Kustomization's hands.
    Held(Address),
    /// Nobody else has written a newer record of this release.
    Newest(RecordMeta),
    /// No HelmRelease has come to claim this release.
    Unclaimed(StorageKey),
}

impl Patch {
    pub fn merge(address: &Address, uid: &str, patch: Value) -> Self {
        Self {
            address: address.clone(),
            uid: uid.into(),
            expected: Vec::new(),
            change: Mutation::MergePatch(patch),
            manager: Write::MANAGER.into(),
        }
    }

    pub fn by(self, manager: &str) -> Self {
        Self { manager: manager.into(), ..self }
    }

    /// Makes it depend on a field staying as it is in `live`.
    pub fn expecting(mut self, live: &Value, keys: &[&str]) -> Self {
        let path = FieldPath::of_keys(keys);
        let value = path.find(live).cloned().unwrap_or_default();
        self.expected.push((path, value));
        self
    }

    pub fn check(&self, live: &Value) -> Result<(), Outdated> {
        let holds = |(path, value): &(FieldPath, Value)| path.find(live).unwrap_or(&Value::Null) == value;
        if live.uid() != self.uid {
            Err(Outdated::Replaced)
        } else if self.expected.iter().all(holds) {
            Ok(())
        } else {
            Err(Outdated::Edited)
        }
    }

    /// Whether `live` already is what the patch would make of it.
    pub fn is_applied(&self, live: &Value) -> bool {
        let mut patched = live.clone();
        match &self.change {
            Mutation::MergePatch(patch) => json_patch::merge(&mut patched, patch),
            Mutation::JsonPatch(patch) => {
                let Ok(patch) = serde_json::from_value::<json_patch::Patch>(patch.clone()) else { return false };
                if json_patch::patch(&mut patched, &patch).is_err() {
                    return false;
                }
            }
            Mutation::Create(_) | Mutation::Replace(_) | Mutation::Apply(_) | Mutation::Delete { .. } => return false,
        }
        live.uid() == self.uid && super::version::content(&patched) == super::version::content(live)
    }
}

impl HookRun {
    /// Whether this object is deleted under this policy. Helm never deletes a CRD.
    pub fn deletes(&self, object: &HookObject, policy: &str) -> bool {
        let is_forced = self.is_second_try && policy == Self::BEFORE_CREATION;
        let has_policy = self.delete_policies.iter().any(|own| own == policy);
        (has_policy || is_forced) && object.address.resource.kind != Resource::CRD.kind
    }

    pub fn ever_deletes(&self, object: &HookObject) -> bool {
        [Self::BEFORE_CREATION, Self::SUCCEEDED, Self::FAILED].into_iter().any(|policy| self.deletes(object, policy))
    }

    pub const BEFORE_CREATION: &str = "before-hook-creation";
    pub const SUCCEEDED: &str = "hook-succeeded";
    pub const FAILED: &str = "hook-failed";

    fn rights(&self) -> Vec<(&'static str, Address)> {
        let mut rights = Vec::new();
        for object in &self.objects {
            let mut verbs = vec!["create", "get"];
            if self.is_server_side {
                verbs.push("patch");
            }
            if self.ever_deletes(object) {
                verbs.push("delete");
            }
            rights.extend(verbs.into_iter().map(|verb| (verb, object.address.clone())));
        }
        rights
    }
}

impl Op {
    /// The verbs that it needs, beyond those that planning has already used.
    pub fn rights(&self) -> Vec<(&'static str, Address)> {
        match self {
            Op::Patch(patch) => vec![("patch", patch.address.clone())],
            Op::Restore { address, .. } => vec![("create", address.clone())],
            Op::OpenRecord(record) => vec![("create", record.address.clone())],
            Op::Delete { address, .. } => vec![("delete", address.clone())],
            Op::CloseRecord(address) => vec![("update", address.clone())],
            Op::SetStatus { record, .. } => vec![("update", record.address())],
            Op::Hook(hook) => hook.rights(),
            // A dry run takes the same right as the write.
            Op::Apply(apply) if apply.is_rehearsed => Vec::new(),
            Op::Apply(_) => self.object_writes(),
            Op::Nothing | Op::Collected(_) | Op::Wait(_) => Vec::new(),
        }
    }

    /// What it does to the objects of a chart, as verbs.
    pub fn object_writes(&self) -> Vec<(&'static str, Address)> {
        match self {
            Op::Apply(apply) if apply.is_unchanged() => Vec::new(),
            Op::Apply(apply) if apply.version.is_some() => vec![("patch", apply.address.clone())],
            Op::Apply(apply) => vec![("create", apply.address.clone())],
            Op::Delete { .. } | Op::Hook(_) => self.rights(),
            Op::Nothing
            | Op::Patch(_)
            | Op::Restore { .. }
            | Op::Collected(_)
            | Op::OpenRecord(_)
            | Op::CloseRecord(_)
            | Op::SetStatus { .. }
            | Op::Wait(_) => Vec::new(),
        }
    }

    /// Whether the cluster has time to move while it runs.
    pub fn takes_time(&self) -> bool {
        matches!(self, Op::Wait(_) | Op::Hook(_))
    }

    /// Of the unmasked change that it makes.
    pub fn digest(&self) -> Digest {
        match self {
            Op::Patch(patch) => {
                let expected: Vec<&Value> = patch.expected.iter().map(|(_, value)| value).collect();
                Digest::of(&json!([patch.uid, expected, patch.change.body()]))
            }
            Op::Restore { object, .. } => Digest::of(object),
            Op::Apply(apply) => apply.digest(),
            Op::Delete { version, .. } => version.digest,
            // Its controller may well be rewriting it, so only which object it is counts.
            Op::Collected(version) => Digest::of(&json!(version.uid)),
            Op::Hook(hook) => {
                let part = |object: &HookObject| json!([object.body, object.leftover.as_ref().map(|left| left.digest)]);
                Digest::of(&json!([hook.delete_policies, hook.objects.iter().map(part).collect::<Value>()]))
            }
            Op::OpenRecord(record) => {
                Digest::of(&json!(["manifest", "config", "apply_method"].map(|field| record.body.at(field))))
            }
            Op::SetStatus { record, status, .. } => Digest::of(&json!([record.uid, status])),
            Op::Nothing | Op::CloseRecord(_) | Op::Wait(_) => Digest::of(&Value::Null),
        }
    }
}
