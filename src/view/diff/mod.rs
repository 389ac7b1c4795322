//! Lays a diff out: aligned rows, hunks under their paths, and folds.

mod align;
mod emphasis;
mod hunks;
mod layout;
#[cfg(test)]
mod tests;

pub use align::{Cell, DiffRow};
pub use hunks::{DiffItem, Fold, ShownSide, line_counts};
pub use layout::DiffLayout;
