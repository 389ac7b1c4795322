"""The results, as Markdown."""

import os
import platform
import re
from dataclasses import astuple, dataclass, field
from pathlib import Path
from statistics import median

from .traffic import Traffic

UNITS = {
    "s": "{:.2f} s",
    "ms": "{:.1f} ms",
    "MiB": "{:,.0f} MiB",
    "%": "{:.1f}%",
    "MiB/min": "{:.1f} MiB a minute",
    "": "{:,.0f}",
}


def format_figure(figure: float | None, unit: str) -> str:
    return "not measured" if figure is None else UNITS[unit].format(figure)


def _verdict(met: bool) -> str:
    return "met" if met else "**missed**"


def _table(heading: list[str], rows: list[list[str]]) -> str:
    lines = [heading, ["---"] * len(heading), *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def hardware() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    cores = len(os.sched_getaffinity(0))
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    processor = model[1] if model else platform.machine()
    return f"{cores} cores of {processor}, {memory:.0f} GiB, Linux"


@dataclass
class Report:
    _rows: list[list[str]] = field(default_factory=list)
    _traffic: dict[str, list[str]] = field(default_factory=dict)

    def add_speed(self, what: str, ours: float | None, peer: str, theirs: float | None, factor: int) -> None:
        """Adds a row whose target is to be `factor` times as fast as another program."""
        result = ""
        if ours is not None and theirs is not None:
            result = f"{theirs / ours:.1f}×, {_verdict(theirs / ours >= factor)}"
        beside = f"{peer}: {format_figure(theirs, 's')}"
        self._rows.append([what, format_figure(ours, "s"), beside, f"{factor}× faster", result])

    def add_limit(self, what: str, ours: float | None, limit: float | None, unit: str, beside: str = "") -> None:
        """Adds a row whose target is an upper limit."""
        result = "" if ours is None or limit is None else _verdict(ours <= limit)
        self._rows.append([what, format_figure(ours, unit), beside, format_figure(limit, unit), result])

    def add_traffic(self, program: str, runs: list[Traffic]) -> None:
        if runs:
            *counts, size = (median(column) for column in zip(*map(astuple, runs), strict=True))
            self._traffic[program] = [*(f"{count:,.0f}" for count in counts), f"{size:,.1f}"]

    def markdown(self) -> str:
        tables = [_table(["Measurement", "hrtop", "For comparison", "Target", "Result"], self._rows)]
        if self._traffic:
            heading = ["Program", "Requests", "Watches", "Record GETs", "Repeated", "Writes"]
            rows = [[program, *cells] for program, cells in self._traffic.items()]
            tables.append(_table([*heading, "MiB, watches aside"], rows))
        return "\n\n".join(tables)
