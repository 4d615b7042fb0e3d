"""Making a direction count for less the more that specimens of one species differ along it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from rovebench.traits.groups import group_means

# Relative to the embeddings themselves, a variation below this is rounding error.
NEGLIGIBLE = 1e-6


@dataclass(frozen=True, eq=False)
class Whitening:
    """In `(vectors - centre) @ matrix`, a species varies by about 1 in every direction."""

    centre: NDArray[np.float64]  # the mean of the species' means
    matrix: NDArray[np.float64]  # square
    noise: float  # the squared distance, after it, that a new photo would lie from its species
    stretch: NDArray[np.float64]  # of each row's deviation, had the row no part in the fit


def whitening(
    vectors: NDArray[np.floating], species: NDArray[np.intp], *, width: int | None = None
) -> Whitening:
    """Fit the map under which a direction counts for less the more that a species varies along it.

    `species` numbers each row's species from 0, as `number_species` does. Where none varies, the
    matrix is the identity. `width` is that of the space, if `vectors` are coordinates in a part.
    """
    width = width or vectors.shape[1]
    means = group_means(vectors, species)
    scale = float(np.abs(vectors).max()) or 1.0
    deviations = (vectors - means[species]) / scale
    if np.abs(deviations).max() <= NEGLIGIBLE:
        return Whitening(means.mean(axis=0), np.eye(vectors.shape[1]), 0.0, np.zeros(len(vectors)))
    scatter, freedom = deviations.T @ deviations, len(deviations) - len(means)
    # Shrink towards equal variances as far as their differences could be chance: the oracle
    # approximating shrinkage of Chen, Wiesel, Eldar and Hero (2010).
    total, squares = scatter.trace(), np.square(scatter).sum()
    chance = (squares + total**2) / (freedom + 1)
    share = chance / max(chance, squares - total**2 / width)
    scatter *= 1 - share
    scatter[np.diag_indices_from(scatter)] += share * total / width
    matrix, _ = linalg.lapack.dtrtri(linalg.cholesky(scatter))

    # Whitening understates the photos that it was fitted to, so each is taken as if left out.
    sizes = np.bincount(species)[species]
    fitted = np.square(deviations @ matrix).sum(axis=1) / (1 - 1 / sizes.clip(2))
    stretch = 1 / (1 - (1 - share) * fitted)
    noise = float(np.mean((fitted * stretch)[sizes > 1]))
    matrix *= np.sqrt(freedom) / scale
    return Whitening(means.mean(axis=0), matrix, noise * freedom, stretch)
