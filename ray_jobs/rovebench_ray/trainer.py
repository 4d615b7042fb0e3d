"""Setting up Ray Train for a trial."""

from typing import Any

from ray.train import CheckpointConfig, RunConfig, ScalingConfig
from ray.train.v2._internal.callbacks import DatasetsCallback
from ray.train.v2._internal.execution.callback import WorkerGroupCallback
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer
from ray.tune.integration.ray_train import TuneReportCallback

from rovebench.tracking.records import Trial
from rovebench.workflows.sweep.trials import Trials


class _NoDatasets(WorkerGroupCallback):
    def before_init_train_context(self, workers: list[Any]) -> dict[str, list[Any]]:
        return {"dataset_shard_provider": [None] * len(workers)}


class _Trainer(DataParallelTrainer):
    """Ray Train without the process that it starts, in every trial, for Ray Data."""

    def _create_default_callbacks(self) -> list[Any]:
        return [
            _NoDatasets() if isinstance(callback, DatasetsCallback) else callback
            for callback in super()._create_default_callbacks()
        ]


def trainer_for(trials: Trials, trial: Trial) -> DataParallelTrainer:
    """Call this inside the trial's Tune function, which the workers' reports then reach."""

    def train_loop() -> None:
        from rovebench_ray.worker import train_trial

        train_trial(trials, trial)

    # A lone worker needs no process group, and so only it spends seconds on importing torch.
    backend, workers = None, trials.workers_for(trial)
    if workers > 1:
        from ray.train.torch import TorchConfig

        backend = TorchConfig(backend="nccl" if trials.allotment.gpus else "gloo")
    share, checkpoints = trials.allotment, trials.folder.checkpoints
    resources = {"CPU": share.cpus} | ({"GPU": share.gpus} if share.gpus else {})
    # Training runs on a thread, where glibc otherwise maps each large tensor afresh.
    variables = {"MALLOC_ARENA_MAX": "1"} | ({} if share.gpus else {"CUDA_VISIBLE_DEVICES": ""})
    return _Trainer(
        train_loop,
        backend_config=backend,
        scaling_config=ScalingConfig(
            num_workers=workers, use_gpu=share.gpus > 0, resources_per_worker=resources
        ),
        run_config=RunConfig(  # type: ignore[call-arg]  # mypy sees the first Ray Train's
            name=trial.id,  # a trainer of the same name finds the last checkpoint
            storage_path=checkpoints.root,
            storage_filesystem=checkpoints.filesystem,
            checkpoint_config=CheckpointConfig(num_to_keep=2),
            callbacks=[TuneReportCallback()],  # type: ignore[list-item]
            worker_runtime_env={"env_vars": variables},
        ),
    )
