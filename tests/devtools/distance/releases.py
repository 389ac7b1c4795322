"""The two releases that are rolled back, as Helm 4 deploys them: with server-side apply."""

import json
import tempfile
from dataclasses import dataclass
from pathlib import Path

from ..control_plane import ControlPlane
from ..objects import resource

NAMESPACE = "default"
TEMPLATE = """\
{{- range $number := until (int .Values.objects) }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $.Release.Name }}-{{ $number }}
data:
  version: {{ lt $number (int $.Values.changed) | ternary "second" "first" }}
  settings: {{ repeat 25 (toString $number | sha256sum) }}
{{- end }}
"""


@dataclass(frozen=True)
class Release:
    """ConfigMaps of about 2 KB each."""

    name: str
    first_objects: int
    second_objects: int
    changed_objects: int

    def install(self, cluster: ControlPlane) -> None:
        """Starts afresh, with revision 1."""
        cluster.run(cluster.helm4, "uninstall", self.name, "-n", NAMESPACE, "--ignore-not-found")
        self._deploy(cluster, self.first_objects, 0)

    def upgrade(self, cluster: ControlPlane) -> None:
        self._deploy(cluster, self.second_objects, self.changed_objects)

    def edit_by_hand(self, cluster: ControlPlane) -> None:
        edited = resource("v1", "ConfigMap", NAMESPACE, f"{self.name}-0")
        cluster.patch(edited, {"data": {"version": "edited"}}, "kubectl-edit")

    def _deploy(self, cluster: ControlPlane, objects: int, changed: int) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            chart = Path(scratch)
            (chart / "Chart.yaml").write_text(json.dumps({"apiVersion": "v2", "name": "maps", "version": "1.0.0"}))
            (chart / "templates").mkdir()
            (chart / "templates" / "maps.yaml").write_text(TEMPLATE)
            flags = ["--install", "--history-max=0", "--disable-openapi-validation", "--qps=500"]
            values = f"--set=objects={objects},changed={changed}"
            cluster.run(cluster.helm4, "upgrade", self.name, scratch, "-n", NAMESPACE, values, *flags)


LARGE = Release("large", first_objects=100, second_objects=100, changed_objects=3)
SMALL = Release("small", first_objects=1, second_objects=2, changed_objects=1)
