from types import SimpleNamespace

import pytest
import torch
from ray.exceptions import ActorDiedError, OutOfMemoryError
from ray.train.v2._internal.exceptions import WorkerHealthCheckFailedError

from rovebench.errors import RovebenchError
from rovebench.methods.settings import Recipe
from rovebench.tracking.records import Trial
from rovebench.workflows.sweep.config import SweepConfig
from rovebench_ray import worker
from rovebench_ray.failures import last_words, lasting_cause

CONFIG = SweepConfig(data="a", out="b", workers=2)
TRIAL = Trial(recipe=Recipe(), weights="random", seed=0, stage="final")
REMEDY = r"out of memory with 56 photos.*--chunk-size 14"


def test_a_failed_allocation_ends_the_trial_with_a_remedy(monkeypatch):
    monkeypatch.setattr(worker, "_train", lambda *_: torch.empty(2**58, dtype=torch.uint8))
    job = SimpleNamespace(config=CONFIG, allotment=SimpleNamespace(threads=torch.get_num_threads()))
    with pytest.raises(RovebenchError, match=REMEDY) as failure:
        worker.train_trial(job, TRIAL)
    others = RuntimeError("Connection reset by peer")
    assert lasting_cause([others, failure.value], CONFIG, TRIAL) == str(failure.value)


def test_a_kill_by_rays_memory_monitor_gets_the_same_remedy():
    error = WorkerHealthCheckFailedError("", OutOfMemoryError("low"))
    assert "--chunk-size 14" in lasting_cause([error], CONFIG, TRIAL)


def test_a_dead_worker_is_worth_another_attempt_and_finally_explained():
    errors = [WorkerHealthCheckFailedError("", ActorDiedError())]
    assert lasting_cause(errors, CONFIG, TRIAL) is None
    assert "lack of memory" in last_words(errors, 4)
