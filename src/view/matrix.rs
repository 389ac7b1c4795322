//! A row for each release and a column for each cluster, so that a promotion that has stopped is plain to see.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::identity;

use unicode_width::UnicodeWidthStr;

use super::cluster_label::cluster_label;
use super::filter::Filter;
use super::glyphs::row_glyph;
use super::page::{Link, Page};
use crate::app::{ReleaseList, ShownRow};
use crate::diagnose::State;
use crate::session::{ReleaseRef, Selection};
use crate::text::{Line, Tone, table};
use crate::workspace::ClusterStatus;

const NARROW_CELL: usize = 2;
const NARROWEST_LABEL: usize = 12;
const ROOM_FOR_VERSION: usize = 10;

/// The releases that are the same one in different clusters. It has at most one of each cluster, and never none.
struct Namesakes<'a>(Vec<&'a ShownRow>);

/// The same release in the other clusters. If there is none, it is any other release of that name.
pub fn namesakes<'a>(rows: &'a [ShownRow], id: &ReleaseRef) -> Vec<&'a ShownRow> {
    let named = || rows.iter().filter(|row| row.id.name() == id.name());
    let own = groups(named()).into_iter().find(|group| group.0.len() > 1 && group.0.iter().any(|row| row.id == *id));
    let mut found = own.map_or_else(|| named().collect(), |group| group.0);
    found.retain(|row| row.id != *id);
    found
}

/// A name is enough where no cluster has it twice, since namespaces often differ between environments.
fn groups<'a>(rows: impl Iterator<Item = &'a ShownRow>) -> Vec<Namesakes<'a>> {
    let mut by_name: BTreeMap<&str, Vec<&ShownRow>> = BTreeMap::new();
    for row in rows {
        by_name.entry(row.id.name()).or_default().push(row);
    }
    let mut groups = Vec::new();
    for named in by_name.into_values() {
        let clusters: BTreeSet<_> = named.iter().map(|row| &row.id.cluster).collect();
        if clusters.len() == named.len() {
            groups.push(Namesakes(named));
            continue;
        }
        let mut by_id: BTreeMap<_, Vec<&ShownRow>> = BTreeMap::new();
        for row in named {
            by_id.entry(&row.id.release).or_default().push(row);
        }
        groups.extend(by_id.into_values().map(Namesakes));
    }
    groups
}

/// A release has a row if it is in sight in any cluster. Those whose versions differ come first.
pub fn matrix_page(list: &ReleaseList, selection: &Selection, filter: &Filter) -> Page {
    let mut groups = groups(list.rows.iter());
    groups.retain(|group| group.0.iter().any(|row| row.is_in(selection) && filter.matches(row)));
    for group in &mut groups {
        group.0.sort_by_key(|row| list.clusters.iter().position(|cluster| cluster.id == row.id.cluster));
    }
    groups.sort_by_cached_key(|group| (group.differing().is_none(), group.0.len() == 1, group.label()));

    let mut titles = vec![Line::default(), Line::of(Tone::Dim, "RELEASE")];
    titles.extend(list.clusters.iter().map(|cluster| title(cluster, list)));
    let mut rows = vec![titles];
    for group in &groups {
        let mut cells = vec![group.mark(), Line::of(Tone::Strong, group.label())];
        cells.extend(list.clusters.iter().map(|cluster| group.cell(cluster)));
        rows.push(cells);
    }
    let wide_lines = table(rows, 0);
    let needed = wide_lines.iter().map(Line::width).max().unwrap_or_default();
    let longest_label = groups.iter().map(|group| group.label().width()).max().unwrap_or_default();

    let mut page = Page::verbatim();
    let legend = Line::of(Tone::Dim, "≠ the chart versions differ   - not installed   ? cannot be read");
    let key = key_to_clusters(list);
    page.push_fitted(legend.clone(), move |width| if needed <= width { legend.clone() } else { key.clone() });
    let letters = (0..list.clusters.len()).map(|index| Line::of(Tone::Accent, letter(index))).collect();
    let titles = NarrowRow {
        mark: Line::default(),
        label: Line::of(Tone::Dim, "RELEASE"),
        cells: letters,
        versions: Line::default(),
    };
    let narrow_rows = groups.iter().map(|group| (group.narrow_row(list), group.link()));
    for (wide, (narrow, link)) in wide_lines.into_iter().zip([(titles, None)].into_iter().chain(narrow_rows)) {
        page.links.extend(link.map(|link| (page.lines.len(), link)));
        page.push_fitted(
            wide.clone(),
            move |width| {
                if needed <= width { wide.clone() } else { narrow.line(longest_label, width) }
            },
        );
    }
    page
}

/// For many clusters. Each has a letter, and a cell has the number of one of the versions at the end of the row.
struct NarrowRow {
    mark: Line,
    label: Line,
    cells: Vec<Line>,
    versions: Line,
}

impl NarrowRow {
    fn line(&self, longest_label: usize, width: usize) -> Line {
        let room = width.saturating_sub(NARROW_CELL * (self.cells.len() + 2) + ROOM_FOR_VERSION);
        let label_width = longest_label.min(room).max(NARROWEST_LABEL);
        let label = self.label.clipped(label_width).padded(label_width + NARROW_CELL);
        let head = self.mark.clone().padded(NARROW_CELL).append(label).hanging();
        let cells = self.cells.iter().map(|cell| cell.clone().padded(NARROW_CELL));
        cells.fold(head, Line::append).append(self.versions.clone())
    }
}

fn letter(cluster: usize) -> String {
    ('A'..='Z').chain('a'..='z').nth(cluster).unwrap_or('*').into()
}

fn key_to_clusters(list: &ReleaseList) -> Line {
    let entries = list.clusters.iter().enumerate();
    entries.fold(Line::default(), |key, (index, cluster)| {
        key.and(Tone::Strong, format!("{}=", letter(index))).append(title(cluster, list)).and(Tone::Plain, " ")
    })
}

fn title(cluster: &ClusterStatus, list: &ReleaseList) -> Line {
    let all = Vec::from_iter(list.clusters.iter().map(|other| other.id.clone()));
    let name = Line::of(Tone::Accent, cluster_label(&cluster.id, &all));
    if cluster.stale.is_some() { name.and(Tone::Bad, " (disconnected)") } else { name }
}

impl Namesakes<'_> {
    fn label(&self) -> String {
        let Some(first) = self.0.first() else { return String::new() };
        let has_one_namespace = self.0.iter().all(|row| row.id.namespace() == first.id.namespace());
        if has_one_namespace { first.id.release.to_string() } else { format!("*/{}", first.id.name()) }
    }

    /// The first release whose version is not that of the very first.
    fn differing(&self) -> Option<&ShownRow> {
        let first = self.0.first()?;
        self.0.iter().copied().find(|row| row.chart.version != first.chart.version)
    }

    fn link(&self) -> Option<Link> {
        let first = self.0.first()?.id.clone();
        Some(match self.differing().or(self.0.get(1).copied()) {
            Some(other) => Link::Comparison(first, other.id.clone()),
            None => Link::Release(first),
        })
    }

    fn mark(&self) -> Line {
        if self.differing().is_some() { Line::of(Tone::Warn, "≠") } else { Line::default() }
    }

    /// The release in this cluster, or else the cell that says why there is none.
    fn in_cluster(&self, cluster: &ClusterStatus) -> Result<&ShownRow, Line> {
        self.0.iter().copied().find(|row| row.id.cluster == cluster.id).ok_or_else(|| {
            let would_show = cluster.is_listed() && self.0.iter().all(|row| cluster.is_watching(row.id.namespace()));
            if would_show { Line::of(Tone::Dim, "-") } else { Line::of(Tone::Warn, "?") }
        })
    }

    fn cell(&self, cluster: &ClusterStatus) -> Line {
        self.in_cluster(cluster).map_or_else(identity, |row| {
            let (glyph, tone) = row_glyph(row);
            let cell = Line::of(tone, glyph).and(Tone::Plain, format!(" {}", version_of(row)));
            if row.state == State::Ready { cell } else { cell.and(tone, format!(" {}", row.state)) }
        })
    }

    fn narrow_row(&self, list: &ReleaseList) -> NarrowRow {
        let mut versions: Vec<&str> = Vec::new();
        let mut cells = Vec::new();
        for cluster in &list.clusters {
            cells.push(self.in_cluster(cluster).map_or_else(identity, |row| {
                if !versions.contains(&version_of(row)) {
                    versions.push(version_of(row));
                }
                let number = versions.iter().position(|version| *version == version_of(row)).unwrap_or_default();
                let (glyph, tone) = row_glyph(row);
                let is_well = row.state == State::Ready && row.is_judged;
                Line::of(tone, digit(number)).and(tone, if is_well { "" } else { glyph })
            }));
        }
        let versions = match versions.as_slice() {
            [only] => Line::plain(format!(" {only}")),
            several => several.iter().enumerate().fold(Line::default(), |line, (number, version)| {
                line.and(Tone::Dim, format!(" {}=", digit(number))).and(Tone::Plain, version)
            }),
        };
        NarrowRow { mark: self.mark(), label: Line::of(Tone::Strong, self.label()), cells, versions }
    }
}

fn version_of(row: &ShownRow) -> &str {
    if row.chart.version.is_empty() { "none" } else { &row.chart.version }
}

fn digit(version: usize) -> String {
    ('1'..='9').nth(version).unwrap_or('+').into()
}
