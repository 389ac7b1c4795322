"""Faults in a release's other objects, and changes that silently do nothing or too much."""

from datetime import UTC, datetime

from ...objects import Json
from .. import databases
from ..repositories import NEXT_VERSION
from ..scene import BEHAVIOUR, RELEASE, SHORT_TIMEOUT, Scene

DATABASE = {"database": {"version": "16"}}
WEB = {"container": {"ports": [{"name": "http", "containerPort": 8080}]}, "pod": {"serviceAccountName": RELEASE}}


def _run_backups(scene: Scene, *behaviours: str) -> None:
    """The schedule has one minute for each run, so that no further run starts before the recording."""
    first = datetime.now(UTC).minute + 2
    minutes = ",".join(str((first + run) % 60) for run in range(len(behaviours)))
    scene.deploy({"backup": {"schedule": f"{minutes} * * * *"}})

    def undecided() -> list[Json]:
        return [pod for pod in scene.pods() if pod["metadata"]["annotations"][BEHAVIOUR] == "wait"]

    for behaviour in behaviours:
        scene.wait_until("the next run", lambda: bool(undecided()))
        scene.set_behaviour(undecided()[:1], behaviour)
    scene.outlast_grace()


def _wait_for_database(scene: Scene, version: str) -> Json:
    def applied() -> list[Json]:
        return [found for found in scene.find(databases.API, databases.KIND) if found["spec"]["version"] == version]

    scene.wait_until(f"version {version} of the Database", lambda: bool(applied()))
    return applied()[0]


def _deploy_database(scene: Scene, status: Json | None = None, **spec: list[Json]) -> Json:
    helmrelease = scene.request(DATABASE, **spec)
    database = _wait_for_database(scene, "16")
    databases.report(scene.cluster, database, status or databases.ready("True", "Serving", "accepting connections"))
    scene.wait_for(helmrelease, "Ready")
    return database


def cron_job_failed(scene: Scene) -> None:
    _run_backups(scene, "fine", "crash")


def cron_job_recovered(scene: Scene) -> None:
    """The failed Job and its pod are still there."""
    _run_backups(scene, "crash", "fine")


def service_selects_nothing(scene: Scene) -> None:
    """It is also recorded before the upgrade that changes the selector."""
    scene.deploy(WEB | {"web": {"tier": "backend"}})
    scene.outlast_grace()
    scene.record("-before")
    scene.deploy(WEB | {"web": {"tier": "api"}})
    scene.outlast_grace()


def owned_pod_crashing(scene: Scene) -> None:
    """The Database that owns the pod still says Ready."""
    pod = databases.start_pod(scene.cluster, _deploy_database(scene))
    scene.wait_until("the pod", lambda: scene.status_of(pod)["phase"] == "Running")
    scene.set_behaviour([pod], "crash")
    scene.outlast_grace()


def timed_out_on_custom_resource(scene: Scene) -> None:
    """Every pod is ready."""
    _deploy_database(scene)
    helmrelease = scene.request({"database": {"version": "17"}}, timeout=SHORT_TIMEOUT)
    status = databases.ready("False", "Migrating", "waiting for a snapshot of the volume")
    databases.report(scene.cluster, _wait_for_database(scene, "17"), status)
    scene.wait_for(helmrelease, "Stalled")
    scene.outlast_grace()


def health_check_failed(scene: Scene) -> None:
    """Only the HelmRelease's expressions give this status a meaning, and Flux reads them only while it deploys."""
    check = {
        "apiVersion": databases.API,
        "kind": databases.KIND,
        "current": "has(status.copies) && status.copies == 3",
        "failed": "has(status.copies) && status.copies == 0",
    }
    database = _deploy_database(scene, {"copies": 3}, healthCheckExprs=[check])
    databases.report(scene.cluster, database, {"copies": 0})
    scene.outlast_grace()


def stateful_set_stuck(scene: Scene) -> None:
    """The last template is sound, but a StatefulSet does not replace a pod that is not ready."""
    values = {"kind": "StatefulSet"}
    scene.deploy(values)
    scene.fail(values | {"tag": "3.2.0", "behaviour": "crash"}, timeout=SHORT_TIMEOUT)
    scene.fail(values | {"tag": "3.2.1"}, timeout=SHORT_TIMEOUT)
    scene.outlast_grace()


def applied_twice(scene: Scene) -> None:
    """The file was copied to a second Kustomization's folder, and changed there."""
    scene.push({"services/ledger.yaml": scene.helmrelease({"tag": "3.1.0"})})
    services = scene.wait_for(scene.apply(scene.kustomization("services")), "Ready")
    scene.wait_for(scene.helmrelease(), "Ready")
    scene.push({"finance/ledger.yaml": scene.helmrelease({"tag": "3.2.0"})})
    scene.reconcile(services)
    scene.wait_for(scene.apply(scene.kustomization("finance")), "Ready")
    scene.wait_for(scene.helmrelease(), "Ready")
    scene.outlast_grace()


def value_no_longer_read(scene: Scene) -> None:
    """The new chart has renamed `currency`, and still reads `replicas`."""
    values = {"currency": "CHF", "replicas": 1}
    scene.deploy(values)
    scene.deploy(values, chart={"spec": {"version": NEXT_VERSION}})


SCENARIOS = [
    cron_job_failed,
    cron_job_recovered,
    service_selects_nothing,
    stateful_set_stuck,
    timed_out_on_custom_resource,
    owned_pod_crashing,
    health_check_failed,
    applied_twice,
    value_no_longer_read,
]
