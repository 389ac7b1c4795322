"""What Kubernetes' own controllers and kubelets would add: ReplicaSets, Pods and status."""

import zlib
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime

from ..control_plane import ControlPlane
from ..objects import Json, merged, resource
from .clock import after, ago, timestamp
from .release import Release, Rollout
from .stage import Stage, short_hash
from .status import condition

NODES = ["prod-eu-a1", "prod-eu-b1", "prod-eu-c1"]
CONTROLLER_MANAGER = "kube-controller-manager"
EXIT_WITH_ERROR: Json = {"exitCode": 1, "reason": "Error"}
PodStatus = Callable[[Json, datetime], Json]


def finish_rollout(release: Release) -> list[Json]:
    """Finishes the newest rollout, and returns its pods."""
    _set_status_of_other_objects(release)
    return run_workload(release.stage, release.workload(), release.rollouts[-1])


def run_workload(stage: Stage, workload: Json, rollout: Rollout, nodes: int = len(NODES)) -> list[Json]:
    """Gives a workload running pods and the status of a finished rollout. Returns the pods."""
    count = workload["spec"].get("replicas", nodes)
    pods = _create_pods(stage, workload, rollout, count, _running_status)
    ready_at = after(rollout.at, 20)
    if workload["kind"] == "DaemonSet":
        fields = [
            "desiredNumberScheduled",
            "currentNumberScheduled",
            "updatedNumberScheduled",
            "numberReady",
            "numberAvailable",
        ]
    else:
        fields = ["replicas", "updatedReplicas", "readyReplicas", "availableReplicas"]
    status: Json = dict.fromkeys(fields, count)
    if workload["kind"] == "StatefulSet":
        revision = f"{workload['metadata']['name']}-{_template_hash(rollout)}"
        status |= {"currentReplicas": count, "currentRevision": revision, "updateRevision": revision}
    if workload["kind"] == "Deployment":
        done = f'ReplicaSet "{_owner_name(pods[0])}" has successfully progressed.'
        status["conditions"] = [
            _available(ready_at),
            _deployment_condition("Progressing", True, "NewReplicaSetAvailable", done, ready_at),
        ]
    _set_rollout_status(stage, workload, rollout, status)
    return pods


def run_out_of_memory(release: Release, since: datetime, restarts: int) -> list[Json]:
    """Finishes a Deployment's rollout, and has every pod killed for memory from `since` on. Returns the pods."""
    return _crash_every_pod(release, since, restarts, {"exitCode": 137, "reason": "OOMKilled"})


def crash_from_the_start(release: Release, restarts: int) -> list[Json]:
    """Replaces a Deployment's pods with ones that exit soon after they start. Returns the pods."""
    return _crash_every_pod(release, after(release.updated, 14), restarts, EXIT_WITH_ERROR)


def _crash_every_pod(release: Release, since: datetime, restarts: int, ending: Json) -> list[Json]:
    pods = finish_rollout(release)
    for pod in pods:
        crash_pod(release.stage, pod, since, restarts, ago(), ending)
    make_unavailable(release.stage, release.workload(), pods, since)
    return pods


def crash_pod(
    stage: Stage, pod: Json, since: datetime, restarts: int, now: datetime, ending: Json = EXIT_WITH_ERROR
) -> None:
    """Puts a running pod in a crash loop."""
    started = datetime.fromisoformat(pod["status"]["startTime"])
    status = _pod_status(pod, started, False, _crash_loop(pod, restarts, ending))
    status["conditions"][0]["lastTransitionTime"] = timestamp(since)
    stage.cluster.set_status(pod, status, "kubelet")
    _add_back_off_event(stage, pod, since, now, count=5 * restarts)


def lose_node(stage: Stage, name: str, releases: list[Release], since: datetime) -> None:
    """Runs all the pods of some Deployments on a node whose kubelet then falls silent."""
    silent = condition("Ready", False, "NodeStatusUnknown", "Kubelet stopped posting node status.", since)
    stage.create(resource("v1", "Node", None, name), ago(days=34), {"conditions": [silent | {"status": "Unknown"}]})
    for release in releases:
        rollout = release.rollouts[-1]
        release.rollouts[-1] = replace(rollout, template=merged(rollout.template, {"spec": {"nodeName": name}}))
        pods = finish_rollout(release)
        for pod in pods:
            unready = {"type": "Ready", "status": "False", "lastTransitionTime": timestamp(since)}
            stage.cluster.set_status(pod, {"conditions": [unready]}, CONTROLLER_MANAGER)
            stage.event(pod, "node-controller", "NodeNotReady", "Node is not ready", since, warning=True)
        make_unavailable(stage, release.workload(), pods, since)


def make_unavailable(stage: Stage, workload: Json, pods: list[Json], since: datetime) -> None:
    none_ready = {"readyReplicas": None, "availableReplicas": None}
    replica_set = resource("apps/v1", "ReplicaSet", workload["metadata"]["namespace"], _owner_name(pods[0]))
    stage.cluster.set_status(replica_set, none_ready, CONTROLLER_MANAGER)
    message = "Deployment does not have minimum availability."
    _, progressing = workload["status"]["conditions"]
    conditions = [_deployment_condition("Available", False, "MinimumReplicasUnavailable", message, since), progressing]
    _set_observed_status(stage, workload, none_ready | {"unavailableReplicas": len(pods), "conditions": conditions})


def stall_rollout(release: Release) -> tuple[list[Json], list[Json]]:
    """Leaves a Deployment's rollout stuck. Returns the old pods, which still serve, and the new ones, which crash."""
    stage = release.stage
    workload = release.workload()
    before, newest = release.rollouts[-2:]
    wanted = workload["spec"]["replicas"]
    surge = workload["spec"]["strategy"]["rollingUpdate"]["maxSurge"]
    old = _create_pods(stage, workload, before, wanted, _running_status)
    new = _create_pods(stage, workload, newest, surge, _crash_looping_status)
    progress = f'ReplicaSet "{_owner_name(new[0])}" is progressing.'
    status = {
        "replicas": wanted + surge,
        "updatedReplicas": surge,
        "readyReplicas": wanted,
        "availableReplicas": wanted,
        "unavailableReplicas": surge,
        "conditions": [
            _available(after(before.at, 20)),
            _deployment_condition("Progressing", True, "ReplicaSetUpdated", progress, newest.at),
        ],
    }
    _set_rollout_status(stage, workload, newest, status)
    _set_status_of_other_objects(release)
    scaled = f"Scaled up replica set {_owner_name(new[0])} from 0 to {surge}"
    stage.event(workload, "deployment-controller", "ScalingReplicaSet", scaled, newest.at)
    for pod in new:
        container = pod["spec"]["containers"][0]
        pulled = f'Successfully pulled image "{container["image"]}" in 2.81s'
        stage.event(pod, "kubelet", "Pulled", pulled, after(newest.at, 5))
        _add_back_off_event(stage, pod, after(newest.at, 12), ago(), count=38)
    return old, new


def run_instance(stage: Stage, owner: Json, number: int, started: datetime, *, is_crashing: bool = False) -> Json:
    """A pod that an operator runs for its custom resource, with no workload in between."""
    metadata = owner["metadata"]
    container = {"name": "postgres", "image": "registry.example.com/postgres:16.4"}
    spec = {"nodeName": NODES[number % len(NODES)], "containers": [container]}
    name = f"{metadata['name']}-{number}"
    pod = resource("v1", "Pod", metadata["namespace"], name, metadata=_owned_by(owner), spec=spec)
    status = _crash_looping_status if is_crashing else _running_status
    return stage.create(pod, started, status(pod, started))


def fail_run(stage: Stage, cron_job: Json, at: datetime, last_success: datetime) -> Json:
    """Gives a CronJob a newest run that has failed. Returns that run's pod."""
    namespace = cron_job["metadata"]["namespace"]
    name = f"{cron_job['metadata']['name']}-{short_hash(str(at), 8)}"
    spec = cron_job["spec"]["jobTemplate"]["spec"]
    message = "Job has reached the specified backoff limit"
    failed = [condition(kind, True, "BackoffLimitExceeded", message, at) for kind in ("FailureTarget", "Failed")]
    job = resource("batch/v1", "Job", namespace, name, metadata=_owned_by(cron_job), spec=spec)
    job = stage.create(job, at, {"startTime": timestamp(at), "failed": 1, "conditions": failed})
    pod_spec = spec["template"]["spec"] | {"nodeName": NODES[0]}
    pod = resource("v1", "Pod", namespace, f"{name}-{short_hash(name, 5)}", metadata=_owned_by(job), spec=pod_spec)
    ended = {"restartCount": 0, "state": {"terminated": {"exitCode": 1, "reason": "Error"}}}
    times = {"lastScheduleTime": timestamp(at), "lastSuccessfulTime": timestamp(last_success)}
    stage.cluster.set_status(cron_job, times, CONTROLLER_MANAGER)
    return stage.create(pod, at, _pod_status(pod, at, False, ended) | {"phase": "Failed"})


def selected_by(cluster: ControlPlane, workload: Json, api_version: str, kind: str) -> list[Json]:
    selector = ",".join(f"{key}={value}" for key, value in workload["spec"]["selector"]["matchLabels"].items())
    return cluster.find(api_version, kind, workload["metadata"]["namespace"], selector)


def delete_pods(cluster: ControlPlane, deployment: Json) -> None:
    """Deletes a Deployment's ReplicaSets and pods."""
    for api_version, kind in (("v1", "Pod"), ("apps/v1", "ReplicaSet")):
        for obj in selected_by(cluster, deployment, api_version, kind):
            cluster.delete(obj)


def _add_back_off_event(stage: Stage, pod: Json, since: datetime, now: datetime, count: int) -> None:
    container = pod["spec"]["containers"][0]["name"]
    message = f"Back-off restarting failed container {container} in pod {_pod_id(pod)}"
    stage.event(pod, "kubelet", "BackOff", message, now, warning=True, count=count, since=since)


def _pod_id(pod: Json) -> str:
    return "{name}_{namespace}({uid})".format_map(pod["metadata"])


def _owner_name(pod: Json) -> str:
    return str(pod["metadata"]["ownerReferences"][0]["name"])


def _owned_by(owner: Json) -> Json:
    reference = {key: owner[key] for key in ("apiVersion", "kind")}
    reference |= {key: owner["metadata"][key] for key in ("name", "uid")}
    return {"ownerReferences": [reference | {"controller": True}]}


def _template_hash(rollout: Rollout) -> str:
    return short_hash(str(rollout.template), 10)


def _revision_annotation(rollout: Rollout) -> Json:
    return {"deployment.kubernetes.io/revision": str(rollout.number)}


def _set_rollout_status(stage: Stage, workload: Json, rollout: Rollout, status: Json) -> None:
    """The controller writes a Deployment's revision with its status, so that the generation stays."""
    change: Json = {"status": status | {"observedGeneration": workload["metadata"]["generation"]}}
    if workload["kind"] == "Deployment":
        change["metadata"] = {"annotations": _revision_annotation(rollout)}
    stage.cluster.patch(workload, change, CONTROLLER_MANAGER, "/status")


def _available(since: datetime) -> Json:
    message = "Deployment has minimum availability."
    return _deployment_condition("Available", True, "MinimumReplicasAvailable", message, since)


def _deployment_condition(kind: str, is_true: bool, reason: str, message: str, at: datetime) -> Json:
    return condition(kind, is_true, reason, message, at) | {"lastUpdateTime": timestamp(at)}


def _set_observed_status(stage: Stage, obj: Json, status: Json) -> None:
    observed = {"observedGeneration": obj["metadata"]["generation"]}
    stage.cluster.set_status(obj, status | observed, CONTROLLER_MANAGER)


def _create_pods(stage: Stage, workload: Json, rollout: Rollout, count: int, status: PodStatus) -> list[Json]:
    namespace = workload["metadata"]["namespace"]
    name = workload["metadata"]["name"]
    metadata = dict(rollout.template["metadata"])
    spec = rollout.template["spec"]
    started = after(rollout.at, 1)
    owner = workload
    if workload["kind"] == "Deployment":
        name = f"{name}-{_template_hash(rollout)}"
        labels = metadata["labels"] | {"pod-template-hash": _template_hash(rollout)}
        metadata["labels"] = labels
        # The controller copies a Deployment's annotations, Helm's included, to its ReplicaSets.
        annotations = workload["metadata"].get("annotations", {}) | _revision_annotation(rollout)
        replica_set = resource(
            "apps/v1",
            "ReplicaSet",
            namespace,
            name,
            metadata={"labels": labels, "annotations": annotations} | _owned_by(workload),
            spec={
                "replicas": count,
                "selector": {"matchLabels": labels},
                "template": {"metadata": metadata, "spec": spec},
            },
        )
        ready = count if status is _running_status else 0
        counts = {"replicas": count, "readyReplicas": ready, "availableReplicas": ready}
        owner = stage.create(replica_set, started, counts | {"observedGeneration": 1})

    pods = []
    for index in range(count):
        suffix = index if workload["kind"] == "StatefulSet" else short_hash(f"{name}{index}", 5)
        pod = resource(
            "v1",
            "Pod",
            namespace,
            f"{name}-{suffix}",
            metadata=metadata | _owned_by(owner),
            spec={"nodeName": NODES[index % len(NODES)]} | spec,
        )
        pods.append(stage.create(pod, started, status(pod, started)))
    return pods


def _pod_status(pod: Json, started: datetime, ready: bool, container_status: Json) -> Json:
    container = pod["spec"]["containers"][0]
    address = zlib.crc32(pod["metadata"]["name"].encode())
    since = timestamp(after(started, 8))
    return {
        "phase": "Running",
        "podIP": f"10.244.{address % 251}.{address % 241 + 2}",
        "startTime": timestamp(started),
        "conditions": [{"type": "Ready", "status": str(ready), "lastTransitionTime": since}],
        "containerStatuses": [
            {"name": container["name"], "image": container["image"], "ready": ready} | container_status
        ],
    }


def _running_status(pod: Json, started: datetime) -> Json:
    state = {"running": {"startedAt": timestamp(after(started, 4))}}
    return _pod_status(pod, started, True, {"started": True, "restartCount": 0, "state": state})


def _crash_looping_status(pod: Json, started: datetime) -> Json:
    return _pod_status(pod, started, False, _crash_loop(pod, 6, EXIT_WITH_ERROR))


def _crash_loop(pod: Json, restarts: int, ending: Json) -> Json:
    """The status of a container that waits for its next restart."""
    container = pod["spec"]["containers"][0]["name"]
    message = f"back-off 5m0s restarting failed container={container} pod={pod['metadata']['name']}"
    last_run = {"startedAt": timestamp(ago(seconds=172)), "finishedAt": timestamp(ago(seconds=170))}
    return {
        "started": False,
        "restartCount": restarts,
        "state": {"waiting": {"reason": "CrashLoopBackOff", "message": message}},
        "lastState": {"terminated": ending | last_run},
    }


def _set_status_of_other_objects(release: Release) -> None:
    stage = release.stage
    for obj in release.objects():
        if obj["kind"] == "PersistentVolumeClaim":
            volume = {"spec": {"volumeName": f"pvc-{obj['metadata']['uid']}"}}
            stage.cluster.patch(obj, volume, CONTROLLER_MANAGER)
            bound = {"phase": "Bound", "capacity": obj["spec"]["resources"]["requests"]}
            stage.cluster.set_status(obj, bound, CONTROLLER_MANAGER)
        elif obj["kind"] == "Ingress":
            balancer = {"loadBalancer": {"ingress": [{"hostname": "lb.prod-eu.example.com"}]}}
            stage.cluster.set_status(obj, balancer, CONTROLLER_MANAGER)
        elif obj["kind"] == "PodDisruptionBudget":
            pods = release.workload()["spec"]["replicas"]
            needed = obj["spec"]["minAvailable"]
            counts = {"expectedPods": pods, "currentHealthy": pods, "desiredHealthy": needed}
            _set_observed_status(stage, obj, counts | {"disruptionsAllowed": pods - needed})
