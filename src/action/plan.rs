//! A plan: the one value that the dialog, `--dry-run` and the executor share.

use std::fmt;
use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;

use super::Request;
use super::op::Op;
use crate::cluster::{Address, BlindSpot};
use crate::diff::Diff;
use crate::flux::HelmRelease;
use crate::helm::RecordMeta;
use crate::mask::{Mask, Rules};
use crate::text::one_line;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verb {
    Suspend,
    Resume,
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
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
    pub detail: String,
    pub status: Status,
    #[serde(skip)]
    pub(super) op: Arc<Op>,
}

#[derive(Clone)]
pub struct Plan {
    pub request: Request,
    pub title: String,
    pub steps: Vec<Step>,
    pub warnings: Vec<String>,
    pub blind_spots: Vec<BlindSpot>,
    /// What the user has to type to confirm, for a plan that destroys.
    pub name_to_type: Option<String>,
    pub diff: Option<Arc<Diff>>,
    /// Each as `namespace/name`.
    pub releases: Vec<String>,
    /// The objects as they are now, for all that the plan deletes or overwrites.
    pub(super) backup: Arc<Vec<Value>>,
    /// The UIDs of the HelmReleases it is about.
    pub(super) owners: Vec<String>,
    /// The newest record of each release it is about.
    pub(super) newest: Vec<RecordMeta>,
    /// The run that wrote the newest record, if hrtop did.
    pub(super) newest_run: Option<String>,
    /// An earlier run of ours stopped halfway through this, so the hooks that it left are ours to replace.
    pub(super) is_second_try: bool,
    pub(super) mask: Mask,
}

impl Plan {
    pub(super) fn new(request: Request, rules: &Arc<Rules>) -> Self {
        Self {
            request,
            title: String::new(),
            steps: Vec::new(),
            warnings: Vec::new(),
            blind_spots: Vec::new(),
            name_to_type: None,
            diff: None,
            releases: Vec::new(),
            backup: Arc::default(),
            owners: Vec::new(),
            newest: Vec::new(),
            newest_run: None,
            is_second_try: false,
            mask: Mask::new(rules.clone()),
        }
    }

    pub(super) fn step(&mut self, verb: Verb, address: &Address, detail: impl Into<String>, op: Op) {
        let (object, namespace) = (address.to_string(), address.namespace.clone());
        self.steps.push(Step {
            verb,
            object,
            namespace,
            detail: detail.into(),
            status: Status::Planned,
            op: Arc::new(op),
        });
    }

    pub(super) fn warn(&mut self, warning: impl Into<String>) {
        let warning = warning.into();
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    /// A Secret that was edited by hand holds values that no record knows.
    pub(super) fn learn_live(&mut self, live: Option<&Value>, record: &crate::helm::Record) {
        if let Some(secret) = live.filter(|live| live.get("kind").is_some_and(|kind| kind == "Secret")) {
            self.mask.learn(secret);
            self.mask.exempt(record.public_names());
        }
    }

    pub(super) fn back_up(&mut self, object: Value) {
        Arc::make_mut(&mut self.backup).push(object);
    }

    pub(super) fn concerns(&mut self, hr: &HelmRelease) {
        self.owners.push(hr.uid.clone());
        self.releases.push(hr.key.to_string());
        self.mask.absorb(&hr.mask);
    }

    pub(super) fn masked(mut self) -> Self {
        let details = self.steps.iter_mut().map(|step| &mut step.detail);
        for text in details.chain(&mut self.warnings) {
            *text = one_line(&self.mask.text(text));
        }
        self
    }

    pub fn makes_backup(&self) -> bool {
        !self.backup.is_empty()
    }

    /// Whether it would write anything at all.
    pub fn is_empty(&self) -> bool {
        self.steps.iter().all(|step| matches!(*step.op, Op::Nothing))
    }

    /// Whether it first stops a controller that may still add revisions.
    pub(super) fn holds_first(&self) -> bool {
        self.steps.iter().any(|step| matches!(*step.op, Op::AwaitIdle { .. }))
    }

    /// Whether the two do the same to the same objects, leaving aside the hold and the numbering of revisions.
    pub(super) fn has_same_effect(&self, other: &Plan) -> bool {
        let effects = |plan: &Plan| {
            let is_hold = |step: &Step| {
                matches!(plan.request, Request::Rollback(_))
                    && (step.verb == Verb::Suspend || matches!(*step.op, Op::AwaitIdle { .. }))
            };
            let steps = plan.steps.iter().filter(|step| step.verb != Verb::Record && !is_hold(step));
            steps
                .map(|step| {
                    (
                        step.verb,
                        step.object.clone(),
                        step.namespace.clone(),
                        // A deletion's detail counts ready pods, which is mere status.
                        (step.verb != Verb::Delete).then(|| step.detail.clone()),
                        step.op.uid().to_owned(),
                    )
                })
                .collect::<Vec<_>>()
        };
        self.owners == other.owners && effects(self) == effects(other)
    }

    pub(super) fn has_same_records(&self, other: &Plan) -> bool {
        let state = |record: &RecordMeta| (record.uid.clone(), record.status);
        self.newest.iter().map(state).eq(other.newest.iter().map(state))
    }
}
