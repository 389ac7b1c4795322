"""Rewrites the cluster that `hrtop --demo` embeds.

It stages every story on a scratch control plane, and dumps the result as cluster.json and logs.json.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from .. import control_plane, project
from ..objects import resource
from ..staging.clock import ago
from ..staging.flux import Flux
from ..staging.stage import Stage
from . import healthy, incidents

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


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--output",
        type=Path,
        default=project.ROOT / "assets" / "demo",
        metavar="DIR",
        help="where to write the two files (default: assets/demo)",
    )


def run(options: argparse.Namespace) -> None:
    options.output.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="hrtop-demo-") as scratch, control_plane.running(Path(scratch)) as cluster:
        stage = Stage(cluster)
        # The upgrade loop drifts on this custom resource.
        cluster.define_kind("example.com/v1", "Monitor")
        cluster.define_kind("example.com/v1", "Database")
        for name in NAMESPACES:
            namespace = cluster.apply(resource("v1", "Namespace", None, name), "staging")
            stage.add_to_dump(namespace, ago(days=413))
        flux = Flux.install(stage)
        for story in incidents.STORIES + healthy.STORIES:
            print(f"Staging {story.__name__}", file=sys.stderr)
            story(flux)
        flux.write_log()
        stage.dump(options.output)
