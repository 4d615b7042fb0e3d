"""CSV and TSV files as spreadsheets save them. See docs/files.md."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from rovebench.errors import InputError, listing
from rovebench.files import naming, read_text

TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
# A tie goes to the earlier one: between semicolons, commas are decimal marks.
_SEPARATORS = ("\t", ";", ",", "|")
_SEPARATOR_HINT = re.compile(r'"?sep=(.)"?\n', re.IGNORECASE)
# As in `dwc:sex`, or the whole address of that term.
_VOCABULARY = re.compile(r"^(?:(?:dwc|ac|dc|dcterms):|https?://\S+/terms/)", re.IGNORECASE)
_SAMPLED_ROWS = 200
_MOST_CELLS = 50_000_000


class TableRow(NamedTuple):
    line: int
    cells: list[str]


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
    text = read_text(path)
    with naming(path):
        rows, separator = split_rows(text, header_keys=keys)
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


def split_rows(text: str, *, header_keys: Collection[str] = ()) -> tuple[list[TableRow], str]:
    """Return the rows that are not empty, and the separator between their cells."""
    if "\0" in text:
        raise InputError("This is not UTF-8 text. Save it as 'CSV UTF-8'.")
    if hint := _SEPARATOR_HINT.match(text):
        separator, text = hint[1], text[hint.end() - 1 :]
    else:
        fits = {separator: _fit(text, separator, header_keys) for separator in _SEPARATORS}
        separator = max(fits, key=fits.__getitem__)
        if fits[separator] <= (False, 1) < _fit(text, " ", header_keys):
            separator = " "
    return list(_rows(text, separator)), separator


def squared(
    header: TableRow, body: list[TableRow], separator: str
) -> tuple[list[str], list[TableRow]]:
    """Give all rows the header's width, and drop the header where pasted files repeat it."""
    names = header.cells
    if len(names) * len(body) > _MOST_CELLS:
        raise InputError(
            f"The table has {len(body):,} rows of {len(names):,} columns, more than the limit of "
            f"{_MOST_CELLS:,} cells. Keep only the part that you need."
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


def _rows(text: str, separator: str) -> Iterator[TableRow]:
    # Strict parsing catches a quote that would swallow the rest of the file, but it also refuses
    # a space after a closing quote, which people do type.
    text = re.sub(
        rf'(?<=[^"{re.escape(separator)}\n]") +(?={re.escape(separator)}|$)',
        "",
        text,
        flags=re.MULTILINE,
    )
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            cells = [cell.strip() for cell in cells]
            if any(cells):
                yield TableRow(line, cells)
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"Cannot read the row on line {line}: {error}. Check its double quotes."
        ) from None


def _fit(text: str, separator: str, header_keys: Collection[str]) -> tuple[bool, int]:
    """Return whether this separator reveals the header, and how many rows it splits alike."""
    sample: list[TableRow] = []
    try:
        for row in itertools.islice(_rows(text[: 2**20], separator), _SAMPLED_ROWS):
            sample.append(row)
    except InputError:
        pass  # The rows before the fault still count; reading the whole file reports it.
    widths = Counter(len(row.cells) for row in sample if len(row.cells) > 1)
    return _header_position(sample, header_keys) is not None, max(widths.values(), default=0)


def _header_position(rows: list[TableRow], keys: Collection[str]) -> int | None:
    named = [
        position
        for position, row in enumerate(rows[:_SAMPLED_ROWS])
        if any(column_key(cell) in keys for cell in row.cells)
    ]
    # A title may be just the word "Species", so a row of several names comes first.
    several = [position for position in named if sum(map(bool, rows[position].cells)) > 1]
    return next(iter(several + named), None)
