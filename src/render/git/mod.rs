//! Builds a Kustomization's artifact as kustomize-controller does.

mod build;
mod layout;
mod substitute;
mod variables;

pub use build::GitBuild;
pub use layout::FileLine;
pub use variables::Variables;
