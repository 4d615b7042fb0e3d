"""From the embeddings of photos to the traits of a tree's leaves."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from rovebench.embeddings import Embeddings, checked_vectors, number_species
from rovebench.errors import InputError
from rovebench.names import spelling_key
from rovebench.phylo.traits import TraitMatrix
from rovebench.protocols import Protocol
from rovebench.traits.groups import group_means

# Relative to the means themselves, a spread below this is rounding error.
_NEGLIGIBLE = 1e-12


def leaf_traits(
    embeddings: Embeddings, *, protocol: Protocol, leaf_of: Mapping[str, str] | None = None
) -> TraitMatrix:
    """Return one row for each leaf, sorted by name: the mean of its species' means.

    `leaf_of` gives each species' leaf, and leaves out the species it lacks. Without it, each
    species is its own leaf.
    """
    taxa, species = number_species(embeddings.labels)
    means = group_means(checked_vectors(embeddings.vectors, len(species)), species)
    if leaf_of is not None:
        leaf_by_key = {spelling_key(name): leaf for name, leaf in leaf_of.items()}
        kept = [row for row, name in enumerate(taxa) if spelling_key(name) in leaf_by_key]
        if not kept:
            raise InputError("None of the species has a leaf. Check their names.")
        taxa, leaves = number_species(leaf_by_key[spelling_key(taxa[row])] for row in kept)
        means = group_means(means[kept], leaves)
    if protocol.trait_columns or protocol.effective_traits:
        means = _principal_traits(means, protocol.trait_columns)
    return TraitMatrix(tuple(taxa), means, effective_traits=protocol.effective_traits)


def _principal_traits(means: NDArray[np.float64], columns: int | None) -> NDArray[np.float64]:
    """Return traits that depend on the leaves' relative distances and on nothing else.

    Without `columns` all axes are kept: a cut among equal ones would follow the order of names.
    """
    means = means / (np.abs(means).max() or 1.0)
    axes, spreads, _ = np.linalg.svd(means - means.mean(axis=0), full_matrices=False)
    spreads = spreads[spreads > _NEGLIGIBLE * np.linalg.norm(means)]
    columns = columns or len(spreads) or 1
    traits = np.zeros((len(means), columns))
    if len(spreads):
        # The mean square is taken over `columns`, so the embedding's own width plays no part.
        spreads *= np.sqrt(traits.size) / np.linalg.norm(spreads)
        turned = (axes[:, : len(spreads)] * spreads)[:, :columns]
        largest = turned[np.abs(turned).argmax(axis=0), np.arange(turned.shape[1])]
        traits[:, : turned.shape[1]] = turned * np.sign(largest)
    return traits
