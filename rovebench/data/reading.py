"""Reading a dataset from its folder or manifest. See docs/datasets.md."""

import logging
import unicodedata
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path

from rovebench.data.assembly import assemble, match_tree
from rovebench.data.dataset import SPLITS, Dataset, Flip, PhotoSet, Split
from rovebench.data.folders import Entry, find_in_folders
from rovebench.data.layout import Layout, find_layout
from rovebench.data.manifest import read_manifest, read_taxonomy
from rovebench.data.names import genus_of, name_key
from rovebench.data.problems import Problems
from rovebench.data.properties import Properties, read_properties
from rovebench.data.verification import verify_photos
from rovebench.errors import InputError, listing

logger = logging.getLogger(__name__)


@dataclass
class Survey:
    """As much of a dataset as can be read, and everything that is wrong with it."""

    problems: Problems = field(default_factory=Problems)
    photos: PhotoSet | None = None
    dataset: Dataset | None = None
    cannot_split: str = ""  # why photos that are fit to embed are not fit to train on


def read_dataset(
    path: str | Path, *, split_seed: int = 0, skip_unreadable: bool = False
) -> Dataset:
    """Read photos, labels, split and reference tree; raise one error that lists every fault."""
    survey = survey_dataset(path, split_seed=split_seed, skip_unreadable=skip_unreadable)
    survey.problems.log_and_raise()
    if survey.dataset is None:
        raise InputError(survey.cannot_split)
    return survey.dataset


def read_photos(path: str | Path, *, skip_unreadable: bool = False) -> PhotoSet:
    """Read photos and labels alone, for work that needs no split or reference tree."""
    problems = Problems()
    layout = find_layout(path, problems, wants_tree=False)
    photos = _photo_set(layout, _entries(layout, problems), problems, skip_unreadable)
    problems.log_and_raise()
    return photos


def survey_dataset(
    path: str | Path, *, split_seed: int = 0, skip_unreadable: bool = False
) -> Survey:
    """Read all that can be read, going on past each fault."""
    survey = Survey()
    problems = survey.problems
    with problems.collecting():
        layout = find_layout(path, problems)
        entries = _entries(layout, problems)
        survey.photos = photos = _photo_set(layout, entries, problems, skip_unreadable)
        counts = Counter(photo.species for photo in photos.photos)
        if lone := [species for species, count in counts.items() if count == 1]:
            problems.warnings.append(
                f"Species with one photo are no query in retrieval scores: {listing(lone)}."
            )
        given = _given_splits(entries, layout.root, problems)
        match = match_tree(layout.tree, photos, problems) if layout.tree else None
        if photos.photos and (match or not layout.tree):
            try:
                survey.dataset = assemble(photos, given, match, split_seed, problems)
            except InputError as error:
                survey.cannot_split = str(error)
    return survey


def _entries(layout: Layout, problems: Problems) -> list[Entry]:
    """List the photos in their final order, with one spelling for each species."""
    entries, errors_before = [], len(problems.errors)
    with problems.collecting():
        if layout.manifest:
            entries = read_manifest(layout.manifest, layout.root, problems)
        else:
            entries = find_in_folders(layout.root, problems)
    if not entries and len(problems.errors) == errors_before:
        problems.errors.append(
            f"Found no labelled photos in {layout.manifest or layout.root}. Put each species' "
            "photos in a folder named after it, or list them in a manifest.csv with the columns "
            "path and species."
        )

    key_of = {name: name_key(name) for name in {entry.species for entry in entries}}
    spellings = defaultdict(set)
    for name, key in key_of.items():
        spellings[key].add(unicodedata.normalize("NFC", name).strip())
    if merged := sorted(" = ".join(sorted(same)) for same in spellings.values() if len(same) > 1):
        problems.warnings.append(f"These spellings are taken as one species: {listing(merged)}.")
    if len(spellings) == 1:
        problems.warnings.append(
            f"All photos in {layout.root} are read as one species, {entries[0].species}. If that "
            "folder holds the species' folders, give it in place of its parent."
        )
    spelling = {key: min(same) for key, same in spellings.items()}
    entries.sort(key=lambda entry: (key_of[entry.species], entry.id))
    return [replace(entry, species=spelling[key_of[entry.species]]) for entry in entries]


def _photo_set(
    layout: Layout, entries: list[Entry], problems: Problems, skip_unreadable: bool
) -> PhotoSet:
    properties = Properties()
    if layout.properties:
        with problems.collecting():
            properties = read_properties(layout.properties)
    genera = _genera(layout, entries, problems)
    photos = verify_photos(layout.root, entries, problems, skip_unreadable=skip_unreadable)
    if entries and not photos and skip_unreadable:
        problems.errors.append(f"None of the photos in {layout.root} can be read. Replace them.")
    return PhotoSet(
        name=layout.root.name,
        root=layout.root,
        photos=photos,
        genera={photo.species: genera[photo.species] for photo in photos},
        flip=properties.flip or _default_flip(layout, entries),
        simulated=properties.simulated,
    )


def _genera(layout: Layout, entries: list[Entry], problems: Problems) -> dict[str, str]:
    stated = {(entry.species, entry.genus) for entry in entries if entry.genus}
    if layout.taxonomy:
        with problems.collecting():
            stated.update(read_taxonomy(layout.taxonomy, problems))
    choices: dict[str, dict[str, str]] = defaultdict(dict)
    for species, genus in sorted(stated):
        choices[name_key(species)].setdefault(name_key(genus), genus)

    genera, unlisted = {}, []
    spelling: dict[str, str] = {}
    for species in dict.fromkeys(entry.species for entry in entries):
        found = sorted(choices[name_key(species)].values())
        if len(found) > 1:
            problems.errors.append(
                f"{layout.taxonomy or layout.manifest}: {species} is put in the genera "
                f"{listing(found)}. Keep one."
            )
        elif not found:
            unlisted.append(species)
        genus = found[0] if found else genus_of(species)
        genera[species] = spelling.setdefault(name_key(genus), genus)
    if stated and unlisted:
        problems.warnings.append(
            f"{layout.taxonomy or layout.manifest} gives no genus for {listing(unlisted)}. "
            "The first word of the name is used."
        )
    return genera


def _default_flip(layout: Layout, entries: list[Entry]) -> Flip:
    # Rove-Tree-11 as released: its beetles lie along the width, so their mirror is vertical.
    three_splits = {entry.split for entry in entries} == set(SPLITS)
    if three_splits and layout.tree and layout.tree.suffix.lower() == ".nh":
        logger.info(
            "%s is laid out like Rove-Tree-11, so photos are flipped vertically. "
            "Set `flip` in dataset.yaml to change that.",
            layout.root,
        )
        return "vertical"
    return "horizontal"


def _given_splits(entries: list[Entry], root: Path, problems: Problems) -> dict[str, Split]:
    found: dict[str, set[Split]] = defaultdict(set)
    for entry in entries:
        if entry.split:
            found[entry.species].add(entry.split)
    if shared := [f"{name} ({', '.join(sorted(at))})" for name, at in found.items() if len(at) > 1]:
        problems.errors.append(
            f"{root} has species in more than one split: {listing(shared)}. Scores are for "
            "unseen species: keep each in one split, or give no splits and let rovebench choose."
        )
    return {species: min(splits) for species, splits in found.items()}
