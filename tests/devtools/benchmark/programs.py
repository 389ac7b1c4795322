"""How to run hrtop and its peers on a fleet, and how to tell that each has finished."""

import json
import re
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ..control_plane import ControlPlane
from ..process import ProgramError
from ..terminal import Size, Terminal, in_terminal
from .fleet import Fleet, FleetRelease, write_chart
from .traffic import Traffic, TrafficMeter
from .usage import Usage, cpu_seconds, peak_mib, run_timed

SIZE = Size(columns=200, rows=50)
ANY_ROW = r"svc-\d{5}"
BUSY = r"\bloading\b|\bchecking \d"
# The next upgrade is the last comparison but one.
TO_PREVIEW = ("5", "G", "k")
PREVIEW_SHOWN = r"rendered by helm"
IDLE_SECONDS = 10
KEY_INTERVAL_SECONDS = 0.02
KEYS_THROUGH_TMUX = 200
TIMEOUT_SECONDS = 600


@dataclass(frozen=True)
class IdleDashboard:
    """A dashboard left open until it has nothing more to do."""

    peak_mib: float
    idle_cpu_percent: float
    traffic: Traffic


@dataclass(frozen=True)
class CommandRun:
    usage: Usage
    traffic: Traffic


class FrameLog:
    """The latencies that hrtop appends to $HRTOP_FRAME_LOG."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._skipped = 0

    def skip(self) -> None:
        self._skipped = len(self._lines())

    def milliseconds(self, event: str) -> list[float]:
        """The latencies of an event since the last `skip`. Waits until there is at least one."""
        deadline = time.monotonic() + 30
        while time.monotonic() < deadline:
            time.sleep(0.3)
            entries = (line.split() for line in self._lines()[self._skipped :])
            if found := [int(micros) / 1000 for name, micros in entries if name == event]:
                return found
        raise ProgramError(f"hrtop logged no {event!r} event")

    def _lines(self) -> list[str]:
        return self._path.read_text().split("\n")[:-1]


@dataclass(frozen=True)
class Programs:
    """Each public method is one run of one program. A peer that is None is not measured."""

    cluster: ControlPlane
    fleet: Fleet
    hrtop: str
    helm: str | None
    sofka: str | None

    def versions(self) -> str:
        versions = [self.cluster.run(self.hrtop, "--version")]
        if self.helm:
            versions.append(self.cluster.run(self.helm, "version", "--template=helm {{.Version}}"))
        if self.sofka:
            versions.append(self.cluster.run(self.sofka, "--version"))
        versions.append(f"Kubernetes {self.cluster.request('GET', '/version')['gitVersion']}")
        return ", ".join(version.strip() for version in versions)

    def hrtop_first_rows(self) -> float:
        with self._dashboard() as (terminal, _):
            return terminal.wait_for(ANY_ROW)

    def hrtop_all_rows(self) -> float:
        with self._dashboard() as (terminal, _):
            return terminal.wait_for(self._all_rows_pattern)

    def hrtop_idle(self) -> IdleDashboard:
        meter = TrafficMeter(self.cluster)
        with self.settled_dashboard() as terminal:
            return _measure_idle(terminal, meter)

    def hrtop_list(self) -> CommandRun:
        return self._listing([self.hrtop, "list", "-A"])

    def hrtop_doctor(self, *flags: str) -> CommandRun:
        meter = TrafficMeter(self.cluster)
        # Status 1 only means that there are findings.
        usage = run_timed([self.hrtop, "doctor", "-A", "-ojson", *flags], self.cluster.env, highest_ok_status=1)
        if blind_spots := json.loads(usage.output)["blindSpots"]:
            raise ProgramError(f"doctor did not see everything: {blind_spots[:3]}")
        return CommandRun(usage, meter.read())

    @contextmanager
    def settled_dashboard(self, extra_env: dict[str, str] | None = None) -> Iterator[Terminal]:
        with self._dashboard(extra_env) as (terminal, _):
            self._wait_until_idle(terminal)
            yield terminal

    def hrtop_keys_while_loading(self) -> list[float]:
        with self._dashboard() as (terminal, frames):
            terminal.wait_for(f"{BUSY}|{self._all_rows_pattern}")
            _press_until(terminal, ("j", "k"), self._idle_check(terminal))
            return frames.milliseconds("key")

    def hrtop_keys_during(self, start_load: Callable[[], Future[float]]) -> tuple[list[float], float]:
        """The keys' latencies while a load runs, and that load's result."""
        with self._dashboard() as (terminal, frames):
            self._wait_until_idle(terminal)
            load = start_load()
            _press_until(terminal, ("j", "k"), load.done)
            return frames.milliseconds("key"), load.result()

    def hrtop_keys_from_outside(self) -> list[float]:
        """The time from sending each key until tmux shows its effect. It includes what hrtop's own log cannot see."""
        with self.settled_dashboard() as terminal:
            milliseconds = []
            last_row = min(1 + KEYS_THROUGH_TMUX, self.fleet.releases)
            for row in range(2, last_row + 1):
                started = time.monotonic()
                terminal.press("j")
                terminal.wait_for(rf" {row}/{self.fleet.releases} ", 30, pause=0)
                milliseconds.append(1000 * (time.monotonic() - started))
                time.sleep(KEY_INTERVAL_SECONDS)
            return milliseconds

    def hrtop_diff(self, release: FleetRelease) -> tuple[float, list[float]]:
        """The time to open a release's manifest diff, and those of paging through it."""
        with self._dashboard() as (terminal, frames):
            self._wait_until_idle(terminal)
            _open_diff(terminal, release)
            opening = max(frames.milliseconds("diff"))
            frames.skip()
            ends = time.monotonic() + 4
            _press_until(terminal, ("NPage", "PPage"), lambda: time.monotonic() > ends)
            return opening, frames.milliseconds("key")

    def hrtop_peak_after_diffs(self, releases: list[FleetRelease]) -> float:
        with self.settled_dashboard() as terminal:
            for release in releases:
                _open_diff(terminal, release)
                # The first leaves the release and the second clears the filter. Sent together they would be one key.
                for _press in range(2):
                    time.sleep(0.5)
                    terminal.press("Escape")
                terminal.wait_for(rf"/{self.fleet.releases} ", 30)
            return peak_mib(terminal.pid)

    def hrtop_preview(self, release: FleetRelease) -> float:
        """The milliseconds that the Pending tab takes to show a preview again, once it has the chart."""
        with tempfile.TemporaryDirectory(prefix="hrtop-path-") as folder:
            (Path(folder) / "helm").symlink_to(self.cluster.helm4)
            with self.settled_dashboard({"PATH": f"{folder}:{self.cluster.env['PATH']}"}) as terminal:
                _open_diff(terminal, release)
                terminal.press(*TO_PREVIEW)
                terminal.wait_for(PREVIEW_SHOWN, 30)
                terminal.press("1")
                terminal.wait_for("Conditions", 30)
                started = time.monotonic()
                terminal.press(*TO_PREVIEW)
                terminal.wait_for(PREVIEW_SHOWN, 30)
                return 1000 * (time.monotonic() - started)

    def helm_template(self, release: FleetRelease) -> float:
        """The milliseconds that helm takes to render the same chart, with the cluster's capabilities."""
        with tempfile.TemporaryDirectory(prefix="hrtop-chart-") as folder:
            chart = write_chart(Path(folder), release.shape)
            flags = ["--is-upgrade", "--dry-run=server", "--disable-openapi-validation"]
            started = time.monotonic()
            self.cluster.run(self.cluster.helm4, "template", release.name, str(chart), "-n", release.namespace, *flags)
            return 1000 * (time.monotonic() - started)

    def helm_list(self) -> CommandRun:
        assert self.helm
        return self._listing([self.helm, "list", "-A", "--max", "0"])

    def sofka_first_rows(self) -> float:
        with self._sofka("helmreleases.helm.toolkit.fluxcd.io") as terminal:
            return terminal.wait_for(ANY_ROW)

    def sofka_all_rows(self) -> float:
        with self._sofka("statefulsets") as terminal:
            return self._open_helm_view(terminal)

    def sofka_idle(self) -> IdleDashboard:
        meter = TrafficMeter(self.cluster)
        with self._sofka("statefulsets") as terminal:
            self._open_helm_view(terminal)
            # It has no sign of being done, and older revisions may still be arriving.
            time.sleep(5)
            return _measure_idle(terminal, meter)

    @property
    def _all_rows_pattern(self) -> str:
        return rf"\b({self.fleet.releases}|{self.fleet.releases:,}) releases"

    def _open_helm_view(self, sofka: Terminal) -> float:
        """sofka cannot start in that view, so it starts on StatefulSets, of which a fleet has none."""
        sofka.wait_for(r"statefulsets.*\[\d+\]")
        sofka.press(":helm", "Enter")
        return sofka.wait_for(rf"\[{self.fleet.releases}\]", 60)

    def _listing(self, command: list[str]) -> CommandRun:
        meter = TrafficMeter(self.cluster)
        usage = run_timed(command, self.cluster.env)
        listed = len(set(re.findall(ANY_ROW, usage.output)))
        if listed != self.fleet.releases:
            raise ProgramError(f"{command} listed {listed} releases")
        return CommandRun(usage, meter.read())

    def _idle_check(self, terminal: Terminal) -> Callable[[], bool]:
        """A test that passes after a second without work, since the background pass may start after the last row."""
        last_busy = time.monotonic()

        def is_idle() -> bool:
            nonlocal last_busy
            screen = terminal.screen()
            if re.search(BUSY, screen) or not re.search(self._all_rows_pattern, screen):
                last_busy = time.monotonic()
            return time.monotonic() - last_busy > 1

        return is_idle

    def _wait_until_idle(self, terminal: Terminal) -> None:
        for _ in _ticks_until(self._idle_check(terminal)):
            time.sleep(0.1)

    @contextmanager
    def _dashboard(self, extra_env: dict[str, str] | None = None) -> Iterator[tuple[Terminal, FrameLog]]:
        with tempfile.NamedTemporaryFile(prefix="hrtop-frames-") as log:
            env = self.cluster.env | {"HRTOP_FRAME_LOG": log.name} | (extra_env or {})
            with in_terminal([self.hrtop, "-A", "--readonly"], env, SIZE) as terminal:
                yield terminal, FrameLog(Path(log.name))

    @contextmanager
    def _sofka(self, view: str) -> Iterator[Terminal]:
        assert self.sofka
        config = Path(self.cluster.env["XDG_CONFIG_HOME"]) / "sofka" / "config.toml"
        config.parent.mkdir(parents=True, exist_ok=True)
        config.write_text("update_check = false\n")
        with in_terminal([self.sofka, "-A", "--readonly", view], self.cluster.env, SIZE) as terminal:
            yield terminal


def _open_diff(terminal: Terminal, release: FleetRelease) -> None:
    terminal.press("/", release.name, "Enter")
    terminal.wait_for(release.name)
    terminal.press("Enter", "4")
    terminal.wait_for(rf"Deployment/{release.name}|ConfigMap/{release.name}", 30)


def _press_until(terminal: Terminal, keys: tuple[str, str], done: Callable[[], bool]) -> None:
    """Sixty presses one way, then sixty back, so that the view scrolls."""
    for count in _ticks_until(done):
        terminal.press(keys[count // 60 % 2])
        time.sleep(KEY_INTERVAL_SECONDS)


def _ticks_until(done: Callable[[], bool]) -> Iterator[int]:
    """Counts from zero until `done` returns true."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    count = 0
    while not done():
        if time.monotonic() > deadline:
            raise ProgramError(f"still busy after {TIMEOUT_SECONDS} s")
        yield count
        count += 1


def _measure_idle(terminal: Terminal, meter: TrafficMeter) -> IdleDashboard:
    before = cpu_seconds(terminal.pid)
    time.sleep(IDLE_SECONDS)
    terminal.screen()  # Raises if the program has exited.
    used = cpu_seconds(terminal.pid) - before
    return IdleDashboard(peak_mib(terminal.pid), 100 * used / IDLE_SECONDS, meter.read())
