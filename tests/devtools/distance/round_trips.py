"""Counts a program's sequential round trips from the API server's audit log."""

import json
from datetime import datetime

from ..control_plane import USER_AGENT, ControlPlane
from .link import Link


class RoundTripMeter:
    """Counts from the moment it is made."""

    def __init__(self, cluster: ControlPlane, link: Link) -> None:
        self._link = link
        self._log = cluster.directory / "audit.log"
        self._offset = self._log.stat().st_size

    def read(self) -> int:
        """The longest chain of requests in which each could have waited for the answer to the one before.

        This is an upper bound, because a request can also be late for want of bandwidth or CPU.
        """
        with self._log.open("rb") as log:
            log.seek(self._offset)
            entries = [json.loads(line) for line in log if line.endswith(b"\n")]
        spans = [
            (_seconds(entry["stageTimestamp"]), _seconds(entry["requestReceivedTimestamp"]))
            for entry in entries
            if entry.get("userAgent") != USER_AGENT and entry["verb"] != "watch"
        ]
        chain = 0
        earliest_next = 0.0
        for answered, received in sorted(spans):
            if received >= earliest_next:
                chain += 1
                # The answer leaves a moment before the server logs it.
                earliest_next = answered + 0.8 * self._link.round_trip_seconds
        return chain


def _seconds(timestamp: str) -> float:
    return datetime.fromisoformat(timestamp).timestamp()
