"""A sweep and the services. tests/jobs has one that they score."""

import shutil
from functools import partialmethod

import pytest

from rovebench.data.opening import read_dataset
from rovebench.storage import Storage
from rovebench.tracking.records import TrialRecord
from rovebench.tracking.sweep_folder import SweepFolder
from rovebench.workflows.sweep.allotment import Allotment
from rovebench.workflows.sweep.config import SweepConfig
from rovebench.workflows.sweep.embedding_trials import EmbeddingTrials
from rovebench.workflows.sweep.parts import Part
from rovebench_ray.scorer import Scorer
from rovebench_ray.trial import run_trial
from rovebench_service.client import ServiceClient
from tests.servers import free_ports


@pytest.fixture
def nowhere():
    return f"http://127.0.0.1:{free_ports(1)[0]}"


@pytest.mark.parametrize("service", ["evaluation_url", "phylogeny_url"])
def test_a_service_that_is_down_costs_no_training(
    undisturbed, tiny_photos, tmp_path, monkeypatch, nowhere, service
):
    monkeypatch.setattr(
        ServiceClient, "__init__", partialmethod(ServiceClient.__init__, patience=0.2)
    )
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")  # so that the trial's change is undone
    folder = SweepFolder(Storage(str(shutil.copytree(undisturbed.out, tmp_path / "out"))))
    done = TrialRecord.model_validate(undisturbed.record(undisturbed.results["runs"][0]["trial"]))
    folder.save_record(done.model_copy(update={"status": "trained", "scores": {}}))

    def attempt(scorer):  # with no backbone and no Ray, it cannot train again
        config, share = SweepConfig(data="a", out="b"), Allotment(1, 1, 0, 1)
        job = EmbeddingTrials(
            config, folder, share, [Part("a", read_dataset(tiny_photos))], {}, {}, scorer
        )
        run_trial({"trial": done.trial.model_dump_json()}, job)
        return folder.record_of(done.trial)

    failed = attempt(Scorer(token="secret", **{service: nowhere}))
    assert failed.status == "failed"
    assert "does not answer" in failed.error
    assert "trained model is kept" in failed.error
    assert attempt(Scorer()).scores == done.scores


def test_a_wrong_address_or_no_token_stops_a_sweep_before_it_trains(
    cli, command, tmp_path, monkeypatch, nowhere
):
    monkeypatch.setenv("ROVEBENCH_EVALUATION_URL", nowhere)
    assert "Set ROVEBENCH_SERVICE_TOKEN" in cli(*command(tmp_path)[3:]).stderr
    monkeypatch.setenv("ROVEBENCH_SERVICE_TOKEN", "secret")
    assert f"{nowhere} does not answer" in cli(*command(tmp_path)[3:]).stderr
    assert not list(tmp_path.iterdir())
