"""Times hrtop beside helm and, when it is on PATH, sofka, and prints the results as Markdown.

It starts a control plane on loopback and fills it with 1,000 releases of 10 revisions.
The exit status is 1 if a measurement could not be made; a missed target is only reported.
"""

import argparse
import json
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from staging.controlplane import PROJECT, ControlPlane

from .fleet import Fleet
from .measurements import MEASUREMENTS, Trials, growth_figures
from .programs import Programs
from .report import Report, hardware, shown

FLEET = Fleet(1_000, 10)
# Of one shape, so that only the size differs.
SMALL_FLEET, LARGE_FLEET = Fleet(1_000, 3), Fleet(10_000, 3)


def _names(text: str) -> list[str]:
    names = text.split(",")
    if unknown := [name for name in names if name not in MEASUREMENTS]:
        raise argparse.ArgumentTypeError(f"{unknown[0]} is not one of {', '.join(MEASUREMENTS)}")
    return names


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tests/bench/run", description=__doc__)
    add = parser.add_argument
    add("--binary", type=Path, help="the hrtop to time, in place of a release build")
    add("--keep", type=Path, metavar="DIR", help="keep fleets here, and reuse them")
    add(
        "--only",
        type=_names,
        default=list(MEASUREMENTS),
        metavar="NAME,...",
        help=", ".join(MEASUREMENTS),
    )
    add("--runs", type=int, default=3, help="runs of each measurement (default: 3)")
    add(
        "--no-peers",
        action="store_true",
        help="skip helm and sofka, which take most of the time",
    )
    add("--large", action="store_true", help=f"also measure growth from {SMALL_FLEET} to {LARGE_FLEET}")
    options = parser.parse_args()
    if sys.platform != "linux" or not shutil.which("tmux"):
        parser.error("the benchmark needs Linux and tmux")
    if options.runs < 1:
        parser.error("--runs must be at least 1")
    if options.binary and not options.binary.is_file():
        parser.error(f"{options.binary} is not a file")
    return options


def _build() -> Path:
    command = [
        "cargo",
        "build",
        "--release",
        "--locked",
        "--message-format=json-render-diagnostics",
    ]
    messages = subprocess.check_output(command, cwd=PROJECT, text=True).splitlines()
    executables = (json.loads(message).get("executable") for message in messages)
    return Path(next(path for path in executables if path))


def _versions(programs: Programs) -> str:
    cluster = programs.cluster
    versions = [cluster.run(programs.hrtop, "--version")]
    if programs.helm:
        versions.append(cluster.run(programs.helm, "version", "--template=helm {{.Version}}"))
    if programs.sofka:
        versions.append(cluster.run(programs.sofka, "--version"))
    versions.append(f"Kubernetes {cluster.request('GET', '/version')['gitVersion']}")
    return ", ".join(version.strip() for version in versions)


def _trials(cluster: ControlPlane, fleet: Fleet, hrtop: Path, options: argparse.Namespace) -> Trials:
    helm, sofka = (None, None) if options.no_peers else (cluster.helm4, shutil.which("sofka"))
    return Trials(Programs(cluster, fleet, str(hrtop), helm, sofka), options.runs)


def _measure(options: argparse.Namespace, hrtop: Path, fleets: Path) -> bool:
    report = Report()
    with FLEET.served(fleets) as cluster:
        trials = _trials(cluster, FLEET, hrtop, options)
        versions = _versions(trials.programs)
        for name, measurement in MEASUREMENTS.items():
            if name in options.only:
                print(f"Measuring {name}", file=sys.stderr)
                measurement(trials, report)
    failed = trials.failed

    if options.large:
        figures = {}
        for fleet in (SMALL_FLEET, LARGE_FLEET):
            with fleet.served(fleets) as cluster:
                print(f"Measuring {fleet}", file=sys.stderr)
                trials = _trials(cluster, fleet, hrtop, options)
                figures[fleet] = growth_figures(trials)
            failed |= trials.failed
        for (what, unit), figure in figures[LARGE_FLEET].items():
            before = figures[SMALL_FLEET][what, unit]
            limit = before and before * LARGE_FLEET.records / SMALL_FLEET.records
            report.limit(f"{LARGE_FLEET}: {what}", figure, limit, unit, f"{SMALL_FLEET}: {shown(before, unit)}")

    print(f"{FLEET}; medians of {options.runs} runs.")
    print(f"{hardware()}, shared with etcd and the API server.")
    print(f"{versions}.\n\n{report.markdown()}")
    return not failed


def main() -> int:
    options = _options()
    # Unwinds, so that the control plane is stopped.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    hrtop = (options.binary or _build()).resolve()
    with tempfile.TemporaryDirectory(prefix="hrtop-bench-") as scratch:
        return 0 if _measure(options, hrtop, (options.keep or Path(scratch)).resolve()) else 1
