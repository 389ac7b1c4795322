//! What Flux does once a plan lets it. That is part of the plan's effect, so it goes through the gate too.

mod expectation;
mod kustomization;
mod precautions;
mod release;

pub use expectation::GoAhead;
pub use kustomization::KustomizationSync;
pub use release::Aftermath;
