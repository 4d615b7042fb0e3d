"""docs/losses.md, from an empty file to a ranked row, as a job on a platform of real parts.

PostgreSQL, SeaweedFS, MLflow, the three services and a Ray head all run, and nothing is mocked.
"""

import json
import os
import shlex
import statistics
import subprocess
import sys
from types import SimpleNamespace

import httpx
import pytest
import yaml

from rovebench import STANDARD_1, InferenceSettings, evaluate, read_dataset, read_embeddings
from rovebench.phylo.io.tree_files import format_newick
from rovebench.storage import Storage, local_copy
from tests.jobs.ray_head import TOKEN, ray_head
from tests.local_platform import platform_up
from tests.methods.own import written
from tests.postgres import postgres_server

STORAGE = "s3://lab/whole-way"
TINY = {"image-size": 32, "batch-size": 16, "embedding-size": 16, "epochs": 2}


@pytest.fixture(scope="module")
def platform(program, s3, tmp_path_factory):
    """Only the head has the addresses of the services and MLflow; a user has the rest."""
    stores = s3 | {"ROVEBENCH_STORAGE": STORAGE, "ROVEBENCH_TREE_ENGINE": "native"}
    with postgres_server(program("initdb")) as postgres:
        settings = stores | {"ROVEBENCH_DATABASE_URL": postgres.new_database()}
        with (
            platform_up(tmp_path_factory.mktemp("platform") / "data", settings) as up,
            ray_head(tmp_path_factory.mktemp("head"), stores | up.variables) as address,
            pytest.MonkeyPatch.context() as patch,
        ):
            for name, value in s3.items():
                patch.setenv(name, value)
            up.user = stores | {"RAY_API_SERVER_ADDRESS": address, "RAY_AUTH_TOKEN": TOKEN}
            up.user["ROVEBENCH_LEADERBOARD_URL"] = up.addresses["leaderboard"]
            yield up


def submitted(folder, platform):
    command = [sys.executable, "-m", "rovebench", "job", "submit", "sweep.yaml"]
    command += ["--follow", "--json"]
    done = subprocess.run(
        command,
        cwd=folder,
        env=os.environ | platform.user,
        capture_output=True,
        text=True,
        timeout=1500,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout), done


@pytest.fixture(scope="module")
def job(platform, documented, tiny_photos, tiny_backbone, tmp_path_factory):
    folder = tmp_path_factory.mktemp("researcher")
    source = documented("losses.md", "class MyLoss")
    (folder / "my_loss.py").write_text(source)
    (folder / "photos").symlink_to(tiny_photos)
    _, _, *words = shlex.split(documented("losses.md", "rovebench run").replace("\\\n", ""))
    settings = {flag[2:]: value for flag, value in zip(words[::2], words[1::2], strict=True)}
    settings |= TINY | {"backbone": str(tiny_backbone)}
    (folder / "sweep.yaml").write_text(yaml.safe_dump(settings))

    state, done = submitted(folder, platform)
    files = local_copy(state["results"])
    results = json.loads((files / "results.json").read_text())
    tested = [run for run in results["runs"] if run["split"] == "test"]
    return SimpleNamespace(
        state=state, log=done.stderr, files=files, results=results, tested=tested, source=source
    )


def test_the_job_trains_the_users_loss_on_the_uploaded_photos(job, tiny_photos):
    assert job.state["status"] == "succeeded"
    assert job.state["results"] == f"{STORAGE}/sweeps/{job.state['name']}"
    assert f"Results: {job.state['results']}" in job.log
    assert [(run["loss"], run["seed"]) for run in job.tested] == [("MyLoss", n) for n in range(3)]
    assert (job.files / "trials" / job.tested[0]["trial"] / "loss.py").read_text() == job.source

    dataset = read_dataset(tiny_photos)
    assert job.results["dataset"]["fingerprint"] == dataset.fingerprint
    uploaded = {name.split("/", 2)[2] for name in Storage(f"{STORAGE}/datasets").files()}
    assert {photo.id for photo in dataset.photos} < uploaded


def test_the_services_made_the_scores_and_trees_that_this_process_makes(job, platform, tiny_photos):
    token = {"Authorization": f"Bearer {platform.variables['ROVEBENCH_SERVICE_TOKEN']}"}
    for service in ("evaluation", "phylogeny"):  # three seeds and the control, on two splits
        metrics = httpx.get(f"{platform.addresses[service]}/metrics", headers=token, timeout=60)
        assert 'rovebench_jobs{state="succeeded"} 8.0' in metrics.text

    dataset = read_dataset(tiny_photos)
    for run in job.tested:
        trial = job.files / "trials" / run["trial"]
        here = evaluate(
            read_embeddings(trial / "test.npz"),
            dataset.reference,
            protocol=STANDARD_1,
            inference=InferenceSettings(engine="native", seed=run["seed"]),
            genera=dataset.genera,
        )
        assert "relative_align" in here.scores
        assert {name: run[name] for name in here.scores} == here.scores
        stored = (trial / "test_trees/scored.nwk").read_text()
        assert stored == format_newick(here.scored_tree) + "\n"


def test_mlflow_has_the_runs_with_their_files_on_s3(job, platform):
    user = [platform.variables[f"MLFLOW_TRACKING_{name}"] for name in ("USERNAME", "PASSWORD")]
    runs = httpx.post(
        f"{platform.addresses['mlflow']}/api/2.0/mlflow/runs/search",
        json={"experiment_ids": [job.results["mlflow"]["experiment_id"]]},
        auth=tuple(user),
        timeout=60,
    ).json()["runs"]
    assert [run["info"]["status"] for run in runs] == ["FINISHED"] * 5
    assert job.state["name"] in {run["info"]["run_name"] for run in runs}
    assert sum(name.endswith("/test.npz") for name in Storage(f"{STORAGE}/mlflow").files()) == 4


def test_the_sweep_becomes_a_ranked_row(
    job, platform, documented, cli, tiny_photos, tiny_backbone, monkeypatch
):
    board = platform.addresses["leaderboard"]
    monkeypatch.setenv("ROVEBENCH_LEADERBOARD_URL", board)
    monkeypatch.setenv("ROVEBENCH_TOKEN", platform.variables["ROVEBENCH_TOKEN"])
    small = ["--backbone", tiny_backbone, "--image-size", 32, "--resamples", 10, "--no-wait"]
    registered = cli("leaderboard", "register", "beetles", "--data", tiny_photos, *small)
    assert registered.code == 0, registered.stderr
    token = cli("leaderboard", "token", "create", "Beetle lab").stdout.strip()

    monkeypatch.setenv("ROVEBENCH_TOKEN", token)
    command = documented("losses.md", "rovebench submit").replace("runs/mine", job.state["results"])
    # A backbone from a folder does not say what it was trained on.
    submitted = cli(*shlex.split(command)[1:], "--pretraining", "none", "--json")
    assert submitted.code == 0, submitted.stderr
    (entry,) = submitted.json["entries"]
    assert (entry["rank"], entry["seeds"], entry["submitter"]) == (1, 3, "Beetle lab"), entry
    assert entry["scores"]["map_at_r"]["mean"] == pytest.approx(
        statistics.mean(run["map_at_r"] for run in job.tested)
    )
    assert job.results["mlflow"]["run_id"] in entry["mlflow_url"]
    assert entry["method"] in httpx.get(f"{board}/benchmarks/beetles/", timeout=60).text


def test_an_own_method_and_a_backbones_folder_travel_too(
    platform, tiny_photos, tiny_backbone, tmp_path
):
    written(tmp_path)
    settings = {"data": str(tiny_photos), "backbone": str(tiny_backbone), "image_size": 32}
    settings |= {"method": ["mine.py:Colours", f"{tiny_backbone}-whitened"], "set": {"power": 2}}
    (tmp_path / "sweep.yaml").write_text(yaml.safe_dump(settings | {"tree_engine": "nj"}))
    state, _ = submitted(tmp_path, platform)
    runs = json.loads((Storage(state["results"]) / "results.json").read())["runs"]
    own, whitened = (run for run in runs if run["split"] == "test")
    assert (own["method"], own["settings"]["power"]) == ("Colours", 2)
    assert whitened["method"] == "backbone-whitened"
