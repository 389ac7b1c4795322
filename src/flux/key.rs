//! What identifies a HelmRelease, and what identifies the object that applies another one.

use std::fmt;

use serde_json::Value;
use strum::{Display, EnumString, IntoStaticStr};

use crate::k8s::ApplierLabels;

/// The two API groups that have a HelmRelease kind. They can be installed side by side.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Family {
    Flux,
    Legacy,
}

impl Family {
    pub const fn group(self) -> &'static str {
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Display, EnumString, IntoStaticStr)]
pub enum ApplierKind {
    /// Flux Operator's.
    ResourceSet,
    Kustomization,
    /// An umbrella release, whose chart holds other Flux objects.
    HelmRelease,
}

impl ApplierKind {
    pub fn group(self) -> &'static str {
        self.labels().group
    }

    pub fn labels(self) -> ApplierLabels {
        match self {
            Self::ResourceSet => ApplierLabels::RESOURCE_SET,
            Self::Kustomization => ApplierLabels::KUSTOMIZATION,
            Self::HelmRelease => ApplierLabels::HELM_RELEASE,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ApplierKey {
    pub kind: ApplierKind,
    pub namespace: String,
    pub name: String,
}

impl ApplierKey {
    /// What an object's labels say applied it.
    pub fn of(object: &Value) -> Option<Self> {
        [ApplierKind::ResourceSet, ApplierKind::Kustomization, ApplierKind::HelmRelease].into_iter().find_map(|kind| {
            let (namespace, name) = kind.labels().read(object)?;
            Some(Self { kind, namespace: namespace.into(), name: name.into() })
        })
    }

    pub fn as_helm_release(&self) -> Option<HrKey> {
        match self.kind {
            ApplierKind::HelmRelease => {
                Some(HrKey { namespace: self.namespace.clone(), name: self.name.clone(), family: Family::Flux })
            }
            ApplierKind::ResourceSet | ApplierKind::Kustomization => None,
        }
    }
}

impl fmt::Display for ApplierKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}/{}", self.kind, self.namespace, self.name)
    }
}
