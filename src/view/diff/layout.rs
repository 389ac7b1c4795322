//! A whole diff as a list of items, side by side or in one column.

use std::collections::{BTreeSet, HashSet};

use unicode_width::UnicodeWidthStr;

use super::align::{self, Cell, DiffRow};
use super::hunks::{DiffItem, Fold, Hunks, ShownSide};
use crate::diff::{Diff, Noise, Section};
use crate::redact::Redacted;
use crate::text::{Line, Tone, count};

const LONGEST_WORD: usize = 32;
const MOST_WORDS_IN_LINE: usize = 8;

pub struct DiffLayout {
    pub diff: Redacted<Diff>,
    /// The aligned rows of each section.
    rows: Vec<Vec<DiffRow>>,
    /// The columns of the changed words, and the width of the line that each is in.
    changed_words: BTreeSet<(usize, usize, usize)>,
    /// For the diffs of several releases: the lines above each, and how many sections it has.
    groups: Vec<(Vec<Line>, usize)>,
}

impl DiffLayout {
    /// Aligning takes time, so this is not for the drawing path.
    pub fn new(diff: Redacted<Diff>) -> Self {
        let rows: Vec<_> = diff.sections.iter().map(|section| align::rows(&section.content)).collect();
        let shown = diff.sections.iter().zip(&rows).filter(|(section, _)| !section.is_only_noise());
        let cells = shown.flat_map(|(_, rows)| rows).flat_map(|row| row.left.iter().chain(&row.right));
        let changed_words = cells.flat_map(changed_words).collect();
        Self { diff, rows, changed_words, groups: Vec::new() }
    }

    pub fn in_groups(self, groups: Vec<(Vec<Line>, usize)>) -> Self {
        Self { groups, ..self }
    }

    /// Whether wrapping at `narrow` columns splits a changed word in a line that `wide` columns would hold.
    pub fn breaks_changed_word(&self, narrow: usize, wide: usize) -> bool {
        self.changed_words.iter().any(|&(start, end, line)| start < narrow && narrow < end && line <= wide)
    }

    pub fn rows(&self, section: usize) -> &[DiffRow] {
        self.rows.get(section).map_or(&[], Vec::as_slice)
    }

    pub fn row(&self, section: usize, row: usize) -> Option<&DiffRow> {
        self.rows(section).get(row)
    }

    fn cell(&self, section: usize, row: usize, side: ShownSide) -> Option<&Cell> {
        let row = self.row(section, row)?;
        match side {
            ShownSide::Left => row.left.as_ref(),
            ShownSide::Right | ShownSide::Both => row.right.as_ref(),
        }
    }

    pub fn outline(&self, opened: &HashSet<Fold>) -> Vec<DiffItem> {
        let diff = &self.diff;
        let mut items = Vec::new();
        for spot in &diff.blind_spots {
            items.push(DiffItem::Note(Line::of(
                Tone::Warn,
                format!("partial: cannot read {}: {}", spot.what, spot.why),
            )));
        }
        items.extend(diff.notes.iter().map(|note| DiffItem::Note(Line::of(Tone::Warn, note))));
        if diff.changes().next().is_none() && self.groups.is_empty() {
            items.push(DiffItem::Note(match diff.if_empty {
                Some(text) => Line::of(Tone::Warn, text),
                None if !diff.blind_spots.is_empty() => Line::of(Tone::Warn, "No differences in what could be read."),
                // The notes say what was left out.
                None if !diff.notes.is_empty() => Line::of(Tone::Warn, "No differences in what was compared."),
                None => Line::of(Tone::Good, "No differences."),
            }));
        }
        let shows_noise = opened.contains(&Fold::Noise);
        let mut sections = diff.sections.iter().enumerate();
        for (lines, size) in self.groups.iter().chain([&(Vec::new(), usize::MAX)]) {
            let blank = lines.first().map(|_| Line::default());
            items.extend(blank.into_iter().chain(lines.iter().cloned()).map(DiffItem::Note));
            for (index, section) in sections.by_ref().take(*size) {
                if shows_noise || !section.is_only_noise() || section.object.is_empty() {
                    Hunks::new(index, section, self.rows(index), opened).add_to(&mut items);
                }
            }
        }
        if !shows_noise && let Some(label) = noise_label(diff) {
            items.push(DiffItem::Fold { fold: Fold::Noise, label: Line::of(Tone::Dim, label) });
        }
        if diff.unchanged > 0 {
            items.push(DiffItem::Note(Line::of(Tone::Dim, format!("⋯ {} unchanged", diff.unchanged))));
        }
        items
    }

    /// The outline with each run of changed rows split into what went and then what came.
    pub fn unified_outline(&self, opened: &HashSet<Fold>) -> Vec<DiffItem> {
        let mut items = Vec::new();
        for run in self.outline(opened).chunk_by(|a, b| self.differs(a) && self.differs(b)) {
            if run.iter().any(|item| self.differs(item)) {
                items.extend(run.iter().filter_map(|item| self.one_side(item, ShownSide::Left)));
                items.extend(run.iter().filter_map(|item| self.one_side(item, ShownSide::Right)));
            } else {
                items.extend_from_slice(run);
            }
        }
        items
    }

    fn differs(&self, item: &DiffItem) -> bool {
        let DiffItem::Row { section, row, .. } = *item else { return false };
        self.row(section, row).is_some_and(|row| row.differs)
    }

    fn one_side(&self, item: &DiffItem, side: ShownSide) -> Option<DiffItem> {
        let DiffItem::Row { section, row, .. } = *item else { return None };
        self.cell(section, row, side)?;
        Some(DiffItem::Row { section, row, side })
    }

    /// The diff in one column, for pipes, the clipboard and reports.
    pub fn unified(&self, opened: &HashSet<Fold>) -> Vec<Line> {
        let mut lines = vec![
            Line::of(Tone::Strong, format!("--- {}", self.diff.before)),
            Line::of(Tone::Strong, format!("+++ {}", self.diff.after)),
        ];
        lines.extend(self.unified_outline(opened).into_iter().filter_map(|item| self.unified_line(item)));
        lines
    }

    fn unified_line(&self, item: DiffItem) -> Option<Line> {
        match item {
            DiffItem::Note(line) | DiffItem::Fold { label: line, .. } => Some(line),
            DiffItem::Heading { title, counts, .. } => {
                Some(Line::of(Tone::Dim, "@@ ").append(title).and(Tone::Plain, "  ").append(counts))
            }
            DiffItem::Row { section, row, side } => {
                let (tone, sign) = match side {
                    ShownSide::Both => (Tone::Plain, " "),
                    ShownSide::Left => (Tone::Bad, "-"),
                    ShownSide::Right => (Tone::Good, "+"),
                };
                let cell = self.cell(section, row, side)?;
                Some(Line::of(tone, format!("{sign} {}", cell.text).trim_end()))
            }
        }
    }
}

/// Longer changes, such as checksums, are not read as words.
fn changed_words(cell: &Cell) -> impl Iterator<Item = (usize, usize, usize)> {
    let column = |byte: usize| cell.text.get(..byte).map_or(byte, UnicodeWidthStr::width);
    let words = cell.emphasis.iter().filter(|bytes| bytes.len() <= LONGEST_WORD).take(MOST_WORDS_IN_LINE);
    words.map(move |bytes| (column(bytes.start), column(bytes.end), cell.text.width()))
}

fn noise_label(diff: &Diff) -> Option<String> {
    let has_new_labels = |section: &&Section| section.changes.iter().any(|it| it.noise == Some(Noise::ChartVersion));
    let relabelled: Vec<&Section> = diff.sections.iter().filter(has_new_labels).collect();
    let only = relabelled.iter().filter(|section| section.is_only_noise()).count();
    let also = relabelled.len() - only;
    let folded = |noise: Noise| diff.changes().filter(|(_, change)| change.noise == Some(noise)).count();
    let ignored = folded(Noise::Ignored);
    let mut parts = Vec::new();
    if only > 0 {
        parts.push(format!("{} changed only chart version labels", count(only, "object")));
    }
    if also > 0 {
        parts.push(format!("chart version labels also changed on {}", count(also, "object")));
    }
    if folded(Noise::HookName) > 0 {
        parts.push(format!("{} got a new random name", count(folded(Noise::HookName), "hook")));
    }
    if folded(Noise::Names) > 0 {
        parts.push(format!("{} in the releases' own names and namespaces", count(folded(Noise::Names), "difference")));
    }
    if ignored > 0 {
        parts.push(format!("{} at ignored paths", count(ignored, "change")));
    }
    (!parts.is_empty()).then(|| format!("⋯ {}", parts.join("; ")))
}
