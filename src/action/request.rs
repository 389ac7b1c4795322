//! What a person asks for. Planning the same request again is how a plan is rechecked.

use std::path::PathBuf;

use serde_json::Value;
use strum::{EnumDiscriminants, EnumString, IntoStaticStr};

use super::recheck::Preparation;
use crate::flux::Commit;
use crate::helm::{RecordMeta, StorageKey};
use crate::json::FieldPath;
use crate::k8s::ObjectId;
use crate::store::ReleaseId;

/// The journal and backups store a variant's name in kebab case, so none can be renamed.
#[derive(Clone, PartialEq, EnumDiscriminants)]
#[strum_discriminants(name(ActionKind), derive(EnumString, IntoStaticStr), strum(serialize_all = "kebab-case"))]
pub enum Request {
    Reconcile(Reconcile),
    Suspend {
        releases: Vec<ReleaseId>,
        reason: String,
        hold: HoldChoice,
    },
    Resume(Resume),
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
        hold: HoldChoice,
        delete_data: bool,
    },
    RemoveValues {
        release: ReleaseId,
        paths: Vec<FieldPath>,
        /// Git has just been applied, so the keys that it sets are known.
        is_git_applied: bool,
        delete_data: bool,
    },
    RestoreDrift(Repair),
    /// No workloads means all of them. A workload without a namespace is looked for in every one that the release uses.
    Restart(Vec<ReleaseId>, Vec<ObjectId>),
    /// Deletes objects that are marked as the release's, and that none of its manifests lists.
    DeleteStrays(Deletion),
    /// Deletes what earlier runs of hooks left, and has Flux try again.
    DeleteHooks(Deletion),
    /// Deletes objects that the last upgrade could not change, and has Flux make them again.
    Recreate(Deletion),
    /// Deletes a pod of an earlier template that is not ready, so that its workload replaces it.
    DeletePod(ReleaseId, ObjectId),
    /// Gives live workloads the update strategy that the last upgrade could not switch to, and has Flux try again.
    SwitchStrategy(Repair),
    /// Rewrites the API versions in stored manifests that the cluster no longer serves, and has Flux try again.
    MapRemovedApis(Repair),
    /// Suspends the Kustomizations that apply these releases.
    SuspendKustomization {
        releases: Vec<ReleaseId>,
        reason: String,
    },
    ResumeKustomization(Resume),
}

impl ActionKind {
    /// Whether the action only deletes, so that restoring its backup undoes it.
    pub fn is_undone_by_restore(self) -> bool {
        matches!(self, Self::Cleanup | Self::DeleteStrays)
    }
}

/// Whether to take a HelmRelease out of its Kustomization's hands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HoldChoice {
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
    FromGit,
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

/// A refusal that turning one switch lifts. The dashboard names the switch in its own way, after `lead`.
#[derive(Debug, thiserror::Error)]
#[error("{lead} --{switch}")]
pub struct NeedsSwitch {
    pub lead: String,
    pub switch: Switch,
}

impl Switch {
    pub(super) fn lifts(self, lead: String) -> anyhow::Error {
        NeedsSwitch { lead, switch: self }.into()
    }
}

#[derive(Clone, Default, PartialEq)]
pub struct Reconcile {
    pub releases: Vec<ReleaseId>,
    pub force: bool,
    pub reset: bool,
    pub with_source: bool,
    /// First has all that stands between Git and the HelmRelease apply the newest commit.
    pub from_git: bool,
    pub delete_data: bool,
}

#[derive(Clone, Default, PartialEq)]
pub struct Resume {
    pub releases: Vec<ReleaseId>,
    /// Resume the spec as it stands, without having Git applied first.
    pub skips_git: bool,
    /// The newest commit has just been fetched.
    pub is_fetched: bool,
    pub delete_data: bool,
}

impl Resume {
    pub fn new(releases: Vec<ReleaseId>) -> Self {
        Self { releases, ..Self::default() }
    }
}

/// A fix that needs nothing but its release.
#[derive(Clone, PartialEq)]
pub struct Repair {
    pub release: ReleaseId,
    pub delete_data: bool,
}

#[derive(Clone, PartialEq)]
pub struct Rollback {
    pub releases: Vec<WayBack>,
    /// The commit that they are rolled back from.
    pub commit: Option<Commit>,
    /// The other releases that it has changed, each with the reason why it is left as it is.
    pub left: Vec<(ReleaseId, &'static str)>,
    /// Those of the releases that the commit has changed, and is not known to have broken.
    pub unharmed: Vec<ReleaseId>,
    pub no_hooks: bool,
    pub delete_data: bool,
    pub wait: bool,
    pub hold: HoldChoice,
}

/// Where one release is rolled back to.
#[derive(Clone, PartialEq)]
pub struct WayBack {
    pub release: ReleaseId,
    /// The last one known to have worked, if not given. A plan's own request always has it.
    pub revision: Option<u32>,
    /// Without a revision, it goes back to before this one.
    pub undoes: Option<u32>,
    /// The target as it was last seen, for when a loop prunes it while the plan is on screen.
    pub remembered: Option<RecordMeta>,
    /// hrtop chose the revision and not a person, so a rollback that would change nothing is refused.
    pub is_suggested: bool,
    /// Its first plan found that it needs no hold. That can no longer be seen once it has been suspended.
    pub needs_no_hold: bool,
}

impl WayBack {
    pub fn new(release: ReleaseId, revision: Option<u32>) -> Self {
        Self {
            release,
            revision,
            undoes: None,
            remembered: None,
            is_suggested: revision.is_none(),
            needs_no_hold: false,
        }
    }
}

impl Rollback {
    pub fn new(release: ReleaseId, revision: Option<u32>) -> Self {
        Self::of(vec![WayBack::new(release, revision)])
    }

    pub fn of(releases: Vec<WayBack>) -> Self {
        Self {
            releases,
            commit: None,
            left: Vec::new(),
            unharmed: Vec::new(),
            no_hooks: false,
            delete_data: false,
            wait: false,
            hold: HoldChoice::IfNeeded,
        }
    }

    /// Whether it is about one release, and not about a group that happens to have only one.
    pub fn is_single(&self) -> bool {
        self.releases.len() == 1 && self.commit.is_none()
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

/// Some of a release's live objects, to be deleted.
#[derive(Clone, PartialEq)]
pub struct Deletion {
    pub release: ReleaseId,
    pub objects: Vec<ObjectId>,
    pub delete_data: bool,
}

/// The field of a request that a switch turns.
enum SwitchField<'a> {
    Flag(&'a mut bool),
    Hold(&'a mut HoldChoice),
}

impl Request {
    fn switch_fields(&mut self) -> Vec<(Switch, SwitchField<'_>)> {
        use SwitchField::{Flag, Hold};
        match self {
            Self::Reconcile(reconcile) => vec![
                (Switch::Force, Flag(&mut reconcile.force)),
                (Switch::Reset, Flag(&mut reconcile.reset)),
                (Switch::WithSource, Flag(&mut reconcile.with_source)),
                (Switch::FromGit, Flag(&mut reconcile.from_git)),
                (Switch::DeleteData, Flag(&mut reconcile.delete_data)),
            ],
            Self::Rollback(rollback) => vec![
                (Switch::Wait, Flag(&mut rollback.wait)),
                (Switch::NoHooks, Flag(&mut rollback.no_hooks)),
                (Switch::DeleteData, Flag(&mut rollback.delete_data)),
                (Switch::Hold, Hold(&mut rollback.hold)),
            ],
            Self::Cleanup(cleanup) => vec![
                (Switch::RecordsOnly, Flag(&mut cleanup.records_only)),
                (Switch::NoHooks, Flag(&mut cleanup.no_hooks)),
                (Switch::DeleteData, Flag(&mut cleanup.delete_data)),
                (Switch::Unmanaged, Flag(&mut cleanup.unmanaged)),
            ],
            Self::DeleteStrays(deletion) | Self::DeleteHooks(deletion) | Self::Recreate(deletion) => {
                vec![(Switch::DeleteData, Flag(&mut deletion.delete_data))]
            }
            Self::Suspend { hold, .. } => vec![(Switch::Hold, Hold(hold))],
            Self::EditValues { hold, delete_data, .. } => {
                vec![(Switch::Hold, Hold(hold)), (Switch::DeleteData, Flag(delete_data))]
            }
            Self::Resume(Resume { skips_git, delete_data, .. }) => {
                vec![(Switch::SkipGit, Flag(skips_git)), (Switch::DeleteData, Flag(delete_data))]
            }
            Self::RemoveValues { delete_data, .. }
            | Self::ResumeKustomization(Resume { delete_data, .. })
            | Self::RestoreDrift(Repair { delete_data, .. })
            | Self::SwitchStrategy(Repair { delete_data, .. })
            | Self::MapRemovedApis(Repair { delete_data, .. }) => vec![(Switch::DeleteData, Flag(delete_data))],
            Self::Unlock(_)
            | Self::DropRecord(..)
            | Self::DeletePod(..)
            | Self::Restore(_)
            | Self::Restart(..)
            | Self::SuspendKustomization { .. } => Vec::new(),
        }
    }

    /// Its switches, each with whether it is on.
    pub fn switches(&self) -> Vec<(Switch, bool)> {
        let mut copy = self.clone();
        let mut switches = Vec::new();
        for (switch, field) in copy.switch_fields() {
            let is_on = match field {
                SwitchField::Flag(flag) => *flag,
                SwitchField::Hold(hold) => *hold != HoldChoice::Never,
            };
            switches.push((switch, is_on));
        }
        switches
    }

    /// Does nothing for a switch that it does not have.
    pub fn set(&mut self, switch: Switch, is_on: bool) {
        let Some((_, field)) = self.switch_fields().into_iter().find(|(own, _)| *own == switch) else { return };
        match field {
            SwitchField::Flag(flag) => *flag = is_on,
            SwitchField::Hold(hold) => *hold = if is_on { HoldChoice::Always } else { HoldChoice::Never },
        }
    }

    pub(super) fn deletes_data(&self) -> bool {
        self.switches().contains(&(Switch::DeleteData, true))
    }

    /// The commit that it rolls back from.
    pub(super) fn undone_commit(&self) -> Option<&Commit> {
        if let Self::Rollback(rollback) = self { rollback.commit.as_ref() } else { None }
    }

    /// Why the release or its Kustomization is suspended. `None` for a request that suspends nothing.
    pub fn reason(&self) -> Option<&str> {
        if let Self::Suspend { reason, .. } | Self::SuspendKustomization { reason, .. } = self {
            Some(reason)
        } else {
            None
        }
    }

    pub fn set_reason(&mut self, text: &str) {
        if let Self::Suspend { reason, .. } | Self::SuspendKustomization { reason, .. } = self {
            text.clone_into(reason);
        }
    }

    /// The request for what is left once a plan's preparation has run.
    pub(super) fn after(&self, preparation: Preparation) -> Self {
        let mut rest = self.clone();
        if let Self::Resume(resume) | Self::ResumeKustomization(resume) = &mut rest {
            resume.is_fetched = true;
            resume.skips_git |= preparation == Preparation::ApplyGit;
        }
        if let Self::RemoveValues { is_git_applied, .. } = &mut rest {
            *is_git_applied = true;
        }
        rest
    }

    pub fn kind(&self) -> ActionKind {
        self.into()
    }

    /// How the journal and backups name it.
    pub fn name(&self) -> &'static str {
        self.kind().into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::flux::testing::HrBuilder;

    #[test]
    fn the_names_in_stored_journals_and_backups_still_name_actions() {
        let names = "reconcile suspend resume rollback cleanup unlock drop-record restore edit-values remove-values \
                     restore-drift restart delete-strays delete-hooks switch-strategy map-removed-apis \
                     suspend-kustomization resume-kustomization";
        for name in names.split_whitespace() {
            assert_eq!(name.parse::<ActionKind>().map(<&str>::from), Ok(name));
        }
    }

    #[test]
    fn a_switch_turns_only_itself() {
        let release = ReleaseId::Managed(HrBuilder::new("web").build().key);
        let rollback = Rollback { hold: HoldChoice::Never, ..Rollback::new(release, None) };
        for request in [
            Request::Reconcile(Reconcile::default()),
            Request::Cleanup(Cleanup::default()),
            Request::Rollback(rollback),
        ] {
            for (switch, _) in request.switches() {
                let mut turned = request.clone();
                turned.set(switch, true);
                turned.set(Switch::SkipGit, true);
                let on: Vec<(Switch, bool)> = turned.switches().into_iter().filter(|(_, is_on)| *is_on).collect();
                assert_eq!(on, [(switch, true)]);
            }
        }
    }
}
