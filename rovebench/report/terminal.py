"""A sweep's results in the terminal."""

from collections.abc import Mapping
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from rovebench.report.table import caveats, chosen_hyperparameters, result_table
from rovebench.tracking.results import SCORED_SPLITS


def print_results(results: Mapping[str, Any], console: Console) -> None:
    dataset = results["dataset"]
    for split in SCORED_SPLITS:
        table = result_table(results, split)
        title = (
            f"{table.title}: {len(dataset['splits'][split])} species of {dataset['name']}, "
            f"{results['protocol']}"
        )
        shown = Table(
            title=title, title_justify="left", box=box.SIMPLE_HEAD, padding=0, show_edge=False
        )
        shown.add_column("#", justify="right")
        shown.add_column("Loss", no_wrap=True)
        for column in table.columns:
            shown.add_column(f" {column.title}", justify="right", no_wrap=True)
        for row in table.rows:
            cells = (f" {column.text(row.scores.get(column.score))}" for column in table.columns)
            name = row.name + ("" if row.converged else "*")
            shown.add_row(row.rank, name, *cells, style="dim" if row.control else None)
        # Never cut a figure short: a narrow terminal wraps the lines instead.
        Console(file=console.file, width=120, markup=False, emoji=False, highlight=False).print(
            shown, ""
        )
    notes = ["Means and 95% intervals over seeds; = marks losses that they cannot tell apart."]
    if table.lower_is_better:
        notes.append("Relative align: 0 is the reference tree, 1 is chance.")
    notes += [
        f"Chosen for {loss}: {values}" for loss, values in chosen_hyperparameters(results).items()
    ]
    for note in [*notes, *caveats(results)]:
        console.print(note, soft_wrap=True)
