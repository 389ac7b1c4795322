//! `hrtop fix`: from a finding to its request, and afterwards to whether the finding has cleared.

use std::time::Duration;

use anyhow::{anyhow, bail};

use super::args::Global;
use super::connect::App;
use super::output::{Spinner, say};
use crate::action::Request;
use crate::diagnose::{Code, Finding, Remedy, Severity, State};
use crate::engine::{Depth, Interest, Naming, Purpose, Row, Snapshot, fix_request};
use crate::fleet::ReleaseId;
use crate::text::{some_of, visible};

/// A fix that needs no controller shows as soon as the watches have caught up.
const DIRECT_PATIENCE: Duration = Duration::from_secs(15);

pub struct Fix {
    pub request: Request,
    release: ReleaseId,
    finding: Finding,
}

impl Fix {
    pub async fn find(app: &App, name: &str, code: Code) -> anyhow::Result<Self> {
        let row = app.examine(name, Naming::Writing).await?;
        let Some(finding) = row.findings.iter().find(|finding| finding.code == code) else {
            let others = some_of(row.findings.iter().map(|finding| finding.code), 8);
            let others = if others.is_empty() { "none" } else { &others };
            bail!("{} has no {code} finding (it has {others})", row.release.id);
        };
        let request = fix_request(&row, finding)
            .ok_or_else(|| anyhow!("no fix for this is safe to automate. {}", finding.fix))?;
        Ok(Self { request, release: row.release.id.clone(), finding: finding.clone() })
    }

    /// Watches the release until there is something to say about the finding.
    pub async fn follow(&self, global: &Global, timeout: Duration) -> anyhow::Result<()> {
        // Each session of the demo starts from the same cluster.
        if global.demo {
            return Ok(());
        }
        let app = App::start(global, Purpose::Dashboard, Depth::Nothing).await?;
        app.session.look_at(Interest { focus: Some(self.release.clone()), ..Interest::default() });
        app.settled().await?;
        let mut snapshots = app.session.snapshots.clone();
        let mut verdict = None;
        let spinner = Spinner::new("waiting for the finding to clear");
        let decided = snapshots.wait_for(|snapshot| {
            verdict = self.verdict(snapshot).filter(|_| snapshot.is_settled);
            verdict.is_some()
        });
        let patience = if self.needs_controller() { timeout } else { timeout.min(DIRECT_PATIENCE) };
        drop(tokio::time::timeout(patience, decided).await);
        drop(spinner);
        let Some(verdict) = verdict else {
            let snapshot = app.session.snapshot();
            let summary = &self.remaining(&snapshot).unwrap_or(&self.finding).summary;
            bail!("the fix was applied, but the finding has not cleared: {summary}");
        };
        say(&visible(&verdict));
        Ok(())
    }

    fn needs_controller(&self) -> bool {
        matches!(
            self.finding.remedy,
            Some(Remedy::Resume | Remedy::Reconcile | Remedy::ResetRetries | Remedy::ReconcileWithSource(_))
        )
    }

    /// Whether the fix did what it was for, although a finding of the same code is left.
    fn has_taken_effect(&self, row: &Row, left: &Finding) -> bool {
        match &self.finding.remedy {
            Some(Remedy::Suspend) => row.release.hr.as_ref().is_some_and(|hr| hr.is_suspended()),
            Some(Remedy::DropRecord(revision)) => row.release.record(*revision).is_none(),
            Some(Remedy::RestoreDrift) => left.severity == Severity::Info || left.cause != self.finding.cause,
            Some(Remedy::RemoveValues(paths)) => row
                .release
                .hr
                .as_ref()
                .is_some_and(|hr| hr.applier.unowned.iter().all(|key| !paths.contains(&key.path))),
            Some(
                Remedy::Resume
                | Remedy::Reconcile
                | Remedy::ResetRetries
                | Remedy::ReconcileWithSource(_)
                | Remedy::RollBack(_)
                | Remedy::Restart(_)
                | Remedy::Unlock
                | Remedy::CleanUp { .. },
            )
            | None => false,
        }
    }

    fn remaining<'a>(&self, snapshot: &'a Snapshot) -> Option<&'a Finding> {
        snapshot.row(&self.release)?.findings.iter().find(|finding| finding.code == self.finding.code)
    }

    /// `None` while waiting may still help.
    fn verdict(&self, snapshot: &Snapshot) -> Option<String> {
        let (id, code) = (&self.release, self.finding.code);
        let Some(row) = snapshot.row(id) else { return Some(format!("The {code} finding has cleared: {id} is gone.")) };
        let why = if row.why.is_empty() { String::new() } else { format!(": {}", row.why) };
        let is_down = row.findings.iter().any(|finding| finding.code == Code::ControllerDown && finding.is_proved);
        Some(match (self.remaining(snapshot), row.seen.blind_spots.first()) {
            (None, Some(spot)) => format!("The {code} finding no longer shows, but {} cannot be read.", spot.what),
            (None, None) if row.state == State::Ready => format!("The {code} finding has cleared."),
            (None, None) => format!("The {code} finding has cleared. {id} is now {:?}{why}", row.state),
            (Some(left), _) if self.has_taken_effect(row, left) => {
                format!("The fix took effect. What remains of {code}: {}. {}", left.summary, left.fix)
            }
            (Some(_), _) if is_down && self.needs_controller() => {
                format!(
                    "The {code} finding cannot clear until a helm-controller is ready. The request will wait for one."
                )
            }
            (Some(_), _) => return None,
        })
    }
}
