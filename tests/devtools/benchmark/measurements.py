"""Each measurement, and the target that it is held to."""

import math
import sys
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from statistics import median
from typing import TypeVar

from ..process import ProgramError
from .fleet import FleetRelease
from .programs import CommandRun, IdleDashboard, Programs
from .report import Report, format_figure
from .upgrades import UPGRADES_PER_SECOND, UpgradeBurst, upgradable

T = TypeVar("T")
FRAME_MILLISECONDS = 16
PREVIEW_RATIO = 1.3


def _median(figures: Iterable[float]) -> float | None:
    found = list(figures)
    return median(found) if found else None


def _p99(runs: Iterable[list[float]]) -> float | None:
    """Over the keys of all runs together: one run has too few for a 99th percentile."""
    samples = sorted(sample for run in runs for sample in run)
    return samples[math.ceil(0.99 * len(samples)) - 1] if samples else None


def _seconds(runs: list[CommandRun]) -> float | None:
    return _median(run.usage.seconds for run in runs)


class Trials:
    """Repeated runs on one fleet. Those that several measurements need are made once."""

    def __init__(self, programs: Programs, runs: int) -> None:
        self.programs = programs
        self.runs = runs
        self.failed = False

    def repeat(self, trial: Callable[[], T]) -> list[T]:
        """Empty if a run fails, so that one broken program does not cost the other figures."""
        try:
            return [trial() for _ in range(self.runs)]
        except ProgramError as error:
            print(f"Failed: {error}", file=sys.stderr)
            self.failed = True
            return []

    def repeat_sofka(self, trial: Callable[[], T]) -> list[T]:
        return self.repeat(trial) if self.programs.sofka else []

    @cached_property
    def all_rows(self) -> list[float]:
        return self.repeat(self.programs.hrtop_all_rows)

    @cached_property
    def lists(self) -> list[CommandRun]:
        return self.repeat(self.programs.hrtop_list)

    @cached_property
    def doctors(self) -> list[CommandRun]:
        return self.repeat(self.programs.hrtop_doctor)

    @cached_property
    def idle_dashboards(self) -> list[IdleDashboard]:
        return self.repeat(self.programs.hrtop_idle)

    @cached_property
    def helm_lists(self) -> list[CommandRun]:
        return self.repeat(self.programs.helm_list) if self.programs.helm else []


def first_rows(trials: Trials, report: Report) -> None:
    ours = _median(trials.repeat(trials.programs.hrtop_first_rows))
    sofka = _median(trials.repeat_sofka(trials.programs.sofka_first_rows))
    report.add_speed("First rows on screen", ours, "sofka's HelmReleases", sofka, 4)


def all_rows(trials: Trials, report: Report) -> None:
    ours = _median(trials.all_rows)
    sofka = _median(trials.repeat_sofka(trials.programs.sofka_all_rows))
    report.add_speed("All rows, joined to their records", ours, "sofka's `:helm`", sofka, 2)


def _compare_with_helm(trials: Trials, report: Report, command: str, ours: list[CommandRun], factor: int) -> None:
    helm = trials.helm_lists
    report.add_speed(command, _seconds(ours), "`helm list`", _seconds(helm), factor)
    ours_peak = _median(run.usage.peak_mib for run in ours)
    helm_peak = _median(run.usage.peak_mib for run in helm)
    beside = f"`helm list`: {format_figure(helm_peak, 'MiB')}"
    report.add_limit(f"Peak memory, {command}", ours_peak, 100, "MiB", beside)
    report.add_traffic(command, [run.traffic for run in ours])
    report.add_traffic("`helm list -A --max 0`", [run.traffic for run in helm])


def list_command(trials: Trials, report: Report) -> None:
    _compare_with_helm(trials, report, "`hrtop list -A`", trials.lists, 30)


def doctor_command(trials: Trials, report: Report) -> None:
    _compare_with_helm(trials, report, "`hrtop doctor -A`", trials.doctors, 30)


def live_doctor_command(trials: Trials, report: Report) -> None:
    runs = trials.repeat(lambda: trials.programs.hrtop_doctor("--live"))
    _compare_with_helm(trials, report, "`hrtop doctor -A --live`", runs, 15)


def footprint(trials: Trials, report: Report) -> None:
    ours = trials.idle_dashboards
    sofka = trials.repeat_sofka(trials.programs.sofka_idle)
    figures: list[tuple[str, Callable[[IdleDashboard], float], int, str]] = [
        ("Peak memory, background checks included", lambda s: s.peak_mib, 100, "MiB"),
        ("CPU once idle", lambda s: s.idle_cpu_percent, 1, "%"),
    ]
    for what, figure, limit, unit in figures:
        beside = f"sofka's `:helm`: {format_figure(_median(map(figure, sofka)), unit)}"
        report.add_limit(what, _median(map(figure, ours)), limit, unit, beside)
    report.add_traffic("hrtop's dashboard", [dashboard.traffic for dashboard in ours])
    report.add_traffic("sofka's `:helm`", [dashboard.traffic for dashboard in sofka])


def browsing(trials: Trials, report: Report) -> None:
    largest = [release for release in trials.programs.fleet if release.is_large]
    peak = _median(trials.repeat(lambda: trials.programs.hrtop_peak_after_diffs(largest)))
    report.add_limit(f"Peak memory after the diffs of the {len(largest)} largest releases", peak, 100, "MiB")


def keys_loading(trials: Trials, report: Report) -> None:
    slowest = _p99(trials.repeat(trials.programs.hrtop_keys_while_loading))
    report.add_limit("Key to frame while loading, p99", slowest, FRAME_MILLISECONDS, "ms")


def keys_idle(trials: Trials, report: Report) -> None:
    slowest = _p99(trials.repeat(trials.programs.hrtop_keys_from_outside))
    report.add_limit("Key to screen once idle, through tmux, p99", slowest, FRAME_MILLISECONDS, "ms")


def diff(trials: Trials, report: Report) -> None:
    large = trials.repeat(lambda: trials.programs.hrtop_diff(FleetRelease(0)))
    small = trials.repeat(lambda: trials.programs.hrtop_diff(FleetRelease(1)))
    opening = _median(milliseconds for milliseconds, _ in large)
    small_opening = _median(milliseconds for milliseconds, _ in small)
    paging = _p99(keys for _, keys in large)
    small_paging = _p99(keys for _, keys in small)
    beside = f"a small one: {format_figure(small_opening, 'ms')}"
    report.add_limit("Opening the diff of a 650 KB manifest", opening, 100, "ms", beside)
    beside = f"a small one: {format_figure(small_paging, 'ms')}"
    report.add_limit("Key to frame in that diff, p99", paging, FRAME_MILLISECONDS, "ms", beside)


def _compare_with_template(trials: Trials, report: Report, what: str, release: FleetRelease) -> None:
    ours = _median(trials.repeat(lambda: trials.programs.hrtop_preview(release)))
    helm = _median(trials.repeat(lambda: trials.programs.helm_template(release)))
    limit = None if helm is None else PREVIEW_RATIO * helm
    report.add_limit(what, ours, limit, "ms", f"`helm template`: {format_figure(helm, 'ms')}")


def preview(trials: Trials, report: Report) -> None:
    _compare_with_template(trials, report, "A preview of a small release", FleetRelease(1))
    _compare_with_template(trials, report, "A preview of a 650 KB manifest", FleetRelease(0))


def keys_upgrading(trials: Trials, report: Report) -> None:
    programs = trials.programs

    def trial() -> tuple[list[float], float]:
        burst = UpgradeBurst(programs.cluster, upgradable(programs.fleet))
        try:
            with ThreadPoolExecutor(1) as pool:
                return programs.hrtop_keys_during(lambda: pool.submit(burst.run))
        finally:
            burst.finish_rollouts()

    runs = trials.repeat(trial)
    slowest = _p99(keys for keys, _ in runs)
    rate = _median(rate for _, rate in runs)
    reached = f"the server took {rate:.0f} a second" if rate else ""
    what = f"Key to frame during {UPGRADES_PER_SECOND} upgrades a second, p99"
    report.add_limit(what, slowest, FRAME_MILLISECONDS, "ms", reached)


def growth_figures(trials: Trials) -> dict[tuple[str, str], float | None]:
    """What must grow no faster than the records do, by name and unit."""
    return {
        ("all rows", "s"): _median(trials.all_rows),
        ("`hrtop list -A`", "s"): _seconds(trials.lists),
        ("`hrtop doctor -A`", "s"): _seconds(trials.doctors),
        ("peak memory", "MiB"): _median(run.peak_mib for run in trials.idle_dashboards),
    }


# In running order. The one that writes comes last, so that it disturbs no other.
MEASUREMENTS = {
    "first-rows": first_rows,
    "all-rows": all_rows,
    "list": list_command,
    "doctor": doctor_command,
    "doctor-live": live_doctor_command,
    "footprint": footprint,
    "browsing": browsing,
    "keys-loading": keys_loading,
    "keys-idle": keys_idle,
    "diff": diff,
    "preview": preview,
    "keys-upgrading": keys_upgrading,
}
