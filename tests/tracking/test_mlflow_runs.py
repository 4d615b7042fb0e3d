import pytest

from rovebench.errors import RovebenchError
from rovebench.methods.settings import Recipe
from rovebench.storage import Storage
from rovebench.tracking.mlflow_runs import MlflowClient, Tracker, tracking_uri
from rovebench.tracking.records import Trial, TrialRecord

TRIAL = Trial(recipe=Recipe(), weights="random", seed=0, stage="final")
CURVES = [{"epoch": epoch, "step": 5 * epoch, "val_map_at_r": epoch / 4} for epoch in range(3)]


def tracker(out, sweep_id="abc"):
    return Tracker(out, Storage(str(out)), sweep_id=sweep_id, settings={}, provenance={}, tags={})


def test_a_store_that_fails_midway_costs_nothing_and_is_filled_in_later(tmp_path, caplog):
    record = TrialRecord(
        trial=TRIAL, status="finished", curves=CURVES, scores={"test": {"nmi": 0.5}}
    )
    files = Storage(str(tmp_path / "trial"))
    (files / "model.safetensors").write(b"weights")
    first = tracker(tmp_path)
    first.log_point(TRIAL, CURVES[0])
    (tmp_path / "mlartifacts").write_text("in the way")
    first.log_record(record, files)
    assert "MLflow failed" in caplog.text

    (tmp_path / "mlartifacts").unlink()
    tracker(tmp_path).log_record(record, files)
    client = MlflowClient(tracking_uri(tmp_path))
    (run,) = client.search_runs(["1"], "params.seed = '0'")
    assert (run.info.status, run.data.metrics["test/nmi"]) == ("FINISHED", 0.5)
    curve = client.get_metric_history(run.info.run_id, "training/val_map_at_r")
    assert sorted(point.step for point in curve) == [0, 5, 10]
    assert [file.path for file in client.list_artifacts(run.info.run_id)] == ["model.safetensors"]


def test_sweeps_that_share_a_database_keep_their_own_files(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/shared.db")
    (report := tmp_path / "report.html").write_text("")
    for name, nmi in (("a", 0.1), ("b", 0.2), ("b", 0.3)):
        tracker(tmp_path / name, name).finish([report], {"margin": {"nmi": nmi}})
    assert all(len(list(tmp_path.glob(f"{name}/**/report.html"))) == 1 for name in "ab")
    runs = MlflowClient().search_runs(["1", "2"])
    assert sorted(run.data.metrics["margin/nmi"] for run in runs) == [0.1, 0.3]


def test_a_store_that_cannot_be_used_is_refused_before_any_training(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "nonsense://store")
    with pytest.raises(RovebenchError, match="Check MLFLOW_TRACKING_URI"):
        tracker(tmp_path)
