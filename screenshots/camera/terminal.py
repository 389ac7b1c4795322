"""A program running in a tmux server of its own."""

import shlex
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager

PATIENCE_SECONDS = 60


class Terminal:
    def __init__(self, socket: str, columns: int, rows: int) -> None:
        self._socket, self.columns, self.rows = socket, columns, rows

    def tmux(self, *words: str) -> str:
        command = ["tmux", "-u", "-f", "/dev/null", "-S", self._socket, *words]
        return subprocess.run(command, check=True, capture_output=True, encoding="utf-8").stdout

    def press(self, *keys: str) -> None:
        for key in keys:
            self.tmux("send-keys", key)
            time.sleep(0.05)

    def wait_for(self, text: str) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while text not in (screen := self.tmux("capture-pane", "-p")):
            if time.monotonic() > deadline:
                raise SystemExit(f"{screen}\n{text!r} never appeared")
            time.sleep(0.05)

    def capture(self) -> str:
        """The screen with its colour codes, once the panes that load separately have caught up."""
        time.sleep(0.5)
        return self.tmux("capture-pane", "-p", "-e", "-N")


@contextmanager
def running(program: list[str], columns: int, rows: int) -> Iterator[Terminal]:
    with tempfile.TemporaryDirectory() as home:
        terminal = Terminal(f"{home}/tmux", columns, rows)
        env = ["env", "-uNO_COLOR", "-uXDG_CONFIG_HOME", "-uXDG_STATE_HOME", "COLORTERM=truecolor", f"HOME={home}"]
        terminal.tmux("new-session", "-d", "-x", str(columns), "-y", str(rows), shlex.join(env + program))
        try:
            yield terminal
        finally:
            terminal.tmux("kill-server")
