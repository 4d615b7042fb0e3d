"""K-mult, rates and ancestors under Brownian motion, on a tree with no two leaves at one point."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from rovebench.phylo.tree import Tree

PERMUTATIONS = 999
_ROUNDING = 1e-9

Floats = NDArray[np.float64]


def shared_paths(tree: Tree) -> Floats:
    """Return, for each node and leaf, the length of the path from the root that they share."""
    if tree.lengths is None:
        raise ValueError("the tree has no branch lengths")
    shared = tree.membership() * tree.lengths[:, None]
    shared[-1] = 0.0
    for node in reversed(range(tree.root)):
        shared[node] += shared[tree.parents[node]]
    return shared


def squared_distances(products: Floats) -> Floats:
    """Of the leaves' shared paths, these are the lengths of the paths between them."""
    own = products.diagonal()
    return np.maximum(own[:, None] + own - 2 * products, 0.0)


@dataclass(frozen=True, eq=False)
class Brownian:
    weights: Floats  # of the leaves, in the estimate of the root
    precision: Floats  # its quadratic form is the sum of the squared independent contrasts
    expected_ratio: float  # of the leaves' squared distances from the root, to that sum

    @classmethod
    def of(cls, shared: Floats) -> Self:
        # A stem under the root changes no result, and lets a leaf lie at the root.
        stem, count = float(shared.max()), len(shared)
        inverse = np.linalg.inv(shared + stem)
        sums = inverse.sum(axis=1)
        weights, of_root = sums / sums.sum(), 1 / sums.sum() - stem
        expected = (shared.trace() - count * of_root) / (count - 1)
        return cls(weights, inverse - np.outer(sums, weights), float(expected))

    def k_mult(self, values: Floats, *, seed: int) -> tuple[float, float]:
        """Return Adams's (2014) K, and how often it is as high with the leaves shuffled."""
        centred = values - values.mean(axis=0)
        products, count = centred @ centred.T, len(values)

        def k_of(order: NDArray[np.intp]) -> float:
            spread = products.trace() + count * np.square(self.weights @ centred[order]).sum()
            changes = np.vdot(self.precision, products[order][:, order])
            return float(spread / changes / self.expected_ratio)

        observed, rng = k_of(np.arange(count)), np.random.default_rng(seed)
        shuffled = np.array([k_of(rng.permutation(count)) for _ in range(PERMUTATIONS)])
        as_high = int((shuffled >= observed * (1 - _ROUNDING)).sum())
        return observed, (as_high + 1) / (PERMUTATIONS + 1)

    def rate(self, values: Floats, errors: Floats | None = None) -> float:
        """Return the variance that a trait gains in a unit of length, less what errors explain."""
        centred = values - values.mean(axis=0)
        total = np.vdot(centred, self.precision @ centred) / values.shape[1]
        if errors is not None:
            total -= self.precision.diagonal() @ errors
        return max(float(total), 0.0) / (len(values) - 1)

    def ancestors(self, values: Floats, shared: Floats) -> Floats:
        """Return the likeliest values of the nodes that have these `shared_paths`."""
        return self.weights @ values + shared @ (self.precision @ values)
