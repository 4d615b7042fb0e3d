"""Tree inference under a progress bar, for `tree` and `evaluate`."""

from rich.progress import BarColumn, TimeElapsedColumn
from rich.progress import Progress as ProgressBar

from rovebench.cli.output import stderr
from rovebench.phylo.inference import infer_tree
from rovebench.phylo.sample import Progress, TreeSample
from rovebench.phylo.settings import InferenceSettings
from rovebench.phylo.traits import TraitMatrix


def infer_with_progress(matrix: TraitMatrix, settings: InferenceSettings) -> TreeSample:
    columns = "{task.description}", BarColumn(), TimeElapsedColumn()
    with ProgressBar(
        *columns, console=stderr, transient=True, disable=not stderr.is_terminal
    ) as bar:
        task = bar.add_task("Starting", total=None)

        def show(progress: Progress) -> None:
            text = f"{progress.moves:,} of at most {progress.most_moves:,} moves"
            if progress.diagnostics:
                text += f", clade gap {progress.diagnostics.clade_gap:.2f}"
            bar.update(task, description=text, completed=progress.moves, total=progress.most_moves)

        return infer_tree(matrix, settings, on_progress=show)
