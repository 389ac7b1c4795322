//! Loads what the screen wants, away from the drawing path: query, redact, lay out.

use std::sync::Arc;
use std::time::Duration;

use anyhow::anyhow;
use jiff::Timestamp;

use super::want::{ObjectPage, OriginalValues, Topic, View, Want};
use crate::action::Plan;
use crate::query::{self, Effort, History, LoopWatcher, Preview, ReleaseParts};
use crate::redact::{Edited, PlanRefusal, Redacted, Redactor};
use crate::render::WhatIf;
use crate::session::{ReleaseRef, Selection};
use crate::store::heavy;
use crate::text::{Line, Tone};
use crate::view::diff::DiffLayout;
use crate::view::{self, Filter, Page, Shift, Timeline};
use crate::workspace::Workspace;

/// Holding a key down passes over many releases, and none of those is worth a request.
const SETTLE: Duration = Duration::from_millis(70);
/// The editor renders the chart once no key has come for this long.
const PAUSE_IN_TYPING: Duration = Duration::from_millis(300);

/// A plan with its diff laid out, ready to be confirmed.
#[derive(Clone)]
pub struct Offer {
    pub plan: Redacted<Plan>,
    /// `None` if there are no differences.
    pub diff: Option<Arc<DiffLayout>>,
}

impl Offer {
    pub fn new(plan: Redacted<Plan>) -> Self {
        let diff = plan.part(|plan| plan.diff.clone()).transpose().filter(|diff| diff.has_differences());
        Self { plan, diff: diff.map(DiffLayout::new).map(Arc::new) }
    }
}

pub type LoadResult = Result<SlotContent, Redacted<String>>;

pub enum SlotContent {
    History(Redacted<History>),
    Page(Page),
    Diff(Arc<DiffLayout>),
    /// A diff under some lines that sum it up. `None` if there is nothing to compare.
    Explained(Page, Option<Arc<DiffLayout>>),
    Plan(Result<Box<Offer>, PlanRefusal>),
    InlineValues(OriginalValues, Redacted<String>),
    Edited(Edited, Arc<DiffLayout>),
}

pub struct Loader {
    pub workspace: Workspace,
    pub redactor: Redactor,
    loop_watcher: LoopWatcher,
}

impl Loader {
    pub fn new(workspace: Workspace) -> Self {
        let redactor = Redactor::new(workspace.options().config.secret_rules());
        Self { workspace, redactor, loop_watcher: LoopWatcher::default() }
    }

    pub async fn load(&self, want: &Want) -> LoadResult {
        let workspace = &self.workspace;
        let redactor = &self.redactor;
        match &want.view {
            View::Release(id, topic) => {
                let content = self.load_topic(id, topic, redactor.revealing(want.reveal)).await;
                content.map_err(|error| redactor.error(&error))
            }
            View::Timeline(selection, window) => {
                let parts = query::timeline(workspace, selection, *window).await;
                let timeline = Timeline::new(parts.into_iter().map(|part| redactor.redact(part)));
                let mut page = timeline.page(*window, workspace.now());
                page.lines.extend(view::blind_spot_lines(timeline.blind_spots()));
                Ok(SlotContent::Page(page))
            }
            View::Shift(selection, filter, window) => {
                Ok(SlotContent::Page(self.load_shift(selection, filter, *window, want.reveal).await))
            }
            View::Releases(first, second) => {
                let content = self.load_comparison(first, second, redactor.revealing(want.reveal)).await;
                content.map_err(|error| redactor.error(&error))
            }
            View::Matrix(selection, filter) => {
                Ok(SlotContent::Page(view::matrix_page(&redactor.list(workspace), selection, filter)))
            }
            View::Journal => {
                let entries =
                    redactor.redact(query::journal(workspace).await.map_err(|spot| redactor.error(&spot.into()))?);
                Ok(SlotContent::Page(view::journal_page(&entries, workspace.is_readonly(), Timestamp::now())))
            }
            View::Plan(cluster, request) => {
                let planned = redactor.plan(workspace, cluster, request).await;
                Ok(SlotContent::Plan(planned.map(|plan| Box::new(Offer::new(plan)))))
            }
        }
    }

    async fn load_shift(&self, selection: &Selection, filter: &Filter, window: Duration, reveal: bool) -> Page {
        let Self { workspace, redactor, .. } = self;
        let list = redactor.list(workspace);
        if !list.is_all_checked() {
            return Page::from_iter([Line::of(
                Tone::Dim,
                "The hand-over appears when every release has been checked…",
            )]);
        }
        let rows: Vec<_> = list.selected(selection).filter(|row| filter.matches(row)).cloned().collect();
        let parts = query::timeline(workspace, selection, window).await;
        let mut timeline = Timeline::new(parts.into_iter().map(|part| redactor.redact(part)));
        if !filter.is_empty() {
            timeline.retain(|id| rows.iter().any(|row| row.id == *id));
        }
        let debts = query::debts(workspace, rows.iter().map(|row| row.id.clone()).collect()).await;
        let debts: Vec<_> = debts.into_iter().map(|debt| redactor.revealing(reveal).redact(debt)).collect();
        let shift = Shift {
            list: &list,
            rows: &rows,
            selection,
            filter,
            timeline: &timeline,
            debts: &debts,
            window,
            now: workspace.now(),
        };
        view::markdown_page(&shift.markdown())
    }

    async fn load_comparison(
        &self,
        first: &ReleaseRef,
        second: &ReleaseRef,
        redactor: Redactor,
    ) -> anyhow::Result<SlotContent> {
        let diff = query::compare_releases(&self.workspace, first, second, ReleaseParts::Everything).await?;
        let layout = heavy::run(move || DiffLayout::new(redactor.redact(diff))).await?;
        Ok(SlotContent::Diff(Arc::new(layout)))
    }

    async fn load_topic(&self, id: &ReleaseRef, topic: &Topic, redactor: Redactor) -> anyhow::Result<SlotContent> {
        let workspace = &self.workspace;
        let now = workspace.now();
        let page = match topic {
            Topic::History { depth, is_passing } => {
                if *is_passing {
                    tokio::time::sleep(SETTLE).await;
                }
                return Ok(SlotContent::History(redactor.redact(query::history(workspace, id, *depth).await?)));
            }
            Topic::Diff(comparison) => {
                let diff = query::compare(workspace, comparison).await?;
                let layout = heavy::run(move || DiffLayout::new(redactor.redact(diff))).await?;
                return Ok(SlotContent::Diff(Arc::new(layout)));
            }
            Topic::InlineValues => {
                let editing = redactor.start_editing(query::inline_values(workspace, id).await?);
                let text = editing.text();
                return Ok(SlotContent::InlineValues(OriginalValues(Arc::new(editing)), text));
            }
            Topic::Edited(OriginalValues(editing), text) => {
                let edited = editing.parse(text)?;
                let layout = DiffLayout::new(editing.diff(&edited));
                return Ok(SlotContent::Edited(edited, Arc::new(layout)));
            }
            Topic::Preview => {
                let preview = query::preview(workspace, id, &WhatIf::default(), Effort::Thorough).await?;
                return Ok(heavy::run(move || preview_content(&redactor.redact(preview))).await?);
            }
            Topic::EditedPreview(OriginalValues(editing), text) => {
                tokio::time::sleep(PAUSE_IN_TYPING).await;
                let what_if = editing.parse(text)?.what_if();
                let preview = query::preview(workspace, id, &what_if, Effort::Quick).await?;
                return Ok(heavy::run(move || preview_content(&redactor.redact(preview))).await?);
            }
            Topic::Git => {
                let comparison =
                    redactor.compare_with_git(workspace, id, &[]).await.map_err(|error| anyhow!("{error}"))?;
                let layout = DiffLayout::new(comparison.part(|comparison| comparison.diff.clone()));
                return Ok(SlotContent::Explained(view::git_page(&comparison), Some(Arc::new(layout))));
            }
            Topic::ChartDefaults => view::yaml_text_page(&redactor.redact(query::chart_defaults(workspace, id).await?)),
            Topic::Overview => view::overview_page(&redactor.redact(query::overview(workspace, id).await?), now),
            Topic::Events => view::events_page(&redactor.redact(query::events(workspace, id).await?), now),
            Topic::Document(part, revision) => {
                let document = query::document(workspace, id, *part, *revision).await?;
                heavy::run(move || view::document_page(&redactor.redact(document))).await?
            }
            Topic::Log(source) => view::log_page(&redactor.redact(query::log(workspace, id, source.clone()).await?)),
            Topic::Object(object, ObjectPage::Yaml) => {
                let document = query::live_object(workspace, id, object).await?;
                heavy::run(move || view::document_page(&redactor.redact(document))).await?
            }
            Topic::Object(object, ObjectPage::Events) => {
                view::events_page(&redactor.redact(query::object_events(workspace, id, object).await?), now)
            }
            Topic::Object(object, ObjectPage::Log) => {
                view::log_page(&redactor.redact(query::object_log(workspace, id, object).await?))
            }
            Topic::Trace => view::trace_page(&redactor.redact(query::row(workspace, id)?)),
            Topic::Loop => view::loop_page(&redactor.redact(self.loop_watcher.update(workspace, id).await?), now),
            Topic::Report => {
                view::markdown_page(&view::markdown(&redactor.redact(query::hand_over(workspace, id).await?)))
            }
        };
        Ok(SlotContent::Page(page))
    }
}

fn preview_content(preview: &Redacted<Preview>) -> SlotContent {
    let layout = || Arc::new(DiffLayout::new(preview.part(|preview| preview.diff.clone())));
    SlotContent::Explained(view::preview_page(preview), view::has_manifest(preview).then(layout))
}
