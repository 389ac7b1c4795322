"""Flux's objects: its controllers, sources, Kustomizations and HelmReleases."""

import json
from datetime import datetime

from ..objects import Json, resource
from . import workloads
from .charts import Chart, origin_labels
from .clock import after, ago, timestamp
from .release import HELM_CONTROLLER, Release, Rollout
from .stage import Stage
from .status import condition, digest, released

HELM_API = "helm.toolkit.fluxcd.io/v2"
SOURCE_API = "source.toolkit.fluxcd.io/v1"
KUSTOMIZE_API = "kustomize.toolkit.fluxcd.io/v1"
KUSTOMIZE_CONTROLLER = "kustomize-controller"
SOURCE_CONTROLLER = "source-controller"
FLUX_NAMESPACE = "flux-system"
BOOTSTRAPPED = ago(days=412)
COMMIT = "main@sha1:8f41c7d2a95e03b6c1d47fa0e2b9586d3c7a1e94"
PUSHED = ago(minutes=9, seconds=20)
# Kustomization `apps` applies every other namespace.
KUSTOMIZATION_OF_NAMESPACE = {
    "data": "infrastructure",
    "ingress": "network",
    "monitoring": "infrastructure",
    "platform": "infrastructure",
}


def kustomization_metadata(namespace: str) -> Json:
    """The metadata of an object that a Kustomization applied."""
    name = KUSTOMIZATION_OF_NAMESPACE.get(namespace, "apps")
    prefix = "kustomize.toolkit.fluxcd.io"
    return {"labels": {f"{prefix}/name": name, f"{prefix}/namespace": FLUX_NAMESPACE}}


def chart_spec(chart: Chart, repository: str) -> Json:
    source = {"kind": "HelmRepository", "name": repository, "namespace": FLUX_NAMESPACE}
    return {"chart": chart.name, "version": chart.version, "sourceRef": source}


def helmrelease(namespace: str, name: str, chart: Chart, repository: str, spec: Json) -> Json:
    base = {"interval": "10m", "chart": {"spec": chart_spec(chart, repository)}}
    metadata = kustomization_metadata(namespace)
    return resource(HELM_API, "HelmRelease", namespace, name, metadata=metadata, spec=base | spec)


def _stored_artifact(path: str, revision: str, message: str, at: datetime) -> Json:
    return {
        "observedGeneration": 1,
        "artifact": {
            "path": path,
            "url": f"http://source-controller.example.com/{path}",
            "revision": revision,
            "digest": digest(path),
            "lastUpdateTime": timestamp(at),
        },
        "conditions": [condition("Ready", True, "Succeeded", message, at)],
    }


class Flux:
    def __init__(self, stage: Stage, controller_pod: Json) -> None:
        self.stage = stage
        self._controller_pod = controller_pod
        self._log: list[tuple[datetime, Json]] = []

    @classmethod
    def install(cls, stage: Stage) -> "Flux":
        """Creates the controllers, the Git source with its Kustomizations, and two chart repositories."""
        flux = cls(stage, _start_controller(stage, HELM_CONTROLLER, "v1.3.0"))
        _start_controller(stage, KUSTOMIZE_CONTROLLER, "v1.6.1")
        _start_controller(stage, SOURCE_CONTROLLER, "v1.6.2")
        _create_git_source(stage)
        flux.add_repository("charts")
        flux.add_repository("community")
        return flux

    def add_repository(self, name: str, **spec: object) -> Json:
        spec = {"url": f"https://{name}.example.com/", "interval": "10m"} | spec
        revision = digest(name)
        message = f"stored artifact: revision '{revision}'"
        status = _stored_artifact(f"{name}/index.yaml", revision, message, ago(hours=3))
        repository = resource(SOURCE_API, "HelmRepository", FLUX_NAMESPACE, name, spec=spec)
        return self.stage.create(repository, BOOTSTRAPPED, status)

    def add_helmrelease(self, release: Release, repository: str = "charts", **spec: object) -> Json:
        """A ready HelmRelease that agrees with the release's newest revision."""
        spec = ({"values": release.values} if release.values else {}) | spec
        wanted = helmrelease(release.namespace, release.name, release.chart, repository, spec)
        return self.create_reconciled(wanted, release.history())

    def create_reconciled(self, wanted: Json, history: list[Json]) -> Json:
        """Creates a HelmRelease and its HelmChart, with the status that the newest snapshot in `history` implies."""
        stage = self.stage
        installed = datetime.fromisoformat(history[0]["firstDeployed"])
        updated = datetime.fromisoformat(history[0]["lastDeployed"])
        created = stage.add_to_dump(stage.cluster.apply(wanted, KUSTOMIZE_CONTROLLER), after(installed, -5))
        stage.date_write(created, KUSTOMIZE_CONTROLLER, after(updated, -5))
        stage.cluster.patch(created, {"metadata": {"finalizers": ["finalizers.fluxcd.io"]}}, HELM_CONTROLLER)
        chart = self._helm_chart(wanted, installed, updated)
        status = released(history, created["metadata"]["generation"])
        status["helmChart"] = f"{FLUX_NAMESPACE}/{chart['metadata']['name']}"
        return self.set_status(created, status, updated)

    def set_status(self, obj: Json, status: Json, at: datetime) -> Json:
        return self.stage.date_write(self.stage.cluster.set_status(obj, status, HELM_CONTROLLER), HELM_CONTROLLER, at)

    def record_success_event(self, obj: Json) -> None:
        """Adds the Event and log line of the newest upgrade. Events expire after an hour, so old ones have none."""
        ready = obj["status"]["conditions"][0]
        at = datetime.fromisoformat(ready["lastTransitionTime"])
        self.log(obj, after(at, -1), "running 'upgrade' action with timeout of 5m0s")
        self.stage.event(obj, HELM_CONTROLLER, ready["reason"], ready["message"], at)

    def record_commit(self, revision: str, changed: list[Release]) -> None:
        """Adds the Events of the pass in which Kustomization `apps` applied a commit that changed these releases."""
        apps = self.stage.cluster.get(resource(KUSTOMIZE_API, "Kustomization", FLUX_NAMESPACE, "apps"))
        at = after(changed[0].updated, -5)
        noted = {"kustomize.toolkit.fluxcd.io/revision": revision}
        lines = "\n".join(f"HelmRelease/{release.namespace}/{release.name} configured" for release in changed)
        finished = "Reconciliation finished in 412ms, next run in 10m0s"
        for reason, message in (("Progressing", lines), ("ReconciliationSucceeded", finished)):
            self.stage.event(apps, KUSTOMIZE_CONTROLLER, reason, message, at, annotations=noted)

    def log_in_sync(self, obj: Json, at: datetime) -> None:
        self.log(obj, at, "release in-sync with desired state")

    def log(self, obj: Json, at: datetime, message: str, error: str | None = None) -> None:
        line = {
            "level": "error" if error else "info",
            "ts": timestamp(at),
            "msg": message,
            "controller": "helmrelease",
            "controllerKind": "HelmRelease",
            "namespace": obj["metadata"]["namespace"],
            "name": obj["metadata"]["name"],
        }
        self._log.append((at, line | ({"error": error} if error else {})))

    def write_log(self) -> None:
        in_order = sorted(self._log, key=lambda entry: entry[0])
        lines = [json.dumps(line, separators=(",", ":")) for _, line in in_order]
        self.stage.log(self._controller_pod, lines)

    def _helm_chart(self, owner: Json, created: datetime, pulled: datetime) -> Json:
        namespace = owner["metadata"]["namespace"]
        name = owner["metadata"]["name"]
        wanted = owner["spec"]["chart"]["spec"]
        chart = wanted["chart"]
        version = wanted["version"]
        source = {key: wanted["sourceRef"][key] for key in ("kind", "name")}
        helm_chart = resource(
            SOURCE_API,
            "HelmChart",
            FLUX_NAMESPACE,
            f"{namespace}-{name}",
            metadata={"labels": origin_labels(namespace, name)},
            spec=wanted | {"sourceRef": source, "interval": "10m"},
        )
        message = f"pulled '{chart}' chart with version '{version}'"
        status = _stored_artifact(f"{chart}-{version}.tgz", version, message, after(pulled, -2))
        status["conditions"][0]["reason"] = "ChartPullSucceeded"
        return self.stage.create(helm_chart, created, status)


def _start_controller(stage: Stage, name: str, version: str) -> Json:
    """Returns its pod."""
    container = {"name": "manager", "image": f"registry.example.com/{name}:{version}"}
    labels = {"app.kubernetes.io/component": name, "app.kubernetes.io/part-of": "flux"}
    template = {"metadata": {"labels": {"app": name}}, "spec": {"containers": [container]}}
    spec = {"replicas": 1, "selector": {"matchLabels": {"app": name}}, "template": template}
    deployment = stage.create(
        resource("apps/v1", "Deployment", FLUX_NAMESPACE, name, metadata={"labels": labels}, spec=spec),
        BOOTSTRAPPED,
    )
    rollout = Rollout(deployment["spec"]["template"], ago(days=23))
    return workloads.run_workload(stage, deployment, rollout)[0]


def _create_git_source(stage: Stage) -> None:
    spec: Json = {"url": "https://git.example.com/platform/prod-eu.git", "ref": {"branch": "main"}, "interval": "1m"}
    message = f"stored artifact for revision '{COMMIT}'"
    stage.create(
        resource(SOURCE_API, "GitRepository", FLUX_NAMESPACE, FLUX_NAMESPACE, spec=spec),
        BOOTSTRAPPED,
        _stored_artifact("prod-eu.tar.gz", COMMIT, message, PUSHED),
    )
    applied = condition("Ready", True, "ReconciliationSucceeded", f"Applied revision: {COMMIT}", PUSHED)
    status = {
        "observedGeneration": 1,
        "lastAppliedRevision": COMMIT,
        "lastAttemptedRevision": COMMIT,
        "conditions": [applied],
    }
    source = {"kind": "GitRepository", "name": FLUX_NAMESPACE}
    for name in ("apps", "infrastructure", "network"):
        spec = {"path": f"./{name}", "sourceRef": source, "interval": "10m", "prune": True}
        kustomization = resource(KUSTOMIZE_API, "Kustomization", FLUX_NAMESPACE, name, spec=spec)
        stage.create(kustomization, BOOTSTRAPPED, status)
