//! One section of a diff: its changed rows under their paths, with the unchanged runs folded away.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ops::Range;

use serde_json::Value;

use super::align::DiffRow;
use crate::diff::{Change, ChangeKind, Section};
use crate::json::{FieldPath, Segment};
use crate::text::{Line, Tone, count, some_of, stamp};

/// Something that is hidden until it is opened.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Fold {
    /// A run of unchanged rows.
    Lines { section: usize, start: usize },
    /// Chart version labels and ignored paths.
    Noise,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ShownSide {
    Both,
    Left,
    Right,
}

#[derive(Clone, Debug)]
pub enum DiffItem {
    Note(Line),
    Heading {
        section: usize,
        title: Line,
        counts: Line,
    },
    /// In a unified layout, a row that differs comes twice: once for each side.
    Row {
        section: usize,
        row: usize,
        side: ShownSide,
    },
    Fold {
        fold: Fold,
        label: Line,
    },
}

/// How many unchanged rows are shown on each side of a change.
const CONTEXT: usize = 3;

/// Changes that are near each other. All are numbers of rows.
struct Hunk<'a> {
    changed: &'a [usize],
    /// The hidden rows above it.
    gap: Range<usize>,
    /// With the unchanged rows around it.
    rows: Range<usize>,
}

pub struct Hunks<'a> {
    index: usize,
    section: &'a Section,
    rows: &'a [DiffRow],
    /// The change that each row belongs to, if it differs.
    changes: Vec<Option<&'a Change>>,
    opened: &'a HashSet<Fold>,
}

impl<'a> Hunks<'a> {
    pub fn new(index: usize, section: &'a Section, rows: &'a [DiffRow], opened: &'a HashSet<Fold>) -> Self {
        Self { index, section, rows, changes: changes_by_row(section, rows), opened }
    }

    pub fn add_to(&self, items: &mut Vec<DiffItem>) {
        items.extend(self.section.titled_notes().map(|note| DiffItem::Note(Line::of(Tone::Warn, note))));
        let changed: Vec<usize> = (0..self.rows.len()).filter(|row| self.is_shown_as_changed(*row)).collect();
        let mut hunks: Vec<Hunk> = Vec::new();
        for changed in changed.chunk_by(|a, b| b - a <= 2 * CONTEXT + 1) {
            let (Some(first), Some(last)) = (changed.first(), changed.last()) else { continue };
            let rows = first.saturating_sub(CONTEXT)..(last + CONTEXT + 1).min(self.rows.len());
            hunks.push(Hunk { changed, gap: hunks.last().map_or(0, |earlier| earlier.rows.end)..rows.start, rows });
        }
        let end = hunks.last().map(|last| last.rows.end);
        // What a person has changed comes before the checksums that follow from it, and an image before all else.
        hunks.sort_by_key(|hunk| {
            let changes = || hunk.changed.iter().map(|row| self.change_of(*row));
            let has_image = changes().flatten().any(Change::is_image);
            (
                changes().all(|change| change.is_some_and(Change::is_side_effect)),
                !(has_image && self.section.restarts_pods()),
            )
        });
        let mut shown_until = None;
        for Hunk { changed, gap, rows } in hunks {
            // Hidden lines stand between two hunks only if those are neighbours in the document.
            if shown_until.replace(rows.end) != Some(gap.start) {
                items.push(self.heading(changed));
                self.add_gap(gap, items);
            } else {
                self.add_gap(gap, items);
                items.push(self.heading(changed));
            }
            self.add_rows(rows.clone(), items);
            if end == Some(rows.end) {
                self.add_gap(rows.end..self.rows.len(), items);
            }
        }
        // A lone line is never hidden, and would seem to belong to the section above.
        if end.is_none() && self.section.object.is_empty() && (self.index == 0 || self.rows.len() > 1) {
            self.add_gap(0..self.rows.len(), items);
        }
    }

    fn change_of(&self, row: usize) -> Option<&'a Change> {
        *self.changes.get(row)?
    }

    fn is_shown_as_changed(&self, row: usize) -> bool {
        let is_noise = self.change_of(row).is_some_and(|change| change.noise.is_some());
        self.rows.get(row).is_some_and(|row| row.differs) && (!is_noise || self.opened.contains(&Fold::Noise))
    }

    fn row_item(&self, row: usize) -> DiffItem {
        DiffItem::Row { section: self.index, row, side: ShownSide::Both }
    }

    fn add_gap(&self, rows: Range<usize>, items: &mut Vec<DiffItem>) {
        let fold = Fold::Lines { section: self.index, start: rows.start };
        if rows.len() <= 1 || self.opened.contains(&fold) {
            items.extend(rows.map(|row| self.row_item(row)));
        } else {
            items.push(DiffItem::Fold {
                fold, label: Line::of(Tone::Dim, format!("⋯ {}", count(rows.len(), "line")))
            });
        }
    }

    fn add_rows(&self, rows: Range<usize>, items: &mut Vec<DiffItem>) {
        for row in rows {
            items.push(self.row_item(row));
            let Some(change) = self.change_of(row) else { continue };
            let goes_on = self.change_of(row + 1).is_some_and(|next| std::ptr::eq(change, next));
            if !goes_on && let Some(remark) = remark(change) {
                items.push(DiffItem::Note(Line::indent(7).and(Tone::Accent, format!("↳ {remark}"))));
            }
        }
    }

    fn heading(&self, hunk: &[usize]) -> DiffItem {
        let rows: Vec<&DiffRow> = hunk.iter().filter_map(|row| self.rows.get(*row)).collect();
        let mut title = Line::of(Tone::Strong, self.section.title());
        if !self.section.object.is_empty() {
            title = title.and(Tone::Plain, "  ");
        }
        let mut counts = Line::default();
        if hunk.iter().filter_map(|row| self.change_of(*row)).any(|change| change.restarts_pods) {
            counts = counts.and(Tone::Warn, "↻ restarts pods  ");
        }
        DiffItem::Heading {
            section: self.index,
            title: title.and(Tone::Accent, self.place_of(&rows)),
            counts: counts.append(line_counts(rows)),
        }
    }

    /// Where in the document these rows are.
    fn place_of(&self, rows: &[&DiffRow]) -> String {
        match self.section.changes.first().filter(|change| change.is_whole()).map(|change| change.kind) {
            Some(ChangeKind::Added) => return "added".into(),
            Some(ChangeKind::Removed) => return "removed".into(),
            Some(ChangeKind::Changed | ChangeKind::Retyped) | None => {}
        }
        let common = rows.iter().map(|row| FieldPath::clone(&row.path)).reduce(common_start).unwrap_or_default();
        if !common.0.is_empty() {
            return common.to_string();
        }
        let top_keys: BTreeSet<&str> = rows.iter().filter_map(|row| row.path.keys().next()).collect();
        some_of(top_keys, 4)
    }
}

/// `+3 −1`, counting lines.
pub fn line_counts<'a>(rows: impl IntoIterator<Item = &'a DiffRow>) -> Line {
    let mut added = 0;
    let mut removed = 0;
    for row in rows.into_iter().filter(|row| row.differs) {
        added += usize::from(row.right.is_some());
        removed += usize::from(row.left.is_some());
    }
    Line::of(Tone::Good, format!("+{added}")).and(Tone::Bad, format!(" −{removed}"))
}

fn common_start(a: FieldPath, b: FieldPath) -> FieldPath {
    FieldPath(a.0.into_iter().zip(b.0).take_while(|(a, b)| a == b).map(|(step, _)| step).collect())
}

fn changes_by_row<'a>(section: &'a Section, rows: &[DiffRow]) -> Vec<Option<&'a Change>> {
    let mut at: HashMap<&[Segment], &Change> = HashMap::new();
    // For each map or list, a change inside it. One that is not noise is preferred.
    let mut inside: HashMap<&[Segment], &Change> = HashMap::new();
    for change in &section.changes {
        let steps = change.path.0.as_slice();
        at.insert(steps, change);
        for ancestor in (0..steps.len()).filter_map(|length| steps.get(..length)) {
            let kept = inside.entry(ancestor).or_insert(change);
            if kept.noise.is_some() {
                *kept = change;
            }
        }
    }
    let find = |row: &DiffRow| {
        let steps = row.path.0.as_slice();
        let around = (0..=steps.len()).rev().find_map(|length| at.get(steps.get(..length)?));
        around.or(inside.get(steps)).copied()
    };
    rows.iter().map(|row| if row.differs { find(row) } else { None }).collect()
}

fn remark(change: &Change) -> Option<String> {
    let mut parts = Vec::new();
    if change.kind == ChangeKind::Retyped {
        parts.push(format!("only the type changed: {} → {}", type_of(&change.before), type_of(&change.after)));
    }
    if change.is_made_anew {
        parts.push("changes at every upgrade".into());
    }
    if let Some(source) = &change.source {
        parts.push(format!("from {source}"));
    }
    if let Some(owner) = &change.owner {
        let time = owner.time.map(|time| format!(" at {}", stamp(time))).unwrap_or_default();
        parts.push(format!("set by {}{time}", owner.manager));
    }
    (!parts.is_empty()).then(|| parts.join(", "))
}

fn type_of(value: &Value) -> &'static str {
    match value {
        Value::String(_) => "string",
        Value::Number(_) => "number",
        Value::Bool(_) => "boolean",
        Value::Null => "null",
        Value::Array(_) => "list",
        Value::Object(_) => "map",
    }
}
