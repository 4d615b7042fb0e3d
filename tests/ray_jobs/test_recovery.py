"""One sweep on S3 and an MLflow server, whose real processes are killed in turn."""

import json
import os
import signal
import time
from contextlib import suppress

import psutil
import pytest
from mlflow import MlflowClient

from rovebench.storage import Storage
from tests.servers import mlflow_server, running, wait_for

STORAGE = "s3://lab/sweeps/first"


@pytest.fixture
def platform(s3, tiny_photos, tmp_path, monkeypatch):
    for name, value in s3.items():
        monkeypatch.setenv(name, value)
    Storage("s3://lab/datasets/beetles").upload(tiny_photos)
    flags = ["--backend-store-uri", f"sqlite:///{tmp_path}/server.db"]
    with mlflow_server(tmp_path, *flags, "--artifacts-destination", "s3://lab/mlflow") as address:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", address)
        monkeypatch.setenv("ROVEBENCH_CACHE", str(tmp_path / "cache"))
        yield MlflowClient(address)


def files(pattern):
    return {
        name: info.mtime_ns for name, info in Storage(STORAGE).files().items() if pattern in name
    }


def worker_of(driver):
    """The fork of the process that holds the imports."""
    descendants = psutil.Process(driver.pid).children(recursive=True)
    return next(each for each in descendants if "forkserver" in " ".join(each.parent().cmdline()))


def paused_at_a_new_checkpoint(driver, loss):
    """Let the worker run by moments, or a trial so short could end before it is disturbed."""

    def checkpoints():
        return [(Storage(STORAGE) / name).read() for name in files(f"checkpoints/{loss}")]

    before, worker = checkpoints(), wait_for(lambda: worker_of(driver))
    worker.suspend()
    while checkpoints() == before:
        worker.resume()
        time.sleep(0.05)
        worker.suspend()
    return worker


def alive(process):
    return process.is_running() and process.status() != psutil.STATUS_ZOMBIE


def end(driver, paused, stop):
    """Signal the driver, and see that no process outlives it."""
    descendants = psutil.Process(driver.pid).children(recursive=True)
    task = paused.parent().parent()
    stop()
    code = driver.wait(120)
    wait_for(lambda: not alive(task), 120)
    with suppress(psutil.NoSuchProcess):
        paused.resume()
    wait_for(lambda: not any(map(alive, descendants)), 120)
    return code


def test_a_sweep_survives_a_lost_worker_ctrl_c_and_a_dead_driver(
    platform, command, sweep, undisturbed, tmp_path
):
    settings = {"data": "s3://lab/datasets/beetles", "storage": STORAGE}
    settings |= {"checkpoint_seconds": 0, "concurrent_trials": 1}
    out, log = tmp_path / "out", tmp_path / "log"

    with running(command(out, **settings), log) as driver:
        wait_for(lambda: "[1/3]" in log.read_text())
        paused_at_a_new_checkpoint(driver, "margin").kill()
        wait_for(lambda: "[2/3]" in log.read_text())
        worker = paused_at_a_new_checkpoint(driver, "multisimilarity")
        assert end(driver, worker, lambda: os.killpg(driver.pid, signal.SIGINT)) == 130
    assert "The same command continues" in log.read_text()
    assert "Traceback" not in log.read_text()
    finished = files("trials/")

    with running(command(out, **settings), log) as driver:
        end(driver, paused_at_a_new_checkpoint(driver, "multisimilarity"), driver.kill)

    last = sweep(out, **settings)
    assert last.code == 0, last.stderr
    for rows in ("runs", "controls"):
        assert last.results[rows] == undisturbed.results[rows]
    assert finished.items() <= files("trials/").items()  # not written again
    for run in last.results["runs"]:
        record = json.loads((Storage(STORAGE) / "trials" / run["trial"] / "trial.json").read())
        assert record["machine"]["resumed_after_epoch"] > 0
    assert not files("checkpoints/")

    runs = platform.search_runs([platform.get_experiment_by_name("rovebench").experiment_id])
    assert [run.info.status for run in runs] == ["FINISHED"] * 4
    for run in runs:
        if "seed" in run.info.run_name:
            curve = platform.get_metric_history(run.info.run_id, "training/train_loss")
            assert sorted(point.step for point in curve) == list(range(3, 37, 3))
    assert (
        sum(name.endswith("model.safetensors") for name in Storage("s3://lab/mlflow").files()) == 3
    )
