"""The traits that `rovebench tree` makes of embeddings. docs/better-trees.md has the evidence."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from rovebench.embeddings import Embeddings, checked_vectors, number_species
from rovebench.phylo.traits import TraitMatrix
from rovebench.protocols import STANDARD_1
from rovebench.scores.leaf_traits import group_means, leaf_traits

# Relative to the embeddings themselves, a variation below this is rounding error.
_NEGLIGIBLE = 1e-6


def species_traits(embeddings: Embeddings) -> TraitMatrix:
    """Return one row for each species, sorted by name.

    A direction counts for less the more that photos of one species differ along it: that is
    where pose, light and background lie.
    """
    names, species = number_species(embeddings.labels)
    vectors = checked_vectors(embeddings.vectors, len(species)).astype(np.float64)
    vectors /= np.abs(vectors).max() or 1.0
    means = group_means(vectors, species)
    vectors -= means[species]
    if np.abs(vectors).max() > _NEGLIGIBLE:
        means = _whitened(means - means.mean(axis=0), vectors, freedom=len(vectors) - len(means))
    of_species = replace(embeddings, vectors=means, labels=tuple(names), ids=None)
    return leaf_traits(of_species, protocol=STANDARD_1)


def _whitened(
    means: NDArray[np.float64], deviations: NDArray[np.float64], *, freedom: int
) -> NDArray[np.float64]:
    width = deviations.shape[1]
    if width > len(deviations) + len(means):
        # Wide embeddings lie in a subspace, which is far cheaper to work in.
        coordinates = np.transpose(np.linalg.qr(np.vstack([means, deviations]).T, mode="r"))
        means, deviations = coordinates[: len(means)], coordinates[len(means) :]
    scatter = deviations.T @ deviations
    # Shrink towards equal variances as far as their differences could be chance: the oracle
    # approximating shrinkage of Chen, Wiesel, Eldar and Hero (2010).
    total, squares = scatter.trace(), np.square(scatter).sum()
    chance, unevenness = (squares + total**2) / (freedom + 1), squares - total**2 / width
    if chance >= unevenness:
        return means
    scatter *= 1 - chance / unevenness
    scatter[np.diag_indices_from(scatter)] += chance / unevenness * total / width
    return linalg.solve_triangular(linalg.cholesky(scatter, lower=True), means.T, lower=True).T
