"""Where a trait table's titles end, and which of its rows and columns name things."""

import logging
import re
from itertools import pairwise

from rovebench.errors import InputError, listing
from rovebench.phylo.io.trait_cells import cell_value, is_number
from rovebench.tables import column_key
from rovebench.tables.columns import MEDIA, PATH, RANKS, SEX, SPECIMEN, VIEW
from rovebench.tables.delimited import TableRow

logger = logging.getLogger(__name__)

_NAME_COLUMNS = (
    *("species", "taxon", "taxa", "speciesname", "taxonname", "scientificname", "binomial"),
    *("tip", "tips", "tipnames", "tiplabel", "otu", "latinname", "name", "label", "labels"),
    *("specificepithet", "genus"),
)
_FILE_COLUMNS = frozenset(map(column_key, (*PATH, *MEDIA)))
_RARELY_NAMES = frozenset(map(column_key, (*SPECIMEN, *RANKS[2:], *SEX, *VIEW)))
_PHOTO = re.compile(r".*\.(?:jpe?g|png|tiff?|webp|bmp|heic)", re.IGNORECASE)
_MOST_TITLE_ROWS = 20
CELLS_TO_TELL = 100_000  # what a large table holds


def has_sure_header(rows: list[TableRow]) -> bool:
    return any(map(_is_sure_header, rows[:_MOST_TITLE_ROWS]))


def header_and_body(rows: list[TableRow]) -> tuple[TableRow, list[TableRow]]:
    """Return the header, which is blank if the table has none, and the rows below it."""
    # A title such as "Wings, 2024" looks like a taxon, so a sure header takes precedence.
    sure = next((at for at, row in enumerate(rows[:_MOST_TITLE_ROWS]) if _is_sure_header(row)), 0)
    first = next((at for at in range(sure, len(rows)) if _holds_data(rows[at])), None)
    if first is None and has_sure_header(rows) and rows[sure + 1 :]:  # a rank may be `species`
        return rows[sure], rows[sure + 1 :]
    if first is None:
        raise InputError(
            "No row holds a taxon's name and then numbers. Give a CSV or TSV table with one "
            "taxon a row and only numbers beside the names, or a NEXUS or PHYLIP matrix."
        )
    start = _header_position(rows[:first], rows[first])
    if start is None:
        return _blank_header(rows[first]), rows[first:]
    if doubtful := [row.line for row in rows[:start] if _holds_data(row)]:
        logger.warning(
            "Took what is above the header of the trait table for titles, though it has numbers: "
            "line %s.",
            listing(doubtful),
        )
    return rows[start], rows[start + 1 :]


def name_column(header: list[str], body: list[TableRow], used: list[int]) -> int:
    """Return which of the columns in use holds the names of the taxa."""
    keys = [column_key(title) for title in header]
    photos = photo_column(body, used)
    # Beside the names of photos, as in BioEncoder's tables, a class is a species.
    has_files = photos is not None or _FILE_COLUMNS.intersection(keys)
    for key in (*_NAME_COLUMNS, *(("classstr", "classname", "class") if has_files else ())):
        if key in keys and keys.index(key) != photos:
            return keys.index(key)
    sample = body[:: len(body) * len(used) // CELLS_TO_TELL + 1]
    for column in sorted(used, key=lambda at: at == photos or keys[at] in _RARELY_NAMES):
        cells = [row.cells[column] for row in sample]
        if sum(not _is_value(cell) for cell in cells) > len(cells) / 2:
            return column
    # Whole numbers under any other title are more likely counts than names.
    if keys[used[0]] in ("", "id") and all(row.cells[used[0]].isdigit() for row in body):
        return used[0]
    raise InputError("No column holds the names of the taxa. Add one, with the title 'taxon'.")


def photo_column(body: list[TableRow], used: list[int]) -> int | None:
    return next((at for at in used if all(_PHOTO.fullmatch(row.cells[at]) for row in body)), None)


def counts_up(cells: list[str]) -> bool:
    """Tell whether the cells are 0, 1, 2, ... or 1, 2, 3, ..., as untitled columns are."""
    return any(cells == [str(start + step) for step in range(len(cells))] for start in (0, 1))


def _header_position(above: list[TableRow], first_taxon: TableRow) -> int | None:
    # Titles have fewer filled cells than the header. Where only its first cell is filled, it
    # looks like one of them, and is the last.
    filled = [len(_filled(row)) for row in above]
    if max(filled, default=0) < 2:
        is_title = not above or len(above[-1].cells) == 1 < len(first_taxon.cells) - 1
        return None if is_title else len(above) - 1
    wide = min(max(filled), len(_filled(first_taxon)))
    named = [at for at, row in enumerate(above) if filled[at] >= wide and _has_name_title(row)]
    return max(named or range(len(above)), key=filled.__getitem__)


def _blank_header(first: TableRow) -> TableRow:
    # Years and wavelengths, as titles of columns, rise in equal steps.
    name, *cells = first.cells
    if len(cells) > 2 and all(cell.isdecimal() for cell in cells):
        steps = {float(later) - float(earlier) for earlier, later in pairwise(cells)}
        if len(steps) == 1 and min(steps) > 0:
            raise InputError(
                f"Cannot tell whether line {first.line} is the header or a taxon. "
                "Start the table with a header whose first cell is 'taxon'."
            )
    logger.warning(
        "The trait table seems to have no header, so line %d (%s) is read as a taxon. If it is "
        "the header, title the column of names 'taxon'.",
        first.line,
        name,
    )
    return TableRow(first.line, [""] * len(first.cells))


def _filled(row: TableRow) -> list[str]:
    return [cell for cell in row.cells if cell]


def _is_value(cell: str) -> bool:
    return is_number(cell) or cell_value(cell) is not None


def _has_name_title(row: TableRow) -> bool:
    keys = map(column_key, set(row.cells))
    return any(key in _NAME_COLUMNS or key in _FILE_COLUMNS for key in keys)


def _is_sure_header(row: TableRow) -> bool:
    return len(_filled(row)) > 1 and _has_name_title(row) and not any(map(is_number, row.cells))


def _holds_data(row: TableRow) -> bool:
    filled = _filled(row)
    if len(filled) < 2 or _has_name_title(row):
        return False
    return any(map(_is_value, filled)) and (bool(row.cells[0]) or not counts_up(filled))
