"""Times hrtop beside helm and, when it is on PATH, sofka, and prints the results as Markdown.

It needs Linux and tmux. It starts a control plane on loopback and fills it with a fleet of releases.
The exit status is 1 if a measurement could not be made; a missed target is only reported.
"""

import argparse
import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from .. import project
from ..control_plane import ControlPlane, running
from ..process import ProgramError
from .checkout import APPS, Checkout
from .churn import measure_churn
from .clusters import ALLOWED_RATIO, CLUSTERS, Figures, command_figures
from .fleet import Fleet
from .measurements import MEASUREMENTS, Trials, growth_figures
from .outages import measure_outages
from .programs import Programs
from .report import Report, format_figure, hardware

# Both have the same number of revisions, so that only the number of releases differs.
SMALL_FLEET = Fleet(releases=1_000, revisions=3)
LARGE_FLEET = Fleet(releases=10_000, revisions=3)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    project.add_binary_argument(parser)
    add = parser.add_argument
    add("--keep", type=Path, metavar="DIR", help="keep fleets here, and reuse them")
    add("--only", type=_measurement_names, default=list(MEASUREMENTS), metavar="NAME,...", help=", ".join(MEASUREMENTS))
    add("--runs", type=_at_least(1), default=3, help="runs of each measurement (default: %(default)s)")
    # The diff measurement opens one large and one small release, and compares two revisions of each.
    add("--releases", type=_at_least(2), default=1_000, help="releases in the fleet (default: %(default)s)")
    add("--revisions", type=_at_least(2), default=10, help="revisions of each release (default: %(default)s)")
    add("--no-peers", action="store_true", help="skip helm and sofka, which take most of the time")
    add("--clusters", action="store_true", help=f"also measure the same releases spread over {CLUSTERS} clusters")
    add("--checkout", action="store_true", help=f"measure only the preview of a checkout of {APPS} apps")
    add("--outages", action="store_true", help="measure only the load on a cluster that is in trouble")
    add("--churn", type=_at_least(1), metavar="MINUTES", help="measure only memory while releases keep changing")
    add("--large", action="store_true", help=f"also measure growth from {SMALL_FLEET} to {LARGE_FLEET}")


def run(options: argparse.Namespace) -> None:
    if sys.platform != "linux" or not shutil.which("tmux"):
        raise SystemExit("tests/dev: the benchmark needs Linux and tmux")
    hrtop = options.binary or project.build_release()
    with tempfile.TemporaryDirectory(prefix="hrtop-bench-") as scratch:
        if options.checkout:
            _measure_checkout(hrtop, options.runs, Path(scratch))
        elif options.outages or options.churn:
            _measure_trouble(hrtop.resolve(), options, Path(scratch))
        else:
            Benchmark(options, hrtop, (options.keep or Path(scratch)).resolve()).run()


def _measure_trouble(hrtop: Path, options: argparse.Namespace, folder: Path) -> None:
    report = Report()
    if options.outages:
        measure_outages(hrtop, report)
    if options.churn:
        fleet = Fleet(options.releases, options.revisions)
        with fleet.served(folder) as cluster:
            measure_churn(Programs(cluster, fleet, str(hrtop), helm=None, sofka=None), options.churn, report)
    print(f"One run each. {hardware()}, shared with etcd and the API server.\n\n{report.markdown()}")


def _measure_checkout(hrtop: Path, runs: int, folder: Path) -> None:
    report = Report()
    with running(folder / "cluster") as cluster:
        Checkout(cluster, folder).measure(hrtop.resolve(), runs, report)
    print(f"Medians of {runs} runs. {hardware()}, shared with etcd and the API server.\n\n{report.markdown()}")


class Benchmark:
    def __init__(self, options: argparse.Namespace, hrtop: Path, fleets_folder: Path) -> None:
        self._options = options
        self._hrtop = hrtop
        self._fleets_folder = fleets_folder
        self._report = Report()
        self._all_trials: list[Trials] = []

    def run(self) -> None:
        fleet = Fleet(self._options.releases, self._options.revisions)
        with fleet.served(self._fleets_folder) as cluster:
            trials = self._start_trials(cluster, fleet)
            versions = trials.programs.versions()
            of_one = command_figures(self._hrtop, cluster, 1, self._options.runs) if self._options.clusters else None
            for name, measure in MEASUREMENTS.items():
                if name in self._options.only:
                    print(f"Measuring {name}", file=sys.stderr)
                    measure(trials, self._report)
        if of_one is not None:
            self._measure_clusters(fleet, of_one)
        if self._options.large:
            self._measure_growth()

        print(f"{fleet}; medians of {self._options.runs} runs.")
        print(f"{hardware()}, shared with etcd and the API server.")
        print(f"{versions}.\n\n{self._report.markdown()}")
        if any(trials.failed for trials in self._all_trials):
            raise ProgramError("some measurements could not be made")

    def _measure_clusters(self, whole: Fleet, of_one: Figures) -> None:
        part = Fleet(whole.releases // CLUSTERS, whole.revisions)
        with part.served(self._fleets_folder) as cluster:
            of_several = command_figures(self._hrtop, cluster, CLUSTERS, self._options.runs)
        for (what, unit), figure in of_several.items():
            alone = of_one[what, unit]
            beside = f"one cluster of {whole.releases:,}: {format_figure(alone, unit)}"
            title = f"{CLUSTERS} clusters of {part.releases:,}: {what}"
            self._report.add_limit(title, figure, alone * ALLOWED_RATIO, unit, beside)

    def _measure_growth(self) -> None:
        figures = {}
        for fleet in (SMALL_FLEET, LARGE_FLEET):
            with fleet.served(self._fleets_folder) as cluster:
                print(f"Measuring {fleet}", file=sys.stderr)
                figures[fleet] = growth_figures(self._start_trials(cluster, fleet))
        for (what, unit), large in figures[LARGE_FLEET].items():
            small = figures[SMALL_FLEET][what, unit]
            limit = None if small is None else small * LARGE_FLEET.records / SMALL_FLEET.records
            beside = f"{SMALL_FLEET}: {format_figure(small, unit)}"
            self._report.add_limit(f"{LARGE_FLEET}: {what}", large, limit, unit, beside)

    def _start_trials(self, cluster: ControlPlane, fleet: Fleet) -> Trials:
        helm = None if self._options.no_peers else cluster.helm4
        sofka = None if self._options.no_peers else shutil.which("sofka")
        trials = Trials(Programs(cluster, fleet, str(self._hrtop), helm, sofka), self._options.runs)
        self._all_trials.append(trials)
        return trials


def _measurement_names(text: str) -> list[str]:
    names = text.split(",")
    for name in names:
        if name not in MEASUREMENTS:
            raise argparse.ArgumentTypeError(f"{name} is not one of {', '.join(MEASUREMENTS)}")
    return names


def _at_least(minimum: int) -> Callable[[str], int]:
    def number(text: str) -> int:
        if int(text) < minimum:
            raise argparse.ArgumentTypeError(f"must be at least {minimum}")
        return int(text)

    return number
