"""Rewrites tests/recordings from Flux's real controllers.

It plays the scenarios side by side on a scratch control plane, and saves what each leaves behind. The variables
HRTOP_TEST_SOURCE_CONTROLLER, HRTOP_TEST_KUSTOMIZE_CONTROLLER and HRTOP_TEST_HELM_CONTROLLER name the programs, and
HRTOP_TEST_FLUX_CRDS names a folder of Flux's own CRDs.
"""

import argparse
import sys
import tempfile
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

from .. import control_plane, project
from ..process import ProgramError
from ..staging.flux import HELM_API
from . import controllers, repositories
from .scenarios import blocked, failures, git, health, leftovers, loops, objects
from .scene import Scene, Studio

Scenario = Callable[[Scene], None]

# The slowest come first.
GROUPS: list[Sequence[Scenario]] = [
    loops.SCENARIOS,
    objects.SCENARIOS,
    failures.SCENARIOS,
    health.SCENARIOS,
    leftovers.SCENARIOS,
    git.SCENARIOS,
    blocked.SCENARIOS,
]
SCENARIOS = {scenario.__name__.replace("_", "-"): scenario for group in GROUPS for scenario in group}
# With more at once, a small machine is so busy that healthy pods miss the short timeouts.
AT_ONCE = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("scenarios", nargs="*", type=_scenario_name, metavar="SCENARIO", help="default: all of them")
    parser.add_argument(
        "--output",
        type=Path,
        default=project.ROOT / "tests" / "recordings",
        metavar="DIR",
        help="where to write the recordings (default: tests/recordings)",
    )


def run(options: argparse.Namespace) -> None:
    controllers.check_environment()
    options.output.mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory(prefix="hrtop-record-") as scratch,
        control_plane.running(Path(scratch), is_live=True) as cluster,
        repositories.served(cluster) as served,
        controllers.running(cluster),
    ):
        print(f"Until the end, the kubeconfig and the logs are in {scratch}", file=sys.stderr)
        studio = Studio(cluster, served, options.output, threading.Event())
        failed = _play_all(studio, options.scenarios or list(SCENARIOS))
    if failed:
        raise ProgramError(f"not recorded: {' '.join(failed)}")


def _play_all(studio: Studio, names: list[str]) -> list[str]:
    """Returns the names of the scenarios that failed."""
    failed = []
    pool = ThreadPoolExecutor(AT_ONCE)
    try:
        plays = {pool.submit(_play, studio, name): name for name in names}
        for play in as_completed(plays):
            name = plays[play]
            if error := play.exception():
                failed.append(name)
                print(f"Failed to record {name}: {error!r}", file=sys.stderr)
            else:
                print(f"Recorded {name}", file=sys.stderr)
    finally:
        studio.cancelled.set()
        pool.shutdown(cancel_futures=True)
    return failed


def _play(studio: Studio, name: str) -> None:
    scene = Scene(studio, name)
    SCENARIOS[name](scene)
    scene.record()
    # A loop would go on taking the processor from the other scenarios.
    for helmrelease in scene.find(HELM_API, "HelmRelease"):
        scene.suspend(helmrelease)


def _scenario_name(text: str) -> str:
    if text not in SCENARIOS:
        raise argparse.ArgumentTypeError(f"{text} is not one of {', '.join(sorted(SCENARIOS))}")
    return text
