//! The columns of the list: which of them there is room for, and what is in their cells.

use unicode_width::UnicodeWidthStr;

use crate::session::Row;
use crate::text::{Line, Tone, age, count, one_line};
use crate::tui::state::{List, Sort, UiState};
use crate::view::{activity, pods_cell, state_label};

pub const GAP: usize = 2;
/// The reason matters more than any optional column.
const ROOM_FOR_WHY: usize = 46;
/// This is enough when no row has a reason to give.
const ROOM_FOR_NO_WHY: usize = 16;
const NARROWEST_WITH_NAMESPACE: usize = 100;

/// They are drawn in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Column {
    State,
    Pods,
    Namespace,
    Name,
    /// The namespace and the name in one, where there is no room for two.
    Release,
    Chart,
    Revision,
    Activity,
    Age,
    Why,
}

impl Column {
    pub fn title(self, sort: Sort) -> Line {
        let (title, own_sort) = match self {
            Column::State => ("STATE", None),
            Column::Pods => ("PODS", None),
            Column::Namespace => ("NAMESPACE", Some(Sort::Namespace)),
            Column::Name => ("NAME", Some(Sort::Name)),
            Column::Release => ("RELEASE", Some(Sort::Namespace)),
            Column::Chart => ("CHART", Some(Sort::Chart)),
            Column::Revision => ("REV", None),
            Column::Activity => ("LAST HOUR", None),
            Column::Age => ("AGE", Some(Sort::Age)),
            Column::Why => ("WHY", None),
        };
        Line::of(if own_sort == Some(sort) { Tone::Accent } else { Tone::Dim }, title)
    }

    pub fn is_right_aligned(self) -> bool {
        matches!(self, Column::Pods | Column::Revision | Column::Age)
    }

    pub fn cell(self, row: &Row, width: usize, ui: &UiState) -> Line {
        let name = || Line::of(if row.state.needs_attention() { Tone::Strong } else { Tone::Plain }, row.id.name());
        match self {
            Column::State => state_label(row.state),
            Column::Pods => pods_cell(row),
            Column::Namespace => Line::of(Tone::Dim, row.id.namespace()),
            Column::Name => name(),
            // Of a namespace and a name, the name is the part to keep.
            Column::Release if release_width(row) > width => Line::of(Tone::Dim, "…/").append(name()),
            Column::Release => Line::of(Tone::Dim, format!("{}/", row.id.namespace())).append(name()),
            Column::Chart => Line::plain(&row.chart.name).and(Tone::Dim, format!(" {}", row.chart.version)),
            Column::Revision => Line::plain(row.revision.map(|revision| revision.to_string()).unwrap_or_default()),
            Column::Activity => Line::of(Tone::Accent, activity(row, ui.now)),
            Column::Age => Line::of(Tone::Dim, age(row.updated, ui.now)),
            Column::Why => why(row, &ui.list),
        }
    }

    /// It comes from every row and not just those on screen, so that scrolling moves nothing sideways.
    fn width(self, list: &List, table_width: usize) -> usize {
        let title = self.title(list.sort).width();
        let widest = |width_of: fn(&Row) -> usize| list.rows.iter().map(|row| width_of(row)).max().unwrap_or_default();
        let wanted = match self {
            Column::State => list.counts.keys().map(|state| state_label(*state).width()).max().unwrap_or(0).max(7),
            Column::Pods => widest(|row| digits(row.health.ready) + 1 + digits(row.health.wanted)),
            Column::Namespace => widest(|row| row.id.namespace().width()).min(table_width / 6),
            Column::Name => widest(|row| row.id.name().width()).min(table_width / 5),
            Column::Release => widest(release_width).min(table_width / 3),
            Column::Chart => widest(|row| row.chart.name.width() + 1 + row.chart.version.width()).min(table_width / 6),
            Column::Revision => widest(|row| digits(row.revision.unwrap_or_default().into())),
            Column::Age => 4,
            Column::Activity | Column::Why => title,
        };
        wanted.max(title)
    }
}

fn release_width(row: &Row) -> usize {
    row.id.namespace().width() + 1 + row.id.name().width()
}

fn digits(number: i64) -> usize {
    number.max(1).ilog10() as usize + 1
}

fn why(row: &Row, list: &List) -> Line {
    let why = one_line(&row.why);
    if let Some(incident) = list.folded(row) {
        Line::of(Tone::Warn, format!("[{}] ", count(incident.releases, "release"))).and(Tone::Plain, why)
    } else if why.is_empty() && !row.is_examined() {
        Line::of(Tone::Dim, "not examined yet")
    } else if row.state.needs_attention() {
        Line::plain(why)
    } else {
        Line::of(Tone::Dim, why)
    }
}

/// The columns that there is room for, each with its width.
pub fn lay_out(list: &List, table_width: usize) -> Vec<(Column, usize)> {
    let mut required = vec![Column::State, Column::Pods, Column::Age];
    if table_width >= NARROWEST_WITH_NAMESPACE {
        required.extend([Column::Namespace, Column::Name]);
    } else {
        required.push(Column::Release);
    }
    let mut shown = Vec::new();
    let mut room = table_width;
    for column in required {
        let width = column.width(list, table_width);
        shown.push((column, width));
        room = room.saturating_sub(width + GAP);
    }
    let kept_for_why = if list.rows.iter().any(|row| !row.why.is_empty()) { ROOM_FOR_WHY } else { ROOM_FOR_NO_WHY };
    for column in [Column::Revision, Column::Chart, Column::Activity] {
        let width = column.width(list, table_width);
        if room >= width + GAP + kept_for_why {
            shown.push((column, width));
            room -= width + GAP;
        }
    }
    shown.push((Column::Why, room));
    shown.sort();
    shown
}
