"""The draws of several chains, held in arrays, and the clades that they contain."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from rovebench.phylo.posterior.convergence import Diagnostics, diagnose, disputed_share
from rovebench.phylo.tree import Tree


@dataclass(frozen=True, eq=False)
class Draws:
    """Binary clock trees of root age 1, numbered as in `Tree`: one row a draw, chain by chain."""

    taxa: tuple[str, ...]
    chains: int
    parents: NDArray[np.int32]  # draws x nodes
    ages: NDArray[np.float64]  # draws x inner nodes
    log_likelihood: NDArray[np.float64]
    sigma2: NDArray[np.float64]
    is_plain: bool = True  # as its `TraitMatrix` is: then the largest clade gap is judged

    def __len__(self) -> int:
        return len(self.parents)

    def by_chain(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        return values.reshape(self.chains, -1)

    def tree(self, draw: int) -> Tree:
        return clock_tree(self.taxa, self.parents[draw], self.ages[draw])

    @cached_property
    def tree_length(self) -> NDArray[np.float64]:
        return self.ages.sum(axis=1) + 1

    @cached_property
    def clade_ids(self) -> NDArray[np.int32]:
        """Return draws x inner nodes: numbers from 0 that are equal where the clades are."""
        keys = self._clade_keys()
        distinct = np.unique(keys)
        ids = np.empty(keys.shape, dtype=np.int32)
        for node, column in enumerate(keys):
            ids[node] = np.searchsorted(distinct, column)
        return np.ascontiguousarray(ids.T)

    @cached_property
    def clade_frequencies(self) -> NDArray[np.float64]:
        """Return chains x clades: the share of a chain's draws that hold a clade."""
        clades = int(self.clade_ids.max()) + 1
        chains = self.clade_ids.reshape(self.chains, -1)
        counts = np.array([np.bincount(ids, minlength=clades) for ids in chains])
        return counts / (len(self) // self.chains)

    @cached_property
    def diagnostics(self) -> Diagnostics:
        traces = (self.log_likelihood, self.sigma2, self.tree_length)
        found = diagnose(self.clade_frequencies, map(self.by_chain, traces))
        if self.is_plain:
            return found
        by_chain = self.clade_ids.reshape(self.chains, -1, len(self.taxa) - 1)
        gaps = np.ptp(self.clade_frequencies, axis=0)
        return replace(found, disputed_share=disputed_share(by_chain, gaps))

    def _clade_keys(self) -> NDArray[np.uint64]:
        # A clade's key is the sum of its leaves' random 64-bit keys: 8 bytes at any tree size.
        leaves = len(self.taxa)
        leaf_keys = np.random.default_rng(0).integers(2**64, size=leaves, dtype=np.uint64)
        keys = np.zeros((leaves - 1, len(self)), dtype=np.uint64)
        every_draw = np.arange(len(self))
        for node in range(2 * leaves - 2):
            key = leaf_keys[node] if node < leaves else keys[node - leaves]
            keys[self.parents[:, node] - leaves, every_draw] += key
        return keys


def clock_tree(
    taxa: tuple[str, ...],
    parents: NDArray[np.integer],
    inner_ages: NDArray[np.float64],
    *,
    support: NDArray[np.float64] | None = None,
) -> Tree:
    """Return the tree whose leaves have age 0 and whose inner nodes have the given ages."""
    ages = np.concatenate([np.zeros(len(taxa)), inner_ages])
    # The root's parent, -1, is the root itself, so its branch has no length.
    return Tree(taxa, parents.astype(np.int64), ages[parents] - ages, support)


def inner_ages(tree: Tree) -> NDArray[np.float64]:
    """Return each inner node's greatest distance to a leaf under it."""
    if tree.lengths is None:
        raise ValueError("a tree without branch lengths has no ages")
    ages = [0.0] * len(tree.parents)
    branches = zip(tree.parents[:-1].tolist(), tree.lengths.tolist(), strict=False)
    for node, (parent, length) in enumerate(branches):
        ages[parent] = max(ages[parent], ages[node] + length)
    return np.array(ages[len(tree.taxa) :])
