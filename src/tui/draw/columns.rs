//! The columns of the list: which of them there is room for, and what is in their cells.

use unicode_width::UnicodeWidthStr;

use crate::app::{ShownIncident, ShownRow};
use crate::session::Row;
use crate::text::{Line, Tone, age, one_line};
use crate::tui::state::{Entry, List, Sort, UiState};
use crate::view::{
    cluster_label, incident_size, pods_cell, row_label, running_version, short_reason, state_label, suspension_mark,
};

pub const GAP: usize = 2;
/// Leads the name of a release that is under its incident.
const UNDER: &str = "└ ";
/// Stands for a namespace that there is no room for.
const ELIDED: &str = "…/";
/// The reason matters more than any optional column.
const ROOM_FOR_WHY: usize = 50;
/// The chart and the revision get columns only where even a long reason still fits.
const ROOM_FOR_LONG_WHY: usize = 90;
/// This is enough when no row has a reason to give.
const ROOM_FOR_NO_WHY: usize = 16;
/// A longer tag is a commit's hash or a build's name, which its start tells from others.
const WIDEST_VERSION: usize = 14;
const NARROWEST_WITH_NAMESPACE: usize = 140;

/// They are drawn in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Column {
    State,
    Pods,
    Cluster,
    Namespace,
    Name,
    /// The namespace and the name in one, where there is no room for two.
    Release,
    Version,
    Owner,
    Chart,
    Revision,
    Age,
    Why,
}

impl Column {
    pub fn title(self, sort: Sort) -> Line {
        let (title, own_sort) = match self {
            Column::State => ("STATE", None),
            Column::Pods => ("PODS", None),
            Column::Cluster => ("CLUSTER", None),
            Column::Version => ("VERSION", None),
            Column::Owner => ("OWNER", None),
            Column::Namespace => ("NAMESPACE", Some(Sort::Namespace)),
            Column::Name => ("NAME", Some(Sort::Name)),
            Column::Release => ("RELEASE", Some(Sort::Namespace)),
            Column::Chart => ("CHART", Some(Sort::Chart)),
            Column::Revision => ("REV", None),
            Column::Age => ("AGE", Some(Sort::Age)),
            Column::Why => ("WHY", None),
        };
        Line::of(if own_sort == Some(sort) { Tone::Accent } else { Tone::Dim }, title)
    }

    pub fn is_right_aligned(self) -> bool {
        matches!(self, Column::Pods | Column::Revision | Column::Age)
    }

    pub fn cell(self, entry: &Entry, width: usize, ui: &UiState) -> Line {
        match entry {
            Entry::Incident { incident, is_open } => self.of_incident(incident, *is_open, width, ui),
            Entry::Member(_, row) if matches!(self, Column::Name | Column::Release) => {
                Line::of(Tone::Dim, UNDER).append(self.of_release(row, width.saturating_sub(UNDER.width()), ui))
            }
            Entry::Member(_, row) | Entry::Release(row) => self.of_release(row, width, ui),
        }
    }

    fn of_incident(self, incident: &ShownIncident, is_open: bool, width: usize, ui: &UiState) -> Line {
        match self {
            Column::State => state_label(incident.state),
            Column::Cluster => Line::of(Tone::Accent, cluster_label(&incident.cluster, &ui.clusters)),
            Column::Name | Column::Release => Line::of(Tone::Accent, incident_name(incident, is_open)),
            Column::Age => Line::of(Tone::Dim, age(incident.since, ui.now)),
            Column::Why => Line::of(Tone::Strong, short_reason(&incident.summary, width)),
            Column::Pods | Column::Namespace | Column::Chart | Column::Version | Column::Owner | Column::Revision => {
                Line::default()
            }
        }
    }

    fn of_release(self, row: &ShownRow, width: usize, ui: &UiState) -> Line {
        let name_tone = if row.state.needs_attention() { Tone::Strong } else { Tone::Plain };
        let name = || Line::of(name_tone, row.id.name()).and(Tone::Dim, name_suffix(row, &ui.list));
        match self {
            Column::State => row_label(row),
            Column::Pods => pods_cell(row),
            Column::Namespace => Line::of(Tone::Dim, row.id.namespace()),
            Column::Cluster => Line::of(Tone::Accent, cluster_label(&row.id.cluster, &ui.clusters)),
            Column::Version => Line::plain(running_version(row).unwrap_or("-")),
            Column::Owner => Line::of(Tone::Dim, row.id.owner()),
            Column::Name => name(),
            // Of a namespace and a name, the name is the part to keep.
            Column::Release if release_width(row, &ui.list) > width => Line::of(Tone::Dim, ELIDED).append(name()),
            Column::Release => Line::of(Tone::Dim, format!("{}/", row.id.namespace())).append(name()),
            Column::Chart => Line::plain(&row.chart.name).and(Tone::Dim, format!(" {}", row.chart.plain_version())),
            Column::Revision => Line::plain(row.revision.map(|revision| revision.to_string()).unwrap_or_default()),
            Column::Age => Line::of(Tone::Dim, age(row.updated, ui.now)),
            Column::Why => why(row, width, &ui.list),
        }
    }

    /// It comes from every row and not just those on screen, so that scrolling moves nothing sideways.
    fn width(self, ui: &UiState, table_width: usize) -> usize {
        let list = &ui.list;
        let title = self.title(list.sort).width();
        let widest = |width_of: fn(&Row) -> usize| list.rows.iter().map(|row| width_of(row)).max().unwrap_or_default();
        let widest_name = |width_of: fn(&Row, &List) -> usize| {
            let widths = list.entries.iter().map(|entry| match entry {
                Entry::Release(row) => width_of(row, list),
                Entry::Member(_, row) => UNDER.width() + width_of(row, list),
                Entry::Incident { incident, is_open } => incident_name(incident, *is_open).width(),
            });
            widths.max().unwrap_or_default()
        };
        let wanted = match self {
            Column::State => list.counts.keys().map(|state| state_label(*state).width()).max().unwrap_or(0).max(7),
            Column::Pods => widest(|row| digits(row.health.ready) + 1 + digits(row.health.wanted)),
            Column::Namespace => widest(|row| row.id.namespace().width()).min(table_width / 6),
            Column::Name => widest_name(name_width).min(table_width / 5),
            Column::Release if ui.releases.names_clusters() => widest_name(release_width).min(table_width / 4),
            // A namespace gives way to the reason sooner than a name does.
            Column::Release => {
                let for_names = (ELIDED.width() + widest_name(name_width)).min(table_width / 3);
                widest_name(release_width).min(for_names.max(table_width / 4))
            }
            Column::Chart => {
                widest(|row| row.chart.name.width() + 1 + row.chart.plain_version().width()).min(table_width / 6)
            }
            Column::Revision => widest(|row| digits(row.revision.unwrap_or_default().into())),
            Column::Cluster => {
                let widths = ui.clusters.iter().map(|cluster| cluster_label(cluster, &ui.clusters).width());
                widths.max().unwrap_or_default().min(table_width / 4)
            }
            Column::Version => widest(|row| running_version(row).unwrap_or_default().width()).min(WIDEST_VERSION),
            Column::Owner => widest(|row| row.id.owner().width()),
            Column::Age => 4,
            Column::Why => title,
        };
        wanted.max(title)
    }
}

fn incident_name(incident: &ShownIncident, is_open: bool) -> String {
    let sign = match incident.rows().len() {
        0 => "",
        _ if is_open => "− ",
        _ => "+ ",
    };
    format!("{sign}{}", incident_size(incident))
}

/// Tells a leftover Helm release from the HelmRelease of the same name.
fn name_suffix(row: &Row, list: &List) -> &'static str {
    if list.namesakes.contains(&row.id) { " (helm)" } else { "" }
}

fn name_width(row: &Row, list: &List) -> usize {
    row.id.name().width() + name_suffix(row, list).width()
}

fn release_width(row: &Row, list: &List) -> usize {
    row.id.namespace().width() + 1 + name_width(row, list)
}

fn digits(number: i64) -> usize {
    number.max(1).ilog10() as usize + 1
}

/// The image that the filter matched comes first, since nothing else in the row says why it is listed.
fn why(row: &ShownRow, width: usize, list: &List) -> Line {
    let mut line = Line::default();
    for image in list.filter.in_force.matched_images(row) {
        line = line.and(Tone::Accent, format!("{image}  "));
    }
    line = line.append(suspension_mark(row));
    let room = width.saturating_sub(line.width());
    line.append(reason(row, room))
}

fn reason(row: &Row, room: usize) -> Line {
    let why = short_reason(&row.why, room);
    if why.is_empty() && !row.is_examined() {
        Line::of(Tone::Dim, "not checked yet")
    } else if row.state.needs_attention() {
        Line::plain(why)
    } else {
        Line::of(Tone::Dim, why)
    }
}

/// The columns that there is room for, each with its width.
pub fn lay_out(ui: &UiState, table_width: usize) -> Vec<(Column, usize)> {
    let list = &ui.list;
    let mut required = vec![Column::State, Column::Pods];
    if ui.releases.names_clusters() {
        required.push(Column::Cluster);
    }
    if table_width >= NARROWEST_WITH_NAMESPACE {
        required.extend([Column::Namespace, Column::Name]);
    } else {
        required.push(Column::Release);
    }
    // An order that nothing on screen explains looks like none.
    let sorted_by =
        [(Sort::Chart, Column::Chart), (Sort::Age, Column::Age)].into_iter().find(|(sort, _)| *sort == list.sort);
    required.extend(sorted_by.map(|(_, column)| column));
    let mut optional = vec![Column::Version, Column::Owner, Column::Age, Column::Chart, Column::Revision];
    optional.retain(|column| !required.contains(column));
    let mut shown = Vec::new();
    let mut room = table_width;
    for column in required {
        let width = column.width(ui, table_width);
        shown.push((column, width));
        room = room.saturating_sub(width + GAP);
    }
    let has_why = |row: &ShownRow| !row.why.is_empty() || !list.filter.in_force.matched_images(row).is_empty();
    let kept_for_why = if list.rows.iter().any(has_why) || list.entries.iter().any(|it| it.incident().is_some()) {
        ROOM_FOR_WHY
    } else {
        ROOM_FOR_NO_WHY
    };
    for column in optional {
        let width = column.width(ui, table_width);
        let is_for_wide_screens = matches!(column, Column::Chart | Column::Revision) && kept_for_why == ROOM_FOR_WHY;
        let kept_for_why = if is_for_wide_screens { ROOM_FOR_LONG_WHY } else { kept_for_why };
        if room >= width + GAP + kept_for_why {
            shown.push((column, width));
            room -= width + GAP;
        }
    }
    shown.push((Column::Why, room));
    shown.sort();
    shown
}

/// An incident whose cause does not fit its column takes those from the name on. Returns where that begins.
pub fn spanning(incident: &ShownIncident, is_open: bool, layout: &[(Column, usize)]) -> Option<(usize, Line)> {
    let summary = one_line(&incident.summary);
    layout.last().filter(|(_, room)| summary.width() > *room)?;
    let is_before = |(column, _): &&(Column, usize)| !matches!(column, Column::Name | Column::Release);
    let start = layout.iter().take_while(is_before).map(|(_, width)| width + GAP).sum::<usize>();
    let name = Line::of(Tone::Accent, incident_name(incident, is_open)).and(Tone::Plain, "  ");
    let room = layout.iter().map(|(_, width)| width + GAP).sum::<usize>().saturating_sub(start + name.width() + GAP);
    Some((1 + start, name.and(Tone::Strong, short_reason(&summary, room))))
}
