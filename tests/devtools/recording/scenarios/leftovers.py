"""What is left lying around, and settings that do nothing."""

import json

from ...objects import Json
from ...staging.flux import HELM_API
from ..scene import RELEASE, SHORT_TIMEOUT, Scene


def _patch_of(target: str) -> list[Json]:
    patch = [{"op": "add", "path": "/spec/minReadySeconds", "value": 1}]
    return [
        {"kustomize": {"patches": [{"target": {"kind": "Deployment", "name": target}, "patch": json.dumps(patch)}]}}
    ]


def stray_from_failed_revision(scene: Scene) -> None:
    """Helm compares an upgrade with the last deployed revision, so it never deletes what only a failed one made."""
    scene.deploy()
    scene.fail({"tag": "3.2.0", "behaviour": "crash", "exporter": {"tag": "0.9.0"}}, timeout=SHORT_TIMEOUT)
    scene.deploy({"tag": "3.2.1"})
    scene.outlast_grace()


def stray_in_another_namespace(scene: Scene) -> None:
    """Somebody applied a saved copy of the Deployment to the wrong namespace."""
    scene.deploy()
    (original,) = scene.find("apps/v1", "Deployment")
    metadata = {key: original["metadata"][key] for key in ("labels", "annotations")}
    other = scene.neighbour()
    other.apply(other.object("apps/v1", "Deployment", RELEASE, metadata=metadata, spec=original["spec"]))
    scene.outlast_grace()


def leftover_hook(scene: Scene) -> None:
    """The hook's policy deletes it only when it succeeds, so the failed Job is in the way of the corrected one."""
    scene.deploy()
    hook = {"event": "pre-upgrade", "deletePolicy": "hook-succeeded"}
    scene.fail({"tag": "3.2.0", "hook": hook | {"behaviour": "crash"}})
    scene.pause(10)
    scene.fail({"tag": "3.2.1", "hook": hook | {"behaviour": "fine"}})


def moved_release(scene: Scene) -> None:
    """The HelmRelease moved to another namespace while it was suspended, so the old copy was never uninstalled."""
    old = scene.deploy()
    scene.suspend(old)
    scene.cluster.delete(old)
    scene.wait_until("the deletion", lambda: not scene.find(HELM_API, "HelmRelease"))
    scene.neighbour().deploy()


def patch_matches_nothing(scene: Scene) -> None:
    scene.deploy(postRenderers=_patch_of("ledger-server"))


def patch_matches(scene: Scene) -> None:
    scene.deploy(postRenderers=_patch_of(RELEASE))


SCENARIOS = [
    stray_from_failed_revision,
    stray_in_another_namespace,
    leftover_hook,
    moved_release,
    patch_matches_nothing,
    patch_matches,
]
