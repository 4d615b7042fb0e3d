"""The traits that `rovebench tree` makes of embeddings. docs/better-trees.md has the evidence."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from rovebench.embeddings import Embeddings, checked_vectors, number_species
from rovebench.phylo.traits import TraitMatrix
from rovebench.protocols import STANDARD_1
from rovebench.traits.groups import (
    first_rows,
    group_means,
    group_rows,
    number_groups,
    number_specimens,
    number_views,
)
from rovebench.traits.leaves import leaf_traits
from rovebench.traits.views import joined, views_of_species

# Relative to the embeddings themselves, a variation below this is rounding error.
_NEGLIGIBLE = 1e-6


@dataclass(frozen=True, eq=False)
class Whitening:
    """In `(vectors - centre) @ matrix`, a species varies by about 1 in every direction."""

    centre: NDArray[np.float64]  # the mean of the species' means
    matrix: NDArray[np.float64]  # square
    noise: float  # the squared distance, after it, that a new photo would lie from its species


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
    if np.abs(deviations).max() <= _NEGLIGIBLE:
        return Whitening(means.mean(axis=0), np.eye(vectors.shape[1]), 0.0)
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
    fitted = np.square(deviations[sizes > 1] @ matrix).sum(axis=1) / (1 - 1 / sizes[sizes > 1])
    noise = float(np.mean(fitted / (1 - (1 - share) * fitted)))
    return Whitening(means.mean(axis=0), matrix * (np.sqrt(freedom) / scale), noise * freedom)


def species_traits(embeddings: Embeddings) -> TraitMatrix:
    """Return one row for each species, sorted by name: its mean in each view, whitened and joined.

    Each specimen counts once in a view, however many photos it has.
    """
    names, species = number_species(embeddings.labels)
    vectors = checked_vectors(embeddings.vectors, len(species)).astype(np.float64)
    vectors /= np.abs(vectors).max() or 1.0
    views = number_views(embeddings)
    sides = number_groups(number_specimens(embeddings), views)
    # Where no species has a second specimen, second photos still show pose and light.
    if number_groups(species, views).max() < sides.max() < len(sides) - 1:
        first = first_rows(sides)
        vectors, species, views = group_means(vectors, sides), species[first], views[first]
    means = joined(views_of_species(species, views), _view_by_view(vectors, species, views))
    return leaf_traits(Embeddings(means, tuple(names)), protocol=STANDARD_1)


def _view_by_view(
    vectors: NDArray[np.float64], species: NDArray[np.intp], views: NDArray[np.intp]
) -> list[NDArray[np.float64]]:
    """Whitening weighs a view by how well it parts species. One with no yardstick gets the mean."""
    found = [_in_one_view(vectors[rows], species[rows]) for rows in group_rows(views)]
    spreads = [_spread(means) for means, whitened in found if whitened and means.any()]
    return [
        means * np.sqrt(np.mean(spreads) / _spread(means))
        if spreads and np.abs(means).max() > _NEGLIGIBLE and not whitened
        else means
        for means, whitened in found
    ]


def _spread(means: NDArray[np.float64]) -> float:
    return float(np.square(means).sum(axis=1).mean())


def _in_one_view(
    vectors: NDArray[np.float64], species: NDArray[np.intp]
) -> tuple[NDArray[np.float64], bool]:
    """Return the means of the species that are present, and whether they could be whitened.

    One with fewer specimens than others is drawn towards the middle, since more of what sets it
    apart is chance.
    """
    _, species = np.unique(species, return_inverse=True)
    width = vectors.shape[1]
    if width > len(vectors):  # they lie in a subspace, which is far cheaper to work in
        vectors = np.transpose(np.linalg.qr(vectors.T, mode="r"))
    fitted = whitening(vectors, species, width=width)
    means = (group_means(vectors, species) - fitted.centre) @ fitted.matrix
    errors = fitted.noise / np.bincount(species)
    signal = _spread(means) - errors.mean()
    if signal > 0:
        # Only to the others' spread: any further, and poorly known species would seem related.
        means *= np.sqrt(signal / (signal + errors))[:, None]
    return means, fitted.noise > 0
