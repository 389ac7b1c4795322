//! Which Helm release a HelmRelease means. Each generation has its own rules.

use serde_json::Value;
use sha2::{Digest, Sha256};

use super::{Generation, Snapshot};
use crate::json::Json;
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
    pub fn wanted(object: &Value, generation: Generation) -> Self {
        let (own, name, set_target) = (object.namespace(), object.name(), object.some_text("spec.targetNamespace"));
        let target = set_target.unwrap_or(own);
        let release = match (object.some_text("spec.releaseName"), generation) {
            (Some(release), _) => release.to_owned(),
            (None, Generation::Legacy) if target == own => format!("{own}-{name}"),
            (None, Generation::Legacy) => format!("{own}-{target}-{name}"),
            (None, _) => set_target.map_or_else(|| name.to_owned(), |target| format!("{target}-{name}")),
        };
        let storage = if generation == Generation::Legacy {
            target
        } else {
            object.some_text("spec.storageNamespace").unwrap_or(own)
        };
        Self {
            release: if generation == Generation::Current { shortened(release) } else { release },
            storage_namespace: storage.into(),
            target_namespace: target.into(),
        }
    }

    /// The release that the status says exists now, which differs while a rename is pending.
    pub fn recorded(&self, object: &Value, newest: Option<&Snapshot>) -> Option<Self> {
        let (release, target) = match newest {
            Some(snapshot) => (snapshot.release.as_str(), snapshot.namespace.as_str()),
            None => (object.some_text("status.releaseName")?, self.target_namespace.as_str()),
        };
        let storage = object.some_text("status.storageNamespace").unwrap_or(&self.storage_namespace);
        Some(Self { release: release.into(), storage_namespace: storage.into(), target_namespace: target.into() })
    }
}

fn shortened(name: String) -> String {
    if name.len() <= LONGEST_NAME {
        return name;
    }
    format!("{}-{:.12}", name.get(..40).unwrap_or(&name), hex(&Sha256::digest(&name)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_generation_names_its_release_its_own_way() {
        let long = "release-name-with-very-long-name-which-is-longer-than-53-characters";
        for (generation, spec, release, storage) in [
            (Generation::Current, json!({}), "web", "own"),
            (Generation::Current, json!({"targetNamespace": "own"}), "own-web", "own"),
            (Generation::Current, json!({"targetNamespace": "t", "storageNamespace": "s"}), "t-web", "s"),
            (
                Generation::Current,
                json!({"releaseName": long}),
                "release-name-with-very-long-name-which-i-788ca0d0d7b0",
                "own",
            ),
            (Generation::Old, json!({"releaseName": long}), long, "own"),
            (Generation::Legacy, json!({}), "own-web", "own"),
            (Generation::Legacy, json!({"targetNamespace": "t"}), "own-t-web", "t"),
        ] {
            let claim =
                Claim::wanted(&json!({"metadata": {"name": "web", "namespace": "own"}, "spec": spec}), generation);
            assert_eq!((claim.release.as_str(), claim.storage_namespace.as_str()), (release, storage));
        }
    }
}
