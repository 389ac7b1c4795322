"""Each measurement, and the target that it is held to."""

import math
import sys
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from statistics import median
from typing import TypeVar

from .churn import PER_SECOND, Churn
from .fleet import Member
from .process import MeasurementError
from .programs import Command, Programs, Session
from .report import Report, shown

T = TypeVar("T")
FRAME_MILLISECONDS = 16


def _median(figures: Iterable[float]) -> float | None:
    found = list(figures)
    return median(found) if found else None


def _p99(runs: Iterable[list[float]]) -> float | None:
    """Over the keys of all runs together: one run has too few for a 99th percentile."""
    samples = sorted(sample for run in runs for sample in run)
    return samples[math.ceil(0.99 * len(samples)) - 1] if samples else None


def _seconds(runs: list[Command]) -> float | None:
    return _median(run.finished.seconds for run in runs)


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
        except MeasurementError as error:
            print(f"Failed: {error}", file=sys.stderr)
            self.failed = True
            return []

    def repeat_sofka(self, trial: Callable[[], T]) -> list[T]:
        return self.repeat(trial) if self.programs.sofka else []

    @cached_property
    def all_rows(self) -> list[float]:
        return self.repeat(self.programs.hrtop_all_rows)

    @cached_property
    def lists(self) -> list[Command]:
        return self.repeat(self.programs.hrtop_list)

    @cached_property
    def doctors(self) -> list[Command]:
        return self.repeat(self.programs.hrtop_doctor)

    @cached_property
    def sessions(self) -> list[Session]:
        return self.repeat(self.programs.hrtop_session)

    @cached_property
    def helm_lists(self) -> list[Command]:
        return self.repeat(self.programs.helm_list) if self.programs.helm else []


def first_rows(trials: Trials, report: Report) -> None:
    ours = _median(trials.repeat(trials.programs.hrtop_first_rows))
    sofka = _median(trials.repeat_sofka(trials.programs.sofka_first_rows))
    report.race("First rows on screen", ours, "sofka's HelmReleases", sofka, 2)


def all_rows(trials: Trials, report: Report) -> None:
    ours = _median(trials.all_rows)
    sofka = _median(trials.repeat_sofka(trials.programs.sofka_all_rows))
    report.race("All rows, joined to their records", ours, "sofka's `:helm`", sofka, 2)


def _race_helm(trials: Trials, report: Report, command: str, ours: list[Command], factor: int) -> None:
    helm = trials.helm_lists
    report.race(command, _seconds(ours), "`helm list`", _seconds(helm), factor)
    ours_peak, helm_peak = (_median(run.finished.peak_mib for run in r) for r in (ours, helm))
    beside = f"`helm list`: {shown(helm_peak, 'MiB')}"
    report.limit(f"Peak memory, {command}", ours_peak, 100, "MiB", beside)
    report.traffic(command, [run.traffic for run in ours])
    report.traffic("`helm list -A --max 0`", [run.traffic for run in helm])


def list_command(trials: Trials, report: Report) -> None:
    _race_helm(trials, report, "`hrtop list -A`", trials.lists, 30)


def doctor_command(trials: Trials, report: Report) -> None:
    _race_helm(trials, report, "`hrtop doctor -A`", trials.doctors, 4)


def footprint(trials: Trials, report: Report) -> None:
    ours, sofka = trials.sessions, trials.repeat_sofka(trials.programs.sofka_session)
    figures: list[tuple[str, Callable[[Session], float], int, str]] = [
        ("Peak memory, background checks included", lambda s: s.peak_mib, 100, "MiB"),
        ("CPU once idle", lambda s: s.idle_cpu_percent, 1, "%"),
    ]
    for what, figure, limit, unit in figures:
        beside = f"sofka's `:helm`: {shown(_median(map(figure, sofka)), unit)}"
        report.limit(what, _median(map(figure, ours)), limit, unit, beside)
    report.traffic("hrtop's dashboard", [session.traffic for session in ours])
    report.traffic("sofka's `:helm`", [session.traffic for session in sofka])


def browsing(trials: Trials, report: Report) -> None:
    largest = [member for member in trials.programs.fleet.members if member.large]
    peak = _median(trials.repeat(lambda: trials.programs.hrtop_peak_after_diffs(largest)))
    report.limit(f"Peak memory after the diffs of the {len(largest)} largest releases", peak, 100, "MiB")


def keys_loading(trials: Trials, report: Report) -> None:
    slowest = _p99(trials.repeat(trials.programs.hrtop_keys_while_loading))
    report.limit("Key to frame while loading, p99", slowest, FRAME_MILLISECONDS, "ms")


def keys_idle(trials: Trials, report: Report) -> None:
    slowest = _p99(trials.repeat(trials.programs.hrtop_keys_from_outside))
    report.limit("Key to screen once idle, through tmux, p99", slowest, FRAME_MILLISECONDS, "ms")


def diff(trials: Trials, report: Report) -> None:
    large = trials.repeat(lambda: trials.programs.hrtop_diff(Member(0)))
    small = trials.repeat(lambda: trials.programs.hrtop_diff(Member(1)))
    opening, small_opening = (_median(ms for ms, _ in runs) for runs in (large, small))
    paging, small_paging = (_p99(keys for _, keys in runs) for runs in (large, small))
    beside = f"a small one: {shown(small_opening, 'ms')}"
    report.limit("Opening the diff of a 650 KB manifest", opening, 100, "ms", beside)
    beside = f"a small one: {shown(small_paging, 'ms')}"
    report.limit("Key to frame in that diff, p99", paging, FRAME_MILLISECONDS, "ms", beside)


def keys_upgrading(trials: Trials, report: Report) -> None:
    programs = trials.programs

    def trial() -> tuple[list[float], float]:
        churn = Churn(programs.cluster, programs.fleet)
        with ThreadPoolExecutor(1) as pool:
            return programs.hrtop_keys_during(lambda: pool.submit(churn.run))

    runs = trials.repeat(trial)
    slowest, rate = _p99(keys for keys, _ in runs), _median(rate for _, rate in runs)
    reached = f"the server took {rate:.0f} a second" if rate else ""
    what = f"Key to frame during {PER_SECOND} upgrades a second, p99"
    report.limit(what, slowest, FRAME_MILLISECONDS, "ms", reached)


def growth_figures(trials: Trials) -> dict[tuple[str, str], float | None]:
    """What must grow no faster than the records do, by name and unit."""
    return {
        ("all rows", "s"): _median(trials.all_rows),
        ("`hrtop list -A`", "s"): _seconds(trials.lists),
        ("`hrtop doctor -A`", "s"): _seconds(trials.doctors),
        ("peak memory", "MiB"): _median(run.peak_mib for run in trials.sessions),
    }


# In running order. The one that writes comes last, so that it disturbs no other.
MEASUREMENTS = {
    "first-rows": first_rows,
    "all-rows": all_rows,
    "list": list_command,
    "doctor": doctor_command,
    "footprint": footprint,
    "browsing": browsing,
    "keys-loading": keys_loading,
    "keys-idle": keys_idle,
    "diff": diff,
    "keys-upgrading": keys_upgrading,
}
