"""Stages every story of the demo on a scratch control plane and dumps the result."""

import sys
import tempfile
from pathlib import Path

from . import healthy, incidents
from .clock import ago
from .controlplane import ControlPlane, resource, running
from .flux import Flux
from .stage import Stage

NAMESPACES = [
    "airflow",
    "analytics",
    "data",
    "default",
    "edge",
    "flux-system",
    "ingress",
    "kube-system",
    "monitoring",
    "platform",
    "shop",
    "tools",
]


def _define_monitor(cluster: ControlPlane) -> None:
    name = "monitors.example.com"
    schema = {
        "openAPIV3Schema": {
            "type": "object",
            "x-kubernetes-preserve-unknown-fields": True,
        }
    }
    spec = {
        "group": "example.com",
        "scope": "Namespaced",
        "names": {"kind": "Monitor", "plural": "monitors"},
        "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
    }
    definition = resource("apiextensions.k8s.io/v1", "CustomResourceDefinition", None, name, spec=spec)
    cluster.apply(definition, "staging")
    cluster.run(cluster.kubectl, "wait", "--for=condition=established", f"crd/{name}")


def regenerate(folder: Path) -> None:
    with (
        tempfile.TemporaryDirectory(prefix="hrtop-demo-") as scratch,
        running(Path(scratch) / "control-plane") as cluster,
    ):
        stage = Stage(cluster, Path(scratch))
        _define_monitor(cluster)
        for name in NAMESPACES:
            namespace = cluster.apply(resource("v1", "Namespace", None, name), "staging")
            stage.include(namespace, ago(days=413))
        flux = Flux(stage)
        for story in incidents.STORIES + healthy.STORIES:
            print(story.__name__, file=sys.stderr)
            story(flux)
        flux.write_log()
        stage.dump(folder)
