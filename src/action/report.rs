//! How far a plan has been carried out.

use std::ops::Deref;
use std::path::PathBuf;

use serde::Serialize;

use super::plan::{Plan, ReleasePlan, Step};
use crate::cluster::BlindSpot;
use crate::diff::Sentence;

#[derive(Clone)]
pub struct Report {
    /// As it was confirmed.
    pub plan: Plan,
    /// Those that have run, and then those that the latest recheck has left to do.
    pub steps: Vec<StepReport>,
    /// Those of the run itself.
    pub warnings: Vec<Sentence>,
    /// Those of the latest recheck.
    pub blind_spots: Vec<BlindSpot>,
    pub backup: Option<PathBuf>,
    pub error: Option<String>,
    /// The cluster moved, and this is what the request would do now. It needs confirming again.
    pub replanned: Option<Box<Plan>>,
    /// Only this run's own preparation moved it, so whoever confirmed in advance need not be asked again.
    pub is_only_settled: bool,
}

#[derive(Clone, Serialize)]
pub struct StepReport {
    /// Its detail says what it is waiting for or what came of it, where there is more to say than the plan did.
    #[serde(flatten)]
    pub step: Step,
    pub status: StepStatus,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
pub enum StepStatus {
    Planned,
    Running,
    Done,
    Failed,
    NotDone,
}

impl Report {
    /// The report of a plan of which nothing has been done yet.
    pub fn of(plan: &Plan) -> Self {
        Self {
            plan: plan.clone(),
            steps: StepReport::all_of(plan),
            warnings: Vec::new(),
            blind_spots: plan.blind_spots.clone(),
            backup: None,
            error: None,
            replanned: None,
            is_only_settled: false,
        }
    }
}

/// How far one release has got, in a plan whose releases succeed or fail one by one.
#[derive(Serialize)]
pub struct ReleaseOutcome<'a> {
    pub name: &'a str,
    pub detail: &'a str,
    pub status: StepStatus,
}

impl<'a> ReleaseOutcome<'a> {
    /// There are none for any other plan.
    pub fn all_of(plan: &'a Plan, steps: &[StepReport]) -> Vec<Self> {
        use StepStatus::{Done, Failed, NotDone, Planned, Running};
        let outcome = |part: &'a ReleasePlan| {
            let has =
                |status| steps.iter().any(|step| step.release.as_ref() == Some(&part.name) && step.status == status);
            let status = [Failed, Running, NotDone, Planned].into_iter().find(|status| has(*status)).unwrap_or(Done);
            Self { name: &part.name, detail: &part.outline, status: if part.is_refused { NotDone } else { status } }
        };
        let is_by_release = plan.steps.iter().any(|step| step.release.is_some());
        plan.parts.iter().filter(|_| is_by_release).map(outcome).collect()
    }
}

impl StepReport {
    pub fn all_of(plan: &Plan) -> Vec<Self> {
        plan.steps.iter().map(|step| Self { step: step.clone(), status: StepStatus::Planned }).collect()
    }
}

impl Deref for StepReport {
    type Target = Step;

    fn deref(&self) -> &Step {
        &self.step
    }
}
