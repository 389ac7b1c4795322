"""Charts put together from the folders in chart-parts/, and the labels that Flux adds to what they render."""

import json
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

CHART_PARTS = Path(__file__).resolve().parent / "chart-parts"


@dataclass(frozen=True)
class Chart:
    name: str
    version: str
    app_version: str
    parts: tuple[str, ...] = ("service",)

    def bumped(self, version: str, app_version: str, *new_parts: str) -> "Chart":
        """The next version of this chart, which may have more parts."""
        return replace(self, version=version, app_version=app_version, parts=self.parts + new_parts)

    def write(self, parent: Path) -> Path:
        """Writes the chart into a new folder in `parent`, and returns that folder."""
        folder = parent / f"{self.name}-{self.version}"
        for part in ("common", *self.parts):
            shutil.copytree(CHART_PARTS / part, folder, dirs_exist_ok=True)
        metadata = {
            "apiVersion": "v2",
            "type": "application",
            "name": self.name,
            "version": self.version,
            "appVersion": self.app_version,
        }
        (folder / "Chart.yaml").write_text(json.dumps(metadata))
        return folder


def origin_labels(namespace: str, name: str) -> dict[str, str]:
    """The labels by which helm-controller marks an object as belonging to a HelmRelease."""
    return {"helm.toolkit.fluxcd.io/name": name, "helm.toolkit.fluxcd.io/namespace": namespace}


def origin_post_renderer(namespace: str, name: str) -> list[str]:
    """Helm 3 flags that add a HelmRelease's origin labels to every object, but not to pods."""
    lines = "".join(f"\\\n    {k}: {v}" for k, v in origin_labels(namespace, name).items())
    return ["--post-renderer", "sed", "--post-renderer-args", f"s|^  labels:$|&{lines}|"]
