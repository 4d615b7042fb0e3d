"""Trait matrices in CSV and TSV files: one taxon a row, one trait a column."""

import logging
import re

import numpy as np

from rovebench.errors import InputError, listing
from rovebench.phylo.io.trait_cells import cell_value, is_number, proven_decimal_mark
from rovebench.phylo.io.trait_headers import counts_up, header_and_body, name_column
from rovebench.phylo.traits import TraitMatrix
from rovebench.tables import TableRow, column_key, split_rows, squared

logger = logging.getLogger(__name__)

_SUMMARY_ROWS = (
    *("total", "totals", "grandtotal", "sum", "count", "mean", "average", "median"),
    *("min", "minimum", "max", "maximum", "sd", "stdev", "stddev", "standarddeviation", "variance"),
)
_FOOTNOTE = re.compile(r"(?:source|note|reference)s?\s*:", re.IGNORECASE)
_LEAST_ROWS_TO_COUNT = 4


def parse_trait_table(text: str) -> TraitMatrix:
    rows, separator = split_rows(text)
    header, body = header_and_body(rows)
    # A footnote's commas may cut it into cells that look like values.
    footnotes = [row for row in body if _FOOTNOTE.match(next(filter(None, row.cells)))]
    titles, body = squared(header, _without(footnotes, body), separator)
    used = [column for column in range(len(titles)) if any(row.cells[column] for row in body)]
    if not used:
        raise InputError("The table has only notes below its header. Give one taxon a row.")
    names = name_column(titles, body, used)
    traits = _trait_columns(titles, body, used, names)
    body = _without([row for row in body if not any(row.cells[at] for at in traits)], body)

    mark = _decimal_mark([row.cells[column] for row in body for column in traits], separator)
    values = [[_value(row, column, titles, mark) for column in traits] for row in body]
    return TraitMatrix(tuple(_taxon(row, names) for row in body), np.array(values))


def _without(notes: list[TableRow], body: list[TableRow]) -> list[TableRow]:
    if notes:
        logger.warning(
            "Left out rows of the trait table that are notes or have no values: %s",
            listing(f"line {row.line} ({next(filter(None, row.cells))})" for row in notes),
        )
    lines = {row.line for row in notes}
    return [row for row in body if row.line not in lines]


def _trait_columns(
    titles: list[str], body: list[TableRow], used: list[int], names: int
) -> list[int]:
    filled = set(used)
    traits = [at for at, title in enumerate(titles) if at != names and (title or at in filled)]
    if not traits or traits[0] > names:
        return traits
    title, numbers = titles[traits[0]], [row.cells[traits[0]] for row in body]
    are_ids = all(map(str.isdigit, numbers)) and len(set(numbers)) == len(numbers)
    # R and pandas put row numbers in front of the names; pandas titles them when it reads them.
    if are_ids and title in ("", "Unnamed: 0"):
        return traits[1:]
    if len(numbers) >= _LEAST_ROWS_TO_COUNT and counts_up(numbers):
        logger.warning("The column %r only counts the rows, but is a trait. Remove it.", title)
    return traits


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


def _value(row: TableRow, column: int, header: list[str], decimal_mark: str) -> float:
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


def _taxon(row: TableRow, column: int) -> str:
    name = " ".join(row.cells[column].split())  # a spreadsheet's cell may have several lines
    if not name:
        raise InputError(f"Line {row.line} has values but no taxon. Name it or remove it.")
    if column_key(name.partition("(")[0]) in _SUMMARY_ROWS:
        raise InputError(f"Line {row.line} ({name}) is a summary, not a taxon. Remove it.")
    return name
