"""The manifest: a table of a dataset's photos."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from rovebench.authorship import have_same_authors
from rovebench.data.problems import Problems
from rovebench.data.reading.folders import SPLIT_NAMES, Entry, is_photo
from rovebench.data.reading.properties import names_as_written
from rovebench.errors import InputError, listing
from rovebench.files import warn_once
from rovebench.names import AS_WRITTEN, genus_of, is_undetermined, lookalikes, name_key
from rovebench.tables import TABLE_SUFFIXES, Table, column_key, columns, read_table
from rovebench.tables.columns import MEDIA, PATH, cells, known

_FILES = (*PATH, *MEDIA)
_TITLES = ("path", *columns.SPECIES, *_FILES)
_LARGE_BYTES = 2**21
_ROWS_TO_TELL = 20_000
_ADDRESS = re.compile(r"(?:https?|ftp)://", re.IGNORECASE)


def is_manifest(path: Path) -> bool:
    """Tell a table that lists photos from any other, such as one of traits."""
    if path.suffix.lower() not in TABLE_SUFFIXES:
        return False
    if path.name.lower() in ("manifest.csv", "manifest.tsv"):
        return True
    try:
        table = read_table(path, header_has=_TITLES, rows_wanted=_ROWS_TO_TELL)
        files, species = table.column(*_FILES), table.column(*columns.SPECIES)
    except InputError:
        return False
    photos = [file for file in files or () if is_photo(file) or _ADDRESS.match(file)]
    # Embeddings also name their photos, in front of columns such as 0, 1, 2 or PC1, PC2, PC3.
    numbers = "".join(re.sub(r"^\D*0*(?=\d)", ",", title) for title in table.header)
    if ",1,2,3" in numbers or ",0,1,2" in numbers:
        photos = [
            file for file in photos if os.path.lexists(path.parent / _photo_id(file, path.parent))
        ]
    return species is not None and bool(photos)


def read_manifest(path: Path, root: Path, problems: Problems) -> list[Entry]:
    """List the photos of a table whose rows each have a species and one or more paths."""
    if path.stat().st_size > _LARGE_BYTES:
        _refuse_other_table(path, root)
    table = read_table(path, header_has=_TITLES)
    splits = cells(table, "split")
    has_splits, has_paths = any(splits), table.column(*PATH) is not None

    described = list(_described(table, names_as_written(root)))
    problems.warnings += _parts_left_out(table, [row.species for row in described])

    entries: dict[str, Entry] = {}
    faults, notes = defaultdict(list), defaultdict(list)
    for line, files, split, row in zip(
        table.lines, columns.required(table, _FILES), splits, described, strict=True
    ):
        if not files and has_paths:
            faults["the path is missing. Fill it in or delete the row"].append(line)
        elif not files:
            notes["the row lists no photo, and is left out"].append(line)
        elif _ADDRESS.match(files):
            faults["this is a web address. Download the photo, and give its path"].append(line)
        elif has_splits and split.lower() not in SPLIT_NAMES and not is_undetermined(row.species):
            faults[f"the split is {split!r}. Write train, val or test"].append(line)
        else:
            for file, view in _files_and_views(files, row.view):
                entry = replace(
                    row, id=_photo_id(file, root), view=view, split=SPLIT_NAMES.get(split.lower())
                )
                first = entries.setdefault(entry.id, entry)
                if (name_key(first.species), first.split) != (name_key(entry.species), entry.split):
                    fault = "an earlier row gives the photo another species or split. Keep one"
                    faults[fault].append(line)
                elif first is not entry:
                    notes["an earlier row lists the photo. It is used once"].append(line)
    problems.errors += [f"{path}, line {listing(at)}: {fault}." for fault, at in faults.items()]
    problems.warnings += [f"{path}, line {listing(at)}: {note}." for note, at in notes.items()]
    if all(entry.species.isalpha() and entry.species.islower() for entry in entries.values()):
        problems.warnings += [
            f"{path}: the species look like epithets alone. If {title!r} holds their genera, "
            "rename it to genus."
            for title in table.header
            if entries and re.search("genus|genre|g.nero|gattung", title, re.IGNORECASE)
        ]
    return _one_species_a_specimen(list(entries.values()), path, problems)


def _refuse_other_table(path: Path, root: Path) -> None:
    """Tell from a large table's start that it lists no photos, rather than read it all."""
    top = read_table(path, header_has=_TITLES, rows_wanted=_ROWS_TO_TELL)
    files = set(columns.required(top, _FILES))
    # Many different photos may just be missing, which --skip-unreadable allows.
    if len(top.rows) < _ROWS_TO_TELL or "" in files or sum(map(is_photo, files)) > 100:
        return
    named = (file for cell in files for file, _ in _files_and_views(cell, ""))
    if not any(os.path.lexists(root / _photo_id(file, root)) for file in named):
        raise InputError(
            f"{path}: none of the first {_ROWS_TO_TELL:,} rows names a file that exists, as "
            f"{min(files)[:60]!r} does not. Check that it is the right table, and the paths in it."
        )


def unused_columns(path: Path, *, is_taxonomy: bool) -> list[str]:
    """Name the columns that say nothing of a photo's file, taxon, split, specimen, view or sex."""
    table = read_table(path, header_has=_TITLES)
    used = {table.key(*names) for names in (_FILES, columns.SPECIES, columns.GENUS)}
    read = ["split", *columns.SPECIMEN, *columns.VIEW, *columns.SEX, *columns.TAXON_RANK]
    read += [name for names in columns.OWNER for name in names]
    if table.column(*columns.FULL_NAME) is None:
        read += columns.SUBSPECIES
    if is_taxonomy:
        read += [name for rank in columns.RANKS for name in columns.rank_columns(rank)]
    used.update(map(column_key, read))
    return [title for title in table.header if title and column_key(title) not in used]


def manifest_rows(entries: Sequence[Entry]) -> list[list[str]]:
    """Return a header and rows that `read_manifest` reads as these entries."""
    fixed = ["path", "species", "genus", "split"]
    rows = [
        {"specimen": entry.specimen, "view": entry.view, **entry.columns}
        | dict(zip(fixed, [entry.id, entry.species, entry.genus, entry.split or ""], strict=True))
        for entry in entries
    ]
    header = list(dict.fromkeys([*fixed, *(key for row in rows for key in row if row[key])]))
    return [header, *([row.get(key, "") for key in header] for row in rows)]


def _described(table: Table, as_written: bool) -> Iterator[Entry]:
    """Yield what each row says of its photos, apart from their paths and their split."""
    species, genera = columns.species_and_genera(table, as_written=as_written)
    others = columns.others(table, table.key(*_FILES), table.key(*columns.SPECIES))
    names = species
    if not as_written:
        names = _without_higher_taxa(_without_lone_authors(species, table), table)
    facts = zip(names, genera, columns.specimens(table), columns.views(table), strict=True)
    for row, (name, genus, specimen, view) in enumerate(facts):
        cells_of_row = {key: column[row] for key, column in others.items()}
        yield Entry("", name, None, genus, specimen, view, cells_of_row)


def _without_lone_authors(names: list[str], table: Table) -> list[str]:
    """Darwin Core's name ends in its author, so there `Aus albus Roth` is `Aus albus`."""
    if table.key(*columns.SPECIES) != "scientificname":
        return names
    meant: dict[str, str] = {}
    for group in lookalikes(set(names)):
        # Two endings beside the bare name are more likely places.
        if len({column_key(name_key(name)) for name in group}) == 2 and have_same_authors(group):
            meant |= dict.fromkeys(group, min(group, key=lambda name: (len(name_key(name)), name)))
    if merged := sorted(f"{name} = {to}" for name, to in meant.items() if name != to):
        warn_once(
            f"These names of {table.path} are taken as one species: {listing(merged)}. {AS_WRITTEN}"
        )
    return [meant.get(name, name) for name in names]


def _parts_left_out(table: Table, species: list[str]) -> Iterator[str]:
    """Name the columns that tell apart what the names do not."""
    for titles in (columns.SUBSPECIES, ("identificationQualifier",)):
        parts = defaultdict(set)
        for name, part in zip(species, known(table, titles), strict=True):
            parts[name].add(part)
        if mixed := sorted(name for name, found in parts.items() if name and len(found) > 1):
            yield (
                f"{table.path}: rows that differ in {table.key(*titles)} are one species: "
                f"{listing(mixed)}. To keep them apart, write it into the names."
            )


def _without_higher_taxa(names: list[str], table: Table) -> list[str]:
    """Add `sp.` where a table of species says that a row is named only to its genus or above."""
    ranks = [rank.lower() for rank in known(table, columns.TAXON_RANK)]
    epithets = known(table, (*columns.EPITHET, "taxon_species_name"))
    has_epithets = any(epithets)
    has_species = has_epithets or "species" in ranks
    return [
        f"{genus_of(name)} sp."
        if has_species
        and not is_undetermined(name)
        and (rank in columns.RANKS[1:] or (has_epithets and not epithet and name.isalpha()))
        else name
        for name, rank, epithet in zip(names, ranks, epithets, strict=True)
    ]


def _files_and_views(cell: str, view: str) -> list[tuple[str, str]]:
    """Part a list of photos, as in `a.jpg | b.jpg`, and the list of their views beside it."""
    files = [file.strip() for file in re.split("[|;,\n]", cell) if file.strip()]
    if not files or not all(map(is_photo, files)):
        return [(cell, view)]
    views = [each.strip() for each in re.split("[|;,]", view)]
    if len(views) != len(files):
        views = [view if len(views) == 1 or len(files) == 1 else ""] * len(files)
    return list(zip(files, views, strict=True))


def _one_species_a_specimen(entries: list[Entry], path: Path, problems: Problems) -> list[Entry]:
    """Keep apart the specimens of different species that share a number."""
    names: dict[str, dict[str, str]] = defaultdict(dict)
    for entry in entries:
        if entry.specimen:
            names[entry.specimen].setdefault(name_key(entry.species), entry.species or "no name")
    shared = {specimen: of for specimen, of in names.items() if len(of) > 1}
    if shared:
        described = (f"{specimen} ({listing(of.values(), 3)})" for specimen, of in shared.items())
        problems.warnings.append(
            f"{path} has one specimen under several species: {listing(described, 10)}. They are "
            "taken as different specimens. If they are the same, correct the name."
        )
    return [
        replace(entry, specimen=f"{of[name_key(entry.species)]}:{entry.specimen}")
        if (of := shared.get(entry.specimen))
        else entry
        for entry in entries
    ]


def _photo_id(file: str, root: Path) -> str:
    path = os.path.normpath(file.replace("\\", "/"))
    if Path(path).is_absolute():
        path = os.path.relpath(path, root)
    if not path.isascii():
        # A disk filled from a Mac holds accents decomposed, while people type them composed.
        forms = [path, unicodedata.normalize("NFD", path), unicodedata.normalize("NFC", path)]
        path = next((form for form in forms if os.path.lexists(root / form)), path)
    return path.replace("\\", "/")
