"""A burst of upgrades, each made of the writes that Flux would make. The fleet keeps its shape."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime

from staging import records
from staging.clock import stamp
from staging.controlplane import ControlPlane, Json, path_of
from staging.release import FLUX

from .fleet import COMPRESSION, Fleet, Member, image_tag, snapshot, write_helmrelease

PER_SECOND = 50
SECONDS = 10


@dataclass(frozen=True)
class Upgrade:
    member: Member
    pruned: Json
    superseded: Json
    created: Json
    history: list[Json]


class Churn:
    """Encodes every record beforehand, so that the burst costs this process little CPU."""

    def __init__(self, cluster: ControlPlane, fleet: Fleet) -> None:
        self._cluster = cluster
        members = [m for m in fleet.members if m.managed and not m.large]
        self._upgrades = [self._prepare(m) for m in members[: PER_SECOND * SECONDS]]

    def run(self) -> float:
        """Returns the upgrades a second that the server kept up with."""
        started = time.monotonic()
        with ThreadPoolExecutor(8) as pool:
            sent = []
            for index, upgrade in enumerate(self._upgrades):
                time.sleep(max(0, started + index / PER_SECOND - time.monotonic()))
                sent.append(pool.submit(self._write, upgrade))
            for future in sent:
                future.result()
        return len(sent) / (time.monotonic() - started)

    def _prepare(self, member: Member) -> Upgrade:
        secrets = records.stored(self._cluster, member.namespace, member.name)
        old = records.decode(secrets[-1])
        revision = old["version"] + 1
        text = json.dumps(old).replace(image_tag(old["version"]), image_tag(revision))
        new = json.loads(text) | {"version": revision}
        new["info"]["last_deployed"] = stamp(datetime.now(UTC))
        old["info"]["status"] = "superseded"
        return Upgrade(
            member,
            pruned=secrets[0],
            superseded=records.to_secret(old, COMPRESSION),
            created=records.to_secret(new, COMPRESSION),
            history=[snapshot(new), snapshot(old)],
        )

    def _write(self, upgrade: Upgrade) -> None:
        cluster = self._cluster
        cluster.delete(upgrade.pruned)
        cluster.create(upgrade.created, FLUX)
        path = f"{path_of(upgrade.superseded)}?fieldManager={FLUX}"
        cluster.request("PUT", path, upgrade.superseded)
        write_helmrelease(cluster, upgrade.member, upgrade.history)
