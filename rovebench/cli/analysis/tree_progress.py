"""Tree inference under a progress bar, for `tree` and `evaluate`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.progress import BarColumn, TimeElapsedColumn
from rich.progress import Progress as ProgressBar

from rovebench.cli.output import stderr
from rovebench.phylo.engines.inference import infer_tree
from rovebench.phylo.posterior.sample import Progress, TreeSample
from rovebench.phylo.posterior.settings import InferenceSettings
from rovebench.phylo.traits import TraitMatrix


def _new_bar() -> ProgressBar:
    columns = "{task.description}", BarColumn(), TimeElapsedColumn()
    return ProgressBar(*columns, console=stderr, transient=True, disable=not stderr.is_terminal)


def infer_with_progress(
    matrix: TraitMatrix, settings: InferenceSettings, *, warn: bool = True
) -> TreeSample:
    with _new_bar() as bar:
        task = bar.add_task("Starting", total=None)

        def show(progress: Progress) -> None:
            text = f"{progress.moves:,} of at most {progress.most_moves:,} moves"
            if progress.diagnostics:
                text += f", clade gap {progress.diagnostics.clade_gap:.2f}"
            bar.update(task, description=text, completed=progress.moves, total=progress.most_moves)

        return infer_tree(matrix, settings, on_progress=show, warn=warn)


@contextmanager
def step_progress() -> Iterator[Callable[[str, int, int], None]]:
    """Yield a callback whose bar shows only during a step, and so never beside the inference's."""
    bar = _new_bar()
    task = bar.add_task("")

    def show(step: str, done: int, total: int) -> None:
        if not bar.live.is_started:
            bar.reset(task, description=step, total=total)
            bar.start()
        bar.update(task, completed=done)
        if done >= total:
            bar.live.stop()

    try:
        yield show
    finally:
        bar.live.stop()
