from types import SimpleNamespace

import pytest
import torch
from ray.exceptions import ActorDiedError, OutOfMemoryError, WorkerCrashedError
from ray.train.v2._internal.exceptions import WorkerHealthCheckFailedError

from rovebench.errors import RovebenchError
from rovebench.methods.settings import Recipe
from rovebench.storage import Storage
from rovebench.tracking.records import Trial
from rovebench.workflows.sweep.config import SweepConfig
from rovebench_ray import worker
from rovebench_ray.failures import WorkerDiedError, last_words, lasting_cause

CONFIG = SweepConfig(data="a", out="b", workers=2)
TRIAL = Trial(recipe=Recipe(), weights="random", seed=0, stage="final")
REMEDY = r"out of memory with 56 photos.*--chunk-size 14"


def test_a_failed_allocation_ends_the_trial_with_a_remedy(monkeypatch):
    monkeypatch.setattr(worker, "_train", lambda *_: torch.empty(2**58, dtype=torch.uint8))
    job = SimpleNamespace(config=CONFIG, allotment=SimpleNamespace(threads=torch.get_num_threads()))
    with pytest.raises(RovebenchError, match=REMEDY) as failure:
        next(worker.train_trial(job, TRIAL))
    others = RuntimeError("Connection reset by peer")
    assert lasting_cause([others, failure.value], CONFIG, TRIAL) == str(failure.value)


def test_a_kill_by_rays_memory_monitor_gets_the_same_remedy():
    for error in (
        OutOfMemoryError("low"),
        WorkerHealthCheckFailedError("", OutOfMemoryError("low")),
    ):
        assert "--chunk-size 14" in lasting_cause([error], CONFIG, TRIAL)


@pytest.mark.parametrize(
    "error",
    [WorkerHealthCheckFailedError("", ActorDiedError()), WorkerCrashedError(), WorkerDiedError()],
)
def test_a_dead_worker_is_worth_another_attempt_and_finally_explained(error):
    assert lasting_cause([error], CONFIG, TRIAL) is None
    assert "lack of memory" in last_words([error], 4)


@pytest.mark.parametrize("text", ["", '{"latest_checkp', '{"latest_checkpoint_result": null}'])
def test_a_torn_or_empty_list_of_checkpoints_starts_the_trial_over(tmp_path, text):
    (tmp_path / "checkpoint_manager_snapshot.json").write_text(text)
    assert worker.last_checkpoint(Storage(str(tmp_path))) is None
