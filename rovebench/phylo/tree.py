"""A rooted tree held in flat arrays, so that no operation on it recurses."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Tree:
    """A rooted tree in which every inner node has at least two children.

    Nodes 0 to n-1 are the leaves, in the order of `taxa`. Every node has a lower number than
    its parent, so the root is last and a pass in index order visits children first.
    """

    taxa: tuple[str, ...]
    parents: NDArray[np.int64]  # -1 for the root
    lengths: NDArray[np.float64] | None = None  # of the branch above each node
    support: NDArray[np.float64] | None = None  # of each node's clade, from 0 to 1
    as_written: bool = False  # as a reference, it matches no name whose authorship differs

    @property
    def root(self) -> int:
        return len(self.parents) - 1

    def children(self) -> list[list[int]]:
        """Return each node's children."""
        children: list[list[int]] = [[] for _ in self.parents]
        for node, parent in enumerate(self.parents[:-1].tolist()):
            children[parent].append(node)
        return children

    def membership(self) -> NDArray[np.bool_]:
        """Return a nodes x leaves matrix that marks the leaves under each node."""
        under = np.eye(len(self.parents), len(self.taxa), dtype=np.bool_)
        for node, parent in enumerate(self.parents[:-1].tolist()):
            under[parent] |= under[node]
        return under

    def levels(self) -> NDArray[np.int64]:
        """Return the most branches between each node and a leaf under it."""
        levels = np.zeros(len(self.parents), dtype=np.int64)
        for node, parent in enumerate(self.parents[:-1].tolist()):
            levels[parent] = max(levels[parent], levels[node] + 1)
        return levels

    def renamed(self, names: Mapping[str, str]) -> "Tree":
        """Return the tree with the leaves in `names` renamed."""
        return replace(self, taxa=tuple(names.get(taxon, taxon) for taxon in self.taxa))

    def pruned(self, keep: Collection[str]) -> "Tree":
        """Return the tree of the kept leaves, with the distances between them unchanged."""
        wanted = set(keep)
        leaves = [leaf for leaf, taxon in enumerate(self.taxa) if taxon in wanted]
        if not leaves:
            raise ValueError("none of the leaves to keep is in the tree")
        if len(leaves) == len(self.taxa):
            return self

        old_lengths = np.zeros(len(self.parents)) if self.lengths is None else self.lengths
        # For each old node with kept leaves under it, the new node that stands for it.
        stand_in = {leaf: number for number, leaf in enumerate(leaves)}
        parents = [-1] * len(leaves)
        lengths = old_lengths[leaves].tolist()
        for node, children in enumerate(self.children()):
            kept = [stand_in[child] for child in children if child in stand_in]
            if len(kept) == 1:
                stand_in[node] = kept[0]
                lengths[kept[0]] += old_lengths[node]
            elif kept:
                stand_in[node] = len(parents)
                for child in kept:
                    parents[child] = len(parents)
                parents.append(-1)
                lengths.append(old_lengths[node])
        lengths[-1] = 0.0
        return Tree(
            tuple(self.taxa[leaf] for leaf in leaves),
            np.array(parents, dtype=np.int64),
            None if self.lengths is None else np.array(lengths),
        )
