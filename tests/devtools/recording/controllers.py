"""Runs Flux's three controllers, and the parts of Kubernetes that the live control plane leaves out."""

import json
import os
import socket
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from .. import process
from ..control_plane import ControlPlane
from ..objects import Json, resource
from ..staging.flux import FLUX_NAMESPACE, SOURCE_API
from . import databases

BINARY_VARIABLES = {
    "source-controller": "HRTOP_TEST_SOURCE_CONTROLLER",
    "kustomize-controller": "HRTOP_TEST_KUSTOMIZE_CONTROLLER",
    "helm-controller": "HRTOP_TEST_HELM_CONTROLLER",
}
CRDS_VARIABLE = "HRTOP_TEST_FLUX_CRDS"
# tests/kubelet leaves the pods that name this scheduler to the real one.
SCHEDULER = "kube-scheduler"


def check_environment() -> None:
    unset = [variable for variable in (*BINARY_VARIABLES.values(), CRDS_VARIABLE) if not os.environ.get(variable)]
    if unset:
        raise process.ProgramError(f"recording needs Flux's own programs and CRDs: set {', '.join(unset)}")


@contextmanager
def running(cluster: ControlPlane) -> Iterator[None]:
    """Each program logs to a file in the control plane's folder."""
    cluster.apply(resource("v1", "Namespace", None, FLUX_NAMESPACE), "flux")
    # The controllers do not start without these kinds, though no scenario uses them.
    for kind in ("Bucket", "ExternalArtifact"):
        cluster.define_kind(SOURCE_API, kind)
    databases.define(cluster)
    for name in BINARY_VARIABLES:
        cluster.apply(_deployment(name), "flux")
    env = cluster.env | {"RUNTIME_NAMESPACE": FLUX_NAMESPACE}
    with ExitStack() as stack:
        for name, command in (_flux_commands(cluster) | _kubernetes_commands(cluster)).items():
            log = stack.enter_context((cluster.directory / f"{name}.log").open("w"))
            stack.enter_context(process.started(command, env, stdout=log, stderr=subprocess.STDOUT))
        yield


def _flux_commands(cluster: ControlPlane) -> dict[str, list[str]]:
    artifacts = cluster.directory / "artifacts"
    artifacts.mkdir()
    address = f"127.0.0.1:{_free_port()}"
    common = ["--metrics-addr=127.0.0.1:0", "--health-addr=127.0.0.1:0", "--requeue-dependency=10s"]
    flags = {
        "source-controller": [
            f"--storage-path={artifacts}",
            f"--storage-addr={address}",
            f"--storage-adv-addr={address}",
        ],
        "kustomize-controller": [],
        # Many scenarios wait for a timeout at once. The delay leaves time to record a loop between two attempts.
        "helm-controller": ["--concurrent=50", "--min-retry-delay=5s"],
    }
    return {name: [os.environ[variable], *common, *flags[name]] for name, variable in BINARY_VARIABLES.items()}


def _kubernetes_commands(cluster: ControlPlane) -> dict[str, list[str]]:
    manager = Path(cluster.env["HRTOP_TEST_CONTROLLER_MANAGER"])
    kubeconfig = cluster.env["KUBECONFIG"]
    settings = {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "clientConnection": {"kubeconfig": kubeconfig},
        "profiles": [{"schedulerName": SCHEDULER}],
    }
    settings_file = cluster.directory / "scheduler.json"
    settings_file.write_text(json.dumps(settings))
    common = ["--secure-port=0", "--leader-elect=false"]
    controllers = "--controllers=resourcequota,persistentvolume-binder,cronjob"
    return {
        "scheduler": [str(manager.with_name("kube-scheduler")), f"--config={settings_file}", *common],
        "more-controllers": [str(manager), f"--kubeconfig={kubeconfig}", controllers, *common],
    }


def _deployment(name: str) -> Json:
    """The controller runs outside the cluster. This is what hrtop looks for to see that it is up."""
    labels = {"app.kubernetes.io/component": name, "app.kubernetes.io/part-of": "flux"}
    pod = {"containers": [{"name": "manager", "image": f"registry.example.com/fluxcd/{name}"}]}
    spec = {
        "selector": {"matchLabels": {"app": name}},
        "template": {"metadata": {"labels": {"app": name}}, "spec": pod},
    }
    return resource("apps/v1", "Deployment", FLUX_NAMESPACE, name, metadata={"labels": labels}, spec=spec)


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])
