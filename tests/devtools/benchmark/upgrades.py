"""A burst of upgrades, each made of the writes that Flux would make."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime

from ..control_plane import ControlPlane
from ..objects import Json, path_of
from ..staging import records, workloads
from ..staging.clock import timestamp
from ..staging.release import HELM_CONTROLLER
from ..staging.stage import Stage
from .fleet import COMPRESSION, Fleet, FleetRelease, image_tag, snapshot, start_pods, write_helmrelease

UPGRADES_PER_SECOND = 50
BURST_SECONDS = 10
WRITERS = 8


@dataclass(frozen=True)
class Upgrade:
    release: FleetRelease
    pruned_record: Json
    superseded_record: Json
    new_record: Json
    deployment: Json
    new_pod_template: Json
    history: list[Json]


def upgradable(fleet: Fleet) -> list[FleetRelease]:
    return [release for release in fleet if release.has_helmrelease and not release.is_large]


class UpgradeBurst:
    """Encodes every record beforehand, so that the burst itself costs this process little CPU.

    Each upgrade prunes one record and adds one, so the fleet keeps its size and can be used again.
    """

    def __init__(self, cluster: ControlPlane, releases: list[FleetRelease]) -> None:
        self._cluster = cluster
        self._upgrades = [self._prepare(release) for release in releases[: UPGRADES_PER_SECOND * BURST_SECONDS]]
        self._changed_deployments: list[Json] = []

    def run(self) -> float:
        """Returns how many upgrades a second the server kept up with."""
        started = time.monotonic()
        with ThreadPoolExecutor(WRITERS) as pool:
            writes = []
            for index, upgrade in enumerate(self._upgrades):
                due = started + index / UPGRADES_PER_SECOND
                time.sleep(max(0, due - time.monotonic()))
                writes.append(pool.submit(self._write, upgrade))
            for write in writes:
                write.result()
        return len(writes) / (time.monotonic() - started)

    def finish_rollouts(self) -> None:
        """Replaces the pods of the upgraded releases. Doing so during the burst would slow it far below its rate."""
        stage = Stage(self._cluster)
        for deployment in self._changed_deployments:
            workloads.delete_pods(self._cluster, deployment)
            start_pods(stage, deployment, datetime.now(UTC))

    def _prepare(self, release: FleetRelease) -> Upgrade:
        secrets = records.secrets_of(self._cluster, release.namespace, release.name)
        old = records.decode(secrets[-1])
        revision = old["version"] + 1

        def with_new_tag(obj: Json) -> Json:
            changed: Json = json.loads(json.dumps(obj).replace(image_tag(revision - 1), image_tag(revision)))
            return changed

        new = with_new_tag(old) | {"version": revision}
        new["info"]["last_deployed"] = timestamp(datetime.now(UTC))
        old["info"]["status"] = "superseded"
        deployment = self._cluster.get(release.deployment)
        return Upgrade(
            release,
            pruned_record=secrets[0],
            superseded_record=records.to_secret(old, COMPRESSION),
            new_record=records.to_secret(new, COMPRESSION),
            deployment=deployment,
            new_pod_template=with_new_tag(deployment["spec"]["template"]),
            history=[snapshot(new), snapshot(old)],
        )

    def _write(self, upgrade: Upgrade) -> None:
        cluster = self._cluster
        cluster.delete(upgrade.pruned_record)
        cluster.create(upgrade.new_record, HELM_CONTROLLER)
        changed = cluster.patch(upgrade.deployment, {"spec": {"template": upgrade.new_pod_template}}, HELM_CONTROLLER)
        self._changed_deployments.append(changed)
        path = f"{path_of(upgrade.superseded_record)}?fieldManager={HELM_CONTROLLER}"
        cluster.request("PUT", path, upgrade.superseded_record)
        write_helmrelease(cluster, upgrade.release, upgrade.history)
