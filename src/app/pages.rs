//! The data of each page: a query, and then its redaction.

use std::path::Path;
use std::time::Duration;

use futures::future::try_join_all;
use jiff::Timestamp;

use super::handle::App;
use super::incidents::ShownRow;
use super::list::ReleaseList;
use crate::action::{JournalEntry, Resume, Rollback};
use crate::diff::Diff;
use crate::flux::Commit;
use crate::k8s::ObjectId;
use crate::query::{
    self, Aspect, CheckoutPreview, CheckoutRequest, CheckoutSummary, Comparison, ContainerRun, Document, Effort,
    Episode, Events, GitComparison, HandOver, History, Log, LogFollower, LogSource, LoopReport, LoopWatcher, Naming,
    Overview, Part, Preview, ReleasePreview, TimelinePart, UncommittedChange,
};
use crate::redact::{Editing, Redacted};
use crate::render::WhatIf;
use crate::secrets::Loaded;
use crate::session::{ReleaseRef, Row, Selection};

type Page<T> = anyhow::Result<Redacted<T>>;

/// All that a timeline is made from.
#[derive(Default)]
pub struct TimelineData {
    pub parts: Vec<Redacted<TimelinePart>>,
    /// What this run has seen itself.
    pub remembered: Vec<Episode>,
    pub since: Timestamp,
}

/// What a checkout would change. Each release has been redacted with its own secrets.
pub struct ShownCheckout {
    pub summary: Redacted<CheckoutSummary>,
    /// The worst comes first.
    pub releases: Redacted<Vec<ReleasePreview>>,
}

/// All that the hand-over of a shift says.
pub struct ShiftReport {
    pub list: ReleaseList,
    /// The releases that it covers, worst first.
    pub rows: Vec<ShownRow>,
    pub timeline: TimelineData,
    pub uncommitted_changes: Vec<Redacted<UncommittedChange>>,
    pub window: Duration,
    pub now: Timestamp,
}

impl App {
    /// The releases must have been listed.
    pub async fn resolve(&self, selection: &Selection, name: &str, naming: Naming) -> anyhow::Result<ReleaseRef> {
        query::resolve(&self.workspace, selection, name, naming).await
    }

    pub fn row(&self, id: &ReleaseRef) -> Page<Row> {
        Ok(self.redactor.redact(query::row(&self.workspace, id)?))
    }

    pub async fn overview(&self, id: &ReleaseRef) -> Page<Overview> {
        Ok(self.redactor.redact(query::overview(&self.workspace, id).await?))
    }

    pub async fn history(&self, id: &ReleaseRef, depth: usize) -> Page<History> {
        Ok(self.redactor.redact(query::history(&self.workspace, id, depth).await?))
    }

    pub async fn events(&self, id: &ReleaseRef) -> Page<Events> {
        Ok(self.redactor.redact(query::events(&self.workspace, id).await?))
    }

    /// Without a source, it follows the one that is likeliest to explain a failure.
    pub async fn follow_log(
        &self,
        id: &ReleaseRef,
        source: Option<LogSource>,
        run: ContainerRun,
    ) -> anyhow::Result<LogFollower> {
        LogFollower::start(self.workspace.clone(), id.clone(), source, run).await
    }

    /// Waits until the log has grown or has ended, and returns all that is kept of it.
    pub async fn more_of_log(&self, follower: &mut LogFollower) -> Page<Log> {
        self.redact_large(follower.next().await?).await
    }

    pub async fn hand_over(&self, id: &ReleaseRef) -> Page<HandOver> {
        Ok(self.redactor.redact(query::hand_over(&self.workspace, id).await?))
    }

    pub async fn chart_defaults(&self, id: &ReleaseRef) -> Page<String> {
        Ok(self.redactor.redact(query::chart_defaults(&self.workspace, id).await?))
    }

    pub async fn document(&self, id: &ReleaseRef, part: Part, revision: Option<u32>) -> Page<Document> {
        self.redact_large(query::document(&self.workspace, id, part, revision).await?).await
    }

    pub async fn live_object(&self, id: &ReleaseRef, object: &ObjectId) -> Page<Document> {
        self.redact_large(query::live_object(&self.workspace, id, object).await?).await
    }

    pub async fn object_events(&self, id: &ReleaseRef, object: &ObjectId) -> Page<Events> {
        Ok(self.redactor.redact(query::object_events(&self.workspace, id, object).await?))
    }

    pub async fn preview(&self, id: &ReleaseRef, what_if: &WhatIf, effort: Effort) -> Page<Preview> {
        self.redact_large(query::preview(&self.workspace, id, what_if, effort).await?).await
    }

    pub async fn preview_of_new(&self, namespace: &str, name: &str, what_if: &WhatIf) -> Page<Preview> {
        self.redact_large(query::preview_of_new(&self.workspace, namespace, name, what_if).await?).await
    }

    /// `progress` gets a few words on how far it has come.
    pub async fn preview_checkout(
        &self,
        request: &CheckoutRequest,
        progress: &(dyn Fn(String) + Sync),
    ) -> anyhow::Result<ShownCheckout> {
        let CheckoutPreview { summary, releases } = query::preview_checkout(&self.workspace, request, progress).await?;
        let releases = try_join_all(releases.into_iter().map(|release| self.redact_large(release))).await?;
        Ok(ShownCheckout { summary: self.redact_large(summary).await?, releases: releases.into_iter().collect() })
    }

    /// Returns `None` if the file is no part of a checkout.
    pub async fn preview_in_checkout(
        &self,
        request: &CheckoutRequest,
        file: &Path,
        progress: &(dyn Fn(String) + Sync),
    ) -> anyhow::Result<Option<Redacted<Preview>>> {
        match query::preview_in_checkout(&self.workspace, request, file, progress).await? {
            Some(preview) => Ok(Some(self.redact_large(preview).await?)),
            None => Ok(None),
        }
    }

    /// `ignored` are paths to leave out, besides those in the settings.
    pub async fn compare(&self, comparison: &Comparison, ignored: &[String]) -> Page<Diff> {
        self.redact_large(query::compare(&self.workspace, comparison).await?.ignoring(ignored)).await
    }

    pub async fn compare_releases(&self, ids: [&ReleaseRef; 2], aspect: Aspect, ignored: &[String]) -> Page<Diff> {
        self.redact_large(query::compare_releases(&self.workspace, ids, aspect).await?.ignoring(ignored)).await
    }

    pub async fn compare_with_git(&self, id: &ReleaseRef, ignored: &[String]) -> Page<GitComparison> {
        let (comparison, secrets) = query::compare_with_git(&self.workspace, id).await.into_unredacted();
        match comparison {
            Ok(comparison) => Ok(self.redactor.redact(Loaded::new(comparison.ignoring(ignored), secrets))),
            Err(error) => Err(self.redactor.redact(Loaded::new(format!("{error:#}"), secrets)).into()),
        }
    }

    /// Adds the revisions that have arrived to those that the watcher has seen.
    pub async fn loop_report(&self, watcher: &LoopWatcher, id: &ReleaseRef) -> Page<LoopReport> {
        Ok(self.redactor.redact(watcher.update(&self.workspace, id).await?))
    }

    pub async fn start_editing(&self, id: &ReleaseRef) -> anyhow::Result<Editing> {
        Ok(self.redactor.start_editing(query::inline_values(&self.workspace, id).await?))
    }

    pub async fn journal(&self) -> Page<Vec<JournalEntry>> {
        Ok(self.hiding_redactor().redact(query::journal(&self.workspace).await?))
    }

    pub async fn timeline(&self, selection: &Selection, window: Duration) -> TimelineData {
        let since = self.workspace.now().checked_sub(window).unwrap_or(Timestamp::UNIX_EPOCH);
        // A command has followed no list, and sees only what is wrong now.
        if !self.workspace.options().watches {
            self.remember(&self.list());
        }
        let parts = query::timeline(&self.workspace, selection, since).await;
        let mut remembered = self.memory.lock().episodes(&self.workspace.ids(), since);
        remembered.retain(|Episode { release, .. }| {
            self.workspace
                .session(&release.cluster)
                .is_ok_and(|session| session.snapshot().has_in_selection(release, selection))
        });
        TimelineData {
            parts: parts.into_iter().map(|part| self.hiding_redactor().redact(part)).collect(),
            remembered,
            since,
        }
    }

    /// The releases in the selection must have been checked.
    pub async fn rollback_of_commit(&self, selection: &Selection, commit: &Commit) -> anyhow::Result<Rollback> {
        query::rollback_of_commit(&self.workspace, selection, commit).await
    }

    pub fn resume_of_commit(&self, selection: &Selection, commit: &Commit) -> anyhow::Result<Resume> {
        query::resume_of_commit(&self.workspace, selection, commit)
    }

    /// The releases in the selection must have been checked.
    pub async fn shift_report(
        &self,
        selection: &Selection,
        is_wanted: impl Fn(&ShownRow) -> bool,
        window: Duration,
    ) -> ShiftReport {
        let list = self.list();
        let rows: Vec<ShownRow> = list.selected(selection).filter(|row| is_wanted(row)).cloned().collect();
        let timeline = self.timeline(selection, window).await;
        let uncommitted_changes =
            query::uncommitted_changes(&self.workspace, rows.iter().map(|row| row.id.clone()).collect()).await;
        let uncommitted_changes =
            uncommitted_changes.into_iter().map(|uncommitted| self.redactor.redact(uncommitted)).collect();
        ShiftReport { list, rows, timeline, uncommitted_changes, window, now: self.workspace.now() }
    }
}
