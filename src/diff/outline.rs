//! What of a diff is shown: hunks under their paths, with unchanged runs and noise folded away.

use std::collections::{HashMap, HashSet};

use super::{Change, Diff, Kind, Noise, Row, Section};
use crate::json::FieldPath;
use crate::text::{Line, Tone, count, stamp};

const CONTEXT: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Fold {
    Lines { section: usize, start: usize },
    Noise,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Both,
    Left,
    Right,
}

#[derive(Clone, Debug)]
pub enum Item {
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
        side: Side,
    },
    Fold {
        fold: Fold,
        label: Line,
    },
}

impl Diff {
    pub fn outline(&self, opened: &HashSet<Fold>) -> Vec<Item> {
        let partial = self.blind_spots.iter().map(|spot| format!("partial: cannot read {}: {}", spot.what, spot.why));
        let mut items: Vec<Item> =
            partial.chain(self.notes.iter().cloned()).map(|note| Item::Note(Line::of(Tone::Warn, note))).collect();
        if self.changes().next().is_none() {
            let verdict =
                if self.blind_spots.is_empty() { "No differences." } else { "No differences in what could be read." };
            items.push(Item::Note(Line::of(Tone::Good, verdict)));
        }
        let shows_noise = opened.contains(&Fold::Noise);
        for (index, section) in self.sections.iter().enumerate() {
            if shows_noise || !section.is_only_noise() || section.object.is_empty() {
                section.outline(index, opened, &mut items);
            }
        }
        items.extend(
            self.noise_label()
                .filter(|_| !shows_noise)
                .map(|label| Item::Fold { fold: Fold::Noise, label: Line::of(Tone::Dim, label) }),
        );
        items.extend(
            (self.unchanged > 0).then(|| Item::Note(Line::of(Tone::Dim, format!("⋯ {} unchanged", self.unchanged)))),
        );
        items
    }

    pub fn row(&self, section: usize, row: usize) -> Option<&Row> {
        self.sections.get(section)?.rows.get(row)
    }

    fn noise_label(&self) -> Option<String> {
        let churned = self
            .sections
            .iter()
            .filter(|section| section.changes.iter().any(|change| change.noise == Some(Noise::ChartVersion)));
        let (only, also): (Vec<_>, Vec<_>) = churned.partition(|section| section.is_only_noise());
        let ignored = self.changes().filter(|(_, change)| change.noise == Some(Noise::Ignored)).count();
        let parts = [
            (!only.is_empty()).then(|| format!("{} changed only chart version labels", count(only.len(), "object"))),
            (!also.is_empty()).then(|| format!("chart version labels also changed on {}", count(also.len(), "object"))),
            (ignored > 0).then(|| format!("{} at ignored paths", count(ignored, "change"))),
        ];
        Some(parts.into_iter().flatten().collect::<Vec<_>>().join("; "))
            .filter(|label| !label.is_empty())
            .map(|label| format!("⋯ {label}"))
    }
}

impl Section {
    pub fn is_only_noise(&self) -> bool {
        self.notes.is_empty() && self.changes.iter().all(|change| change.noise.is_some())
    }

    /// `+3 −1`, counting lines.
    pub fn counts<'a>(rows: impl Iterator<Item = &'a Row>) -> Line {
        let (added, removed) = rows.filter(|row| row.differs).fold((0, 0), |(added, removed), row| {
            (added + usize::from(row.right.is_some()), removed + usize::from(row.left.is_some()))
        });
        Line::of(Tone::Good, format!("+{added}")).and(Tone::Bad, format!(" −{removed}"))
    }

    /// The change that each row belongs to, if it differs.
    fn changes_by_row(&self) -> Vec<Option<&Change>> {
        let mut by_path: HashMap<&[crate::json::Step], &Change> = HashMap::new();
        let mut below: HashMap<&[crate::json::Step], &Change> = HashMap::new();
        for change in &self.changes {
            by_path.insert(&change.path.0, change);
            for ancestor in (0..change.path.0.len()).filter_map(|length| change.path.0.get(..length)) {
                below
                    .entry(ancestor)
                    .and_modify(|kept| *kept = if kept.noise.is_some() { change } else { kept })
                    .or_insert(change);
            }
        }
        let find = |row: &Row| {
            let above = (0..=row.path.0.len()).rev().find_map(|length| by_path.get(row.path.0.get(..length)?));
            above.or(below.get(row.path.0.as_slice())).copied()
        };
        self.rows.iter().map(|row| if row.differs { find(row) } else { None }).collect()
    }

    fn outline(&self, section: usize, opened: &HashSet<Fold>, items: &mut Vec<Item>) {
        let (changes, shows_noise) = (self.changes_by_row(), opened.contains(&Fold::Noise));
        let matters = |(row, change): (&Row, &Option<&Change>)| {
            row.differs && (shows_noise || change.is_none_or(|change| change.noise.is_none()))
        };
        let signal: Vec<usize> = self
            .rows
            .iter()
            .zip(&changes)
            .enumerate()
            .filter(|(_, pair)| matters(*pair))
            .map(|(index, _)| index)
            .collect();
        let notes = self
            .notes
            .iter()
            .map(|note| Item::Note(Line::of(Tone::Warn, format!("{} {note}", self.title()).trim_start())));
        items.extend(notes);
        let gap = |start: usize, end: usize, items: &mut Vec<Item>| {
            let fold = Fold::Lines { section, start };
            if end - start <= 1 || opened.contains(&fold) {
                items.extend((start..end).map(|row| Item::Row { section, row, side: Side::Both }));
            } else {
                items
                    .push(Item::Fold {
                        fold, label: Line::of(Tone::Dim, format!("⋯ {}", count(end - start, "line")))
                    });
            }
        };
        let mut done = 0;
        for hunk in signal.chunk_by(|a, b| b - a <= 2 * CONTEXT + 1) {
            let (Some(first), Some(last)) = (hunk.first(), hunk.last()) else { continue };
            let (start, end) = (first.saturating_sub(CONTEXT), (last + CONTEXT + 1).min(self.rows.len()));
            let heading = self.heading(section, hunk, &changes);
            // An object's first heading also stands for the lines above its first hunk.
            if done == 0 {
                items.push(heading);
                gap(done, start, items);
            } else {
                gap(done, start, items);
                items.push(heading);
            }
            for row in start..end {
                items.push(Item::Row { section, row, side: Side::Both });
                let (own, next) = (changes.get(row).copied().flatten(), changes.get(row + 1).copied().flatten());
                let ends_change = own.filter(|own| next.is_none_or(|next| !std::ptr::eq(*own, next)));
                items.extend(
                    ends_change
                        .and_then(remark)
                        .map(|remark| Item::Note(Line::indent(7).and(Tone::Accent, format!("↳ {remark}")))),
                );
            }
            done = end;
        }
        if !signal.is_empty() || self.object.is_empty() {
            gap(done, self.rows.len(), items);
        }
    }

    fn heading(&self, section: usize, hunk: &[usize], changes: &[Option<&Change>]) -> Item {
        let rows = || hunk.iter().filter_map(|index| self.rows.get(*index));
        let mut changes = hunk.iter().filter_map(|index| *changes.get(*index)?);
        let common = |a: FieldPath, b: FieldPath| {
            FieldPath(a.0.into_iter().zip(b.0).take_while(|(a, b)| a == b).map(|(step, _)| step).collect())
        };
        let path = match rows().map(|row| FieldPath::clone(&row.path)).reduce(common).unwrap_or_default().to_string() {
            _ if self.changes.first().is_some_and(|change| change.path.0.is_empty() && change.kind == Kind::Added) => {
                "added".into()
            }
            _ if self
                .changes
                .first()
                .is_some_and(|change| change.path.0.is_empty() && change.kind == Kind::Removed) =>
            {
                "removed".into()
            }
            path if path.is_empty() => crate::text::some_of(
                rows().filter_map(|row| row.path.keys().next()).collect::<std::collections::BTreeSet<_>>(),
                4,
            ),
            path => path,
        };
        let title = Line::of(Tone::Strong, self.title())
            .and(Tone::Plain, if self.object.is_empty() { "" } else { "  " })
            .and(Tone::Accent, path);
        let restarts =
            Line::of(Tone::Warn, if changes.any(|change| change.restarts_pods) { "↻ restarts pods  " } else { "" });
        Item::Heading { section, title, counts: restarts.append(Self::counts(rows())) }
    }
}

fn remark(change: &Change) -> Option<String> {
    let type_of = |value: &serde_json::Value| match value {
        serde_json::Value::String(_) => "string",
        serde_json::Value::Number(_) => "number",
        serde_json::Value::Bool(_) => "boolean",
        _ => "null",
    };
    let parts = [
        (change.kind == Kind::Retyped)
            .then(|| format!("only the type changed: {} → {}", type_of(&change.before), type_of(&change.after))),
        change.source.as_ref().map(|source| format!("from {source}")),
        change.owner.as_ref().map(|owner| {
            format!(
                "set by {}{}",
                owner.manager,
                owner.time.map(|time| format!(" at {}", stamp(time))).unwrap_or_default()
            )
        }),
    ];
    Some(parts.into_iter().flatten().collect::<Vec<_>>().join(", ")).filter(|remark| !remark.is_empty())
}
