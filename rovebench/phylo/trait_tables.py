"""Trait matrices in CSV and TSV files: one taxon a row, one trait a column."""

import logging
import re

import numpy as np

from rovebench.data.tables import Row, column_key, split_rows, squared
from rovebench.errors import InputError, listing
from rovebench.phylo.trait_cells import cell_value, is_number, proven_decimal_mark
from rovebench.phylo.traits import TraitMatrix

logger = logging.getLogger(__name__)

FORMULA_START = re.compile(r"'*[=+\-@\t\r]")
_NAME_COLUMNS = (
    *("species", "taxon", "taxa", "speciesname", "taxonname", "scientificname", "binomial"),
    *("tip", "tips", "tipnames", "tiplabel", "otu", "name", "label"),
)
_SUMMARY_ROWS = ("total", "totals", "grandtotal", "sum", "mean", "average")


def parse_trait_table(text: str) -> TraitMatrix:
    rows, separator = split_rows(text)
    header, body = squared(*_header_and_body(rows), separator)
    used = [column for column in range(len(header)) if any(row.cells[column] for row in body)]
    names = _name_column(header, body, used)
    traits = [
        column
        for column, title in enumerate(header)
        if column != names and (title or column in used)
    ]
    # R and pandas put row numbers, with no title, in front of the names.
    if traits and traits[0] < names and not header[traits[0]]:
        numbers = [row.cells[traits[0]] for row in body]
        if all(map(str.isdigit, numbers)) and len(set(numbers)) == len(numbers):
            traits = traits[1:]

    if notes := [row for row in body if not any(row.cells[column] for column in traits)]:
        logger.warning(
            "Left out rows of the trait table that have no values: %s",
            listing(f"line {row.line} ({row.cells[names]})" for row in notes),
        )
        body = [row for row in body if any(row.cells[column] for column in traits)]
    mark = _decimal_mark([row.cells[column] for row in body for column in traits], separator)
    values = [[_value(row, column, header, mark) for column in traits] for row in body]
    return TraitMatrix(tuple(_taxon(row, names) for row in body), np.array(values))


def _header_and_body(rows: list[Row]) -> tuple[Row, list[Row]]:
    first = next((index for index, row in enumerate(rows) if _holds_data(row.cells)), None)
    if first is None:
        raise InputError(
            "No row holds a taxon's name and then numbers. Give a CSV or TSV table with one "
            "taxon a row and only numbers beside the names, or a NEXUS or PHYLIP matrix."
        )
    if first == 0:
        if len(rows[0].cells) > 3 and _counts_up(rows[0].cells[1:]):
            raise InputError(
                f"Cannot tell whether line {rows[0].line} is the header or a taxon. "
                "Start the table with a header whose first cell is 'taxon'."
            )
        return Row(rows[0].line, [""] * len(rows[0].cells)), rows
    # Titles have fewer filled cells than the header. Where only its first cell is filled, it
    # looks like one of them, and is the last.
    filled = [sum(map(bool, row.cells)) for row in rows[:first]]
    start = filled.index(max(filled)) if max(filled) > 1 else first - 1
    if len(rows[start].cells) == 1 < len(rows[first].cells) - 1:
        return Row(rows[first].line, [""] * len(rows[first].cells)), rows[first:]
    return rows[start], rows[start + 1 :]


def _holds_data(cells: list[str]) -> bool:
    filled = [cell for cell in cells if cell]
    if len(filled) < 2 or any(column_key(cell) in _NAME_COLUMNS for cell in filled):
        return False
    numbers = [cell for cell in filled if is_number(cell) or cell_value(cell) is not None]
    return bool(numbers) and (bool(cells[0]) or not _counts_up(filled))


def _counts_up(cells: list[str]) -> bool:
    """Tell whether the cells are 0, 1, 2, ... or 1, 2, 3, ..., as untitled columns are."""
    return any(cells == [str(start + step) for step in range(len(cells))] for start in (0, 1))


def _name_column(header: list[str], body: list[Row], used: list[int]) -> int:
    keys = [column_key(title) for title in header]
    for key in _NAME_COLUMNS:
        if key in keys:
            return keys.index(key)
    for column in used:
        cells = [row.cells[column] for row in body]
        if sum(not is_number(cell) and cell_value(cell) is None for cell in cells) > len(body) / 2:
            return column
    if all(row.cells[used[0]].isdigit() for row in body):
        return used[0]
    raise InputError("No column holds the names of the taxa. Add one, with the title 'taxon'.")


def _decimal_mark(cells: list[str], separator: str) -> str:
    if mark := proven_decimal_mark(cells):
        return mark
    usual, unusual = ",." if separator == ";" else ".,"
    if doubtful := next((cell for cell in cells if unusual in cell and is_number(cell)), None):
        raise InputError(
            f"Cannot tell whether the {unusual!r} in {doubtful} marks decimals or thousands. "
            f"Save the table with {usual!r} for decimals and no mark for thousands."
        )
    return usual


def _value(row: Row, column: int, header: list[str], decimal_mark: str) -> float:
    cell = row.cells[column]
    value = cell_value(cell, decimal_mark=decimal_mark)
    if value is None:
        place = f"Line {row.line}, column {header[column] or column + 1!r}"
        if is_number(cell):
            raise InputError(
                f"{place} has {cell}, but other cells mark decimals with {decimal_mark!r}. "
                "Use one decimal mark throughout."
            )
        raise InputError(
            f"{place} has {cell!r}, which is not a number. Write NA for a missing value, and "
            "remove columns and rows that are not measurements."
        )
    return value


def _taxon(row: Row, column: int) -> str:
    name = row.cells[column]
    if not name:
        raise InputError(f"Line {row.line} has values but no taxon. Name it or remove it.")
    if column_key(name) in _SUMMARY_ROWS:
        raise InputError(f"Line {row.line} ({name}) is a summary, not a taxon. Remove it.")
    return name[1:] if name[0] == "'" and FORMULA_START.match(name) else name
