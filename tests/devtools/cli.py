"""The command line of tests/dev."""

import argparse
import signal
import sys

from . import masking
from .benchmark import command as benchmark
from .camera import command as screenshots
from .demo import command as demo
from .distance import command as distance
from .process import ProgramError
from .recording import command as record

COMMANDS = {
    "demo": demo,
    "screenshots": screenshots,
    "benchmark": benchmark,
    "distance": distance,
    "record": record,
    "masking": masking,
}
INTERRUPTED = 130


def main() -> int:
    parser = argparse.ArgumentParser(prog="tests/dev", description="Programs for the development of hrtop.")
    subparsers = parser.add_subparsers(dest="command", required=True)
    for name, command in COMMANDS.items():
        description = command.__doc__ or ""
        summary, _, _ = description.partition("\n\n")
        command.add_arguments(subparsers.add_parser(name, help=summary, description=description))
    options = parser.parse_args()

    # SIGTERM must unwind the stack as Ctrl-C does, or the control plane and tmux would keep running.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        COMMANDS[options.command].run(options)
    except (ProgramError, OSError) as error:
        print(f"tests/dev: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return INTERRUPTED
    return 0
