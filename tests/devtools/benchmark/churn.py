"""Whether the memory of a dashboard stays flat while releases are upgraded, crash and recover."""

import itertools
import time
from statistics import median

from .fleet import crash
from .programs import Programs
from .report import Report, format_figure
from .upgrades import UpgradeBurst, upgradable
from .usage import peak_mib, resident_mib

UPGRADES_PER_ROUND = 10
ROUND_SECONDS = 5
# Memory counts as flat if the last part of the run needs no more than this many times what the second part did.
# In the first, caches fill and the number of releases that are down still rises.
PARTS = 6
ALLOWED_GROWTH = 1.05


def measure_churn(programs: Programs, minutes: int, report: Report) -> None:
    """In each round, one of the upgraded releases crashes. Its next upgrade brings it back."""
    cluster = programs.cluster
    releases = upgradable(programs.fleet)
    rounds = [releases[start : start + UPGRADES_PER_ROUND] for start in range(0, len(releases), UPGRADES_PER_ROUND)]
    samples: list[list[float]] = [[] for _ in range(PARTS)]
    with programs.settled_dashboard() as terminal:
        started = time.monotonic()
        for number, upgraded in enumerate(itertools.cycle(rounds), start=1):
            part = int(PARTS * (time.monotonic() - started) / (60 * minutes))
            if part >= PARTS:
                break
            samples[part].append(resident_mib(terminal.pid))
            burst = UpgradeBurst(cluster, upgraded)
            burst.run()
            burst.finish_rollouts()
            crash(cluster, upgraded[0])
            time.sleep(max(0, started + number * ROUND_SECONDS - time.monotonic()))
        terminal.screen()  # Raises if the program has exited.
        peak = peak_mib(terminal.pid)
    medians = [median(part) for part in samples]
    beside = f"in each sixth: {', '.join(f'{size:.0f}' for size in medians)}; peak: {format_figure(peak, 'MiB')}"
    report.add_limit(
        f"Memory after {minutes} minutes of churn", medians[-1], medians[1] * ALLOWED_GROWTH, "MiB", beside
    )
