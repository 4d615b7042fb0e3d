"""How alike each clade of a tree is to each of a reference's, in compiled loops."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import entr

from rovebench.phylo.bipartitions import Reference
from rovebench.phylo.engines.native.compiled import entry_point
from rovebench.phylo.tree import Tree

Counts = NDArray[np.int32]
Scores = NDArray[np.float64]


def similarities(
    reference: Reference, trees: Iterable[Tree], *, rooted: bool = False
) -> Iterator[Scores]:
    """Yield a matrix for each tree: its splits, or rooted clades, by those of the reference.

    Each matrix is overwritten by the next.
    """
    for *counts, scores in _overlaps(reference, trees, rooted=rooted):
        _similarities(*counts, len(reference.places), scores)
        yield scores


def mutual_information(reference: Reference, trees: Iterable[Tree]) -> Iterator[Scores]:
    """Yield matrices like those of `similarities`, in bits."""
    terms = entropy_terms(len(reference.places))
    for *counts, scores in _overlaps(reference, trees, rooted=False):
        _information(*counts, terms, scores)
        yield scores


def _overlaps(
    reference: Reference, trees: Iterable[Tree], *, rooted: bool
) -> Iterator[tuple[NDArray[Any], ...]]:
    """Yield the leaves that nodes and ranges share, the nodes to score, both sizes, and room."""
    leaves = len(reference.places)
    starts, stops = (reference.clades if rooted else reference.splits).T.astype(np.int32, order="C")
    shared, scores = np.empty((leaves, len(starts)), np.int32), np.empty((leaves, len(starts)))
    for tree in trees:
        places = np.array([reference.places[taxon] for taxon in tree.taxa], dtype=np.int32)
        sizes = np.zeros(len(tree.parents) - leaves, np.int32)
        shared.fill(0)
        _count(tree.parents - leaves, places, starts, stops, shared, sizes)
        scored = (sizes[:-1] <= leaves - 2) | rooted
        under_root = np.flatnonzero(tree.parents == tree.root)
        if not rooted and len(under_root) == 2 and under_root[0] >= leaves:
            scored[under_root[0] - leaves] = False  # its sister makes the same split
        rows = np.flatnonzero(scored)
        yield shared, rows, sizes[rows], stops - starts, scores[: len(rows)]


def entropy_terms(leaves: int) -> Scores:
    """Return -p log2 p for each number of leaves, as a share p of all."""
    return entr(np.arange(leaves + 1) / leaves) / np.log(2)


@entry_point
def _count(
    parent_rows: NDArray[np.int64],
    places: Counts,
    starts: Counts,
    stops: Counts,
    both: Counts,
    sizes: Counts,
) -> None:
    """Count each inner node's leaves, and those in each range, as the sums over its children."""
    for leaf in range(len(places)):
        parent, place = both[parent_rows[leaf]], places[leaf]
        sizes[parent_rows[leaf]] += 1
        for column in range(len(starts)):
            parent[column] += (starts[column] <= place) & (place < stops[column])
    for row in range(len(sizes) - 1):
        parent, child = both[parent_rows[len(places) + row]], both[row]
        sizes[parent_rows[len(places) + row]] += sizes[row]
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
