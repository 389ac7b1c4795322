"""Changes that stop between Git and the HelmRelease, which stays Ready."""

import shutil

from ...objects import Json
from ..scene import Scene

RELEASE_FILE = "services/ledger.yaml"
NEW_VALUES = {"tag": "3.2.0"}
LOST_RESOURCE = "resources:\n  - certificates.yaml\n"


def _deploy_from_git(scene: Scene, **spec: list[Json]) -> Json:
    """Returns the Kustomization that applies the HelmRelease."""
    scene.push({RELEASE_FILE: scene.helmrelease()})
    kustomization = scene.wait_for(scene.apply(scene.kustomization("services", **spec)), "Ready")
    scene.wait_for(scene.helmrelease(), "Ready")
    return kustomization


def applied_from_git(scene: Scene) -> None:
    _deploy_from_git(scene)
    scene.push({RELEASE_FILE: scene.helmrelease(NEW_VALUES)})
    scene.wait_until("the upgrade", lambda: scene.revisions() == [1, 2])
    scene.wait_for(scene.helmrelease(), "Ready")


def kustomization_does_not_build(scene: Scene) -> None:
    kustomization = _deploy_from_git(scene)
    unparsable = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: rates\n data: {}\n"
    scene.push({RELEASE_FILE: scene.helmrelease(NEW_VALUES), "services/rates.yaml": unparsable})
    scene.wait_for(kustomization, "Ready", "False")
    scene.outlast_grace()


def kustomization_suspended(scene: Scene) -> None:
    scene.suspend(_deploy_from_git(scene))
    scene.push({RELEASE_FILE: scene.helmrelease(NEW_VALUES)})
    scene.outlast_grace()


def kustomization_waits(scene: Scene) -> None:
    """It depends on another, which names a file that does not exist."""
    scene.push({"platform/region.yaml": scene.object("v1", "ConfigMap", "region")})
    platform = scene.apply(scene.kustomization("platform"))
    services = _deploy_from_git(scene, dependsOn=[{"name": "platform"}])
    scene.push({RELEASE_FILE: scene.helmrelease(NEW_VALUES), "platform/kustomization.yaml": LOST_RESOURCE})
    scene.wait_for(platform, "Ready", "False")
    scene.wait_for(services, "Ready", "False", "DependencyNotReady")
    scene.outlast_grace()


def parent_does_not_build(scene: Scene) -> None:
    """The Kustomization that applies the HelmRelease is fine. The one that applies that Kustomization is not."""
    scene.push({RELEASE_FILE: scene.helmrelease(), "cluster/services.yaml": scene.kustomization("services")})
    parent = scene.apply(scene.kustomization("cluster"))
    scene.wait_for(scene.helmrelease(), "Ready")
    scene.push({"cluster/kustomization.yaml": LOST_RESOURCE})
    scene.wait_for(parent, "Ready", "False")
    scene.outlast_grace()


def git_repository_gone(scene: Scene) -> None:
    """The Kustomization stays Ready on the last commit that was fetched."""
    _deploy_from_git(scene)
    shutil.rmtree(scene.git.folder)
    scene.reconcile(scene.git_source())
    scene.outlast_grace()
    scene.wait_for(scene.git_source(), "Ready", "False")


SCENARIOS = [
    kustomization_does_not_build,
    kustomization_suspended,
    kustomization_waits,
    parent_does_not_build,
    git_repository_gone,
    applied_from_git,
]
