//! A plan: the one value that the dialog, `--dry-run` and the executor share.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};

use super::apply::Apply;
use super::op::{Invariant, Op, Wait};
use super::placement::Placement;
use super::recheck::{Footprint, Preparation};
use super::request::Request;
use super::version::{Digest, content};
use crate::cluster::{Address, BlindSpot, Question};
use crate::diff::{Diff, Sentence, Wording, changes};
use crate::flux::HelmRelease;
use crate::helm::{DEFAULT_TIMEOUT, RecordMeta};
use crate::json::Json;
use crate::k8s::workload;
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
    fn effect(self) -> Option<StepEffect> {
        match self {
            Self::Delete => Some(StepEffect::Deletes),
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum StepStatus {
    Planned,
    Running,
    Done,
    Failed,
    NotDone,
}

#[derive(Clone, Serialize)]
pub struct Step {
    #[serde(rename = "action")]
    pub verb: Verb,
    /// `Kind/name`.
    pub object: String,
    pub namespace: String,
    pub detail: Sentence,
    pub status: StepStatus,
    #[serde(skip)]
    pub effect: Option<StepEffect>,
    /// It changes nothing but the labels that hold the chart's version.
    #[serde(skip)]
    pub only_relabels: bool,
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
    pub steps: Vec<Step>,
    pub warnings: Vec<Sentence>,
    pub blind_spots: Vec<BlindSpot>,
    /// What the user has to type to confirm, for a plan that destroys.
    pub name_to_type: Option<String>,
    pub diff: Option<Diff>,
    /// What Flux would deploy afterwards, by a preview. It is only shown, and is no part of what is confirmed.
    pub outlook: Vec<Sentence>,
    /// The releases that Flux may upgrade afterwards, each with what its preview supposes.
    pub previews: Vec<(ReleaseId, WhatIf)>,
    /// Each as `namespace/name`.
    pub releases: Vec<String>,
    /// How long each wait may take, unless the user says otherwise.
    pub timeout: Duration,
    /// When it was first made. The times that it writes come from here, so making it again gives the same writes.
    pub(super) made_at: Timestamp,
    /// The objects as they are now, for all that the plan deletes or overwrites.
    pub(super) backup: Arc<Vec<Value>>,
    /// The UIDs of the HelmReleases it is about.
    pub(super) helm_releases: Vec<String>,
    pub(super) preparation: Preparation,
    /// How many of the first steps are the preparation.
    pub(super) preparing_steps: usize,
    pub(super) invariants: Vec<Invariant>,
    /// The UIDs of the objects that it detaches from their owners.
    pub(super) detached: BTreeSet<String>,
    pub(super) footprint: Footprint,
    /// The newest record of each release it is about.
    pub(super) newest: Vec<RecordMeta>,
    /// Where each of them keeps its objects.
    pub(super) stored: Vec<Placement>,
    /// The run that wrote the newest record, if hrtop did.
    pub(super) newest_run: Option<String>,
    /// An earlier run of ours stopped halfway through this, so the hooks that it left are ours to replace.
    pub(super) is_second_try: bool,
    /// The secrets of everything that was read to make it.
    pub(super) secrets: Secrets,
    /// What the cluster was asked, which the recheck is likely to ask again.
    pub(super) questions: Arc<[Question]>,
}

/// The parts of a plan that can quote the cluster.
pub struct PlanTexts<'a> {
    pub title: &'a mut String,
    pub steps: &'a mut Vec<Step>,
    pub warnings: &'a mut Vec<Sentence>,
    pub outlook: &'a mut Vec<Sentence>,
    pub blind_spots: &'a mut Vec<BlindSpot>,
    pub diff: &'a mut Option<Diff>,
}

impl Step {
    /// For masking, which cannot see the private fields. Nothing shows the operation, and the executor needs it.
    pub fn text_mut(&mut self) -> &mut Sentence {
        let Self { detail, verb: _, object: _, namespace: _, status: _, effect: _, only_relabels: _, op: _, digest: _ } =
            self;
        detail
    }
}

impl Plan {
    /// For masking, which cannot see the private fields. Nothing shows the request or the previews' inputs either.
    pub fn texts_mut(&mut self) -> PlanTexts<'_> {
        let Self {
            title,
            steps,
            warnings,
            outlook,
            blind_spots,
            diff,
            request: _,
            name_to_type: _,
            previews: _,
            releases: _,
            timeout: _,
            made_at: _,
            backup: _,
            helm_releases: _,
            preparation: _,
            preparing_steps: _,
            invariants: _,
            detached: _,
            footprint: _,
            newest: _,
            stored: _,
            newest_run: _,
            is_second_try: _,
            secrets: _,
            questions: _,
        } = self;
        PlanTexts { title, steps, warnings, outlook, blind_spots, diff }
    }

    pub(super) fn new(request: Request, made_at: Timestamp) -> Self {
        Self {
            request,
            title: String::new(),
            steps: Vec::new(),
            warnings: Vec::new(),
            blind_spots: Vec::new(),
            name_to_type: None,
            diff: None,
            outlook: Vec::new(),
            previews: Vec::new(),
            releases: Vec::new(),
            backup: Arc::default(),
            timeout: DEFAULT_TIMEOUT,
            made_at,
            helm_releases: Vec::new(),
            preparation: Preparation::None,
            preparing_steps: 0,
            invariants: Vec::new(),
            detached: BTreeSet::new(),
            footprint: Footprint::default(),
            newest: Vec::new(),
            stored: Vec::new(),
            newest_run: None,
            is_second_try: false,
            secrets: Secrets::default(),
            questions: Arc::default(),
        }
    }

    pub(super) fn step(&mut self, verb: Verb, address: &Address, detail: impl Into<Sentence>, op: Op) {
        // A record's name holds its number, which a running controller may still move on.
        let place = if matches!(verb, Verb::Record | Verb::Wait) {
            Value::Null
        } else {
            json!([address.namespace, address.to_string()])
        };
        // A hold notes the commit that is applied now, and a busy repository moves that on while the plan is open.
        // A request's token depends on the requests that have been made.
        let change = match &op {
            Op::Patch(patch) if matches!(verb, Verb::Hold | Verb::Reconcile) => Digest::of(&json!(patch.uid)),
            _ => op.digest(),
        };
        self.steps.push(Step {
            only_relabels: false,
            verb,
            object: address.to_string(),
            namespace: address.namespace.clone(),
            detail: detail.into(),
            status: StepStatus::Planned,
            effect: verb.effect(),
            digest: change.and(&json!([verb, place])),
            op: Arc::new(op),
        });
    }

    /// Makes the last step's confirmation depend on data that it does not write itself.
    pub(super) fn last_step_depends_on(&mut self, data: &Value) {
        if let Some(step) = self.steps.last_mut() {
            step.digest = step.digest.and(data);
        }
    }

    /// Adds the step that takes an object from `live` to `result`, and backs up what it replaces.
    pub(super) fn apply_step(&mut self, mut apply: Apply, live: Option<Value>, result: &Value) {
        let address = apply.address.clone();
        let Some(live) = live else {
            self.step(Verb::Create, &address, "", Op::Apply(Box::new(apply)));
            return;
        };
        apply.note_result(&live, result);
        if apply.is_unchanged() {
            self.step(Verb::Unchanged, &address, "already matches", Op::Apply(Box::new(apply)));
            return;
        }
        let restarts_pods = workload::restarts_pods(&live, result);
        let lead = if restarts_pods { "restarts pods; " } else { "" };
        let detail = Sentence::from(lead).and(changed_fields(&live, result));
        self.step(Verb::Update, &address, detail, Op::Apply(Box::new(apply)));
        if let Some(step) = self.steps.last_mut() {
            if restarts_pods {
                step.effect = Some(StepEffect::RestartsPods);
            } else {
                step.only_relabels = only_relabels(&live, result);
            }
        }
        self.back_up(live);
    }

    /// Makes the steps so far the preparation, if there are any and the plan has no earlier one.
    pub(super) fn end_preparation(&mut self, preparation: Preparation) {
        if !self.steps.is_empty() && self.preparation == Preparation::None {
            self.preparation = preparation;
            self.preparing_steps = self.steps.len();
        }
    }

    pub(super) fn preview(&mut self, id: ReleaseId, what_if: WhatIf) {
        if self.previews.iter().all(|(known, _)| *known != id) {
            self.previews.push((id, what_if));
        }
    }

    /// Puts a warning ahead of the others.
    pub(super) fn warn_first(&mut self, warning: impl Into<Sentence>) {
        self.warnings.insert(0, warning.into());
    }

    pub(super) fn warn(&mut self, warning: impl Into<Sentence>) {
        let warning = warning.into();
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    pub(super) fn note_blind_spot(&mut self, spot: BlindSpot) {
        if !self.blind_spots.contains(&spot) {
            self.blind_spots.push(spot);
        }
    }

    /// Whether a read has shown something. One that failed shows nothing, and becomes a blind spot of the plan.
    pub(super) fn is_shown(&mut self, evidence: Result<bool, BlindSpot>) -> bool {
        evidence.map_err(|spot| self.note_blind_spot(spot)) == Ok(true)
    }

    /// The time to write into a note on an object, in whole seconds like the times of Kubernetes.
    pub(super) fn noted_time(&self) -> Option<Timestamp> {
        Timestamp::from_second(self.made_at.as_second()).ok()
    }

    pub(super) fn back_up(&mut self, object: Value) {
        if self.backup.iter().all(|saved| saved.uid() != object.uid()) {
            Arc::make_mut(&mut self.backup).push(object);
        }
    }

    pub(super) fn concerns(&mut self, hr: &HelmRelease) {
        self.helm_releases.push(hr.uid.clone());
        self.releases.push(hr.key.to_string());
    }

    /// Takes the footprint that the recheck compares.
    pub(super) fn finished(mut self) -> Self {
        let (preparing, rest) = self.steps.split_at(self.preparing_steps);
        let is_bookkeeping = |step: &Step| step.verb == Verb::Record && !matches!(*step.op, Op::OpenRecord(_));
        self.footprint = Footprint {
            helm_releases: self.helm_releases.clone(),
            preparation: self.preparation,
            preparing_steps: preparing.iter().map(|step| step.digest).collect(),
            effects: rest.iter().filter(|step| !is_bookkeeping(step)).map(|step| step.digest).collect(),
            warnings: self.warnings.iter().map(|warning| Digest::of(&warning.spelled().into())).collect(),
            records: self.newest.iter().map(|record| (record.uid.clone(), record.status)).collect(),
            has_rival: self.newest_run.is_some() && !self.is_second_try,
        };
        self
    }

    /// Whether its first steps may bring a commit that it has not seen.
    pub fn may_fetch_commit(&self) -> bool {
        let mut preparing = self.steps.iter().take(self.preparing_steps);
        self.preparation.waits_for_git() && preparing.any(|step| matches!(*step.op, Op::Wait(Wait::Answer(_))))
    }

    pub fn makes_backup(&self) -> bool {
        !self.backup.is_empty()
    }

    /// Whether it has nothing to do.
    pub fn is_empty(&self) -> bool {
        self.steps.iter().all(|step| matches!(*step.op, Op::Nothing))
    }
}

fn only_relabels(live: &Value, result: &Value) -> bool {
    let found = changes(&content(live), &content(result));
    !found.is_empty() && found.iter().all(|change| change.is_version_label())
}

fn changed_fields(live: &Value, result: &Value) -> Sentence {
    let mut found = changes(&content(live), &content(result));
    if found.is_empty() {
        return "a list changes its order".into();
    }
    found.retain(|change| !change.is_version_label());
    if found.is_empty() {
        return "chart version labels".into();
    }
    // An image comes first, and metadata last.
    found.sort_by_key(|change| (change.path.keys().any(|key| key == "metadata"), change.path.last_key() != "image"));
    Sentence::of_changes(&found, 2, Wording::LastSteps(1))
}
