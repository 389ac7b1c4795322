//! Hides the secrets in a release's row, and withholds the messages whose secrets are not known yet.

use super::mask::Mask;
use super::redactor::Redact;
use crate::cluster::Lost;
use crate::diagnose::{Finding, Root, StageState, TraceStep};
use crate::flux::Condition;
use crate::session::{Row, RowHealth, Secrecy};
use crate::workspace::ClusterStatus;

const WITHHELD: &str = "reading its values, to know what to hide…";

impl Redact for Condition {
    fn hide(&mut self, mask: &Mask) {
        let Self { message, kind: _, status: _, reason: _, since: _ } = self;
        message.hide(mask);
    }
}

impl Redact for Finding {
    fn hide(&mut self, mask: &Mask) {
        let Self {
            summary,
            evidence,
            fix,
            root,
            code: _,
            cause: _,
            severity: _,
            is_proved: _,
            is_accepted: _,
            remedy: _,
        } = self;
        summary.hide(mask);
        evidence.hide(mask);
        fix.hide(mask);
        root.hide(mask);
    }
}

impl Redact for Row {
    fn hide(&mut self, mask: &Mask) {
        let Self {
            why,
            findings,
            conditions,
            blind_spots,
            health,
            trace,
            secrecy,
            id: _,
            version: _,
            depth: _,
            state: _,
            revision: _,
            status: _,
            chart: _,
            updated: _,
            target_namespace: _,
            deploy_times: _,
            failure: _,
            pods: _,
            internals: _,
        } = self;
        why.hide(mask);
        findings.hide(mask);
        conditions.hide(mask);
        blind_spots.hide(mask);
        health.hide(mask);
        trace.hide(mask);
        if *secrecy == Secrecy::Pending {
            withhold_messages(self);
        }
    }
}

/// Goes through every text of a row that can quote one of the controller's errors.
fn withhold_messages(row: &mut Row) {
    row.why = WITHHELD.into();
    for finding in &mut row.findings {
        finding.summary = WITHHELD.into();
        finding.evidence.fill(WITHHELD.into());
        finding.evidence.dedup();
    }
    for step in row.trace.iter_mut().filter(|step| step.state == StageState::Stopped) {
        step.detail = WITHHELD.into();
    }
    for condition in &mut row.conditions {
        condition.message = WITHHELD.into();
    }
}

impl Redact for ClusterStatus {
    fn hide(&mut self, mask: &Mask) {
        let Self {
            failure,
            stale,
            blind_spots,
            id: _,
            has_flux: _,
            is_readonly: _,
            is_logging_in: _,
            is_loaded: _,
            narrowed: _,
        } = self;
        failure.hide(mask);
        stale.hide(mask);
        blind_spots.hide(mask);
    }
}

impl Redact for Root {
    fn hide(&mut self, mask: &Mask) {
        let Self { label, release: _ } = self;
        label.hide(mask);
    }
}

impl Redact for TraceStep {
    fn hide(&mut self, mask: &Mask) {
        let Self { detail, stage: _, name: _, state: _, revision: _ } = self;
        detail.hide(mask);
    }
}

impl Redact for RowHealth {
    fn hide(&mut self, mask: &Mask) {
        let Self { images, serving: _, unknown_because: _, ready: _, wanted: _ } = self;
        images.hide(mask);
    }
}

impl Redact for Lost {
    fn hide(&mut self, mask: &Mask) {
        let Self { error, since: _ } = self;
        error.hide(mask);
    }
}
