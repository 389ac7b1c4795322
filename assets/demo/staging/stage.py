"""A control plane that remembers when, in the story, each write happened, and dumps it that way."""

import hashlib
import json
from datetime import datetime
from pathlib import Path

from .clock import stamp
from .controlplane import ControlPlane, Json, resource


def short_hash(seed: str, length: int) -> str:
    """A stable stand-in for the random suffixes that Kubernetes gives to names."""
    alphabet = "bcdfghjklmnpqrstvwxz2456789"
    hashed = hashlib.sha256(seed.encode()).digest()
    return "".join(alphabet[byte % len(alphabet)] for byte in hashed[:length])


class Stage:
    def __init__(self, cluster: ControlPlane, scratch: Path) -> None:
        self.cluster = cluster
        self.scratch = scratch
        self.logs: dict[str, list[str]] = {}
        self._kinds: set[tuple[str, str]] = set()
        self._created: dict[str, datetime] = {}
        self._written: dict[str, dict[str, datetime]] = {}

    def include(self, obj: Json, created: datetime) -> Json:
        """Put an object in the dump. The first date given for it stands."""
        self._kinds.add((obj["apiVersion"], obj["kind"]))
        self._created.setdefault(obj["metadata"]["uid"], created)
        return obj

    def credit(self, obj: Json, manager: str, at: datetime) -> Json:
        """Date a manager's entry. Only credited managers stay in the dump's managedFields."""
        self._written.setdefault(obj["metadata"]["uid"], {})[manager] = at
        return self.include(obj, at)

    def create(self, obj: Json, at: datetime, status: Json | None = None) -> Json:
        created = self.include(self.cluster.create(obj, "staging"), at)
        return self.cluster.set_status(created, status, "staging") if status else created

    def apply(self, obj: Json, manager: str, at: datetime) -> Json:
        return self.credit(self.cluster.apply(obj, manager), manager, at)

    def patch(self, obj: Json, change: Json, manager: str, at: datetime) -> Json:
        return self.credit(self.cluster.patch(obj, change, manager), manager, at)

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
    ) -> None:
        metadata = about["metadata"]
        suffix = hashlib.sha256(f"{reason}{message}{at}".encode()).hexdigest()[:16]
        event = resource(
            "v1",
            "Event",
            metadata["namespace"],
            f"{metadata['name']}.{suffix}",
            involvedObject={key: about[key] for key in ("apiVersion", "kind")}
            | {key: metadata[key] for key in ("namespace", "name", "uid")},
            source={"component": source},
            type="Warning" if warning else "Normal",
            reason=reason,
            message=message,
            count=count,
            firstTimestamp=stamp(since or at),
            lastTimestamp=stamp(at),
        )
        self.create(event, since or at)

    def log(self, pod: Json, lines: list[str]) -> None:
        metadata = pod["metadata"]
        self.logs.setdefault(f"{metadata['namespace']}/{metadata['name']}", []).extend(lines)

    def dump(self, folder: Path) -> None:
        lines = [
            json.dumps(self._backdated(obj), separators=(",", ":"))
            for api_version, kind in sorted(self._kinds)
            for obj in self.cluster.find(api_version, kind)
            if obj["metadata"]["uid"] in self._created
        ]
        items = ",\n".join(lines)
        (folder / "cluster.json").write_text(f'{{"apiVersion":"v1","kind":"List","items":[\n{items}\n]}}\n')
        logs = {pod: "\n".join(lines) + "\n" for pod, lines in sorted(self.logs.items())}
        (folder / "logs.json").write_text(json.dumps(logs, indent=1) + "\n")

    def _backdated(self, obj: Json) -> Json:
        metadata = obj["metadata"]
        metadata["creationTimestamp"] = stamp(self._created[metadata["uid"]])
        written = self._written.get(metadata["uid"], {})
        entries = [
            entry | {"time": stamp(written[entry["manager"]])}
            for entry in metadata.pop("managedFields", [])
            if entry["manager"] in written
        ]
        if entries:
            metadata["managedFields"] = entries
        return obj
