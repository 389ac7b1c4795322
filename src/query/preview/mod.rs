//! What Flux would deploy next, against what is deployed.

mod consequences;
mod crds;
mod outcome;
mod run;
mod stability;

pub use outcome::{Consequence, Preview, PreviewFailure, Weight};
pub use run::{Effort, chart_defaults, preview, preview_of_new};
