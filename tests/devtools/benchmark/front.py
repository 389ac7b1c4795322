"""A loopback proxy in front of the API server that also plays source-controller's file server."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from ..control_plane import ControlPlane

FORWARDED_HEADERS = ("Accept", "Content-Type")


@contextmanager
def serving(cluster: ControlPlane, files: dict[str, bytes]) -> Iterator[Path]:
    """Yields a kubeconfig. A request through any Service's proxy gets the file of that name."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def answer(self) -> None:
            body = self.rfile.read(int(self.headers["Content-Length"] or 0))
            _, is_for_file, name = self.path.partition("/proxy/")
            if is_for_file:
                status, kind, content = int(HTTPStatus.OK), "application/gzip", files[name]
            else:
                headers = {header: self.headers[header] for header in FORWARDED_HEADERS if header in self.headers}
                reply = cluster.send(self.command, self.path, body or None, headers)
                status, kind, content = reply.status, reply.headers["Content-Type"], reply.read()
            self.send_response_only(status)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

        do_GET = do_PATCH = do_POST = answer

    class Server(ThreadingHTTPServer):
        request_queue_size = 128

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        config = {
            "clusters": [{"name": "front", "cluster": {"server": f"http://127.0.0.1:{server.server_port}"}}],
            "contexts": [{"name": "front", "context": {"cluster": "front"}}],
            "current-context": "front",
        }
        kubeconfig = cluster.directory / "front-kubeconfig"
        kubeconfig.touch(mode=0o600)
        kubeconfig.write_text(json.dumps(config))
        try:
            yield kubeconfig
        finally:
            server.shutdown()
