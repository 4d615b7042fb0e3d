"""Jobs on a real Ray head. None of them trains: test_whole_way.py has the one that does."""

import json
import os
import socket
import subprocess

import httpx
import pytest
import yaml

from tests.jobs.ray_head import ON_LOOPBACK, TOKEN, ray_head
from tests.servers import wait_for

SCALES_TO = '[{"CPU": 8, "GPU": 2, "count": 2}]'


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return tmp_path_factory.mktemp("results")


@pytest.fixture(scope="module")
def address(tmp_path_factory, results):
    variables = {"ROVEBENCH_STORAGE": str(results), "ROVEBENCH_RAY_NODES": SCALES_TO}
    with ray_head(tmp_path_factory.mktemp("head"), variables, cpus=0) as address:
        yield address


@pytest.fixture
def job(cli, address, monkeypatch):
    monkeypatch.setenv("RAY_AUTH_TOKEN", TOKEN)
    return lambda *arguments: cli("job", *arguments, "--address", address)


def shell(script, address, folder):
    variables = os.environ | ON_LOOPBACK | {"RAY_API_SERVER_ADDRESS": address, "HOME": str(folder)}
    return subprocess.run(
        ["bash", "-ec", script],
        env=variables,
        cwd=folder,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=300,
    )


def test_a_job_too_large_for_the_cluster_is_refused_before_its_data_is_read(job, sweep_file):
    before = job("list", "--json").json
    outcome = job("submit", sweep_file("workers: 5", data="not-even-there"))
    assert outcome.code == 2
    assert "needs 5 x (1 CPUs, 1 GPUs)" in outcome.stderr
    assert "it has 2 x (8 CPUs, 2 GPUs)" in outcome.stderr
    assert job("list", "--json").json == before


def test_a_job_is_listed_guarded_followed_and_stopped(job, address, sweep_file, results):
    file = sweep_file()
    manifest = job("submit", file, "--dry-run", "--json").json
    name = manifest["submission_id"]
    assert job("status", name).code == 2
    # The job as submit would make it, but waiting where it would train.
    manifest["entrypoint"] = "echo under way; sleep 600"
    headers = {"Authorization": f"Bearer {TOKEN}"}
    httpx.post(
        f"{address}/api/jobs/", json=manifest, headers=headers, timeout=60
    ).raise_for_status()

    wait_for(lambda: "\nunder way\n" in job("logs", name).stdout)
    state = job("status", name, "--json").json
    assert (state["status"], state["results"]) == ("running", f"{results}/sweeps/{name}")
    assert [name, "running", state["started"], state["results"]] in [
        line.split() for line in job("list").stdout.splitlines()
    ]
    assert f"The job {name} is running, and writes to" in job("submit", file).stderr

    assert job("stop", name, "--json").json["status"] == "stopped"
    assert "ended already" in job("stop", name).stderr
    followed = job("logs", name, "--follow")
    assert followed.code == 1
    assert "under way" in followed.stdout


def test_a_ray_jobs_text_passes_kuberays_shell_and_rays_as_text(
    cli, job, address, sweep_file, results, tmp_path
):
    data = f"""{tmp_path}/a "b" $HOME ${{PATH}} $(touch ran) `touch ran`; 'c' é"""
    file = sweep_file(f"storage: {results}/text\nloss: mine.py:Mine", data=json.dumps(data))
    spec = cli("job", "submit", file, "--dry-run", "--no-upload", "--json").json["spec"]
    # The command that KubeRay 1.7 builds for the submitter's pod: JSON in bash's double quotes.
    quoted = json.dumps(json.dumps(yaml.safe_load(spec["runtimeEnvYAML"])))
    script = f"ray job submit --no-wait --runtime-env-json {quoted} --submission-id text"
    done = shell(f"{script} -- {spec['entrypoint']} ;", address, tmp_path)
    assert done.returncode == 0, done.stdout

    outcome = job("logs", "text", "--follow")
    assert outcome.code == 1
    assert f"Error: {data} does not exist" in outcome.stdout
    assert data in job("status", "text", "--json").json["message"]


def test_the_documented_ray_job_submit_reaches_the_sweep(documented, address, sweep_file, tmp_path):
    sweep_file("loss: mine.py:Mine", data="/no/photos/here")
    done = shell(documented("jobs.md", "ray job submit --working-dir"), address, tmp_path)
    assert "/no/photos/here does not exist" in done.stdout  # so the file and its loss were read


@pytest.mark.parametrize("name", ["nothing", "../version", "a?b", ".."])
def test_an_unknown_job_is_named(job, name):
    outcome = job("status", name)
    assert outcome.code == 2
    assert f"has no job {name!r}" in outcome.stderr


def test_a_wrong_token_or_address_is_explained(job, cli, address, monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", address)
    assert cli("job", "list").code == 0
    with socket.socket() as closed:  # bound, so that it is nobody else's, but not listening
        closed.bind(("127.0.0.1", 0))
        outcome = cli("job", "list", "--address", f"http://127.0.0.1:{closed.getsockname()[1]}")
    assert outcome.code == 1
    assert "Cannot use the Ray cluster" in outcome.stderr

    monkeypatch.setenv("RAY_AUTH_TOKEN", "wrong")
    outcome = job("list")
    assert outcome.code == 2
    assert "Set RAY_AUTH_TOKEN" in outcome.stderr
