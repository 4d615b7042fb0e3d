"""From the text of a matrix's cells to numbers."""

import math
import re
from collections.abc import Collection, Iterable

MISSING_MARKS = frozenset({"", "?", "-", "\u2013", "\u2014", "na", "n/a", "#n/a", "nan", "null"})

_NUMBER = re.compile(r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?")
_GROUP_GAP = re.compile(r"(?<=\d)[ '\u00a0\u2009\u202f\u2019](?=\d{3}(?!\d))")
_GROUPED = {
    mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}(?:[{mark}]\d{{3}})+(?:[{other}]\d*)?")
    for mark, other in (".,", ",.")
}


def cell_value(
    cell: str, *, decimal_mark: str = ".", missing: Collection[str] = MISSING_MARKS
) -> float | None:
    """Return the cell's number, NaN if it marks a missing value, or None if it is neither."""
    if cell.lower() in missing:
        return math.nan
    if decimal_mark == "," or not _NUMBER.fullmatch(cell):
        cell = _GROUP_GAP.sub("", cell.replace("\u2212", "-"))
        group_mark = "," if decimal_mark == "." else "."
        if group_mark in cell and not _GROUPED[group_mark].fullmatch(cell):
            return None
        cell = cell.replace(group_mark, "").replace(",", ".")
        if not _NUMBER.fullmatch(cell):
            return None
    return value if math.isfinite(value := float(cell)) else None


def is_number(cell: str) -> bool:
    """Tell whether the cell is a number under either decimal mark."""
    return any(cell_value(cell, decimal_mark=mark, missing=()) is not None for mark in ".,")


def proven_decimal_mark(cells: Iterable[str]) -> str | None:
    """Return the decimal mark of the first cell that can be read in only one way."""
    for cell in cells:
        if "." in cell or "," in cell:
            marks = [mark for mark in ".," if cell_value(cell, decimal_mark=mark) is not None]
            if len(marks) == 1:
                return marks[0]
    return None
