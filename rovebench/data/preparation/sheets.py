"""Tables with a row for each photo: those that a step writes, and those that users fill in."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from unicodedata import normalize

from rovebench.errors import InputError, listing
from rovebench.files import replacing
from rovebench.tables import read_table
from rovebench.tables.columns import PATH

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")

Rows = Iterable[Sequence[object]]


def as_csv(header: Sequence[str], rows: Rows) -> bytes:
    text = io.StringIO()
    for row in (header, *rows):
        csv.writer(text).writerow(map(_inert, row))
    # Without the byte order mark, Excel misreads accents.
    return text.getvalue().encode("utf-8-sig", errors="backslashreplace")


def write_csv(path: Path, header: Sequence[str], rows: Rows) -> None:
    with replacing(path) as partial:
        partial.write_bytes(as_csv(header, rows))


def read_column(path: Path, column: str, photos: Collection[str]) -> dict[str, tuple[int, str]]:
    """Return the line and the cell of each photo whose cell in the column is filled."""
    table = read_table(path, header_has=PATH)
    files, cells = table.column(*PATH), table.column(column)
    if files is None or cells is None:
        raise InputError(
            f"{path} has no column named {column!r}, only {listing(table.header)}. Add it."
        )
    known = {_key(photo): photo for photo in photos} | {photo: photo for photo in photos}
    found: dict[str, tuple[int, str]] = {}
    unknown = []
    for line, file, cell in zip(table.lines, files, cells, strict=True):
        photo = known.get(file) or known.get(_key(file))
        if not cell:
            continue
        if photo is None:
            unknown.append(f"{file!r} (line {line})")
        elif found.setdefault(photo, (line, cell))[1].casefold() != cell.casefold():
            raise InputError(f"{path}, line {line}: an earlier row differs for {file}. Keep one.")
    if unknown:
        raise InputError(
            f"{path} names photos that are not there: {listing(unknown, 5)}. Write paths like "
            f"{next(iter(photos))}, or delete the rows."
        )
    return found


def _inert(cell: object) -> object:
    """Keep a spreadsheet from running text as a formula."""
    if not isinstance(cell, str) or re.fullmatch(r"[-+]?[\d.,]*", cell):
        return cell
    return f"'{cell}" if cell.startswith(_FORMULA_STARTS) else cell


def _key(path: str) -> str:
    path = path.replace("\\", "/").removeprefix("'").removeprefix("./")
    return normalize("NFC", path).casefold()
