"""Quartet agreement, counted exactly in time that grows with the square of the leaves.

An unrooted tree resolves four leaves as ab|cd if there is a node at which a and b leave by
different branches while c and d leave together by a third. Each resolved quartet has two such
nodes, one at either end of its middle path. So the quartets that two trees resolve alike can be
counted node by node, from the numbers of leaves that their branches share.
"""

from collections.abc import Iterable
from math import comb

import numpy as np
from numpy.typing import NDArray

from rovebench.phylo.bipartitions import Reference, as_members, node_masks, overlaps
from rovebench.phylo.engines.native.compiled import entry_point, inlined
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
        sizes = [leaves - below[node] if up else below[node] for node, up in branches]
        together = [comb(size, 2) for size in sizes]
        everywhere = sum(together)
        for size, pairs in zip(sizes, together, strict=True):
            total += pairs * (comb(leaves - size, 2) - (everywhere - pairs))
    return total // 2


def shared_quartets(reference: Reference, tree: Tree) -> int:
    """Count the sets of four leaves that both trees resolve, and in the same way."""
    leaves = len(tree.taxa)
    known = _branches(reference.tree)
    column_nodes = np.array([node for branches in known for node, _ in branches])
    upward = np.array([up for branches in known for _, up in branches])
    ranges = reference.nodes[column_nodes]
    below = np.diff(ranges)[:, 0]
    column_sizes = np.where(upward, leaves - below, below)
    column_starts = np.cumsum([0, *map(len, known)])

    masks = node_masks(tree, reference.places)
    own = _branches(tree)
    step = max(1, _PAIRS_AT_ONCE // (3 * len(ranges)))
    total = 0
    for start in range(0, len(own), step):
        block = own[start : start + step]
        sides = [masks[node] ^ masks[-1] * up for branches in block for node, up in branches]
        members = as_members(sides, leaves)
        row_sizes = members.sum(axis=1, dtype=np.int64)
        inside = overlaps(members, ranges)
        shared = np.where(upward, row_sizes[:, None] - inside, inside)
        row_starts = np.cumsum([0, *map(len, block)])
        total += _claims(shared, row_sizes, column_sizes, row_starts, column_starts, leaves)
    return total // 2


def _branches(tree: Tree) -> list[list[tuple[int, bool]]]:
    """Return each inner node's branches: the node below the branch, and whether it leads up."""
    return [
        [(child, False) for child in children] + ([] if node == tree.root else [(node, True)])
        for node, children in enumerate(tree.children())
        if children
    ]


@entry_point
def _claims(
    shared: Counts,
    rows: Counts,
    columns: Counts,
    row_starts: Counts,
    column_starts: Counts,
    leaves: int,
) -> int:
    """For each pair of branches, count pairs cd in both, times pairs ab that part in both trees.

    The pairs ab are those outside both branches, less those within another branch of either
    node, plus those that were so taken twice. Each term is summed over two nodes' branches.
    """
    total = 0
    for node in range(len(row_starts) - 1):
        for other in range(len(column_starts) - 1):
            ours = range(row_starts[node], row_starts[node + 1])
            theirs = range(column_starts[other], column_starts[other + 1])
            everywhere = 0
            for row in ours:
                in_row = beside = 0
                for column in theirs:
                    both = shared[row, column]
                    together, only_column = _pairs(both), _pairs(columns[column] - both)
                    outside = _pairs(leaves - rows[row] - columns[column] + both)
                    total += together * (
                        outside + _pairs(rows[row] - both) + only_column + together
                    )
                    in_row += together
                    beside += only_column
                total -= in_row * (beside + in_row)
                everywhere += in_row
            for column in theirs:
                in_column = beside = 0
                for row in ours:
                    in_column += _pairs(shared[row, column])
                    beside += _pairs(rows[row] - shared[row, column])
                total -= in_column * (beside + in_column)
            total += everywhere**2
    return total


@inlined
def _pairs(count: int) -> int:
    return count * (count - 1) >> 1
