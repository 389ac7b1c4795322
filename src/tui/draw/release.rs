//! An open release: its tabs, the rail of revisions, and the pane that follows the rail.

use jiff::Timestamp;
use ratatui::layout::{Constraint, Layout, Rect};
use strum::IntoEnumIterator;

use super::canvas::{Canvas, cells, columns, inset, last_row, row, scrolled};
use super::pane;
use crate::query::Revision;
use crate::text::{Line, Tone, age, ago, clip};
use crate::tui::command::KeyCommand;
use crate::tui::state::{ClickTarget, PaneEntry, ReleaseScreen, UiState};
use crate::tui::tab::{Pending, Tab, TabView};
use crate::view::{Verdict, revision_glyph, row_label};

/// Below this the rail goes above the pane, where it takes rows and leaves the columns to the diff.
const NARROWEST_BESIDE: u16 = 110;
/// The right end of the pane's bottom border is kept for its position.
const ROOM_FOR_POSITION: usize = 13;

#[derive(Clone, Copy, PartialEq, Eq)]
enum RailPlace {
    /// Each revision takes two rows.
    Beside,
    /// Each revision takes one row.
    Above,
}

pub fn draw(canvas: &mut Canvas, area: Rect, ui: &UiState, screen: &mut ReleaseScreen) {
    let [bar, body] = Layout::vertical([Constraint::Length(1), Constraint::Fill(1)]).areas(area);
    draw_tabs(canvas, bar, ui, screen);
    let revisions = ui.revisions_of(&screen.id);
    let mut pane_area = body;
    if !screen.is_zoomed {
        let place = if area.width >= NARROWEST_BESIDE { RailPlace::Beside } else { RailPlace::Above };
        if screen.tab == Tab::Pending {
            let [rail_area, rest] = split(body, place, cells(Pending::iter().len()));
            draw_comparisons(canvas, rail_area, screen, place);
            pane_area = rest;
        } else {
            let [rail_area, rest] = split(body, place, cells(revisions.len()).min(body.height / 6).clamp(1, 8));
            draw_rail(canvas, rail_area, ui, screen, place);
            pane_area = rest;
        }
    }
    let title = Line::of(Tone::Strong, pane_title(screen));
    let is_focused = !screen.is_on_rail();
    pane::draw_boxed(canvas, pane_area, &mut screen.pane, title, is_focused);
    if let Some(blame) = blame(screen, revisions, ui.now) {
        canvas.label(inset(last_row(pane_area), 1, ROOM_FOR_POSITION), &blame);
    }
}

fn pane_title(screen: &ReleaseScreen) -> String {
    match screen.tab {
        Tab::Values if screen.is_merged => "Values with the chart's defaults".into(),
        Tab::Manifest if screen.shows_chart => TabView::Chart.to_string(),
        Tab::Pending if let Some(comparison) = screen.comparisons.shown() => comparison.to_string(),
        tab => tab.to_string(),
    }
}

/// Returns the rail's area and the pane's. A rail above the pane gets `rows` rows.
fn split(body: Rect, place: RailPlace, rows: u16) -> [Rect; 2] {
    match place {
        RailPlace::Beside => {
            let width = (body.width / 4).clamp(26, 52);
            Layout::horizontal([Constraint::Length(width), Constraint::Fill(1)]).areas(body)
        }
        RailPlace::Above => Layout::vertical([Constraint::Length(rows + 2), Constraint::Fill(1)]).areas(body),
    }
}

fn draw_tabs(canvas: &mut Canvas, area: Rect, ui: &UiState, screen: &ReleaseScreen) {
    let total_width = |labels: &[(Tab, Line)]| labels.iter().map(|(_, label)| label.width()).sum::<usize>();
    let styles = [TabStyle::Spaced, TabStyle::Tight].map(|style| tab_labels(ui, screen.tab, style));
    let name = name_and_state(ui, screen);
    let fitting = styles.into_iter().find(|labels| total_width(labels) < area.width.into());
    let labels = fitting.unwrap_or_else(|| tab_labels(ui, screen.tab, TabStyle::KeyOnly));
    let mut x = 1;
    let spare = usize::from(area.width).saturating_sub(x + total_width(&labels));
    // Where the name does not fit here, the rail's title has it.
    if name.width() + labels.len() <= spare {
        canvas.line(inset(area, x, 0), &name);
        x += name.width();
    }
    let gap = if spare >= labels.len() { 1 } else { 0 };
    for (tab, label) in labels {
        let label_area = columns(area, x, label.width());
        canvas.line(label_area, &label);
        canvas.click_targets.push((label_area, ClickTarget::Tab(tab)));
        x += label.width() + gap;
    }
}

/// How the tabs other than the current one are written.
#[derive(Clone, Copy)]
enum TabStyle {
    Spaced,
    Tight,
    KeyOnly,
}

fn tab_labels(ui: &UiState, current: Tab, style: TabStyle) -> Vec<(Tab, Line)> {
    let mut labels = Vec::new();
    for tab in Tab::iter() {
        let key = Line::of(Tone::Dim, ui.look.keymap.key(KeyCommand::Tab(TabView::Tab(tab))));
        let label = match style {
            _ if tab == current => key.and(Tone::Accent, format!("[{tab}]")),
            TabStyle::Spaced => key.and(Tone::Plain, format!(" {tab} ")),
            TabStyle::Tight => key.and(Tone::Plain, format!("{tab} ")),
            TabStyle::KeyOnly => key.and(Tone::Plain, " "),
        };
        labels.push((tab, label));
    }
    labels
}

fn name_and_state(ui: &UiState, screen: &ReleaseScreen) -> Line {
    let state = match ui.releases.row(&screen.id) {
        Some(row) => row_label(row),
        None => Line::of(Tone::Warn, "gone"),
    };
    Line::of(Tone::Strong, format!("{} ", screen.id)).append(state).and(Tone::Plain, "   ")
}

impl RailPlace {
    fn rows_each(self) -> usize {
        if self == Self::Beside { 2 } else { 1 }
    }

    /// Draws the rail's box, and returns its inside.
    fn frame(self, canvas: &mut Canvas, area: Rect, screen: &ReleaseScreen, what: &str) -> Rect {
        let title = match self {
            Self::Beside => what.into(),
            Self::Above => {
                let name = screen.id.to_string();
                format!(
                    "{} · {}",
                    clip(&name, usize::from(area.width).saturating_sub(what.len() + 9)),
                    what.to_lowercase()
                )
            }
        };
        canvas.frame(area, &Line::of(Tone::Strong, title), screen.is_on_rail())
    }
}

fn draw_comparisons(canvas: &mut Canvas, area: Rect, screen: &ReleaseScreen, place: RailPlace) {
    let inner = place.frame(canvas, area, screen, "Comparisons");
    for (index, comparison) in Pending::iter().enumerate() {
        let own =
            Rect { height: cells(place.rows_each()), ..row(inner, index * place.rows_each()) }.intersection(inner);
        let is_shown = screen.comparisons.shown() == Some(comparison);
        let verdict = screen.comparisons.verdict(comparison);
        let head = Line::of(Tone::Accent, if is_shown { "▸" } else { " " })
            .and(Tone::Strong, format!("{:<9}", comparison.to_string()))
            .append(verdict.map_or(Line::of(Tone::Accent, "◐ comparing"), Verdict::label));
        let detail = verdict.map_or("", |verdict| &verdict.detail);
        match place {
            RailPlace::Beside => {
                canvas.line(row(own, 0), &head);
                canvas.line(row(own, 1), &Line::indent(3).and(Tone::Dim, detail));
            }
            RailPlace::Above => canvas.line(own, &head.padded(21).and(Tone::Plain, detail)),
        }
        if is_shown {
            canvas.fill(own, canvas.theme.selection);
        }
        canvas.click_targets.push((own, ClickTarget::Comparison(comparison)));
    }
}

fn draw_rail(canvas: &mut Canvas, area: Rect, ui: &UiState, screen: &mut ReleaseScreen, place: RailPlace) {
    let inner = place.frame(canvas, area, screen, "Revisions");
    let revisions = ui.revisions_of(&screen.id);
    let Some(newest) = revisions.first() else {
        let is_loading = ui.history_of(&screen.id).is_none() && ui.releases.row(&screen.id).is_some();
        canvas.line(row(inner, 0), &Line::of(Tone::Dim, if is_loading { " loading…" } else { " none to show" }));
        return;
    };
    let rows_each = place.rows_each();
    let room = usize::from(inner.height) / rows_each;
    let digits = newest.number.to_string().len();
    let cursor = screen.rail_position(revisions);
    screen.rail_top = scrolled(screen.rail_top, cursor, room, revisions.len());
    for (index, revision) in revisions.iter().enumerate().skip(screen.rail_top).take(room) {
        let own = Rect { height: cells(rows_each), ..row(inner, (index - screen.rail_top) * rows_each) };
        let marker = if screen.base == Some(revision.number) {
            "◆"
        } else if index == cursor {
            "▸"
        } else {
            " "
        };
        let head = Line::of(Tone::Accent, marker).append(revision_head(revision, digits));
        let age = age(revision.updated, ui.now);
        match place {
            RailPlace::Beside => {
                canvas.line(row(own, 0), &head);
                if head.width() + 5 < own.width.into() {
                    canvas.right_aligned(inset(row(own, 0), 0, 1), &Line::of(Tone::Dim, age));
                }
                canvas.line(row(own, 1), &Line::indent(digits + 2).and(Tone::Dim, &revision.change));
            }
            RailPlace::Above => {
                let line = head.padded(digits + 14).and(Tone::Dim, format!("{age:>5}  "));
                canvas.line(own, &line.and(Tone::Plain, &revision.change));
            }
        }
        if index == cursor {
            canvas.fill(own, canvas.theme.selection);
        }
        canvas.click_targets.push((own, ClickTarget::Revision(revision.number)));
    }
    let base = screen.base.map(|base| format!("base #{base} · ")).unwrap_or_default();
    canvas.corner(area, &Line::of(Tone::Accent, base).and(Tone::Dim, format!("{}/{}", cursor + 1, revisions.len())));
}

fn revision_head(revision: &Revision, digits: usize) -> Line {
    let (glyph, tone) = revision_glyph(revision);
    let status = if revision.is_pruned { "pruned" } else { revision.status.name() };
    Line::of(Tone::Strong, format!("{:>digits$} ", revision.number)).and(tone, format!("{glyph} {status}"))
}

/// Names the revision that last changed the value under the cursor.
fn blame(screen: &ReleaseScreen, revisions: &[Revision], now: Timestamp) -> Option<Line> {
    if screen.tab != Tab::Values || screen.is_on_rail() {
        return None;
    }
    let PaneEntry::Row(value, _) = screen.pane.entry(screen.pane.cursor)? else { return None };
    let from_cursor = revisions.iter().skip(screen.rail_position(revisions));
    let read: Vec<&Revision> = from_cursor.take_while(|revision| !revision.change.is_empty()).collect();
    let changer = read.iter().find(|revision| revision.value_paths.iter().any(|path| path.overlaps(&value.path)));
    let said = match changer {
        Some(revision) => format!("last changed in #{}, {}", revision.number, ago(revision.updated, now)),
        None => format!("not changed since #{}", read.last()?.number),
    };
    Some(Line::of(Tone::Accent, value.path.tail(3).to_string()).and(Tone::Plain, format!(" {said}")))
}
