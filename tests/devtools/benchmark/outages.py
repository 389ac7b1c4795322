"""What an open dashboard asks of the API server while the cluster is in trouble."""

import itertools
import math
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

from ..control_plane import ControlPlane
from ..distance.link import Link
from ..objects import Json, resource
from ..staging import status, workloads
from ..staging.flux import FLUX_NAMESPACE, KUSTOMIZE_API, KUSTOMIZE_CONTROLLER
from ..staging.release import Rollout
from ..staging.stage import Stage
from .fleet import CHART, WRITERS, Fleet, FleetRelease, crash
from .programs import Programs
from .report import Report
from .traffic import TrafficMeter
from .usage import peak_mib

SETTLING_SECONDS = 25
MEASURED_SECONDS = 60
STEPS_PER_SECOND = 2
AGENTS = 2_000
# Nine in ten have a HelmRelease, which makes 301.
WIDE_FLEET = Fleet(releases=334, revisions=2)
Step = Callable[[int], None]


@dataclass(frozen=True)
class Load:
    mib_a_minute: float
    peak_mib: float
    requests: list[Json]

    @property
    def busiest_second(self) -> int:
        seconds = Counter(entry["requestReceivedTimestamp"].partition(".")[0] for entry in self.requests)
        return max(seconds.values(), default=0)


def measure_outages(hrtop: Path, report: Report) -> None:
    with _staged(hrtop, Fleet(releases=200, revisions=2, namespaces=1)) as programs:
        load = _watch(programs, "200 down", _crash_all(programs.cluster, list(programs.fleet)))
        report.add_limit("200 releases down in one namespace", load.mib_a_minute, 8, "MiB/min")

    with _staged(hrtop, Fleet(releases=2, revisions=2)) as programs:
        step = _start_rollout(programs.cluster)
        load = _watch(replace(programs, fleet=Fleet(releases=3, revisions=2)), "agent", step)
        title = f"A DaemonSet of {AGENTS:,} pods rolls out"
        report.add_limit(title, load.mib_a_minute, 25, "MiB/min")
        report.add_limit(f"{title}: peak memory", load.peak_mib, 100, "MiB")

    with _staged(hrtop, WIDE_FLEET) as programs:
        load = _watch(programs, "attempt 0", _block_kustomization(programs.cluster))
        reads = sum(entry["verb"] == "get" and "/configmaps/" in entry["requestURI"] for entry in load.requests)
        beside = f"{len(load.requests)} requests in all"
        report.add_limit("A Kustomization that blocks 300 releases retries: ConfigMaps read", reads, 0, "", beside)

        load = _watch(programs, "300 down", _crash_all(programs.cluster, list(programs.fleet)[:300]))
        title = "300 releases down in 100 namespaces: requests in the busiest second"
        report.add_limit(title, load.busiest_second, 50, "", f"{len(load.requests)} requests in all")


@contextmanager
def _staged(hrtop: Path, fleet: Fleet) -> Iterator[Programs]:
    """An outage spoils its fleet, so none is kept."""
    with tempfile.TemporaryDirectory(prefix="hrtop-outage-") as scratch, fleet.served(Path(scratch)) as cluster:
        yield Programs(cluster, fleet, str(hrtop), helm=None, sofka=None)


def _watch(programs: Programs, shown: str, step: Step) -> Load:
    """Leaves the dashboard untouched, and makes the outage go on step by step."""
    link = Link(round_trip_seconds=0, megabits_per_second=math.inf)
    with link.to(programs.cluster) as through_link, programs.settled_dashboard(through_link) as terminal:
        terminal.wait_for(shown)
        time.sleep(SETTLING_SECONDS)
        meter = TrafficMeter(programs.cluster)
        bytes_before = link.bytes_carried
        started = time.monotonic()
        for number in range(1, MEASURED_SECONDS * STEPS_PER_SECOND + 1):
            step(number)
            time.sleep(max(0, started + number / STEPS_PER_SECOND - time.monotonic()))
        minutes = (time.monotonic() - started) / 60
        terminal.screen()  # Raises if the program has exited.
        return Load((link.bytes_carried - bytes_before) / 2**20 / minutes, peak_mib(terminal.pid), meter.requests())


def _crash_all(cluster: ControlPlane, releases: list[FleetRelease]) -> Step:
    """In each step, one pod crashes again."""
    with ThreadPoolExecutor(WRITERS) as pool:
        pods = itertools.cycle([pod for pods in pool.map(lambda it: crash(cluster, it), releases) for pod in pods])

    def step(number: int) -> None:
        since = datetime.now(UTC) - timedelta(minutes=5)
        workloads.crash_pod(Stage(cluster), next(pods), since, restarts=5 + number, now=datetime.now(UTC))

    return step


def _start_rollout(cluster: ControlPlane) -> Step:
    """One pod crashes throughout. In each step, another is replaced and the DaemonSet's counts change."""
    stage = Stage(cluster)
    namespace = FleetRelease(0).namespace
    with tempfile.TemporaryDirectory() as scratch:
        chart = replace(CHART, parts=("agent",)).write(Path(scratch))
        cluster.run(cluster.helm3, "install", "agent", str(chart), "-n", namespace, "--disable-openapi-validation")
    agent = cluster.get(resource("apps/v1", "DaemonSet", namespace, "agent"))
    began = datetime.now(UTC) - timedelta(minutes=5)
    pods = workloads.run_workload(stage, agent, Rollout(agent["spec"]["template"], began), AGENTS)
    workloads.crash_pod(stage, pods[0], began, restarts=5, now=datetime.now(UTC))

    def step(number: int) -> None:
        old = pods[1 + number]
        cluster.delete(old)
        metadata = {key: old["metadata"][key] for key in ("labels", "ownerReferences")}
        new = resource("v1", "Pod", namespace, f"agent-{number}", metadata=metadata, spec=old["spec"])
        stage.create(new, datetime.now(UTC), old["status"])
        ready = AGENTS - 1 - number % 5
        counts = {"updatedNumberScheduled": number, "numberReady": ready, "numberAvailable": ready}
        cluster.set_status(agent, counts, workloads.CONTROLLER_MANAGER)

    step(0)
    return step


def _block_kustomization(cluster: ControlPlane) -> Step:
    """It takes variables from a ConfigMap, and fails with a new message every ten seconds."""
    cluster.create(resource("v1", "ConfigMap", FLUX_NAMESPACE, "variables", data={"region": "eu"}), "staging")
    apps = resource(KUSTOMIZE_API, "Kustomization", FLUX_NAMESPACE, "apps")
    post_build = {"substituteFrom": [{"kind": "ConfigMap", "name": "variables"}]}
    generation = cluster.patch(apps, {"spec": {"postBuild": post_build}}, "staging")["metadata"]["generation"]
    since = datetime.now(UTC) - timedelta(minutes=30)

    def step(number: int) -> None:
        if number % (10 * STEPS_PER_SECOND) == 0:
            failed = status.condition("Ready", False, "BuildFailed", f"attempt {number}: no such file", since)
            cluster.set_status(apps, {"observedGeneration": generation, "conditions": [failed]}, KUSTOMIZE_CONTROLLER)

    step(0)
    return step
