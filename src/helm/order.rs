//! What Helm knows about kinds by name alone.

const UNINSTALL_ORDER: &[&str] = &[
    "ValidatingWebhookConfiguration",
    "MutatingWebhookConfiguration",
    "APIService",
    "Ingress",
    "IngressClass",
    "Service",
    "CronJob",
    "Job",
    "StatefulSet",
    "HorizontalPodAutoscaler",
    "Deployment",
    "ReplicaSet",
    "ReplicationController",
    "Pod",
    "DaemonSet",
    "RoleBinding",
    "Role",
    "ClusterRoleBinding",
    "ClusterRole",
    "CustomResourceDefinition",
    "PersistentVolumeClaim",
    "PersistentVolume",
    "StorageClass",
    "ConfigMap",
    "Secret",
    "ServiceAccount",
    "PodDisruptionBudget",
    "PodSecurityPolicy",
    "LimitRange",
    "ResourceQuota",
    "NetworkPolicy",
    "Namespace",
    "PriorityClass",
];

const CLUSTER_SCOPED: &[&str] = &[
    "APIService",
    "CSIDriver",
    "ClusterRole",
    "ClusterRoleBinding",
    "CustomResourceDefinition",
    "FlowSchema",
    "GatewayClass",
    "IngressClass",
    "MutatingWebhookConfiguration",
    "Namespace",
    "PersistentVolume",
    "PodSecurityPolicy",
    "PriorityClass",
    "PriorityLevelConfiguration",
    "RuntimeClass",
    "StorageClass",
    "ValidatingAdmissionPolicy",
    "ValidatingAdmissionPolicyBinding",
    "ValidatingWebhookConfiguration",
    "VolumeSnapshotClass",
];

/// Sorts kinds into the order Helm deletes them in. Those it does not know go last, by name.
pub fn uninstall_rank(kind: &str) -> (usize, String) {
    let position = UNINSTALL_ORDER.iter().position(|known| *known == kind);
    (position.unwrap_or(UNINSTALL_ORDER.len()), kind.into())
}

/// Whether this is one of the well-known kinds that have no namespace. For any other kind, only discovery can tell.
pub fn is_cluster_scoped(group: &str, kind: &str) -> bool {
    let is_kubernetes_group = !group.contains('.') || group.ends_with(".k8s.io");
    is_kubernetes_group && CLUSTER_SCOPED.contains(&kind)
}
