//! Finds the chart that Flux would deploy: in an artifact, in Git, or in its repository.

mod finder;
mod package;
mod sources;

pub use finder::{ChartFinder, ChartOrigin, FoundChart};
pub use package::{path_in_artifact, values_files};
pub use sources::{Pull, changes_chart_source};
