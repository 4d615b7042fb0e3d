"""The tables of a dataset: a manifest of its photos, and its taxonomy."""

import os
import unicodedata
from pathlib import Path

from rovebench.data.problems import Problems
from rovebench.data.reading.folders import SPLIT_NAMES, Entry, is_photo
from rovebench.errors import InputError, listing
from rovebench.names import name_key
from rovebench.tables import Table, read_table

TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
RANKS = (
    *("species", "genus", "subtribe", "tribe", "supertribe", "subfamily", "family", "superfamily"),
    *("infraorder", "suborder", "order", "superorder", "subclass", "class", "phylum", "kingdom"),
)
_UNPLACED = ("incertae sedis", "unplaced", "unassigned", "unknown")
_PATH_COLUMNS = ("path", "file_path", "image_path", "file", "file_name", "image", "photo")
_SPECIES_COLUMNS = ("species", "species_name", "scientific_name", "taxon", "label")
_NO_VALUE = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "?"})


def is_manifest(path: Path) -> bool:
    """Tell a table that lists photos from any other, such as one of traits."""
    if path.suffix.lower() not in TABLE_SUFFIXES:
        return False
    if path.stem.lower() == "manifest":
        return True
    try:
        table = read_table(path, header_has=_PATH_COLUMNS)
        files, species = table.column(*_PATH_COLUMNS), table.column(*_SPECIES_COLUMNS)
    except InputError:
        return False
    return species is not None and any(map(is_photo, files or ()))


def read_manifest(path: Path, root: Path, problems: Problems) -> list[Entry]:
    """List the photos of a table with a path and a species a row, and perhaps a split."""
    table = read_table(path, header_has=_PATH_COLUMNS)
    files = _required(table, _PATH_COLUMNS, "path")
    species, genera = _species_and_genera(table)
    splits = _cells(table.column("split"), table)
    has_splits = any(splits)

    entries: dict[str, Entry] = {}
    faults: dict[str, list[int]] = {}
    repeated = []
    for line, file, name, genus, split in zip(
        table.lines, files, species, genera, splits, strict=True
    ):
        fault = ""
        if not file or not name_key(name):
            fault = "the path or the species is missing. Fill it in or delete the row"
        elif has_splits and split.lower() not in SPLIT_NAMES:
            fault = f"the split is {split!r}. Write train, val or test"
        else:
            entry = Entry(_photo_id(file, root), name, SPLIT_NAMES.get(split.lower()), genus)
            first = entries.setdefault(entry.id, entry)
            if (name_key(first.species), first.split) != (name_key(name), entry.split):
                fault = "an earlier row gives the photo another species or split. Keep one"
            elif first is not entry:
                repeated.append(line)
        if fault:
            faults.setdefault(fault, []).append(line)
    problems.errors += [f"{path}, line {listing(at)}: {fault}." for fault, at in faults.items()]
    if repeated:
        problems.warnings.append(
            f"{path}, line {listing(repeated)}: an earlier row lists the photo. It is used once."
        )
    return list(entries.values())


def read_taxa(path: Path) -> list[dict[str, str]]:
    """Return what each row of a taxonomy names, by rank, from the species up."""
    table = read_table(path, header_has=(*_SPECIES_COLUMNS, "genus"))
    columns = {rank: _cells(table.column(rank), table) for rank in RANKS}
    if table.column(*_SPECIES_COLUMNS):
        columns["species"] = _species_and_genera(table)[0]
    # A column of numbers under "order" or "class" is a row's place or label, not a taxon.
    return [
        {
            rank: name
            for rank, name in zip(RANKS, row, strict=True)
            if name and not name.isdigit() and name_key(name) not in _UNPLACED
        }
        for row in zip(*columns.values(), strict=True)
    ]


def read_taxonomy(path: Path, problems: Problems) -> list[tuple[str, str]]:
    """Return the species and genus of each row that gives both."""
    table = read_table(path, header_has=(*_SPECIES_COLUMNS, "genus"))
    if not any(table.column(*_SPECIES_COLUMNS) or ()):
        if not table.column(*RANKS[2:]):  # else it places genera in higher taxa
            problems.warnings.append(
                f"{path} is not used, as it has no filled column named 'species'."
            )
        return []
    pairs = zip(*_species_and_genera(table), strict=True)
    return [(name, genus) for name, genus in pairs if name and genus]


def _species_and_genera(table: Table) -> tuple[list[str], list[str]]:
    species = _required(table, _SPECIES_COLUMNS, "species")
    genera = _cells(table.column("genus"), table)
    # Museum tables often keep the genus and the epithet in two columns.
    return [
        f"{genus} {name}" if genus and _is_epithet(name, genus) else name
        for name, genus in zip(species, genera, strict=True)
    ], genera


def _is_epithet(name: str, genus: str) -> bool:
    return name.islower() and name.strip(".").replace("-", "").isalpha() and name != genus


def _required(table: Table, names: tuple[str, ...], usual: str) -> list[str]:
    column = table.column(*names)
    if column is None:
        raise InputError(
            f"{table.path} has no column named {usual!r}, only {listing(table.header)}. "
            "Rename the right one."
        )
    return _cells(column, table)


def _cells(column: list[str] | None, table: Table) -> list[str]:
    if column is None:
        return [""] * len(table.rows)
    return ["" if cell.lower() in _NO_VALUE else cell for cell in column]


def _photo_id(file: str, root: Path) -> str:
    path = os.path.normpath(file.replace("\\", "/"))
    if Path(path).is_absolute():
        path = os.path.relpath(path, root)
    if not path.isascii():
        # A disk filled from a Mac holds accents decomposed, while people type them composed.
        forms = [path, unicodedata.normalize("NFD", path), unicodedata.normalize("NFC", path)]
        path = next((form for form in forms if os.path.lexists(root / form)), path)
    return path.replace("\\", "/")
