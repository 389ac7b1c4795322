//! Renders charts and Kustomizations with the user's own helm and kustomize. They only render: they write nothing.
//!
//! Charts and artifacts are untrusted input. The programs get a private folder, a deadline, and no way to the network.

mod chart;
mod chart_source;
mod endings;
mod git;
mod helm;
mod kustomize;
mod next;
mod post_render;
mod process;
mod relay;
mod renderer;
mod revision;

pub use chart_source::ChartOrigin;
pub use git::{FileLine, GitBuild};
pub use helm::RenderError;
pub use next::{
    Gatherer, GitAnswer, GitMatch, GitQuestion, PreviewInputs, Supposed, WhatIf, WhatIfFile, build_applier,
    describe_changes, fill_encrypted, from_record, reason_to_reinstall,
};
pub use process::clean_up_before_exit;
pub use renderer::{Fields, Readers, Renderer};
pub use revision::{RenderJob, Rendered};
