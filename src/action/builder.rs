//! A plan while an action adds to it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::apply::Apply;
use super::op::Op;
use super::placement::Placement;
use super::plan::{EarlierRun, Execution, Plan, ReleasePlan, Step, StepEffect, Verb};
use super::recheck::{Footprint, Preparation};
use super::request::Request;
use super::version::{Digest, content};
use super::warnings::{Warning, Warnings};
use crate::cluster::{Address, BlindSpot, Question};
use crate::diff::{Diff, Sentence, Wording, changes};
use crate::helm::{DEFAULT_TIMEOUT, StorageKey};
use crate::json::Json;
use crate::k8s::workload;
use crate::render::WhatIf;
use crate::secrets::Secrets;
use crate::store::ReleaseId;

/// Its fields become those of the `Plan` and of its `Execution`.
pub struct PlanBuilder {
    pub request: Request,
    pub title: String,
    pub parts: Vec<ReleasePlan>,
    pub steps: Vec<Step>,
    warnings: Warnings,
    notes: Warnings,
    /// Like warnings that nobody sees: a later plan may lack one, but may have no other.
    premises: Vec<Digest>,
    blind_spots: Vec<BlindSpot>,
    pub name_to_type: Option<String>,
    pub diff: Option<Diff>,
    pub outlook: Vec<Sentence>,
    previews: Vec<(ReleaseId, WhatIf)>,
    pub timeout: Duration,
    pub made_at: Timestamp,
    backup: Vec<Value>,
    pub detached: BTreeSet<String>,
    pub preparation: Preparation,
    /// How many of the first steps are the preparation.
    preparing_steps: usize,
    /// Where each release that it is about keeps its objects.
    pub placements: Vec<Placement>,
}

impl PlanBuilder {
    pub fn new(request: Request, made_at: Timestamp) -> Self {
        Self {
            request,
            title: String::new(),
            parts: Vec::new(),
            steps: Vec::new(),
            warnings: Warnings::default(),
            notes: Warnings::default(),
            premises: Vec::new(),
            blind_spots: Vec::new(),
            name_to_type: None,
            diff: None,
            outlook: Vec::new(),
            previews: Vec::new(),
            timeout: DEFAULT_TIMEOUT,
            made_at,
            backup: Vec::new(),
            detached: BTreeSet::new(),
            preparation: Preparation::None,
            preparing_steps: 0,
            placements: Vec::new(),
        }
    }

    /// The part for the release of this name. The first call makes the plan one about that release.
    pub fn part(&mut self, release: &impl ToString) -> &mut ReleasePlan {
        let name = release.to_string();
        let Some(index) = self.parts.iter().position(|part| part.name == name) else {
            return self.parts.push_mut(ReleasePlan { name, ..ReleasePlan::default() });
        };
        let part = self.parts.remove(index);
        self.parts.insert_mut(index, part)
    }

    pub fn is_about(&self, helm_release_uid: &str) -> bool {
        self.parts.iter().flat_map(|part| &part.helm_releases).any(|uid| uid == helm_release_uid)
    }

    /// Whether an earlier run of ours stopped halfway through this release.
    pub fn is_second_try(&self, key: &StorageKey) -> bool {
        let mut own = self.parts.iter().filter(|part| part.newest.as_ref().is_some_and(|newest| newest.key == *key));
        own.any(|part| part.earlier_run == Some(EarlierRun::Interrupted))
    }

    pub fn is_empty(&self) -> bool {
        self.steps.iter().all(Step::does_nothing)
    }

    pub fn step(&mut self, verb: Verb, address: &Address, detail: impl Into<Sentence>, op: Op) {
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
            is_harmless: false,
            release: None,
            verb,
            object: address.to_string(),
            namespace: address.namespace.clone(),
            detail: detail.into(),
            effect: verb.effect(),
            digest: change.and(&json!([verb, place])),
            op: Arc::new(op),
        });
    }

    /// The last step changes nothing that runs, so it needs no second confirmation while the premise holds.
    pub fn last_step_is_harmless(&mut self, premise: Option<&Value>) {
        self.steps.last_mut().into_iter().for_each(|step| step.is_harmless = true);
        self.premises.extend(premise.map(Digest::of));
    }

    /// Makes the last step's confirmation depend on data that it does not write itself.
    pub fn last_step_depends_on(&mut self, data: &Value) {
        if let Some(step) = self.steps.last_mut() {
            step.digest = step.digest.and(data);
        }
    }

    /// Adds the step that takes an object from `live` to `result`, and backs up what it replaces.
    pub fn apply_step(&mut self, mut apply: Apply, live: Option<Value>, result: &Value) {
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
    pub fn end_preparation(&mut self, preparation: Preparation) {
        if !self.steps.is_empty() && self.preparation == Preparation::None {
            self.preparation = preparation;
            self.preparing_steps = self.steps.len();
        }
    }

    pub fn preview(&mut self, id: ReleaseId, what_if: WhatIf) {
        if self.previews.iter().all(|(known, _)| *known != id) {
            self.previews.push((id, what_if));
        }
    }

    /// Puts a warning ahead of the others.
    pub fn warn_first(&mut self, warning: impl Into<Warning>) {
        self.warnings.push_first(warning.into());
    }

    pub fn warn(&mut self, warning: impl Into<Warning>) {
        self.warnings.push(warning.into());
    }

    /// Adds something that is worth knowing and is no risk. It is no part of what is confirmed.
    pub fn note(&mut self, note: impl Into<Warning>) {
        self.notes.push(note.into());
    }

    /// Adds the plan of one release. Its preparation joins those of the others, and the rest comes last.
    pub fn append(&mut self, release: &str, own: Self) {
        let Self {
            parts,
            mut steps,
            warnings,
            premises,
            notes,
            blind_spots,
            name_to_type,
            diff,
            outlook,
            previews,
            timeout,
            backup,
            detached,
            preparation,
            preparing_steps,
            placements,
            request: _,
            title: _,
            made_at: _,
        } = own;
        steps.iter_mut().for_each(|step| step.release = Some(release.into()));
        let rest = steps.split_off(preparing_steps);
        let others = self.steps.split_off(self.preparing_steps);
        self.steps.extend(steps);
        // Every release is stopped before the first is waited for, and a hold comes before its suspend.
        self.steps.sort_by_key(|step| (step.verb == Verb::Wait, step.verb != Verb::Hold));
        self.preparing_steps = self.steps.len();
        self.steps.extend(others.into_iter().chain(rest));
        if preparation != Preparation::None {
            self.preparation = preparation;
        }
        self.timeout = if self.parts.is_empty() { timeout } else { timeout.max(self.timeout) };
        self.parts.extend(parts);
        self.warnings.append_of(release, warnings);
        self.notes.append_of(release, notes);
        self.premises.extend(premises);
        self.name_to_type = self.name_to_type.take().or(name_to_type);
        self.outlook.extend(outlook);
        self.previews.extend(previews);
        self.detached.extend(detached);
        self.placements.extend(placements);
        blind_spots.into_iter().for_each(|spot| self.note_blind_spot(spot));
        backup.into_iter().for_each(|object| self.back_up(object));
        if let Some(diff) = diff {
            self.diff.get_or_insert_default().sections.extend(diff.sections);
        }
    }

    pub fn note_blind_spot(&mut self, spot: BlindSpot) {
        if !self.blind_spots.contains(&spot) {
            self.blind_spots.push(spot);
        }
    }

    /// Whether a read has shown something. One that failed shows nothing, and becomes a blind spot of the plan.
    pub fn is_shown(&mut self, evidence: Result<bool, BlindSpot>) -> bool {
        evidence.map_err(|spot| self.note_blind_spot(spot)) == Ok(true)
    }

    /// The time to write into a note on an object, in whole seconds like the times of Kubernetes.
    pub fn noted_time(&self) -> Option<Timestamp> {
        Timestamp::from_second(self.made_at.as_second()).ok()
    }

    pub fn back_up(&mut self, object: Value) {
        if self.backup.iter().all(|saved| saved.uid() != object.uid()) {
            self.backup.push(object);
        }
    }

    pub fn finish(self, secrets: Secrets, questions: Vec<Question>) -> Plan {
        let footprint = self.footprint();
        let Self { timeout, made_at, backup, detached, .. } = self;
        let execution = Arc::new(Execution { timeout, made_at, backup, detached, footprint, secrets, questions });
        let (warnings, notes) = (self.warnings.merged(self.parts.len()), self.notes.merged(self.parts.len()));
        let Self { request, title, parts, steps, blind_spots, name_to_type, diff, outlook, previews, .. } = self;
        Plan {
            request,
            title,
            parts,
            steps,
            warnings,
            notes,
            blind_spots,
            name_to_type,
            diff,
            outlook,
            previews,
            execution,
        }
    }

    fn footprint(&self) -> Footprint {
        let (preparing, rest) = self.steps.split_at(self.preparing_steps);
        let is_bookkeeping = |step: &Step| step.verb == Verb::Record && !matches!(*step.op, Op::OpenRecord(_));
        let newest = self.parts.iter().flat_map(|part| &part.newest);
        let warnings = self.warnings.each().map(|warning| Digest::of(&warning.spelled().into()));
        Footprint {
            helm_releases: self.parts.iter().flat_map(|part| part.helm_releases.clone()).collect(),
            preparation: self.preparation,
            preparing_steps: preparing.iter().map(|step| step.digest).collect(),
            effects: rest
                .iter()
                .filter(|step| !is_bookkeeping(step) && !step.is_harmless)
                .map(|step| step.digest)
                .collect(),
            warnings: warnings.chain(self.premises.iter().copied()).collect(),
            records: newest.map(|record| (record.uid.clone(), record.status)).collect(),
            has_rival: self.parts.iter().any(|part| part.earlier_run == Some(EarlierRun::Other)),
        }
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
    found.sort_by_key(|change| (change.path.keys().any(|key| key == "metadata"), !change.is_image()));
    Sentence::of_changes(&found, 2, Wording::LastSteps(1))
}
