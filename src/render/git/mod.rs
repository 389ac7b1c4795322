//! Builds a Kustomization's artifact as kustomize-controller does.

mod build;
mod encrypted;
mod layout;
mod places;
mod root;
mod substitute;
mod variables;

pub use build::{BuiltObject, GitBuild, Kustomized};
pub use encrypted::{Ciphertexts, fill_encrypted, has_ciphertext};
pub use layout::SourceLayout;
pub use places::FileLine;
pub use variables::Variables;
