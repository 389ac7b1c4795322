//! Which release a live object belongs to, according to the marks on it.

use std::fmt;

use serde_json::Value;

use super::key::{Family, HrKey};
use crate::json::Json;
use crate::k8s::{RELEASE_NAME, RELEASE_NAMESPACE};

/// The legacy operator's mark on live objects: `<namespace>:helmrelease/<name>`.
pub const ANTECEDENT: &str = "helm.fluxcd.io/antecedent";

/// What the marks on an object can name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Owner {
    /// The namespace is the one that the release deploys to, which need not be where its records are.
    Release { namespace: String, name: String },
    /// Helm before 3.2 marked nothing, so the legacy operator's mark may be the only one.
    Legacy(HrKey),
    /// A release that was copied to this namespace. There, and only there, the original's marks stand for it.
    Copy { namespace: String, original: Box<Owner> },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ownership {
    Ours,
    Other(Owner),
    Unmarked,
}

impl Owner {
    pub fn release(namespace: &str, name: &str) -> Self {
        Self::Release { namespace: namespace.into(), name: name.into() }
    }

    /// The legacy HelmRelease that an object names, whatever Helm's own marks say.
    pub fn antecedent(live: &Value) -> Option<HrKey> {
        let (namespace, name) = live.annotation(ANTECEDENT)?.split_once(":helmrelease/")?;
        Some(HrKey { namespace: namespace.into(), name: name.into(), family: Family::Legacy })
    }

    fn is_meant_by(&self, mark: &Owner, live: &Value) -> bool {
        match self {
            Self::Copy { namespace, original } => live.namespace() == namespace && **original == *mark,
            Self::Release { .. } | Self::Legacy(_) => self == mark,
        }
    }

    pub fn of(live: &Value) -> Option<Self> {
        match live.annotation(RELEASE_NAME) {
            Some(name) => Some(Self::release(live.annotation(RELEASE_NAMESPACE).unwrap_or_default(), name)),
            None => Self::antecedent(live).map(Self::Legacy),
        }
    }
}

impl Ownership {
    pub fn of(live: &Value, ours: &[Owner]) -> Self {
        match Owner::of(live) {
            None => Self::Unmarked,
            Some(owner) if ours.iter().any(|own| own.is_meant_by(&owner, live)) => Self::Ours,
            Some(owner) => Self::Other(owner),
        }
    }
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Release { namespace, name } => write!(f, "release {namespace}/{name}"),
            Self::Legacy(key) => write!(f, "legacy HelmRelease {key}"),
            Self::Copy { namespace, original } => write!(f, "the copy of {original} in {namespace}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_release_is_a_namespace_and_a_name() {
        let legacy =
            |name: &str| Owner::Legacy(HrKey { namespace: "shop".into(), name: name.into(), family: Family::Legacy });
        let ours = [Owner::release("shop", "web"), legacy("web")];
        let other = |namespace, name| Ownership::Other(Owner::release(namespace, name));
        for (annotations, expected) in [
            (json!({RELEASE_NAME: "web", RELEASE_NAMESPACE: "shop"}), Ownership::Ours),
            (json!({RELEASE_NAME: "web", RELEASE_NAMESPACE: "blog"}), other("blog", "web")),
            (json!({RELEASE_NAME: "api", RELEASE_NAMESPACE: "shop"}), other("shop", "api")),
            (json!({RELEASE_NAME: "web"}), other("", "web")),
            (json!({ANTECEDENT: "shop:helmrelease/web"}), Ownership::Ours),
            (json!({ANTECEDENT: "shop:helmrelease/api"}), Ownership::Other(legacy("api"))),
            (
                json!({ANTECEDENT: "shop:helmrelease/web", RELEASE_NAME: "api", RELEASE_NAMESPACE: "shop"}),
                other("shop", "api"),
            ),
            (json!({}), Ownership::Unmarked),
        ] {
            assert_eq!(Ownership::of(&json!({"metadata": {"annotations": annotations}}), &ours), expected);
        }
    }
}
