//! The few things that the executor knows how to do. Every plan is made of these.

use std::time::Duration;

use serde_json::{Value, json};

use super::apply::Apply;
use super::protection::Protection;
use super::version::{Digest, Outdated, Version, content};
use crate::cluster::{Address, Mutation, Resource, Write};
use crate::flux::HealthChecks;
use crate::helm::{DeletePolicy, RecordMeta, Status, StorageKey};
use crate::json::{FieldPath, Json};

pub enum Op {
    Nothing,
    Patch(GuardedPatch),
    /// Creates an object from a backup.
    Restore {
        address: Address,
        object: Value,
    },
    /// Takes away a field manager's claim on an object's fields, and leaves their values.
    Disown {
        address: Address,
        manager: &'static str,
    },
    /// Takes off a protection that hrtop has added, unless the object still needs it.
    Unprotect {
        address: Address,
        protection: Protection,
    },
    /// Gives an object that was detached the owners that it has in a backup.
    Reattach {
        address: Address,
        saved: Value,
    },
    /// Binds a retained volume to the claim that has been restored for it.
    Rebind {
        volume: Address,
        claim: Address,
    },
    Apply(Box<Apply>),
    Delete {
        address: Address,
        version: Version,
        /// What it owns stays, with no owner.
        leaves_dependents: bool,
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
pub struct GuardedPatch {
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
    /// Until the controller of a source or a ResourceSet has acted on a request.
    Answer(Asked),
    /// Until helm-controller has acted on a request.
    Released {
        asked: Asked,
        /// For a forced upgrade, the revision that it has to go beyond.
        forced_after: Option<u32>,
        /// Git has just been applied. It may ask for a chart that has yet to be fetched, or have dropped the HelmRelease.
        follows_git: bool,
    },
    /// Until the legacy operator reports a sync.
    LegacySync(Asked),
    /// Until a Kustomization has applied the revision that its source has fetched. Without one, which is when it
    /// cannot be asked or read, only the HelmRelease shows that.
    Synced(Option<Asked>, SyncGoal),
    Rollout(Vec<Address>, HealthChecks),
    /// Until an object that was deleted has left its name free.
    Gone {
        address: Address,
        uid: String,
    },
    /// Until a claim has its volume.
    Bound(Address),
    /// Fails unless all these objects exist and will stay.
    Restored(Vec<Address>),
}

/// What must be seen of a sync.
pub enum SyncGoal {
    /// The revision is applied, as it may be already.
    Commit,
    /// The request is answered too, or the health checks have begun.
    Answer,
    /// A pass that began after the request has reached this HelmRelease. It removes the probe, if there is one.
    HelmRelease { address: Address, has_probe: bool },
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
pub enum Invariant {
    Suspended(Address),
    /// The HelmRelease is still out of its Kustomization's hands.
    Held(Address),
    /// Nobody else has written a newer record of this release.
    Newest(RecordMeta),
    /// No HelmRelease has come to claim this release.
    Unclaimed(StorageKey),
}

/// A verb of the Kubernetes API, as RBAC names it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::AsRefStr)]
#[strum(serialize_all = "lowercase")]
pub enum ApiVerb {
    Create,
    Delete,
    Get,
    Patch,
    Update,
}

/// Permission to use a verb on an object.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Right {
    pub verb: ApiVerb,
    pub address: Address,
}

impl ApiVerb {
    fn on(self, address: &Address) -> Right {
        Right { verb: self, address: address.clone() }
    }
}

impl GuardedPatch {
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
        let is_as_expected = |(path, value): &(FieldPath, Value)| path.find(live).unwrap_or(&Value::Null) == value;
        if live.uid() != self.uid {
            Err(Outdated::Replaced)
        } else if self.expected.iter().all(is_as_expected) {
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
                let outcome = json_patch::patch(&mut patched, &patch);
                if outcome.is_err() {
                    return false;
                }
            }
            Mutation::Create(_)
            | Mutation::Replace(_)
            | Mutation::Apply(_)
            | Mutation::Delete { .. }
            | Mutation::DeleteAlone { .. } => return false,
        }
        live.uid() == self.uid && content(&patched) == content(live)
    }
}

impl HookRun {
    /// Whether this object is deleted under this policy. Helm never deletes a CRD.
    pub fn deletes(&self, object: &HookObject, policy: DeletePolicy) -> bool {
        let is_forced = self.is_second_try && policy == DeletePolicy::BeforeHookCreation;
        let has_policy = self.delete_policies.iter().any(|own| own == policy.as_ref());
        (has_policy || is_forced) && object.address.resource.kind != Resource::CRD.kind
    }

    pub fn ever_deletes(&self, object: &HookObject) -> bool {
        let policies = [DeletePolicy::BeforeHookCreation, DeletePolicy::HookSucceeded, DeletePolicy::HookFailed];
        policies.into_iter().any(|policy| self.deletes(object, policy))
    }

    fn rights(&self) -> Vec<Right> {
        let mut rights = Vec::new();
        for object in &self.objects {
            rights.push(ApiVerb::Create.on(&object.address));
            rights.push(ApiVerb::Get.on(&object.address));
            if self.is_server_side {
                rights.push(ApiVerb::Patch.on(&object.address));
            }
            if self.ever_deletes(object) {
                rights.push(ApiVerb::Delete.on(&object.address));
            }
        }
        rights
    }
}

impl Op {
    /// The rights that it needs, beyond those that planning has already used.
    pub fn rights(&self) -> Vec<Right> {
        match self {
            Op::Patch(patch) => vec![ApiVerb::Patch.on(&patch.address)],
            Op::Disown { address, .. }
            | Op::Unprotect { address, .. }
            | Op::Reattach { address, .. }
            | Op::Rebind { volume: address, .. } => vec![ApiVerb::Patch.on(address)],
            Op::Restore { address, .. } => vec![ApiVerb::Create.on(address)],
            Op::OpenRecord(record) => vec![ApiVerb::Create.on(&record.address)],
            Op::Delete { address, .. } => vec![ApiVerb::Delete.on(address)],
            Op::CloseRecord(address) => vec![ApiVerb::Update.on(address)],
            Op::SetStatus { record, .. } => vec![ApiVerb::Update.on(&record.address())],
            Op::Hook(hook) => hook.rights(),
            // A dry run takes the same right as the write.
            Op::Apply(apply) if apply.is_tried => Vec::new(),
            Op::Apply(_) => self.object_writes(),
            Op::Nothing | Op::Collected(_) | Op::Wait(_) => Vec::new(),
        }
    }

    /// The rights that it needs on the objects of a chart.
    pub fn object_writes(&self) -> Vec<Right> {
        match self {
            Op::Apply(apply) if apply.is_unchanged() => Vec::new(),
            Op::Apply(apply) if apply.version.is_some() => vec![ApiVerb::Patch.on(&apply.address)],
            Op::Apply(apply) => vec![ApiVerb::Create.on(&apply.address)],
            Op::Delete { .. } | Op::Hook(_) => self.rights(),
            Op::Nothing
            | Op::Patch(_)
            | Op::Disown { .. }
            | Op::Unprotect { .. }
            | Op::Reattach { .. }
            | Op::Rebind { .. }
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

    /// A digest of the unmasked change that it makes.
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
            Op::Nothing
            | Op::Disown { .. }
            | Op::Unprotect { .. }
            | Op::Reattach { .. }
            | Op::Rebind { .. }
            | Op::CloseRecord(_)
            | Op::Wait(_) => Digest::of(&Value::Null),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hook_is_deleted_by_its_policies_or_on_a_second_try_but_a_crd_never_is() {
        use DeletePolicy::{BeforeHookCreation, HookFailed, HookSucceeded};
        for (resource, is_second_try, policy, expected) in [
            (Resource::JOB, false, HookSucceeded, true),
            (Resource::JOB, false, HookFailed, false),
            (Resource::JOB, false, BeforeHookCreation, false),
            (Resource::JOB, true, BeforeHookCreation, true),
            (Resource::JOB, true, HookFailed, false),
            (Resource::CRD, true, BeforeHookCreation, false),
            (Resource::CRD, false, HookSucceeded, false),
        ] {
            let object = HookObject { address: resource.at("shop", "chore"), body: Value::Null, leftover: None };
            let run = HookRun {
                index: 0,
                objects: Vec::new(),
                delete_policies: vec![HookSucceeded.to_string()],
                manager: "helm".into(),
                is_server_side: false,
                is_last: true,
                is_second_try,
            };
            assert_eq!(run.deletes(&object, policy), expected, "{}, {is_second_try}, {policy}", object.address);
        }
    }

    #[test]
    fn a_patch_holds_for_one_object_and_the_fields_that_it_expects() {
        let object = |uid: &str, spec: Value| json!({"metadata": {"uid": uid}, "spec": spec});
        let patch = GuardedPatch::merge(&Resource::POD.at("shop", "web"), "a", json!({"spec": {"x": 2}}));
        let patch = patch.expecting(&object("a", json!({"x": 1})), &["spec", "x"]);
        for (live, expected, is_applied) in [
            (object("a", json!({"x": 1, "y": 9})), Ok(()), false),
            (object("a", json!({"x": 3})), Err(Outdated::Edited), false),
            (object("a", json!({"x": 2})), Err(Outdated::Edited), true),
            (object("b", json!({"x": 2})), Err(Outdated::Replaced), false),
        ] {
            assert_eq!(patch.check(&live), expected, "{live}");
            assert_eq!(patch.is_applied(&live), is_applied, "{live}");
        }
    }
}
