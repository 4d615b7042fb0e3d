"""The ready files of the paper's tables, each at a tiny size."""

import json
import subprocess

import pytest
from mlflow import MlflowClient

from rovebench.tracking.mlflow_runs import tracking_uri
from tests.data.releases import install_tiny
from tests.methods.shapes import write_shapes
from tests.ray_jobs.conftest import PROGRAM

pytestmark = pytest.mark.xdist_group("experiments")


@pytest.fixture
def experiment(tmp_path):
    def run(*words):
        command = [*PROGRAM, *map(str, words), "--out=out", "--seeds=1", "--image-size=32"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=900)
        assert done.returncode == 0, done.stderr
        return done.stdout, json.loads((tmp_path / "out" / "results.json").read_text())

    return run


def last_line_with(text, *words):
    return [line for line in text.splitlines() if all(word in line for word in words)][-1]


def test_table_2_catches_a_planted_leak(experiment, tiny_backbone, tmp_path, page):
    data = write_shapes(tmp_path / "shapes", leaking=True)
    small = ["--epochs=6", "--batch-size=16", "--learning-rate=0.02"]
    shown, results = experiment(
        "classify", "table2", "--data", data, "--backbone", tiny_backbone, *small
    )
    assert [found["verdict"] for found in results["background_check"]] == ["leak"]
    assert "LEAK" in shown
    assert "99.1 ± 0.3" in last_line_with(shown, "resnet18", "whole photos")
    assert "90.9 ± 1.2" in last_line_with(shown, "resnet18", "specimens alone")
    assert last_line_with(shown, "chance", "nothing").split()[-2:] == ["25.0", "100.0"]

    page.goto((tmp_path / "out" / "report.html").as_uri())
    assert "90.9 ± 1.2" in page.locator("#test tr", has_text="specimens alone").inner_text()
    assert "LEAK" in page.inner_text("body")


def test_table_3_goes_to_mlflow(experiment, tmp_path):
    install_tiny("rove-tree-11", tmp_path)
    small = ["--backbone=efficientnet_b0", "--epochs=1", "--learning-rate=0.01"]
    shown, results = experiment("classify", "table3", *small)
    assert "91.9 ± 1.8" in last_line_with(shown, "species", "efficientnet_b0")
    assert "99.1 ± 0.2" in last_line_with(shown, "genus", "efficientnet_b0")

    client = MlflowClient(tracking_uri(tmp_path / "out"))
    runs = client.search_runs([results["mlflow"]["experiment_id"]], "params.stage = 'final'")
    assert {run.data.params["rank"]: run.data.metrics["test/top_5"] for run in runs} == {
        run["settings"]["rank"]: run["top_5"] for run in results["runs"] if run["split"] == "test"
    }
    assert len(runs) == 2


@pytest.mark.parametrize(
    ("file", "dataset", "splits", "published"),
    [
        ("table4", "rove-tree-11", ["val", "test"], ["56.0 ± 1.1", "4.9 ± 0.8"]),
        ("table4-cub", "cub200", ["test"], ["34.8 ± 3.0", "15.9 ± 2.0"]),
    ],
)
def test_table_4(experiment, tiny_backbone, tmp_path, file, dataset, splits, published):
    install_tiny(dataset, tmp_path)
    small = ["--loss=lifted", "--epochs=3", "--batch-size=8", "--tree-moves=20000"]
    shown, results = experiment("run", file, "--backbone", tiny_backbone, *small)
    assert (results["protocol"], results["dataset"]["name"]) == ("paper-2022", dataset)
    assert [run["split"] for run in results["runs"]] == splits
    assert all(figure in last_line_with(shown, "lifted") for figure in published)

    test = results["runs"][-1]
    record = json.loads((tmp_path / "out" / "trials" / test["trial"] / "trial.json").read_text())
    for score in ("nmi", "recall_at_1"):  # as in the paper, each is the best of any epoch
        best = max(point[f"test_{score}"] for point in record["curves"][1:])
        assert test[score] == pytest.approx(best)
