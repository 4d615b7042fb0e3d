"""Quartet agreement, counted exactly in time that grows with the square of the leaves.

An unrooted tree resolves four leaves as ab|cd if there is a node at which a and b leave by
different branches while c and d leave together by a third. Each resolved quartet has two such
nodes, one at either end of its middle path. So the quartets that two trees resolve alike can be
counted node by node, from the numbers of leaves that their branches share.
"""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from rovebench.phylo.bipartitions import Reference, as_members, node_masks, overlaps
from rovebench.phylo.tree import Tree

Counts = NDArray[np.int64]

_PAIRS_AT_ONCE = 2**15


def quartet_agreement(reference: Reference, trees: Iterable[Tree]) -> NDArray[np.float64]:
    """Return, for each tree, the share of the reference's resolved quartets that it has too.

    The reference must have at least one split.
    """
    resolved = resolved_quartets(reference.tree)
    return np.array([shared_quartets(reference, tree) / resolved for tree in trees])


def resolved_quartets(tree: Tree) -> int:
    """Count the sets of four leaves that the tree resolves."""
    leaves = len(tree.taxa)
    below = [mask.bit_count() for mask in node_masks(tree)]
    total = 0
    for branches in _branches(tree):
        sizes = np.array([leaves - below[node] if up else below[node] for node, up in branches])
        together = _pairs(sizes)
        total += int(together @ (_pairs(leaves - sizes) - (together.sum() - together)))
    return total // 2


def shared_quartets(reference: Reference, tree: Tree) -> int:
    """Count the sets of four leaves that both trees resolve, and in the same way."""
    leaves = len(tree.taxa)
    known = _branches(reference.tree)
    column_nodes = np.array([node for branches in known for node, _ in branches])
    upward = np.array([up for branches in known for _, up in branches])
    ranges = reference.nodes[column_nodes]
    below = np.diff(ranges).T
    column_sizes = np.where(upward, leaves - below, below)
    column_degrees = np.array([len(branches) for branches in known])

    masks = node_masks(tree, reference.places)
    own = _branches(tree)
    step = max(1, _PAIRS_AT_ONCE // (3 * len(ranges)))
    total = 0
    for start in range(0, len(own), step):
        block = own[start : start + step]
        sides = [masks[node] ^ masks[-1] * up for branches in block for node, up in branches]
        members = as_members(sides, leaves)
        row_sizes = members.sum(axis=1, dtype=np.int64, keepdims=True)
        inside = overlaps(members, ranges)
        shared = np.where(upward, row_sizes - inside, inside)
        row_degrees = np.array([len(branches) for branches in block])
        total += _claims(shared, row_sizes, column_sizes, (row_degrees, column_degrees), leaves)
    return total // 2


def _branches(tree: Tree) -> list[list[tuple[int, bool]]]:
    """Return each inner node's branches: the node below the branch, and whether it leads up."""
    return [
        [(child, False) for child in children] + ([] if node == tree.root else [(node, True)])
        for node, children in enumerate(tree.children())
        if children
    ]


def _claims(
    shared: Counts, rows: Counts, columns: Counts, degrees: tuple[Counts, Counts], leaves: int
) -> int:
    """For each pair of branches, count pairs cd in both, times pairs ab that part in both trees."""

    def over_other_branches(values: Counts, axis: int) -> Counts:
        sums = np.add.reduceat(values, degrees[axis].cumsum() - degrees[axis], axis=axis)
        return np.repeat(sums, degrees[axis], axis=axis) - values

    together = _pairs(shared)
    parted = (
        _pairs(leaves - rows - columns + shared)
        - over_other_branches(_pairs(rows - shared), 0)
        - over_other_branches(_pairs(columns - shared), 1)
        + over_other_branches(over_other_branches(together, 0), 1)
    )
    return int((together * parted).sum())


def _pairs(counts: Counts) -> Counts:
    return counts * (counts - 1) >> 1
