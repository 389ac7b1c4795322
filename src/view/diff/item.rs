//! The entries that a diff is shown as.

use crate::text::Line;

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
