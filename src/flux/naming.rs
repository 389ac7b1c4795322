//! Which Helm release a HelmRelease means. Each generation has its own rules.

use sha2::{Digest, Sha256};

use super::attempts::ReportedRevision;
use super::controller_kind::ControllerKind;
use super::key::HrKey;
use super::schema::{Spec, Status};
use crate::k8s::non_empty;
use crate::text::hex;

const LONGEST_NAME: usize = 53;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Claim {
    pub release: String,
    pub storage_namespace: String,
    pub target_namespace: String,
}

impl Claim {
    /// The release that the spec asks for.
    pub(super) fn wanted(key: &HrKey, spec: &Spec, controller: ControllerKind) -> Self {
        let target = non_empty(&spec.target_namespace).unwrap_or(&key.namespace);
        let storage = if controller.abilities().stores_in_target_namespace {
            target
        } else {
            non_empty(&spec.storage_namespace).unwrap_or(&key.namespace)
        };
        let mut release = match non_empty(&spec.release_name) {
            Some(name) => name.to_owned(),
            None => default_name(key, non_empty(&spec.target_namespace), controller),
        };
        if controller.abilities().shortens_release_names {
            release = shortened(release);
        }
        Self { release, storage_namespace: storage.into(), target_namespace: target.into() }
    }

    /// The release that the status says exists now, which differs while a rename is pending.
    pub(super) fn recorded(&self, status: &Status, newest: Option<&ReportedRevision>) -> Option<Self> {
        let storage_namespace = non_empty(&status.storage_namespace).unwrap_or(&self.storage_namespace).to_owned();
        if let Some(snapshot) = newest {
            let release = snapshot.release.clone();
            return Some(Self { release, storage_namespace, target_namespace: snapshot.namespace.clone() });
        }
        let release = non_empty(&status.release_name)?.to_owned();
        Some(Self { release, storage_namespace, target_namespace: self.target_namespace.clone() })
    }
}

fn default_name(key: &HrKey, target: Option<&str>, controller: ControllerKind) -> String {
    let HrKey { namespace, name, .. } = key;
    match (controller, target) {
        (ControllerKind::Current | ControllerKind::Old, Some(target)) => format!("{target}-{name}"),
        (ControllerKind::Current | ControllerKind::Old, None) => name.clone(),
        (ControllerKind::Legacy, Some(target)) if target != namespace => format!("{namespace}-{target}-{name}"),
        (ControllerKind::Legacy, _) => format!("{namespace}-{name}"),
    }
}

fn shortened(name: String) -> String {
    if name.len() <= LONGEST_NAME {
        return name;
    }
    let start = name.get(..40).unwrap_or(&name);
    let digest = hex(&Sha256::digest(&name));
    format!("{start}-{digest:.12}")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::flux::key::Family;
    use crate::k8s::lenient;

    #[test]
    fn each_generation_names_its_release_its_own_way() {
        let long = "release-name-with-very-long-name-which-is-longer-than-53-characters";
        for (controller, spec, release, storage) in [
            (ControllerKind::Current, json!({}), "web", "own"),
            (ControllerKind::Current, json!({"targetNamespace": "own"}), "own-web", "own"),
            (ControllerKind::Current, json!({"targetNamespace": "t", "storageNamespace": "s"}), "t-web", "s"),
            (
                ControllerKind::Current,
                json!({"releaseName": long}),
                "release-name-with-very-long-name-which-i-788ca0d0d7b0",
                "own",
            ),
            (ControllerKind::Old, json!({"releaseName": long}), long, "own"),
            (ControllerKind::Legacy, json!({}), "own-web", "own"),
            (ControllerKind::Legacy, json!({"targetNamespace": "t"}), "own-t-web", "t"),
        ] {
            let key = HrKey { namespace: "own".into(), name: "web".into(), family: Family::Flux };
            let claim = Claim::wanted(&key, &lenient(&spec), controller);
            assert_eq!((claim.release.as_str(), claim.storage_namespace.as_str()), (release, storage));
        }
    }
}
