//! What identifies a HelmRelease.

use std::fmt;

/// The two API groups that have a HelmRelease kind. They can be installed side by side.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Family {
    Flux,
    Legacy,
}

impl Family {
    pub fn group(self) -> &'static str {
        match self {
            Family::Flux => "helm.toolkit.fluxcd.io",
            Family::Legacy => "helm.fluxcd.io",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct HrKey {
    pub namespace: String,
    pub name: String,
    pub family: Family,
}

impl fmt::Display for HrKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}
