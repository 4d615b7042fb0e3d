"""A table of scores in the terminal."""

from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table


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
    wide = type(console)(file=console.file, width=2000, markup=False, emoji=False, highlight=False)
    wide.print(shown, "")
