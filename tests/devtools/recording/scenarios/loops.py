"""Loops that leave few revisions or none, and what only looks like one."""

from ...objects import Json
from ..scene import SHORT_TIMEOUT, Scene

ROUNDS = 4


def _wait_for_failures(scene: Scene, helmrelease: Json, counter: str, count: int) -> None:
    scene.wait_until(f"{count} failures", lambda: scene.status_of(helmrelease).get(counter, 0) >= count)


def _edit_currency(scene: Scene, manager: str) -> None:
    settings = scene.object("v1", "ConfigMap", "ledger-settings")
    scene.cluster.patch(settings, {"data": {"currency": "CHF"}}, manager)


def install_loop(scene: Scene) -> None:
    """Each attempt is revision 1, and is uninstalled. It is recorded between two attempts, and during the next."""
    install = {"timeout": SHORT_TIMEOUT, "remediation": {"retries": -1}}
    helmrelease = scene.request({"behaviour": "crash"}, install=install)
    _wait_for_failures(scene, helmrelease, "installFailures", 3)
    scene.wait_for(helmrelease, "Remediated")
    scene.wait_until("the uninstall", lambda: not scene.revisions() and not scene.pods())
    scene.record("-between-attempts")
    scene.wait_until("the next attempt", lambda: any(pod["status"]["phase"] == "Running" for pod in scene.pods()))


def rollback_loop(scene: Scene) -> None:
    """Each failed upgrade is rolled back and tried again, while Helm keeps only three revisions."""
    scene.deploy(maxHistory=3)
    upgrade = {"timeout": SHORT_TIMEOUT, "remediation": {"retries": -1}}
    helmrelease = scene.request({"tag": "3.2.0", "behaviour": "unpullable"}, maxHistory=3, upgrade=upgrade)
    _wait_for_failures(scene, helmrelease, "upgradeFailures", 3)
    scene.wait_for(helmrelease, "Remediated")


def forced_with_short_history(scene: Scene) -> None:
    """Something keeps forcing upgrades, and the two records that remain are too few to show it."""
    helmrelease = scene.deploy(maxHistory=2)
    for _ in range(2 * ROUNDS):
        scene.reconcile(helmrelease, "forceAt")
    scene.wait_for(helmrelease, "Ready")


def retry_on_failure(scene: Scene) -> None:
    """This strategy never gives up, and has no retries to limit."""
    scene.deploy()
    strategy = {"name": "RetryOnFailure", "retryInterval": "20s"}
    values = {"tag": "3.2.0", "hook": {"event": "pre-upgrade", "behaviour": "crash"}}
    helmrelease = scene.request(values, upgrade={"strategy": strategy})
    scene.wait_until("several attempts", lambda: max(scene.revisions()) > ROUNDS)
    scene.wait_for(helmrelease, "Ready", "False")


def failures_then_success(scene: Scene) -> None:
    """The same upgrade fails until its slow pods are up, and then succeeds."""
    scene.deploy()
    upgrade = {"timeout": SHORT_TIMEOUT, "strategy": {"name": "RetryOnFailure", "retryInterval": "10s"}}
    helmrelease = scene.request({"replicas": 1, "tag": "3.2.0", "behaviour": "wait"}, upgrade=upgrade)
    scene.wait_until("several attempts", lambda: max(scene.revisions()) >= ROUNDS)
    scene.wait_for(helmrelease, "Ready", "False")
    scene.set_behaviour(
        [pod for pod in scene.pods() if pod["spec"]["containers"][0]["image"].endswith("3.2.0")], "fine"
    )
    scene.wait_for(helmrelease, "Ready")


def frequent_deploys(scene: Scene) -> None:
    """Each upgrade brings a new image, and Helm keeps only two revisions."""
    for build in range(2 * ROUNDS):
        scene.deploy({"replicas": 1, "tag": f"3.1.{build}"}, maxHistory=2)


def drift_reported(scene: Scene) -> None:
    helmrelease = scene.deploy(driftDetection={"mode": "warn"})
    _edit_currency(scene, "kubectl-edit")
    scene.reconcile(helmrelease)
    scene.wait_for(helmrelease, "Drifted")


def drift_corrected_once(scene: Scene) -> None:
    helmrelease = scene.deploy(driftDetection={"mode": "enabled"})
    _edit_currency(scene, "kubectl-edit")
    scene.reconcile(helmrelease)
    scene.wait_for_event("DriftCorrected")
    scene.reconcile(helmrelease)


def drift_fight(scene: Scene) -> None:
    """It is recorded just after Flux has won a round, and again after the other writer has."""
    helmrelease = scene.deploy(driftDetection={"mode": "enabled"})
    for _ in range(ROUNDS):
        _edit_currency(scene, "rates-operator")
        scene.pause(10)
        scene.reconcile(helmrelease)
    scene.record("-after-correction")
    _edit_currency(scene, "rates-operator")


SCENARIOS = [
    install_loop,
    rollback_loop,
    failures_then_success,
    retry_on_failure,
    forced_with_short_history,
    frequent_deploys,
    drift_fight,
    drift_reported,
    drift_corrected_once,
]
