"""A sweep's results in the terminal."""

from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table

from rovebench.report.sweep.table import caveats, chosen_hyperparameters, result_tables
from rovebench.tracking.results import Results


def print_table(
    console: Console,
    title: str,
    header: Sequence[str],
    rows: Sequence[Sequence[str]],
    dimmed: Sequence[bool],
    name_columns: int,
) -> None:
    shown = Table(
        title=title, title_justify="left", box=box.SIMPLE_HEAD, padding=0, show_edge=False
    )
    for at, text in enumerate(header):
        shown.add_column(f" {text}", justify="left" if at < name_columns else "right", no_wrap=True)
    for row, dim in zip(rows, dimmed, strict=True):
        shown.add_row(*(f" {cell}" for cell in row), style="dim" if dim else None)
    # Never cut a figure short: a narrow terminal wraps the lines instead.
    wide = type(console)(file=console.file, width=200, markup=False, emoji=False, highlight=False)
    wide.print(shown, "")


def print_results(results: Results, console: Console) -> None:
    dataset = results.dataset
    for table in result_tables(results):
        species = len(dataset.splits[table.split])
        title = f"{table.title}: {species} species of {dataset.name}, {results.protocol}"
        rows = [
            [row.rank, row.name + ("" if row.converged else "*"), *table.cells(row)]
            for row in table.rows
        ]
        controls = [row.control for row in table.rows]
        print_table(console, title, ["#", "Method", *table.header], rows, controls, 2)
    notes = ["Means and 95% intervals over seeds; = marks methods that they cannot tell apart."]
    if table.lower_is_better:
        notes.append("Relative align: 0 is the reference tree, 1 is chance.")
    notes += [
        f"Chosen for {name}: {values}" for name, values in chosen_hyperparameters(results).items()
    ]
    for note in [*notes, *caveats(results)]:
        console.print(note, soft_wrap=True)
