"""The status that Flux's controllers would write. None of them runs on the control plane."""

import hashlib
from datetime import datetime

from ..objects import Json
from .clock import timestamp


def digest(text: str) -> str:
    return "sha256:" + hashlib.sha256(text.encode()).hexdigest()


def condition(kind: str, is_true: bool, reason: str, message: str, since: datetime) -> Json:
    return {
        "type": kind,
        "status": str(is_true),
        "reason": reason,
        "message": message,
        "lastTransitionTime": timestamp(since),
    }


def snapshot(body: Json, values_yaml: str) -> Json:
    """An entry of a HelmRelease's `status.history`."""
    chart = body["chart"]["metadata"]
    info = body["info"]
    return {
        "name": body["name"],
        "namespace": body["namespace"],
        "version": body["version"],
        "status": info["status"],
        "chartName": chart["name"],
        "chartVersion": chart["version"],
        "appVersion": chart["appVersion"],
        "configDigest": digest(values_yaml if body.get("config") else ""),
        "digest": digest(body["manifest"] + str(body["version"])),
        "firstDeployed": info["first_deployed"],
        "lastDeployed": info["last_deployed"],
    }


def released(history: list[Json], generation: int) -> Json:
    """The status of a HelmRelease whose newest snapshot, the first, succeeded."""
    newest = history[0]
    action = "upgrade" if newest["version"] > 1 else "install"
    message = (
        f"Helm {action} succeeded for release {newest['namespace']}/{newest['name']}"
        f".v{newest['version']} with chart {newest['chartName']}@{newest['chartVersion']}"
    )
    since = datetime.fromisoformat(newest["lastDeployed"])
    return {
        "observedGeneration": generation,
        "lastAttemptedGeneration": generation,
        "lastAttemptedReleaseAction": action,
        "lastAttemptedRevision": newest["chartVersion"],
        "lastAttemptedConfigDigest": newest["configDigest"],
        "storageNamespace": newest["namespace"],
        "history": history,
        "conditions": [
            condition(kind, True, f"{action.title()}Succeeded", message, since) for kind in ("Ready", "Released")
        ],
    }
