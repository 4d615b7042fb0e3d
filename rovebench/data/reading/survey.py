"""Reading all that a folder or manifest says of a dataset, and all that is wrong with it."""

import logging
import re
import unicodedata
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path

from rovebench.authorship import without_authorship
from rovebench.data.dataset import SPLITS, Dataset, Flip, PhotoSet
from rovebench.data.problems import Problems
from rovebench.data.reading.assembly import assemble, assemble_folds
from rovebench.data.reading.folders import Entry, find_in_folders
from rovebench.data.reading.layout import Layout, find_layout
from rovebench.data.reading.manifest import read_manifest
from rovebench.data.reading.properties import Properties, read_properties
from rovebench.data.reading.published_counts import differences
from rovebench.data.reading.taxonomy import Lineages, genera_of, read_lineages
from rovebench.data.reading.taxonomy_table import read_taxa
from rovebench.data.reading.tree_and_split import own_reference, own_splits
from rovebench.data.reading.verification import verify_photos
from rovebench.errors import InputError, listing
from rovebench.names import (
    AS_WRITTEN,
    is_undetermined,
    lookalikes,
    merged_names,
    name_key,
    species_keys,
    spelling_key,
    undetermined_among,
)
from rovebench.phylo.tree import Tree
from rovebench.protocols import DEFAULT_FOLDS, STANDARD_1, Protocol
from rovebench.tables.columns import RANKS

logger = logging.getLogger(__name__)

_FAMILY = re.compile(r"[a-z]+(?:idae|inae|aceae)")


@dataclass
class Survey:
    """As much of a dataset as can be read, and everything that is wrong with it."""

    problems: Problems = field(default_factory=Problems)
    photos: PhotoSet | None = None
    dataset: Dataset | None = None
    folds: tuple[Dataset, ...] = ()  # all of them, under a protocol with folds
    layout: Layout | None = None
    reference: Tree | None = None
    cannot_split: str = ""  # why photos that are fit to embed are not fit to train on


def survey_photos(
    path: str | Path, skip_unreadable: bool
) -> tuple[PhotoSet, Layout, Properties, list[Entry]]:
    """Read photos and labels alone, and raise one error that lists every fault."""
    problems = Problems()
    layout = find_layout(path, problems, wants_tree=False)
    layout, properties = _with_properties(layout, problems)
    photos, entries = _photo_set(layout, properties, problems, skip_unreadable)
    if properties.published:
        splits = {entry.species: entry.split for entry in entries if entry.split}
        problems.warnings += differences(properties.published, photos, splits)
    problems.log_and_raise()
    return photos, layout, properties, entries


def survey_dataset(
    path: str | Path,
    *,
    split_seed: int = 0,
    skip_unreadable: bool = False,
    protocol: Protocol = STANDARD_1,
    fold: int | None = None,
    folds: int | None = None,
) -> Survey:
    """Read all that can be read, going on past each fault."""
    fold, folds = fold or 0, DEFAULT_FOLDS if folds is None else folds
    if not protocol.has_folds and (fold, folds) != (0, DEFAULT_FOLDS):
        raise InputError(f"{protocol.name} has no folds. Give --protocol standard-2.")
    if folds < 2:
        raise InputError(f"--folds must be 2 or more, not {folds}.")
    if not 0 <= fold < folds:
        raise InputError(f"There is no fold {fold}. Of {folds} folds, give 0 to {folds - 1}.")
    survey = Survey()
    problems = survey.problems
    with problems.collecting():
        layout, properties = _with_properties(find_layout(path, problems), problems)
        survey.layout = layout
        photos, entries = _photo_set(layout, properties, problems, skip_unreadable)
        survey.photos = photos
        counts = Counter(photo.species for photo in photos.photos)
        if lone := [species for species, count in counts.items() if count == 1]:
            problems.warnings.append(
                f"Species with one photo are no query in retrieval scores: {listing(lone, 5)}."
                if len(lone) < len(counts)
                else f"Each species of {photos.name} has one photo, so it gets no retrieval scores."
            )
        lineages: Lineages = {}
        if layout.taxonomy and (properties.split or properties.tree_from_taxonomy):
            lineages = read_lineages(layout.taxonomy, photos.genera)
        given = {}
        of_splits = Problems() if protocol.has_folds else problems
        with of_splits.collecting():
            given = own_splits(layout, properties, entries, photos, lineages, of_splits)
        if protocol.has_folds and (given or properties.split):
            problems.warnings.append(
                f"The split that {layout.root} states is not used: {protocol.name} tests every "
                f"species once. To keep it, use {STANDARD_1.name}."
            )
        match = own_reference(layout, properties, photos, lineages, problems)
        survey.reference = match.whole if match else None
        published = properties.published
        if published:
            problems.warnings += differences(published, photos, given, lacks_tree=not match)
        # Only a protocol that chooses its epoch on each split can do without validation.
        needed = protocol.best_epoch == "validation" or not published or published.has_validation
        if photos.photos and (match or not (layout.tree or properties.tree_from_taxonomy)):
            try:
                if protocol.has_folds:
                    survey.folds = assemble_folds(photos, match, folds, split_seed, problems)
                    survey.dataset = survey.folds[fold]
                else:
                    survey.dataset = assemble(
                        photos, given, match, split_seed, problems, needs_validation=needed
                    )
            except InputError as error:
                survey.cannot_split = str(error)
    return survey


def _with_properties(layout: Layout, problems: Problems) -> tuple[Layout, Properties]:
    """Read dataset.yaml. If it needs ranks that only the manifest has, that is the taxonomy."""
    properties = Properties()
    with problems.collecting():
        if layout.properties:
            properties = read_properties(layout.properties)
        wanted = {name_key(taxon) for taxa in properties.split.values() for taxon in taxa}
        if layout.manifest and not layout.taxonomy and (wanted or properties.tree_from_taxonomy):
            rows = read_taxa(layout.manifest)
            higher = {name_key(row[rank]) for row in rows for rank in RANKS[2:] if rank in row}
            if higher if properties.tree_from_taxonomy else higher & wanted:
                layout = replace(layout, taxonomy=layout.manifest)
    return layout, properties


def _entries(layout: Layout, problems: Problems) -> list[Entry]:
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
    return entries


def _spelled_alike(
    entries: list[Entry], layout: Layout, as_written: bool, problems: Problems
) -> list[Entry]:
    """List the photos in their final order, with one spelling for each species."""
    names = {entry.species for entry in entries}
    key_of = {name: spelling_key(name) for name in names}
    if not as_written:
        key_of = species_keys(names, made_apart=not layout.manifest)
    spellings = defaultdict(set)
    for name, key in key_of.items():
        spellings[key].add(unicodedata.normalize("NFC", name).strip())
    if merged := merged_names(key_of):
        by_authors = len(spellings) < len(set(map(spelling_key, names)))
        problems.warnings.append(
            f"These spellings are taken as one species: {listing(merged)}."
            + f" {AS_WRITTEN}" * by_authors
        )
    if len(spellings) == 1:
        problems.warnings.append(
            f"All photos in {layout.root} are read as one species, {entries[0].species}. If that "
            "folder holds the species' folders, give it in place of its parent."
        )
    spelling = {
        key: min(map(without_authorship, same) if len(set(map(spelling_key, same))) > 1 else same)
        for key, same in spellings.items()
    }
    alike = sorted(" / ".join(sorted(group)) for group in lookalikes(spelling.values()))
    if alike and not as_written:
        problems.warnings.append(
            f"These are taken as different species: {listing(alike)}. If they are one, spell them "
            "alike."
        )
    genera = {key.split()[0] for key in spelling if " " in key}
    higher = sorted(n for key, n in spelling.items() if key in genera or _FAMILY.fullmatch(key))
    if genera and higher and not as_written:
        problems.warnings.append(
            f"These look like genera or families, but are taken as species: {listing(higher)}. If "
            f"their specimens are undetermined, write `{higher[0]} sp.`."
        )
    order = {key: spelling_key(name) for key, name in spelling.items()}
    entries.sort(key=lambda entry: (order[key_of[entry.species]], entry.id))
    return [replace(entry, species=spelling[key_of[entry.species]]) for entry in entries]


def _undetermined_names(
    entries: list[Entry], layout: Layout, properties: Properties, problems: Problems
) -> set[str]:
    names = {entry.species for entry in entries}
    if properties.published or properties.names_as_written:  # a paper's classes stay, too
        return names & {""}
    vague = undetermined_among(names)
    if kept := sorted(filter(is_undetermined, names - vague)):
        problems.warnings.append(
            f"These are taken as species: {listing(kept)}. If their specimens are undetermined, "
            "write `indet.`."
        )
    if not vague or vague != names or names == {""}:
        return vague
    # Such as a collection of genera, or new photos to place.
    problems.warnings.append(
        f"No photo in {layout.manifest or layout.root} is named to its species, so these names "
        f"stand for species: {listing(map(repr, sorted(vague)), 5)}."
    )
    return vague & {""}


def _photo_set(
    layout: Layout, properties: Properties, problems: Problems, skip_unreadable: bool
) -> tuple[PhotoSet, list[Entry]]:
    """Also return the entries of the photos that have a species."""
    listed = _entries(layout, problems)
    vague = _undetermined_names(listed, layout, properties, problems)
    named = [entry for entry in listed if entry.species not in vague]
    entries = _spelled_alike(named, layout, properties.names_as_written, problems)
    others = sorted((e for e in listed if e.species in vague), key=lambda entry: entry.id)
    genera = genera_of(layout, entries, problems)
    read = verify_photos(layout.root, entries + others, problems, skip_unreadable=skip_unreadable)
    photos = tuple(photo for photo in read if photo.species not in vague)
    undetermined = tuple(replace(p, determined=False) for p in read if p.species in vague)
    sound = {photo.id for photo in read}
    if listed and not read and skip_unreadable:
        problems.errors.append(f"None of the photos in {layout.root} can be read. Replace them.")
    elif others and not entries:
        problems.errors.append(f"No photo in {layout.manifest} has a species. Fill in that column.")
    elif undetermined:
        shown = (f"{photo.id} ({photo.species or 'no name'})" for photo in undetermined)
        problems.warnings.append(
            f"Undetermined specimens are left out of species, training and scores: {listing(shown)}"
            f". To keep some as a species, number it, as in `Papilio sp. 1`. {AS_WRITTEN}"
        )
    return PhotoSet(
        name=properties.published.name if properties.published else layout.root.name,
        root=layout.root,
        photos=photos,
        genera={photo.species: genera[photo.species] for photo in photos},
        flip=properties.flip or _default_flip(layout, entries),
        simulated=properties.simulated,
        undetermined=undetermined,
        unreadable={e.id: e.species for e in entries + others if e.id not in sound},
    ), entries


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
