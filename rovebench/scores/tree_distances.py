"""Scores that match the splits of a tree one to one with a reference's. See docs/scores.md.

Every tree must have exactly the reference's leaves.
"""

import itertools
from collections.abc import Callable, Iterable, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment
from scipy.special import entr

from rovebench.phylo.bipartitions import (
    Ranges,
    Reference,
    as_members,
    clade_masks,
    overlaps,
    split_masks,
)
from rovebench.phylo.tree import Tree

Counts = NDArray[np.int32]
PairScore = Callable[[Counts, Counts, Counts, int], NDArray[np.float64]]
"""Scores pairs of leaf sets from their overlap, their two sizes and the number of leaves."""

_PAIRS_IN_CACHE = 2**14
_PAIRS_IN_MEMORY = 2**21


def align(reference: Reference, trees: Iterable[Tree]) -> NDArray[np.float64]:
    """Return each tree's cost of matching splits, where an unmatched reference split costs 1."""
    return len(reference.splits) - nye_similarity(reference, trees)


def nye_similarity(reference: Reference, trees: Iterable[Tree]) -> NDArray[np.float64]:
    splits = (split_masks(tree, reference.places) for tree in trees)
    return _best_totals(splits, reference.splits, len(reference.places), _similarity)


def align_paper(reference: Reference, trees: Sequence[Tree]) -> NDArray[np.float64]:
    """Return each tree's cost of matching rooted clades, where unmatched ones are free."""
    clades = (clade_masks(tree, reference.places) for tree in trees)
    pairs = [min(len(tree.parents) - len(tree.taxa) - 1, len(reference.clades)) for tree in trees]
    return pairs - _best_totals(clades, reference.clades, len(reference.places), _similarity)


def robinson_foulds(reference: Reference, trees: Iterable[Tree]) -> NDArray[np.int64]:
    """Return, for each tree, the number of splits that only it or only the reference has."""
    known = set(split_masks(reference.tree, reference.places))
    return np.array([len(known ^ set(split_masks(tree, reference.places))) for tree in trees])


def clustering_info_distance(reference: Reference, trees: Sequence[Tree]) -> NDArray[np.float64]:
    """Return the bits of information in the splits that each tree and the reference don't share."""
    count = len(reference.places)
    terms = _entropy_terms(count)
    entropies = terms + terms[::-1]  # of a split, by the size of one side
    splits = (split_masks(tree, reference.places) for tree in trees)
    shared = _best_totals(splits, reference.splits, count, _mutual_information)
    own = [
        entropies[[side.bit_count() for side in split_masks(tree)]].sum()
        + entropies[np.diff(reference.splits)].sum()
        for tree in trees
    ]
    # Rounding would otherwise leave equal trees a hair apart, or below zero.
    return np.where(robinson_foulds(reference, trees) == 0, 0.0, own - 2 * shared)


def _similarity(both: Counts, first: Counts, second: Counts, leaves: int) -> NDArray[np.float64]:
    only_first, only_second = first - both, second - both
    neither = leaves - first - only_second
    # With the sides paired straight, both Jaccard indices have the form x / (x + crossed), so
    # the smaller x gives the smaller index. The same holds with the sides crossed.
    crossed = only_first + only_second
    straight_least = np.minimum(both, neither)
    crossed_least = np.minimum(only_first, only_second)
    return np.maximum(
        straight_least / (straight_least + crossed),
        crossed_least / (crossed_least + leaves - crossed),
    )


def _entropy_terms(leaves: int) -> NDArray[np.float64]:
    return entr(np.arange(leaves + 1) / leaves) / np.log(2)


def _mutual_information(
    both: Counts, first: Counts, second: Counts, leaves: int
) -> NDArray[np.float64]:
    terms = _entropy_terms(leaves)
    apart = terms[first] + terms[leaves - first] + terms[second] + terms[leaves - second]
    joint = terms[both] + terms[first - both] + terms[second - both]
    return apart - joint - terms[leaves - first - second + both]


def _best_totals(
    mask_lists: Iterable[list[int]], ranges: Ranges, leaves: int, score: PairScore
) -> NDArray[np.float64]:
    """Return, for each list, the greatest total score of a one-to-one matching with the ranges."""
    totals: list[float] = []
    waiting = iter(mask_lists)
    # The trees of a posterior sample share most of their clades, and often all of them.
    while batch := list(itertools.islice(waiting, max(1, _PAIRS_IN_MEMORY // leaves**2))):
        topologies = [tuple(sorted(masks)) for masks in batch]
        distinct = list(dict.fromkeys(itertools.chain.from_iterable(topologies)))
        rows = {mask: row for row, mask in enumerate(distinct)}
        scores = _pair_scores(distinct, ranges, leaves, score)
        best = {}
        for topology in set(topologies):
            own = scores if len(batch) == 1 else scores[[rows[mask] for mask in topology]]
            best[topology] = own[linear_sum_assignment(own, maximize=True)].sum()
        totals += [best[topology] for topology in topologies]
    return np.array(totals)


def _pair_scores(
    masks: list[int], ranges: Ranges, leaves: int, score: PairScore
) -> NDArray[np.float64]:
    scores = np.empty((len(masks), len(ranges)))
    range_sizes = np.diff(ranges).astype(np.int32).T
    step = max(1, _PAIRS_IN_CACHE // leaves)
    for start in range(0, len(masks), step):
        members = as_members(masks[start : start + step], leaves)
        sizes = members.sum(axis=1, dtype=np.int32, keepdims=True)
        scores[start : start + step] = score(overlaps(members, ranges), sizes, range_sizes, leaves)
    return scores
