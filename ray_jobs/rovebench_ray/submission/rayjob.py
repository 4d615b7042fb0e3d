"""KubeRay's objects: reading a RayCluster, and writing and reading a RayJob."""

import math
from typing import Any

import yaml
from kubernetes.utils import parse_quantity

from rovebench_ray.submission.capacity import NodeGroup
from rovebench_ray.submission.order import ENTRYPOINT, Order, storage_of
from rovebench_ray.submission.queue import Cluster, JobState, Status

Object = dict[str, Any]

# The chart's network policy lets pods with this label reach Ray's dashboard.
_CLIENT_LABEL = {"rovebench/ray-client": "true"}
_AS_ON_THE_HEAD = ("imagePullSecrets", "securityContext", "nodeSelector", "tolerations")
_ENDED: dict[str, Status] = {"SUCCEEDED": "succeeded", "FAILED": "failed", "STOPPED": "stopped"}


def _nodes(group: Object, count: int) -> NodeGroup:
    """Read a group's resources in the order of precedence that Ray's autoscaler uses."""
    stated, flags = group.get("resources", {}), group.get("rayStartParams", {})
    container = group["template"]["spec"]["containers"][0].get("resources", {})
    reserved = container.get("requests", {}) | container.get("limits", {})
    gpus = next((n for key, n in reserved.items() if key.endswith("gpu") or "/mig-" in key), 0)
    cpus = stated.get("CPU", flags.get("num-cpus", reserved.get("cpu", 1)))
    gpus = stated.get("GPU", flags.get("num-gpus", gpus))
    return NodeGroup(
        cpus=math.ceil(parse_quantity(cpus)), gpus=math.ceil(parse_quantity(gpus)), count=count
    )


def describe_cluster(cluster: Object) -> Cluster:
    spec = cluster["spec"]
    groups = [_nodes(spec["headGroupSpec"], 1)]
    for group in spec.get("workerGroupSpecs", []):
        replicas = group["maxReplicas"]
        if not spec.get("enableInTreeAutoscaling"):
            replicas = min(replicas, max(group.get("replicas", 0), group.get("minReplicas", 0)))
        if not group.get("suspend"):
            groups.append(_nodes(group, replicas * group.get("numOfHosts", 1)))
    head = spec["headGroupSpec"]["template"]["spec"]["containers"][0]
    variables = {variable["name"]: variable.get("value") for variable in head.get("env", [])}
    advice = "Or let the RayCluster's worker groups grow further."
    return Cluster(cluster["metadata"]["name"], groups, variables.get("ROVEBENCH_STORAGE"), advice)


def _submitter(cluster: Object) -> Object:
    """KubeRay's own pod has no security context, so a restricted namespace would refuse it."""
    head = cluster["spec"]["headGroupSpec"]["template"]["spec"]
    ray = head["containers"][0]
    container = {
        key: ray[key] for key in ("image", "imagePullPolicy", "securityContext") if key in ray
    }
    container |= {
        "name": "ray-job-submitter",
        "resources": {"requests": {"cpu": "100m", "memory": "256Mi"}, "limits": {"memory": "1Gi"}},
        "volumeMounts": [{"name": "tmp", "mountPath": "/tmp"}],
    }
    pod = {key: head[key] for key in _AS_ON_THE_HEAD if key in head} | {
        "restartPolicy": "Never",
        "automountServiceAccountToken": False,
        "containers": [container],
        "volumes": [{"name": "tmp", "emptyDir": {}}],
    }
    stay = {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}
    return {"metadata": {"labels": _CLIENT_LABEL, "annotations": stay}, "spec": pod}


def ray_job(name: str, namespace: str | None, order: Order, cluster: Object) -> Object:
    spec: Object = {
        "clusterSelector": {"ray.io/cluster": cluster["metadata"]["name"]},
        "entrypoint": ENTRYPOINT,
        "runtimeEnvYAML": yaml.safe_dump(order.runtime_env()),
    }
    if "spec" in cluster:
        spec["submitterPodTemplate"] = _submitter(cluster)
        # By default, KubeRay gives a job up for failed once that pod has been lost three times.
        spec["submitterConfig"] = {"backoffLimit": 20}
    else:  # of a cluster known only by name, the image is unknown: the operator submits by itself
        spec["submissionMode"] = "HTTPMode"
    return {
        "apiVersion": "ray.io/v1",
        "kind": "RayJob",
        "metadata": {"name": name} | ({"namespace": namespace} if namespace else {}),
        "spec": spec,
    }


def job_state(job: Object) -> JobState:
    state = job.get("status", {})
    deployment, of_ray = state.get("jobDeploymentStatus", ""), state.get("jobStatus", "")
    status: Status = "running" if of_ray == "RUNNING" else "pending"
    message = ""
    if of_ray in _ENDED or job["metadata"].get("deletionTimestamp"):
        status = _ENDED.get(of_ray, "stopped")
    elif deployment.endswith("Failed") and not of_ray:
        status = "failed"
    elif deployment.endswith("Failed"):
        message = "KubeRay has lost track of the job, which may run on. Stop it, and submit again."
    elif not deployment:
        message = "KubeRay has not taken the job up yet. If that lasts, check its operator."
    if status == "failed":
        message = state.get("message", "").strip()
    try:
        results = storage_of(dict(yaml.safe_load(job["spec"].get("runtimeEnvYAML", "")) or {}))
    except (yaml.YAMLError, TypeError, ValueError):  # someone else's, which KubeRay refuses
        results = None
    name = job["metadata"]["name"]
    return JobState(name, status, state.get("startTime"), state.get("endTime"), results, message)
