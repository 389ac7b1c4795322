//! Hides the secrets in plans, in their reports and in the journal.

use super::mask::Mask;
use super::redactor::{Redact, Redacted, Redactor, redact};
use crate::action::{JournalEntry, Plan, Report, Step, StepReport};
use crate::secrets::Loaded;

redact!(
    Plan: hides [title, steps, warnings, notes, outlook, blind_spots, diff],
    keeps [request, parts, name_to_type, previews, execution]
);
redact!(StepReport: hides [step], keeps [status]);
redact!(Report: hides [plan, steps, warnings, blind_spots, error, replanned], keeps [backup, is_only_settled]);
redact!(
    JournalEntry: hides [title, error],
    keeps [version, run, time, phase, user, context, server, action, releases, records, backup]
);

impl Redact for Step {
    fn hide(&mut self, mask: &Mask) {
        self.text_mut().hide(mask);
    }
}

/// The report of a running action. Each step is masked as it moves on, so that the rest need not be masked again.
pub struct RedactedRun {
    report: Report,
    mask: Mask,
}

impl RedactedRun {
    pub fn new(redactor: &Redactor, report: Loaded<Report>) -> Self {
        let (mut report, secrets) = report.into_unredacted();
        let mask = redactor.mask(&secrets);
        report.hide(&mask);
        Self { report, mask }
    }

    pub fn update(&mut self, index: usize, step: &StepReport) -> Redacted<Report> {
        if let Some(shown) = self.report.steps.get_mut(index) {
            *shown = step.clone();
            shown.hide(&self.mask);
        }
        Redacted::vouch(self.report.clone())
    }
}
