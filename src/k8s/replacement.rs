//! How an object can be deleted so that Helm makes it again.
//! A finding offers only what a plan accepts, so both ask here.

use serde_json::Value;

use super::kind::Kind;
use super::marks::has_keep_policy;
use super::workload::pod_template;
use crate::cluster::Selector;
use crate::json::Json;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Replacement {
    /// Its pods keep running, and the new object adopts them.
    LeavingPods,
    /// Its pods go with it.
    WithPods,
    Plain,
}

/// Deleting one of these loses nothing but what its manifest has.
const STATELESS: [&str; 11] = [
    "Deployment",
    "DaemonSet",
    "Job",
    "Service",
    "ConfigMap",
    "RoleBinding",
    "ClusterRoleBinding",
    "StorageClass",
    "PriorityClass",
    "IngressClass",
    "PodDisruptionBudget",
];

impl Replacement {
    /// The error says why it must not be replaced.
    pub fn of(live: &Value, wanted: &Value) -> Result<Self, &'static str> {
        let kind = Kind::of_object(live);
        if has_keep_policy(live) || has_keep_policy(wanted) {
            return Err("it has Helm's keep policy");
        }
        if !live.items("metadata.ownerReferences").is_empty() {
            return Err("another object owns it");
        }
        if kind.is("StatefulSet") {
            let selector = Selector::text_of(wanted.at("spec.selector")).parse::<Selector>();
            // A pod that the new one cannot adopt would keep the name that it needs.
            return if selector.is_ok_and(|selector| selector.matches(|key| pod_template(live).label(key))) {
                Ok(Self::LeavingPods)
            } else if live.text("spec.persistentVolumeClaimRetentionPolicy.whenDeleted") == "Delete" {
                Err("its volume claims would be deleted with it")
            } else {
                Ok(Self::WithPods)
            };
        }
        if !STATELESS.iter().any(|name| kind.is(name)) {
            return Err("it may hold data");
        }
        Ok(if pod_template(live).is_null() { Self::Plain } else { Self::WithPods })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_stateful_set_leaves_its_pods_only_if_the_new_one_can_adopt_them() {
        let set = |app: &str, when_deleted: &str| {
            json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "spec": {
                "selector": {"matchLabels": {"app": app}},
                "persistentVolumeClaimRetentionPolicy": {"whenDeleted": when_deleted},
                "template": {"metadata": {"labels": {"app": app}}, "spec": {"containers": []}},
            }})
        };
        assert_eq!(Replacement::of(&set("db", "Delete"), &set("db", "Delete")), Ok(Replacement::LeavingPods));
        assert_eq!(Replacement::of(&set("db", "Retain"), &set("sql", "Retain")), Ok(Replacement::WithPods));
        assert!(Replacement::of(&set("db", "Delete"), &set("sql", "Retain")).is_err());
        for (api_version, kind) in [("v1", "PersistentVolumeClaim"), ("v1", "Secret"), ("example.com/v1", "Service")] {
            let object = json!({"apiVersion": api_version, "kind": kind});
            assert_eq!(Replacement::of(&object, &object), Err("it may hold data"));
        }
    }
}
