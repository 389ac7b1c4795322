"""Takes the pictures in screenshots/ from the real program, running its demo.

It needs tmux, fontconfig, the DejaVu fonts and Pillow, and helm for the preview.
"""

import argparse
import os
import re
import tempfile
import time
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from .. import process, project
from ..terminal import Size, in_terminal

SIZE = Size(columns=132, rows=34)
FRAME_MILLISECONDS = 3500
# Without a pause, Escape and the next key would be read as one Alt key.
KEY_INTERVAL_SECONDS = 0.05
# Panes load separately, and the screen gives no sign that all of them are done.
SETTLE_SECONDS = 0.5


@dataclass(frozen=True)
class Step:
    """Keys to press, and the text that shows that they have had their effect."""

    keys: list[str]
    shows: str


ONE_CLUSTER = ["--demo"]
BOTH_CLUSTERS = ["--demo", "--contexts", "*"]


# Two incidents, a service that is down and a degraded database come before the failed upgrade of shop/checkout.
TO_CHECKOUT = ["j"] * 4
STILLS = {
    "list.png": Step(["j", "Enter"], "Roll them back together"),
    "diff.png": Step([*TO_CHECKOUT, "d"], "restarts pods"),
    "objects.png": Step(["/", "orders-db", "Enter", "Enter", "2"], "Pod/orders-db-1"),
    "preview.png": Step([*TO_CHECKOUT, "Enter", "5", "G", "k"], "rendered by helm"),
    "loop.png": Step(["/", "search", "Enter", "w"], "Running"),
    "rollback.png": Step([*TO_CHECKOUT, "b"], "y apply"),
    "cleanup.png": Step(["/", "airflow-airflow", "Enter", "D"], "press enter"),
}
STILLS_OF_BOTH_CLUSTERS = {"compare.png": Step(["/", "storefront", "Enter", "="], "replicaCount")}
ANIMATIONS = {
    "incident.gif": [
        Step([], "Look at the node"),
        Step(TO_CHECKOUT, "chart 4.1.3"),
        Step(["l"], "the end of Pod/"),
        Step(["Escape", "d"], "restarts pods"),
        Step(["b"], "y apply"),
        Step(["y"], "Done."),
        Step(["Escape", "1"], "still has what"),
        Step(["5", "G", "k"], "rendered by helm"),
    ]
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    project.add_binary_argument(parser)
    parser.add_argument(
        "--output",
        type=Path,
        default=project.ROOT / "screenshots",
        metavar="DIR",
        help="where to write the pictures (default: screenshots)",
    )


def run(options: argparse.Namespace) -> None:
    if not find_spec("PIL"):
        raise SystemExit("tests/dev: the screenshots need the Python package Pillow")
    # Imported here so that the other commands run without Pillow.
    from .picture import paint

    hrtop = options.binary or project.build_release()
    options.output.mkdir(parents=True, exist_ok=True)
    for flags, stills in ((ONE_CLUSTER, STILLS), (BOTH_CLUSTERS, STILLS_OF_BOTH_CLUSTERS)):
        for name, step in stills.items():
            (screen,) = _play([str(hrtop), *flags], [step])
            paint(screen, SIZE).save(options.output / name, optimize=True)
    for name, steps in ANIMATIONS.items():
        first, *rest = (paint(screen, SIZE) for screen in _play([str(hrtop), *ONE_CLUSTER], steps))
        first.save(options.output / name, save_all=True, append_images=rest, duration=FRAME_MILLISECONDS, loop=0)


def _play(demo: list[str], steps: list[Step]) -> list[str]:
    """Starts the demo afresh, and returns its screen after each step."""
    screens = []
    with tempfile.TemporaryDirectory(prefix="hrtop-camera-") as home:
        env = process.isolated(os.environ, Path(home)) | {"HOME": home, "COLORTERM": "truecolor"}
        env.pop("NO_COLOR", None)
        with in_terminal(demo, env, SIZE) as terminal:
            terminal.wait_for("crashing since commit")
            for step in steps:
                for key in step.keys:
                    terminal.press(key)
                    time.sleep(KEY_INTERVAL_SECONDS)
                terminal.wait_for(re.escape(step.shows))
                time.sleep(SETTLE_SECONDS)
                screens.append(terminal.screen_with_colours())
    return screens
