"""A scratch etcd and kube-apiserver from tests/control-plane, and a client for it."""

import http.client
import json
import ssl
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlparse

from . import process, project
from .objects import Json, collection_path, collection_path_of, path_of, plural, resource
from .process import Environment, ProgramError

SCRIPT = project.ROOT / "tests" / "control-plane"
USER_AGENT = "staging"


class ApiError(ProgramError):
    """The API server refused a request."""


class ControlPlane:
    """A running control plane. Safe to share between threads."""

    def __init__(self, directory: Path, env: Environment) -> None:
        self.directory = directory
        self.kubectl = env["HRTOP_TEST_KUBECTL"]
        self.helm3 = env["HRTOP_TEST_HELM3"]
        self.helm4 = env["HRTOP_TEST_HELM4"]
        self.env = process.isolated(env, directory)
        config = json.loads(self.run(self.kubectl, "config", "view", "--raw", "--minify", "-ojson"))
        cluster = config["clusters"][0]["cluster"]
        server = urlparse(cluster["server"])
        if server.hostname != "127.0.0.1":
            raise ProgramError(f"refusing to write to {server.hostname}: it is not loopback")
        self._address = server.netloc
        self._tls = ssl.create_default_context(cafile=cluster["certificate-authority"])
        self._token = config["users"][0]["user"]["token"]
        self._thread = threading.local()

    def run(self, *command: str) -> str:
        """The output of a command that sees only this cluster."""
        return process.output(list(command), self.env)

    def request(self, method: str, path: str, body: Json | None = None, content_type: str = "application/json") -> Json:
        payload = None if body is None else json.dumps(body).encode()
        response = self.send(method, path, payload, {"Content-Type": content_type})
        reply: Json = json.loads(response.read())
        if response.status >= http.client.MULTIPLE_CHOICES:
            raise ApiError(f"{method} {path}: {reply.get('message')}")
        return reply

    def send(self, method: str, path: str, payload: bytes | None, headers: dict[str, str]) -> http.client.HTTPResponse:
        headers = headers | {"Authorization": f"Bearer {self._token}", "User-Agent": USER_AGENT}
        try:
            return self._send(method, path, payload, headers)
        except (ConnectionError, ssl.SSLEOFError):
            # The server closes connections that sat idle.
            self._thread.connection.close()
            return self._send(method, path, payload, headers)

    def _send(self, method: str, path: str, payload: bytes | None, headers: dict[str, str]) -> http.client.HTTPResponse:
        if not hasattr(self._thread, "connection"):
            self._thread.connection = http.client.HTTPSConnection(self._address, context=self._tls)
        connection: http.client.HTTPSConnection = self._thread.connection
        connection.request(method, path, payload, headers)
        return connection.getresponse()

    def find(self, api_version: str, kind: str, namespace: str | None = None, labels: str = "") -> list[Json]:
        path = f"{collection_path(api_version, kind, namespace)}?labelSelector={labels}"
        items = self.request("GET", path)["items"]
        return [{"apiVersion": api_version, "kind": kind} | item for item in items]

    def get(self, obj: Json) -> Json:
        return self.request("GET", path_of(obj))

    def create(self, obj: Json, manager: str) -> Json:
        return self.request("POST", f"{collection_path_of(obj)}?fieldManager={manager}", obj)

    def apply(self, obj: Json, manager: str) -> Json:
        path = f"{path_of(obj)}?fieldManager={manager}&force=true"
        return self.request("PATCH", path, obj, "application/apply-patch+yaml")

    def patch(self, obj: Json, change: Json, manager: str, subresource: str = "") -> Json:
        path = f"{path_of(obj)}{subresource}?fieldManager={manager}"
        return self.request("PATCH", path, change, "application/merge-patch+json")

    def set_status(self, obj: Json, status: Json, manager: str) -> Json:
        return self.patch(obj, {"status": status}, manager, "/status")

    def define_kind(self, api_version: str, kind: str) -> None:
        """Installs a CRD that allows any fields, unless the kind has one already."""
        group, version = api_version.split("/")
        name = f"{plural(kind)}.{group}"
        installed = self.find("apiextensions.k8s.io/v1", "CustomResourceDefinition")
        if any(definition["metadata"]["name"] == name for definition in installed):
            return
        schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
        spec = {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural(kind)},
            "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
        }
        self.apply(resource("apiextensions.k8s.io/v1", "CustomResourceDefinition", None, name, spec=spec), USER_AGENT)
        self.run(self.kubectl, "wait", "--for=condition=established", f"crd/{name}")

    def delete(self, obj: Json) -> None:
        # With a grace period, a pod would stay until a kubelet confirmed that it had stopped.
        self.request("DELETE", f"{path_of(obj)}?gracePeriodSeconds=0")


@contextmanager
def running(directory: Path, *, is_live: bool = False) -> Iterator[ControlPlane]:
    """Starts a control plane, or resumes the one whose data is in `directory`. A live one rolls out workloads."""
    directory.mkdir(parents=True, exist_ok=True)
    # The script prints shell code, so a shell evaluates it and prints the environment that results.
    load_exports = 'exports=$("$0" "$1" "$2") && eval "$exports" && env -0'
    verb = "live" if is_live else "up"
    try:
        variables = process.output(["bash", "-c", load_exports, str(SCRIPT), verb, str(directory)])
        env = dict(entry.split("=", 1) for entry in variables.split("\0") if entry)
        yield ControlPlane(directory, env)
    finally:
        process.output([str(SCRIPT), "down", str(directory)])
