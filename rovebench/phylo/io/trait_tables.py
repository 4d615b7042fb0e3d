"""Traits in a table: one taxon or specimen a row, one trait a column."""

import logging
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rovebench.errors import InputError, listing
from rovebench.names import name_key, one_spelling, repeated_names
from rovebench.phylo.io.trait_cells import cell_value, is_number, proven_decimal_mark
from rovebench.phylo.io.trait_headers import (
    CELLS_TO_TELL,
    counts_up,
    header_and_body,
    name_column,
    photo_column,
)
from rovebench.phylo.traits import TraitMatrix
from rovebench.tables import Table, column_key, columns, squared
from rovebench.tables.delimited import TableRow

logger = logging.getLogger(__name__)

_SUMMARY_ROWS = (
    *("total", "totals", "grandtotal", "sum", "count", "mean", "average", "median"),
    *("min", "minimum", "max", "maximum", "sd", "stdev", "stddev", "standarddeviation", "variance"),
)
_FOOTNOTE = re.compile(r"(?:source|note|reference)s?\s*:", re.IGNORECASE)
_LEAST_ROWS_TO_COUNT = 4
_WITH_UNIT = re.compile(
    r"[<>~]? ?[\d.,]+ ?(?:[cmk\u00b5\u03bcu]?[mg]|%|\*)?|[\d.,]+ ?[-\u00b1] ?[\d.,]+"
)
# These are no traits, even if they hold numbers. The second kind may be, where rows are species.
_NEVER_TRAITS = {*map(column_key, columns.SPECIMEN), "note", "notes", "remarks", "comments"}
_ABOUT_A_SPECIMEN = re.compile(
    r"sex|gender|view|(?:row|image|photo|class|taxon|species)?id|no|index|label|class|target"
    r"|year|month|day|(?:decimal)?(?:latitude|longitude)"
)


@dataclass(frozen=True, eq=False)
class TraitRows:
    matrix: TraitMatrix  # its names may repeat
    notes: Table | None = None  # the columns that are neither traits nor names
    photos: tuple[str, ...] | None = None  # the photo that each row embeds


def parse_trait_table(
    path: Path, rows: Iterator[TableRow], separator: str, missing: Collection[str]
) -> TraitRows:
    header, body = header_and_body(_all_rows(rows))
    # A footnote's commas may cut it into cells that look like values.
    footnotes = [row for row in body if _FOOTNOTE.match(next(filter(None, row.cells)))]
    titles, body = squared(header, _without(footnotes, body), separator)
    used = [column for column in range(len(titles)) if any(row.cells[column] for row in body)]
    if not used:
        raise InputError("The table has only notes below its header. Give one taxon a row.")
    names = name_column(titles, body, used)
    traits = _trait_columns(titles, body, used, names)
    keys = [column_key(title) for title in titles]
    is_text = {at: keys[at] in _NEVER_TRAITS or _is_text(body, at, missing) for at in traits}
    numbers = [at for at in traits if not is_text[at]]
    if not numbers:
        raise InputError("No column holds numbers. Give each taxon its measurements.")
    # A named row of `NA` is a taxon that is yet to be measured.
    blank = [row for row in body if all(row.cells[at].lower() in missing for at in numbers)]
    body = _without(
        [row for row in blank if not row.cells[names] or not any(row.cells[at] for at in numbers)],
        body,
    )

    taxa, parts = _taxa(path, titles, body, names, [at for at in traits if is_text[at]])
    photos = photo_column(body, [at for at in traits if is_text[at]])
    are_specimens = photos is not None or bool(repeated_names(one_spelling(taxa)))
    if are_specimens:
        numbers = [at for at in numbers if not _ABOUT_A_SPECIMEN.fullmatch(keys[at])]
        if [keys[at] for at in numbers] in (["value"], ["measurementvalue"]):
            raise InputError("The table has one value a row. Give each trait a column of its own.")
    for at in numbers[:1]:
        cells = [row.cells[at] for row in body]
        if at < names and len(cells) >= _LEAST_ROWS_TO_COUNT and counts_up(cells):
            logger.warning(
                "The column %r only counts the rows, but is a trait. Remove it.", titles[at]
            )
    others = sorted({*traits} - {*numbers, photos})
    if left_out := [repr(titles[at] or at + 1) for at in others if at not in parts]:
        logger.warning("These columns of %s are not used as traits: %s.", path, listing(left_out))

    mark = _decimal_mark([row.cells[column] for row in body for column in numbers], separator)
    values = [[_value(row, column, titles, mark, missing) for column in numbers] for row in body]
    if "" in taxa and photos is None and not repeated_names(one_spelling([*filter(None, taxa)])):
        line = body[taxa.index("")].line
        raise InputError(f"Line {line} has values but no taxon. Name it or remove it.")
    return TraitRows(
        TraitMatrix(tuple(taxon or "indet." for taxon in taxa), np.array(values, dtype=np.float64)),
        Table.of(path, {at: titles[at] for at in others}, body),
        None if photos is None else tuple(row.cells[photos] for row in body),
    )


def _all_rows(rows: Iterator[TableRow]) -> list[TableRow]:
    """Refuse a large table by its start, if that has no numbers or nothing that could be a name."""
    top, size = [], 0
    for row in rows:
        top.append(row)
        size += len(row.cells)
        if size > CELLS_TO_TELL and len(top) > 25:  # past any titles
            kinds = set(map(is_number, {cell for row in top for cell in row.cells if cell}))
            varies = any(other.cells != row.cells for other in top)
            has_names = False in kinds or (varies and all(r.cells[0].isdigit() for r in top))
            if not (has_names and True in kinds):
                raise InputError(
                    f"None of the first {len(top):,} rows holds a taxon's name and then numbers. "
                    "Give a table with one taxon a row, and a column of names titled 'taxon'."
                )
            break
    return [*top, *rows]


def _is_text(body: list[TableRow], column: int, missing: Collection[str]) -> bool:
    """Tell a column of words from one of numbers with slips in it, which must be mended."""
    cells = [row.cells[column] for row in body if row.cells[column].lower() not in missing]
    return sum(not (is_number(c) or _WITH_UNIT.fullmatch(c)) for c in cells) > len(cells) / 2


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


def _value(
    row: TableRow, column: int, header: list[str], decimal_mark: str, missing: Collection[str]
) -> float:
    cell = row.cells[column]
    value = cell_value(cell, decimal_mark=decimal_mark, missing=missing)
    if value is None:
        place = f"Line {row.line}, column {header[column] or column + 1!r}"
        if is_number(cell):
            raise InputError(
                f"{place} has {cell}, but other cells mark decimals with {decimal_mark!r}. "
                "Use one decimal mark throughout."
            )
        raise InputError(
            f"{place} has {cell[:60]!r}, which is not a number. Write NA for a missing value, or "
            "name its mark with --missing, and remove units and rows that are not measurements."
        )
    return value


def _taxa(
    path: Path, titles: list[str], body: list[TableRow], names: int, texts: list[int]
) -> tuple[list[str], list[int]]:
    """Return each row's whole name, and the other columns that hold a part of it."""

    def titled(known: tuple[str, ...]) -> list[int]:
        return [at for at in texts if column_key(titles[at]) in map(column_key, known)][:1]

    genus, below = titled(columns.GENUS), titled(columns.SUBSPECIES)
    taxa = [row.cells[names] for row in body]
    if genus:
        table = Table.of(path, {names: "species", genus[0]: "genus"}, body)
        whole, _ = columns.species_and_genera(table)
        taxa = [name or written for name, written in zip(whole, taxa, strict=True)]
    for at in below:
        parts = columns.cells(Table.of(path, {at: "part"}, body), "part")
        taxa = [
            name if not name or name_key(part) in name_key(name).split()[2:] else f"{name} {part}"
            for name, part in zip(taxa, parts, strict=True)
        ]
    for row, name in zip(body, taxa, strict=True):
        if column_key(name.partition("(")[0]) in _SUMMARY_ROWS:
            raise InputError(f"Line {row.line} ({name}) is a summary, not a taxon. Remove it.")
    # A spreadsheet's cell may have several lines.
    return [" ".join(name.split()) for name in taxa], genus + below
