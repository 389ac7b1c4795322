//! What the API server does with the fields of the built-in kinds, as far as drift depends on it.
//!
//! A field is named by its kind and then the keys that lead to it, without list positions.

use k8s_openapi::api::{apps, autoscaling, batch, core, networking, policy, rbac};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::json::Json;

/// Whether the field says which object this is, so that the server may spell it its own way or leave it out.
pub fn is_identity(field: &[&str]) -> bool {
    matches!(
        field,
        [_, "apiVersion"] | [_, "metadata", "namespace"] | [.., "volumeClaimTemplates", "apiVersion" | "kind"]
    )
}

/// Whether an admission plugin or an injector adds items of its own to this list.
pub fn is_open_list(field: &[&str]) -> bool {
    matches!(field, [.., "tolerations" | "clusterIPs" | "ipFamilies" | "env"])
}

/// Whether the order of this list has a meaning.
pub fn is_ordered_list(field: &[&str]) -> bool {
    matches!(field, [.., "args" | "command"])
}

/// Whether this is a plain map that an apply replaces whole. An empty one is the same as none.
pub fn is_atomic_map(field: &[&str]) -> bool {
    matches!(
        field,
        ["Service" | "ReplicationController", "spec", "selector"] | [.., "spec" | "scheduling", "nodeSelector"]
    )
}

/// Whether this is a selector that an apply replaces whole. An empty one selects everything, and is stored.
pub fn is_atomic_selector(field: &[&str]) -> bool {
    match field {
        // The server adds labels of its own to a Job's selector.
        ["Service" | "ReplicationController" | "Job", "spec", "selector"] => false,
        [_, "spec", "selector"] => true,
        [.., "podSelector" | "namespaceSelector" | "objectSelector" | "labelSelector"] => true,
        _ => false,
    }
}

/// Whether the server stores `false`, `0` or `""` in this field, where it means something else than no value.
pub fn keeps_zero(field: &[&str]) -> bool {
    match field {
        [.., "securityContext", key] => matches!(
            *key,
            "allowPrivilegeEscalation"
                | "privileged"
                | "readOnlyRootFilesystem"
                | "runAsNonRoot"
                | "runAsUser"
                | "runAsGroup"
                | "fsGroup"
        ),
        ["ServiceAccount", "automountServiceAccountToken"]
        | ["PodDisruptionBudget", "spec", "maxUnavailable" | "minAvailable"]
        | [.., "spec", "automountServiceAccountToken" | "enableServiceLinks" | "ttlSecondsAfterFinished"]
        | [.., "tolerations", "tolerationSeconds"] => true,
        _ => false,
    }
}

/// The object without the fields that the server does not know. Returns `None` if its schema is not at hand.
pub fn known_fields(object: &Value) -> Option<Value> {
    fn through<T: Serialize + DeserializeOwned>(object: &Value) -> Option<Value> {
        serde_json::to_value(T::deserialize(object).ok()?).ok()
    }
    let read = match (object.text("apiVersion"), object.kind()) {
        ("apps/v1", "Deployment") => through::<apps::v1::Deployment>,
        ("apps/v1", "StatefulSet") => through::<apps::v1::StatefulSet>,
        ("apps/v1", "DaemonSet") => through::<apps::v1::DaemonSet>,
        ("batch/v1", "Job") => through::<batch::v1::Job>,
        ("batch/v1", "CronJob") => through::<batch::v1::CronJob>,
        ("v1", "Pod") => through::<core::v1::Pod>,
        ("v1", "Service") => through::<core::v1::Service>,
        ("v1", "ServiceAccount") => through::<core::v1::ServiceAccount>,
        ("v1", "ConfigMap") => through::<core::v1::ConfigMap>,
        ("v1", "Secret") => through::<core::v1::Secret>,
        ("v1", "PersistentVolumeClaim") => through::<core::v1::PersistentVolumeClaim>,
        ("autoscaling/v2", "HorizontalPodAutoscaler") => through::<autoscaling::v2::HorizontalPodAutoscaler>,
        ("networking.k8s.io/v1", "Ingress") => through::<networking::v1::Ingress>,
        ("networking.k8s.io/v1", "NetworkPolicy") => through::<networking::v1::NetworkPolicy>,
        ("policy/v1", "PodDisruptionBudget") => through::<policy::v1::PodDisruptionBudget>,
        ("rbac.authorization.k8s.io/v1", "RoleBinding") => through::<rbac::v1::RoleBinding>,
        ("rbac.authorization.k8s.io/v1", "ClusterRoleBinding") => through::<rbac::v1::ClusterRoleBinding>,
        _ => return None,
    };
    read(object)
}
