"""Runs other programs. Every process of this package is started here."""

import shlex
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO

Environment = dict[str, str]


class ProgramError(Exception):
    """Another program failed, or did not do what was expected of it."""


@contextmanager
def started(
    command: list[str],
    env: Environment | None = None,
    *,
    cwd: Path | None = None,
    stdout: IO[str] | int = subprocess.PIPE,
    stderr: IO[str] | int = subprocess.PIPE,
) -> Iterator[subprocess.Popen[str]]:
    """Starts a process, and kills it at the end of the block if it is still running."""
    with subprocess.Popen(
        command,
        env=env,
        cwd=cwd,
        stdin=subprocess.PIPE,
        stdout=stdout,
        stderr=stderr,
        encoding="utf-8",
        errors="replace",
    ) as child:
        try:
            yield child
        finally:
            child.kill()
            child.wait()


def output(command: list[str], env: Environment | None = None, *, cwd: Path | None = None) -> str:
    """Runs a command that must succeed, and returns what it printed."""
    with started(command, env, cwd=cwd) as child:
        printed, errors = child.communicate()
    if child.returncode != 0:
        raise failure(command, child.returncode, errors)
    return printed


def pipe(command: list[str], env: Environment, data: bytes) -> bytes:
    """Feeds `data` to a command that must succeed, and returns the bytes that it printed."""
    finished = subprocess.run(command, env=env, input=data, capture_output=True, check=False)
    if finished.returncode != 0:
        raise failure(command, finished.returncode, finished.stderr.decode(errors="replace"))
    return finished.stdout


def failure(command: list[str], status: int, errors: str) -> ProgramError:
    return ProgramError(f"{shlex.join(command)} exited with status {status}: {errors.strip()}")


def isolated(env: Mapping[str, str], directory: Path) -> Environment:
    """`env` with the user's settings replaced by those in `directory`, so that no other cluster can be reached."""
    result = {}
    for name, value in env.items():
        if not name.startswith(("HELM_", "KUBERNETES_")) and not name.upper().endswith("_PROXY"):
            result[name] = value
    for kind in ("CONFIG", "CACHE", "DATA", "STATE"):
        result[f"XDG_{kind}_HOME"] = str(directory / kind.lower())
    result["KUBECONFIG"] = str(directory / "kubeconfig")
    result["KUBECACHEDIR"] = str(directory / "cache")
    return result
