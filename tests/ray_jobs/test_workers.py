"""Two real Ray Train workers, on a cluster that the sweep did not start."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest

from rovebench.methods.losses import LOSSES
from tests.servers import running, wait_for


@pytest.fixture(scope="module")
def cluster(tiny_photos, tiny_backbone, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    command = [
        sys.executable,
        Path(__file__).with_name("two_workers.py"),
        tiny_photos,
        tiny_backbone,
    ]
    with running([*command, folder], folder / "log", {"CUDA_VISIBLE_DEVICES": ""}) as head:
        wait_for(lambda: head.poll() is not None or (folder / "cluster.json").read_text())
        assert head.poll() is None, (folder / "log").read_text()
        yield {file.stem: json.loads(file.read_text()) for file in folder.glob("*.json")}


@pytest.mark.parametrize("loss", [*LOSSES, "ProxyAnchorLoss", "CosFaceLoss"])
def test_two_workers_give_the_gradients_and_parameters_of_one(cluster, loss):
    for worker in (cluster["worker0"], cluster["worker1"]):
        assert worker["count"] == 2
        assert worker["errors"][loss] < 1e-7


def test_two_workers_embed_each_photo_once(cluster):
    # Seven photos, and then a split of one.
    assert cluster["worker0"]["embedded"] == [0, 1, 2]
    assert cluster["worker1"]["embedded"] == [3, 4, 5, 6, 0]
    for worker in (cluster["worker0"], cluster["worker1"]):
        assert max(worker["errors"]["7 photos"], worker["errors"]["1 photos"]) < 1e-12


def test_the_papers_protocol_with_two_workers_on_a_running_cluster(cluster, sweep, tmp_path):
    settings = {"protocol": "paper-2022", "workers": 2, "loss": "lifted", "epochs": 4}
    done = sweep(tmp_path, variables=cluster["cluster"], **settings)
    assert done.code == 0, done.stderr
    assert "Align (paper)" in done.stdout
    for run in done.results["runs"]:
        record, split = done.record(run["trial"]), run["split"]
        assert record["machine"]["workers"] == 2
        for score in ("recall_at_1", "nmi"):
            assert run[score] == max(point[f"{split}_{score}"] for point in record["curves"][1:])
        ids = np.load(tmp_path / "trials" / run["trial"] / f"{split}.npz")["ids"]
        assert len(set(ids)) == len(ids) == 5 * len(done.results["dataset"]["splits"][split])
