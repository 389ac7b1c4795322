//! Which controller runs a HelmRelease.

use super::key::Family;
use super::schema::Status;

/// Behaviour follows the controller, and not the API version. `abilities` says how the controllers differ.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ControllerKind {
    /// helm-controller 0.37 and later, which is Flux 2.2 and later.
    Current,
    /// helm-controller before 0.37.
    Old,
    /// Flux 1's helm-operator.
    Legacy,
}

impl ControllerKind {
    /// The fields in the status give the controller away. Until there are any, the API version is the best guess.
    pub(super) fn detect(family: Family, api_version: &str, status: &Status) -> Self {
        let has_history = status.history.iter().any(|entry| entry.version.is_some());
        match family {
            Family::Legacy => Self::Legacy,
            Family::Flux if has_history || status.last_attempted_generation.is_some() => Self::Current,
            Family::Flux if status.last_release_revision.is_some() || api_version.ends_with("/v2beta1") => Self::Old,
            Family::Flux => Self::Current,
        }
    }
}
