"""Writes objects to a control plane, and dumps them with the dates of a story in place of the real ones."""

import hashlib
import json
from datetime import datetime
from pathlib import Path

from ..control_plane import ControlPlane
from ..objects import Json, list_text, resource
from .clock import timestamp


def short_hash(seed: str, length: int) -> str:
    """A stable stand-in for the random suffixes that Kubernetes gives to names."""
    alphabet = "bcdfghjklmnpqrstvwxz2456789"
    hashed = hashlib.sha256(seed.encode()).digest()
    return "".join(alphabet[byte % len(alphabet)] for byte in hashed[:length])


class Stage:
    """The API server dates every write itself, so the dates that a story wants are kept here until the dump."""

    def __init__(self, cluster: ControlPlane) -> None:
        self.cluster = cluster
        self.logs: dict[str, list[str]] = {}
        self._kinds: set[tuple[str, str]] = set()
        self._created: dict[str, datetime] = {}
        self._written: dict[str, dict[str, datetime]] = {}

    def add_to_dump(self, obj: Json, created: datetime) -> Json:
        """Marks an object for the dump. Its creation date is the first one given."""
        self._kinds.add((obj["apiVersion"], obj["kind"]))
        self._created.setdefault(obj["metadata"]["uid"], created)
        return obj

    def date_write(self, obj: Json, manager: str, at: datetime) -> Json:
        """Dates a manager's entry in managedFields. Entries that have no date are left out of the dump."""
        self._written.setdefault(obj["metadata"]["uid"], {})[manager] = at
        return self.add_to_dump(obj, at)

    def create(self, obj: Json, at: datetime, status: Json | None = None) -> Json:
        created = self.add_to_dump(self.cluster.create(obj, "staging"), at)
        return self.cluster.set_status(created, status, "staging") if status else created

    def apply(self, obj: Json, manager: str, at: datetime) -> Json:
        return self.date_write(self.cluster.apply(obj, manager), manager, at)

    def patch(self, obj: Json, change: Json, manager: str, at: datetime) -> Json:
        return self.date_write(self.cluster.patch(obj, change, manager), manager, at)

    def event(
        self,
        about: Json,
        source: str,
        reason: str,
        message: str,
        at: datetime,
        *,
        warning: bool = False,
        count: int = 1,
        since: datetime | None = None,
        annotations: dict[str, str] | None = None,
    ) -> None:
        metadata = about["metadata"]
        suffix = hashlib.sha256(f"{reason}{message}{at}".encode()).hexdigest()[:16]
        event = resource(
            "v1",
            "Event",
            metadata["namespace"],
            f"{metadata['name']}.{suffix}",
            metadata={"annotations": annotations} if annotations else {},
            involvedObject={key: about[key] for key in ("apiVersion", "kind")}
            | {key: metadata[key] for key in ("namespace", "name", "uid")},
            source={"component": source},
            type="Warning" if warning else "Normal",
            reason=reason,
            message=message,
            count=count,
            firstTimestamp=timestamp(since or at),
            lastTimestamp=timestamp(at),
        )
        self.create(event, since or at)

    def log(self, pod: Json, lines: list[str]) -> None:
        metadata = pod["metadata"]
        self.logs.setdefault(f"{metadata['namespace']}/{metadata['name']}", []).extend(lines)

    def dump(self, folder: Path) -> None:
        """Writes cluster.json and logs.json."""
        objects = [
            self._backdated(obj)
            for api_version, kind in sorted(self._kinds)
            for obj in self.cluster.find(api_version, kind)
            if obj["metadata"]["uid"] in self._created
        ]
        (folder / "cluster.json").write_text(list_text(objects))
        logs = {pod: "\n".join(lines) + "\n" for pod, lines in sorted(self.logs.items())}
        (folder / "logs.json").write_text(json.dumps(logs, indent=1) + "\n")

    def _backdated(self, obj: Json) -> Json:
        metadata = obj["metadata"]
        metadata["creationTimestamp"] = timestamp(self._created[metadata["uid"]])
        written = self._written.get(metadata["uid"], {})
        entries = [
            entry | {"time": timestamp(written[entry["manager"]])}
            for entry in metadata.pop("managedFields", [])
            if entry["manager"] in written
        ]
        if entries:
            metadata["managedFields"] = entries
        return obj
