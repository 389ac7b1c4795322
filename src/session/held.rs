//! For a release that is suspended or has a hold, finds out whether Git has what it runs.

use super::examine::Examiner;
use crate::flux::HelmRelease;
use crate::render::{GitQuestion, Readers};

impl Examiner<'_> {
    pub async fn compare_with_git(&mut self, hr: &HelmRelease) {
        // For a plain suspend, the values that have been compared already say what a resume would change.
        let is_rolled_back = hr.is_suspended() && self.facts().manual_rollback().is_some();
        let is_held = is_rolled_back || hr.notes.git_hold.is_some() || hr.notes.held_commit.is_some();
        let Some(newest) = self.newest().filter(|_| is_held) else { return };
        let Some(running) = self.body(&newest.meta).await else { return };
        let undone = self.reader.last_attempt_before(self.release, &newest).await;
        let applier = self.store.kustomization_of(hr);
        let question = GitQuestion {
            hr,
            applier,
            source: applier.and_then(|applier| self.store.source(applier.source.as_ref()?)),
            chart_source: self.store.chart_source(hr),
            inline_values_win: self.store.inline_values_win(),
            running: &running,
            undone: undone.as_deref(),
        };
        let git = question.ask(Readers { release: self.reader, renderer: &self.cluster.renderer }).await;
        self.result.seen.git = Some(git);
    }
}
