"""The demo's Flux: its controller, sources and Kustomizations, and HelmReleases for releases."""

import json
from datetime import datetime

from . import workloads
from .charts import Chart, origin_labels
from .clock import after, ago, stamp
from .controlplane import Json, resource
from .release import FLUX, Release, Rollout
from .stage import Stage
from .status import condition, digest, released

HELM_API = "helm.toolkit.fluxcd.io/v2"
SOURCE_API = "source.toolkit.fluxcd.io/v1"
APPLIER = "kustomize-controller"
NAMESPACE = "flux-system"
BOOTSTRAPPED = ago(days=412)
COMMIT = "main@sha1:8f41c7d2a95e03b6c1d47fa0e2b9586d3c7a1e94"
INFRASTRUCTURE_NAMESPACES = {"ingress", "monitoring", "platform", "data"}


def from_git(namespace: str) -> Json:
    """The metadata of an object that a Kustomization applied."""
    name = "infrastructure" if namespace in INFRASTRUCTURE_NAMESPACES else "apps"
    prefix = "kustomize.toolkit.fluxcd.io"
    return {"labels": {f"{prefix}/name": name, f"{prefix}/namespace": NAMESPACE}}


def chart_spec(chart: Chart, repository: str) -> Json:
    source = {"kind": "HelmRepository", "name": repository, "namespace": NAMESPACE}
    return {"chart": chart.name, "version": chart.version, "sourceRef": source}


def helmrelease(namespace: str, name: str, chart: Chart, repository: str, spec: Json) -> Json:
    base = {"interval": "10m", "chart": {"spec": chart_spec(chart, repository)}}
    metadata = from_git(namespace)
    return resource(HELM_API, "HelmRelease", namespace, name, metadata=metadata, spec=base | spec)


def _stored_artifact(path: str, revision: str, message: str, at: datetime) -> Json:
    return {
        "observedGeneration": 1,
        "artifact": {
            "path": path,
            "url": f"http://source-controller.example.com/{path}",
            "revision": revision,
            "digest": digest(path),
            "lastUpdateTime": stamp(at),
        },
        "conditions": [condition("Ready", True, "Succeeded", message, at)],
    }


class Flux:
    def __init__(self, stage: Stage) -> None:
        self.stage = stage
        self._log: list[tuple[datetime, Json]] = []
        self._controller_pod = self._start_controller()
        self._sync_from_git()
        self.repository("charts")
        self.repository("community")

    def repository(self, name: str, **spec: object) -> Json:
        spec = {"url": f"https://{name}.example.com/", "interval": "10m"} | spec
        revision = digest(name)
        message = f"stored artifact: revision '{revision}'"
        status = _stored_artifact(f"{name}/index.yaml", revision, message, ago(hours=3))
        repository = resource(SOURCE_API, "HelmRepository", NAMESPACE, name, spec=spec)
        return self.stage.create(repository, BOOTSTRAPPED, status)

    def manage(self, release: Release, repository: str = "charts", **spec: object) -> Json:
        """A ready HelmRelease that agrees with the release's newest revision."""
        spec = ({"values": release.values} if release.values else {}) | spec
        wanted = helmrelease(release.namespace, release.name, release.chart, repository, spec)
        return self.reconciled(wanted, release.history())

    def reconciled(self, wanted: Json, history: list[Json]) -> Json:
        stage = self.stage
        installed = datetime.fromisoformat(history[0]["firstDeployed"])
        updated = datetime.fromisoformat(history[0]["lastDeployed"])
        created = stage.include(stage.cluster.apply(wanted, APPLIER), after(installed, -5))
        stage.credit(created, APPLIER, after(updated, -5))
        stage.cluster.patch(created, {"metadata": {"finalizers": ["finalizers.fluxcd.io"]}}, FLUX)
        chart = self._helm_chart(wanted, installed, updated)
        status = released(history, created["metadata"]["generation"])
        status["helmChart"] = f"{NAMESPACE}/{chart['metadata']['name']}"
        return self.report(created, status, updated)

    def report(self, obj: Json, status: Json, at: datetime) -> Json:
        return self.stage.credit(self.stage.cluster.set_status(obj, status, FLUX), FLUX, at)

    def announce_success(self, obj: Json) -> None:
        """The Event and log line of the newest upgrade. Events last an hour, so few have one."""
        ready = obj["status"]["conditions"][0]
        at = datetime.fromisoformat(ready["lastTransitionTime"])
        self.log(obj, after(at, -1), "running 'upgrade' action with timeout of 5m0s")
        self.stage.event(obj, FLUX, ready["reason"], ready["message"], at)

    def log_in_sync(self, obj: Json, at: datetime) -> None:
        self.log(obj, at, "release in-sync with desired state")

    def log(self, obj: Json, at: datetime, message: str, error: str | None = None) -> None:
        line = {
            "level": "error" if error else "info",
            "ts": stamp(at),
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
        namespace, name = owner["metadata"]["namespace"], owner["metadata"]["name"]
        wanted = owner["spec"]["chart"]["spec"]
        chart, version = wanted["chart"], wanted["version"]
        source = {key: wanted["sourceRef"][key] for key in ("kind", "name")}
        helm_chart = resource(
            SOURCE_API,
            "HelmChart",
            NAMESPACE,
            f"{namespace}-{name}",
            metadata={"labels": origin_labels(namespace, name)},
            spec=wanted | {"sourceRef": source, "interval": "10m"},
        )
        message = f"pulled '{chart}' chart with version '{version}'"
        status = _stored_artifact(f"{chart}-{version}.tgz", version, message, after(pulled, -2))
        status["conditions"][0]["reason"] = "ChartPullSucceeded"
        return self.stage.create(helm_chart, created, status)

    def _start_controller(self) -> Json:
        container = {
            "name": "manager",
            "image": "registry.example.com/helm-controller:v1.3.0",
        }
        labels = {
            "app.kubernetes.io/component": FLUX,
            "app.kubernetes.io/part-of": "flux",
        }
        template = {
            "metadata": {"labels": {"app": FLUX}},
            "spec": {"containers": [container]},
        }
        spec = {
            "replicas": 1,
            "selector": {"matchLabels": {"app": FLUX}},
            "template": template,
        }
        deployment = self.stage.create(
            resource(
                "apps/v1",
                "Deployment",
                NAMESPACE,
                FLUX,
                metadata={"labels": labels},
                spec=spec,
            ),
            BOOTSTRAPPED,
        )
        rollout = Rollout(deployment["spec"]["template"], ago(days=23))
        return workloads.run_workload(self.stage, deployment, rollout)[0]

    def _sync_from_git(self) -> None:
        pushed = ago(minutes=9, seconds=20)
        spec: Json = {
            "url": "https://git.example.com/platform/prod-eu.git",
            "ref": {"branch": "main"},
            "interval": "1m",
        }
        message = f"stored artifact for revision '{COMMIT}'"
        self.stage.create(
            resource(SOURCE_API, "GitRepository", NAMESPACE, NAMESPACE, spec=spec),
            BOOTSTRAPPED,
            _stored_artifact("prod-eu.tar.gz", COMMIT, message, pushed),
        )
        applied = condition(
            "Ready",
            True,
            "ReconciliationSucceeded",
            f"Applied revision: {COMMIT}",
            pushed,
        )
        status = {
            "observedGeneration": 1,
            "lastAppliedRevision": COMMIT,
            "conditions": [applied],
        }
        source = {"kind": "GitRepository", "name": NAMESPACE}
        for name in ("apps", "infrastructure"):
            spec = {
                "path": f"./{name}",
                "sourceRef": source,
                "interval": "10m",
                "prune": True,
            }
            kustomization = resource(
                "kustomize.toolkit.fluxcd.io/v1",
                "Kustomization",
                NAMESPACE,
                name,
                spec=spec,
            )
            self.stage.create(kustomization, BOOTSTRAPPED, status)
