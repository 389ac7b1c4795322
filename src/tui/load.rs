//! Loads what the screen wants, away from the drawing path: asks the app for the data, and lays it out.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;

use super::tab::Pending;
use super::want::{ObjectPage, OriginalValues, Topic, View, Want};
use crate::action::Plan;
use crate::app::{App, PlanRefusal};
use crate::diff::Diff;
use crate::query::{Aspect, Comparison, ContainerRun, Effort, History, LogSource, LoopWatcher, Preview};
use crate::redact::{Edited, Redacted};
use crate::render::WhatIf;
use crate::session::{ReleaseRef, Row, RowVersion};
use crate::store::cpu_pool;
use crate::text::{Line, Tone};
use crate::view::diff::DiffLayout;
use crate::view::{self, Difference, Filter, LoopComparison, Page, Shift, Timeline, Verdict};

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
    Verdict(Verdict),
    Plan(Result<Box<Offer>, PlanRefusal>),
    InlineValues(OriginalValues, Redacted<String>),
    Edited(Edited, Arc<DiffLayout>),
}

pub struct Loader {
    pub app: App,
    loop_watcher: LoopWatcher,
    loop_diff: Mutex<Option<LoopDiff>>,
}

/// The loop's page is made every second, and its diff only when the release has changed.
#[derive(Clone)]
struct LoopDiff {
    made_for: (ReleaseRef, RowVersion, bool),
    content: Result<(LoopComparison, Arc<DiffLayout>), Redacted<String>>,
}

impl Loader {
    pub fn new(app: App) -> Self {
        Self { app, loop_watcher: LoopWatcher::default(), loop_diff: Mutex::default() }
    }

    /// `progress` gets a few words on how far a long load has come. `deliver` gets the content, and for a log gets it
    /// again whenever it has grown.
    pub async fn load(&self, want: &Want, progress: &(dyn Fn(String) + Sync), deliver: &(dyn Fn(LoadResult) + Sync)) {
        let app = &self.app.revealing(want.reveal);
        let loaded = self.load_view(app, want, progress, &|page| deliver(Ok(SlotContent::Page(page)))).await;
        deliver(loaded.map_err(|error| app.error(&error)));
    }

    async fn load_view(
        &self,
        app: &App,
        want: &Want,
        progress: &(dyn Fn(String) + Sync),
        meanwhile: &(dyn Fn(Page) + Sync),
    ) -> anyhow::Result<SlotContent> {
        let page = match &want.view {
            View::Release(id, topic) => return self.load_topic(app, id, topic, want.reveal, meanwhile).await,
            View::Releases(first, second) => {
                let diff = app.compare_releases([first, second], Aspect::ValuesAndManifest, &[]).await?;
                return diff_content(diff).await;
            }
            View::Plan(cluster, request) => {
                let planned = app.plan(cluster, request).await;
                return Ok(SlotContent::Plan(planned.map(|plan| Box::new(Offer::new(plan)))));
            }
            View::Timeline(selection, window) => {
                let timeline = Timeline::new(app.timeline(selection, *window).await, &Filter::default(), &[]);
                let mut page = timeline.page(*window, app.clusters().now());
                page.lines.extend(view::blind_spot_lines(timeline.blind_spots()));
                page
            }
            View::Shift(..) if !app.list().is_all_checked() => {
                Page::from_iter([Line::of(Tone::Dim, "The report appears when every release has been checked…")])
            }
            View::Shift(selection, filter, window) => {
                let report = app.shift_report(selection, |row| filter.matches(row), *window).await;
                view::markdown_page(&Shift::new(report, selection, filter).markdown())
            }
            View::Checkout(request) => {
                progress("reading the checkout".into());
                let checkout = app.preview_checkout(request, progress).await;
                progress(String::new());
                let checkout = checkout?;
                let lay_out = move || {
                    SlotContent::Explained(
                        view::checkout_page(&checkout),
                        view::checkout_layout(&checkout).map(Arc::new),
                    )
                };
                return Ok(cpu_pool::run(lay_out).await?);
            }
            View::Matrix(selection, filter) => view::matrix_page(&app.list(), selection, filter),
            View::Journal => view::journal_page(&app.journal().await?, app.clusters().is_readonly(), Timestamp::now()),
        };
        Ok(SlotContent::Page(page))
    }

    async fn load_topic(
        &self,
        app: &App,
        id: &ReleaseRef,
        topic: &Topic,
        reveal: bool,
        meanwhile: &(dyn Fn(Page) + Sync),
    ) -> anyhow::Result<SlotContent> {
        let now = app.clusters().now();
        let page = match topic {
            Topic::History { depth, is_passing } => {
                if *is_passing {
                    tokio::time::sleep(SETTLE).await;
                }
                return Ok(SlotContent::History(app.history(id, *depth).await?));
            }
            Topic::Diff(comparison) => return diff_content(app.compare(comparison, &[]).await?).await,
            Topic::InlineValues => {
                let editing = app.start_editing(id).await?;
                let text = editing.text();
                return Ok(SlotContent::InlineValues(OriginalValues(Arc::new(editing)), text));
            }
            Topic::Edited(OriginalValues(editing), text) => {
                let edited = editing.parse(text)?;
                let layout = DiffLayout::new(editing.diff(&edited));
                return Ok(SlotContent::Edited(edited, Arc::new(layout)));
            }
            Topic::Preview => {
                return preview_content(app.preview(id, &WhatIf::default(), Effort::Thorough).await?).await;
            }
            Topic::EditedPreview(OriginalValues(editing), text) => {
                tokio::time::sleep(PAUSE_IN_TYPING).await;
                let what_if = editing.parse(text)?.what_if();
                return preview_content(app.preview(id, &what_if, Effort::Quick).await?).await;
            }
            Topic::Git => {
                let comparison = app.compare_with_git(id, &[]).await?;
                let layout = DiffLayout::new(comparison.part(|comparison| comparison.diff.clone()));
                return Ok(SlotContent::Explained(view::git_page(&comparison), Some(Arc::new(layout))));
            }
            Topic::ChartDefaults => view::yaml_text_page(&app.chart_defaults(id).await?),
            Topic::Overview => view::overview_page(&app.overview(id).await?, now),
            Topic::Events => view::events_page(&app.events(id).await?, now),
            Topic::Document(part, revision) => {
                let document = app.document(id, *part, *revision).await?;
                cpu_pool::run(move || view::document_page(&document)).await?
            }
            Topic::Log(source, run) => follow_log(app, id, source.clone(), *run, meanwhile).await?,
            Topic::Object(object, ObjectPage::Yaml) => {
                let document = app.live_object(id, object).await?;
                cpu_pool::run(move || view::document_page(&document)).await?
            }
            Topic::Object(object, ObjectPage::Events) => view::events_page(&app.object_events(id, object).await?, now),
            Topic::Object(object, ObjectPage::Log(run)) => {
                follow_log(app, id, Some(LogSource::Object(object.clone())), *run, meanwhile).await?
            }
            Topic::Objects => view::objects_page(&*app.row(id)?),
            Topic::Trace => view::trace_page(&*app.row(id)?),
            Topic::Loop => {
                let report = app.loop_report(&self.loop_watcher, id).await?;
                let diff = self.loop_diff(app, &report.row, reveal).await;
                let compared = diff.as_ref().map(|(comparison, layout)| (*comparison, &layout.diff));
                let page = view::loop_page(&report, compared, now);
                return Ok(SlotContent::Explained(page, diff.ok().map(|(_, layout)| layout)));
            }
            Topic::Verdict(comparison) => return Ok(SlotContent::Verdict(verdict(app, id, *comparison).await?)),
            Topic::Report => view::markdown_page(&view::markdown(&app.hand_over(id).await?)),
        };
        Ok(SlotContent::Page(page))
    }

    async fn loop_diff(
        &self,
        app: &App,
        row: &Row,
        reveal: bool,
    ) -> Result<(LoopComparison, Arc<DiffLayout>), Redacted<String>> {
        let made_for = (row.id.clone(), row.version, reveal);
        if let Some(kept) = self.loop_diff.lock().clone().filter(|kept| kept.made_for == made_for) {
            return kept.content;
        }
        let content = diff_of_loop(app, row).await.map_err(|error| app.error(&error));
        *self.loop_diff.lock() = Some(LoopDiff { made_for, content: content.clone() });
        content
    }
}

/// Where the newest two revisions are the same, a difference from the live objects is all that there is to see.
async fn diff_of_loop(app: &App, row: &Row) -> anyhow::Result<(LoopComparison, Arc<DiffLayout>)> {
    let newest = Comparison::revisions(&row.id, Aspect::ValuesAndManifest, None, None);
    let mut shown = (LoopComparison::Revisions, app.compare(&newest, &[]).await?);
    if !shown.1.has_differences()
        && let Ok(live) = app.compare(&Comparison::live(&row.id), &[]).await
        && live.has_differences()
    {
        shown = (LoopComparison::Live, live);
    }
    let (comparison, diff) = shown;
    Ok((comparison, Arc::new(cpu_pool::run(move || DiffLayout::new(diff)).await?)))
}

/// Returns the last page, once the log cannot grow any more.
async fn follow_log(
    app: &App,
    id: &ReleaseRef,
    source: Option<LogSource>,
    run: ContainerRun,
    meanwhile: &(dyn Fn(Page) + Sync),
) -> anyhow::Result<Page> {
    let mut follower = app.follow_log(id, source, run).await?;
    loop {
        let log = app.more_of_log(&mut follower).await?;
        let page = view::log_page(&log);
        if log.state.is_final() {
            return Ok(page);
        }
        meanwhile(page);
    }
}

async fn verdict(app: &App, id: &ReleaseRef, comparison: Pending) -> anyhow::Result<Verdict> {
    let row = app.row(id)?;
    let is_plain_helm = !row.has_helm_release() && !row.is_manager_unknown();
    Ok(match comparison {
        Pending::Git | Pending::Desired | Pending::Next if is_plain_helm => {
            Verdict::new(Difference::Absent, "no HelmRelease manages this release")
        }
        Pending::Git if row.has_helm_release() && !row.has_applier() => {
            Verdict::new(Difference::Absent, "no Kustomization applies its HelmRelease")
        }
        Pending::Git => {
            let diff = app.compare_with_git(id, &[]).await?.part(|comparison| comparison.diff.clone());
            Verdict::of_diff(&diff, "the HelmRelease is as Git has it")
        }
        Pending::Desired => {
            Verdict::of_diff(&app.compare(&Comparison::desired(id), &[]).await?, "what it asks for is deployed")
        }
        // Dry runs are writes to an audit log, so they wait until the preview is on screen.
        Pending::Next => Verdict::of_preview(&app.preview(id, &WhatIf::default(), Effort::Quick).await?),
        Pending::Live => {
            Verdict::of_diff(&app.compare(&Comparison::live(id), &[]).await?, "the objects are as Helm deployed them")
        }
    })
}

async fn diff_content(diff: Redacted<Diff>) -> anyhow::Result<SlotContent> {
    Ok(SlotContent::Diff(Arc::new(cpu_pool::run(move || DiffLayout::new(diff)).await?)))
}

async fn preview_content(preview: Redacted<Preview>) -> anyhow::Result<SlotContent> {
    let laying_out = cpu_pool::run(move || {
        let layout = || Arc::new(DiffLayout::new(preview.part(|preview| preview.diff.clone())));
        SlotContent::Explained(view::preview_page(&preview), view::has_manifest(&preview).then(layout))
    });
    Ok(laying_out.await?)
}
