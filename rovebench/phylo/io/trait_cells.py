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

# Numbers that people and programs write for a missing value. The first kind is rarely measured.
_SURE_CODE = re.compile(r"-9{2,}(?:\.9+)?")
_DOUBTFUL_CODE = re.compile(
    r"-1|-9(?:\.9+)?|9{2,}(?:\.9+)?|-?(?:(\d)\1{2,}|999\.25|3276[78]|.*e\+\d+)"
)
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
    """Put NaN for the declared numbers. Unless `NA` is declared, speak up about a likely code."""
    values = matrix.values
    codes = (cell_value(mark.strip().replace(",", ".")) for mark in declared)
    values[np.isin(values, [code for code in codes if code is not None])] = np.nan
    if not values.size or any(mark.strip().lower() in MISSING_MARKS for mark in declared):
        return
    for code in np.unique([np.fmin.reduce(values), np.fmax.reduce(values)]).tolist():
        text = repr(code).removesuffix(".0")
        is_sure = bool(_SURE_CODE.fullmatch(text))
        if not (is_sure or _DOUBTFUL_CODE.fullmatch(text)):
            continue
        columns = values.T[(values == code).any(axis=0)]
        odd = [column for column in columns if _stands_out(code, column, is_sure)]
        repeating = [column for column in columns if is_sure and (column == code).sum() > 1]
        if odd or repeating:
            message = (
                f"{matrix.taxa[int(np.argmax((odd + repeating)[0] == code))]} has {text}, which "
                "looks like a mark for a missing value. If it is, write NA, or give `rovebench "
                f"tree` --missing={text}. If it is a measurement, give --missing=NA."
            )
            if is_sure and odd:
                raise InputError(message)
            logger.warning("%s", message)


def _stands_out(code: float, column: np.ndarray, is_sure: bool) -> bool:
    others = column[(column != code) & ~np.isnan(column)]
    is_far = code != -1 and (abs(others) < abs(code) / 5).all()
    if is_sure:
        return bool(is_far or (others >= 0).all())
    return others.size > 1 and bool(is_far or (code < 0 and (others > 1).all()))
