"""Clades that a tree must have. A constraint is a rooted tree on some or all of the taxa.

A tree keeps it if, cut down to those taxa, it has all its clades. Seen from the leaves, a lineage
belongs to the smallest of those clades that it has not yet filled, and joins only its like. A
lineage of other taxa is free, and joins any.
"""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from rovebench.phylo.bipartitions import clade_masks, node_masks
from rovebench.phylo.tree import Tree

FREE = -1


class Lineages:
    """The taxa, to be joined two at a time. A joined pair goes on in the place of its first."""

    def __init__(self, taxa: Sequence[str], constraint: Tree) -> None:
        self.parents = constraint.parents  # the root's is FREE
        self.sizes = np.array([mask.bit_count() for mask in node_masks(constraint)], np.int64)
        above = dict(zip(constraint.taxa, constraint.parents.tolist(), strict=False))
        self.clade = np.array([above.get(taxon, FREE) for taxon in taxa], np.int64)
        self.count = (self.clade != FREE).astype(np.int64)  # of the constraint's taxa
        self.is_open = np.ones(len(taxa), np.bool_)

    def partners(self, one: int) -> NDArray[np.bool_]:
        """Mark the lineages that this one may join."""
        clade = self.clade
        allowed = self.is_open & ((clade == clade[one]) | (clade == FREE) | (clade[one] == FREE))
        allowed[one] = False
        return allowed

    def join(self, one: int, other: int) -> None:
        clade = max(self.clade[one], self.clade[other])
        self.count[one] += self.count[other]
        is_filled = clade != FREE and self.count[one] == self.sizes[clade]
        self.clade[one] = self.parents[clade] if is_filled else clade
        self.is_open[other] = False


def random_joins(
    taxa: Sequence[str], constraint: Tree, rng: np.random.Generator
) -> NDArray[np.int64]:
    """Return the parents of a random binary tree that keeps the constraint."""
    lineages, node_of = Lineages(taxa, constraint), np.arange(len(taxa))
    parents = np.full(2 * len(taxa) - 1, -1, np.int64)
    for node in range(len(taxa), len(parents)):
        for one in rng.permutation(np.flatnonzero(lineages.is_open)):
            if len(partners := np.flatnonzero(lineages.partners(one))):
                break
        other = partners[rng.integers(len(partners))]
        lineages.join(one, other)
        parents[node_of[[one, other]]] = node_of[one] = node
    return parents


def constrained_nodes(tree: Tree, constraint: Tree | None) -> NDArray[np.bool_]:
    """Mark, for each clade of the constraint, the last common ancestor of its taxa."""
    marks = np.zeros(len(tree.parents), np.bool_)
    if constraint is not None:
        places = {taxon: place for place, taxon in enumerate(tree.taxa)}
        *clades, held = node_masks(constraint, places)[len(constraint.taxa) :]
        unmarked = set(clades)
        for node, mask in enumerate(node_masks(tree)):
            marks[node] = mask & held in unmarked
            unmarked.discard(mask & held)
    return marks


def are_constrained(clades: Iterable[Sequence[str]], constraint: Tree | None) -> list[bool]:
    """Say of each clade whether, without its free taxa, it is one of the constraint's."""
    if constraint is None:
        return [False for _ in clades]
    bits = {taxon: 1 << leaf for leaf, taxon in enumerate(constraint.taxa)}
    given = set(clade_masks(constraint))
    return [sum(bits.get(taxon, 0) for taxon in clade) in given for clade in clades]
