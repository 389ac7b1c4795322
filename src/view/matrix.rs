//! A row for each release and a column for each cluster, so that a promotion that has stopped is plain to see.

use std::collections::{BTreeMap, BTreeSet};

use super::filter::Filter;
use super::glyphs::row_glyph;
use super::page::{Link, Page};
use crate::app::{ReleaseList, ShownRow};
use crate::diagnose::State;
use crate::session::{ReleaseRef, Selection};
use crate::text::{Line, Tone};
use crate::workspace::ClusterStatus;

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
    titles.extend(list.clusters.iter().map(|cluster| title(cluster)));
    let mut table = vec![(titles, None)];
    for group in &groups {
        let mark = if group.differing().is_some() { Line::of(Tone::Warn, "≠") } else { Line::default() };
        let mut cells = vec![mark, Line::of(Tone::Strong, group.label())];
        cells.extend(list.clusters.iter().map(|cluster| group.cell(cluster)));
        table.push((cells, group.link()));
    }
    let mut page = Page::default();
    page.push_table(table, 0);
    page.push_blank();
    page.push(Line::of(Tone::Dim, "≠ the chart versions differ   - not installed   ? cannot be read"));
    page
}

fn title(cluster: &ClusterStatus) -> Line {
    let name = Line::of(Tone::Accent, cluster.id.name());
    if cluster.stale.is_some() { name.and(Tone::Bad, " (stale)") } else { name }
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

    fn cell(&self, cluster: &ClusterStatus) -> Line {
        let Some(row) = self.0.iter().find(|row| row.id.cluster == cluster.id) else {
            let would_show = cluster.is_listed() && self.0.iter().all(|row| cluster.is_watching(row.id.namespace()));
            return if would_show { Line::of(Tone::Dim, "-") } else { Line::of(Tone::Warn, "?") };
        };
        let (glyph, tone) = row_glyph(row);
        let version = if row.chart.version.is_empty() { "none" } else { &row.chart.version };
        let cell = Line::of(tone, glyph).and(Tone::Plain, format!(" {version}"));
        if row.state == State::Ready { cell } else { cell.and(tone, format!(" {}", row.state)) }
    }
}
