"""What trees score with no insight: random Yule trees, and trees with shuffled leaves.

Only `random.Random.random` is drawn from. Python promises that its sequence for a seed never
changes, which neither `shuffle` nor NumPy's generators do.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from random import Random

import numpy as np
from numpy.typing import NDArray

from rovebench.names import spelling_key
from rovebench.phylo.bipartitions import Reference
from rovebench.phylo.tree import Tree
from rovebench.scores.tree_distances import align

RANDOM_TREES = 1000
SEED = 0

_TIE = 1e-9

TreeScore = Callable[[Reference, Iterable[Tree]], NDArray[np.float64]]


def yule_tree(taxa: Sequence[str], generator: Random) -> Tree:
    """Draw a topology from the Yule process, by joining two random lineages until one is left."""
    parents = [-1] * (2 * len(taxa) - 1)
    lineages = list(range(len(taxa)))
    for node in range(len(taxa), len(parents)):
        for _ in range(2):
            parents[lineages.pop(int(generator.random() * len(lineages)))] = node
        lineages.append(node)
    return Tree(tuple(taxa), np.array(parents, dtype=np.int64))


def random_trees(taxa: Iterable[str], *, count: int = RANDOM_TREES) -> list[Tree]:
    """Return the protocols' seeded Yule trees, the same for any order or spelling of the taxa."""
    generator = Random(SEED)
    ordered = tuple(sorted(taxa, key=spelling_key))
    return [yule_tree(ordered, generator) for _ in range(count)]


def level(score: TreeScore, reference: Tree, *, count: int = RANDOM_TREES) -> float:
    """Return the mean score of the random trees. A study asks this of one reference many times."""
    return _level(score, reference.taxa, tuple(reference.parents.tolist()), count)


@lru_cache(maxsize=64)
def _level(score: TreeScore, taxa: tuple[str, ...], parents: tuple[int, ...], count: int) -> float:
    reference = Reference.of(Tree(taxa, np.array(parents)))
    return float(score(reference, random_trees(taxa, count=count)).mean())


def shuffle_p_value(
    reference: Reference, trees: Sequence[Tree], *, shuffles: int, generator: Random
) -> float:
    """Estimate the chance that the trees' mean `align` is as low with their leaves shuffled.

    The unshuffled order counts as one of the draws, so the result is never 0.
    """
    observed = align(reference, trees).mean()
    taxa = sorted(reference.places, key=spelling_key)
    places = [reference.places[taxon] for taxon in taxa]
    as_good = 0
    for _ in range(shuffles):
        shuffled = sorted(taxa, key=lambda _: generator.random())
        moved = replace(reference, places=dict(zip(shuffled, places, strict=True)))
        as_good += bool(align(moved, trees).mean() <= observed + _TIE)
    return (as_good + 1) / (shuffles + 1)
