//! Renders charts and Kustomizations with the user's own helm and kustomize. They only render: they write nothing.
//!
//! Charts and artifacts are untrusted input. The programs get a private folder, a deadline, and no way to the network.
//! The one exception is `helm pull`.

mod chart;
mod charts;
mod checkout;
mod endings;
mod error;
mod git;
mod helm;
mod kustomize;
mod next;
mod post_render;
mod probe;
mod process;
mod pull;
mod relay;
mod renderer;
mod revision;
mod served;
mod settings;
mod upcoming;

pub use charts::{ChartOrigin, Pull, changes_chart_source, path_in_artifact, values_files};
pub use checkout::{CheckoutBuild, NoCheckout, ObjectChange, Synced, WorkTree};
pub use error::RenderError;
pub use git::{FileLine, GitBuild, fill_encrypted};
pub use next::{
    Gatherer, GitAnswer, GitMatch, GitQuestion, PreviewInputs, Supposed, WhatIf, WhatIfFile, applier_of,
    describe_changes, from_record, reason_to_reinstall,
};
pub use process::clean_up_before_exit;
pub use renderer::{Fields, Readers, Renderer};
pub use revision::RenderJob;
pub use settings::{CrdPolicy, PostRendering, Settings, had_hooks_post_rendered};
pub use upcoming::{Fate, Upcoming};
