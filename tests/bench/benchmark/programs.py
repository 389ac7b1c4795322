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

from staging.controlplane import ControlPlane

from .fleet import Fleet, Member
from .process import Finished, MeasurementError, cpu_seconds, peak_mib, timed
from .terminal import Terminal, launched
from .traffic import Meter, Traffic

ANY_ROW = r"svc-\d{5}"
BUSY = r"\bloading\b|\bexamining \d"
IDLE_SECONDS = 10
KEY_INTERVAL_SECONDS = 0.02
PATIENCE_SECONDS = 600


@dataclass(frozen=True)
class Session:
    """A dashboard left open until it has nothing more to do."""

    peak_mib: float
    idle_cpu_percent: float
    traffic: Traffic


@dataclass(frozen=True)
class Command:
    finished: Finished
    traffic: Traffic


class FrameLog:
    """The latencies that hrtop appends to $HRTOP_FRAME_LOG."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._skipped = 0

    def skip(self) -> None:
        self._skipped = len(self._lines())

    def milliseconds(self, event: str) -> list[float]:
        """Waits for at least one since the last `skip`."""
        deadline = time.monotonic() + 30
        while time.monotonic() < deadline:
            time.sleep(0.3)
            entries = (line.split() for line in self._lines()[self._skipped :])
            if found := [int(micros) / 1000 for name, micros in entries if name == event]:
                return found
        raise MeasurementError(f"hrtop logged no {event!r} event")

    def _lines(self) -> list[str]:
        return self._path.read_text().split("\n")[:-1]


@dataclass(frozen=True)
class Programs:
    cluster: ControlPlane
    fleet: Fleet
    hrtop: str
    helm: str | None
    sofka: str | None

    def hrtop_first_rows(self) -> float:
        with self._dashboard() as (terminal, _):
            return terminal.wait_for(ANY_ROW)

    def hrtop_all_rows(self) -> float:
        with self._dashboard() as (terminal, _):
            return terminal.wait_for(self._joined)

    def hrtop_session(self) -> Session:
        meter = Meter(self.cluster)
        with self._dashboard() as (terminal, _):
            self._await_quiet(terminal)
            return _sit_idle(terminal, meter)

    def hrtop_list(self) -> Command:
        return self._listing([self.hrtop, "list", "-A"])

    def hrtop_doctor(self) -> Command:
        meter = Meter(self.cluster)
        finished = timed([self.hrtop, "doctor", "-A", "-ojson"], self.cluster.env, 1)
        if blind_spots := json.loads(finished.output)["blindSpots"]:
            raise MeasurementError(f"doctor did not see everything: {blind_spots[:3]}")
        return Command(finished, meter.read())

    def hrtop_keys_while_loading(self) -> list[float]:
        with self._dashboard() as (terminal, frames):
            terminal.wait_for(f"{BUSY}|{self._joined}")
            _press_until(terminal, ("j", "k"), self._quiet_check(terminal))
            return frames.milliseconds("key")

    def hrtop_keys_during(self, start_load: Callable[[], Future[float]]) -> tuple[list[float], float]:
        """The keys' latencies while a load runs, and that load's result."""
        with self._dashboard() as (terminal, frames):
            self._await_quiet(terminal)
            load = start_load()
            _press_until(terminal, ("j", "k"), load.done)
            return frames.milliseconds("key"), load.result()

    def hrtop_keys_from_outside(self) -> list[float]:
        """From sending a key until tmux shows its effect, which no log of hrtop's own could miss a part of."""
        with self._dashboard() as (terminal, _):
            self._await_quiet(terminal)
            milliseconds = []
            for row in range(2, 202):
                started = time.monotonic()
                terminal.press("j")
                terminal.wait_for(rf" {row}/{self.fleet.releases} ", 30, pause=0)
                milliseconds.append(1000 * (time.monotonic() - started))
                time.sleep(KEY_INTERVAL_SECONDS)
            return milliseconds

    def hrtop_diff(self, member: Member) -> tuple[float, list[float]]:
        """The time to open a release's manifest diff, and those of paging through it."""
        with self._dashboard() as (terminal, frames):
            self._await_quiet(terminal)
            _open_diff(terminal, member)
            opening = max(frames.milliseconds("diff"))
            frames.skip()
            ends = time.monotonic() + 4
            _press_until(terminal, ("NPage", "PPage"), lambda: time.monotonic() > ends)
            return opening, frames.milliseconds("key")

    def hrtop_peak_after_diffs(self, members: list[Member]) -> float:
        with self._dashboard() as (terminal, _):
            self._await_quiet(terminal)
            for member in members:
                _open_diff(terminal, member)
                # The first leaves the release and the second clears the filter. Sent together they would be one key.
                for _press in range(2):
                    time.sleep(0.5)
                    terminal.press("Escape")
                terminal.wait_for(rf"/{self.fleet.releases} ", 30)
            return peak_mib(terminal.pid)

    def helm_list(self) -> Command:
        assert self.helm
        return self._listing([self.helm, "list", "-A", "--max", "0"])

    def sofka_first_rows(self) -> float:
        with self._sofka("helmreleases.helm.toolkit.fluxcd.io") as terminal:
            return terminal.wait_for(ANY_ROW)

    def sofka_all_rows(self) -> float:
        with self._sofka("pods") as terminal:
            return self._open_helm_view(terminal)

    def sofka_session(self) -> Session:
        meter = Meter(self.cluster)
        with self._sofka("pods") as terminal:
            self._open_helm_view(terminal)
            # It has no sign of being done, and older revisions may still be arriving.
            time.sleep(5)
            return _sit_idle(terminal, meter)

    @property
    def _joined(self) -> str:
        return rf"\b({self.fleet.releases}|{self.fleet.releases:,}) releases"

    def _open_helm_view(self, sofka: Terminal) -> float:
        """sofka cannot start in that view, so it starts on Pods, of which a fleet has one."""
        sofka.wait_for(r"pods.*\[\d+\]")
        sofka.press(":helm", "Enter")
        return sofka.wait_for(rf"\[{self.fleet.releases}\]", 60)

    def _listing(self, command: list[str]) -> Command:
        meter = Meter(self.cluster)
        finished = timed(command, self.cluster.env)
        listed = len(set(re.findall(ANY_ROW, finished.output)))
        if listed != self.fleet.releases:
            raise MeasurementError(f"{command} listed {listed} releases")
        return Command(finished, meter.read())

    def _quiet_check(self, terminal: Terminal) -> Callable[[], bool]:
        """True after a second of quiet, since the background pass may start after the join."""
        last_busy = time.monotonic()

        def is_quiet() -> bool:
            nonlocal last_busy
            screen = terminal.screen()
            if re.search(BUSY, screen) or not re.search(self._joined, screen):
                last_busy = time.monotonic()
            return time.monotonic() - last_busy > 1

        return is_quiet

    def _await_quiet(self, terminal: Terminal) -> None:
        for _ in _ticks_until(self._quiet_check(terminal)):
            time.sleep(0.1)

    @contextmanager
    def _dashboard(self) -> Iterator[tuple[Terminal, FrameLog]]:
        with tempfile.NamedTemporaryFile(prefix="hrtop-frames-") as log:
            env = self.cluster.env | {"HRTOP_FRAME_LOG": log.name}
            with launched([self.hrtop, "-A", "--readonly"], env) as terminal:
                yield terminal, FrameLog(Path(log.name))

    @contextmanager
    def _sofka(self, view: str) -> Iterator[Terminal]:
        assert self.sofka
        config = Path(self.cluster.env["XDG_CONFIG_HOME"]) / "sofka" / "config.toml"
        config.parent.mkdir(parents=True, exist_ok=True)
        config.write_text("update_check = false\n")
        with launched([self.sofka, "-A", "--readonly", view], self.cluster.env) as terminal:
            yield terminal


def _open_diff(terminal: Terminal, member: Member) -> None:
    terminal.press("/", member.name, "Enter")
    terminal.wait_for(member.name)
    terminal.press("Enter", "3")
    terminal.wait_for(rf"Deployment/{member.name}|ConfigMap/{member.name}", 30)


def _press_until(terminal: Terminal, keys: tuple[str, str], done: Callable[[], bool]) -> None:
    """Sixty presses one way, then sixty back, so that the view scrolls."""
    for count in _ticks_until(done):
        terminal.press(keys[count // 60 % 2])
        time.sleep(KEY_INTERVAL_SECONDS)


def _ticks_until(done: Callable[[], bool]) -> Iterator[int]:
    deadline, count = time.monotonic() + PATIENCE_SECONDS, 0
    while not done():
        if time.monotonic() > deadline:
            raise MeasurementError(f"still busy after {PATIENCE_SECONDS} s")
        yield count
        count += 1


def _sit_idle(terminal: Terminal, meter: Meter) -> Session:
    before = cpu_seconds(terminal.pid)
    time.sleep(IDLE_SECONDS)
    terminal.screen()  # Raises if the program has exited.
    used = cpu_seconds(terminal.pid) - before
    return Session(peak_mib(terminal.pid), 100 * used / IDLE_SECONDS, meter.read())
