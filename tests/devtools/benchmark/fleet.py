"""A fleet of releases, cloned from a few that real Helm installed.

Most records are about 25 KB. Every 50th release is the size of a monitoring stack: a record of about 400 KB, with
100 objects in a 650 KB manifest. One in five has a CronJob and a custom resource, of 20 kinds in all. Nine in ten have
a HelmRelease. Every object of a manifest exists and is healthy, and each Deployment has a ReplicaSet and two pods.
"""

import json
import random
import shutil
import string
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from enum import Enum, auto
from pathlib import Path

from .. import control_plane
from ..control_plane import ApiError, ControlPlane
from ..objects import Json, collection_path, resource
from ..staging import records, status, workloads
from ..staging.charts import CHART_PARTS, Chart, origin_post_renderer
from ..staging.clock import timestamp
from ..staging.flux import FLUX_NAMESPACE, HELM_API, KUSTOMIZE_CONTROLLER, Flux, helmrelease
from ..staging.release import HELM_CLI, HELM_CONTROLLER, Rollout
from ..staging.stage import Stage

CHART = Chart("app", "1.0.0", "1.0.0")
NAMESPACES = 100
REPLICAS = 2
DASHBOARDS = 96
CUSTOM_KIND = "Backend"
CUSTOM_APIS = [f"group{number}.example.com/v1" for number in range(20)]
# Helm compresses at level 9, which would take most of the time needed to generate a fleet.
COMPRESSION = 4
WRITERS = 4
WATCH_CACHE_TIMEOUT_SECONDS = 180

# A model is installed under these placeholders, and each clone replaces them.
MODEL_NAMESPACE = "model-namespace"
MODEL_NAME = "model-name"
MODEL_TAG = "model-tag"
MODEL_API = "model-group.example.com/v1"

CUSTOM_TEMPLATE = f"""\
apiVersion: {MODEL_API}
kind: {CUSTOM_KIND}
metadata:
  {{{{- include "metadata" . | nindent 2 }}}}
spec:
  size: 1
"""


class Shape(Enum):
    SMALL = auto()
    WITH_CUSTOM_RESOURCE = auto()
    LARGE = auto()


@dataclass(frozen=True)
class FleetRelease:
    index: int
    namespaces: int = NAMESPACES

    @property
    def namespace(self) -> str:
        return f"team-{self.index % self.namespaces:03}"

    @property
    def name(self) -> str:
        return f"svc-{self.index:05}"

    @property
    def shape(self) -> Shape:
        if self.index % 50 == 0:
            return Shape.LARGE
        return Shape.WITH_CUSTOM_RESOURCE if self.index % 5 == 2 else Shape.SMALL

    @property
    def is_large(self) -> bool:
        return self.shape == Shape.LARGE

    @property
    def custom_api(self) -> str:
        return CUSTOM_APIS[self.index // 5 % len(CUSTOM_APIS)]

    @property
    def has_helmrelease(self) -> bool:
        return self.index % 10 != 9

    @property
    def deployment(self) -> Json:
        return resource("apps/v1", "Deployment", self.namespace, self.name)


@dataclass(frozen=True)
class Model:
    """What Helm wrote for one release, as JSON text with the placeholders in it."""

    record: str
    objects: list[str]


@dataclass(frozen=True)
class Fleet:
    releases: int
    revisions: int
    namespaces: int = NAMESPACES

    def __str__(self) -> str:
        return f"{self.releases:,} releases of {self.revisions} revisions"

    def __iter__(self) -> Iterator[FleetRelease]:
        return (FleetRelease(index, self.namespaces) for index in range(self.releases))

    @property
    def records(self) -> int:
        return self.releases * self.revisions

    @contextmanager
    def served(self, parent: Path) -> Iterator[ControlPlane]:
        """A control plane that holds the fleet. Data that `parent` already has is reused."""
        directory = parent / f"{self.releases}-releases-{self.revisions}-revisions"
        complete = directory / "fleet-complete"
        if directory.exists() and not complete.exists():
            raise SystemExit(f"tests/dev: {directory} holds an unfinished fleet: delete it")
        with control_plane.running(directory) as cluster:
            if not complete.exists():
                self._generate(cluster)
                complete.touch()
            _wait_for_watch_caches(cluster)
            yield cluster

    def _generate(self, cluster: ControlPlane) -> None:
        print(f"Generating {self}", file=sys.stderr)
        namespaces = {release.namespace for release in self}
        for name in (FLUX_NAMESPACE, MODEL_NAMESPACE, *namespaces):
            cluster.create(resource("v1", "Namespace", None, name), "staging")
        stage = Stage(cluster)
        Flux.install(stage)
        for api_version in (MODEL_API, *CUSTOM_APIS):
            cluster.define_kind(api_version, CUSTOM_KIND)
        variants = {(release.shape, release.has_helmrelease) for release in self}
        models = {variant: _install_model(cluster, *variant) for variant in variants}
        pool = ThreadPoolExecutor(WRITERS)
        try:
            clones = [
                pool.submit(self._clone, stage, release, models[release.shape, release.has_helmrelease])
                for release in self
            ]
            for clone in clones:
                clone.result()
        finally:
            # After an error or Ctrl-C, the clones that have not started are dropped.
            pool.shutdown(cancel_futures=True)

    def _clone(self, stage: Stage, release: FleetRelease, model: Model) -> None:
        cluster = stage.cluster
        installer = HELM_CONTROLLER if release.has_helmrelease else HELM_CLI
        installed = datetime.now(UTC) - timedelta(days=self.revisions, minutes=release.index)
        history: list[Json] = []
        for revision in range(1, self.revisions + 1):
            body = _fill_placeholders(model.record, release, revision)
            body["version"] = revision
            body["info"] |= {
                "status": "deployed" if revision == self.revisions else "superseded",
                "description": "Upgrade complete" if revision > 1 else "Install complete",
                "first_deployed": timestamp(installed),
                "last_deployed": timestamp(installed + timedelta(days=revision - 1)),
            }
            cluster.create(records.to_secret(body, COMPRESSION), installer)
            history.insert(0, snapshot(body))

        deployed = installed + timedelta(days=self.revisions - 1)
        for text in model.objects:
            created = cluster.create(_fill_placeholders(text, release, self.revisions), installer)
            if created["kind"] == "Deployment":
                start_pods(stage, created, deployed)
            elif created["kind"] == CUSTOM_KIND:
                ready = status.condition("Ready", True, "Synced", "in step", deployed)
                cluster.patch(created, {"status": {"conditions": [ready]}}, "operator")
        if release.has_helmrelease:
            write_helmrelease(cluster, release, history[:2])


def image_tag(revision: int) -> str:
    return f"1.{revision}.0"


def snapshot(body: Json) -> Json:
    return status.snapshot(body, _values_yaml(image_tag(body["version"])))


def start_pods(stage: Stage, deployment: Json, deployed: datetime) -> None:
    workloads.run_workload(stage, deployment, Rollout(deployment["spec"]["template"], deployed))


def crash(cluster: ControlPlane, release: FleetRelease) -> list[Json]:
    """Takes a release down as of five minutes ago. Returns its pods."""
    stage = Stage(cluster)
    since = datetime.now(UTC) - timedelta(minutes=5)
    deployment = cluster.get(release.deployment)
    pods = workloads.selected_by(cluster, deployment, "v1", "Pod")
    for pod in pods:
        workloads.crash_pod(stage, pod, since, restarts=5, now=datetime.now(UTC))
    workloads.make_unavailable(stage, deployment, pods, since)
    return pods


def write_helmrelease(cluster: ControlPlane, release: FleetRelease, history: list[Json]) -> None:
    """Writes a ready HelmRelease that agrees with the first snapshot in `history`, which is the newest."""
    values = {"image": {"tag": image_tag(history[0]["version"])}, "replicaCount": REPLICAS}
    wanted = helmrelease(release.namespace, release.name, CHART, "charts", {"values": values})
    generation = cluster.apply(wanted, KUSTOMIZE_CONTROLLER)["metadata"]["generation"]
    cluster.set_status(wanted, status.released(history, generation), HELM_CONTROLLER)


def _values_yaml(tag: str) -> str:
    """A release's values, in the exact form whose digest Flux records."""
    return f"image:\n  tag: {tag}\nreplicaCount: {REPLICAS}\n"


def _fill_placeholders(text: str, release: FleetRelease, revision: int) -> Json:
    text = text.replace(MODEL_NAMESPACE, release.namespace)
    text = text.replace(MODEL_NAME, release.name)
    text = text.replace(MODEL_API, release.custom_api)
    text = text.replace(MODEL_TAG, image_tag(revision))
    filled: Json = json.loads(text)
    return filled


def write_chart(folder: Path, shape: Shape) -> Path:
    chart = CHART.write(folder)
    is_large = shape == Shape.LARGE
    # Helm stores a chart's files in the record, so the README brings the record to its size.
    (chart / "README.md").write_text("\n".join(_filler_lines(6000 if is_large else 500, seed=3)))
    if is_large:
        for number in range(DASHBOARDS):
            (chart / "templates" / f"dashboard-{number}.yaml").write_text(_dashboard_template(number))
    if shape == Shape.WITH_CUSTOM_RESOURCE:
        (chart / "templates" / "backend.yaml").write_text(CUSTOM_TEMPLATE)
        shutil.copy(CHART_PARTS / "database" / "templates" / "backup.yaml", chart / "templates")
    return chart


def _install_model(cluster: ControlPlane, shape: Shape, has_helmrelease: bool) -> Model:
    """Has Helm install a release, keeps what it wrote, and uninstalls it again."""
    target = [MODEL_NAME, "-n", MODEL_NAMESPACE]
    flags = ["--disable-openapi-validation"]
    if has_helmrelease:
        flags += origin_post_renderer(MODEL_NAMESPACE, MODEL_NAME)
    with tempfile.TemporaryDirectory() as scratch:
        values = Path(scratch) / "values.yaml"
        values.write_text(_values_yaml(MODEL_TAG))
        chart = write_chart(Path(scratch), shape)
        cluster.run(cluster.helm3, "install", *target, str(chart), "-f", str(values), *flags)
        (secret,) = records.secrets_of(cluster, MODEL_NAMESPACE, MODEL_NAME)
        record = records.decode(secret)
        manifest = Path(scratch) / "manifest.yaml"
        manifest.write_text(record["manifest"])
        live = json.loads(cluster.run(cluster.kubectl, "get", "-n", MODEL_NAMESPACE, "-f", str(manifest), "-ojson"))
    cluster.run(cluster.helm3, "uninstall", *target)
    return Model(record=json.dumps(record), objects=[json.dumps(_as_new(obj)) for obj in live["items"]])


def _as_new(live: Json) -> Json:
    """An object without what the server has assigned to it."""
    for assigned in ("clusterIP", "clusterIPs"):
        live.get("spec", {}).pop(assigned, None)
    live.pop("status", None)
    return live | {"metadata": {key: live["metadata"][key] for key in ("namespace", "name", "labels", "annotations")}}


def _filler_lines(count: int, seed: int) -> list[str]:
    """Lines of made-up words, which compress about as well as a chart's text."""
    generator = random.Random(seed)
    words = ["".join(generator.choices(string.ascii_lowercase, k=generator.randint(3, 10))) for _ in range(120)]
    return [" ".join(generator.choices(words, k=12)) for _ in range(count)]


def _dashboard_template(number: int) -> str:
    lines = [
        "apiVersion: v1",
        "kind: ConfigMap",
        "metadata:",
        f"  name: {{{{ .Release.Name }}}}-dashboard-{number}",
        "  labels:",
        '    {{- include "labels" . | nindent 4 }}',
        "data:",
        "  release: {{ .Values.image.tag | quote }}",
        "  panels: |",
        *(f"    {line}" for line in _filler_lines(68, seed=number % 3)),
    ]
    return "\n".join(lines) + "\n"


def _wait_for_watch_caches(cluster: ControlPlane) -> None:
    """A restarted server refuses cached reads until it has loaded everything from etcd."""
    deadline = time.monotonic() + WATCH_CACHE_TIMEOUT_SECONDS
    kinds = [
        ("v1", "Secret"),
        ("v1", "Pod"),
        ("v1", "ConfigMap"),
        ("v1", "Service"),
        *((api_version, CUSTOM_KIND) for api_version in CUSTOM_APIS),
        ("apps/v1", "Deployment"),
        ("apps/v1", "ReplicaSet"),
        (HELM_API, "HelmRelease"),
    ]
    for api_version, kind in kinds:
        while True:
            try:
                cluster.request("GET", f"{collection_path(api_version, kind)}?resourceVersion=0&labelSelector=none")
                break
            except ApiError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(1)
