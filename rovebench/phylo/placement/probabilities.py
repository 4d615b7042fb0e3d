"""The probability that a new taxon lies on each branch of a known tree. See docs/photo-trees.md.

Traits are not independent, so their plain likelihood is too sure. But the known taxa's places are
known: taking each off the tree and placing it again shows how far to believe the likelihood.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rovebench.phylo.bipartitions import node_masks
from rovebench.phylo.placement.ancestors import Ancestors, ancestors_of, with_fitted_lengths
from rovebench.phylo.tree import Tree

LEAST_KNOWN = 3
MOST_TRIALS = 200
POINTS = (np.arange(16) + 0.5) / 16  # along a branch, from the parent
COUNTS_TRIED = 16
# The share of taxa whose looks say nothing of their place. Trials can never show it to be zero.
STRAY_SHARES = np.array([0.01, 0.03, 0.1, 0.2, 0.35, 0.5, 0.7, 0.9])


@dataclass(frozen=True, eq=False)
class _Backbone:
    tree: Tree
    nodes: Ancestors
    prior: NDArray[np.float64]

    @classmethod
    def of(cls, tree: Tree, values: NDArray[np.float64]) -> "_Backbone":
        # In a large Yule tree, a leaf is sister to a given clade of k others as 1 / (k + 2).
        prior = 1 / np.array([mask.bit_count() + 2 for mask in node_masks(tree)])
        return cls(tree, ancestors_of(tree, values), prior / prior.sum())

    def probabilities(
        self, traits: NDArray[np.float64], counts: NDArray[np.float64]
    ) -> NDArray[np.float64]:
        """Return counts x branches: the posterior, if the traits are worth so many independent."""
        fit = log_fit(self.tree, self.nodes, traits)
        weights = np.exp(counts[:, None, None] * (fit - fit.max())).mean(axis=2) * self.prior
        return weights / weights.sum(axis=1, keepdims=True)


def log_fit(tree: Tree, nodes: Ancestors, traits: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return branches x points: the log density a trait, with the new branch at its best length."""
    if tree.lengths is None:
        raise ValueError("placement needs branch lengths")
    down, up, above = POINTS, 1 - POINTS, tree.parents
    to_node = ((nodes.means - traits) ** 2).mean(axis=1)
    along = ((nodes.means - nodes.means[above]) ** 2).mean(axis=1)
    misfit = np.outer(to_node[above], up) + np.outer(to_node, down) - np.outer(along, up * down)
    at_point = (
        np.outer(nodes.variances[above], up**2)
        + np.outer(nodes.variances, down**2)
        + np.outer(2 * nodes.covariances + tree.lengths, up * down)
    )
    variance = np.maximum(misfit, at_point)
    return -(np.log(2 * np.pi * variance) + misfit / variance) / 2


def branch_probabilities(
    tree: Tree, known: NDArray[np.float64], new: NDArray[np.float64], *, most_traits: float = 0
) -> NDArray[np.float64]:
    """Return new taxa x nodes: the probability of lying on the branch above each node.

    The rows of `known` follow `tree.taxa`. The tree's own branch lengths play no part. The data
    may count as up to `most_traits` independent traits, or as many as their columns.
    """
    tree = with_fitted_lengths(tree, known)
    counts = np.geomspace(0.5, max(known.shape[1], most_traits), COUNTS_TRIED)
    belief = _belief(tree, known, counts)
    trusted, stray = belief @ (1 - STRAY_SHARES), belief.sum(axis=0) @ STRAY_SHARES
    backbone = _Backbone.of(tree, known)
    placed = [trusted @ backbone.probabilities(traits, counts) for traits in new]
    return np.array(placed) + stray * backbone.prior


def _belief(
    tree: Tree, known: NDArray[np.float64], counts: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Return counts x stray shares: how well each pair puts the known taxa back. It sums to 1."""
    by_name = np.argsort(tree.taxa)
    trials = np.linspace(0, len(known) - 1, min(len(known), MOST_TRIALS)).round().astype(int)
    score = np.zeros((len(counts), len(STRAY_SHARES)))
    for leaf in by_name[trials].tolist():
        rest, right = without_leaf(tree, leaf)
        backbone = _Backbone.of(rest, np.delete(known, leaf, axis=0))
        found = backbone.probabilities(known[leaf], counts)[:, right].sum(axis=1)
        chance = backbone.prior[right].sum()
        score += np.log(np.outer(found, 1 - STRAY_SHARES) + chance * STRAY_SHARES)
    belief = np.exp(score - score.max())
    return belief / belief.sum()


def without_leaf(tree: Tree, leaf: int) -> tuple[Tree, list[int]]:
    """Return the rest of the tree, and the nodes on whose branches the leaf would be in place.

    That is its sister; in a polytomy, any other member, or all of them together.
    """
    rest = tree.pruned(tree.taxa[:leaf] + tree.taxa[leaf + 1 :])
    masks, parent = node_masks(tree), tree.parents[leaf]
    family = [*np.flatnonzero(tree.parents == parent), parent]
    right = {masks[node] & ~(1 << leaf) for node in family}
    places = {taxon: place for place, taxon in enumerate(tree.taxa)}
    return rest, [node for node, mask in enumerate(node_masks(rest, places)) if mask in right]
