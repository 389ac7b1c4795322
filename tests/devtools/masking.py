"""Counts the lines that hrtop masks in releases of real charts, and prints the results as Markdown.

Each folder in DIR holds a `chart` and the values of two revisions, `before.yaml` and `after.yaml`. Helm 4 renders them
into `records.json` beside them; delete that file to render again. Secret objects and a planted password are not counted.
"""

import argparse
import base64
import difflib
import json
import os
import re
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from secrets import token_urlsafe

from . import process, project
from .objects import Json, list_text, merged, resource
from .staging import flux, records, status
from .staging.charts import Chart, origin_labels
from .staging.clock import ago, timestamp

SITUATIONS = ("helm", "flux", "rotated", "unreadable", "sops", "orphan")
NAMESPACE = "apps"
PLANTED_KEY = "plantedPassword"
MASK = "‹masked "
CREATED, INSTALLED, UPGRADED = (timestamp(ago(days=days)) for days in (3, 2, 1))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    project.add_binary_argument(parser)
    parser.add_argument("--charts", type=Path, metavar="DIR", required=True, help="the folder of charts")
    parser.add_argument("--show", choices=SITUATIONS, help="print this situation's masked lines and their real text")


def run(options: argparse.Namespace) -> None:
    hrtop = str(options.binary or project.build_release())
    folders = sorted(chart.parent for chart in options.charts.resolve().glob("*/chart"))
    if not folders:
        raise FileNotFoundError(f"{options.charts} holds no NAME/chart")
    with tempfile.TemporaryDirectory(prefix="hrtop-masking-") as scratch, ThreadPoolExecutor(2) as pool:
        reader = Reader(hrtop, Path(scratch), process.isolated(os.environ, Path(scratch)))
        if options.show:
            for lines in pool.map(partial(reader.masked_lines, options.show), folders):
                print(*lines, sep="", end="")
            return
        print("| Situation | Output | Masked lines | Lines | Share |\n| --- | --- | --- | --- | --- |")
        for situation in SITUATIONS:
            outputs = list(pool.map(partial(reader.read, situation), folders))
            for title in outputs[0]:
                lines = [line for output in outputs for line in output[title]]
                masked = sum(MASK in line for line in lines)
                print(f"| {situation} | {title} | {masked} | {len(lines)} | {masked / len(lines):.2%} |", flush=True)


@dataclass(frozen=True)
class Reader:
    hrtop: str
    scratch: Path
    env: process.Environment

    def read(self, situation: str, folder: Path, *flags: str) -> dict[str, list[str]]:
        """The lines that count, of both revisions."""
        dump = self.scratch / f"{folder.name}-{situation}.json"
        if not dump.exists():
            dump.write_text(list_text(_objects(situation, self._records(folder))))

        def get(what: str) -> list[str]:
            command = [self.hrtop, "get", what, folder.name, "--from-file", str(dump), *flags, "--revision"]
            texts = [process.output([*command, revision], self.env) for revision in "12"]
            documents = [document for text in texts for document in re.split(r"(?m)^---\n", text)]
            kept = [text for text in documents if not re.search(r"(?m)^kind: [\"']?Secret\b", text)]
            return [line for text in kept for line in text.splitlines() if PLANTED_KEY not in line]

        return {"values": get("values"), "manifests and notes": get("manifest") + get("notes")}

    def masked_lines(self, situation: str, folder: Path) -> list[str]:
        shown, real = self.read(situation, folder), self.read(situation, folder, "--show-secrets")
        pairs = dict.fromkeys(pair for title in shown for pair in _pairs(shown[title], real[title]))
        return [f"{folder.name}: {masked}  <=  {text}\n" for masked, text in pairs]

    def _records(self, folder: Path) -> list[Json]:
        cache = folder / "records.json"
        if not cache.exists():
            # Unlike `helm template`, this prints the whole record. Helm 3 would need a cluster for it.
            command = [self.env.get("HRTOP_TEST_HELM4", "helm"), "install", folder.name, "./chart", "-n", NAMESPACE]
            command += ["--dry-run=client", "-o", "json", "-f"]
            texts = [process.output([*command, file], self.env, cwd=folder) for file in ("before.yaml", "after.yaml")]
            cache.write_text(f"[{','.join(texts)}]")
        before, after = json.loads(cache.read_text())
        return [_revision(before, 1, "superseded", INSTALLED), _revision(after, 2, "deployed", UPGRADED)]


def _pairs(shown: list[str], real: list[str]) -> Iterator[tuple[str, str]]:
    """Each masked line without its fingerprints, and its real text. One mask can stand for several lines."""
    for _, start, end, real_start, real_end in difflib.SequenceMatcher(None, shown, real).get_opcodes():
        ours, theirs = ([line.strip() for line in part] for part in (shown[start:end], real[real_start:real_end]))
        if len(ours) != len(theirs):
            ours, theirs = [r"\n".join(ours)], [r"\n".join(theirs)]
        for masked, text in zip(ours, theirs, strict=True):
            if MASK in masked:
                yield re.sub(rf"{MASK}\w+", MASK.strip(), masked), text


def _revision(body: Json, version: int, state: str, at: str) -> Json:
    return merged(
        body, {"version": version, "info": {"status": state, "first_deployed": INSTALLED, "last_deployed": at}}
    )


def _objects(situation: str, bodies: list[Json]) -> list[Json]:
    if situation == "helm":
        return [records.to_secret(body, 1) for body in bodies]
    name, inline, chart = bodies[1]["name"], bodies[1].get("config", {}), bodies[1]["chart"]["metadata"]
    planted = {PLANTED_KEY: token_urlsafe(18)}
    bodies = [merged(body, {"config": planted, "manifest": _labelled(body["manifest"], name)}) for body in bodies]
    stored = [records.to_secret(body, 1) for body in bodies]
    if situation == "orphan":
        return stored

    data = {"values.yaml": base64.b64encode(json.dumps(planted).encode()).decode()}
    written = _written(UPGRADED if situation == "rotated" else CREATED, "data", "values.yaml")
    secret = resource("v1", "Secret", NAMESPACE, "planted", metadata=written, data=data)
    spec = {"interval": "10m", "values": inline, "valuesFrom": [{"kind": "Secret", "name": "planted"}]}
    spec["chart"] = {"spec": flux.chart_spec(Chart(chart["name"], chart["version"], ""), "charts")}
    metadata = _written(UPGRADED, "spec", "values") | {"generation": 1}
    state = status.released([status.snapshot(body, json.dumps(body["config"])) for body in reversed(bodies)], 1)
    release = resource(flux.HELM_API, "HelmRelease", NAMESPACE, name, metadata=metadata, spec=spec, status=state)
    if situation == "unreadable":
        return [*stored, release]
    if situation in ("flux", "rotated"):
        return [*stored, release, secret]

    release["metadata"] |= flux.kustomization_metadata(NAMESPACE)
    spec = {"decryption": {"provider": "sops"}, "sourceRef": {"kind": "GitRepository", "name": flux.FLUX_NAMESPACE}}
    return [
        *stored,
        release,
        secret,
        resource(flux.KUSTOMIZE_API, "Kustomization", flux.FLUX_NAMESPACE, "apps", spec=spec),
    ]


def _written(at: str, field: str, key: str) -> Json:
    """Metadata that dates an object's content. What hrtop masks depends on whether that changed after a revision."""
    entry = {"manager": "kubectl", "operation": "Apply", "time": at, "fieldsV1": {f"f:{field}": {f"f:{key}": {}}}}
    return {"creationTimestamp": CREATED, "managedFields": [entry]}


def _labelled(manifest: str, name: str) -> str:
    """Adds Flux's labels to every object, keeping the indentation that the chart chose."""

    def add_labels(metadata: re.Match[str]) -> str:
        text, indent = metadata[0], metadata[1]
        found = re.search(rf"(?m)^{indent}labels:.*\n(?=(?:\s*\n)*({indent} +)?)", text)
        inner = (found and found[1]) or f"{indent}  "
        labels = "".join(f"{inner}{key}: {value}\n" for key, value in origin_labels(NAMESPACE, name).items())
        start, end = found.span() if found else (len(text), len(text))
        return f"{text[:start]}{indent}labels:\n{labels}{text[end:]}"

    return re.sub(r"(?m)^metadata: *\n\n*(?=( +))(?:[ #].*\n|\n)+", add_labels, manifest)
