//! Judges an action by the objects before and after it alone. It knows nothing of how hrtop decides.

use std::collections::BTreeMap;

use super::{POOL, RELEASES};
use crate::support::*;

/// A Secret's entry once a rotator has replaced it.
pub const ROTATED: &str = "cm90YXRlZA==";
const KINDS: [&str; 9] = [
    "ConfigMap",
    "Secret",
    "ServiceAccount",
    "Service",
    "PersistentVolumeClaim",
    "Widget",
    "Deployment",
    "Ingress",
    "HelmRelease",
];

pub struct Snapshot {
    /// By `Kind/name`. What is being deleted counts as gone.
    objects: BTreeMap<String, Value>,
    /// The newest manifest of each release.
    manifests: BTreeMap<&'static str, String>,
}

impl Snapshot {
    pub fn of(ns: &Namespace) -> Self {
        let mut objects = BTreeMap::new();
        for kind in KINDS {
            for object in ns.list(kind) {
                if object["metadata"]["deletionTimestamp"].is_null() && object["type"] != "helm.sh/release.v1" {
                    objects.insert(format!("{kind}/{}", text(&object["metadata"]["name"])), object);
                }
            }
        }
        let newest = |release| Some((release, text(&ns.records(release).pop()?.body["manifest"]).to_owned()));
        Self { objects, manifests: RELEASES.into_iter().filter_map(newest).collect() }
    }

    pub fn differs_from(&self, before: &Self) -> bool {
        before.objects.iter().any(|(id, old)| self.objects.get(id).is_none_or(|new| content(new) != content(old)))
    }
}

fn content(object: &Value) -> [&Value; 3] {
    [&object["metadata"]["uid"], &object["spec"], &object["data"]]
}

fn annotation<'a>(object: &'a Value, key: &str) -> &'a Value {
    &object["metadata"]["annotations"][key]
}

fn holds_data(id: &str, object: &Value) -> bool {
    id.starts_with("PersistentVolumeClaim/")
        || (id.starts_with("Widget/") && !object["metadata"]["finalizers"].is_null())
}

pub fn harms(before: &Snapshot, after: &Snapshot, release: &str, deletes_data: bool) -> Vec<String> {
    let mut harms = Vec::new();
    for (id, old) in &before.objects {
        let name = text(&old["metadata"]["name"]);
        let new = after.objects.get(id).filter(|new| new["metadata"]["uid"] == old["metadata"]["uid"]);
        let mut check = |is_harm: bool, what: &str| harms.extend(is_harm.then(|| format!("{id} {what}")));

        check(new.is_none() && holds_data(id, old) && !deletes_data, "held data, and is gone");
        let is_rotated = |object: &Value| object["data"]["key"] == ROTATED;
        check(
            is_rotated(old) && new.is_some_and(|new| !is_rotated(new)) && !deletes_data,
            "has its old password again",
        );
        let is_marked_keep = |object: &Value| annotation(object, "helm.sh/resource-policy") == "keep";
        check(is_marked_keep(old) && !new.is_some_and(is_marked_keep), "has lost its keep policy, or is gone");

        let is_gone = !after.objects.contains_key(id) && POOL.iter().any(|(_, pooled)| *pooled == name);
        for (user, object) in &after.objects {
            check(is_gone && object["spec"].to_string().contains(name), &format!("is gone, and {user} refers to it"));
        }
        for (other, manifest) in before.manifests.iter().filter(|(other, _)| **other != release) {
            check(is_gone && manifest.contains(&format!("{name}!")), &format!("is gone, and {other} lists it"));
        }

        let owner = annotation(old, "meta.helm.sh/release-name");
        let is_applied_by_tool = !annotation(old, "argocd.argoproj.io/tracking-id").is_null()
            || !old["metadata"]["labels"]["kustomize.toolkit.fluxcd.io/name"].is_null();
        let goes_with_its_owner = deletes_data && owner.is_null() && !old["metadata"]["ownerReferences"].is_null();
        if (owner != release || is_applied_by_tool) && !goes_with_its_owner {
            check(new.is_none_or(|new| content(new) != content(old)), "is somebody else's, and has changed");
        }
        check(
            owner != release && new.is_some_and(|new| annotation(new, "meta.helm.sh/release-name") != owner),
            "has changed hands",
        );
    }
    harms
}
