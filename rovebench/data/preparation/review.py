"""Looking masks over: contact sheets with the doubtful first, and the table of accepted ones."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from rovebench.data.images import load_photo
from rovebench.data.masks import load_mask
from rovebench.data.preparation.output import OnProgress
from rovebench.data.preparation.sheets import read_column, write_csv
from rovebench.errors import InputError
from rovebench.files import replacing
from rovebench.tables import read_table

_YES = ("yes", "y", "x", "ok", "true", "1", "accepted")
_NO = ("no", "n", "false", "0", "rejected", "-")
_COLUMNS, _ROWS, _TILE, _CAPTION, _GAP = 8, 6, 192, 30, 4
_LINE = (255, 0, 255)


@dataclass(frozen=True)
class Reviewed:
    name: str
    photo: Path
    mask: Path
    method: str
    doubt: float
    reason: str
    stamp: str


def read_accepted(path: Path, photos: Collection[str]) -> set[str]:
    accepted = set()
    for photo, (line, mark) in read_column(path, "accepted", photos).items():
        if mark.lower() in _YES:
            accepted.add(photo)
        elif mark.lower() not in _NO:
            raise InputError(f"{path}, line {line}: accepted is {mark!r}. Write yes or no.")
    return accepted


def write_review(folder: Path, masks: Sequence[Reviewed], on_progress: OnProgress) -> list[Path]:
    """Write `review.csv` and the contact sheets, in the same order. Return the sheets."""
    ranked = sorted(masks, key=lambda each: (-each.doubt, each.name))
    _write_table(folder / "review.csv", ranked)
    for old in folder.glob("sheet-*.png"):
        old.unlink()
    sheets: list[Path] = []
    for start in range(0, len(ranked), _COLUMNS * _ROWS):
        on_progress("Drawing contact sheets", start, len(ranked))
        sheets.append(folder / f"sheet-{len(sheets) + 1:03}.png")
        with replacing(sheets[-1]) as partial:
            sheet = _sheet(ranked[start : start + _COLUMNS * _ROWS], start + 1)
            sheet.save(partial, "PNG", compress_level=3)
    return sheets


def _write_table(path: Path, ranked: Sequence[Reviewed]) -> None:
    # A mark stays as long as its mask does. The `v` keeps a spreadsheet from seeing a number.
    marks: dict[str, str] = {}
    if path.exists():
        table = read_table(path, header_has=["path"])
        versions, accepted = table.column("version"), table.column("accepted")
        if versions is None or accepted is None:
            raise InputError(f"{path} has lost its column version or accepted. Move it away.")
        marks = dict(zip(versions, accepted, strict=True))
    rows = []
    for number, each in enumerate(ranked, 1):
        mark = marks.get(f"v{each.stamp}", "yes" if each.method == "given" else "")
        rows.append(
            [number, each.name, mark, each.doubt, each.reason, each.method, f"v{each.stamp}"]
        )
    write_csv(path, ["number", "path", "accepted", "doubt", "reason", "method", "version"], rows)


def _sheet(masks: Sequence[Reviewed], first_number: int) -> Image.Image:
    width, height = _TILE + _GAP, _TILE + _CAPTION + _GAP
    rows = -(-len(masks) // _COLUMNS)
    sheet = Image.new("RGB", (_COLUMNS * width + _GAP, rows * height + _GAP), "white")
    font = ImageFont.load_default(12)
    for index, each in enumerate(masks):
        tile = Image.new("RGB", (_TILE, _TILE + _CAPTION), (235, 235, 235))
        outlined = _outlined(each)
        tile.paste(outlined, ((_TILE - outlined.width) // 2, (_TILE - outlined.height) // 2))
        draw = ImageDraw.Draw(tile)
        verdict = f"{first_number + index}   {each.doubt:.2f}  {each.reason}"
        draw.text((2, _TILE + 1), verdict, "darkred" if each.reason else "black", font)
        name = each.name.rpartition("/")[2].encode(errors="replace").decode()
        draw.text((2, _TILE + 15), name[-30:], "dimgrey", font)
        row, column = divmod(index, _COLUMNS)
        sheet.paste(tile, (_GAP + column * width, _GAP + row * height))
    return sheet


def _outlined(each: Reviewed) -> Image.Image:
    small = load_photo(each.photo, longest_side=_TILE)
    size = tuple(max(1, round(side * _TILE / max(small.size))) for side in small.size)
    mask = Image.fromarray(load_mask(each.mask, small.size)).resize((size[0], size[1]))
    inside = np.asarray(mask)
    pixels = np.array(small.resize(mask.size))
    pixels[ndimage.binary_dilation(inside) & ~inside] = _LINE
    return Image.fromarray(pixels)
