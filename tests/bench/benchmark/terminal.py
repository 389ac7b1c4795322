"""A program in a 200x50 terminal, on a tmux server of its own."""

import re
import shlex
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from .process import MeasurementError

POLL_SECONDS = 0.01
DEAD_PANE = "Pane is dead"


class Terminal:
    """Talks to tmux in control mode: a process for each look would take CPU from the program."""

    def __init__(self, commands: IO[str], replies: IO[str], program: list[str]) -> None:
        self._commands, self._replies = commands, replies
        self._reply()
        self._tmux("refresh-client", "-f", "no-output", "-C", "200x50")
        self._tmux("set-option", "remain-on-exit", "on")
        self._started = time.monotonic()
        self._tmux("respawn-pane", "-k", "env", *program)
        self.pid = int(self._tmux("display-message", "-p", "#{pane_pid}"))

    def screen(self) -> str:
        screen = self._tmux("capture-pane", "-p")
        if DEAD_PANE in screen:
            whole = self._tmux("capture-pane", "-p", "-S", "-")
            raise MeasurementError(f"the program exited:\n{whole.strip()}")
        return screen

    def press(self, *keys: str) -> None:
        self._tmux("send-keys", *keys)

    def wait_for(self, pattern: str, timeout: float = 180, pause: float = POLL_SECONDS) -> float:
        """Returns the seconds from the program's start until `pattern` is on screen."""
        deadline = time.monotonic() + timeout
        while not re.search(pattern, screen := self.screen()):
            if time.monotonic() > deadline:
                raise MeasurementError(f"{pattern!r} never appeared:\n{screen}")
            time.sleep(pause)
        return time.monotonic() - self._started

    def _tmux(self, *command: str) -> str:
        print(shlex.join(command), file=self._commands, flush=True)
        return self._reply()

    def _reply(self) -> str:
        lines: list[str] = []
        for line in self._replies:
            if line.startswith("%begin "):
                lines.clear()
            elif line.startswith("%end "):
                return "".join(lines)
            elif line.startswith("%error "):
                break
            else:
                lines.append(line)
        raise MeasurementError(f"tmux: {''.join(lines)}")


@contextmanager
def launched(program: list[str], env: dict[str, str]) -> Iterator[Terminal]:
    with tempfile.TemporaryDirectory(prefix="hrtop-tmux-") as scratch:
        tmux = ["tmux", "-u", "-f", "/dev/null", "-S", f"{scratch}/socket"]
        with subprocess.Popen(
            [*tmux, "-C", "new-session", "cat"],
            env=env | {"LANG": "C.UTF-8"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
        ) as client:
            try:
                assert client.stdin and client.stdout
                yield Terminal(client.stdin, client.stdout, program)
            finally:
                # The client goes first, or the server waits for ever to flush its output.
                client.kill()
                client.wait()
                subprocess.run([*tmux, "kill-server"], check=False)
