"""Drives a program in a terminal, on a tmux server of its own."""

import re
import shlex
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO

from . import process
from .process import Environment, ProgramError

POLL_SECONDS = 0.01
TIMEOUT_SECONDS = 180
# What tmux shows in a pane whose program has exited.
DEAD_PANE = "Pane is dead"


@dataclass(frozen=True)
class Size:
    columns: int
    rows: int


class Terminal:
    """Uses tmux's control mode, because starting a process for each command would take CPU from a timed program."""

    def __init__(self, commands: IO[str], replies: IO[str], program: list[str], size: Size) -> None:
        self._commands = commands
        self._replies = replies
        # The first reply is to the command that started the session.
        self._read_reply()
        self._tmux("refresh-client", "-f", "no-output", "-C", f"{size.columns}x{size.rows}")
        self._tmux("set-option", "remain-on-exit", "on")
        self._started = time.monotonic()
        # tmux gives a command of one word to a shell. With `env` in front, there are always two.
        self._tmux("respawn-pane", "-k", "env", *program)
        self.pid = int(self._tmux("display-message", "-p", "#{pane_pid}"))

    def screen(self) -> str:
        """The text on the screen. Raises an error if the program has exited."""
        screen = self._tmux("capture-pane", "-p")
        if DEAD_PANE in screen:
            with_scrollback = self._tmux("capture-pane", "-p", "-S", "-")
            raise ProgramError(f"the program exited:\n{with_scrollback.strip()}")
        return screen

    def screen_with_colours(self) -> str:
        """The text on the screen, with its escape codes and trailing spaces."""
        return self._tmux("capture-pane", "-p", "-e", "-N")

    def press(self, *keys: str) -> None:
        """Sends keys by their tmux names, all at once. Escape and the key after it would be read as one Alt key."""
        self._tmux("send-keys", *keys)

    def wait_for(self, pattern: str, timeout: float = TIMEOUT_SECONDS, pause: float = POLL_SECONDS) -> float:
        """Waits until the screen matches a regular expression. Returns the seconds since the program started."""
        deadline = time.monotonic() + timeout
        while True:
            screen = self.screen()
            if re.search(pattern, screen):
                return time.monotonic() - self._started
            if time.monotonic() > deadline:
                raise ProgramError(f"{pattern!r} never appeared:\n{screen}")
            time.sleep(pause)

    def _tmux(self, *command: str) -> str:
        print(shlex.join(command), file=self._commands, flush=True)
        return self._read_reply()

    def _read_reply(self) -> str:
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
        raise ProgramError(f"tmux: {''.join(lines)}")


@contextmanager
def in_terminal(program: list[str], env: Environment, size: Size) -> Iterator[Terminal]:
    with tempfile.TemporaryDirectory(prefix="hrtop-tmux-") as scratch:
        tmux = ["tmux", "-u", "-f", "/dev/null", "-S", f"{scratch}/socket"]
        # `cat` holds the pane open until the terminal has its size and the program can start.
        with process.started([*tmux, "-C", "new-session", "cat"], env | {"LANG": "C.UTF-8"}) as client:
            assert client.stdin and client.stdout
            try:
                yield Terminal(client.stdin, client.stdout, program, size)
            finally:
                # The client must exit first, or the server would wait for ever to flush its output.
                client.kill()
                client.wait()
                process.output([*tmux, "kill-server"])
