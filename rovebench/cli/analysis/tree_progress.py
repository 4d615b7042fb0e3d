"""Progress with the time left: a bar on a terminal, and elsewhere a line now and then."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from rich.progress import BarColumn
from rich.progress import Progress as ProgressBar

from rovebench.cli.output import stderr
from rovebench.phylo.engines.inference import infer_tree
from rovebench.phylo.posterior.sample import Progress, TreeSample
from rovebench.phylo.posterior.settings import InferenceSettings
from rovebench.phylo.traits import TraitMatrix

SECONDS_BETWEEN_LINES = 30.0
_SECONDS_TO_JUDGE_PACE = 1.0


class _Meter:
    """One step's progress. Its pace is that since the first report, as a step may be continued."""

    def __init__(self) -> None:
        self._bar = ProgressBar(
            *(BarColumn(20), "{task.description}"),
            console=stderr,
            transient=True,
            disable=not stderr.is_terminal,
        )
        self._task = self._bar.add_task("Starting", total=None)
        self._first: tuple[float, int] | None = None
        self._last_line = time.monotonic()
        self._bar.start()

    def time_until(self, goal: int, done: int) -> str | None:
        since, before = self._first = self._first or (time.monotonic(), done)
        if done <= before or (spent := time.monotonic() - since) < _SECONDS_TO_JUDGE_PACE:
            return None
        return _duration(spent * max(goal - done, 0) / (done - before))

    def show(self, text: str, done: int, total: int) -> None:
        self._bar.update(self._task, description=text, completed=done, total=total)
        if not stderr.is_terminal and time.monotonic() - self._last_line >= SECONDS_BETWEEN_LINES:
            stderr.print(text, soft_wrap=True)
            self._last_line = time.monotonic()

    def close(self) -> None:
        self._bar.live.stop()


def _duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def infer_with_progress(
    matrix: TraitMatrix,
    settings: InferenceSettings,
    *,
    checkpoint: Path | None = None,
    warn: bool = True,
) -> TreeSample:
    def show(progress: Progress) -> None:
        done, goal = progress.moves, progress.next_check or progress.most_moves
        text = f"Sampling: {done:,} moves"
        if left := meter.time_until(goal, done):
            text += f", {left} left"
            if (most := meter.time_until(progress.most_moves, done)) != left:
                text += f" if the chains agree, at most {most}"
        if progress.diagnostics:
            text += f"; clade deviation {progress.diagnostics.clade_deviation:.3f}"
        meter.show(text, done, goal)

    with closing(_Meter()) as meter:
        return infer_tree(matrix, settings, on_progress=show, checkpoint=checkpoint, warn=warn)


@contextmanager
def step_progress() -> Iterator[Callable[[str, int, int], None]]:
    """Yield a callback whose bar shows only during a step, and so never beside the inference's."""
    meter: _Meter | None = None

    def show(step: str, done: int, total: int) -> None:
        nonlocal meter
        meter = meter or _Meter()
        left = meter.time_until(total, done)
        meter.show(
            f"{step}: {done:,} of {total:,}" + (f", {left} left" if left else ""), done, total
        )
        if done >= total:
            meter.close()
            meter = None

    try:
        yield show
    finally:
        if meter:
            meter.close()
