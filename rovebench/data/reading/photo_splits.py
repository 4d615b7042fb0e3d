"""Splitting each species' photos, for classification: every split has the same species."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from random import Random

from rovebench.data.dataset import SPLITS, Photo, Split
from rovebench.data.problems import Problems
from rovebench.data.reading.folders import find_in_folders
from rovebench.data.reading.layout import find_layout
from rovebench.data.reading.manifest import read_manifest
from rovebench.errors import InputError, listing
from rovebench.names import spelling_key

logger = logging.getLogger(__name__)

PhotoSplit = dict[Split, tuple[Photo, ...]]

_HELD_OUT_SHARE = 0.15


def split_photos(path: Path, photos: Sequence[Photo], seed: int) -> PhotoSplit:
    """Return the dataset's own split if it shares species out, and else a 70/15/15 one."""
    stated = _stated_splits(path)
    given = {split: [p for p in photos if stated.get(p.id) == split] for split in SPLITS}
    trained, *held_out = ({photo.species for photo in given[split]} for split in SPLITS)
    if not trained.intersection(set.union(*held_out)):
        if stated:
            logger.info("The dataset's own split holds out whole species, so it is not used.")
        given = stratified(photos, ("test", "val"), seed)
    elif unseen := sorted(set.union(*held_out) - trained):
        raise InputError(
            f"The split of {path} has no training photos of {listing(unseen)}. Give each species "
            "some, or give no split."
        )
    elif lacking := [split for split in SPLITS[1:] if not given[split]]:
        given |= stratified(given["train"], lacking, seed)
    if not all(given.values()):
        raise InputError(f"{path} has too few photos to split. Give each species 7 or more.")
    trained_on = {photo.digest for photo in given["train"]}
    if copies := [p.id for split in SPLITS[1:] for p in given[split] if p.digest in trained_on]:
        logger.warning("These held-out photos are also training photos: %s.", listing(copies))
    return {split: tuple(given[split]) for split in SPLITS}


def stratified(
    photos: Sequence[Photo], held_out: Sequence[Split], seed: int
) -> dict[Split, list[Photo]]:
    """Give each held-out split 15% of every species, but leave it a photo to train on.

    The result follows from the photos' content, not their names, and copies stay together.
    """
    by_species: dict[str, dict[str, list[Photo]]] = defaultdict(lambda: defaultdict(list))
    for photo in photos:
        by_species[spelling_key(photo.species)][photo.digest].append(photo)
    splits: dict[Split, list[Photo]] = {"train": [], **{split: [] for split in held_out}}
    for species, copies in sorted(by_species.items()):
        rng = Random(f"{seed} {species}")
        rest = sorted(sorted(copies), key=lambda _: rng.random())
        for split in held_out:
            # Rounded at random, so that many small species still add up to the share.
            count = min(int(_HELD_OUT_SHARE * len(copies) + rng.random()), len(rest) - 1)
            splits[split] += [photo for digest in rest[:count] for photo in copies[digest]]
            rest = rest[count:]
        splits["train"] += [photo for digest in rest for photo in copies[digest]]
    return splits


def _stated_splits(path: Path) -> dict[str, Split]:
    reported = Problems()  # reading the photos has shown these
    layout = find_layout(path, reported, wants_tree=False)
    if layout.manifest:
        entries = read_manifest(layout.manifest, layout.root, reported)
    else:
        entries = find_in_folders(layout.root, reported)
    return {entry.id: entry.split for entry in entries if entry.split}
