"""The time and memory that a process uses, as Linux reports them."""

import os
import re
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from .. import process
from ..process import Environment

TIMEOUT_SECONDS = 600


def cpu_seconds(pid: int) -> float:
    after_name = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    user, system = after_name[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def peak_mib(pid: int) -> float:
    return _memory_mib(pid, "VmHWM")


def resident_mib(pid: int) -> float:
    return _memory_mib(pid, "VmRSS")


def _memory_mib(pid: int, field: str) -> float:
    """Zero once the process has exited."""
    size = re.search(rf"{field}:\s+(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    return int(size[1]) / 1024 if size else 0


@dataclass(frozen=True)
class Usage:
    """What a finished command used, and what it printed."""

    seconds: float
    peak_mib: float
    output: str


def run_timed(command: list[str], env: Environment, highest_ok_status: int = 0) -> Usage:
    # Memory is sampled, because a child's ru_maxrss starts from this process's own.
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        started = time.monotonic()
        peak = 0.0
        with process.started(command, env, stdout=output, stderr=errors) as child:
            while child.poll() is None:
                peak = max(peak, peak_mib(child.pid))
                if time.monotonic() - started > TIMEOUT_SECONDS:
                    child.kill()
                time.sleep(0.005)
        seconds = time.monotonic() - started
        output.seek(0)
        errors.seek(0)
        if not 0 <= child.returncode <= highest_ok_status:
            raise process.failure(command, child.returncode, errors.read())
        return Usage(seconds, peak, output.read())
