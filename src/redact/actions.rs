//! Plans and runs actions for the front ends. Whatever a run says reaches them, the journal and the log redacted.

use std::time::Duration;

use parking_lot::Mutex;

use super::mask::Mask;
use super::previews::with_previews;
use super::redactor::{Redact, Redacted, Redactor};
use crate::action::{
    self, Cancel, Journal, JournalEntry, NeedsSwitch, Observer, Plan, PlanTexts, Report, Request, Step, Switch,
};
use crate::secrets::Loaded;
use crate::session::ClusterId;
use crate::workspace::Workspace;

/// Why a request has no plan.
pub struct PlanRefusal {
    pub message: Redacted<String>,
    /// The switch that lifts the refusal, after the message up to where it would name that switch.
    pub way_out: Option<(Redacted<String>, Switch)>,
}

impl Redact for Step {
    fn hide(&mut self, mask: &Mask) {
        self.text_mut().hide(mask);
    }
}

impl Redact for Plan {
    fn hide(&mut self, mask: &Mask) {
        let PlanTexts { title, steps, warnings, outlook, blind_spots, diff } = self.texts_mut();
        title.hide(mask);
        steps.hide(mask);
        warnings.hide(mask);
        outlook.hide(mask);
        blind_spots.hide(mask);
        diff.hide(mask);
    }
}

impl Redact for Report {
    fn hide(&mut self, mask: &Mask) {
        let Self { plan, error, replanned, backup: _, is_only_settled: _ } = self;
        plan.hide(mask);
        error.hide(mask);
        replanned.hide(mask);
    }
}

impl Redact for JournalEntry {
    fn hide(&mut self, mask: &Mask) {
        let Self {
            title,
            error,
            version: _,
            run: _,
            time: _,
            phase: _,
            user: _,
            context: _,
            server: _,
            action: _,
            releases: _,
            records: _,
            backup: _,
        } = self;
        title.hide(mask);
        error.hide(mask);
    }
}

impl Redactor {
    /// An error is a refusal: nothing was written.
    pub async fn plan(
        &self,
        workspace: &Workspace,
        cluster: &ClusterId,
        request: &Request,
    ) -> Result<Redacted<Plan>, PlanRefusal> {
        let session =
            workspace.session(cluster).map_err(|error| PlanRefusal { message: self.error(&error), way_out: None })?;
        let (planned, secrets) = action::plan(&session.actions, request).await.into_unredacted();
        match planned {
            Ok(plan) => Ok(self.redact(with_previews(workspace, cluster, Loaded::new(plan, secrets)).await)),
            Err(error) => {
                let redact = |text: String| self.redact(Loaded::new(text, secrets.clone()));
                let message = redact(format!("{error:#}"));
                tracing::info!(action = request.name(), reason = message.as_str(), "plan refused");
                let way_out = error.downcast_ref().map(|NeedsSwitch { lead, switch }| (redact(lead.clone()), *switch));
                Err(PlanRefusal { message, way_out })
            }
        }
    }

    /// Carries out a confirmed plan. `progress` sees the plan again whenever one of its steps has moved on.
    pub async fn execute(
        &self,
        workspace: &Workspace,
        cluster: &ClusterId,
        confirmed: Redacted<Plan>,
        timeout: Option<Duration>,
        cancel: Cancel,
        progress: impl Fn(Redacted<Plan>) + Sync,
    ) -> Redacted<Report> {
        let confirmed = confirmed.into_inner();
        let session = match workspace.session(cluster) {
            Ok(session) => session,
            Err(error) => {
                let error = Some(self.error(&error).into_inner());
                return Redacted::vouch(Report { error, ..Report::of(confirmed) });
            }
        };
        // The journal and the log never show secrets, whatever the screen does.
        let redactor = self.revealing(false);
        let relay =
            RedactingObserver { redactor, journal: session.actions.journal(), running: Mutex::new(None), progress };
        let (mut report, mut secrets) =
            action::execute(&session.actions, confirmed, timeout, cancel, &relay).await.into_unredacted();
        if let Some(replanned) = report.replanned.take() {
            let replanned = with_previews(workspace, cluster, Loaded::new(*replanned, secrets.clone())).await;
            report.replanned = Some(Box::new(secrets.open(replanned)));
        }
        self.redact(Loaded::new(report, secrets))
    }
}

struct RedactingObserver<F> {
    redactor: Redactor,
    journal: Journal,
    /// The redacted plan, and the mask for what its steps will say.
    running: Mutex<Option<(Plan, Mask)>>,
    progress: F,
}

impl<F: Fn(Redacted<Plan>) + Sync> Observer for RedactingObserver<F> {
    fn plan(&self, plan: Loaded<Plan>) {
        let (mut plan, secrets) = plan.into_unredacted();
        let mask = self.redactor.mask(&secrets);
        plan.hide(&mask);
        *self.running.lock() = Some((plan, mask));
    }

    fn step(&self, index: usize, step: &Step) {
        let mut running = self.running.lock();
        let Some((plan, mask)) = running.as_mut() else { return };
        let Some(shown) = plan.steps.get_mut(index) else { return };
        *shown = step.clone();
        shown.hide(mask);
        tracing::info!(
            verb = %shown.verb,
            namespace = shown.namespace,
            object = shown.object,
            status = ?shown.status,
            detail = &*shown.detail,
            "step"
        );
        (self.progress)(Redacted::vouch(plan.clone()));
    }

    fn write_journal(&self, entry: Loaded<JournalEntry>) -> std::io::Result<()> {
        let entry = self.redactor.redact(entry);
        tracing::info!(run = entry.run, title = entry.title, phase = ?entry.phase, error = entry.error, "action");
        self.journal.append_unredacted(&entry)
    }
}
