//! Loads what the screen wants, away from the drawing path: query, redact, lay out.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::want::{ObjectPage, OriginalValues, Topic, View, Want};
use crate::action::Plan;
use crate::query::{self, History, LoopWatcher};
use crate::redact::{Edited, Redacted, Redactor};
use crate::session::ReleaseRef;
use crate::store::heavy;
use crate::view::diff::DiffLayout;
use crate::view::{self, Page, Timeline};
use crate::workspace::Workspace;

/// Holding a key down passes over many releases, and none of those is worth a request.
const SETTLE: Duration = Duration::from_millis(70);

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
    Plan(Box<Offer>),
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
            View::Journal => {
                let entries = redactor.redact(query::journal(workspace).await);
                Ok(SlotContent::Page(view::journal_page(&entries, workspace.is_readonly(), Timestamp::now())))
            }
            View::Plan(cluster, request) => {
                let plan = redactor.plan(workspace, cluster, request).await?;
                Ok(SlotContent::Plan(Box::new(Offer::new(plan))))
            }
        }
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
            Topic::Report => view::report_page(&redactor.redact(query::hand_over(workspace, id).await?)),
        };
        Ok(SlotContent::Page(page))
    }
}
