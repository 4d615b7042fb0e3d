"""The sheets of Excel and OpenDocument files, as rows of text."""

from pathlib import Path

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from rovebench.errors import InputError
from rovebench.tables.delimited import TableRow


def read_sheets(path: Path) -> dict[str, list[TableRow]]:
    """Return the rows that are not empty, of each visible sheet that has some."""
    try:
        with CalamineWorkbook.from_path(path) as book:
            sheets = {
                sheet.name: _rows(book.get_sheet_by_name(sheet.name))
                for sheet in book.sheets_metadata
                if sheet.visible == SheetVisibleEnum.Visible
            }
    except (CalamineError, OSError) as error:
        raise InputError(
            f"{path} cannot be read as a spreadsheet: {error}. Save it again as .xlsx, without a "
            "password, or give a file of text the suffix .csv."
        ) from None
    return {name: rows for name, rows in sheets.items() if rows}


def _rows(sheet: CalamineSheet) -> list[TableRow]:
    grid = [list(map(_text, row)) for row in sheet.to_python(skip_empty_area=False)]
    # A cell that is merged downwards, as a species' is beside its photos, stands for each row.
    for (top, left), (bottom, right) in sheet.merged_cell_ranges or ():
        for row in grid[top + 1 : bottom + 1] if left == right else ():
            if any(row) and left < len(row):
                row[left] = grid[top][left]
    return [TableRow(line, cells) for line, cells in enumerate(grid, start=1) if any(cells)]


def _text(value: object) -> str:
    # Every number is a float, a catalogue number too.
    return repr(value).removesuffix(".0") if isinstance(value, float) else str(value).strip()
