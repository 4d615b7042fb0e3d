"""Every kind of method in one sweep, started from Python."""

import json
import subprocess
import sys

import pytest
from mlflow import MlflowClient

from rovebench.embeddings import read_embeddings
from tests.methods.own import PROBE, written
from tests.ray_jobs.conftest import Sweep

NAMES = {"dinov2-parts", "backbone-whitened", "Probe", "triplet"}


@pytest.fixture(scope="module")
def mixed(tiny_photos, tiny_backbone, tmp_path_factory):
    folder = tmp_path_factory.mktemp("mixed")
    methods = ["dinov2-parts", f"{tiny_backbone}-whitened", written(folder, PROBE, "Probe")]
    settings = {"data": str(tiny_photos), "backbone": str(tiny_backbone), "method": methods}
    settings |= {"loss": "triplet", "seeds": 1, "epochs": 2, "image_size": 56, "batch_size": 16}
    settings |= {"set": {"width": [4, 16]}, "tree_engine": "upgma", "out": str(folder / "out")}
    code = f"import json, rovebench; print(json.dumps(rovebench.run_sweep(**{settings!r})))"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stderr
    return Sweep(folder / "out", 0, done.stdout, done.stderr)


def test_all_are_scored_tracked_and_reported_under_their_names(mixed):
    results = json.loads(mixed.stdout)
    assert (results, results["failures"]) == (mixed.results, [])
    tested = [run for run in results["runs"] if run["split"] == "test"]
    assert sorted(run["name"] for run in tested) == sorted(NAMES)
    assert [run["name"] for run in results["runs"] if run["stage"] == "search"] == 2 * ["Probe"]
    client = MlflowClient(f"sqlite:///{mixed.out}/mlflow.db")
    tracked = client.search_runs([results["mlflow"]["experiment_id"]])
    for run in tested:
        assert (
            read_embeddings(mixed.out / "trials" / run["trial"] / "test.npz").model == run["model"]
        )
        (logged,) = (each for each in tracked if each.data.tags.get("model") == run["model"])
        assert logged.data.metrics["test/relative_align"] == run["relative_align"]
        assert run["name"] in (mixed.out / "report.html").read_text()


@pytest.mark.parametrize("name", ["dinov2-parts", "Probe"])
def test_a_trials_folder_embeds_again(mixed, cli, tiny_photos, tmp_path, name):
    run = next(r for r in mixed.results["runs"] if (r["name"], r["split"]) == (name, "test"))
    trial = mixed.out / "trials" / run["trial"]
    code = ["--method", f"{trial}/method.py:Probe"] if name == "Probe" else []
    flags = ["--checkpoint", trial, *code, "--split", "test", "--out", tmp_path / "test.npz"]
    assert cli("embed", tiny_photos, *flags).code == 0
    again, kept = (read_embeddings(folder / "test.npz") for folder in (tmp_path, trial))
    assert again.vectors == pytest.approx(kept.vectors, abs=1e-5)
