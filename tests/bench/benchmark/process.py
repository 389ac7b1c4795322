"""What Linux says a process has used, and a stopwatch for commands."""

import os
import re
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

TIMEOUT_SECONDS = 600


class MeasurementError(Exception):
    """The program did not do what was to be measured."""


def cpu_seconds(pid: int) -> float:
    after_name = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    user, system = after_name[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def peak_mib(pid: int) -> float:
    """Zero once the process has exited."""
    peak = re.search(r"VmHWM:\s+(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    return int(peak[1]) / 1024 if peak else 0


@dataclass(frozen=True)
class Finished:
    seconds: float
    peak_mib: float
    output: str


def timed(command: list[str], env: dict[str, str], worst_status: int = 0) -> Finished:
    # Memory is sampled, because a child's ru_maxrss starts from this process's own.
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        started, peak = time.monotonic(), 0.0
        with subprocess.Popen(command, env=env, stdout=output, stderr=errors) as child:
            while child.poll() is None:
                peak = max(peak, peak_mib(child.pid))
                if time.monotonic() - started > TIMEOUT_SECONDS:
                    child.kill()
                time.sleep(0.005)
        seconds = time.monotonic() - started
        output.seek(0)
        errors.seek(0)
        if not 0 <= child.returncode <= worst_status:
            raise MeasurementError(f"{command} exited {child.returncode}: {errors.read()}")
        return Finished(seconds, peak, output.read())
