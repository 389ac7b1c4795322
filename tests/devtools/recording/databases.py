"""The custom resource of the scenarios. No operator runs, so a scenario takes these steps in its place."""

from datetime import UTC, datetime

from ..control_plane import ControlPlane
from ..objects import Json, plural, resource

GROUP = "example.com"
API = f"{GROUP}/v1"
KIND = "Database"
MANAGER = "database-operator"


def define(cluster: ControlPlane) -> None:
    name = f"{plural(KIND)}.{GROUP}"
    anything = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    # Without this default, Helm would take a Database that has no status yet as ready.
    status = anything | {
        "properties": {"observedGeneration": {"type": "integer"}},
        "default": {"observedGeneration": -1},
    }
    schema = {"openAPIV3Schema": {"type": "object", "properties": {"spec": anything, "status": status}}}
    version = {"name": "v1", "served": True, "storage": True, "schema": schema, "subresources": {"status": {}}}
    names = {"kind": KIND, "plural": plural(KIND)}
    spec = {"group": GROUP, "scope": "Namespaced", "names": names, "versions": [version]}
    cluster.apply(resource("apiextensions.k8s.io/v1", "CustomResourceDefinition", None, name, spec=spec), MANAGER)
    cluster.run(cluster.kubectl, "wait", "--for=condition=established", f"crd/{name}")


def ready(status: str, reason: str, message: str) -> Json:
    """A status with only a Ready condition, which has just changed."""
    now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    condition = {"type": "Ready", "status": status, "reason": reason, "message": message, "lastTransitionTime": now}
    return {"conditions": [condition]}


def report(cluster: ControlPlane, database: Json, status: Json) -> None:
    cluster.set_status(database, status | {"observedGeneration": database["metadata"]["generation"]}, MANAGER)


def start_pod(cluster: ControlPlane, database: Json) -> Json:
    """Only its owner reference ties the pod to the release."""
    metadata = database["metadata"]
    owner = {"apiVersion": API, "kind": KIND, "name": metadata["name"], "uid": metadata["uid"], "controller": True}
    container = {"name": "engine", "image": f"registry.example.com/database:{database['spec']['version']}"}
    pod = resource(
        "v1",
        "Pod",
        metadata["namespace"],
        f"{metadata['name']}-1",
        metadata={"ownerReferences": [owner]},
        spec={"containers": [container]},
    )
    return cluster.create(pod, MANAGER)
