"""Whether several clusters cost more than one cluster with as many releases.

One control plane stands for all the clusters, under a context for each. hrtop shares nothing between contexts but
its budgets, so it does the same work as with separate servers.
"""

import json
import statistics
import tempfile
from pathlib import Path

from ..control_plane import ControlPlane
from ..process import ProgramError
from .usage import run_timed

CLUSTERS = 5
ALLOWED_RATIO = 1.3

# What was measured and its unit, and the figure.
Figures = dict[tuple[str, str], float]


def command_figures(hrtop: Path, cluster: ControlPlane, contexts: int, runs: int) -> Figures:
    """The median time and memory of `list` and `doctor`, reading the cluster through that many contexts."""
    figures: Figures = {}
    with tempfile.NamedTemporaryFile("w", suffix=".json") as kubeconfig:
        kubeconfig.write(_kubeconfig(cluster, contexts))
        kubeconfig.flush()
        flags = ["--kubeconfig", kubeconfig.name, "-ojson"]
        if contexts > 1:
            flags += ["--contexts", "*"]
        for command in ("list", "doctor"):
            usages = [run_timed([str(hrtop), command, *flags], cluster.env, highest_ok_status=1) for _ in range(runs)]
            for usage in usages:
                if blind_spots := json.loads(usage.output)["blindSpots"]:
                    raise ProgramError(f"{command} did not see everything: {blind_spots[:3]}")
            figures[f"`hrtop {command}`", "s"] = statistics.median(usage.seconds for usage in usages)
            figures[f"peak memory of `hrtop {command}`", "MiB"] = statistics.median(usage.peak_mib for usage in usages)
    return figures


def _kubeconfig(cluster: ControlPlane, contexts: int) -> str:
    config = json.loads(cluster.run(cluster.kubectl, "config", "view", "--raw", "--minify", "--flatten", "-ojson"))
    context = config["contexts"][0]["context"]
    config["contexts"] = [{"name": f"cluster-{number}", "context": context} for number in range(contexts)]
    config["current-context"] = "cluster-0"
    return json.dumps(config)
