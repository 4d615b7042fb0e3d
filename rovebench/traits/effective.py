"""How many independent traits a matrix is worth. See docs/support.md."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from rovebench.phylo.engines.distances import taxon_distances, upgma
from rovebench.phylo.posterior.draws import inner_ages
from rovebench.phylo.traits import TraitMatrix
from rovebench.phylo.tree import Tree

# Changes this many branches apart, or fewer, are those that decide between rival clades.
_NEAR = 3
# One more pair is counted, with this squared cosine, so that a few species cannot claim much.
_CAUTION = 1 / 8
_ROUNDING = 1e-9


def effective_traits(matrix: TraitMatrix, *, measured: int, had_gaps: bool = False) -> float:
    """Return the number of independent traits in which changes would be as alike as these are.

    In k such traits, two independent changes have a mean squared cosine of 1 / k. Correlated
    traits raise it, and so do lineages that change alike. No more than `measured` are counted.
    """
    tree = upgma(matrix.taxa, taxon_distances(matrix))
    changes, leaves = _contrasts(tree, matrix), len(matrix.taxa)
    lengths = np.linalg.norm(changes, axis=1)
    is_change = lengths > _ROUNDING * lengths.max()  # identical species have none between them
    inner = np.arange(leaves - 2)
    above = sparse.coo_array(
        (np.ones(len(inner)), (inner, tree.parents[leaves:-1] - leaves)), shape=(leaves - 1,) * 2
    )
    step = (above + above.T + sparse.eye_array(leaves - 1)).tocsr()
    # A change and the next are left out: the tree was chosen so that they are unlike.
    near = sparse.linalg.matrix_power(step, _NEAR).sign() - step
    pairs = zip(*sparse.triu(near).nonzero(), strict=True)
    cosines = [
        changes[one] @ changes[other] / (lengths[one] * lengths[other])
        for one, other in pairs
        if is_change[one] and is_change[other]
    ]
    # A lower rank shows how few the traits are, unless it comes of bridging their gaps.
    if (rank := int(np.linalg.matrix_rank(changes))) < is_change.sum() and not had_gaps:
        measured = min(measured, rank)
    return float(min((len(cosines) + 1) / (np.square(cosines).sum() + _CAUTION), measured))


def _contrasts(tree: Tree, matrix: TraitMatrix) -> NDArray[np.float64]:
    """Return Felsenstein's independent contrast at each inner node, but not to scale."""
    leaves = len(tree.taxa)
    ages = np.concatenate([np.zeros(leaves), inner_ages(tree)])
    means, variances = list(matrix.values), ages[tree.parents] - ages + np.finfo(float).tiny
    if matrix.errors is not None:
        variances[:leaves] += matrix.errors
    found = []
    for node, (left, right) in enumerate(tree.children()[leaves:], leaves):
        found.append(means[left] - means[right])
        weight = variances[right] / (variances[left] + variances[right])
        means.append(means[right] + weight * found[-1])
        variances[node] += weight * variances[left]
    return np.array(found)
