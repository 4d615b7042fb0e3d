"""RayJobs on a real API server, under the chart's role. The tests play KubeRay and the kubelet."""

import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import yaml

from rovebench_ray.submission.order import unpack
from tests.kubernetes import api_server, output_of

NAMESPACE = "lab"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("kubernetes")


@pytest.fixture(scope="module")
def cluster(program, shared, folder):
    with api_server(program, folder, shared / "reference/kuberay") as cluster:
        cluster.install(cluster.namespace(NAMESPACE))
        yield cluster


@pytest.fixture(scope="module")
def submitter(cluster):
    return cluster.kubeconfig_of(NAMESPACE, "rovebench-submitter")


@pytest.fixture
def job(cli, submitter, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(submitter))
    return lambda *arguments: cli("job", *arguments)


def stored(cluster, name):
    return json.loads(cluster.kubectl("get", "rayjob", name, "-n", NAMESPACE, "-o", "json"))


def report(cluster, kind, name, **status):
    patch = ["--subresource=status", "--type=merge", "-p", json.dumps({"status": status})]
    cluster.kubectl("patch", kind, name, "-n", NAMESPACE, *patch)


def test_a_job_runs_on_the_charts_cluster_from_a_pod_that_it_admits(job, cluster, sweep_file):
    outcome = job("submit", sweep_file("loss: mine.py:Mine"), "--name", "first")
    assert (outcome.code, outcome.stdout) == (0, "first\n"), outcome.stderr
    spec, (ray,) = stored(cluster, "first")["spec"], cluster.get(NAMESPACE, "rayclusters")
    assert spec["clusterSelector"] == {"ray.io/cluster": ray["metadata"]["name"]}

    order = unpack(yaml.safe_load(spec["runtimeEnvYAML"])["env_vars"])
    assert order.storage == "s3://rovebench/sweeps/first"
    assert order.settings["gpus_per_worker"] == 1  # though no GPU node is up
    assert len(order.files) == 1

    pod = spec["submitterPodTemplate"]
    cluster.admit(NAMESPACE, pod)
    admitted = [
        peer["podSelector"].get("matchLabels")
        for policy in cluster.get(NAMESPACE, "networkpolicies")
        for rule in policy["spec"].get("ingress", [])
        if any(port["port"] in (8265, "dashboard") for port in rule.get("ports", []))
        for peer in rule["from"]
        if "podSelector" in peer
    ]
    assert pod["metadata"]["labels"] in admitted


def test_the_largest_trial_that_the_cluster_scales_to_is_taken_and_no_larger(
    job, cluster, sweep_file
):
    (ray,) = cluster.get(NAMESPACE, "rayclusters")
    (group,) = (g for g in ray["spec"]["workerGroupSpecs"] if "nvidia.com/gpu" in json.dumps(g))
    limits = group["template"]["spec"]["containers"][0]["resources"]["limits"]
    gpus = group["maxReplicas"] * int(limits["nvidia.com/gpu"])
    assert job("submit", sweep_file(f"workers: {gpus}"), "--dry-run").code == 0
    outcome = job("submit", sweep_file(f"workers: {gpus + 1}"), "--name", "large")
    assert outcome.code == 2
    assert f"has room for {gpus} of those" in outcome.stderr
    assert job("status", "large").code == 2


def test_kubectl_applies_the_dry_run_and_the_documented_job(
    job, cli, program, submitter, sweep_file, documented, monkeypatch
):
    manifests = [job("submit", sweep_file(), "--name", "applied", "--dry-run").stdout]
    assert "applied" not in job("list").stdout
    with monkeypatch.context() as offline:
        offline.setenv("KUBECONFIG", str(submitter.with_name("none")))
        file = sweep_file("storage: s3://rovebench/offline")
        manifests.append(cli("job", "submit", file, "--name", "offline", "--dry-run").stdout)
    manifests.append(documented("jobs.md", "kind: RayJob"))

    kubectl = [program("kubectl"), "--kubeconfig", submitter, "apply", "-f", "-"]
    output_of(kubectl, "---\n".join(manifests), {"HOME": str(submitter.parent)})
    results = {each["name"]: each["results"] for each in job("list", "--json").json["jobs"]}
    assert results["applied"] == "s3://rovebench/sweeps/applied"
    assert results["offline"] == "s3://rovebench/offline"
    assert results["by-hand"] is None


def test_status_follows_the_operator_and_a_second_submit_continues(job, cluster, sweep_file):
    file = sweep_file("epochs: 7")
    first = job("submit", file, "--json").json
    name = first["name"]
    assert first["status"] == "pending"
    assert "operator" in first["message"]
    for deployment, of_ray, expected in [
        ("Initializing", "", "pending"),
        ("Running", "RUNNING", "running"),
        ("Complete", "SUCCEEDED", "succeeded"),
        ("ValidationFailed", "", "failed"),
        ("Failed", "RUNNING", "running"),  # the submitter was lost, and perhaps only that
        ("Failed", "FAILED", "failed"),
    ]:
        state = {"jobDeploymentStatus": deployment, "jobStatus": of_ray, "message": "why"}
        report(cluster, "rayjob", name, **state)
        assert job("status", name, "--json").json["status"] == expected
        if expected == "running":
            assert f"The job {name} is running" in job("submit", file).stderr
    assert "why" in job("status", name).stdout

    second = job("submit", file, "--json").json
    assert (second["name"], second["results"]) == (f"{name}-2", first["results"])
    assert job("stop", name, "--json").json["status"] == "failed"  # and it is kept
    assert job("stop", second["name"], "--json").json["status"] == "stopped"
    assert [job("status", each).code for each in (name, second["name"])] == [0, 2]


@pytest.fixture
def kubelet(cluster, folder):
    """A node that answers each request for a log with the request's path."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(f"é {self.path}\n".encode())

    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(folder / "apiserver.crt", folder / "apiserver.key")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        status = {
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": server.server_port}},
        }
        cluster.create(NAMESPACE, {"kind": "Node", "metadata": {"name": "node"}, "status": status})
        yield "node"
        server.shutdown()


def test_logs_come_from_the_submitters_pod(job, cluster, kubelet, sweep_file):
    job("submit", sweep_file(), "--name", "logged")
    assert "no pod holds its log" in job("logs", "logged").stderr

    spec = stored(cluster, "logged")["spec"]["submitterPodTemplate"]["spec"] | {"nodeName": kubelet}
    metadata = {"name": "logged-x1", "labels": {"job-name": "logged"}}
    cluster.create(NAMESPACE, {"kind": "Pod", "metadata": metadata, "spec": spec})
    report(cluster, "pod", "logged-x1", phase="Running")
    report(cluster, "rayjob", "logged", jobDeploymentStatus="Complete", jobStatus="SUCCEEDED")
    path = "é /containerLogs/lab/logged-x1/ray-job-submitter"
    assert job("logs", "logged").stdout == f"{path}\n"
    followed = job("logs", "logged", "--follow")
    assert (followed.code, followed.stdout) == (0, f"{path}?follow=true\n")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--namespace", "default"], "Kubernetes refuses this account"),
        (["--cluster", "other"], "with --cluster: rovebench-ray"),
        (["--context", "other"], "Cannot use the Kubernetes settings"),
    ],
)
def test_a_wrong_place_is_explained(job, sweep_file, flags, message):
    outcome = job("submit", sweep_file(), *flags)
    assert outcome.code == 2
    assert message in outcome.stderr


def test_data_is_not_uploaded_to_a_place_that_the_cluster_does_not_read(
    job, sweep_file, tmp_path, monkeypatch
):
    monkeypatch.setenv("ROVEBENCH_STORAGE", str(tmp_path))
    outcome = job("submit", sweep_file(data="photos"))
    assert outcome.code == 2
    assert "set ROVEBENCH_STORAGE to s3://rovebench" in outcome.stderr
