"""A chart can be valid and still not work, so these tests run what it renders."""

import re
import subprocess

import httpx
import psutil
import psycopg
import pytest

from rovebench.errors import RovebenchError
from rovebench.storage import Storage
from rovebench_service import provision
from tests.chart.local_pods import local_pods
from tests.chart.rendering import render, variables
from tests.kubernetes import CHART, output_of
from tests.servers import NO_TELEMETRY, wait_for


@pytest.fixture(scope="module")
def pods(program):
    objects = render(program("helm"), "ingress.mlflowHost=runs.test", values="values-kind.yaml")
    with local_pods(objects, program) as started:
        yield started


def database_url(pods, name, user="rovebench", password=None):
    password = password or pods.secret("postgresql", "password")
    return f"postgresql://{user}:{password}@{pods.address['postgresql']}/{name}"


def test_the_helm_test_benchmark_passes_without_the_model_hub(pods):
    done = subprocess.run(pods.command("test"), capture_output=True, text=True, timeout=1200)
    assert done.returncode == 0, done.stdout + done.stderr

    board = httpx.Client(base_url=f"http://{pods.address['leaderboard']}:8000/v1")
    (benchmark,) = board.get("/benchmarks").json()
    (row,) = board.get(f"/benchmarks/{benchmark['name']}/ranking").json()["unranked"]
    assert row["status"] == "scored"
    assert board.get(f"/entries/{row['id']}").json()["mlflow_url"].startswith("https://runs.test/")

    # The trial and its control were scored by the services, on val and on test.
    with psycopg.connect(database_url(pods, "rovebench")) as database:
        for table in ("evaluation_jobs", "phylogeny_jobs"):
            assert database.execute(f"SELECT state FROM {table}").fetchall() == [("succeeded",)] * 4
    assert list((pods.folder / "head/cache/rovebench").glob("photos-*"))
    # The head trained in a worker's stead, which shows something only if they are given the same.
    head, worker = (variables(pods.templates[pod]) for pod in ("head", "cpu"))
    assert dict(head.items() - worker.items()).keys() == {"ROVEBENCH_RAY_NODES"}


def test_an_upgrade_can_run_the_init_containers_again(pods):
    for pod in ("postgresql", "leaderboard", "mlflow"):
        pods.initialise(pod)
    assert httpx.get(f"http://{pods.address['leaderboard']}:8000/readyz").is_success


def test_nothing_is_open_without_a_secret(pods):
    guarded = {
        "mlflow": "5000/api/2.0/mlflow/experiments/search",
        "s3": "8333/rovebench",
        "phylogeny": "8001/v1/service",
        "evaluation": "8002/metrics",
        "leaderboard": "8000/v1/tokens",
    }
    urls = [f"http://{pods.address[pod]}:{rest}" for pod, rest in guarded.items()]
    for url in [*urls, f"http://127.0.0.1:{pods.dashboard_port}/api/jobs/"]:
        assert httpx.get(url).status_code in (401, 403), url
    with pytest.raises(psycopg.OperationalError, match="password authentication failed"):
        psycopg.connect(database_url(pods, "postgres", user="postgres"))


def test_the_inner_ports_of_s3_stay_in_its_pod(pods):
    listening = {
        connection.laddr.port
        for connection in psutil.net_connections()
        if connection.status == "LISTEN" and connection.laddr.ip == pods.address["s3"]
    }
    assert listening == {8333, 18333}  # S3's own gRPC port, which only the network policy closes


def test_mlflows_pages_work_behind_the_ingress(pods):
    def search(host):
        return httpx.post(
            f"http://{pods.address['mlflow']}:5000/ajax-api/2.0/mlflow/experiments/search",
            json={"max_results": 1},
            headers={"Host": host, "Origin": f"https://{host}"},
            auth=("admin", pods.secret("mlflow", "password")),
        )

    assert search("runs.test").is_success
    assert search("other.test").status_code == 403


def test_the_documented_dumps_restore_both_databases(pods):
    manual = (CHART.parents[1] / "docs/operations.md").read_text()
    backup, restore = re.findall(r"```sh\n(.*?)```", manual.partition("## Backup")[2], re.S)
    only_exec = """
        aws() { :; }
        kubectl() { local words="$*"; if [ "$1" = exec ]; then ${words#* -- }; fi; }
    """

    def tables(name):
        with psycopg.connect(database_url(pods, name)) as database:
            owned = "SELECT tablename FROM pg_tables WHERE tableowner = 'rovebench' ORDER BY 1"
            return [table for (table,) in database.execute(owned)]

    before = tables("rovebench"), tables("mlflow")
    damage = "psql -c 'DROP TABLE leaderboard_version' rovebench\n"
    output_of(
        pods.command("postgresql", words=["bash", "-ec", only_exec + backup + damage + restore])
    )
    assert (tables("rovebench"), tables("mlflow")) == before
    assert "users" in before[1]
    wait_for(lambda: httpx.get(f"http://{pods.address['leaderboard']}:8000/readyz").is_success)


def test_provisioning_explains_a_wrong_password_without_showing_it(pods):
    url = database_url(pods, "rovebench", password="not-the-one")
    with pytest.raises(RovebenchError, match="password authentication failed") as error:
        provision.patiently(provision.ensure_database, url, seconds=0)
    assert "not-the-one" not in str(error.value)


def test_provisioning_makes_a_bucket_in_another_region_and_explains_a_wrong_key(pods, monkeypatch):
    names = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")
    settings = {name: pods.secret("s3", name) for name in names} | NO_TELEMETRY
    settings["AWS_ENDPOINT_URL"] = f"http://{pods.address['s3']}:8333"
    settings["AWS_DEFAULT_REGION"] = "eu-north-1"
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    provision.ensure_bucket("s3://second/folder")
    assert Storage("s3://second").exists()
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "not-the-one")
    with pytest.raises(RovebenchError, match="Cannot use the bucket second"):
        provision.ensure_bucket("s3://second")
