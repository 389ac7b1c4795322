//! A plan: the one value that the dialog, `--dry-run` and the executor share.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

use super::op::{Invariant, Op, Wait};
use super::recheck::{Footprint, Preparation};
use super::request::Request;
use super::version::Digest;
use crate::cluster::{BlindSpot, Question};
use crate::diff::{Diff, Sentence};
use crate::helm::RecordMeta;
use crate::render::WhatIf;
use crate::secrets::Secrets;
use crate::store::ReleaseId;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verb {
    Suspend,
    Resume,
    /// Take a HelmRelease out of its Kustomization's hands.
    Hold,
    HandBack,
    Reconcile,
    Record,
    Hook,
    Create,
    Update,
    Unchanged,
    Delete,
    Keep,
    Gone,
    HandOver,
    /// Remove an owner reference, so that the garbage collector leaves the object.
    Detach,
    /// Delete an object that is made again at once, so that whatever uses it loses nothing.
    Replace,
    /// Mark an object, so that Flux does not delete it.
    Protect,
    Forget,
    Unlock,
    Restore,
    Restart,
    Wait,
}

impl fmt::Display for Verb {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// What a step does that a person must not overlook in a long plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StepEffect {
    Deletes,
    RestartsPods,
    RunsHook,
    Keeps,
}

impl Verb {
    /// The effect that every step with this verb has.
    pub(super) fn effect(self) -> Option<StepEffect> {
        match self {
            Self::Delete | Self::Replace => Some(StepEffect::Deletes),
            Self::Restart => Some(StepEffect::RestartsPods),
            Self::Hook => Some(StepEffect::RunsHook),
            Self::Keep | Self::Detach | Self::Protect => Some(StepEffect::Keeps),
            Self::Suspend
            | Self::Resume
            | Self::Hold
            | Self::HandBack
            | Self::Reconcile
            | Self::Record
            | Self::Create
            | Self::Update
            | Self::Unchanged
            | Self::Gone
            | Self::HandOver
            | Self::Forget
            | Self::Unlock
            | Self::Restore
            | Self::Wait => None,
        }
    }
}

#[derive(Clone, Serialize)]
pub struct Step {
    #[serde(rename = "action")]
    pub verb: Verb,
    /// `Kind/name`.
    pub object: String,
    pub namespace: String,
    pub detail: Sentence,
    #[serde(skip)]
    pub effect: Option<StepEffect>,
    /// It changes nothing but the labels that hold the chart's version.
    #[serde(skip)]
    pub only_relabels: bool,
    /// In a plan whose releases succeed or fail one by one, the release that it is for.
    #[serde(skip)]
    pub release: Option<String>,
    #[serde(skip)]
    pub(super) is_harmless: bool,
    #[serde(skip)]
    pub(super) op: Arc<Op>,
    /// A digest of the change itself, and of whatever else the detail was made from.
    #[serde(skip)]
    pub(super) digest: Digest,
}

#[derive(Clone)]
pub struct Plan {
    pub request: Request,
    pub title: String,
    pub parts: Vec<ReleasePlan>,
    /// In the order in which they run. Releases can share a step, such as the sync of their Kustomization.
    pub steps: Vec<Step>,
    pub warnings: Vec<Sentence>,
    pub notes: Vec<Sentence>,
    pub blind_spots: Vec<BlindSpot>,
    /// What the user has to type to confirm, for a plan that destroys.
    pub name_to_type: Option<String>,
    pub diff: Option<Diff>,
    /// What Flux would deploy afterwards, by a preview. It is only shown, and is no part of what is confirmed.
    pub outlook: Vec<Sentence>,
    /// The releases that Flux may upgrade afterwards, each with what its preview supposes.
    pub previews: Vec<(ReleaseId, WhatIf)>,
    pub execution: Arc<Execution>,
}

/// What a plan knows of one of the releases that it is about.
#[derive(Clone, Default)]
pub struct ReleasePlan {
    /// As `namespace/name`.
    pub name: String,
    /// What becomes of it, in a few words that quote nothing.
    pub outline: String,
    /// It could not be planned, and a warning says why.
    pub is_refused: bool,
    /// The names of the releases that it depends on.
    pub(super) needs: Vec<String>,
    /// The UIDs of its HelmReleases.
    pub(super) helm_releases: Vec<String>,
    pub(super) newest: Option<RecordMeta>,
    pub(super) earlier_run: Option<EarlierRun>,
    pub(super) invariants: Vec<Invariant>,
}

/// Another run of hrtop that has worked on a release's newest record.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum EarlierRun {
    /// It was ours and stopped halfway, so the hooks that it left are ours to replace.
    Interrupted,
    Other,
}

/// What only the executor needs of a plan.
pub struct Execution {
    /// How long each wait may take, unless the user says otherwise.
    pub(super) timeout: Duration,
    /// When it was first made. The times that it writes come from here, so making it again gives the same writes.
    pub(super) made_at: Timestamp,
    /// The objects as they are now, for all that the plan deletes or overwrites.
    pub(super) backup: Vec<Value>,
    /// The UIDs of the objects that it detaches from their owners.
    pub(super) detached: BTreeSet<String>,
    pub(super) footprint: Footprint,
    /// The secrets of everything that was read to make it.
    pub(super) secrets: Secrets,
    /// What the cluster was asked, which the recheck is likely to ask again.
    pub(super) questions: Vec<Question>,
}

impl Step {
    /// For masking, which cannot see the private fields. Nothing shows the operation, and the executor needs it.
    pub fn text_mut(&mut self) -> &mut Sentence {
        let Self {
            detail,
            verb: _,
            object: _,
            namespace: _,
            effect: _,
            only_relabels: _,
            release: _,
            is_harmless: _,
            op: _,
            digest: _,
        } = self;
        detail
    }

    pub(super) fn does_nothing(&self) -> bool {
        matches!(*self.op, Op::Nothing)
    }
}

impl Plan {
    /// The names of the releases that it is about.
    pub fn releases(&self) -> Vec<String> {
        self.parts.iter().map(|part| part.name.clone()).collect()
    }

    pub(super) fn newest_records(&self) -> impl Iterator<Item = &RecordMeta> {
        self.parts.iter().flat_map(|part| &part.newest)
    }

    /// The first steps, after which it is made again.
    pub(super) fn preparation(&self) -> (Preparation, usize) {
        let footprint = &self.execution.footprint;
        (footprint.preparation, footprint.preparing_steps.len())
    }

    /// Whether its first steps may bring a commit that it has not seen.
    pub fn may_fetch_commit(&self) -> bool {
        let (preparation, length) = self.preparation();
        preparation.waits_for_git()
            && self.steps.iter().take(length).any(|step| matches!(*step.op, Op::Wait(Wait::Answer(_))))
    }

    /// Whether it has nothing to do.
    pub fn is_empty(&self) -> bool {
        self.steps.iter().all(Step::does_nothing)
    }
}
