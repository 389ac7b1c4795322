"""HelmReleases that never get as far as Helm."""

from ...objects import Json
from ..scene import Scene


def _request_named(scene: Scene, name: str, **spec: list[Json]) -> None:
    helmrelease = scene.helmrelease(None, **spec)
    helmrelease["metadata"]["name"] = name
    scene.wait_for(scene.apply(helmrelease), "Ready", "False")


def dependency_cycle(scene: Scene) -> None:
    _request_named(scene, "orders", dependsOn=[{"name": "stock"}])
    _request_named(scene, "stock", dependsOn=[{"name": "orders"}])
    scene.outlast_grace()


def dependency_absent(scene: Scene) -> None:
    scene.wait_for(scene.request(dependsOn=[{"name": "database"}]), "Ready", "False")
    scene.outlast_grace()


def values_secret_absent(scene: Scene) -> None:
    helmrelease = scene.request(valuesFrom=[{"kind": "Secret", "name": "overrides"}])
    scene.wait_for(helmrelease, "Ready", "False", "ValuesError")


def chart_version_absent(scene: Scene) -> None:
    """The running version is not affected."""
    scene.deploy()
    scene.wait_for(scene.request(chart={"spec": {"version": "4.0.0"}}), "Ready", "False")
    scene.outlast_grace()


SCENARIOS = [dependency_cycle, dependency_absent, values_secret_absent, chart_version_absent]
