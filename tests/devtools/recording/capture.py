"""Reads what a scenario left in the cluster, as `kubectl get` would save it."""

from ..control_plane import ControlPlane
from ..objects import Json, resource
from ..staging.flux import FLUX_NAMESPACE, HELM_API, KUSTOMIZE_API, SOURCE_API
from . import databases

KINDS = [
    (HELM_API, "HelmRelease"),
    (KUSTOMIZE_API, "Kustomization"),
    *((SOURCE_API, kind) for kind in ("GitRepository", "HelmRepository", "HelmChart")),
    *(("apps/v1", kind) for kind in ("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet")),
    *(("batch/v1", kind) for kind in ("CronJob", "Job")),
    ("autoscaling/v2", "HorizontalPodAutoscaler"),
    ("networking.k8s.io/v1", "Ingress"),
    (databases.API, databases.KIND),
    *(("v1", kind) for kind in ("Service", "ServiceAccount")),
    *(("v1", kind) for kind in ("Secret", "ConfigMap", "PersistentVolumeClaim", "ResourceQuota", "Pod", "Event")),
]
# Who wrote the fields of these kinds explains nothing, and would double their size.
KINDS_WITHOUT_MANAGERS = {"Event", "HelmChart", "Namespace", "Pod", "ReplicaSet"}


def capture(cluster: ControlPlane, namespaces: list[str]) -> list[Json]:
    """The objects of the namespaces, and the Deployments of Flux's controllers."""
    objects = _read_at_rest(cluster, namespaces)
    objects += [cluster.get(resource("v1", "Namespace", None, name)) for name in namespaces]
    objects += [_without_managers(obj) for obj in cluster.find("apps/v1", "Deployment", FLUX_NAMESPACE)]
    objects.append(_time_marker(cluster, namespaces[0]))
    return [_without_managers(obj) if obj["kind"] in KINDS_WITHOUT_MANAGERS else obj for obj in objects]


def _read_at_rest(cluster: ControlPlane, namespaces: list[str]) -> list[Json]:
    """Lists are not read at one instant, so they are read again if a HelmRelease moved on meanwhile."""
    while True:
        before = _helmreleases(cluster, namespaces)
        objects = [obj for namespace in namespaces for kind in KINDS for obj in cluster.find(*kind, namespace)]
        if _helmreleases(cluster, namespaces) == before:
            return objects


def _helmreleases(cluster: ControlPlane, namespaces: list[str]) -> list[Json]:
    return [obj for namespace in namespaces for obj in cluster.find(HELM_API, "HelmRelease", namespace)]


def _time_marker(cluster: ControlPlane, namespace: str) -> Json:
    """hrtop takes the newest time in a file as now, so the recording ends with an object that was just created."""
    marker = cluster.create(resource("v1", "ConfigMap", namespace, "time-of-recording"), "recorder")
    cluster.delete(marker)
    return marker


def _without_managers(obj: Json) -> Json:
    metadata = {key: value for key, value in obj["metadata"].items() if key != "managedFields"}
    return obj | {"metadata": metadata}
