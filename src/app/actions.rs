//! Plans and runs actions. Whatever a run says reaches the front end, the journal and the log redacted.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, timeout_at};

use super::handle::App;
use crate::action::{
    self, Cancel, JournalEntry, NeedsSwitch, Observer, Plan, Report, Request, Step, StepReport, Switch, each_of,
};
use crate::cluster::limits;
use crate::diff::{Change, Sentence, Wording};
use crate::query::{self, Effort, Preview, PreviewFailure, Weight};
use crate::redact::{Redacted, RedactedRun, Redactor};
use crate::render::WhatIf;
use crate::secrets::{Loaded, Secrets};
use crate::session::ClusterId;
use crate::store::ReleaseId;
use crate::workspace::Workspace;

/// A plan is worth having without its preview, and should not wait long for one.
const PATIENCE: Duration = Duration::from_secs(10);

/// Why a request has no plan.
pub struct PlanRefusal {
    pub message: Redacted<String>,
    /// The switch that lifts the refusal, after the message up to where it would name that switch.
    pub way_out: Option<(Redacted<String>, Switch)>,
}

impl App {
    /// An error is a refusal: nothing was written.
    pub async fn plan(&self, cluster: &ClusterId, request: &Request) -> Result<Redacted<Plan>, PlanRefusal> {
        let (redactor, workspace) = (self.hiding_redactor(), &self.workspace);
        let session =
            workspace.session(cluster).map_err(|error| PlanRefusal { message: self.error(&error), way_out: None })?;
        let (planned, secrets) = action::plan(&session.actions, request).await.into_unredacted();
        match planned {
            Ok(plan) => Ok(redactor.redact(with_previews(workspace, cluster, Loaded::new(plan, secrets)).await)),
            Err(error) => {
                let redact = |text: String| redactor.redact(Loaded::new(text, secrets.clone()));
                let message = redact(format!("{error:#}"));
                tracing::info!(action = request.name(), reason = message.as_str(), "plan refused");
                let way_out = error.downcast_ref().map(|NeedsSwitch { lead, switch }| (redact(lead.clone()), *switch));
                Err(PlanRefusal { message, way_out })
            }
        }
    }

    /// Carries out a confirmed plan. `progress` sees the report whenever one of its steps has moved on.
    pub async fn execute(
        &self,
        cluster: &ClusterId,
        confirmed: Redacted<Plan>,
        timeout: Option<Duration>,
        cancel: Cancel,
        progress: impl Fn(Redacted<Report>) + Sync,
    ) -> Redacted<Report> {
        let (redactor, workspace) = (self.hiding_redactor(), &self.workspace);
        let confirmed = confirmed.into_inner();
        let session = match workspace.session(cluster) {
            Ok(session) => session,
            Err(error) => {
                let report = Report { error: Some(format!("{error:#}")), ..Report::of(&confirmed) };
                return redactor.redact(Loaded::new(report, Secrets::default()));
            }
        };
        let observer = RedactingObserver { redactor: &redactor, running: Mutex::new(None), progress };
        let (mut report, mut secrets) =
            action::execute(&session.actions, confirmed, timeout, cancel, &observer).await.into_unredacted();
        if let Some(replanned) = report.replanned.take() {
            let replanned = with_previews(workspace, cluster, Loaded::new(*replanned, secrets.clone())).await;
            report.replanned = Some(Box::new(secrets.open(replanned)));
        }
        redactor.redact(Loaded::new(report, secrets))
    }
}

struct RedactingObserver<'a, F> {
    redactor: &'a Redactor,
    running: Mutex<Option<RedactedRun>>,
    progress: F,
}

impl<F: Fn(Redacted<Report>) + Sync> Observer for RedactingObserver<'_, F> {
    fn replanned(&self, report: Loaded<Report>) {
        *self.running.lock() = Some(RedactedRun::new(self.redactor, report));
    }

    fn step(&self, index: usize, step: &StepReport) {
        let Some(report) = self.running.lock().as_mut().map(|running| running.update(index, step)) else { return };
        if let Some(StepReport { step: Step { verb, namespace, object, detail, .. }, status }) = report.steps.get(index)
        {
            tracing::info!(%verb, namespace, object, %status, detail = &**detail, "step");
        }
        (self.progress)(report);
    }

    fn redact(&self, entry: Loaded<JournalEntry>) -> JournalEntry {
        self.redactor.redact(entry).into_inner()
    }
}

/// Adds what Flux would deploy after the plan, for each release that can be previewed in time.
async fn with_previews(workspace: &Workspace, cluster: &ClusterId, plan: Loaded<Plan>) -> Loaded<Plan> {
    let (mut plan, mut secrets) = plan.into_unredacted();
    let wanted = if plan.is_empty() { Vec::new() } else { plan.previews.clone() };
    let deadline = Instant::now() + PATIENCE;
    let preview = async |(id, what_if): &(ReleaseId, WhatIf)| {
        let id = cluster.release(id.clone());
        timeout_at(deadline, query::preview(workspace, &id, what_if, Effort::Thorough)).await.ok()?.ok()
    };
    let previews = limits::COMPARISONS.run(wanted.iter().map(preview)).await;
    // Each sentence with the releases that it holds for.
    let mut outlook: Vec<(Sentence, Vec<String>)> = Vec::new();
    for ((id, what_if), preview) in wanted.iter().zip(previews) {
        let Some(preview) = preview.map(|loaded| secrets.open(loaded)) else { continue };
        let is_only_release = wanted.len() == 1 && plan.releases() == [id.to_string()];

        let from_git = if what_if.from_git { changes_from_git(&preview) } else { None };
        for text in from_git.into_iter().chain(sentences(&preview)) {
            match outlook.iter_mut().find(|(said, _)| *said == text) {
                Some((_, names)) => names.push(id.to_string()),
                None => outlook.push((text, vec![id.to_string()])),
            }
        }
        if is_only_release && !matches!(preview.failure, Some(PreviewFailure::Unavailable(_))) {
            match &mut plan.diff {
                Some(diff) => diff.sections.extend(preview.diff.sections),
                None => plan.diff = Some(preview.diff),
            }
        }
    }
    let unless = if plan.may_fetch_commit() { "unless there is a newer commit, " } else { "" };
    for (text, names) in outlook {
        let is_only_release = wanted.len() == 1 && plan.releases() == names;
        let subject = if is_only_release {
            String::new()
        } else {
            format!("{}: ", each_of(&names, wanted.len().max(plan.parts.len())))
        };
        plan.outlook.push(Sentence::from(subject + unless).and(text));
    }
    Loaded::new(plan, secrets)
}

/// The plan's own steps know only the spec in the cluster, and the diff may be below the fold.
fn changes_from_git(preview: &Preview) -> Option<Sentence> {
    let mut changes: Vec<Change> = preview.diff.changes().map(|(_, change)| change.clone()).collect();
    changes.sort_by_key(|change| (change.is_side_effect(), !change.is_image()));
    if changes.is_empty() {
        return None;
    }
    Some(Sentence::from("Git changes ").and(Sentence::of_changes(&changes, 3, Wording::LastSteps(2))))
}

fn sentences(preview: &Preview) -> Vec<Sentence> {
    let failure = match &preview.failure {
        Some(PreviewFailure::Unavailable(_)) => return Vec::new(),
        failure => failure.as_ref().map(PreviewFailure::sentence),
    };
    let weighty = preview.consequences.iter().filter(|consequence| consequence.weight != Weight::Note);
    let gap = preview.gaps.first().map(|gap| format!("its preview is incomplete: {gap}"));
    failure
        .into_iter()
        .chain(weighty.map(|consequence| consequence.text.clone()))
        .chain(gap)
        .map(Sentence::from)
        .collect()
}
