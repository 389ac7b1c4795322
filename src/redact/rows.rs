//! Hides the secrets in a release's row, and withholds the messages whose secrets are not known yet.

use super::mask::Mask;
use super::redactor::Redact;
use crate::diagnose::{Finding, StageState};
use crate::diff::Sentence;
use crate::flux::Condition;
use crate::session::{Row, Secrecy};
use crate::workspace::ClusterStatus;

const WITHHELD: &str = "reading its values, to know what to hide…";

impl Redact for Condition {
    fn hide(&mut self, mask: &Mask) {
        self.message.hide(mask);
    }
}

impl Redact for Finding {
    fn hide(&mut self, mask: &Mask) {
        self.summary.hide(mask);
        self.evidence.hide(mask);
        self.fix.hide(mask);
        if let Some(root) = &mut self.root {
            root.label.hide(mask);
        }
    }
}

impl Redact for Row {
    fn hide(&mut self, mask: &Mask) {
        self.why.hide(mask);
        self.findings.hide(mask);
        self.conditions.hide(mask);
        self.blind_spots.hide(mask);
        self.health.images.hide(mask);
        for step in self.trace.iter_mut().filter(|step| !step.detail.is_empty()) {
            step.detail.hide(mask);
        }
        match self.secrecy {
            Secrecy::Known => {}
            Secrecy::Pending => rewrite_messages(self, |_| WITHHELD.into()),
            Secrecy::Incomplete => rewrite_messages(self, |message| mask.without_quotations(message)),
        }
    }
}

/// Goes through every text of a row that can quote one of the controller's errors.
fn rewrite_messages(row: &mut Row, rewrite: impl Fn(&str) -> String) {
    row.why = rewrite(&row.why).into();
    for finding in &mut row.findings {
        finding.summary = rewrite(&finding.summary).into();
        finding.evidence = finding.evidence.iter().map(|fact| Sentence::from(rewrite(fact))).collect();
        finding.evidence.dedup();
    }
    for step in row.trace.iter_mut().filter(|step| step.state == StageState::Stopped) {
        step.detail = rewrite(&step.detail);
    }
    for condition in &mut row.conditions {
        condition.message = rewrite(&condition.message);
    }
}

impl Redact for ClusterStatus {
    fn hide(&mut self, mask: &Mask) {
        self.failure.hide(mask);
        self.blind_spots.hide(mask);
        if let Some(lost) = &mut self.stale {
            lost.error.hide(mask);
        }
    }
}
