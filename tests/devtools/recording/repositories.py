"""A chart repository and Git repositories, served over HTTP on loopback."""

import functools
import os
import shutil
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from http import HTTPStatus
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from .. import process
from ..control_plane import ControlPlane

CHART = Path(__file__).resolve().parent / "chart"
NEXT_VERSION = "3.2.0"
GIT_ENVIRONMENT = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}


@dataclass(frozen=True)
class GitRepository:
    folder: Path
    url: str

    def commit(self, files: Mapping[str, str]) -> str:
        """Adds or replaces files, and returns the commit's id."""
        for name, text in files.items():
            path = self.folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        self._git("init", "--initial-branch=main")
        self._git("add", "--all")
        self._git("-c", "user.name=Tester", "-c", "user.email=tester@example.com", "commit", "--message=Update")
        return self._git("rev-parse", "HEAD").strip()

    def _git(self, *arguments: str) -> str:
        return process.output(["git", *arguments], GIT_ENVIRONMENT, cwd=self.folder)


@dataclass(frozen=True)
class Repositories:
    folder: Path
    url: str

    @property
    def charts_url(self) -> str:
        return f"{self.url}/charts"

    def git(self, name: str) -> GitRepository:
        return GitRepository(self.folder / "git" / name, f"{self.url}/git/{name}")


class _Handler(SimpleHTTPRequestHandler):
    """Serves files, and leaves what is under /git to Git's own CGI program."""

    def do_GET(self) -> None:
        if self.path.startswith("/git/"):
            self._run_git_backend()
        else:
            super().do_GET()

    def do_POST(self) -> None:
        self._run_git_backend()

    def log_message(self, format: str, *args: object) -> None:
        """A line for each request would bury the recorder's own output."""

    def _run_git_backend(self) -> None:
        path, _, query = self.path.partition("?")
        request = {
            "GIT_PROJECT_ROOT": self.directory,
            "GIT_HTTP_EXPORT_ALL": "1",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
        }
        body = self.rfile.read(int(self.headers.get("Content-Length", "0")))
        reply = process.pipe(["git", "http-backend"], GIT_ENVIRONMENT | request, body)
        head, _, content = reply.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        status = headers.pop("Status", None)
        self.send_response(int(status.split()[0]) if status else HTTPStatus.OK)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)


def _next_chart(folder: Path) -> Path:
    """A copy of the chart in which the value `currency` is called `denomination`."""
    shutil.copytree(CHART, folder)
    for name, prefix in (("values.yaml", "\n"), ("templates/settings.yaml", ".Values.")):
        path = folder / name
        path.write_text(path.read_text().replace(f"{prefix}currency", f"{prefix}denomination"))
    return folder


@contextmanager
def served(cluster: ControlPlane) -> Iterator[Repositories]:
    folder = cluster.directory / "repositories"
    charts = str(folder / "charts")
    cluster.run(cluster.helm4, "package", str(CHART), "--destination", charts)
    next_chart = _next_chart(cluster.directory / "next-chart")
    cluster.run(cluster.helm4, "package", str(next_chart), "--version", NEXT_VERSION, "--destination", charts)
    cluster.run(cluster.helm4, "repo", "index", charts)
    handler = functools.partial(_Handler, directory=str(folder))
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield Repositories(folder, f"http://127.0.0.1:{server.server_port}")
        finally:
            server.shutdown()
