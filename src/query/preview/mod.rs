//! What Flux would deploy next, against what is deployed.

mod affected;
mod checkout;
mod consequences;
mod crds;
mod outcome;
mod run;
mod stability;
mod summary;
mod trial;
mod uninstall;

pub use affected::{CheckoutScope, Named};
pub use checkout::{CheckoutPreview, CheckoutRequest, ReleasePreview, Severity, preview_checkout, preview_in_checkout};
pub use outcome::{Consequence, Preview, PreviewFailure, Weight};
pub use run::{Effort, chart_defaults, preview, preview_of_new};
pub use summary::{CheckoutSummary, KustomizationFailure};
