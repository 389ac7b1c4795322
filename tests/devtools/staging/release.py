"""A Helm release whose history real Helm 3 writes, one dated revision at a time."""

import json
import tempfile
import time
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from .. import process
from ..objects import Json, merged
from . import records
from .charts import Chart, origin_post_renderer
from .clock import after, timestamp
from .stage import Stage
from .status import condition, snapshot

WORKLOAD_KINDS = [("apps/v1", kind) for kind in ("Deployment", "StatefulSet", "DaemonSet")]
CHART_KINDS = [
    *WORKLOAD_KINDS,
    *(("v1", kind) for kind in ("ConfigMap", "Secret", "Service", "ServiceAccount")),
    ("v1", "PersistentVolumeClaim"),
    ("batch/v1", "Job"),
    ("batch/v1", "CronJob"),
    ("example.com/v1", "Monitor"),
    ("example.com/v1", "Database"),
    ("networking.k8s.io/v1", "Ingress"),
    ("policy/v1", "PodDisruptionBudget"),
    ("rbac.authorization.k8s.io/v1", "ClusterRoleBinding"),
]

# The field managers under which each installer writes.
HELM_CONTROLLER = "helm-controller"
LEGACY_OPERATOR = "helm-operator"
HELM_CLI = "Helm"

# Seconds from the start of an upgrade until its hook starts and completes.
HOOK_START_SECONDS = 25
HOOK_END_SECONDS = 31


@dataclass(frozen=True)
class Rollout:
    """A pod template, when the workload was given it, and which of the workload's rollouts that was."""

    template: Json
    at: datetime
    number: int = 1


class Release:
    """Values accumulate: each upgrade names only what it changes."""

    def __init__(
        self, stage: Stage, ref: str, chart: Chart, *, installer: str = HELM_CONTROLLER, origin: str | None = None
    ) -> None:
        """`ref` is namespace/name. `origin` names the HelmRelease, if it has another name."""
        self.stage = stage
        self.namespace, self.name = ref.split("/")
        self.chart = chart
        self.installer = installer
        self.origin = origin or self.name
        self.values: Json = {}
        self.dates: dict[int, datetime] = {}
        self.rollouts: list[Rollout] = []

    @property
    def installed(self) -> datetime:
        return min(self.dates.values())

    @property
    def updated(self) -> datetime:
        return max(self.dates.values())

    def deploy(self, at: datetime, chart: Chart | None = None, **values: object) -> None:
        self._upgrade(at, chart, values, flags=[], expect="deployed")

    def fail(self, at: datetime, chart: Chart | None = None, **values: object) -> None:
        """No pod ever starts here, so an upgrade that waits times out."""
        self._upgrade(at, chart, values, flags=["--wait", "--timeout=1s"], expect="failed")

    def interrupt(self, at: datetime, chart: Chart, **values: object) -> None:
        """Kills Helm while it waits, as a cancelled pipeline does."""
        self._upgrade(at, chart, values, flags=["--wait"], expect="pending-upgrade")

    def roll_back(self, at: datetime, revision: int) -> None:
        self._helm(at, ["rollback", self.name, str(revision)], expect="deployed")

    def renumber_for(self, revision: int) -> None:
        """Renumbers the only record, so that the next upgrade writes `revision`."""
        cluster = self.stage.cluster
        (secret,) = self.secrets()
        body = records.decode(secret) | {"version": revision - 1}
        cluster.create(records.to_secret(body), self.installer)
        cluster.delete(secret)
        self.dates[revision - 1] = self.installed

    def secrets(self) -> list[Json]:
        return records.secrets_of(self.stage.cluster, self.namespace, self.name)

    def objects(self, kinds: list[tuple[str, str]] = CHART_KINDS) -> list[Json]:
        labels = f"app.kubernetes.io/instance={self.name}"
        return [obj for kind in kinds for obj in self.stage.cluster.find(*kind, labels=labels)]

    def workload(self) -> Json:
        (workload,) = self.objects(WORKLOAD_KINDS)
        return workload

    def values_yaml(self, revision: int) -> str:
        cluster = self.stage.cluster
        command = ["get", "values", self.name, f"--revision={revision}", "-oyaml"]
        return cluster.run(cluster.helm3, *command, "-n", self.namespace)

    def history(self) -> list[Json]:
        """The snapshots that Flux keeps: the newest revision and the one before."""
        bodies = [self._backdated(secret) for secret in reversed(self.secrets()[-2:])]
        return [snapshot(body, self.values_yaml(body["version"])) for body in bodies]

    def backdate_records(self) -> None:
        """Writes the records again, with the story's times and under the installer's name."""
        cluster = self.stage.cluster
        for secret in self.secrets():
            body = self._backdated(secret)
            at = self.dates[body["version"]]
            dated = records.to_secret(body)
            dated["metadata"]["labels"]["modifiedAt"] = str(int(at.timestamp()))
            cluster.delete(secret)
            self.stage.date_write(cluster.create(dated, self.installer), self.installer, at)

    def keep_installer_fields(self, obj: Json, at: datetime) -> None:
        """Keeps an object's managedFields in the dump, with Helm's entry under the installer's name."""
        entries = [entry | {"manager": self.installer} for entry in obj["metadata"]["managedFields"]]
        self.stage.cluster.patch(obj, {"metadata": {"managedFields": entries}}, self.installer)
        self.stage.date_write(obj, self.installer, at)

    def _backdated(self, secret: Json) -> Json:
        body = records.decode(secret)
        at = self.dates[body["version"]]
        body["info"] |= {"first_deployed": timestamp(self.installed), "last_deployed": timestamp(at)}
        for hook in body.get("hooks", []):
            if hook["last_run"]["phase"]:
                hook["last_run"]["started_at"] = timestamp(after(at, HOOK_START_SECONDS))
                hook["last_run"]["completed_at"] = timestamp(after(at, HOOK_END_SECONDS))
        return body

    def _upgrade(self, at: datetime, chart: Chart | None, values: Json, flags: list[str], expect: str) -> None:
        self.chart = chart or self.chart
        self.values = merged(self.values, values)
        with tempfile.TemporaryDirectory(prefix="hrtop-chart-") as scratch:
            values_file = Path(scratch) / "values.json"
            values_file.write_text(json.dumps(self.values))
            command = ["upgrade", "--install", self.name, str(self.chart.write(Path(scratch)))]
            command += ["-f", str(values_file), "--disable-openapi-validation", *flags]
            if self.installer == HELM_CONTROLLER:
                command += ["--take-ownership", "--history-max=5"]
                command += origin_post_renderer(self.namespace, self.origin)
            self._helm(at, command, expect)

    def _helm(self, at: datetime, command: list[str], expect: str) -> None:
        """Runs Helm, which must leave a new revision whose status is `expect`."""
        cluster = self.stage.cluster
        with process.started([cluster.helm3, *command, "-n", self.namespace], cluster.env) as helm:
            while helm.poll() is None:
                self._complete_hooks(at)
                # A revision stays pending only if Helm dies after it has changed the objects.
                if expect == "pending-upgrade" and self._pod_template_changed():
                    helm.kill()
                time.sleep(0.05)
            _, errors = helm.communicate()

        secrets = self.secrets()
        newest = secrets[-1]["metadata"]["labels"] if secrets else {}
        if newest.get("status") != expect or int(newest["version"]) in self.dates:
            raise process.ProgramError(f"{self.name}: Helm wrote no new {expect} revision: {errors}")
        self.dates[int(newest["version"])] = at
        for obj in self.objects():
            self.stage.add_to_dump(obj, after(at, HOOK_START_SECONDS) if obj["kind"] == "Job" else at)
        if self._pod_template_changed():
            self.rollouts.append(Rollout(self.workload()["spec"]["template"], at, len(self.rollouts) + 1))

    def _pod_template_changed(self) -> bool:
        template = self.workload()["spec"]["template"]
        return not self.rollouts or template != self.rollouts[-1].template

    def _complete_hooks(self, at: datetime) -> None:
        """No Job controller runs here, and Helm waits until each hook's Job is complete."""
        started = after(at, HOOK_START_SECONDS)
        completed = after(at, HOOK_END_SECONDS)
        message = "Reached expected number of succeeded pods"
        status = {
            "succeeded": 1,
            "startTime": timestamp(started),
            "completionTime": timestamp(completed),
            "conditions": [
                condition(kind, True, "CompletionsReached", message, completed)
                for kind in ("SuccessCriteriaMet", "Complete")
            ],
        }
        for job in self.objects([("batch/v1", "Job")]):
            if not job["status"]:
                self.stage.cluster.set_status(job, status, "kube-controller-manager")
