"""From the text of a matrix's cells to numbers."""

import logging
import math
import re
from collections.abc import Collection, Iterable

import numpy as np

from rovebench.errors import InputError
from rovebench.phylo.traits import TraitMatrix

logger = logging.getLogger(__name__)

MISSING_MARKS = frozenset({"", "?", "-", "\u2013", "\u2014", "na", "n/a", "#n/a", "nan", "null"})

# Numbers that people write for a missing value. Only the first kind is never a measurement.
_SURE_CODES = (-99, -99.9, -99.99, -999, -999.9, -999.99, -9999, -9999.9, -99999, -999999)
_DOUBTFUL_CODES = (-1, -9, *(-code for code in _SURE_CODES))
_LONGEST_NUMBER = 400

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
    if len(cell) > _LONGEST_NUMBER:
        return None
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
    return (
        cell_value(cell, missing=()) is not None
        or cell_value(cell, decimal_mark=",", missing=()) is not None
    )


def proven_decimal_mark(cells: Iterable[str]) -> str | None:
    """Return the decimal mark of the first cell that can be read in only one way."""
    for cell in cells:
        if "." in cell or "," in cell:
            marks = [mark for mark in ".," if cell_value(cell, decimal_mark=mark) is not None]
            if len(marks) == 1:
                return marks[0]
    return None


def mark_missing(matrix: TraitMatrix, declared: Collection[str]) -> None:
    """Put NaN for the declared numbers. With no declaration, speak up about a likely code."""
    values = matrix.values
    if declared:
        codes = (cell_value(mark.strip().replace(",", ".")) for mark in declared)
        values[np.isin(values, [code for code in codes if code is not None])] = np.nan
        return
    for code in (*_SURE_CODES, *_DOUBTFUL_CODES):
        columns = values.T[(values == code).any(axis=0)]
        if (odd := next((each for each in columns if _stands_out(code, each)), None)) is not None:
            message = (
                f"{matrix.taxa[int(np.argmax(odd == code))]} has {code}, which looks like a mark "
                "for a missing value. If it is, write NA, or give `rovebench tree` "
                f"--missing={code}. If it is a measurement, give --missing=NA."
            )
            if code in _SURE_CODES:
                raise InputError(message)
            logger.warning("%s", message)


def _stands_out(code: float, column: np.ndarray) -> bool:
    others = column[(column != code) & ~np.isnan(column)]
    is_far = code != -1 and (abs(others) < abs(code) / 5).all()
    if code in _SURE_CODES:
        return bool(is_far or (others >= 0).all())
    return others.size > 1 and bool(is_far or (code < 0 and (others > 1).all()))
