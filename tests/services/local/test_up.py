"""`rovebench up` with its real servers, and the backups of docs/platform.md."""

import os
import re
import socket
import stat
import subprocess
import sys
from pathlib import Path

import httpx
import numpy as np
import psutil
import pytest

from rovebench.phylo.posterior.settings import InferenceSettings
from rovebench.phylo.traits import TraitMatrix
from rovebench_leaderboard.client import LeaderboardClient
from rovebench_phylogeny.client import PhylogenyClient
from rovebench_service.database import open_engine
from rovebench_service.local.folder import claimed
from tests.local_platform import platform_up
from tests.postgres import PASSWORD
from tests.servers import free_ports, s3_client, wait_for
from tests.services.leaderboard import toy

MANUAL = Path(__file__).parents[3] / "docs/platform.md"
MATRIX = TraitMatrix(tuple("abcde"), np.random.default_rng(0).normal(size=(5, 8)))
REPORT = "api/2.0/mlflow-artifacts/artifacts/0/{run}/artifacts/report.txt"


def recipes(title, folder):
    """Return functions that run the manual's commands for a backup and for a restore."""
    section = MANUAL.read_text().partition(f"### {title}\n")[2].partition("\n#")[0]

    def runner(script):
        return lambda **variables: subprocess.run(
            ["sh", "-ec", script], cwd=folder, env=os.environ | variables, check=True
        )

    return map(runner, re.findall(r"```sh\n(.*?)```", section, re.DOTALL))


def mlflow_of(platform):
    names = ("URI", "USERNAME", "PASSWORD")
    url, *login = (platform.variables[f"MLFLOW_TRACKING_{name}"] for name in names)
    return httpx.Client(base_url=url, auth=tuple(login), timeout=120)


def phylogeny_of(platform):
    variables = platform.variables
    return PhylogenyClient(
        variables["ROVEBENCH_PHYLOGENY_URL"], variables["ROVEBENCH_SERVICE_TOKEN"]
    )


def fill(platform):
    """Store something in each server, and return a check that a platform has it all."""
    submission, files = toy.submission("noise", deterministic=True), toy.files([0])
    url = platform.variables["ROVEBENCH_LEADERBOARD_URL"]
    operator = LeaderboardClient(url, platform.variables["ROVEBENCH_TOKEN"])
    operator.register(toy.definition("beetles", tree_moves=1000))
    token = operator.create_token("lab-a").secret
    entry = operator.wait(LeaderboardClient(url, token).submit("beetles", submission, files).id)
    assert entry.status == "scored"
    job = phylogeny_of(platform).submit(MATRIX, InferenceSettings(engine="nj"))
    with mlflow_of(platform) as mlflow:
        made = mlflow.post("api/2.0/mlflow/runs/create", json={"experiment_id": "0"})
        run = made.json()["run"]["info"]["run_id"]
        mlflow.put(REPORT.format(run=run), content=b"a report").raise_for_status()

    def check(restored):
        submitter = LeaderboardClient(restored.addresses["leaderboard"], token)
        assert submitter.submit("beetles", submission, files) == entry
        assert "noise" in httpx.get(f"{submitter.url}/entries/{entry.id}/").text
        assert phylogeny_of(restored).wait(job.id).id == job.id
        with mlflow_of(restored) as mlflow:
            search = mlflow.post("api/2.0/mlflow/runs/search", json={"experiment_ids": ["0"]})
            assert [found["info"]["run_id"] for found in search.json()["runs"]] == [run]
            assert mlflow.get(REPORT.format(run=run)).content == b"a report"

    return check


def family_of(platform):
    return psutil.Process(platform.process.pid).children(recursive=True)


def running(processes):
    return [each for each in processes if each.is_running() and each.status() != "zombie"]


def test_sqlite_and_files_from_first_start_to_restore(tmp_path):
    folder, moved = tmp_path / "first", tmp_path / "100% moved"
    with platform_up(folder) as first:
        check = fill(first)
        family = family_of(first)
        listening = {
            "http://{}:{}".format(*link.laddr)
            for each in running(family)
            for link in each.net_connections()
            if link.status == psutil.CONN_LISTEN
        }
        assert listening == set(first.addresses.values())
        assert all(address.startswith("http://127.0.0.1:") for address in listening)
        assert httpx.get(first.addresses["mlflow"]).status_code == 401
        with mlflow_of(first) as mlflow:
            telemetry = mlflow.get("ajax-api/3.0/mlflow/ui-telemetry").json()
        assert telemetry["disable_ui_telemetry"] is True
    assert (first.process.returncode, running(family)) == (0, [])

    names = (".", "tokens.json", "env.sh", "operator.sh")
    modes = [stat.S_IMODE((folder / name).stat().st_mode) for name in names]
    assert modes == [0o700, 0o600, 0o600, 0o600]
    assert first.variables["ROVEBENCH_TOKEN"] not in (folder / "env.sh").read_text()
    both = ". ./env.sh; . ./operator.sh; env"
    shell = subprocess.check_output(["sh", "-c", both], cwd=folder, text=True)
    assert {f"{name}={value}" for name, value in first.variables.items()} <= set(shell.splitlines())

    back_up, restore = recipes("SQLite and local files", tmp_path)
    back_up(FOLDER=folder)
    folder.rename(tmp_path / "lost")
    restore(FOLDER=moved)
    assert len(list(moved.glob("storage/leaderboard/beetles/*.npz"))) == 1
    with platform_up(moved, first.variables) as second:
        assert second.variables["ROVEBENCH_TOKEN"] == first.variables["ROVEBENCH_TOKEN"]
        check(second)

        family = family_of(second)
        serving = [sys.executable, "-m", "rovebench_evaluation"]
        next(each for each in running(family) if each.cmdline() == serving).kill()
        assert second.process.wait(120) == 1
    assert "evaluation was ended by SIGKILL" in second.errors.read_text()
    wait_for(lambda: not running(family), 60)


def test_postgresql_and_s3_from_first_start_to_restore(tmp_path, postgres, s3, program):
    def stores(name):
        return s3 | {
            "ROVEBENCH_DATABASE_URL": postgres.new_database(),
            "ROVEBENCH_STORAGE": f"s3://lab/{tmp_path.name}/{name}",
            "FOLDER": str(tmp_path / name),
        }

    def objects(name):
        prefix = f"{tmp_path.name}/{name}/"
        found = s3_client(s3).list_objects_v2(Bucket="lab", Prefix=prefix)["Contents"]
        return {item["Key"].removeprefix(prefix): item["Size"] for item in found if item["Size"]}

    def rows_of(variables):
        """The test above starts a restored platform. Here, equal rows save that time."""
        engine = open_engine(variables["ROVEBENCH_DATABASE_URL"])
        tables = ("leaderboard_entries", "leaderboard_definitions", "leaderboard_tokens", "runs")
        with engine.connect() as db:
            found = [db.exec_driver_sql(f"SELECT * FROM {table}").one() for table in tables]
            found.append(db.exec_driver_sql("SELECT id FROM phylogeny_jobs").one())
        engine.dispose()
        return found

    program("aws"), program("pg_dump")
    back_up, restore = recipes("PostgreSQL and S3", tmp_path)
    old, new = stores("old"), stores("new")
    with platform_up(tmp_path / "old", old) as first:
        fill(first)
        rows = rows_of(old)
        back_up(**old)
        family = family_of(first)
        public = [first.database, *(word for each in running(family) for word in each.cmdline())]
        assert not [text for text in public if PASSWORD in text]
        first.process.kill()
        wait_for(lambda: not running(family), 120)
    assert [file.name for file in (tmp_path / "old").glob("*.db")] == ["mlflow-users.db"]
    assert {key.partition("/")[0] for key in objects("old")} == {"leaderboard", "mlflow"}

    restore(**new)
    assert objects("new") == objects("old")
    assert rows_of(new) == rows
    for name in ("tokens.json", "mlflow-users.db"):
        assert (tmp_path / "new" / name).read_bytes() == (tmp_path / "old" / name).read_bytes()


class TestRefusals:
    @pytest.fixture
    def refusal(self, cli, tmp_path):
        def run(port=0):
            outcome = cli("up", "--folder", tmp_path, "--port", port)
            assert (outcome.code, outcome.stdout) == (2, "")
            return outcome.stderr

        return run

    def test_a_busy_port(self, refusal):
        with socket.create_server(("127.0.0.1", 0)) as listener:
            port = listener.getsockname()[1]
            assert f"port {port} for leaderboard: Address already in use" in refusal(port)

    def test_a_folder_in_use(self, refusal, tmp_path):
        with claimed(tmp_path):
            assert "Another `rovebench up` is running" in refusal()

    def test_a_folder_of_other_things(self, refusal, tmp_path):
        (tmp_path / "thesis.tex").touch()
        assert "holds other files" in refusal()
        assert [file.name for file in tmp_path.iterdir()] == ["thesis.tex"]

    @pytest.mark.parametrize("content", ["", '{"format_version": 2, "service": "hidden"}'])
    def test_unreadable_tokens_are_kept(self, refusal, tmp_path, content):
        (tmp_path / "tokens.json").write_text(content)
        message = refusal()
        assert "tokens.json" in message
        assert "hidden" not in message
        assert (tmp_path / "tokens.json").read_text() == content

    @pytest.mark.parametrize(
        ("variable", "value", "words"),
        [
            ("DATABASE_URL", "sqlite:///hidden.db", "must look like postgresql://"),
            ("DATABASE_URL", "postgres://me:hidden@127.0.0.1:{port}/db", "Connection refused"),
            ("STORAGE", "http://127.0.0.1:{port}/lab", "goes in AWS_ENDPOINT_URL"),
            ("STORAGE", "s3://absent/folder", "no such bucket"),
        ],
    )
    def test_a_store_that_cannot_be_used(self, refusal, monkeypatch, s3, variable, value, words):
        setting = {f"ROVEBENCH_{variable}": value.format(port=free_ports(1)[0])}
        for name, text in (s3 | setting).items():
            monkeypatch.setenv(name, text)
        message = refusal()
        assert words in message
        assert "hidden" not in message
