"""What a program asked of the API server, from the server's audit log and metrics."""

import json
import re
from collections import Counter
from dataclasses import dataclass

from ..control_plane import USER_AGENT, ControlPlane
from ..objects import Json

READS = {"get", "list", "watch"}


@dataclass(frozen=True)
class Traffic:
    requests: int
    watches: int
    record_gets: int
    repeated_gets: int
    writes: int
    response_mib: float


class TrafficMeter:
    """Counts from the moment it is made."""

    def __init__(self, cluster: ControlPlane) -> None:
        self._cluster = cluster
        self._log = cluster.directory / "audit.log"
        self._bytes_before = self._response_bytes()
        self._offset = self._log.stat().st_size

    def requests(self) -> list[Json]:
        """The audit log's entries."""
        with self._log.open("rb") as log:
            log.seek(self._offset)
            entries = [json.loads(line) for line in log if line.endswith(b"\n")]
        # A watch is logged as it starts and again as it ends, perhaps during the next run.
        return [
            entry
            for entry in entries
            if entry.get("userAgent") != USER_AGENT
            and entry["requestURI"] != "/metrics"
            and (entry["verb"] == "watch") == (entry["stage"] == "ResponseStarted")
        ]

    def read(self) -> Traffic:
        requests = self.requests()
        records = Counter(
            entry["requestURI"].partition("?")[0]
            for entry in requests
            if entry["verb"] == "get" and "/sh.helm.release." in entry["requestURI"]
        )
        return Traffic(
            requests=len(requests),
            watches=sum(entry["verb"] == "watch" for entry in requests),
            record_gets=records.total(),
            repeated_gets=records.total() - len(records),
            writes=sum(entry["verb"] not in READS for entry in requests),
            response_mib=(self._response_bytes() - self._bytes_before) / 2**20,
        )

    def _response_bytes(self) -> float:
        """Audit entries have no sizes. This metric has, for gets and lists of objects."""
        metrics = self._cluster.run(self._cluster.kubectl, "get", "--raw", "/metrics")
        sums = re.findall(r"^apiserver_response_sizes_sum\{(.*)\} (\S+)$", metrics, re.MULTILINE)
        return sum(float(size) for labels, size in sums if re.search(r'\bresource="\w.*verb="(GET|LIST)"', labels))
