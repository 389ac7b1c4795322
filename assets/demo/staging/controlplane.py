"""A scratch etcd and kube-apiserver from tests/control-plane, and a client for it."""

import http.client
import json
import ssl
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlparse

Json = dict[str, Any]

PROJECT = Path(__file__).resolve().parents[3]
SCRIPT = PROJECT / "tests" / "control-plane"
USER_AGENT = "staging"


def collection(api_version: str, kind: str, namespace: str | None = None) -> str:
    """The URL path of a kind's objects, in one namespace or in all."""
    singular = kind.lower()
    if singular.endswith("y"):
        plural = singular[:-1] + "ies"
    else:
        plural = singular + ("es" if singular.endswith("s") else "s")
    root = "/api/v1" if api_version == "v1" else f"/apis/{api_version}"
    return f"{root}/namespaces/{namespace}/{plural}" if namespace else f"{root}/{plural}"


def collection_of(obj: Json) -> str:
    return collection(obj["apiVersion"], obj["kind"], obj["metadata"].get("namespace"))


def path_of(obj: Json) -> str:
    return f"{collection_of(obj)}/{obj['metadata']['name']}"


def resource(api_version: str, kind: str, namespace: str | None, name: str, **fields: Any) -> Json:
    """An object; `metadata` among the fields is added to its name and namespace."""
    identity = {"name": name} | ({"namespace": namespace} if namespace else {})
    metadata = identity | fields.pop("metadata", {})
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata} | fields


class ControlPlane:
    """A running control plane. Safe to share between threads."""

    def __init__(self, directory: Path, env: dict[str, str]) -> None:
        self.directory = directory
        self.kubectl, self.helm3, self.helm4 = (env[f"HRTOP_TEST_{tool}"] for tool in ("KUBECTL", "HELM3", "HELM4"))
        self.env = _isolated(env, directory)
        config = json.loads(self.run(self.kubectl, "config", "view", "--raw", "--minify", "-ojson"))
        cluster = config["clusters"][0]["cluster"]
        server = urlparse(cluster["server"])
        if server.hostname != "127.0.0.1":
            raise SystemExit(f"refusing to write to {server.hostname}: it is not loopback")
        self._address = server.netloc
        self._tls = ssl.create_default_context(cafile=cluster["certificate-authority"])
        self._token = config["users"][0]["user"]["token"]
        self._thread = threading.local()

    def run(self, *command: str) -> str:
        """The output of a command that sees only this cluster."""
        return _output(list(command), self.env)

    def request(
        self,
        method: str,
        path: str,
        body: Json | None = None,
        content: str = "application/json",
    ) -> Json:
        headers = {
            "Authorization": f"Bearer {self._token}",
            "Content-Type": content,
            "User-Agent": USER_AGENT,
        }
        payload = None if body is None else json.dumps(body)
        try:
            response = self._send(method, path, payload, headers)
        except (ConnectionError, ssl.SSLEOFError):
            # The server closes connections that sat idle.
            self._thread.connection.close()
            response = self._send(method, path, payload, headers)
        reply: Json = json.loads(response.read())
        if response.status >= http.client.MULTIPLE_CHOICES:
            raise RuntimeError(f"{method} {path}: {reply.get('message')}")
        return reply

    def _send(self, method: str, path: str, payload: str | None, headers: dict[str, str]) -> http.client.HTTPResponse:
        if not hasattr(self._thread, "connection"):
            self._thread.connection = http.client.HTTPSConnection(self._address, context=self._tls)
        connection: http.client.HTTPSConnection = self._thread.connection
        connection.request(method, path, payload, headers)
        return connection.getresponse()

    def find(
        self,
        api_version: str,
        kind: str,
        namespace: str | None = None,
        labels: str = "",
    ) -> list[Json]:
        path = f"{collection(api_version, kind, namespace)}?labelSelector={labels}"
        items = self.request("GET", path)["items"]
        return [{"apiVersion": api_version, "kind": kind} | item for item in items]

    def get(self, obj: Json) -> Json:
        return self.request("GET", path_of(obj))

    def create(self, obj: Json, manager: str) -> Json:
        return self.request("POST", f"{collection_of(obj)}?fieldManager={manager}", obj)

    def apply(self, obj: Json, manager: str) -> Json:
        path = f"{path_of(obj)}?fieldManager={manager}&force=true"
        return self.request("PATCH", path, obj, "application/apply-patch+yaml")

    def patch(self, obj: Json, change: Json, manager: str, subresource: str = "") -> Json:
        path = f"{path_of(obj)}{subresource}?fieldManager={manager}"
        return self.request("PATCH", path, change, "application/merge-patch+json")

    def set_status(self, obj: Json, status: Json, manager: str) -> Json:
        return self.patch(obj, {"status": status}, manager, "/status")

    def delete(self, obj: Json) -> None:
        self.request("DELETE", path_of(obj))


@contextmanager
def running(directory: Path) -> Iterator[ControlPlane]:
    """Start a control plane, or resume the one whose data is in `directory`."""
    directory.mkdir(parents=True, exist_ok=True)
    load_exports = 'exports=$("$0" up "$1") && eval "$exports" && env -0'
    try:
        variables = _output(["bash", "-c", load_exports, str(SCRIPT), str(directory)])
        env = dict(entry.split("=", 1) for entry in variables.split("\0") if entry)
        yield ControlPlane(directory, env)
    finally:
        _output([str(SCRIPT), "down", str(directory)])


def _isolated(env: dict[str, str], directory: Path) -> dict[str, str]:
    """Without the user's settings, which could send a program to another cluster."""
    kept = {
        name: value
        for name, value in env.items()
        if not name.startswith(("HELM_", "KUBERNETES_")) and not name.upper().endswith("_PROXY")
    }
    folders = {f"XDG_{kind}_HOME": str(directory / kind.lower()) for kind in ("CONFIG", "CACHE", "DATA", "STATE")}
    kube = {
        "KUBECONFIG": str(directory / "kubeconfig"),
        "KUBECACHEDIR": str(directory / "cache"),
    }
    return kept | folders | kube


def _output(command: list[str], env: dict[str, str] | None = None) -> str:
    done = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(f"{' '.join(command)}: {done.stderr.strip()}")
    return done.stdout
