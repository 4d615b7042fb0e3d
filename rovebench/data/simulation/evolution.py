"""A dataset of drawn specimens whose traits evolve along a known tree."""

import re
import shutil
from itertools import product
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from rovebench.data.reading.folders import contents
from rovebench.data.simulation.beetles import CARELESS, TRAIT_RANGES, Mounting, draw_beetle
from rovebench.errors import InputError, listing
from rovebench.folders import staging
from rovebench.phylo.io.tree_files import format_newick
from rovebench.phylo.tree import Tree

_LIMITS = {"species": (10, 2000), "photos_per_species": (2, 1000), "image_size": (32, 1024)}
_INDIVIDUAL_SPREAD = 0.13  # a trait's standard deviation within a species; 1 from root to tip
_GENUS_AGE = 0.25  # the root's age is 1
_SIGNATURE = "# Written by `rovebench data simulate`, which may replace this folder.\n"
_OWN_FILES = re.compile(
    r"dataset\.yaml|phylogeny\.nwk|images(/Sim[a-z]+_sp\d+(/specimen_\d+\.jpg)?)?"
)


def simulate_dataset(
    folder: str | Path,
    *,
    species: int = 40,
    photos_per_species: int = 12,
    image_size: int = 128,
    seed: int = 0,
    mounting: Mounting = CARELESS,
) -> None:
    """Write a dataset into `folder`, which must be new, empty or an earlier simulation."""
    sizes = {"species": species, "photos_per_species": photos_per_species, "image_size": image_size}
    for name, (least, most) in _LIMITS.items():
        if not least <= sizes[name] <= most:
            flag = "--" + name.replace("_", "-")
            raise InputError(f"{flag} is {sizes[name]}. Choose a value from {least} to {most}.")
    if seed < 0:
        raise InputError(f"--seed is {seed}. Choose 0 or more.")
    folder = Path(folder)
    _refuse_other_files(folder)

    rng = np.random.default_rng(seed)
    tree = simulate_tree(species, rng)
    means = evolve_traits(tree, len(TRAIT_RANGES), rng)
    # Drawn aside and then moved, so that an interruption leaves no half dataset to train on.
    with staging(folder) as draft:
        for name, mean in zip(tree.taxa, means, strict=True):
            (draft / "images" / name).mkdir(parents=True)
            for number in range(1, photos_per_species + 1):
                traits = _within_ranges(rng.normal(mean, _INDIVIDUAL_SPREAD))
                path = draft / "images" / name / f"specimen_{number:03}.jpg"
                draw_beetle(traits, image_size, rng, mounting).save(path, quality=90)
        _refuse_other_files(folder)  # again: some may have been saved there meanwhile
        properties = "format_version: 1\nflip: horizontal\nsimulated: true\n"
        (folder / "dataset.yaml").write_text(_SIGNATURE + properties, encoding="utf-8")
        if (folder / "images").exists():
            shutil.rmtree(folder / "images")
        (folder / "phylogeny.nwk").write_text(format_newick(tree) + "\n", encoding="utf-8")
        (draft / "images").rename(folder / "images")


def simulate_tree(species: int, rng: np.random.Generator) -> Tree:
    """Draw a Yule tree of age 1, with its young clades named as genera."""
    parents = np.full(2 * species - 1, -1, dtype=np.int64)
    ages = np.zeros(len(parents))
    lineages = list(range(species))
    age = 0.25  # a head start, or the youngest sisters would be too alike to tell apart
    for node in range(species, len(parents)):
        age += rng.exponential(1 / len(lineages))
        for _ in range(2):
            parents[lineages.pop(rng.integers(len(lineages)))] = node
        lineages.append(node)
        ages[node] = age
    ages /= age

    founder = np.arange(len(parents))
    for node in reversed(range(len(parents) - 1)):
        if ages[parents[node]] < _GENUS_AGE:
            founder[node] = founder[parents[node]]
    syllables = ["".join(pair) for pair in product("bdlmnprstv", "aeiou")]
    stems = rng.permutation(["".join(pair) for pair in product(syllables, repeat=2)])
    genus_numbers = np.unique(founder[:species], return_inverse=True)[1]
    taxa = tuple(f"Simo{stems[genus]}_sp{leaf + 1}" for leaf, genus in enumerate(genus_numbers))
    return Tree(taxa, parents, np.append(ages[parents[:-1]] - ages[:-1], 0.0))


def evolve_traits(tree: Tree, count: int, rng: np.random.Generator) -> NDArray[np.float64]:
    """Return each leaf's values of `count` independent Brownian motions that start at zero."""
    values = np.zeros((len(tree.parents), count))
    lengths = np.ones(len(tree.parents)) if tree.lengths is None else tree.lengths
    for node in reversed(range(tree.root)):
        values[node] = rng.normal(values[tree.parents[node]], np.sqrt(lengths[node]))
    return values[: len(tree.taxa)]


def _within_ranges(values: NDArray[np.float64]) -> dict[str, float]:
    shares = (1 + np.tanh(0.7 * values)) / 2
    return {
        name: low + share * (high - low)
        for (name, (low, high)), share in zip(TRAIT_RANGES.items(), shares.tolist(), strict=True)
    }


def _refuse_other_files(folder: Path) -> None:
    if not folder.exists():
        return
    if not folder.is_dir():
        raise InputError(f"{folder} is a file. Name a new or empty folder for the simulation.")
    properties = folder / "dataset.yaml"
    signed = properties.is_file() and _SIGNATURE.strip().encode() in properties.read_bytes()
    others, queue = [], [folder]
    for parent in queue:
        for item in contents(parent):
            name = Path(item).relative_to(folder).as_posix()
            if not signed or item.is_symlink() or not _OWN_FILES.fullmatch(name):
                others.append(name)
            elif item.is_dir():
                queue.append(Path(item))
    if others:
        raise InputError(
            f"{folder} holds files that no simulation wrote: {listing(others, 5)}. "
            "Name a new or empty folder."
        )
