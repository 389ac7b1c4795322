"""Installs and upgrades that fail, each for a cause that is easy to get wrong."""

from ... import process
from ...objects import Json
from ..repositories import CHART
from ..scene import BEHAVIOUR, RELEASE, SHORT_TIMEOUT, Scene

UNPULLABLE = {"tag": "3.2.0", "behaviour": "unpullable"}
ROLL_BACK: Json = {"timeout": SHORT_TIMEOUT, "remediation": {"remediateLastFailure": True}}


def _wait_for_sound_pods(scene: Scene) -> None:
    def are_sound() -> bool:
        return all(pod["metadata"]["annotations"][BEHAVIOUR] == "fine" for pod in scene.pods())

    scene.wait_until("the failed attempt's pods to go", are_sound)


def rollout_failing(scene: Scene) -> None:
    """The upgrade has most of an hour left, and its first pod already crashes."""
    scene.deploy()
    scene.request({"tag": "3.2.0", "behaviour": "crash"}, timeout="1h")
    scene.wait_for_event("BackOff")
    scene.outlast_grace()


def timed_out(scene: Scene) -> None:
    """Nothing remediates, so the pod that ran out of memory is still there."""
    scene.deploy()
    scene.fail({"tag": "3.2.0", "behaviour": "oom"}, timeout=SHORT_TIMEOUT)


def helm_install_timed_out(scene: Scene) -> None:
    """Flux has no part in this one."""
    helm = scene.cluster.helm4
    flags = ["-n", scene.namespace, "--set=behaviour=oom", "--wait", f"--timeout={SHORT_TIMEOUT}"]
    with process.started([helm, "install", RELEASE, str(CHART), *flags], scene.cluster.env) as install:
        _, errors = install.communicate()
    if not scene.revisions():
        raise process.ProgramError(f"Helm wrote no revision: {errors}")
    scene.outlast_grace()


def timed_out_and_rolled_back(scene: Scene) -> None:
    """The pod is gone, and only its Events say what was wrong with it."""
    scene.deploy()
    scene.fail(UNPULLABLE, upgrade=ROLL_BACK)
    _wait_for_sound_pods(scene)


def failed_test(scene: Scene) -> None:
    """The upgrade worked, and the new version is live."""
    scene.deploy()
    scene.fail({"tag": "3.2.0", "test": {"behaviour": "crash"}}, test={"enable": True})


def failed_hook(scene: Scene) -> None:
    scene.deploy()
    scene.fail({"tag": "3.2.0", "hook": {"event": "pre-upgrade", "behaviour": "crash"}})


def passed_hook_and_test(scene: Scene) -> None:
    """Both leave a finished pod behind."""
    values = {"hook": {"event": "post-install", "behaviour": "fine"}, "test": {"behaviour": "fine"}}
    scene.wait_for(scene.deploy(values, test={"enable": True}), "TestSuccess")
    scene.outlast_grace()


def immutable_selector(scene: Scene) -> None:
    scene.deploy()
    scene.fail({"tier": "api"})


def template_error_after_timeout(scene: Scene) -> None:
    """A template error writes no revision, so the newest failed one is the timeout before it."""
    scene.deploy()
    scene.fail(UNPULLABLE, upgrade=ROLL_BACK)
    _wait_for_sound_pods(scene)
    broken = scene.request({"tag": "3.2.1", "mail": {"host": "mail.example.com"}}, upgrade=ROLL_BACK)
    scene.wait_for(broken, "Ready", "False", "UpgradeFailed")


SCENARIOS = [
    template_error_after_timeout,
    rollout_failing,
    timed_out,
    helm_install_timed_out,
    timed_out_and_rolled_back,
    failed_test,
    failed_hook,
    passed_hook_and_test,
    immutable_selector,
]
