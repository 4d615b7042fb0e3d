"""Clades and splits as bit masks, and how many leaves they share with a reference's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rovebench.phylo.tree import Tree

Ranges = NDArray[np.intp]
"""Rows of (start, stop): the leaves of a clade, in an order in which every clade is unbroken."""


def node_masks(tree: Tree, places: Mapping[str, int] | None = None) -> list[int]:
    """Return the leaves under each node as bits: a leaf's is its place, if any, or its number."""
    if places is None:
        masks = [1 << leaf for leaf in range(len(tree.taxa))]
    else:
        masks = [1 << places[taxon] if taxon in places else 0 for taxon in tree.taxa]
    masks += [0] * (len(tree.parents) - len(tree.taxa))
    for node, parent in enumerate(tree.parents[:-1].tolist()):
        masks[parent] |= masks[node]
    return masks


def clade_masks(tree: Tree, places: Mapping[str, int] | None = None) -> list[int]:
    """Return the leaves under each node that is neither a leaf nor the root."""
    return node_masks(tree, places)[len(tree.taxa) : -1]


def split_masks(tree: Tree, places: Mapping[str, int] | None = None) -> list[int]:
    """Return each unrooted split with two or more leaves a side, as the side without bit 0."""
    count = len(tree.taxa)
    everything = (1 << count) - 1
    sides = {mask ^ everything if mask & 1 else mask for mask in clade_masks(tree, places)}
    return [side for side in sides if 2 <= side.bit_count() <= count - 2]


def as_members(masks: Sequence[int], leaves: int) -> NDArray[np.uint8]:
    """Return a masks x leaves matrix of zeros and ones."""
    width = (leaves + 7) // 8
    packed = np.frombuffer(b"".join(mask.to_bytes(width, "little") for mask in masks), np.uint8)
    return np.unpackbits(packed.reshape(-1, width), axis=1, count=leaves, bitorder="little")


def overlaps(members: NDArray[np.uint8], ranges: Ranges) -> NDArray[np.int32]:
    """Count each row's leaves in each range, in constant time a pair."""
    running = np.zeros((len(members), members.shape[1] + 1), dtype=np.int32)
    np.cumsum(members, axis=1, dtype=np.int32, out=running[:, 1:])
    return running.take(ranges[:, 1], axis=1) - running.take(ranges[:, 0], axis=1)


@dataclass(frozen=True, eq=False)
class Reference:
    """A tree prepared for comparison with many others on the same leaves."""

    tree: Tree
    places: dict[str, int]  # each leaf's place from left to right
    nodes: Ranges
    clades: Ranges
    splits: Ranges

    @classmethod
    def of(cls, tree: Tree) -> "Reference":
        count = len(tree.taxa)
        sizes = [mask.bit_count() for mask in node_masks(tree)]
        starts = [0] * len(sizes)
        for node, children in reversed(list(enumerate(tree.children()))):
            start = starts[node]
            for child in children:
                starts[child] = start
                start += sizes[child]
        nodes = np.column_stack([starts, np.add(starts, sizes)])
        clades = nodes[count:-1]
        # A clade at the left edge makes the same split as the range to its right.
        sides = {(start, stop) if start else (stop, count) for start, stop in clades.tolist()}
        splits = sorted(side for side in sides if 2 <= side[1] - side[0] <= count - 2)
        places = dict(zip(tree.taxa, starts, strict=False))
        return cls(tree, places, nodes, clades, np.array(splits, dtype=np.intp).reshape(-1, 2))
