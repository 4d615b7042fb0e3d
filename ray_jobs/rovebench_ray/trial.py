"""One trial under Ray Tune: train with Ray Train, free the workers, then score."""

import os
import tempfile
import time
from pathlib import Path
from typing import Any

from ray import train
from ray.exceptions import RayError

from rovebench.embeddings import read_embeddings
from rovebench.errors import RovebenchError
from rovebench.phylo.sample_files import write_tree_sample
from rovebench.phylo.settings import InferenceSettings
from rovebench.phylo.tree_files import format_newick
from rovebench.scores.evaluation import evaluate
from rovebench.tracking.records import Trial, TrialRecord
from rovebench_ray.failures import last_words, lasting_cause
from rovebench_ray.job import Job
from rovebench_ray.trainer import trainer_for

_ATTEMPTS = 4


def run_trial(tune_config: dict[str, Any], job: Job) -> None:
    """Leave the trial's record in the sweep's folder, whether it finishes or fails."""
    started = time.perf_counter()
    os.environ["CUDA_VISIBLE_DEVICES"] = ""  # this process owns no GPU, but faiss would take one
    trial = Trial.model_validate_json(tune_config["trial"])
    record = job.folder.record_of(trial) or TrialRecord(trial=trial, status="failed")
    try:
        if not record.trained:
            record = _train(job, trial)
        (job.folder.checkpoints / trial.id).remove()
        record = _score(job, record)
        record.seconds["total"] = time.perf_counter() - started
    except Exception as error:  # whatever went wrong, the other trials go on
        message = str(error) if isinstance(error, RovebenchError) else repr(error)
        record = record.failed(message)
    job.folder.save_record(record)


def _train(job: Job, trial: Trial) -> TrialRecord:
    errors: list[BaseException] = []
    for _ in range(_ATTEMPTS):
        try:
            trainer_for(job, trial).fit()
        except (train.TrainingFailedError, RayError) as error:  # the latter is the controller's
            errors = list(getattr(error, "worker_failures", {}).values()) or [error]
            if cause := lasting_cause(errors, job.config, trial):
                raise RovebenchError(cause) from error
            if "CheckpointManagerInitializationError" in f"{error} {error!r}":
                # Ray Train's list of checkpoints is torn, by a kill or a full disk. Start over.
                (job.folder.checkpoints / trial.id).remove()
        else:
            record = job.folder.record_of(trial)
            if record is None or not record.trained:
                raise RovebenchError(
                    f"The worker's files are not in {job.folder.storage}. On a cluster, give a "
                    "--storage that all machines share, such as s3://BUCKET/FOLDER."
                )
            return record
    raise RovebenchError(last_words(errors, _ATTEMPTS))


def _score(job: Job, record: TrialRecord) -> TrialRecord:
    started = time.perf_counter()
    trial, dataset, config = record.trial, job.dataset, job.config
    files = job.folder.files_of(trial)
    inference = InferenceSettings(
        engine=config.tree_engine,
        moves=config.tree_moves,
        seed=trial.seed,
        threads=job.allotment.threads,
    )
    scores, converged = {}, {}
    for split in trial.splits:
        with tempfile.TemporaryDirectory() as name:
            file, trees = Path(name, f"{split}.npz"), Path(name, "trees")
            file.write_bytes((files / file.name).read())
            result = evaluate(
                read_embeddings(file),
                dataset.reference,
                protocol=job.protocol,
                inference=inference,
                dataset_species=len(dataset.species),
                genera=dataset.genera,
            )
            scores[split] = dict(result.scores)
            if result.sample and result.scored_tree and result.reference:
                converged[split] = result.sample.converged
                write_tree_sample(result.sample, trees)
                for stem, tree in (("scored", result.scored_tree), ("reference", result.reference)):
                    (trees / f"{stem}.nwk").write_text(format_newick(tree) + "\n", "utf-8")
                (files / f"{split}_trees").upload(trees)
        if job.protocol.best_epoch == "each_split" and record.curves:
            scores[split]["nmi"] = max(point[f"{split}_nmi"] for point in record.curves[1:])
    seconds = record.seconds | {"scoring": time.perf_counter() - started}
    ended = {"status": "finished", "error": None, "scores": scores, "converged": converged}
    return record.model_copy(update=ended | {"seconds": seconds, "tree_moves": config.tree_moves})
