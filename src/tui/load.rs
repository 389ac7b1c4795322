//! What the screen wants to show, as values, and how each is loaded away from the drawing path.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, anyhow, bail};
use serde_json::Value;

use crate::action::{self, Plan, Request};
use crate::diff::{Diff, Section};
use crate::engine::pages::{LogSource, Page, Part};
use crate::engine::{Comparison, History, Session, View};
use crate::fleet::ReleaseId;
use crate::mask::{Mask, restore};
use crate::text::{Line, Tone};
use crate::yaml;

/// Holding a key down passes over many releases, and none of those is worth a request.
const SETTLE: Duration = Duration::from_millis(70);

/// Each slot has at most one load running.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Slot {
    History,
    Pane,
    Plan,
}

/// `spec.values` as the editor found it, and the mask that its text was written under.
#[derive(Clone)]
pub struct Original(pub Arc<(Value, Mask)>);

impl PartialEq for Original {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

#[derive(Clone, PartialEq)]
pub enum Topic {
    History {
        depth: usize,
        is_passing: bool,
    },
    Overview,
    Events,
    Diff {
        comparison: Comparison,
        from: Option<u32>,
        to: Option<u32>,
    },
    Document(Part, Option<u32>),
    /// The likeliest one, if none is chosen.
    Log(Option<LogSource>),
    Loop,
    Report,
    InlineValues,
    Edited(Original, String),
}

#[derive(Clone, PartialEq)]
pub enum Subject {
    Release(ReleaseId, Topic),
    Timeline(View, Duration),
    Journal,
    Plan(Box<Request>),
}

#[derive(Clone, PartialEq)]
pub struct Want {
    pub subject: Subject,
    pub reveal: bool,
    /// Differs when the same subject has to be loaded again.
    pub stamp: u64,
}

impl Want {
    /// Whether one is a fair stand-in for the other while that loads: the same view of the same release.
    pub fn is_like(&self, other: &Self) -> bool {
        let is_same_view = match (&self.subject, &other.subject) {
            (Subject::Release(a, _), Subject::Release(b, _)) if a != b => false,
            (
                Subject::Release(_, Topic::Diff { comparison: a, .. }),
                Subject::Release(_, Topic::Diff { comparison: b, .. }),
            ) => a == b,
            (Subject::Release(_, Topic::History { .. }), Subject::Release(_, Topic::History { .. })) => true,
            (Subject::Release(_, Topic::Edited(a, _)), Subject::Release(_, Topic::Edited(b, _))) => a == b,
            (Subject::Plan(_), _) => self == other,
            (a, b) => a == b,
        };
        is_same_view && self.reveal == other.reveal
    }
}

pub enum Loaded {
    History(History),
    Page(Page),
    Diff(Diff),
    Plan(Box<Plan>),
    InlineValues(Original, String),
    /// With the real values back in place of their masks.
    Edited(Value, Diff),
}

pub async fn load(session: &Session, want: &Want) -> anyhow::Result<Loaded> {
    let (id, topic) = match &want.subject {
        Subject::Release(id, topic) => (id, topic),
        Subject::Timeline(view, window) => {
            return Ok(Loaded::Page(session.timeline(view, *window).await.page_with_blind_spots()));
        }
        Subject::Journal => return Ok(Loaded::Page(session.journal().await)),
        Subject::Plan(request) => return Ok(Loaded::Plan(Box::new(action::plan(&session.actions, request).await?))),
    };
    if let Topic::Edited(original, text) = topic {
        return edited(original, text);
    } else if matches!(topic, Topic::History { is_passing: true, .. }) {
        tokio::time::sleep(SETTLE).await;
    }
    let (row, reveal) =
        (session.snapshot().row(id).cloned().ok_or_else(|| anyhow!("{id} no longer exists"))?, want.reveal);
    Ok(match topic {
        Topic::History { depth, .. } => Loaded::History(session.history(&row, *depth).await),
        Topic::Overview => Loaded::Page(session.overview(&row, reveal).await),
        Topic::Events => Loaded::Page(session.events(&row, reveal).await),
        Topic::Diff { comparison, from, to } => {
            Loaded::Diff(session.compare(&row, *comparison, *from, *to, reveal).await?)
        }
        Topic::Document(part, revision) => Loaded::Page(session.document(&row, *part, *revision, reveal).await?),
        Topic::Log(chosen) => {
            let source = chosen
                .clone()
                .or(LogSource::all(&row).into_iter().next())
                .context("it has no pod whose log could be read")?;
            Loaded::Page(session.log(&row, &source, reveal).await?)
        }
        Topic::Loop => Loaded::Page(session.watch_loop(&row).await),
        Topic::Report => {
            let line = |line: &str| Line::of(if line.starts_with('#') { Tone::Accent } else { Tone::Plain }, line);
            Loaded::Page(session.report(&row, reveal).await.0.lines().map(line).collect())
        }
        Topic::InlineValues | Topic::Edited(..) => {
            let (values, mask) = session.inline_values(&row, reveal).await?;
            let text =
                if crate::json::is_empty(&values) { String::new() } else { yaml::to_string(&mask.value(&values)) };
            Loaded::InlineValues(Original(Arc::new((values, mask))), text)
        }
    })
}

fn edited(original: &Original, text: &str) -> anyhow::Result<Loaded> {
    let (base, mask) = &*original.0;
    // Only the first document would be read, and the rest silently lost.
    if let Some(second) = yaml::split(text).get(1) {
        bail!("line {}: values are one document, so remove the ---", second.lines_before);
    }
    let values = restore(mask, base, &yaml::parse_map(text)?)?;
    let sections = vec![Section::of_values(&mask.value(base), &mask.value(&values))];
    Ok(Loaded::Edited(
        values,
        Diff { before: "spec.values".into(), after: "edited".into(), sections, ..Diff::default() },
    ))
}
