"""A checkout of many apps, each with a Kustomization that its parent patches, and an OCIRepository of its own."""

import hashlib
import io
import json
import shutil
import tarfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from statistics import median

from ..control_plane import ControlPlane
from ..objects import Json, resource
from ..process import ProgramError
from ..staging import records
from ..staging.charts import origin_post_renderer
from ..staging.clock import timestamp
from .fleet import Shape, snapshot, write_chart
from .front import serving
from .report import Report, format_figure
from .usage import run_timed

APPS = 70
MANY = 20
NAMESPACE = "apps"
SOURCE = "source.toolkit.fluxcd.io/v1"
KUSTOMIZE = "kustomize.toolkit.fluxcd.io/v1"
HELM = "helm.toolkit.fluxcd.io/v2"
CONTROLLER = "kustomize-controller"
# hrtop runs this many at a time on a machine with up to as many cores.
SIDE_BY_SIDE = 4
SECONDS_BEYOND_HELM = 3
RATIO_TO_RENDERS = 1.3
RELEASE_DEFAULTS = {"upgrade": {"crds": "CreateReplace"}}


def _patch(api_version: str, kind: str, spec: Json) -> Json:
    return {"target": {"kind": kind}, "patch": json.dumps(resource(api_version, kind, None, "_", spec=spec))}


def _packed(folder: Path, top: str) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        archive.add(folder, top, filter=lambda entry: None if ".git" in entry.name.split("/") else entry)
    return buffer.getvalue()


@dataclass(frozen=True)
class Seconds:
    """What hrtop takes, what helm takes for the same renders, and what kustomize and helm take together."""

    hrtop: float
    helm: float
    both: float


class Checkout:
    """Flux has applied its only commit."""

    def __init__(self, cluster: ControlPlane, folder: Path) -> None:
        self._cluster = cluster
        self._root = folder / "fleet"
        self._overlays = folder / "overlays"
        self._chart = write_chart(folder, Shape.SMALL)
        self._names = [f"app-{number:02}" for number in range(APPS)]
        self._files = {"chart": _packed(self._chart, "chart")}
        cluster.apply(resource("v1", "Namespace", None, NAMESPACE), CONTROLLER)
        self._revision = self._commit()
        self._files["git"] = _packed(self._root, ".")
        spec = {"interval": "1m", "url": "https://git.example.com/fleet", "ref": {"branch": "main"}}
        git = cluster.apply(resource(SOURCE, "GitRepository", NAMESPACE, "git", spec=spec), "flux")
        self._set_artifact(git, "git", self._revision)
        child_patches = {"patches": [_patch(HELM, "HelmRelease", RELEASE_DEFAULTS)]}
        root = self._kustomization("root", patches=[_patch(KUSTOMIZE, "Kustomization", child_patches)])
        children = [self._kustomization(name, **child_patches) for name in self._names]
        with ThreadPoolExecutor(SIDE_BY_SIDE) as pool:
            list(pool.map(self._deploy, self._sync(cluster.apply(root, "flux"), children)))

    def _commit(self) -> str:
        for name in self._names:
            self._save(f"root/{name}.yaml", self._kustomization(name))
            self._save(f"{name}/source.yaml", self._source(name))
            self._save(f"{name}/release.yaml", self._release(name, "1"))
        git = ["git", "-C", str(self._root), "-c", "user.name=benchmark", "-c", "user.email=benchmark@example.com"]
        for words in ("init -q -b main", "add -A", "commit -q -m Start"):
            self._cluster.run(*git, *words.split())
        return "main@sha1:" + self._cluster.run(*git, "rev-parse", "HEAD").strip()

    def _save(self, path: str, obj: Json) -> None:
        (self._root / path).parent.mkdir(parents=True, exist_ok=True)
        (self._root / path).write_text(json.dumps(obj))

    def _kustomization(self, name: str, **more: list[Json]) -> Json:
        spec = {"interval": "1h", "prune": True, "path": name, "sourceRef": {"kind": "GitRepository", "name": "git"}}
        return resource(KUSTOMIZE, "Kustomization", NAMESPACE, name, spec=spec | more)

    def _source(self, name: str) -> Json:
        spec = {"interval": "1h", "url": "oci://registry.example.com/app", "ref": {"tag": "1.0.0"}}
        return resource(SOURCE, "OCIRepository", NAMESPACE, name, spec=spec)

    def _release(self, name: str, tag: str, **more: Json) -> Json:
        spec = {
            "interval": "1h",
            "chartRef": {"kind": "OCIRepository", "name": name},
            "values": {"image": {"tag": tag}},
        }
        return resource(HELM, "HelmRelease", NAMESPACE, name, spec=spec | more)

    def _set_artifact(self, source: Json, file: str, revision: str) -> None:
        artifact = {
            "url": f"http://files.{NAMESPACE}.svc/{file}",
            "path": file,
            "revision": revision,
            "digest": "sha256:" + hashlib.sha256(self._files[file]).hexdigest(),
            "lastUpdateTime": timestamp(datetime.now(UTC)),
        }
        self._cluster.set_status(source, {"artifact": artifact, "observedGeneration": 1}, "source-controller")

    def _sync(self, kustomization: Json, objects: list[Json]) -> list[Json]:
        """Applies the objects as that Kustomization would."""
        owner = {"name": kustomization["metadata"]["name"], "namespace": NAMESPACE}
        entries = []
        for obj in objects:
            obj["metadata"]["labels"] = {f"kustomize.toolkit.fluxcd.io/{key}": value for key, value in owner.items()}
            group, version = obj["apiVersion"].split("/")
            entries.append({"id": f"{NAMESPACE}_{obj['metadata']['name']}_{group}_{obj['kind']}", "v": version})
        revisions = {"lastAppliedRevision": self._revision, "lastAttemptedRevision": self._revision}
        status = {"observedGeneration": 1, "inventory": {"entries": entries}}
        self._cluster.set_status(kustomization, status | revisions, CONTROLLER)
        return [self._cluster.apply(obj, CONTROLLER) for obj in objects]

    def _deploy(self, kustomization: Json) -> None:
        name = kustomization["metadata"]["name"]
        source, release = self._sync(kustomization, [self._source(name), self._release(name, "1", **RELEASE_DEFAULTS)])
        self._set_artifact(source, "chart", "1.0.0")
        flags = ["--set-string=image.tag=1", "--disable-openapi-validation", *origin_post_renderer(NAMESPACE, name)]
        self._cluster.run(self._cluster.helm3, "install", name, str(self._chart), "-n", NAMESPACE, *flags)
        (record,) = records.secrets_of(self._cluster, NAMESPACE, name)
        self._cluster.set_status(release, {"history": [snapshot(records.decode(record))]}, "helm-controller")

    def measure(self, hrtop: Path, runs: int, report: Report) -> None:
        with serving(self._cluster, self._files) as kubeconfig:
            one, many = (self._medians(hrtop, kubeconfig, changed, runs) for changed in (1, MANY))
        title = f"A checkout of {APPS} apps"
        beside = f"`helm template`: {format_figure(one.helm, 's')}"
        report.add_limit(f"{title}, 1 changed", one.hrtop, one.helm + SECONDS_BEYOND_HELM, "s", beside)
        for name, seconds in (("`helm template`", many.helm), ("`kubectl kustomize` and `helm template`", many.both)):
            beside = f"their {name}: {format_figure(seconds, 's')}"
            report.add_limit(f"{title}, {MANY} changed", many.hrtop, seconds * RATIO_TO_RENDERS, "s", beside)

    def _medians(self, hrtop: Path, kubeconfig: Path, changed: int, runs: int) -> Seconds:
        names = self._names[:changed]
        for name in names:
            self._save(f"{name}/release.yaml", self._release(name, "2"))
        helm = self._cluster.helm4
        programs = [Path(helm).parent, Path(self._cluster.kubectl).parent, self._cluster.env["PATH"]]
        env = self._cluster.env | {"KUBECONFIG": str(kubeconfig), "PATH": ":".join(map(str, programs))}

        def preview() -> float:
            usage = run_timed(
                [str(hrtop), "preview", "--checkout", str(self._root), "-ojson"], env, highest_ok_status=1
            )
            found = json.loads(usage.output)
            if sorted(release["name"] for release in found["releases"]) != names or not found["complete"]:
                raise ProgramError(f"the preview of the checkout is wrong: {usage.output[:2000]}")
            return usage.seconds

        def render(name: str) -> None:
            flags = ["--is-upgrade", "--dry-run=server", "--disable-openapi-validation", f"--kubeconfig={kubeconfig}"]
            self._cluster.run(helm, "template", name, str(self._chart), "-n", NAMESPACE, *flags)

        def build_and_render(name: str) -> None:
            self._cluster.run(self._cluster.kubectl, "kustomize", str(self._overlays / name))
            render(name)

        def side_by_side(work: Callable[[str], None]) -> float:
            started = time.monotonic()
            with ThreadPoolExecutor(SIDE_BY_SIDE) as pool:
                list(pool.map(work, names))
            return time.monotonic() - started

        for name in names:
            self._write_overlay(name)
        return Seconds(
            hrtop=median(preview() for _ in range(runs)),
            helm=median(side_by_side(render) for _ in range(runs)),
            both=median(side_by_side(build_and_render) for _ in range(runs)),
        )

    def _write_overlay(self, name: str) -> None:
        """An app's files, with the kustomization that Flux would build them with."""
        folder = shutil.copytree(self._root / name, self._overlays / name, dirs_exist_ok=True)
        patches = [_patch(HELM, "HelmRelease", RELEASE_DEFAULTS)]
        overlay = {"resources": ["release.yaml", "source.yaml"], "patches": patches}
        (folder / "kustomization.yaml").write_text(json.dumps(overlay))
