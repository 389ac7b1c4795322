"""A relay on loopback that counts bytes, and delays and throttles them as a distant link would."""

import queue
import re
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from ..control_plane import ControlPlane
from ..process import Environment

CHUNK_BYTES = 1 << 14


@dataclass
class Link:
    round_trip_seconds: float
    megabits_per_second: float
    # In both directions.
    bytes_carried: int = 0

    def __str__(self) -> str:
        return f"{1000 * self.round_trip_seconds:.0f} ms, {self.megabits_per_second:.0f} Mbit/s"

    @contextmanager
    def to(self, cluster: ControlPlane) -> Iterator[Environment]:
        """Yields the variables that lead a program to the cluster through this link."""
        config = (cluster.directory / "kubeconfig").read_text()
        (port,) = re.findall(r"server: https://127\.0\.0\.1:(\d+)", config)
        with socket.create_server(("127.0.0.1", 0), backlog=256) as listener:
            threading.Thread(target=self._accept, args=(listener, int(port)), daemon=True).start()
            relayed = cluster.directory / "link-kubeconfig"
            relayed.touch(mode=0o600)
            relayed.write_text(config.replace(f"127.0.0.1:{port}", f"127.0.0.1:{listener.getsockname()[1]}"))
            yield {"KUBECONFIG": str(relayed)}

    def _accept(self, listener: socket.socket, port: int) -> None:
        outward = _Direction(self)
        homeward = _Direction(self)
        with suppress(OSError):
            while True:
                client, _ = listener.accept()
                server = socket.create_connection(("127.0.0.1", port))
                # TCP's handshake costs a round trip before the first byte can leave.
                outward.carry(client, server, time.monotonic() + self.round_trip_seconds)
                homeward.carry(server, client, 0)


class _Direction:
    """One direction of the link. All connections share its bandwidth."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._lock = threading.Lock()
        self._busy_until = 0.0

    def carry(self, source: socket.socket, target: socket.socket, opens_at: float) -> None:
        target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        chunks: queue.SimpleQueue[tuple[float, bytes]] = queue.SimpleQueue()
        threading.Thread(target=self._read, args=(source, chunks, opens_at), daemon=True).start()
        threading.Thread(target=_deliver, args=(chunks, target), daemon=True).start()

    def _read(self, source: socket.socket, chunks: queue.SimpleQueue[tuple[float, bytes]], opens_at: float) -> None:
        with suppress(OSError):
            while chunk := source.recv(CHUNK_BYTES):
                chunks.put((self._arrival(len(chunk), opens_at), chunk))
        chunks.put((0, b""))

    def _arrival(self, size: int, opens_at: float) -> float:
        with self._lock:
            self._link.bytes_carried += size
            sending_seconds = 8 * size / (self._link.megabits_per_second * 1e6)
            self._busy_until = max(self._busy_until, time.monotonic()) + sending_seconds
            return max(self._busy_until, opens_at) + self._link.round_trip_seconds / 2


def _deliver(chunks: queue.SimpleQueue[tuple[float, bytes]], target: socket.socket) -> None:
    with suppress(OSError):
        while True:
            arrival, chunk = chunks.get()
            if not chunk:
                break
            time.sleep(max(0, arrival - time.monotonic()))
            target.sendall(chunk)
        target.shutdown(socket.SHUT_WR)
