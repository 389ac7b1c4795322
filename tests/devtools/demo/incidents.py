"""The demo's releases with something wrong, with one function for each story."""

import hashlib
from datetime import datetime

from ..objects import Json, resource
from ..staging import workloads
from ..staging.charts import Chart
from ..staging.clock import after, ago, timestamp
from ..staging.flux import (
    COMMIT,
    FLUX_NAMESPACE,
    KUSTOMIZE_API,
    KUSTOMIZE_CONTROLLER,
    PUSHED,
    SOURCE_API,
    SOURCE_CONTROLLER,
    Flux,
    helmrelease,
    kustomization_metadata,
)
from ..staging.release import HELM_CLI, HELM_CONTROLLER, Release
from ..staging.status import condition
from .healthy import run_in_sync

# The database never picked up the new password, which is why checkout's new pods cannot log in.
OLD_PASSWORD = "amber-Kettle-7741"
NEW_PASSWORD = "violet-Anchor-3068"


def failed_upgrade(flux: Flux) -> None:
    stage = flux.stage
    chart = Chart("checkout", "4.1.1", "4.1.1", ("service", "ingress", "cache-hook"))
    release = Release(stage, "shop/checkout", chart)
    env = {"DB_HOST": "mysql.shop", "DB_POOL_SIZE": "10", "PAYMENTS_URL": "http://payments:8080"}
    release.deploy(ago(days=233), replicaCount=2, env=env, auth={"password": OLD_PASSWORD})
    release.renumber_for(14)
    release.deploy(ago(days=24), config={"currency": "EUR"})
    release.deploy(ago(days=13), config={"requestTimeout": "10s"})
    release.deploy(ago(days=5), chart.bumped("4.1.3", "4.1.3"))
    release.deploy(ago(days=2, hours=3), replicaCount=3)
    release.fail(
        ago(minutes=9),
        chart.bumped("4.2.0", "4.2.0", "disruption-budget"),
        env={"DB_POOL_SIZE": "25"},
        auth={"password": NEW_PASSWORD},
    )
    release.backdate_records()

    serving, crashing = workloads.stall_rollout(release)
    for offset, pod in enumerate(serving):
        requests = [(40, "GET /cart 200 11ms"), (23, "POST /orders 201 84ms")]
        stage.log(pod, [f"{timestamp(ago(seconds=s + offset))} INFO  {text}" for s, text in requests])
    for pod in crashing:
        started = timestamp(ago(seconds=172))
        exited = timestamp(ago(seconds=170))
        lines = [
            f"{started} INFO  starting checkout 4.2.0",
            f"{started} INFO  connecting to mysql.shop:3306 as checkout, pool size 25",
            f"{exited} FATAL database: Error 1045 (28000): Access denied for user 'checkout'",
        ]
        stage.log(pod, lines)

    gave_up = after(release.updated, 300)
    message = "Helm upgrade failed for release shop/checkout with chart checkout@4.2.0: context deadline exceeded"
    conditions = [
        condition("Stalled", True, "RetriesExceeded", "Failed to upgrade after 1 attempt(s)", gave_up),
        condition("Ready", False, "UpgradeFailed", message, gave_up),
        condition("Released", False, "UpgradeFailed", message, gave_up),
    ]
    status = {"conditions": conditions, "failures": 1, "upgradeFailures": 1}
    flux.record_commit(COMMIT, [release])
    stalled = flux.set_status(flux.add_helmrelease(release), status, gave_up)
    helm_log = "Deployment is not ready: shop/checkout. 0 out of 3 expected pods are ready"
    detail = f"{message}\n\nLast Helm logs:\n\n{helm_log}"
    stage.event(stalled, HELM_CONTROLLER, "UpgradeFailed", detail, gave_up, warning=True)
    flux.log(stalled, release.updated, "release out-of-sync with desired state: release chart changed")
    flux.log(stalled, release.updated, "running 'upgrade' action with timeout of 5m0s")
    flux.log(stalled, gave_up, "release is in a failed state")
    terminal = "terminal error: exceeded maximum retries: cannot remediate failed release"
    flux.log(stalled, gave_up, "Reconciler error", terminal)


def out_of_memory(flux: Flux) -> None:
    """Nothing was deployed, and Flux says Ready. The data has outgrown the limit."""
    release = Release(flux.stage, "shop/recommender", Chart("recommender", "5.2.0", "5.2.0"))
    release.deploy(ago(days=61), replicaCount=3, resources={"limits": {"memory": "512Mi"}})
    release.deploy(ago(days=6, hours=2), image={"tag": "5.2.4"})
    release.backdate_records()
    for pod in workloads.run_out_of_memory(release, since=ago(minutes=14), restarts=7):
        lines = [
            f"{timestamp(ago(seconds=172))} INFO  starting recommender 5.2.4",
            f"{timestamp(ago(seconds=171))} INFO  loading the nightly model, 1,840,112 products",
        ]
        flux.stage.log(pod, lines)
    flux.log_in_sync(flux.add_helmrelease(release), ago(minutes=4))


def bad_commit(flux: Flux) -> None:
    """One commit renamed a setting in three releases. Helm does not wait for them, so Flux says Ready."""
    releases = []
    for name, version, needs in (("pricing", "2.4.0", []), ("cart", "3.1.2", ["pricing"]), ("shipping", "1.7.0", [])):
        release = Release(flux.stage, f"shop/{name}", Chart(name, version, version))
        release.deploy(ago(days=48), replicaCount=2, env={"CACHE_URL": "redis://redis.shop:6379"})
        release.deploy(ago(minutes=12), env={"CACHE_URL": "redis.shop:6379"})
        release.backdate_records()
        for pod in workloads.crash_from_the_start(release, restarts=6):
            lines = [
                f"{timestamp(ago(seconds=172))} INFO  starting {name} {version}",
                f"{timestamp(ago(seconds=170))} FATAL CACHE_URL has no scheme",
            ]
            flux.stage.log(pod, lines)
        depends_on = {"dependsOn": [{"name": other} for other in needs]} if needs else {}
        spec: Json = {"upgrade": {"disableWait": True}} | depends_on
        flux.record_success_event(flux.add_helmrelease(release, **spec))
        releases.append(release)
    flux.record_commit("main@sha1:5d2e9ab70c3f418e6b95d0a27c41f8e3b6d90a15", releases)


def dead_node(flux: Flux) -> None:
    """A node has fallen silent. One of its releases was deployed shortly before, which has nothing to do with it."""
    releases = []
    for ref, version in (("analytics/superset", "0.13.5"), ("monitoring/loki", "6.24.0"), ("tools/forum", "2.2.1")):
        release = Release(flux.stage, ref, Chart(ref.split("/")[1], version, version))
        release.deploy(ago(days=57), replicaCount=1)
        releases.append(release)
    forum = releases[-1]
    forum.deploy(ago(minutes=14), image={"tag": "2.2.3"})
    for release in releases:
        release.backdate_records()
    workloads.lose_node(flux.stage, "prod-eu-d1", releases, ago(minutes=4))
    for release in releases:
        flux.log_in_sync(flux.add_helmrelease(release, "community"), ago(minutes=6))
    flux.record_commit("main@sha1:c07b3e41d8a6f2905be7143c9d0a58f6e2b71c43", [forum])


def broken_kustomization(flux: Flux) -> None:
    """It applies the releases in `ingress`, which stay Ready and get no changes."""
    stage = flux.stage
    last_attempt = after(PUSHED, 1)
    error = (
        "failed to decode Kubernetes YAML from /tmp/kustomization-2716043958/network/external-dns.yaml: "
        "MalformedYAMLError: yaml: line 6: did not find expected key"
    )
    building = f"Building manifests for revision {COMMIT} with a timeout of 9m30s"
    status = {
        "lastAppliedRevision": "main@sha1:3b9e60d1c7f24a58e0d6b2917c45fa83d10e72c6",
        "conditions": [
            condition("Reconciling", True, "ProgressingWithRetry", building, last_attempt),
            condition("Ready", False, "BuildFailed", error, last_attempt),
        ],
    }
    network = resource(KUSTOMIZE_API, "Kustomization", FLUX_NAMESPACE, "network")
    broken = stage.cluster.set_status(network, status, KUSTOMIZE_CONTROLLER)
    stage.event(broken, KUSTOMIZE_CONTROLLER, "BuildFailed", error, last_attempt, warning=True)


def upgrade_loop(flux: Flux) -> None:
    """Older helm-controllers answer drift with an upgrade, which never repairs a custom resource."""
    stage = flux.stage
    chart = Chart("search", "7.4.1", "7.4.1", ("service", "monitor"))
    release = Release(stage, "monitoring/search", chart)
    release.deploy(ago(days=37), replicaCount=2, config={"retentionDays": 14})
    release.renumber_for(477)
    (monitor,) = release.objects([("example.com/v1", "Monitor")])
    edited = ago(hours=1)
    release.keep_installer_fields(monitor, release.installed)
    stage.patch(monitor, {"spec": {"interval": "5m"}}, "kubectl-edit", edited)
    upgrades = [ago(minutes=minutes, seconds=12) for minutes in range(4, -1, -1)]
    for at in upgrades:
        release.deploy(at)
    release.backdate_records()
    workloads.finish_rollout(release)

    managed = flux.add_helmrelease(release, interval="1m", maxHistory=5)
    stage.date_write(managed, KUSTOMIZE_CONTROLLER, release.installed)
    revision = max(release.dates)
    last = release.updated
    values_yaml = release.values_yaml(revision).encode()
    # Null removes the fields that an older helm-controller does not write.
    old_status = dict.fromkeys(managed["status"]) | {
        "observedGeneration": managed["metadata"]["generation"],
        "helmChart": managed["status"]["helmChart"],
        "lastReleaseRevision": revision,
        "lastAttemptedRevision": chart.version,
        "lastAttemptedValuesChecksum": hashlib.sha1(values_yaml, usedforsecurity=False).hexdigest(),
        "conditions": [
            condition("Ready", True, "ReconciliationSucceeded", "Release reconciliation succeeded", last),
            condition("Released", True, "UpgradeSucceeded", "Helm upgrade succeeded", last),
        ],
    }
    flux.set_status(managed, old_status, last)
    drift = "diff in cluster resources compared to release: Monitor/monitoring/search configured"
    for message in (drift, "Helm upgrade succeeded"):
        stage.event(managed, HELM_CONTROLLER, "info", message, last, count=60, since=after(edited, 48))
    for at in upgrades:
        flux.log(managed, at, drift)
        flux.log(managed, after(at, 2), "reconciliation finished in 2.1s, next run in 1m0s")


def rename(flux: Flux) -> None:
    """Setting `releaseName` left the release with the generated name running."""
    chart = Chart("airflow", "6.7.1", "2.9.2", ("service", "volume"))
    old = Release(flux.stage, "airflow/airflow-airflow", chart, origin="airflow")
    old.deploy(ago(days=150), serviceAccountName="airflow", persistence={"size": "20Gi"})
    old.deploy(ago(days=41, hours=6), chart.bumped("6.7.2", "2.9.3"))
    old.backdate_records()
    workloads.finish_rollout(old)

    survivor = Release(flux.stage, "airflow/airflow", old.chart)
    survivor.deploy(ago(days=41), **old.values)
    survivor.deploy(ago(days=10), chart.bumped("6.8.0", "2.10.4"), config={"parallelism": 32})
    run_in_sync(flux, survivor, "community", targetNamespace="airflow", releaseName="airflow")


def orphan(flux: Flux) -> None:
    release = Release(flux.stage, "analytics/reports", Chart("reports", "0.4.0", "0.4.0"))
    release.deploy(ago(days=126), config={"schedule": "0 6 * * *"})
    release.deploy(ago(days=67), image={"tag": "0.4.7"})
    release.backdate_records()
    workloads.finish_rollout(release)


def password_not_rolled(flux: Flux) -> None:
    release = Release(flux.stage, "shop/mysql", Chart("mysql", "12.2.1", "8.4.3", ("datastore",)))
    release.deploy(ago(days=233), port=3306, auth={"password": OLD_PASSWORD})
    release.deploy(ago(days=29), release.chart.bumped("12.2.4", "8.4.4"))
    release.deploy(ago(minutes=16), auth={"password": NEW_PASSWORD})
    flux.record_success_event(run_in_sync(flux, release, "community"))
    flux.record_commit("main@sha1:3b9e60d1c7f24a58e0d6b2917c45fa83d10e72c6", [release])
    (secret,) = release.objects([("v1", "Secret")])
    release.keep_installer_fields(secret, release.updated)


def _mark_waiting(flux: Flux, obj: Json, reason: str, message: str, since: datetime) -> None:
    conditions = [
        condition("Reconciling", True, "Progressing", "Fulfilling prerequisites", since),
        condition("Ready", False, reason, message, since),
        *(entry for entry in obj["status"]["conditions"] if entry["type"] == "Released"),
    ]
    flux.set_status(obj, {"conditions": conditions}, since)
    flux.log(obj, ago(seconds=26), message)


def blocked_chain(flux: Flux) -> None:
    stage = flux.stage
    since = ago(hours=2, minutes=40)
    error = (
        "failed to fetch Helm repository index: "
        "failed to fetch https://vendor.example.com/index.yaml : 401 Unauthorized"
    )
    vendor = flux.add_repository("vendor", secretRef={"name": "vendor-login"})
    failing = [
        condition("Ready", False, "Failed", error, since),
        condition("FetchFailed", True, "Failed", error, since),
    ]
    stage.cluster.set_status(vendor, {"artifact": None, "conditions": failing}, SOURCE_CONTROLLER)
    stage.event(vendor, SOURCE_CONTROLLER, "Failed", error, ago(minutes=3), warning=True, count=21, since=since)

    kafka = Release(stage, "data/kafka", Chart("kafka", "31.1.0", "3.9.0", ("datastore",)))
    kafka.deploy(ago(days=83), port=9092)
    kafka.deploy(ago(days=21), replicaCount=3)
    kafka.backdate_records()
    workloads.finish_rollout(kafka)
    no_index = "no artifact available for HelmRepository source 'vendor'"
    blocked = flux.add_helmrelease(kafka, "vendor")
    no_chart = [condition("Ready", False, "NoSourceArtifact", no_index, since)]
    helm_chart = resource(SOURCE_API, "HelmChart", FLUX_NAMESPACE, "data-kafka")
    stage.cluster.set_status(helm_chart, {"artifact": None, "conditions": no_chart}, SOURCE_CONTROLLER)
    message = f"HelmChart '{FLUX_NAMESPACE}/data-kafka' is not ready: {no_index}"
    _mark_waiting(flux, blocked, "SourceNotReady", message, since)

    for ref, version, days in (("data/schema-registry", "3.2.0", 82), ("shop/order-events", "1.5.2", 18)):
        release = Release(stage, ref, Chart(ref.split("/")[1], version, version))
        release.deploy(ago(days=days), env={"KAFKA_BROKERS": "kafka.data:9092"})
        release.backdate_records()
        workloads.finish_rollout(release)
        waiting = flux.add_helmrelease(release, dependsOn=[{"name": "kafka", "namespace": "data"}])
        message = "dependency 'data/kafka' is not ready"
        _mark_waiting(flux, waiting, "DependencyNotReady", message, after(since, 240))
        stage.event(
            waiting, HELM_CONTROLLER, "DependencyNotReady", message, ago(seconds=26), count=312, since=after(since, 240)
        )


def suspended(flux: Flux) -> None:
    stage = flux.stage
    chart = Chart("keycloak", "24.3.2", "26.0.7", ("service", "ingress"))
    release = Release(stage, "platform/keycloak", chart)
    release.deploy(ago(days=92), auth={"password": "cobalt-Meadow-8814"})
    release.deploy(ago(days=26), replicaCount=2)
    release.backdate_records()
    workloads.finish_rollout(release)
    managed = flux.add_helmrelease(release, "community")
    stage.patch(managed, {"spec": {"suspend": True}}, "flux", ago(days=9))
    newer = chart.bumped("24.4.9", "26.1.2")
    spec = {"values": release.values}
    stage.apply(helmrelease("platform", "keycloak", newer, "community", spec), KUSTOMIZE_CONTROLLER, ago(days=4))
    flux.log(managed, ago(days=4), "reconciliation is suspended for this object")


def values_edited(flux: Flux) -> None:
    stage = flux.stage
    release = Release(stage, "shop/payments", Chart("payments", "3.3.0", "3.3.0"))
    release.deploy(
        ago(days=44),
        replicaCount=2,
        config={"provider": "https://pay.example.com", "retries": 2},
        auth={"password": "maple-Quartz-1175"},
    )
    release.deploy(ago(hours=2, minutes=25), image={"tag": "3.3.2"})
    release.backdate_records()
    workloads.finish_rollout(release)

    values_yaml = "config:\n  provider: https://pay.example.com\n  retries: 5\n  logLevel: debug\n"
    sources: list[tuple[str, str, Json]] = [
        ("ConfigMap", "payments-values", {"data": {"values.yaml": values_yaml}}),
        ("Secret", "payments-database", {"stringData": {"password": "slate-Compass-6402"}}),
    ]
    for kind, name, content in sources:
        source = resource("v1", kind, "shop", name, metadata=kustomization_metadata("shop"), **content)
        applied = stage.add_to_dump(stage.cluster.apply(source, KUSTOMIZE_CONTROLLER), after(release.installed, -5))
        stage.date_write(applied, KUSTOMIZE_CONTROLLER, after(release.updated, 2 * 3600))
    password = {"valuesKey": "password", "targetPath": "auth.password"}
    flux.add_helmrelease(
        release,
        values={key: release.values[key] for key in ("replicaCount", "image")},
        valuesFrom=[
            {"kind": "ConfigMap", "name": "payments-values"},
            {"kind": "Secret", "name": "payments-database"} | password,
        ],
    )


def stale_value(flux: Flux) -> None:
    """The image tag left Git while kustomize-controller owned `values` but none of its keys, so the tag stayed."""
    stage = flux.stage
    chart = Chart("vault", "0.28.1", "1.17.2", ("datastore",))
    release = Release(stage, "platform/vault", chart)
    release.deploy(ago(days=260), port=8200, replicaCount=3, image={"tag": "1.17.2"})
    release.deploy(ago(days=15), chart.bumped("0.29.1", "1.18.1"))
    managed = run_in_sync(flux, release, "community")

    entries = managed["metadata"]["managedFields"]
    applied = next(entry for entry in entries if entry["manager"] == KUSTOMIZE_CONTROLLER)
    applied["fieldsV1"]["f:spec"]["f:values"] = {}
    stage.cluster.patch(managed, {"metadata": {"managedFields": entries}}, "staging")
    in_git = {"values": {key: value for key, value in release.values.items() if key != "image"}}
    stage.cluster.apply(helmrelease("platform", "vault", release.chart, "community", in_git), KUSTOMIZE_CONTROLLER)


def stuck_pending(flux: Flux) -> None:
    chart = Chart("metabase", "2.17.0", "0.51.4", ("service", "ingress"))
    release = Release(flux.stage, "analytics/metabase", chart, installer=HELM_CLI)
    release.deploy(ago(days=73), port=3000)
    release.deploy(ago(days=20), resources={"requests": {"memory": "2Gi"}})
    release.interrupt(ago(minutes=45), chart.bumped("2.18.0", "0.52.2"))
    release.backdate_records()
    workloads.finish_rollout(release)


def full_disk(flux: Flux) -> None:
    """Flux says Ready, while one of the operator's two instances is crashing and the backup has failed."""
    stage = flux.stage
    release = Release(stage, "data/orders-db", Chart("orders-db", "1.3.0", "16.4", ("service", "database")))
    release.deploy(ago(days=41), port=5432, replicaCount=1)
    run_in_sync(flux, release)
    (database,) = release.objects([("example.com/v1", "Database")])
    unready = condition("Ready", False, "InstanceFailed", "no space left on device", ago(minutes=25))
    stage.patch(database, {"status": {"conditions": [unready]}}, "database-operator", ago(minutes=25))
    workloads.run_instance(stage, database, 1, ago(days=41))
    crashing = workloads.run_instance(stage, database, 2, ago(minutes=25), is_crashing=True)
    stage.log(crashing, [f"{timestamp(ago(seconds=170))} PANIC could not write to file: No space left on device"])
    (backup,) = release.objects([("batch/v1", "CronJob")])
    failed = workloads.fail_run(stage, backup, ago(minutes=20), ago(hours=6, minutes=18))
    stage.log(failed, [f"{timestamp(ago(minutes=20))} ERROR orders-db-2 does not accept connections"])


STORIES = [
    failed_upgrade,
    out_of_memory,
    bad_commit,
    dead_node,
    full_disk,
    broken_kustomization,
    upgrade_loop,
    rename,
    orphan,
    password_not_rolled,
    blocked_chain,
    suspended,
    values_edited,
    stale_value,
    stuck_pending,
]
