//! What Flux would deploy next, against what is deployed.

mod consequences;
mod crds;
mod inputs;
mod outcome;
mod run;
mod stability;
mod what_if;

pub use outcome::{Consequence, Preview, PreviewFailure, Weight};
pub use run::{Effort, chart_defaults, preview, preview_of_new};
pub use what_if::{WhatIf, WhatIfFile};
