"""Telling a lost worker, which is worth another attempt, from a trial that cannot succeed."""

from collections.abc import Iterable

from ray.exceptions import OutOfMemoryError, WorkerCrashedError

from rovebench.errors import RovebenchError
from rovebench.tracking.records import Trial
from rovebench.workflows.sweep.settings import RunSettings


class WorkerError(Exception):
    """A lone worker's fault, which another attempt may not meet."""


class WorkerDiedError(WorkerError):
    pass


def out_of_memory(config: RunSettings, trial: Trial) -> str:
    if trial.recipe.rank:  # batch norm needs the whole batch
        return "A worker ran out of memory. Lower --concurrent-trials or --batch-size."
    if not trial.recipe.loss:
        return "A worker ran out of memory. Lower --concurrent-trials or --image-size."
    held = config.chunk_size or -(-trial.recipe.batch_size // config.workers)
    return (
        f"A worker ran out of memory with {held} photos at a time. Run the same command with "
        f"--chunk-size {max(1, held // 4)}, which keeps the whole batch's gradient, or with "
        "fewer --concurrent-trials."
    )


def lasting_cause(errors: Iterable[BaseException], config: RunSettings, trial: Trial) -> str | None:
    """Return the cause and the remedy of a failure that another attempt would meet too."""
    for error in errors:
        if isinstance(error, RovebenchError):
            return str(error)
        # Ray Train wraps what Ray itself reports, such as its memory monitor's kills.
        if isinstance(getattr(error, "health_check_failure", error), OutOfMemoryError):
            return out_of_memory(config, trial)
    return None


def last_words(errors: Iterable[BaseException], attempts: int) -> str:
    """Describe a failure that came back at every attempt."""
    error = next(iter(errors))
    if isinstance(error, WorkerDiedError | WorkerCrashedError) or hasattr(
        error, "health_check_failure"
    ):
        return (
            f"A worker died in each of {attempts} attempts. The usual cause is the system ending a "
            "process for lack of memory: run the same command with a small --chunk-size."
        )
    kind = "" if isinstance(error, WorkerError) else f"{type(error).__name__}: "
    return f"{kind}{error}".strip()
