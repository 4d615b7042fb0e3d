"""Reading the documents of Inselect, the Natural History Museum's tool for boxing specimens."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, Field, FiniteFloat, ValidationError

from rovebench.errors import InputError
from rovebench.files import read_text
from rovebench.names import name_key
from rovebench.tables import column_key

SUFFIX = ".inselect"
_MOST_BYTES = 32 * 2**20
# Inselect renames these itself when it opens a document of version 1.
_VERSION_1_FIELDS = {
    "Taxonomic group": "scientificName",
    "Location": "otherCatalogNumbers",
    "Specimen number": "catalogNumber",
}
# As in `Lathrobium geminum Kraatz, 1857`. The year tells an author from a code like `sp. A`.
_AUTHORSHIP = re.compile(
    r"(\S+(?: \(\w+\))?(?: [a-z-]+)+?) \(?(?:(?:de|del|du|van|von|der|den) )*"
    r"[^\W\da-z_][^\d]*, ?\[?(?:1[789]|20)\d\d\]?\)?"
)
_BINOMIAL = re.compile(r"[A-Z][\w-]+(?: \(\w+\))?[\s_]+(?!(?:de[lnr]?|du|v[ao]n) )[a-z]")


class _Item(BaseModel):
    rect: tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]
    rotation: FiniteFloat | None = None
    fields: dict[str, Annotated[str, Field(coerce_numbers_to_str=True)] | None] | None = None


class _Document(BaseModel):
    version: Literal[1, 2] = Field(alias="inselect version")
    extension: str = Field(alias="scanned extension", pattern=r"^\.\w+$")
    items: list[_Item]


@dataclass(frozen=True)
class Box:
    rect: tuple[float, float, float, float]  # left, top, width, height, as shares of the photo
    rotation: float  # the clockwise turn that sets the specimen right, in degrees
    fields: Mapping[str, str]

    def pixels(self, size: tuple[int, int]) -> tuple[int, int, int, int]:
        """Return left, top, right and bottom, rounded as Inselect does and kept on the photo."""
        left, top, width, height = (
            round(share * side) for share, side in zip(self.rect, size * 2, strict=True)
        )
        return max(left, 0), max(top, 0), min(left + width, size[0]), min(top + height, size[1])

    def species(self, field: str | None) -> str:
        values = {column_key(name): value for name, value in self.fields.items()}
        if field:
            name = values.get(column_key(field), "")
        else:
            column = next(filter(values.get, ("scientificname", "species", "taxon")), "")
            name = values.get(column, "")
            if genus := values.get("genus"):
                is_epithet = name[:1].islower() or column == "species"
                if (epithet := values.get("specificepithet")) and len(name.split()) < 2:
                    name = _with_genus(genus, epithet)
                elif is_epithet or name.startswith(f"{genus[0]}."):
                    name = _with_genus(genus, name)
        name = " ".join(name.split())
        if author := values.get("scientificnameauthorship"):
            name = name.removesuffix(f" {author}")
        match = _AUTHORSHIP.fullmatch(name) if len(name) < 500 else None
        return match[1] if match else name


def _with_genus(genus: str, name: str) -> str:
    """Put the genus before an epithet, and leave a whole name as it is."""
    if not any(map(str.isalnum, name)):  # such as `-` or `?`
        return ""
    if name == genus or _BINOMIAL.match(name) or name_key(name).startswith(f"{name_key(genus)} "):
        return name
    first, gap, rest = name.removeprefix(f"{genus[0]}.").strip().partition(" ")
    return f"{genus} {first.lower()}{gap}{rest}"


@dataclass(frozen=True)
class Tray:
    photo: Path
    boxes: tuple[Box, ...]


def read_tray(path: Path) -> Tray:
    if path.stat().st_size > _MOST_BYTES:
        raise InputError(f"{path} is over {_MOST_BYTES // 2**20} MB. Check that it is Inselect's.")
    try:
        document = _Document.model_validate(json.loads(read_text(path)))
    except (json.JSONDecodeError, RecursionError, ValidationError) as error:
        cause = str(error)
        if isinstance(error, ValidationError):
            fault = error.errors()[0]
            place = [f"box {at + 1}" if isinstance(at, int) else at for at in fault["loc"][:3]]
            cause = ": ".join([*(part for part in place if part != "items"), fault["msg"]])
        raise InputError(
            f"{path} is not an Inselect document of version 1 or 2 ({cause}). Save it again "
            "from Inselect."
        ) from None

    boxes = []
    for number, item in enumerate(document.items, 1):
        if max(map(abs, item.rect)) > 2:
            raise InputError(
                f"{path}, box {number}: its rect is {list(item.rect)}, but should be in shares of "
                "the photo's width and height, from 0 to 1. Save it again from Inselect."
            )
        renamed = _VERSION_1_FIELDS if document.version == 1 else {}
        fields = {
            renamed.get(name, name): value.strip()
            for name, value in (item.fields or {}).items()
            if value and value.strip()
        }
        boxes.append(Box(item.rect, (item.rotation or 0) % 360, fields))
    return Tray(_photo_of(path, document.extension), tuple(boxes))


def _photo_of(document: Path, extension: str) -> Path:
    photo = document.with_suffix(extension)
    # Windows and macOS open `tray.JPG` as `tray.jpg`.
    alike = (file for file in photo.parent.iterdir() if file.name.lower() == photo.name.lower())
    if found := photo if photo.is_file() else next(alike, None):
        return found
    raise InputError(
        f"{document} has no photo: put {photo.name} beside it. Inselect's thumbnail is not used, "
        "since it is a reduced copy."
    )
