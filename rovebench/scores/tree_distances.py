"""Scores that match the splits of a tree one to one with a reference's. See docs/scores.md.

Every tree must have exactly the reference's leaves. The compiled parts are imported on first use,
so that the services start without numba.
"""

import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from rovebench.phylo.bipartitions import Reference, split_masks
from rovebench.phylo.tree import Tree


def align(reference: Reference, trees: Iterable[Tree]) -> NDArray[np.float64]:
    """Return each tree's cost of matching splits, where an unmatched reference split costs 1."""
    return len(reference.splits) - nye_similarity(reference, trees)


def nye_similarity(reference: Reference, trees: Iterable[Tree]) -> NDArray[np.float64]:
    return np.array([math.fsum(pairs) for pairs in _matched(reference, trees, rooted=False)])


def align_paper(reference: Reference, trees: Iterable[Tree]) -> NDArray[np.float64]:
    """Return each tree's cost of matching rooted clades, where unmatched ones are free."""
    matched = _matched(reference, trees, rooted=True)
    return np.array([len(pairs) - math.fsum(pairs) for pairs in matched])


def robinson_foulds(reference: Reference, trees: Iterable[Tree]) -> NDArray[np.int64]:
    """Return, for each tree, the number of splits that only it or only the reference has."""
    known = set(split_masks(reference.tree, reference.places))
    return np.array([len(known ^ set(split_masks(tree, reference.places))) for tree in trees])


def clustering_info_distance(reference: Reference, trees: Sequence[Tree]) -> NDArray[np.float64]:
    """Return the bits of information in the splits that each tree and the reference don't share."""
    from rovebench.scores.matching import Matcher
    from rovebench.scores.split_pairs import SplitPairs, entropy_terms

    terms = entropy_terms(len(reference.places))
    entropies = terms + terms[::-1]  # of a split, by the size of one side
    pairs, matcher = SplitPairs(reference), Matcher()
    shared = np.array([math.fsum(matcher.best(pairs.mutual_information(tree))) for tree in trees])
    own = [
        entropies[[side.bit_count() for side in split_masks(tree)]].sum()
        + entropies[np.diff(reference.splits)].sum()
        for tree in trees
    ]
    # Rounding would otherwise leave equal trees a hair apart, or below zero.
    return np.where(robinson_foulds(reference, trees) == 0, 0.0, own - 2 * shared)


def _matched(reference: Reference, trees: Iterable[Tree], *, rooted: bool) -> Iterator[list[float]]:
    from rovebench.scores.matching import Matcher
    from rovebench.scores.split_pairs import SplitPairs

    pairs, matcher = SplitPairs(reference, rooted=rooted), Matcher()
    for tree in trees:
        equal, others = pairs.similarities(tree)
        yield [1.0] * equal + matcher.best(others)
