"""Where the repository is, and which hrtop binary to run."""

import argparse
import json
import sys
from pathlib import Path

from . import process

ROOT = Path(__file__).resolve().parents[2]


def add_binary_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--binary", type=_existing_file, help="the hrtop to run (default: make a release build)")


def build_release() -> Path:
    """Builds hrtop and returns the path of the binary."""
    print("Building hrtop", file=sys.stderr)
    command = ["cargo", "build", "--release", "--locked", "--message-format=json-render-diagnostics"]
    for message in process.output(command, cwd=ROOT).splitlines():
        if executable := json.loads(message).get("executable"):
            return Path(executable)
    raise process.ProgramError("cargo built no binary")


def _existing_file(text: str) -> Path:
    path = Path(text).resolve()
    if not path.is_file():
        raise argparse.ArgumentTypeError(f"{text} is not a file")
    return path
