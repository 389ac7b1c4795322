"""The steps that scenarios are written in. They do what a person would, and write no status."""

import json
import threading
import time
import uuid
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from ..control_plane import ControlPlane
from ..objects import Json, list_text, merged, resource
from ..process import ProgramError
from ..staging import records
from ..staging.flux import HELM_API, KUSTOMIZE_API, SOURCE_API
from ..staging.stage import short_hash
from .capture import capture
from .repositories import Repositories

RELEASE = "ledger"
MANAGER = "kubectl"
BEHAVIOUR = "hrtop.test/behaviour"
# For an action that is meant to time out. The others get Flux's default of five minutes.
SHORT_TIMEOUT = "30s"
# Longer than hrtop lets a workload be unready before it calls that a fault.
GRACE_SECONDS = 130
PATIENCE_SECONDS = 600
POLL_SECONDS = 2


@dataclass(frozen=True)
class Studio:
    """What all scenarios share."""

    cluster: ControlPlane
    repositories: Repositories
    output: Path
    cancelled: threading.Event


class Scene:
    """One scenario's namespace, with a chart repository and a release called `ledger`."""

    def __init__(self, studio: Studio, name: str) -> None:
        self.studio = studio
        self.cluster = studio.cluster
        self.name = name
        # The namespace does not give the fault away, so a test cannot find its words there.
        self.namespace = f"team-{short_hash(name, 4)}"
        self.git = studio.repositories.git(self.namespace)
        self._namespaces = [self.namespace]
        self.apply(resource("v1", "Namespace", None, self.namespace))
        source = {"url": studio.repositories.charts_url, "interval": "1h"}
        self.apply(self.object(SOURCE_API, "HelmRepository", "charts", spec=source))

    def neighbour(self) -> "Scene":
        """A second namespace, which is recorded with this one."""
        other = Scene(self.studio, f"{self.name}-neighbour")
        self._namespaces.append(other.namespace)
        return other

    def object(self, api_version: str, kind: str, name: str, **fields: Json) -> Json:
        return resource(api_version, kind, self.namespace, name, **fields)

    def apply(self, obj: Json) -> Json:
        return self.cluster.apply(obj, MANAGER)

    def find(self, api_version: str, kind: str) -> list[Json]:
        return self.cluster.find(api_version, kind, self.namespace)

    def helmrelease(self, values: Json | None = None, **spec: str | int | Json | list[Json]) -> Json:
        chart = {"chart": RELEASE, "version": "3.1.0", "sourceRef": {"kind": "HelmRepository", "name": "charts"}}
        base: Json = {"interval": "1h", "chart": {"spec": chart}}
        if values:
            base["values"] = values
        return self.object(HELM_API, "HelmRelease", RELEASE, spec=merged(base, spec))

    def request(self, values: Json | None = None, **spec: str | int | Json | list[Json]) -> Json:
        """Applies the HelmRelease, and does not wait."""
        return self.apply(self.helmrelease(values, **spec))

    def deploy(self, values: Json | None = None, **spec: str | int | Json | list[Json]) -> Json:
        """Applies the HelmRelease, and waits until it is ready."""
        return self.wait_for(self.request(values, **spec), "Ready")

    def fail(self, values: Json | None = None, **spec: str | int | Json | list[Json]) -> Json:
        """Applies the HelmRelease, and waits until the controller has given up."""
        return self.wait_for(self.request(values, **spec), "Stalled")

    def reconcile(self, obj: Json, *also: str) -> None:
        """Asks for a reconcile and waits for its end. `also` may name `forceAt` or `resetAt`."""
        token = uuid.uuid4().hex[:8]
        annotations = {f"reconcile.fluxcd.io/{key}": token for key in ("requestedAt", *also)}
        self.cluster.patch(obj, {"metadata": {"annotations": annotations}}, "flux")
        self.wait_until("the reconcile", lambda: self.status_of(obj).get("lastHandledReconcileAt") == token)

    def suspend(self, obj: Json) -> None:
        self.cluster.patch(obj, {"spec": {"suspend": True}}, "flux")

    def status_of(self, obj: Json) -> Json:
        status: Json = self.cluster.get(obj).get("status", {})
        return status

    def revisions(self) -> list[int]:
        secrets = records.secrets_of(self.cluster, self.namespace, RELEASE)
        return [int(secret["metadata"]["labels"]["version"]) for secret in secrets]

    def pods(self) -> list[Json]:
        return self.find("v1", "Pod")

    def set_behaviour(self, pods: list[Json], behaviour: str) -> None:
        for pod in pods:
            self.cluster.patch(pod, {"metadata": {"annotations": {BEHAVIOUR: behaviour}}}, MANAGER)

    def replace_pods(self) -> None:
        """Deletes the pods, as the drain of a node does."""
        for pod in self.pods():
            self.cluster.delete(pod)

    def git_source(self) -> Json:
        spec = {"url": self.git.url, "ref": {"branch": "main"}, "interval": "1h"}
        return self.object(SOURCE_API, "GitRepository", "config", spec=spec)

    def kustomization(self, name: str, **spec: list[Json]) -> Json:
        """It applies the folder of its own name."""
        source = {"kind": "GitRepository", "name": "config"}
        base = {"sourceRef": source, "path": f"./{name}", "prune": True, "interval": "1h", "retryInterval": "1m"}
        return self.object(KUSTOMIZE_API, "Kustomization", name, spec=base | spec)

    def push(self, files: Mapping[str, Json | str]) -> None:
        """Commits objects or text, and waits until Flux has fetched the commit."""
        texts = {name: content if isinstance(content, str) else json.dumps(content) for name, content in files.items()}
        commit = self.git.commit(texts)
        source = self.apply(self.git_source())
        self.reconcile(source)
        self.wait_until("the commit", lambda: commit in self.status_of(source).get("artifact", {}).get("revision", ""))

    def wait_for(self, obj: Json, kind: str, status: str = "True", reason: str | None = None) -> Json:
        """Waits for a condition that describes the object's current spec, and returns the object."""

        def has_condition() -> bool:
            listed = self.find(obj["apiVersion"], obj["kind"])
            named = [live for live in listed if live["metadata"]["name"] == obj["metadata"]["name"]]
            return any(_has_condition(live, kind, status, reason) for live in named)

        self.wait_until(f"{kind}={status} on {obj['kind']} {obj['metadata']['name']}", has_condition)
        return self.cluster.get(obj)

    def wait_for_event(self, reason: str) -> None:
        self.wait_until(reason, lambda: any(event["reason"] == reason for event in self.find("v1", "Event")))

    def wait_until(self, what: str, is_done: Callable[[], bool]) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not is_done():
            if time.monotonic() > deadline:
                raise ProgramError(f"gave up waiting for {what} in {self.namespace}")
            self.pause(POLL_SECONDS)

    def pause(self, seconds: float) -> None:
        if self.studio.cancelled.wait(seconds):
            raise ProgramError("cancelled")

    def outlast_grace(self) -> None:
        self.pause(GRACE_SECONDS)

    def record(self, suffix: str = "") -> None:
        """The recorder calls this when a scenario ends. A scenario calls it with a suffix for a moment on the way."""
        objects = capture(self.cluster, self._namespaces)
        (self.studio.output / f"{self.name}{suffix}.json").write_text(list_text(objects))


def _has_condition(obj: Json, kind: str, status: str, reason: str | None) -> bool:
    for condition in obj.get("status", {}).get("conditions", []):
        if condition["type"] == kind:
            is_current = condition.get("observedGeneration") == obj["metadata"]["generation"]
            return is_current and condition["status"] == status and reason in (None, condition["reason"])
    return False
