"""Services that are down or degraded while Flux says Ready, and healthy ones that look like them."""

from ...objects import resource
from ..controllers import SCHEDULER
from ..scene import BEHAVIOUR, MANAGER, RELEASE, Scene

NO_WAIT = {"disableWait": True}


def _break_every_pod(scene: Scene, behaviour: str) -> None:
    """It is also recorded at once, when the pods may still recover."""
    scene.deploy()
    scene.outlast_grace()
    scene.set_behaviour(scene.pods(), behaviour)
    deployment = scene.object("apps/v1", "Deployment", RELEASE)
    scene.wait_until("no ready pod", lambda: not scene.status_of(deployment).get("readyReplicas"))
    scene.record("-just-begun")
    scene.outlast_grace()


def crash_loop(scene: Scene) -> None:
    _break_every_pod(scene, "crash")


def readiness_lost(scene: Scene) -> None:
    _break_every_pod(scene, "wait")


def out_of_memory(scene: Scene) -> None:
    scene.deploy({"kind": "StatefulSet", "container": {"resources": {"limits": {"memory": "128Mi"}}}})
    scene.set_behaviour(scene.pods(), "oom")
    scene.outlast_grace()


def unpullable_image(scene: Scene) -> None:
    """The upgrade does not wait, and its strategy removes the old pods first."""
    values = {"workload": {"strategy": {"type": "Recreate"}}}
    scene.deploy(values)
    scene.deploy(values | {"tag": "3.2.0", "behaviour": "unpullable"}, upgrade=NO_WAIT)
    scene.wait_for_event("Failed")
    scene.outlast_grace()


def unschedulable(scene: Scene) -> None:
    values = {"pod": {"schedulerName": SCHEDULER}, "container": {"resources": {"requests": {"memory": "900Gi"}}}}
    scene.deploy(values, install=NO_WAIT)
    scene.wait_for_event("FailedScheduling")
    scene.outlast_grace()


def quota_exceeded(scene: Scene) -> None:
    """A quota came after the pods, and refuses their replacements."""
    scene.deploy({"container": {"resources": {"requests": {"cpu": "2"}}}})
    quota = scene.apply(scene.object("v1", "ResourceQuota", "budget", spec={"hard": {"requests.cpu": "1"}}))
    scene.wait_until("the quota's status", lambda: "used" in scene.status_of(quota))
    scene.replace_pods()
    scene.wait_for_event("FailedCreate")
    scene.outlast_grace()


def refused_by_admission(scene: Scene) -> None:
    """A DaemonSet has no condition for this, so only its Events tell."""
    scene.deploy({"kind": "DaemonSet", "pod": {"hostNetwork": True}})
    labels = {"pod-security.kubernetes.io/enforce": "baseline"}
    scene.apply(resource("v1", "Namespace", None, scene.namespace, metadata={"labels": labels}))
    # Admission reads namespaces from a cache.
    scene.pause(5)
    scene.replace_pods()
    scene.wait_for_event("FailedCreate")
    scene.outlast_grace()


def missing_secret(scene: Scene) -> None:
    """The Secret was deleted, which only shows once the pods are replaced."""
    secret = scene.apply(scene.object("v1", "Secret", "bank-login"))
    scene.deploy({"behaviour": "configured", "container": {"envFrom": [{"secretRef": {"name": "bank-login"}}]}})
    scene.cluster.delete(secret)
    scene.replace_pods()
    scene.wait_for_event("Failed")
    scene.outlast_grace()


def unbound_claim(scene: Scene) -> None:
    scene.deploy({"replicas": 1, "storageClass": "fast-disks", "pod": {"schedulerName": SCHEDULER}}, install=NO_WAIT)
    scene.wait_for_event("FailedScheduling")
    scene.wait_for_event("ProvisioningFailed")
    scene.outlast_grace()


def one_pod_crashing(scene: Scene) -> None:
    scene.deploy({"replicas": 3})
    scene.set_behaviour(scene.pods()[:1], "crash")
    scene.outlast_grace()


def scaled_to_zero(scene: Scene) -> None:
    scene.deploy()
    scene.deploy({"replicas": 0})
    scene.wait_until("the pods to go", lambda: not scene.pods())
    scene.outlast_grace()


def rollout_in_progress(scene: Scene) -> None:
    """One new pod is ready, the next is starting, and an old one still serves."""
    scene.deploy()
    old = {pod["metadata"]["name"] for pod in scene.pods()}
    scene.outlast_grace()
    scene.request({"tag": "3.2.0", "behaviour": "wait"}, timeout="10m")

    def has_new_pods(count: int) -> bool:
        running = {pod["metadata"]["name"] for pod in scene.pods() if pod["status"]["phase"] == "Running"}
        return len(running - old) == count

    scene.wait_until("the first new pod", lambda: has_new_pods(1))
    scene.set_behaviour([pod for pod in scene.pods() if pod["metadata"]["name"] not in old], "fine")
    scene.wait_until("the second new pod", lambda: has_new_pods(2))


def foreign_pod(scene: Scene) -> None:
    """Somebody's own pod has the Deployment's labels, and crashes."""
    scene.deploy()
    metadata = {"labels": {"app": RELEASE, "tier": "backend"}, "annotations": {BEHAVIOUR: "crash"}}
    spec = {"containers": [{"name": "shell", "image": "registry.example.com/toolbox:1.0.0"}]}
    scene.cluster.create(scene.object("v1", "Pod", "debugging", metadata=metadata, spec=spec), MANAGER)
    scene.outlast_grace()


SCENARIOS = [
    readiness_lost,
    crash_loop,
    out_of_memory,
    unpullable_image,
    unschedulable,
    quota_exceeded,
    refused_by_admission,
    missing_secret,
    unbound_claim,
    one_pod_crashing,
    scaled_to_zero,
    rollout_in_progress,
    foreign_pod,
]
