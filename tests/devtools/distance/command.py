"""Times hrtop beside helm through a slow link, and prints the results as Markdown.

It needs Linux and tmux. It starts a control plane on loopback, fills it with 100 releases, and relays to it with the
delay and the bandwidth of a VPN.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median

from .. import project
from ..benchmark.fleet import Fleet
from ..benchmark.report import hardware
from ..benchmark.usage import run_timed
from ..control_plane import ControlPlane
from ..process import Environment
from ..terminal import Size, in_terminal
from .link import Link
from .releases import LARGE, NAMESPACE, SMALL, Release
from .round_trips import RoundTripMeter

FLEET = Fleet(releases=100, revisions=3)
LINK = Link(round_trip_seconds=0.15, megabits_per_second=20)
SIZE = Size(columns=200, rows=50)
# Long enough for the dashboard to end its background reads, which would otherwise count as part of an opening.
SETTLING_SECONDS = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    project.add_binary_argument(parser)
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the fleet here, and reuse it")
    parser.add_argument("--runs", type=int, default=3, help="runs of each measurement (default: %(default)s)")
    parser.add_argument("--no-peers", action="store_true", help="skip helm")


def run(options: argparse.Namespace) -> None:
    hrtop = options.binary or project.build_release()
    with (
        tempfile.TemporaryDirectory(prefix="hrtop-distance-") as scratch,
        FLEET.served((options.keep or Path(scratch)).resolve()) as cluster,
        LINK.to(cluster) as distant,
    ):
        helm = None if options.no_peers else cluster.helm4
        _measure(Trials(cluster, cluster.env | distant, str(hrtop), helm, max(1, options.runs)))


@dataclass(frozen=True)
class Figure:
    seconds: float
    round_trips: float

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.round_trips:.0f} round trips"


@dataclass(frozen=True)
class Trials:
    cluster: ControlPlane
    distant_env: Environment
    hrtop: str
    helm: str | None
    runs: int

    def doctor(self) -> Figure:
        # Status 1 only means that there are findings.
        return self._repeat(partial(self._time, [self.hrtop, "doctor", "-A"], highest_ok_status=1))

    def opening(self) -> Figure:
        return self._repeat(self._time_opening)

    def drift(self) -> Figure:
        command = [self.hrtop, "fix", LARGE.name, "drift", "-n", NAMESPACE, "--yes"]
        return self._repeat(partial(self._time, command), partial(LARGE.edit_by_hand, self.cluster))

    def rollback(self, release: Release, program: str, *flags: str) -> Figure:
        command = [program, "rollback", release.name, "1", "-n", NAMESPACE, *flags]

        def prepare() -> None:
            # Each run gets the same history. After a few runs, helm would prune revision 1.
            release.install(self.cluster)
            release.upgrade(self.cluster)

        return self._repeat(partial(self._time, command), prepare)

    def _repeat(self, trial: Callable[[], Figure], prepare: Callable[[], None] | None = None) -> Figure:
        figures = []
        for _ in range(self.runs):
            if prepare:
                prepare()
            figures.append(trial())
        return Figure(median(each.seconds for each in figures), median(each.round_trips for each in figures))

    def _time(self, command: list[str], highest_ok_status: int = 0) -> Figure:
        meter = RoundTripMeter(self.cluster, LINK)
        usage = run_timed(command, self.distant_env, highest_ok_status)
        return Figure(usage.seconds, meter.read())

    def _time_opening(self) -> Figure:
        """From the key that opens the release until its objects are shown as checked."""
        with in_terminal([self.hrtop, "-n", NAMESPACE], self.distant_env, SIZE) as terminal:
            terminal.wait_for(r"(?s)\blive\b.*maps")
            time.sleep(SETTLING_SECONDS)
            terminal.press("/", LARGE.name, "Enter")
            started = terminal.wait_for(LARGE.name)
            meter = RoundTripMeter(self.cluster, LINK)
            terminal.press("Enter")
            ended = terminal.wait_for(rf"· ConfigMap/{LARGE.name}-\d", pause=0.03)
            return Figure(ended - started, meter.read())


def _measure(trials: Trials) -> None:
    for release in (LARGE, SMALL):
        release.install(trials.cluster)
    print(f"{FLEET}, through a link of {LINK}; medians of {trials.runs} runs.\n{hardware()}.\n")
    print("| Measurement | hrtop | helm |\n| --- | --- | --- |")
    print(f"| `doctor -A` | {trials.doctor()} | |", flush=True)
    print(f"| Opening a release of 100 objects | {trials.opening()} | |", flush=True)
    print(f"| `fix drift`, 1 object of 100 | {trials.drift()} | |", flush=True)
    for title, release in [("100 objects, of which 3 differ", LARGE), ("2 objects that deletes one", SMALL)]:
        ours = trials.rollback(release, trials.hrtop, "--yes")
        theirs = trials.rollback(release, trials.helm) if trials.helm else "not measured"
        print(f"| Rollback of {title} | {ours} | {theirs} |", flush=True)
