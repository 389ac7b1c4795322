//! A diff in one column: for narrow terminals, pipes, the clipboard and reports.

use std::collections::HashSet;

use super::{Cell, Diff, Fold, Item, Side};
use crate::text::{Line, Tone};

impl Diff {
    /// The outline with each run of changed rows split into what went and then what came.
    pub fn unified_outline(&self, opened: &HashSet<Fold>) -> Vec<Item> {
        let differs = |item: &Item| matches!(item, Item::Row { section, row, .. } if self.row(*section, *row).is_some_and(|row| row.differs));
        let mut items = Vec::new();
        for run in self.outline(opened).chunk_by(|a, b| differs(a) && differs(b)) {
            if !run.iter().any(differs) {
                items.extend_from_slice(run);
                continue;
            }
            for side in [Side::Left, Side::Right] {
                items.extend(run.iter().filter_map(|item| match *item {
                    Item::Row { section, row, .. } => {
                        self.cell(section, row, side).map(|_| Item::Row { section, row, side })
                    }
                    _ => None,
                }));
            }
        }
        items
    }

    pub fn cell(&self, section: usize, row: usize, side: Side) -> Option<&Cell> {
        let row = self.row(section, row)?;
        if side == Side::Left { row.left.as_ref() } else { row.right.as_ref() }
    }

    pub fn unified(&self, opened: &HashSet<Fold>) -> Vec<Line> {
        let line = |item: Item| match item {
            Item::Note(line) | Item::Fold { label: line, .. } => Some(line),
            Item::Heading { title, counts, .. } => {
                Some(Line::of(Tone::Dim, "@@ ").append(title).and(Tone::Plain, "  ").append(counts))
            }
            Item::Row { section, row, side } => {
                let (tone, sign) = match side {
                    Side::Both => (Tone::Plain, " "),
                    Side::Left => (Tone::Bad, "-"),
                    Side::Right => (Tone::Good, "+"),
                };
                self.cell(section, row, side).map(|cell| Line::of(tone, format!("{sign} {}", cell.text).trim_end()))
            }
        };
        let titles = [
            Line::of(Tone::Strong, format!("--- {}", self.before)),
            Line::of(Tone::Strong, format!("+++ {}", self.after)),
        ];
        titles.into_iter().chain(self.unified_outline(opened).into_iter().filter_map(line)).collect()
    }
}
