"""The demo's releases with nothing wrong of their own. The broken Kustomization holds back those in `ingress`.

Any other finding on one of them is a false alarm.
"""

import zlib

from ..objects import Json, resource
from ..staging import workloads
from ..staging.charts import Chart
from ..staging.clock import ago, timestamp
from ..staging.flux import Flux, helmrelease
from ..staging.release import HELM_CLI, LEGACY_OPERATOR, Release
from ..staging.status import condition, digest


def run_in_sync(flux: Flux, release: Release, repository: str = "charts", **spec: object) -> Json:
    """Gives a release its running pods and a HelmRelease that is in sync."""
    release.backdate_records()
    workloads.finish_rollout(release)
    managed = flux.add_helmrelease(release, repository, **spec)
    within_interval = zlib.crc32(release.name.encode()) % 570 + 30
    flux.log_in_sync(managed, ago(seconds=within_interval))
    return managed


def storefront(flux: Flux) -> None:
    """Flux rolled back a bad image last week, and the next build fixed it."""
    chart = Chart("storefront", "2.8.0", "2.8.0", ("service", "ingress", "disruption-budget"))
    release = Release(flux.stage, "shop/storefront", chart)
    release.deploy(ago(days=301), replicaCount=3, env={"CDN_URL": "https://cdn.example.com"})
    release.renumber_for(58)
    release.deploy(ago(days=9, hours=2), image={"tag": "2.8.3"})
    release.fail(ago(days=6, hours=4), image={"tag": "2.9.0"})
    release.roll_back(ago(days=6, hours=3, minutes=55), 58)
    release.deploy(ago(days=6, hours=1), image={"tag": "2.9.1"})
    release.deploy(ago(hours=21), config={"features": {"giftCards": True}})
    run_in_sync(flux, release, upgrade={"remediation": {"retries": 0, "remediateLastFailure": True}})


def catalog(flux: Flux) -> None:
    release = Release(flux.stage, "shop/catalog", Chart("catalog", "1.12.0", "1.12.0"))
    release.deploy(ago(days=19), replicaCount=2, auth={"password": "plum-Harbor-2291"})
    release.deploy(ago(days=11), image={"tag": "1.12.4"})
    release.deploy(ago(days=4), resources={"requests": {"memory": "512Mi"}})
    release.deploy(ago(minutes=52), image={"tag": "1.13.0"})
    flux.record_commit("main@sha1:e19a47c60b2d83f5a7c4e1906d3b25f8c0a7d964", [release])
    flux.record_success_event(run_in_sync(flux, release))


def redis(flux: Flux) -> None:
    chart = Chart("redis", "20.6.1", "7.4.1", ("datastore",))
    release = Release(flux.stage, "shop/redis", chart)
    release.deploy(ago(days=96), port=6379)
    release.deploy(ago(days=33), chart.bumped("20.11.3", "7.4.2"))
    run_in_sync(flux, release, "community")


def cert_manager(flux: Flux) -> None:
    chart = Chart("cert-manager", "1.15.3", "v1.15.3", ("service", "rbac"))
    release = Release(flux.stage, "ingress/cert-manager", chart)
    release.deploy(ago(days=188))
    release.deploy(ago(days=71), chart.bumped("1.16.1", "v1.16.1"))
    release.deploy(ago(days=6), chart.bumped("1.16.2", "v1.16.2"))
    run_in_sync(flux, release, "community")


def ingress_nginx(flux: Flux) -> None:
    chart = Chart("ingress-nginx", "4.11.3", "1.11.3", ("service", "rbac"))
    release = Release(flux.stage, "ingress/ingress-nginx", chart)
    release.deploy(ago(days=140), port=443, config={"proxyBodySize": "8m"})
    release.deploy(ago(days=58), replicaCount=2)
    release.deploy(ago(days=27), chart.bumped("4.12.1", "1.12.1", "disruption-budget"))
    release.deploy(ago(days=12), config={"proxyBodySize": "32m", "useGzip": True})
    run_in_sync(flux, release, "community", dependsOn=[{"name": "cert-manager"}])


def external_dns(flux: Flux) -> None:
    chart = Chart("external-dns", "1.15.0", "0.15.0", ("service", "rbac"))
    release = Release(flux.stage, "ingress/external-dns", chart)
    release.deploy(ago(days=164), config={"domains": ["example.com"], "policy": "upsert-only"})
    release.deploy(ago(days=45), config={"domains": ["example.com", "eu.example.com"]})
    run_in_sync(flux, release, "community")


def grafana(flux: Flux) -> None:
    chart = Chart("grafana", "8.8.2", "11.4.0", ("service", "ingress", "volume"))
    release = Release(flux.stage, "monitoring/grafana", chart)
    release.deploy(ago(days=77), port=3000, persistence={"size": "10Gi"}, auth={"password": "tidal-Fern-5530"})
    release.deploy(ago(days=30), chart.bumped("8.10.1", "11.5.2"))
    release.deploy(ago(days=3, hours=5), config={"logLevel": "warn"})
    run_in_sync(flux, release, "community", driftDetection={"mode": "warn"})


def node_exporter(flux: Flux) -> None:
    chart = Chart("node-exporter", "4.43.1", "1.8.2", ("agent",))
    release = Release(flux.stage, "monitoring/node-exporter", chart)
    release.deploy(ago(days=120))
    release.deploy(ago(days=16), collectors=["cpu", "meminfo", "pressure"])
    run_in_sync(flux, release, "community")


def metrics_server(flux: Flux) -> None:
    chart = Chart("metrics-server", "3.12.1", "0.7.1", ("service", "rbac"))
    release = Release(flux.stage, "kube-system/metrics-server", chart, installer=HELM_CLI)
    release.deploy(ago(days=409))
    release.deploy(ago(days=88), chart.bumped("3.12.2", "0.7.2"))
    release.backdate_records()
    workloads.finish_rollout(release)


def ci_runner(flux: Flux) -> None:
    chart = Chart("ci-runner", "0.9.3", "17.8.0")
    release = Release(flux.stage, "tools/ci-runner", chart, installer=HELM_CLI)
    release.deploy(ago(days=52), config={"concurrency": 4})
    release.deploy(ago(days=8), replicaCount=2, config={"concurrency": 8})
    release.backdate_records()
    workloads.finish_rollout(release)


def wiki(flux: Flux) -> None:
    """Still run by the legacy Helm operator, which annotates live objects and adds no labels."""
    stage = flux.stage
    chart = Chart("wiki", "2.2.0", "2.5.303", ("service", "ingress"))
    release = Release(stage, "tools/wiki", chart, installer=LEGACY_OPERATOR)
    release.deploy(ago(days=398), config={"title": "Engineering"})
    release.deploy(ago(days=131), image={"tag": "2.5.305"})
    release.backdate_records()
    antecedent = {"helm.fluxcd.io/antecedent": "tools:helmrelease/wiki"}
    for obj in release.objects():
        stage.cluster.patch(obj, {"metadata": {"annotations": antecedent}}, "kubectl-annotate")
    workloads.finish_rollout(release)

    source = {"repository": "https://charts.example.com/", "name": "wiki", "version": chart.version}
    spec = {"releaseName": "wiki", "helmVersion": "v3", "chart": source, "values": release.values}
    wanted = resource("helm.fluxcd.io/v1", "HelmRelease", "tools", "wiki", spec=spec)
    legacy = stage.add_to_dump(stage.cluster.create(wanted, "kubectl"), release.installed)
    stage.date_write(legacy, "kubectl", release.updated)
    message = "Release was successful for Helm release 'wiki' in 'tools'."
    status = {
        "phase": "Succeeded",
        "releaseName": "wiki",
        "releaseStatus": "deployed",
        "revision": chart.version,
        "observedGeneration": 1,
        "conditions": [condition("Released", True, "Succeeded", message, release.updated)],
    }
    stage.cluster.set_status(legacy, status, LEGACY_OPERATOR)


def edge_cache(flux: Flux) -> None:
    """Its records and workloads are in another cluster."""
    chart = Chart("edge-cache", "0.6.2", "7.6.1")
    spec = {"kubeConfig": {"secretRef": {"name": "edge-ams"}}, "values": {"replicaCount": 4}}
    newest = {
        "name": "edge-cache",
        "namespace": "edge",
        "version": 6,
        "status": "deployed",
        "chartName": chart.name,
        "chartVersion": chart.version,
        "appVersion": chart.app_version,
        "configDigest": digest("replicaCount: 4\n"),
        "digest": digest(chart.name),
        "firstDeployed": timestamp(ago(days=104)),
        "lastDeployed": timestamp(ago(days=14)),
    }
    flux.create_reconciled(helmrelease("edge", "edge-cache", chart, "charts", spec), [newest])


STORIES = [
    storefront,
    catalog,
    redis,
    cert_manager,
    ingress_nginx,
    external_dns,
    grafana,
    node_exporter,
    metrics_server,
    ci_runner,
    wiki,
    edge_cache,
]
