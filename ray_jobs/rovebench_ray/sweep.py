"""A sweep from start to end."""

import json
import logging
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from rich.console import Console

from rovebench.data.dataset import Dataset
from rovebench.data.reading import read_dataset
from rovebench.errors import InputError
from rovebench.learning.backbones import Backbone, fetch_backbone
from rovebench.protocols import protocol_named
from rovebench.report.page import report_page
from rovebench.report.table import result_table
from rovebench.storage import Storage, local_copy
from rovebench.tracking.mlflow_runs import Tracker
from rovebench.tracking.records import Trial, TrialRecord
from rovebench.tracking.results import collect_results, versions
from rovebench.tracking.sweep_folder import SweepFolder, SweepState, open_sweep
from rovebench_ray.cluster import allot, cluster_address, ray_session
from rovebench_ray.config import SweepConfig
from rovebench_ray.job import Job
from rovebench_ray.preflight import check_setup, warn_of_short_training
from rovebench_ray.progress import SweepProgress
from rovebench_ray.schedule import Schedule

logger = logging.getLogger(__name__)


def run_sweep(config: SweepConfig, console: Console) -> dict[str, Any]:
    """Run the trials that the sweep still lacks, write its files, and return its results."""
    check_setup(config)
    dataset = read_dataset(
        local_copy(config.data).absolute(),
        split_seed=config.split_seed,
        skip_unreadable=config.skip_unreadable,
    )
    warn_of_short_training(config, dataset)
    backbone = fetch_backbone(
        config.backbone, image_size=config.image_size, pretrained=config.pretrained
    )
    provenance = {"dataset_fingerprint": dataset.fingerprint, "flip": dataset.flip}
    identity = {"backbone": backbone.architecture.name, "weights": backbone.origin}
    identity |= config.identity() | provenance

    out = Path(config.out)
    folder, local = (
        SweepFolder(Storage(place)) for place in (config.storage or config.out, config.out)
    )
    with _alone_in(out):
        state = open_sweep(folder, local, identity)
        tracker = Tracker(
            out,
            folder.storage,
            sweep_id=state.id,
            settings=identity,
            provenance=provenance | {"protocol": config.protocol},
            tags={"dataset": dataset.name} | {f"version.{n}": v for n, v in versions().items()},
        )
        try:
            records = _run_trials(config, dataset, backbone, folder, state, tracker, console)
        except BaseException:
            tracker.abandon()
            logger.warning("The sweep stopped. The same command continues it from where it is.")
            raise
        settings = identity | {"tree_moves": config.tree_moves}
        results = collect_results(dataset, protocol_named(config.protocol), settings, records)
        text = json.dumps(results, indent=1, ensure_ascii=False, allow_nan=False) + "\n"
        for storage in (local.storage, folder.storage):
            (storage / "results.json").write(text.encode())
        page = report_page(results, records, folder)
        for storage in (local.storage, folder.storage):
            (storage / "report.html").write(page.encode())
        means = {
            f"test/{row.name}": {score: interval.mean for score, interval in row.scores.items()}
            for row in result_table(results, "test").rows
        }
        tracker.finish([out / "results.json", out / "report.html"], means)
    return results


@contextmanager
def _alone_in(out: Path) -> Iterator[None]:
    out.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(out / ".lock").acquire(blocking=False)
    except Timeout:
        raise InputError(
            f"Another sweep is running in {out}. Wait, or use another --out."
        ) from None
    with lock:
        yield


def _run_trials(
    config: SweepConfig,
    dataset: Dataset,
    backbone: Backbone,
    folder: SweepFolder,
    state: SweepState,
    tracker: Tracker,
    console: Console,
) -> list[TrialRecord]:
    def on_point(trial: Trial, point: Mapping[str, float]) -> None:
        progress.show_point(trial, point)
        to_mlflow.submit(tracker.log_point, trial, point)

    def on_record(record: TrialRecord) -> None:
        progress.show_record(record)
        to_mlflow.submit(tracker.log_record, record, folder.files_of(record.trial))

    progress = SweepProgress(console, Schedule.size(config))
    # Uploads go on one thread, in order: in Tune's loop, a slow one would stall every trial.
    with ThreadPoolExecutor(1) as to_mlflow:
        schedule = Schedule(config, backbone, folder, state, on_record)
        if schedule.has_work():
            with ray_session(cluster_address(config)), progress:
                import ray

                from rovebench_ray.tuning import run_schedule

                share = allot(config, [node["Resources"] for node in ray.nodes() if node["Alive"]])
                logger.info(
                    "Trials to run: %d, on %s, up to %d at a time.",
                    Schedule.size(config) - len(schedule.records),
                    "GPUs" if share.gpus else "the CPU",
                    share.concurrent_trials,
                )
                job = Job(config, dataset, ray.put(backbone), folder, share)
                run_schedule(job, schedule, on_point)
    if all(record.status != "failed" for record in schedule.records.values()):
        folder.checkpoints.remove()

    def place(record: TrialRecord) -> tuple[int, str, int]:
        loss = record.trial.recipe.loss
        return config.loss.index(loss) if loss else -1, record.trial.method, record.trial.seed

    return sorted(schedule.records.values(), key=place)
