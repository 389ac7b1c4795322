"""A fleet of releases, cloned from two records that real Helm wrote.

Most records are about 25 KB. Every 50th release is the size of a monitoring stack: a record
of about 400 KB, with 100 objects in a 650 KB manifest. Nine in ten have a HelmRelease.
There are no workloads.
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

from staging import records, status
from staging.charts import Chart, origin_post_renderer
from staging.clock import stamp
from staging.controlplane import ControlPlane, Json, collection, resource, running
from staging.flux import APPLIER, HELM_API, NAMESPACE, Flux, helmrelease
from staging.release import FLUX, HELM_CLI
from staging.stage import Stage

CHART = Chart("app", "1.0.0", "1.0.0")
TEAMS = 100
MODEL_NAMESPACE, MODEL_NAME, MODEL_TAG = "model-namespace", "model-name", "model-tag"
DASHBOARDS = 96
# Helm's level 9 would take most of the time it takes to generate a fleet.
COMPRESSION = 4


@dataclass(frozen=True)
class Member:
    index: int

    @property
    def namespace(self) -> str:
        return f"team-{self.index % TEAMS:03}"

    @property
    def name(self) -> str:
        return f"svc-{self.index:05}"

    @property
    def large(self) -> bool:
        return self.index % 50 == 0

    @property
    def managed(self) -> bool:
        return self.index % 10 != 9


@dataclass(frozen=True)
class Fleet:
    releases: int
    revisions: int

    def __str__(self) -> str:
        return f"{self.releases:,} releases of {self.revisions} revisions"

    @property
    def records(self) -> int:
        return self.releases * self.revisions

    @property
    def members(self) -> list[Member]:
        return [Member(index) for index in range(self.releases)]

    @contextmanager
    def served(self, parent: Path) -> Iterator[ControlPlane]:
        """A control plane that holds the fleet. Data that `parent` already has is reused."""
        directory = parent / f"{self.releases}x{self.revisions}"
        complete = directory / "fleet-complete"
        if directory.exists() and not complete.exists():
            raise SystemExit(f"{directory} holds an unfinished fleet: delete it")
        with running(directory) as cluster:
            if not complete.exists():
                self._generate(cluster)
                complete.touch()
            _await_watch_caches(cluster)
            yield cluster

    def _generate(self, cluster: ControlPlane) -> None:
        print(f"Generating {self}", file=sys.stderr)
        teams = {member.namespace for member in self.members}
        for name in (NAMESPACE, MODEL_NAMESPACE, *teams):
            cluster.create(resource("v1", "Namespace", None, name), "staging")
        with tempfile.TemporaryDirectory() as scratch:
            Flux(Stage(cluster, Path(scratch)))
        models = {
            (large, managed): _model(cluster, large, managed)
            for large, managed in {(m.large, m.managed) for m in self.members}
        }

        def add(member: Member) -> None:
            self._clone(cluster, member, models[member.large, member.managed])

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(add, self.members))

    def _clone(self, cluster: ControlPlane, member: Member, model: str) -> None:
        text = model.replace(MODEL_NAMESPACE, member.namespace)
        text = text.replace(MODEL_NAME, member.name)
        installed = datetime.now(UTC) - timedelta(self.revisions, minutes=member.index)
        bodies = []
        for revision in range(1, self.revisions + 1):
            body = json.loads(text.replace(MODEL_TAG, image_tag(revision)))
            body["version"] = revision
            body["info"] |= {
                "status": "deployed" if revision == self.revisions else "superseded",
                "description": "Upgrade complete" if revision > 1 else "Install complete",
                "first_deployed": stamp(installed),
                "last_deployed": stamp(installed + timedelta(days=revision - 1)),
            }
            secret = records.to_secret(body, COMPRESSION)
            cluster.create(secret, FLUX if member.managed else HELM_CLI)
            bodies.append(body)
        if member.managed:
            write_helmrelease(cluster, member, [snapshot(b) for b in bodies[:-3:-1]])


def image_tag(revision: int) -> str:
    return f"1.{revision}.0"


def snapshot(body: Json) -> Json:
    return status.snapshot(body, f"image:\n  tag: {image_tag(body['version'])}\n")


def write_helmrelease(cluster: ControlPlane, member: Member, history: list[Json]) -> None:
    spec = {"values": {"image": {"tag": image_tag(history[0]["version"])}}}
    wanted = helmrelease(member.namespace, member.name, CHART, "charts", spec)
    generation = cluster.apply(wanted, APPLIER)["metadata"]["generation"]
    cluster.set_status(wanted, status.released(history, generation), FLUX)


def _filler(lines: int, seed: int) -> list[str]:
    """Lines of made-up words, which compress about as well as a chart's text."""
    chance = random.Random(seed)
    words = ["".join(chance.choices(string.ascii_lowercase, k=chance.randint(3, 10))) for _ in range(120)]
    return [" ".join(chance.choices(words, k=12)) for _ in range(lines)]


def _dashboard(number: int) -> str:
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
        *(f"    {line}" for line in _filler(68, seed=number % 3)),
    ]
    return "\n".join(lines) + "\n"


def _model(cluster: ControlPlane, large: bool, managed: bool) -> str:
    """The JSON of a record that Helm wrote, with placeholders for its name and image tag."""
    target = [MODEL_NAME, "-n", MODEL_NAMESPACE]
    flags = ["--set", f"image.tag={MODEL_TAG}", "--disable-openapi-validation"]
    if managed:
        flags += origin_post_renderer(MODEL_NAMESPACE, MODEL_NAME)
    with tempfile.TemporaryDirectory() as scratch:
        folder = CHART.write(Path(scratch))
        (folder / "README.md").write_text("\n".join(_filler(6000 if large else 500, 3)))
        for number in range(DASHBOARDS if large else 0):
            (folder / "templates" / f"dashboard-{number}.yaml").write_text(_dashboard(number))
        cluster.run(cluster.helm3, "install", *target, str(folder), *flags)
    (secret,) = records.stored(cluster, MODEL_NAMESPACE, MODEL_NAME)
    cluster.run(cluster.helm3, "uninstall", *target)
    return json.dumps(records.decode(secret))


def _await_watch_caches(cluster: ControlPlane) -> None:
    """A restarted server refuses cached reads until it has loaded everything from etcd."""
    deadline = time.monotonic() + 180
    for kind in (("v1", "Secret"), (HELM_API, "HelmRelease")):
        while True:
            try:
                cluster.request("GET", f"{collection(*kind)}?resourceVersion=0&labelSelector=none")
                break
            except RuntimeError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(1)
