//! `hrtop fix`: from a finding to its request, and afterwards to whether the finding has cleared.

use std::time::Duration;

use anyhow::{Context as _, bail};

use super::args::Global;
use super::invocation::Invocation;
use super::output::{Spinner, say};
use crate::action::Request;
use crate::app::{ListFeed, ReleaseList};
use crate::config::Config;
use crate::diagnose::{Code, Finding, Remedy, Severity, Stage, State, checks};
use crate::query::{Naming, fix_request};
use crate::session::{Depth, Interest, Options, ReleaseRef, Row, Scope};
use crate::text::some_of;

/// A fix that needs no controller shows as soon as the watches have caught up.
const DIRECT_PATIENCE: Duration = Duration::from_secs(15);

/// The fix that one finding of one release offers.
pub struct ChosenFix {
    pub request: Request,
    release: ReleaseRef,
    finding: Finding,
}

impl ChosenFix {
    pub async fn find(call: &Invocation, name: &str, code: Code) -> anyhow::Result<Self> {
        let row = call.examine(name, Naming::Writing).await?;
        let Some(finding) = row.finding(code) else {
            let others = some_of(row.findings.iter().map(|finding| finding.code), 8);
            let others = if others.is_empty() { "none" } else { &others };
            bail!("{} has no {code} finding (it has {others})", row.id);
        };
        let request = fix_request(&row, finding);
        let request = request.with_context(|| format!("no fix for this is safe to automate. {}", finding.fix))?;
        Ok(Self { request, release: row.id.clone(), finding: finding.clone() })
    }

    /// Watches the release until there is something to say about the finding.
    pub async fn follow(&self, global: &Global, timeout: Duration) -> anyhow::Result<()> {
        let options = global.options(Scope::Everything, Depth::Nothing, Config::load(global.config.as_deref())?);
        let call = Invocation::with_options(global, Options { watches: true, ..options }).await?;
        call.clusters().look_at(Interest { focus: Some(self.release.clone()), ..Interest::default() });
        call.settle().await?;
        let spinner = Spinner::new("waiting for the finding to clear");
        // The demo's controllers answer at once.
        let patience = if self.needs_controller() && !global.demo { timeout } else { timeout.min(DIRECT_PATIENCE) };
        let verdict = tokio::time::timeout(patience, self.await_verdict(call.app.follow_list())).await;
        drop(spinner);
        let Ok(verdict) = verdict else {
            let row = call.row(&self.release)?;
            let summary = &row.finding(self.finding.code).unwrap_or(&self.finding).summary;
            bail!("the fix was applied, but the finding has not cleared: {summary}");
        };
        say(&verdict?);
        Ok(())
    }

    async fn await_verdict(&self, mut feed: ListFeed) -> anyhow::Result<String> {
        loop {
            feed.lists.changed().await?;
            let list = feed.lists.borrow_and_update().clone();
            if list.is_settled
                && let Some(verdict) = self.verdict(&list)
            {
                return Ok(verdict);
            }
        }
    }

    fn needs_controller(&self) -> bool {
        let Some(remedy) = &self.finding.remedy else { return false };
        match remedy {
            Remedy::Resume
            | Remedy::Reconcile
            | Remedy::ResetRetries
            | Remedy::ReconcileWithSource(_)
            | Remedy::ReconcileFromGit
            | Remedy::ResumeKustomization
            | Remedy::DeleteHook(_)
            | Remedy::Recreate(_)
            | Remedy::SwitchStrategy => true,
            // These clear once the pods that they bring back are ready.
            Remedy::RollBack(_) | Remedy::RestoreDrift | Remedy::DeletePod(_) => {
                self.finding.code.stage == Some(Stage::Workloads)
            }
            Remedy::Suspend
            | Remedy::Restart(_)
            | Remedy::RemoveValues(_)
            | Remedy::Unlock
            | Remedy::CleanUp { .. }
            | Remedy::DropRecord(_)
            | Remedy::DeleteStrays(_)
            | Remedy::MapRemovedApis => false,
        }
    }

    /// Whether the fix did what it was for, although a finding of the same code is left.
    fn has_taken_effect(&self, row: &Row, left: &Finding) -> bool {
        let Some(remedy) = &self.finding.remedy else { return false };
        match remedy {
            Remedy::Suspend => row.is_suspended(),
            Remedy::DropRecord(revision) => row.records().iter().all(|record| record.revision != *revision),
            Remedy::RestoreDrift => left.severity == Severity::Info || left.cause != self.finding.cause,
            Remedy::RemoveValues(paths) => !paths.iter().any(|path| row.has_stale_value(path)),
            // Those that the plan kept are still strays.
            Remedy::DeleteStrays(_) => left.remedy != self.finding.remedy,
            // Another pod may block the rollout next.
            Remedy::DeletePod(_) => {
                matches!(left.remedy, Some(Remedy::DeletePod(_))) && left.remedy != self.finding.remedy
            }
            // Without a controller, nothing runs the upgrade again.
            Remedy::DeleteHook(_) | Remedy::Recreate(_) | Remedy::SwitchStrategy => {
                !row.has_helm_release() || row.is_suspended()
            }
            Remedy::ReconcileFromGit
            | Remedy::ResumeKustomization
            | Remedy::MapRemovedApis
            | Remedy::Resume
            | Remedy::Reconcile
            | Remedy::ResetRetries
            | Remedy::ReconcileWithSource(_)
            | Remedy::RollBack(_)
            | Remedy::Restart(_)
            | Remedy::Unlock
            | Remedy::CleanUp { .. } => false,
        }
    }

    /// Returns `None` while waiting may still help.
    fn verdict(&self, list: &ReleaseList) -> Option<String> {
        let id = &self.release;
        let code = self.finding.code;
        let Some(row) = list.row(id) else { return Some(format!("The {code} finding has cleared: {id} is gone.")) };
        let Some(left) = row.finding(code) else { return Some(self.cleared(row)) };
        if self.has_taken_effect(row, left) {
            return Some(format!("The fix took effect. What remains of {code}: {}. {}", left.summary, left.fix));
        }
        let is_controller_down = row.finding(checks::controller_down::CODE).is_some_and(|finding| finding.is_proved);
        if is_controller_down && self.needs_controller() {
            return Some(format!(
                "The {code} finding cannot clear until a helm-controller is ready. The request will wait for one."
            ));
        }
        None
    }

    fn cleared(&self, row: &Row) -> String {
        let code = self.finding.code;
        if let Some(spot) = row.blind_spots.first() {
            return format!("The {code} finding no longer shows, but {} cannot be read.", spot.what);
        }
        if row.state == State::Ready {
            return format!("The {code} finding has cleared.");
        }
        let why = if row.why.is_empty() { String::new() } else { format!(": {}", row.why) };
        format!("The {code} finding has cleared. {} is now {}{why}", row.id, row.state)
    }
}
