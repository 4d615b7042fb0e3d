"""How alike each clade of a tree is to each of a reference's, in compiled loops."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import entr

from rovebench.phylo.bipartitions import Reference
from rovebench.phylo.engines.native.compiled import entry_point
from rovebench.phylo.tree import Tree

Counts = NDArray[np.int32]
Flags = NDArray[np.bool_]
Scores = NDArray[np.float64]


class _Overlaps(NamedTuple):
    shared: Counts  # the leaves that each inner node has in each column
    rows: NDArray[np.intp]  # the inner nodes to score
    sizes: Counts  # of the rows
    known: Counts  # the sizes of the columns


class SplitPairs:
    """Scores a tree's splits, or its rooted clades, as rows against a reference's as columns.

    Each matrix is overwritten by the next, since fresh memory costs more than the scores do.
    """

    def __init__(self, reference: Reference, *, rooted: bool = False) -> None:
        self._places, self._rooted = reference.places, rooted
        self._leaves = leaves = len(reference.places)
        ranges = reference.clades if rooted else reference.splits
        self._starts, self._stops = ranges[np.lexsort(ranges.T[::-1])].T.astype(np.int32, order="C")
        self._shared = np.empty(leaves * len(ranges), np.int32)
        self._scores = np.empty(leaves * len(ranges))

    def similarities(self, tree: Tree) -> tuple[int, Scores]:
        """Return how many rows equal a column, and the similarities of the others.

        One less the similarity is a metric, so some best matching pairs all that are equal.
        """
        pairs, scores = self._overlaps(tree, without_equal=True)
        _similarities(*pairs, self._leaves, scores)
        return len(self._starts) - len(pairs.known), scores

    def mutual_information(self, tree: Tree) -> Scores:
        pairs, scores = self._overlaps(tree, without_equal=False)
        _information(*pairs, entropy_terms(self._leaves), scores)
        return scores

    def _overlaps(self, tree: Tree, *, without_equal: bool) -> tuple[_Overlaps, Scores]:
        leaves, starts, stops = self._leaves, self._starts, self._stops
        places = np.array([self._places[taxon] for taxon in tree.taxa], dtype=np.int32)
        parents = tree.parents - leaves  # by their numbers among the inner nodes
        sizes, firsts, ends = np.zeros((3, len(parents) - leaves), np.int32)
        _measure(parents, places, sizes, firsts, ends)
        scored = (sizes[:-1] <= leaves - 2) | self._rooted
        (under_root,) = (tree.parents == tree.root).nonzero()
        if not self._rooted and len(under_root) == 2 and under_root[0] >= leaves:
            scored[under_root[0] - leaves] = False  # its sister makes the same split
        if without_equal:
            left = np.ones(len(starts), np.bool_)
            _drop_equal(sizes, firsts, ends, starts, stops, scored, left)
            starts, stops = starts[left], stops[left]
        (rows,) = scored.nonzero()
        shared = self._shared[: len(sizes) * len(starts)].reshape(len(sizes), len(starts))
        shared.fill(0)
        _count(parents, places, starts, stops, shared)
        scores = self._scores[: len(rows) * len(starts)].reshape(len(rows), len(starts))
        return _Overlaps(shared, rows, sizes[rows], stops - starts), scores


def entropy_terms(leaves: int) -> Scores:
    """Return -p log2 p for each number of leaves, as a share p of all."""
    return entr(np.arange(leaves + 1) / leaves) / np.log(2)


@entry_point
def _measure(
    parents: NDArray[np.int64], places: Counts, sizes: Counts, firsts: Counts, ends: Counts
) -> None:
    """Find each inner node's number of leaves, their first place, and the place past their last."""
    leaves = len(places)
    for row in range(len(sizes)):
        firsts[row] = leaves
    for node in range(len(parents) - 1):
        parent, row = parents[node], node - leaves
        sizes[parent] += 1 if row < 0 else sizes[row]
        firsts[parent] = min(firsts[parent], places[node] if row < 0 else firsts[row])
        ends[parent] = max(ends[parent], places[node] + 1 if row < 0 else ends[row])


@entry_point
def _drop_equal(
    sizes: Counts,
    firsts: Counts,
    ends: Counts,
    starts: Counts,
    stops: Counts,
    rows: Flags,
    columns: Flags,
) -> None:
    """Clear each row whose leaves are just those of a range, and that range. Ranges are sorted."""
    for row in range(len(rows)):
        if rows[row] and ends[row] - firsts[row] == sizes[row]:
            column = np.searchsorted(starts, firsts[row])
            while column < len(starts) and starts[column] == firsts[row]:
                if stops[column] == ends[row]:
                    rows[row] = columns[column] = False
                column += 1


@entry_point
def _count(
    parents: NDArray[np.int64], places: Counts, starts: Counts, stops: Counts, shared: Counts
) -> None:
    """Count each inner node's leaves in each range, as the sum over its children."""
    for leaf in range(len(places)):
        parent, place = shared[parents[leaf]], places[leaf]
        for column in range(len(starts)):
            parent[column] += (starts[column] <= place) & (place < stops[column])
    for row in range(len(shared) - 1):
        parent, child = shared[parents[len(places) + row]], shared[row]
        for column in range(len(starts)):
            parent[column] += child[column]


@entry_point
def _similarities(
    shared: Counts, rows: NDArray[np.intp], sizes: Counts, known: Counts, leaves: int, out: Scores
) -> None:
    for number in range(len(rows)):
        own, size = shared[rows[number]], float(sizes[number])
        for column in range(len(known)):
            both = float(own[column])
            only_first, only_second = size - both, known[column] - both
            # With the sides paired straight, both Jaccard indices have the form x / (x + crossed),
            # so the smaller x gives the smaller index. The same holds with the sides crossed.
            crossed = only_first + only_second
            straight_least = min(both, leaves - size - only_second)
            crossed_least = min(only_first, only_second)
            out[number, column] = max(
                straight_least / (straight_least + crossed),
                crossed_least / (crossed_least + leaves - crossed),
            )


@entry_point
def _information(
    shared: Counts, rows: NDArray[np.intp], sizes: Counts, known: Counts, terms: Scores, out: Scores
) -> None:
    leaves = len(terms) - 1
    for number in range(len(rows)):
        for column in range(len(known)):
            both, first, second = shared[rows[number], column], sizes[number], known[column]
            apart = terms[first] + terms[leaves - first] + terms[second] + terms[leaves - second]
            joint = terms[both] + terms[first - both] + terms[second - both]
            out[number, column] = apart - joint - terms[leaves - first - second + both]
