"""Jobs as RayJobs, for KubeRay to run on a RayCluster that is already there."""

import codecs
import json
import logging
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml
from kubernetes import client, config
from urllib3.exceptions import HTTPError

from rovebench.errors import InputError, RovebenchError, listing
from rovebench_ray.submission.order import Order
from rovebench_ray.submission.queue import Cluster, JobState, NoClusterError
from rovebench_ray.submission.rayjob import Object, describe_cluster, job_state, ray_job

logger = logging.getLogger(__name__)

_TIMEOUT: dict[str, Any] = {"_request_timeout": (10, 60)}  # to connect, and to answer
_POD_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")


def _connect(context: str | None) -> tuple[client.ApiClient, str]:
    """Return a client and its default namespace, found as kubectl finds them."""
    paths = os.environ.get("KUBECONFIG") or "~/.kube/config"
    settings = client.Configuration()
    try:
        if any(Path(path).expanduser().is_file() for path in paths.split(os.pathsep)):
            config.load_kube_config(paths, context, settings)
            contexts, current = config.list_kube_config_contexts(paths)
            chosen = next((each for each in contexts if each["name"] == context), current)
            namespace = chosen["context"].get("namespace") or "default"
        elif "KUBERNETES_SERVICE_HOST" in os.environ and "KUBECONFIG" not in os.environ:
            config.load_incluster_config(settings)
            namespace = _POD_NAMESPACE.read_text().strip()
        else:
            raise NoClusterError(
                f"There is no cluster to send jobs to: {paths} does not exist. Set KUBECONFIG, or "
                "give the address of Ray's dashboard with --address."
            )
    except (config.ConfigException, yaml.YAMLError) as error:
        raise InputError(f"Cannot use the Kubernetes settings in {paths}: {error}") from None
    return client.ApiClient(settings), namespace


@dataclass(frozen=True)
class UnseenCluster:
    """Enough of a queue for a dry run on a machine that has no kubeconfig."""

    namespace: str | None
    name: str

    def cluster(self) -> Cluster:
        logger.warning("There is no kubeconfig, so the job is not checked against %s.", self.name)
        return Cluster(self.name, None, None)

    def jobs(self) -> list[JobState]:
        return []

    def manifest(self, name: str, order: Order) -> Object:
        return ray_job(name, self.namespace, order, {"metadata": {"name": self.name}})


class KubernetesQueue:
    def __init__(self, namespace: str | None, context: str | None, cluster: str | None) -> None:
        api, default_namespace = _connect(context)
        self._host, self._namespace = api.configuration.host, namespace or default_namespace
        # The client's annotations fit neither custom objects nor streamed answers.
        self._objects: Any = client.CustomObjectsApi(api)
        self._core: Any = client.CoreV1Api(api)
        self._ray = ("ray.io", "v1", self._namespace)
        self._wanted = cluster

    @contextmanager
    def _explained(self, missing: str = "") -> Iterator[None]:
        try:
            yield
        except client.ApiException as error:
            cause = error.reason
            with suppress(TypeError, ValueError, KeyError):
                cause = json.loads(error.body or "")["message"]
            if error.status == 404:
                raise InputError(
                    missing or f"{self._host} knows no RayJobs. Install the KubeRay operator."
                ) from None
            if error.status in (401, 403):
                raise InputError(
                    f"Kubernetes refuses this account: {cause}\nCheck --namespace and --context, "
                    "or ask to be given the role that the chart makes for jobs."
                ) from None
            raise RovebenchError(f"Kubernetes refuses the request: {cause}") from None
        except HTTPError as error:
            raise RovebenchError(
                f"Cannot reach Kubernetes at {self._host}: {error}\nCheck that kubectl can."
            ) from None

    def _list(self, kind: str) -> list[Object]:
        with self._explained():
            return self._objects.list_namespaced_custom_object(*self._ray, kind, **_TIMEOUT)[
                "items"
            ]

    def _unknown(self, name: str) -> str:
        return f"The namespace {self._namespace} has no job {name!r}. See rovebench job list."

    @cached_property
    def _cluster(self) -> Object:
        clusters = {each["metadata"]["name"]: each for each in self._list("rayclusters")}
        if not clusters:
            raise InputError(
                f"The namespace {self._namespace} has no RayCluster. Give the --namespace that "
                "the chart is installed in."
            )
        name = self._wanted or (next(iter(clusters)) if len(clusters) == 1 else "")
        if name not in clusters:
            raise InputError(
                f"Choose a RayCluster of the namespace {self._namespace} with --cluster: "
                f"{listing(clusters)}."
            )
        return clusters[name]

    def cluster(self) -> Cluster:
        return describe_cluster(self._cluster)

    def manifest(self, name: str, order: Order) -> Object:
        manifest = ray_job(name, self._namespace, order, self._cluster)
        self._create(manifest, dry_run="All")  # to be refused before a long upload, not after it
        return manifest

    def submit(self, manifest: Object) -> None:
        self._create(manifest)

    def _create(self, manifest: Object, **options: Any) -> None:
        with self._explained():
            self._objects.create_namespaced_custom_object(
                *self._ray, "rayjobs", manifest, field_validation="Strict", **options, **_TIMEOUT
            )

    def jobs(self) -> list[JobState]:
        return [job_state(job) for job in self._list("rayjobs")]

    def job(self, name: str) -> JobState:
        for job in self.jobs():
            if job.name == name:
                return job
        raise InputError(self._unknown(name))

    def _submitter_pod(self, name: str) -> str | None:
        """Return the newest pod that has started to copy the job's log."""
        with self._explained():
            pods = self._core.list_namespaced_pod(
                self._namespace, label_selector=f"job-name={name}", **_TIMEOUT
            ).items
        started = [pod for pod in pods if pod.status.phase != "Pending"]
        newest = max(started, key=lambda pod: pod.metadata.creation_timestamp, default=None)
        return newest.metadata.name if newest else None

    def logs(self, name: str, *, follow: bool) -> Iterator[str]:
        while (job := self.job(name)) and not (pod := self._submitter_pod(name)):
            if not (follow and job.active):
                logger.warning("The job %s is %s, and no pod holds its log.", name, job.status)
                return
            time.sleep(2)
        with self._explained(f"The pod {pod} has gone, with the log. Try again."):
            stream = self._core.read_namespaced_pod_log(
                pod, self._namespace, follow=follow, _preload_content=False
            )
            yield from codecs.iterdecode(stream.stream(), "utf-8", "replace")

    def stop(self, name: str) -> None:
        # KubeRay cannot suspend a job on a shared cluster, but stops one that is deleted.
        with self._explained(self._unknown(name)):
            self._objects.delete_namespaced_custom_object(*self._ray, "rayjobs", name, **_TIMEOUT)
