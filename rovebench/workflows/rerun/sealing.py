"""The copy of a dataset that a method is given: labels and tree for the training split alone."""

import csv
import secrets
import shutil
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from rovebench.data.dataset import Dataset, Photo
from rovebench.data.images import load_photo
from rovebench.methods.views import working_copy
from rovebench.names import match_names
from rovebench.phylo.io.tree_files import format_newick
from rovebench.phylo.tree import Tree

MANIFEST, TREE, HELD_OUT = "train.csv", "phylogeny.nwk", "held_out"


def seal(dataset: Dataset, folder: Path, *, image_size: int | None = None) -> dict[str, Photo]:
    """Write the copy, and return its key: which photo each file in held_out/ is."""
    (folder / "train").mkdir(parents=True)
    with (folder / MANIFEST).open("w", encoding="utf-8", newline="") as file:
        manifest = csv.writer(file)
        manifest.writerow(["path", "species", "genus"])
        for number, photo in enumerate(dataset.photos_of("train")):
            path = f"train/{number:07}{Path(photo.id).suffix}"
            shutil.copyfile(dataset.root / photo.id, folder / path)  # a link would lead back
            manifest.writerow([path, photo.species, dataset.genera[photo.species]])
    if tree := _training_tree(dataset):
        (folder / TREE).write_text(format_newick(tree) + "\n", "utf-8")

    def write_pixels(name: str) -> None:
        # Pixels alone: a caption may name the species, and the file's hash is published.
        path = dataset.root / key[name].id
        pixels = np.asarray(working_copy(path, image_size) if image_size else load_photo(path))
        Image.fromarray(pixels).save(folder / name, compress_level=1)

    held_out = (*dataset.photos_of("val"), *dataset.photos_of("test"))
    # Sorted by their random names, so that the files' times and order say nothing either.
    key = dict(sorted((f"{HELD_OUT}/{secrets.token_hex(16)}.png", photo) for photo in held_out))
    (folder / HELD_OUT).mkdir()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write_pixels, key))
    return key


def _training_tree(dataset: Dataset) -> Tree | None:
    if dataset.reference is None:
        return None
    species, taxa = dataset.splits["train"], dataset.reference.taxa
    match = partial(match_names, candidates=taxa, as_written=dataset.reference.as_written)
    own = match(species)
    by_genus = match(dataset.genera[name] for name in species if name not in own)
    leaves = {*own.values(), *by_genus.values()}
    return dataset.reference.pruned(leaves) if len(leaves) > 1 else None
