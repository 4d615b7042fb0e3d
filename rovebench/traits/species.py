"""The traits that `rovebench tree` makes of embeddings. docs/better-trees.md has the evidence."""

from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from rovebench.embeddings import Embeddings, checked_vectors, number_species
from rovebench.phylo.traits import TraitMatrix
from rovebench.protocols import STANDARD_1
from rovebench.traits.leaves import group_means, leaf_traits

# Relative to the embeddings themselves, a variation below this is rounding error.
_NEGLIGIBLE = 1e-6


def species_traits(embeddings: Embeddings) -> TraitMatrix:
    """Return one row for each species, sorted by name.

    A direction counts for less the more that photos of one species differ along it: that is
    where pose, light and background lie. A species with fewer photos than others is drawn
    towards the middle, since more of what sets it apart is chance.
    """
    names, species = number_species(embeddings.labels)
    vectors = checked_vectors(embeddings.vectors, len(species)).astype(np.float64)
    vectors /= np.abs(vectors).max() or 1.0
    means = group_means(vectors, species)
    vectors -= means[species]
    if np.abs(vectors).max() > _NEGLIGIBLE:
        photos = np.bincount(species)
        means, noise = _whitened(means - means.mean(axis=0), vectors, photos[species])
        errors = noise / photos
        signal = np.square(means).sum(axis=1).mean() - errors.mean()
        if signal > 0:
            # Only to the others' spread: any further, and poorly known species would seem related.
            means *= np.sqrt(signal / (signal + errors))[:, None]
    of_species = replace(embeddings, vectors=means, labels=tuple(names), ids=None)
    return leaf_traits(of_species, protocol=STANDARD_1)


def _whitened(
    means: NDArray[np.float64], deviations: NDArray[np.float64], of_its_species: NDArray[np.intp]
) -> tuple[NDArray[np.float64], float]:
    """Also return the squared distance that a new photo would lie from its species."""
    width = deviations.shape[1]
    if width > len(deviations) + len(means):
        # Wide embeddings lie in a subspace, which is far cheaper to work in.
        coordinates = np.transpose(np.linalg.qr(np.vstack([means, deviations]).T, mode="r"))
        means, deviations = coordinates[: len(means)], coordinates[len(means) :]
    scatter = deviations.T @ deviations
    # Shrink towards equal variances as far as their differences could be chance: the oracle
    # approximating shrinkage of Chen, Wiesel, Eldar and Hero (2010).
    total, squares = scatter.trace(), np.square(scatter).sum()
    chance = (squares + total**2) / (len(deviations) - len(means) + 1)
    share = chance / max(chance, squares - total**2 / width)
    scatter *= 1 - share
    scatter[np.diag_indices_from(scatter)] += share * total / width
    whiten = partial(linalg.solve_triangular, linalg.cholesky(scatter, lower=True), lower=True)

    # Whitening understates the photos that it was fitted to, so each is taken as if left out.
    rows = np.flatnonzero(of_its_species > 1)
    fitted = np.square(whiten(deviations[rows].T)).sum(axis=0) / (1 - 1 / of_its_species[rows])
    return whiten(means.T).T, float(np.mean(fitted / (1 - (1 - share) * fitted)))
