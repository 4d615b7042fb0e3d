"""One trial under Ray Tune: train with Ray Train, free the workers, then score."""

import os
import time
from typing import Any

from ray import train
from ray.exceptions import RayError

from rovebench.errors import RovebenchError
from rovebench.tracking.records import Trial, TrialRecord
from rovebench.workflows.sweep.trials import Trials
from rovebench_ray.failures import last_words, lasting_cause
from rovebench_ray.trainer import trainer_for

_ATTEMPTS = 4


def run_trial(tune_config: dict[str, Any], trials: Trials) -> None:
    """Leave the trial's record in the sweep's folder, whether it finishes or fails."""
    started = time.perf_counter()
    os.environ["CUDA_VISIBLE_DEVICES"] = ""  # this process owns no GPU, but faiss would take one
    trial = Trial.model_validate_json(tune_config["trial"])
    record = trials.folder.record_of(trial) or TrialRecord(trial=trial, status="failed")
    try:
        if not record.trained:
            record = _train(trials, trial)
        (trials.folder.checkpoints / trial.id).remove()
        trained = time.perf_counter()
        record = trials.score(record).model_copy(update={"status": "finished", "error": None})
        ended = time.perf_counter()
        record.seconds |= {"scoring": ended - trained, "total": ended - started}
    except Exception as error:  # whatever went wrong, the other trials go on
        message = str(error) if isinstance(error, RovebenchError) else repr(error)
        record = record.failed(message)
    trials.folder.save_record(record)


def _train(trials: Trials, trial: Trial) -> TrialRecord:
    errors: list[BaseException] = []
    for _ in range(_ATTEMPTS):
        try:
            trainer_for(trials, trial).fit()
        except (train.TrainingFailedError, RayError) as error:  # the latter is the controller's
            errors = list(getattr(error, "worker_failures", {}).values()) or [error]
            if cause := lasting_cause(errors, trials.config, trial):
                raise RovebenchError(cause) from error
            if "CheckpointManagerInitializationError" in f"{error} {error!r}":
                # Ray Train's list of checkpoints is torn, by a kill or a full disk. Start over.
                (trials.folder.checkpoints / trial.id).remove()
        else:
            record = trials.folder.record_of(trial)
            if record is None or not record.trained:
                raise RovebenchError(
                    f"The worker's files are not in {trials.folder.storage}. On a cluster, give a "
                    "--storage that all machines share, such as s3://BUCKET/FOLDER."
                )
            return record
    raise RovebenchError(last_words(errors, _ATTEMPTS))
