"""Tables as spreadsheets and databases save them. See docs/files.md."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path

from rovebench.errors import InputError, listing
from rovebench.files import naming, read_text, warn_once
from rovebench.formats import refuse_known_format
from rovebench.tables.delimited import MOST_CELLS, SAMPLED_ROWS, TableRow, split_rows

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".tab", *WORKBOOK_SUFFIXES)
# As in `dwc:sex`, or the whole address of that term.
_VOCABULARY = re.compile(r"^(?:(?:dwc|ac|dc|dcterms):|https?://\S+/terms/)", re.IGNORECASE)


@dataclass(frozen=True)
class Table:
    """Cells are stripped of outer spaces, and every row is as long as the header."""

    path: Path
    header: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]
    lines: tuple[int, ...]  # where each row starts in the file

    def column(self, *names: str) -> list[str] | None:
        """Return the column under the first of these names that the header has, if any."""
        keys = [column_key(name) for name in self.header]
        for name in names:
            if keys.count(key := column_key(name)) > 1:
                raise InputError(f"{self.path} has several columns named {name!r}. Keep one.")
            if key in keys:
                index = keys.index(key)
                return [row[index] for row in self.rows]
        return None


def column_key(name: str) -> str:
    """Return what is left of a column's name without letter case, gaps and punctuation."""
    return re.sub(r"[\W_]+", "", _VOCABULARY.sub("", name)).casefold()


def read_table(path: Path | str, *, header_has: Collection[str]) -> Table:
    """Read a table whose header is the first row with at least one of the names in `header_has`.

    Rows above the header are titles. They and empty rows are passed over.
    """
    path = Path(path)
    keys = {
        column_key(name) for name in ([header_has] if isinstance(header_has, str) else header_has)
    }
    rows, separator = read_rows(path, lambda rows: _header_position(rows, keys) is not None)
    with naming(path):
        start = _header_position(rows, keys)
        if start is None:
            raise InputError(
                f"No row names a column {' or '.join(map(repr, header_has))}"
                + (f"; the first has {listing(map(repr, rows[0].cells), 8)}" if rows else "")
                + ". Add a header row."
            )
        header, body = squared(rows[start], rows[start + 1 :], separator)
    return Table(
        path,
        tuple(header),
        tuple(tuple(row.cells) for row in body),
        tuple(row.line for row in body),
    )


def read_rows(
    path: Path, has_header: Callable[[list[TableRow]], bool], *, text: str | None = None
) -> tuple[list[TableRow], str]:
    """Return the rows that are not empty, and the separator between their cells.

    `has_header` picks a workbook's sheet and a text's separator. Give `text` if it is at hand.
    """
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        from rovebench.tables.workbooks import read_sheets  # the services go without it

        sheets = read_sheets(path) or {"": []}
        name = max(sheets, key=lambda name: has_header(sheets[name]))
        if others := [repr(other) for other in sheets if other != name]:
            warn_once(f"{path}: the sheet {name!r} is read, and not {listing(others)}.")
        return sheets[name], ","
    if text is None:
        refuse_known_format(path)
        text = read_text(path)
    with naming(path):
        rows, separator = split_rows(text, has_header)
    for row in rows:
        lines = separator.join(row.cells).split("\n")
        if len(lines) > 1 and {line.count(separator) for line in lines} == {len(row.cells) - 1}:
            warn_once(
                f"{path}: double quotes join lines {row.line} to {row.line + len(lines) - 1} into "
                "one row, but each looks like a row. If they are, remove those quotes."
            )
    return rows, separator


def squared(
    header: TableRow, body: list[TableRow], separator: str
) -> tuple[list[str], list[TableRow]]:
    """Give all rows the header's width, and drop the header where pasted files repeat it."""
    names = header.cells
    if len(names) * len(body) > MOST_CELLS:
        raise InputError(
            f"The table has {len(body):,} rows of {len(names):,} columns, more than the limit of "
            f"{MOST_CELLS:,} cells. Keep only the part that you need."
        )
    body = [row for row in body if row.cells != names]
    # R writes row names with no cell above them in the header.
    if all(names) and body and all(len(row.cells) == len(names) + 1 for row in body):
        row_names = [row.cells[0] for row in body]
        if any(row.cells[-1] for row in body) and (
            separator != "," or all(name.isdigit() for name in row_names)
        ):
            names = ["", *names]
    for row in body:
        if any(row.cells[len(names) :]):
            raise InputError(
                f"Line {row.line} has {len(row.cells)} cells, but the header on line "
                f"{header.line} has {len(names)}. Name every column, and put double quotes "
                f"around cells that hold {separator!r}."
            )
    padding = [""] * len(names)
    return names, [TableRow(row.line, (row.cells + padding)[: len(names)]) for row in body]


def _header_position(rows: list[TableRow], keys: Collection[str]) -> int | None:
    named = [
        position
        for position, row in enumerate(rows[:SAMPLED_ROWS])
        if any(column_key(cell) in keys for cell in row.cells)
    ]
    # A title may be just the word "Species", so a row of several names comes first.
    several = [position for position in named if sum(map(bool, rows[position].cells)) > 1]
    return next(iter(several + named), None)
