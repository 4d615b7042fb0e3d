"""A tree of species, and all that is known of how far to trust it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from rovebench.embeddings import Embeddings
from rovebench.phylo.posterior.sample import TreeSample
from rovebench.phylo.traits import TraitMatrix
from rovebench.phylo.tree import Tree


@dataclass(frozen=True)
class Support:
    """One measure of support, for each node of a tree."""

    name: str  # "specimens" or "posterior"
    values: NDArray[np.float64]  # from 0 to 1; NaN at leaves, at the root, and where it is unknown


@dataclass(frozen=True)
class Branch:
    """A branch of the known tree on which a new species may lie."""

    taxa: tuple[str, ...]  # the known species below it, sorted
    probability: float


@dataclass(frozen=True)
class Placement:
    species: str
    branches: tuple[Branch, ...]  # the likeliest first


@dataclass(frozen=True, eq=False)
class TreeEstimate:
    tree: Tree  # the one to show: rooted on the outgroup, or the known tree with the new species
    supports: tuple[Support, ...]  # of its nodes, the better calibrated first; may be empty
    traits: TraitMatrix
    sample: TreeSample | None  # None if species were placed on a known tree
    embeddings: Embeddings | None  # None if the input was a trait matrix
    outgroup: tuple[str, ...] = ()
    placements: tuple[Placement, ...] = ()
    intruders: tuple[str, ...] = ()  # other taxa on the outgroup's side of the root
    resamples: int = 0  # of the specimens; 0 if there is no specimen support
    # The specimen support of each of `sample.clades`, whether or not it is in `tree`.
    specimen_support: Mapping[tuple[str, ...], float] = field(default_factory=dict)
    lone_species: tuple[str, ...] = ()  # with one photo: resampled with the others' variation
    unused_leaves: tuple[str, ...] = ()  # of the known tree: they have no data, and are left out
