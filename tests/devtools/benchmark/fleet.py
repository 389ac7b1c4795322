"""A fleet of releases, cloned from a few that real Helm installed.

Most records are about 25 KB. Every 50th release is the size of a monitoring stack: a record of about 400 KB, with
100 objects in a 650 KB manifest. Nine in ten have a HelmRelease. Each has a Deployment with a ReplicaSet and two
running pods. The other objects in the manifests are not created.
"""

import json
import random
import string
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from .. import control_plane
from ..control_plane import ApiError, ControlPlane
from ..objects import Json, collection_path, resource
from ..staging import records, status, workloads
from ..staging.charts import Chart, origin_post_renderer
from ..staging.clock import timestamp
from ..staging.flux import FLUX_NAMESPACE, HELM_API, KUSTOMIZE_CONTROLLER, Flux, helmrelease
from ..staging.release import HELM_CLI, HELM_CONTROLLER, Rollout
from ..staging.stage import Stage

CHART = Chart("app", "1.0.0", "1.0.0")
NAMESPACES = 100
REPLICAS = 2
DASHBOARDS = 96
# Helm compresses at level 9, which would take most of the time needed to generate a fleet.
COMPRESSION = 4
WRITERS = 4
WATCH_CACHE_TIMEOUT_SECONDS = 180

# A model is installed under these placeholders, and each clone replaces them.
MODEL_NAMESPACE = "model-namespace"
MODEL_NAME = "model-name"
MODEL_TAG = "model-tag"


@dataclass(frozen=True)
class FleetRelease:
    index: int

    @property
    def namespace(self) -> str:
        return f"team-{self.index % NAMESPACES:03}"

    @property
    def name(self) -> str:
        return f"svc-{self.index:05}"

    @property
    def is_large(self) -> bool:
        return self.index % 50 == 0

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
    deployment: str


@dataclass(frozen=True)
class Fleet:
    releases: int
    revisions: int

    def __str__(self) -> str:
        return f"{self.releases:,} releases of {self.revisions} revisions"

    def __iter__(self) -> Iterator[FleetRelease]:
        return (FleetRelease(index) for index in range(self.releases))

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
        variants = {(release.is_large, release.has_helmrelease) for release in self}
        models = {variant: _install_model(cluster, *variant) for variant in variants}
        pool = ThreadPoolExecutor(WRITERS)
        try:
            clones = [
                pool.submit(self._clone, stage, release, models[release.is_large, release.has_helmrelease])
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

        deployment = cluster.create(_fill_placeholders(model.deployment, release, self.revisions), installer)
        start_pods(stage, deployment, installed + timedelta(days=self.revisions - 1))
        if release.has_helmrelease:
            write_helmrelease(cluster, release, history[:2])


def image_tag(revision: int) -> str:
    return f"1.{revision}.0"


def snapshot(body: Json) -> Json:
    return status.snapshot(body, _values_yaml(image_tag(body["version"])))


def start_pods(stage: Stage, deployment: Json, deployed: datetime) -> None:
    workloads.run_workload(stage, deployment, Rollout(deployment["spec"]["template"], deployed))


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
    text = text.replace(MODEL_TAG, image_tag(revision))
    filled: Json = json.loads(text)
    return filled


def write_chart(folder: Path, is_large: bool) -> Path:
    chart = CHART.write(folder)
    # Helm stores a chart's files in the record, so the README brings the record to its size.
    (chart / "README.md").write_text("\n".join(_filler_lines(6000 if is_large else 500, seed=3)))
    if is_large:
        for number in range(DASHBOARDS):
            (chart / "templates" / f"dashboard-{number}.yaml").write_text(_dashboard_template(number))
    return chart


def _install_model(cluster: ControlPlane, is_large: bool, has_helmrelease: bool) -> Model:
    """Has Helm install a release, keeps what it wrote, and uninstalls it again."""
    target = [MODEL_NAME, "-n", MODEL_NAMESPACE]
    flags = ["--disable-openapi-validation"]
    if has_helmrelease:
        flags += origin_post_renderer(MODEL_NAMESPACE, MODEL_NAME)
    with tempfile.TemporaryDirectory() as scratch:
        values = Path(scratch) / "values.yaml"
        values.write_text(_values_yaml(MODEL_TAG))
        chart = write_chart(Path(scratch), is_large)
        cluster.run(cluster.helm3, "install", *target, str(chart), "-f", str(values), *flags)

    (secret,) = records.secrets_of(cluster, MODEL_NAMESPACE, MODEL_NAME)
    live = cluster.get(resource("apps/v1", "Deployment", MODEL_NAMESPACE, MODEL_NAME))
    cluster.run(cluster.helm3, "uninstall", *target)
    metadata = {key: live["metadata"][key] for key in ("labels", "annotations")}
    deployment = resource("apps/v1", "Deployment", MODEL_NAMESPACE, MODEL_NAME, metadata=metadata, spec=live["spec"])
    return Model(record=json.dumps(records.decode(secret)), deployment=json.dumps(deployment))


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
