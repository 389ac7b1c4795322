"""Helm's release records: the Secrets, and the JSON body inside each."""

import base64
import gzip
import json

from ..control_plane import ControlPlane
from ..objects import Json, resource


def secrets_of(cluster: ControlPlane, namespace: str, name: str) -> list[Json]:
    """A release's Secrets, oldest first."""
    secrets = cluster.find("v1", "Secret", namespace, f"owner=helm,name={name}")
    return sorted(secrets, key=lambda secret: int(secret["metadata"]["labels"]["version"]))


def decode(secret: Json) -> Json:
    packed = base64.b64decode(base64.b64decode(secret["data"]["release"]))
    body: Json = json.loads(gzip.decompress(packed))
    return body


def to_secret(body: Json, compression: int = 9) -> Json:
    text = json.dumps(body, separators=(",", ":"))
    packed = gzip.compress(text.encode(), compression, mtime=0)
    name = body["name"]
    revision = str(body["version"])
    labels = {"name": name, "owner": "helm", "status": body["info"]["status"], "version": revision}
    return resource(
        "v1",
        "Secret",
        body["namespace"],
        f"sh.helm.release.v1.{name}.v{revision}",
        metadata={"labels": labels},
        type="helm.sh/release.v1",
        data={"release": base64.b64encode(base64.b64encode(packed)).decode()},
    )
